-- A young GTE and its test bench as a gtefuzz target: all 64 registers, and SQR. MIT licence.
--
--     ghdl -a --std=08 bench.vhd && ghdl -e --std=08 bench
--     gtefuzz run --target "lines:ghdl -r --std=08 bench" --commands sqr --cases 2000

library ieee;
use ieee.std_logic_1164.all, ieee.numeric_std.all;

entity gte is
  port (clock, writes, runs : in std_logic; reg : in natural range 0 to 63;
        value : in signed(31 downto 0); answer : out signed(31 downto 0));
end;

architecture young of gte is
  constant IR1 : natural := 9; constant MAC1 : natural := 25; constant FLAG : natural := 63;
  type registers is array (0 to 63) of signed(31 downto 0);
  signal r : registers := (others => (others => '0'));
begin
  process (clock)
    variable square : signed(31 downto 0);
  begin
    if rising_edge(clock) and writes = '1' then
      case reg is
        when 1 | 3 | 5 | 8 to 11 | 36 | 44 | 52 | 58 | 59 | 61 | 62 => r(reg) <= resize(value(15 downto 0), 32);
        when 7 | 16 to 19 => r(reg) <= value and x"0000ffff";
        when 15 => r(12 to 14) <= (r(13), r(14), value);
        when 28 => for i in 0 to 2 loop r(IR1 + i) <= x"00000" & value(5 * i + 4 downto 5 * i) & "0000000"; end loop;
        when FLAG => r(reg) <= value and x"7ffff000";
        when others => r(reg) <= value;
      end case;
    elsif rising_edge(clock) and runs = '1' and value(5 downto 0) = "101000" then
      r(FLAG) <= x"00000000";
      for i in 0 to 2 loop
        square := r(IR1 + i)(15 downto 0) * r(IR1 + i)(15 downto 0);
        if value(19) then square := shift_right(square, 12); end if;
        r(MAC1 + i) <= square;
        r(IR1 + i) <= minimum(square, 16#7fff#);
        if square > 16#7fff# then r(FLAG)(24 - i) <= '1'; end if;
      end loop;
    end if;
  end process;

  process (all)
    variable count : natural;
  begin
    answer <= r(reg);
    case reg is
      when 15 => answer <= r(14);
      when 28 | 29 =>
        answer <= x"00000000";
        for i in 0 to 2 loop
          answer(5 * i + 4 downto 5 * i) <= minimum(maximum(shift_right(r(IR1 + i), 7), 0), 31)(4 downto 0);
        end loop;
      when 31 =>
        count := 1;
        while count < 32 and r(30)(31 - count) = r(30)(31) loop count := count + 1; end loop;
        answer <= to_signed(count, 32);
      when FLAG => answer(31) <= or (r(FLAG) and x"7f87e000");
      when others => null;
    end case;
  end process;
end;

library ieee;
use ieee.std_logic_1164.all, ieee.numeric_std.all, std.textio.all;

entity bench is end;

-- The adapter. Keep this, and connect your own GTE. If that has a busy signal, tick until it falls.
architecture lines of bench is
  signal clock, writes, runs : std_logic := '0';
  signal reg : natural range 0 to 63;
  signal value, answer : signed(31 downto 0) := (others => '0');
begin
  under_test : entity work.gte port map (clock, writes, runs, reg, value, answer);
  process
    variable request, reply : line;
    variable letter : character;
    variable number : integer;
    variable word : signed(31 downto 0);
  begin
    while not endfile(input) loop
      readline(input, request);
      read(request, letter); read(request, number); hread(request, word);
      reg <= number; value <= word;
      writes <= '1' when letter = 'w' else '0';
      runs <= '1' when letter = 'c' else '0';
      clock <= '0'; wait for 1 ns; clock <= '1'; wait for 1 ns;
      if letter = 'r' then write(reply, "=" & to_hstring(answer)); writeline(output, reply); end if;
      if letter = 'f' then flush(output); end if;
    end loop;
    wait;
  end process;
end;
