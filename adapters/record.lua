-- Records a program's GTE traffic in MAME. recorder.py puts `settings` above this line.
-- A COP2 instruction is noted when it is fetched, and logged at the next fetch, once it has run.

local cpu = manager.machine.devices[":maincpu"]
local memory = cpu.spaces["program"]
local function item(name, device) -- far quicker than cpu.state
  return emu.item((device or cpu).items["0/" .. name])
end
local gpr, pc, cop0 = item("m_r"), item("m_pc"), item("m_cp0r")
local delayed_register, delayed_value = item("m_delayr"), item("m_delayv")
local gte = { [0] = item("m_gte.m_cp2dr"), item("m_gte.m_cp2cr") }

-- Later versions of MAME leave whatever the host's memory held. LZCR counts the zeros of LZCS.
for register = 0, 63 do gte[register >> 5]:write(register & 31, register == 31 and 32 or 0) end

local COP2, LWC2, SWC2, CAUSE, EPC = 0x12, 0x32, 0x3a, 13, 14
local JR_K0, JR_RA, NOP = 0x03400008, 0x03e00008, 0
local KERNEL_BYTES, RAM_BYTES = 0x10000, 0x200000
local FRAMES, END, WRITE, COMMAND, READ = 1, 3, 0x40, 0x80, 0xc0 -- the tags of a binary trace
local trace = assert(io.open("trace", "wb"))
local phase, frame, operations, commands = "booting", 0, 0, 0
local noted_word, noted_at, noted_value

local function put(tag, value)
  if settings.is_binary then
    trace:write(("<BI4"):pack(tag, value))
  elseif tag == FRAMES then
    trace:write(value == 1 and "frame\n" or ("repeat %d frame\n"):format(value))
  elseif tag == COMMAND then
    trace:write(("command 0x%07x\n"):format(value))
  elseif tag ~= END then
    trace:write(("%s %d 0x%08x\n"):format(tag < READ and "write" or "read", tag & 63, value))
  end
end

local function tell(name)
  local file = assert(io.open("told", "w"))
  file:write(("%d %d %d"):format(frame, operations, commands))
  file:close()
  os.rename("told", name)
end

local function fail(reason)
  print(reason)
  os.exit(1)
end

local function finish()
  put(END, 0)
  local is_whole, reason = trace:close()
  if not is_whole then fail("cannot write the trace: " .. reason) end
  tell("finished") -- MAME often crashes on its way out, so this is the sign
  os.exit(0)
end

local function log(tag, value)
  put(tag, value)
  operations = operations + 1
  if operations >= settings.limit then finish() end
end

-- A shell waits for the drive, and clears its "lid was open" bit. Without one, we must.
local function ready_drive()
  local drive = manager.machine.devices[":psxcd"]
  item("open", drive):write(0, 0)
  item("status", drive):write(0, 2)
end

local pad = manager.machine.ioport.ports
local function hold_from(coming) -- MAME reads its inputs a frame ahead
  local buttons = settings.buttons[coming] -- a bit each, as the pad sends them
  for bit = 0, buttons and 15 or -1 do
    local field = pad[":port1:digital_pad:PSXPAD" .. (bit >> 3)]:field(1 << (bit & 7))
    if field then field:set_value(buttons >> bit & 1) end
  end
end
hold_from(0)

local function run()
  phase = "running"
  hold_from(1)
end

