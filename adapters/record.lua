-- Records a program's GTE traffic in MAME. recorder.py puts `settings` above this line.
-- A COP2 instruction is noted when it is fetched, and logged at the next fetch, once it has run.

local cpu = manager.machine.devices[":maincpu"]
local memory = cpu.spaces["program"]
local function item(name) return emu.item(cpu.items["0/" .. name]) end -- far quicker than cpu.state
local gpr, pc, cop0 = item("m_r"), item("m_pc"), item("m_cp0r")
local delayed_register, delayed_value = item("m_delayr"), item("m_delayv")
local gte = { [0] = item("m_gte.m_cp2dr"), item("m_gte.m_cp2cr") }

-- Later versions of MAME leave whatever the host's memory held. LZCR counts the zeros of LZCS.
for register = 0, 63 do gte[register >> 5]:write(register & 31, register == 31 and 32 or 0) end

local COP2, LWC2, SWC2, CAUSE, EPC = 0x12, 0x32, 0x3a, 13, 14
local JR_K0, NOP = 0x03400008, 0
local trace = assert(io.open("trace.part", "w"))
local phase, frame, operations = "booting", 0, 0
local noted_word, noted_at, noted_value

local function finish()
  trace:close()
  os.rename("trace.part", "trace.gte") -- MAME often crashes on its way out, so this is the sign
  os.exit(0)
end

local function log(format, ...)
  trace:write(format:format(...))
  operations = operations + 1
  if operations >= settings.limit then finish() end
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
      log("write %d 0x%08x\n", register, value)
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
    log("command 0x%07x\n", word & 0x1ffffff)
  elseif opcode ~= COP2 then
    if not in_memory(value) then return end -- reading a port would disturb it
    log(opcode == LWC2 and "write %d 0x%08x\n" or "read %d 0x%08x\n", rt, memory:read_u32(value))
  elseif source == 4 or source == 6 then
    log("write %d 0x%08x\n", rd + (source & 2) * 16, value)
  elseif (source == 0 or source == 2) and rt ~= 0 and delayed_register:read(0) == rt then
    log("read %d 0x%08x\n", rd + source * 16, delayed_value:read(0))
  end
end

local function on_fetch(address, word, for_gte)
  if phase == "booting" then
    if address ~= settings.shell then return end
    phase = "jumping"
    load_program()
    return JR_K0
  elseif phase == "jumping" then
    phase = "running"
    return NOP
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
  print(result) -- MAME would swallow the error, and leave a trace with holes in it
  os.exit(1)
end

-- A write to the RAM size register drops the taps. Old ones stay referenced, in a global:
-- collecting a tap changes the address map, which would bring us back here for ever.
taps = {}
-- MAME calls a tap on the coroutine that installed it, which must outlive it too.
_G.kept = { _ENV }
local installing = false
local function install_taps()
  if installing then return end
  installing = true
  table.insert(kept, (coroutine.running()))
  local spans = { [0xbfc00180] = 4, [0] = 0x200000, [0x80000000] = 0x200000, [0xa0000000] = 0x200000 }
  for index = math.max(1, #taps - 3), #taps do taps[index]:remove() end
  for base, size in pairs(spans) do
    table.insert(taps, memory:install_read_tap(base, base + size - 1, "gtefuzz", on_read))
  end
  installing = false
end
install_taps()
notifier = memory:add_change_notifier(install_taps)

local frames_booting = 0
frames = (emu.add_machine_frame_notifier or emu.register_frame)(function() -- global, or it is collected
  if phase == "booting" then
    frames_booting = frames_booting + 1
    if frames_booting > 600 then
      print("the BIOS never started its shell")
      os.exit(1)
    end
    return
  end
  frame = frame + 1
  if frame >= settings.end_frame then finish() end
end)