local function load_program()
  local exe = assert(io.open("probe.exe", "rb")):read("a")
  local entry, gp, origin, size, _, _, bss, bss_size, stack, stack_size = ("<" .. ("I4"):rep(10)):unpack(exe, 0x11)
  for offset = 0, math.min(size, #exe - 0x800) - 4, 4 do
    memory:write_u32(origin + offset, ("<I4"):unpack(exe, 0x801 + offset))
  end
  for offset = 0, bss_size - 4, 4 do memory:write_u32(bss + offset, 0) end
  stack = stack ~= 0 and stack + stack_size or 0x801fff00
  for register, value in pairs({ [26] = entry, [28] = gp, [29] = stack, [30] = stack }) do
    gpr:write(register, value)
  end
end

local function log_snapshot()
  for register = 0, 63 do
    local value = gte[register >> 5]:read(register & 31)
    if value ~= 0 and register ~= 15 and register ~= 28 and register ~= 29 and register ~= 31 then
      log(WRITE | register, value)
    end
  end
end

local function in_memory(address)
  return address & 0x1fffffff < 0x800000 or address & 0x1ffffc00 == 0x1f800000
end

local function log_noted(word, value, next_address)
  local opcode, source, rt, rd = word >> 26, word >> 21 & 31, word >> 16 & 31, word >> 11 & 31
  local is_command = opcode == COP2 and source >= 16
  if next_address == 0x80000080 or next_address == 0xbfc00180 then
    -- When an interrupt lands on it, a command has run and a transfer has not.
    local cause = cop0:read(CAUSE)
    local stopped_at = cop0:read(EPC) + (cause >> 31) * 4
    if stopped_at == noted_at and not (is_command and cause & 0x7c == 0) then return end
  end
  if is_command then
    commands = commands + 1
    log(COMMAND, word & 0x1ffffff)
  elseif opcode ~= COP2 then
    if not in_memory(value) then return end -- reading a port would disturb it
    log((opcode == LWC2 and WRITE or READ) | rt, memory:read_u32(value))
  elseif source == 4 or source == 6 then
    log(WRITE | rd + (source & 2) * 16, value)
  elseif (source == 0 or source == 2) and rt ~= 0 and delayed_register:read(0) == rt then
    log(READ | rd + source * 16, delayed_value:read(0))
  end
end

local function on_fetch(address, word, for_gte)
  if phase == "booting" then
    if address ~= settings.shell then return end
    phase = "jumping"
    memory:write_u16(0x1f801048, 0x0d) -- the pads' port, as a shell leaves it
    memory:write_u16(0x1f80104e, 0x88)
    if settings.is_disc then ready_drive() else load_program() end
    return settings.is_disc and JR_RA or JR_K0 -- when its shell returns, a BIOS boots the disc
  elseif phase == "jumping" then
    if settings.is_disc then phase = "loading" else run() end
    return NOP
  elseif phase == "loading" then
    if address & 0x1fffffff < KERNEL_BYTES or not in_memory(address) then return end
    run()
  end
  if noted_word then
    local noted = noted_word
    noted_word = nil
    log_noted(noted, noted_value, address)
  end
  if for_gte and frame >= settings.first_frame then
    if operations == 0 then log_snapshot() end
    noted_word, noted_at = word, address
    if word >> 26 == COP2 then
      noted_value = gpr:read(word >> 16 & 31)
    else
      noted_value = gpr:read(word >> 21 & 31) + ((word & 0xffff) ~ 0x8000) - 0x8000 & 0xffffffff
    end
  end
end

local function on_read(address, word)
  local opcode = word >> 26
  local for_gte = opcode == COP2 or opcode == LWC2 or opcode == SWC2
  if not (for_gte or noted_word or phase ~= "running") or address ~= pc:read(0) then return end
  local succeeded, result = pcall(on_fetch, address, word, for_gte)
  if succeeded then return result end
  fail(result) -- MAME would swallow the error, and leave a trace with holes in it
end

-- MAME lacks the uncached mirror of the I/O ports, through which OpenBIOS enables interrupts.
-- The ports below FIRST_PORT change the address map, and so would remove a tap while it runs.
local MIRROR, FIRST_PORT, LAST_PORT = 0xa0000000, 0x1f801070, 0x1f801fff
local function port_of(address, mask)
  local shift = 0
  while mask >> shift & 1 == 0 and shift < 24 do shift = shift + 8 end
  return address - MIRROR + shift // 8, ({ [0xff] = 8, [0xffff] = 16 })[mask >> shift] or 32, shift
end
local function read_mirror(address, _, mask)
  local port, bits, shift = port_of(address, mask)
  return memory["read_u" .. bits](memory, port) << shift
end
local function write_mirror(address, data, mask)
  local port, bits, shift = port_of(address, mask)
  memory["write_u" .. bits](memory, port, (data & mask) >> shift)
end

-- A tap slows MAME many times over. So there is none before the window, nor on a kernel that is
-- waiting for the disc.
local function first_tapped()
  if phase ~= "running" then return settings.is_disc and KERNEL_BYTES or 0 end
  return frame >= settings.first_frame and 0 or nil
end

-- A write to the RAM size register drops the taps. Old ones stay referenced, in a global:
-- collecting a tap changes the address map, which would bring us back here for ever.
taps = {}
-- MAME calls a tap on the coroutine that installed it, which must outlive it too.
_G.kept = { _ENV }
local installing, tapped, removed = false, nil, 0
local function install_taps()
  if installing then return end
  installing, tapped = true, first_tapped()
  table.insert(kept, (coroutine.running()))
  for index = removed + 1, #taps do taps[index]:remove() end
  removed = #taps
  local function tap(first, last)
    table.insert(taps, memory:install_read_tap(first, last, "gtefuzz", on_read))
  end
  table.insert(taps, memory:install_read_tap(MIRROR + FIRST_PORT, MIRROR + LAST_PORT, "gtefuzz", read_mirror))
  table.insert(taps, memory:install_write_tap(MIRROR + FIRST_PORT, MIRROR + LAST_PORT, "gtefuzz", write_mirror))
  if tapped then
    tap(0xbfc00180, 0xbfc00183)
    if tapped > 0x80 then tap(0x80000080, 0x80000083) end
    for _, base in ipairs({ 0, 0x80000000, 0xa0000000 }) do tap(base + tapped, base + RAM_BYTES - 1) end
  end
  installing = false
end
install_taps()
notifier = memory:add_change_notifier(install_taps)

local frames_booting = 0
local function on_frame()
  if phase ~= "running" then
    frames_booting = frames_booting + 1
    if frames_booting <= settings.boot_frames then return end
    fail(phase == "booting" and "the BIOS never started its shell" or "the BIOS started no program from the disc")
  end
  if frame >= settings.first_frame then put(FRAMES, 1) end
  frame = frame + 1
  if frame >= settings.end_frame then finish() end
  hold_from(frame + 1)
  if tapped ~= first_tapped() then install_taps() end
  tell("progress")
end
frames = (emu.add_machine_frame_notifier or emu.register_frame)(function() -- global, or it is collected
  local succeeded, reason = pcall(on_frame)
  if not succeeded then fail(reason) end
end)
if settings.first_frame > 0 then put(FRAMES, settings.first_frame) end
