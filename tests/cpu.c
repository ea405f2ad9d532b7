/* A small R3000A with the example GTE, root counter 2 and the interrupt controller.
 *
 *     cpu ROM_OR_EXE [FAULT]...
 *
 * Each instruction takes one cycle. A command's results arrive only when its cycles are over.
 * With an EXE, it prints what goes to the BIOS's putchar and to the GPU, and ends at a halt.
 */
#define main example_main
#include "example.c"
#undef main

#define FAULTS(X)                                                                              \
    X(defers_interrupts) X(interrupt_loses_command) X(interrupt_repeats_command)               \
    X(interrupt_skips_transfer) X(interrupt_repeats_transfer) X(interrupt_drops_load)          \
    X(no_interrupts) X(hasty_mfc2) X(hasty_cfc2) X(hasty_swc2) X(hasty_command) X(short_stalls) \
    X(taken_slot_loses_command) X(untaken_slot_loses_transfer) X(branch_ends_load_delay)       \
    X(no_load_delay) X(constant_is_stored_raw) X(r0_is_not_written) X(high_register_is_low)    \
    X(offset_is_unsigned) X(result_is_unsigned) X(hot_lwc2_is_plain) X(cold_swc2_is_raw)       \
    X(cop2_is_always_on) X(unusable_is_reserved) X(write_waits) X(cost_is_charged_at_once)     \
    X(branch_ends_wait) X(jump_ends_wait) X(hasty_mac0) X(hasty_flag) X(misaligned_is_allowed) \
    X(misaligned_lwc2_loads) X(misaligned_swc2_stores) X(misaligned_swc2_is_adel)              \
    X(bc2f_falls_through) X(bc2t_jumps) X(bc2_is_reserved) X(r0_takes_read) X(load_beats_write) \
    X(compiled_cost_is_charged_at_once)
#define DECLARE(name) static int name;
FAULTS(DECLARE)

enum { RAM_WORDS = 1 << 19, HOT = 40, SR = 12, CAUSE, EPC };
static uint32_t *ram, rom[1 << 17], x[32], cop0[32], hi, lo, pc, next_pc;
static uint8_t heat[RAM_WORDS];
static uint32_t i_stat, i_mask, timer_mode, timer_target, last_word, from_gte;
static uint64_t now, timer_start, busy_until;
static int32_t before_command[64];
static int in_slot, is_taken;
static struct { unsigned reg; uint32_t value; } loading, loaded;

static uint32_t read_word(uint32_t address) {
    address &= 0x1ffffffc;
    if (address < 0x800000) return ram[address / 4 % RAM_WORDS];
    if (address >= 0x1fc00000) return rom[address / 4 % (1 << 17)];
    if (address == 0x1f801120) return (now - timer_start) & 0xffff;
    return address == 0x1f801070 ? i_stat : address == 0x1f801814 ? 0x1c000000 : 0;
}

static void write_bits(uint32_t address, uint32_t value, uint32_t mask) {
    uint32_t index = (address &= 0x1fffffff) / 4 % RAM_WORDS, shifted = 8 * (address & 3);
    if (address < 0x800000) ram[index] = (ram[index] & ~(mask << shifted)) | (value & mask) << shifted, heat[index] = 0;
    if (address == 0x1f801070) i_stat &= value;
    if (address == 0x1f801074) i_mask = value;
    if (address == 0x1f801124) timer_mode = value, timer_start = now;
    if (address == 0x1f801128) timer_target = value;
    if (address == 0x1f801810) printf("GP0 %08x\n", (unsigned)value);
}

static void set(unsigned reg, uint32_t value) {
    if (loaded.reg == reg && !(load_beats_write && from_gte >> reg & 1)) loaded.reg = 0;
    if (reg) x[reg] = value, from_gte &= ~(1u << reg);
}

static void load(unsigned reg, uint32_t value) { loading.reg = reg, loading.value = value, from_gte &= ~(1u << reg); }

static void trap(uint32_t at, unsigned code) {
    cop0[EPC] = at - 4 * (uint32_t)in_slot, cop0[CAUSE] = code << 2 | (uint32_t)in_slot << 31;
    cop0[SR] = (cop0[SR] & ~0x3fu) | (cop0[SR] << 2 & 0x3f);
    pc = 0x80000080, next_pc = pc + 4;
}

static int is_command(uint32_t word) { return word >> 25 == 0x25; }
static int is_transfer(uint32_t word) { return word >> 25 == 0x24 || word >> 26 == 0x32 || word >> 26 == 0x3a; }

static void wait_for_gte(int is_hasty) {
    if (!is_hasty && now < busy_until) now = busy_until;
}

static uint32_t read_gte(unsigned reg, int is_hasty) {
    wait_for_gte(is_hasty || (hasty_mac0 && reg == MAC0) || (hasty_flag && reg == FLAG));
    return now < busy_until && reg != SXYP && reg < IRGB ? (uint32_t)before_command[reg] : get(reg);
}

static void run_command(uint32_t word) {
    static const uint8_t cycles[64] = {
        [0x01] = 15, [0x06] = 8, [0x0c] = 6, [0x10] = 8, 8, 8, 19, 13, [0x16] = 44, [0x1b] = 17, 11, [0x1e] = 14,
        [0x20] = 30, [0x28] = 5, 8, 17, [0x2d] = 5, 6, [0x30] = 23, [0x3d] = 5, 5, 39};
    wait_for_gte(hasty_command);
    memcpy(before_command, r, sizeof r);
    command(word & 0x1ffffff);
    busy_until = now + 1 + cycles[word & 63] - (unsigned)short_stalls;
    if (cost_is_charged_at_once) now = busy_until - 1;
}

static void run_transfer(uint32_t word, int is_hot) {
    unsigned s = word >> 21 & 31, t = word >> 16 & 31, reg = (word >> 11 & 31) + (s & 2) * 16;
    uint32_t address = x[s] + (offset_is_unsigned ? word & 0xffff : (uint32_t)(int16_t)word);
    if (write_waits && (word >> 26 == 0x32 || (word >> 26 == 0x12 && s & 4))) wait_for_gte(0);
    if (word >> 26 == 0x32) {
        if (hot_lwc2_is_plain && is_hot && t == SXYP) r[SXY2] = (int32_t)read_word(address);
        else put(t, read_word(address));
    } else if (word >> 26 == 0x3a) {
        write_bits(address, cold_swc2_is_raw && !is_hot && t == IRGB + 1 ? 0 : read_gte(t, hasty_swc2), ~0u);
    } else if (s & 4) {
        if (constant_is_stored_raw && last_word >> 26 == 0x0d && (last_word >> 16 & 31) == t) r[reg] = (int32_t)x[t];
        else if (t || !r0_is_not_written) put(reg, x[high_register_is_low && t > 27 ? t - 16 : t]);
    } else {
        uint32_t value = read_gte(reg, s & 2 ? hasty_cfc2 : hasty_mfc2);
        if (!t && r0_takes_read) x[0] = value;
        else if (no_load_delay || (branch_ends_load_delay && in_slot && is_taken)) set(t, value);
        else load(t, value);
        from_gte |= 1u << t;
    }
}

static int run_bc2(uint32_t word, uint32_t at) {
    if (bc2_is_reserved) return trap(at, 10), -1;
    if (word >> 16 & 1 ? !bc2t_jumps : bc2f_falls_through) return 0;
    next_pc = at + 4 + 4 * (uint32_t)(int16_t)word;
    return 1;
}

/* As some recompilers do, it leaves a command that has often been patched to the interpreter. */
static int is_compiled(uint32_t word, uint32_t at) {
    static struct { uint32_t word, patches; } seen[RAM_WORDS];
    uint32_t index = at / 4 % RAM_WORDS;
    seen[index].patches += seen[index].word != word, seen[index].word = word;
    return seen[index].patches < 20;
}

static int run_cop2(uint32_t word, uint32_t at) {
    int is_store = word >> 26 == 0x3a;
    if (!(cop0[SR] >> 30 & 1) && !cop2_is_always_on) trap(at, 11 - (unsigned)unusable_is_reserved);
    else if (word >> 21 == 0x248) return run_bc2(word, at);
    else if (word >> 26 != 0x12 && (x[word >> 21 & 31] + word) & 3 && !misaligned_is_allowed) {
        if (is_store ? misaligned_swc2_stores : misaligned_lwc2_loads) run_transfer(word, 0);
        trap(at, is_store && !misaligned_swc2_is_adel ? 5 : 4);
    } else if (is_transfer(word)) {
        if (!(untaken_slot_loses_transfer && in_slot && !is_taken)) run_transfer(word, heat[at / 4 % RAM_WORDS] == HOT);
    } else if (!(taken_slot_loses_command && in_slot && is_taken)) {
        run_command(word);
        if (compiled_cost_is_charged_at_once && is_compiled(word, at)) now = busy_until - 1;
    }
    return -1;
}

/* Returns 1 for a branch that is taken, 0 for one that is not, and -1 for anything else. */
static int run(uint32_t word, uint32_t at) {
    unsigned s = word >> 21 & 31, t = word >> 16 & 31, d = word >> 11 & 31, h = word >> 6 & 31;
    uint32_t a = x[s], b = x[t], i = (uint32_t)(int16_t)word, address = a + i;
    switch (word >> 26 ? word >> 26 : 64 + (word & 63)) {
    case 64 + 0x00: set(d, b << h); break;
    case 64 + 0x02: set(d, b >> h); break;
    case 64 + 0x03: set(d, (uint32_t)((int32_t)b >> h)); break;
    case 64 + 0x09: set(d, at + 8); /* fall through */
    case 64 + 0x08: next_pc = a; return 1;
    case 64 + 0x10: set(d, hi); break;
    case 64 + 0x12: set(d, lo); break;
    case 64 + 0x1b: lo = a / b, hi = a % b; break;
    case 64 + 0x21: set(d, a + b); break;
    case 64 + 0x23: set(d, a - b); break;
    case 64 + 0x24: set(d, a & b); break;
    case 64 + 0x25: set(d, a | b); break;
    case 64 + 0x26: set(d, a ^ b); break;
    case 64 + 0x2a: set(d, result_is_unsigned && from_gte >> s & 1 ? a < b : (int32_t)a < (int32_t)b); break;
    case 64 + 0x2b: set(d, a < b); break;
    case 0x03: set(31, at + 8); /* fall through */
    case 0x02: next_pc = (at & 0xf0000000) | (word << 2 & 0xfffffff); return 1;
    case 0x04:
    case 0x05:
        if ((a != b) != (word >> 26 & 1)) return 0;
        next_pc = at + 4 + 4 * i;
        return 1;
    case 0x09: set(t, a + i); break;
    case 0x0a: set(t, (int32_t)a < (int32_t)i); break;
    case 0x0b: set(t, a < i); break;
    case 0x0c: set(t, a & (word & 0xffff)); break;
    case 0x0d: set(t, a | (word & 0xffff)); break;
    case 0x0f: set(t, word << 16); break;
    case 0x10:
        if (s == 0) load(t, cop0[d]);
        else if (s == 4) cop0[d] = b;
        else cop0[SR] = (cop0[SR] & ~0xfu) | (cop0[SR] >> 2 & 0xf);
        break;
    case 0x23: load(t, read_word(address)); break;
    case 0x24: load(t, read_word(address) >> 8 * (address & 3) & 0xff); break;
    case 0x25: load(t, read_word(address) >> 8 * (address & 3) & 0xffff); break;
    case 0x28: write_bits(address, b, 0xff); break;
    case 0x2b: write_bits(address, b, ~0u); break;
    case 0x12:
    case 0x32:
    case 0x3a: return run_cop2(word, at);
    default: abort();
    }
    return -1;
}

/* A console has run a command by the time that an interrupt lands on it. */
static void interrupt(uint32_t word, uint32_t at) {
    if (is_command(word))
        for (int times = !interrupt_loses_command + interrupt_repeats_command; times; times--) run_command(word);
    if (is_transfer(word) && interrupt_repeats_transfer) run_transfer(word, 0);
    if (interrupt_drops_load && from_gte >> loaded.reg & 1) loaded.reg = 0;
    trap(at + 4 * (is_transfer(word) && interrupt_skips_transfer), 0);
}

static void step(void) {
    uint32_t at = pc, word = read_word(at);
    int branch = -1;
    if (timer_mode & 0x10 && now - timer_start >= timer_target) i_stat |= no_interrupts ? 0 : 0x40, timer_mode = 0;
    loaded = loading, loading.reg = 0;
    pc = next_pc, next_pc += 4;
    if (i_stat & i_mask && (cop0[SR] & 0x401) == 0x401 && !(defers_interrupts && is_command(word))) interrupt(word, at);
    else branch = run(word, at);
    if (loaded.reg) x[loaded.reg] = loaded.value;
    if (branch > 0 && (word >> 26 ? branch_ends_wait : jump_ends_wait)) busy_until = 0;
    in_slot = branch >= 0, is_taken = branch > 0, last_word = word, now++;
    if (at >> 20 != 0xbfc) heat[at / 4 % RAM_WORDS] += heat[at / 4 % RAM_WORDS] < HOT;
}

int main(int count, char **arguments) {
    static uint32_t file[RAM_WORDS];
    size_t size = fread(file, 1, sizeof file, fopen(arguments[1], "rb"));
    int is_exe = !memcmp(file, "PS-X EXE", 8), known = 0;
    for (int each = 2; each < count; each++) {
#define SWITCH_ON(name) if (!strcmp(arguments[each], #name)) name = 1, known++;
        FAULTS(SWITCH_ON)
    }
    if (known != count - 2) return fputs("no such fault\n", stderr), 2;
    ram = (uint32_t *)calloc(RAM_WORDS, 4);
    if (is_exe) memcpy(ram + file[6] / 4 % RAM_WORDS, file + 512, size - 2048);
    else memcpy(rom, file, sizeof rom);
    pc = is_exe ? file[4] : 0xbfc00000, next_pc = pc + 4;
    while (!is_exe || last_word != 0x1000ffff) {
        if (pc == 0xb0) putchar((int)x[4]), pc = x[31], next_pc = pc + 4;
        step();
        __asm__ volatile("" ::: "memory"); /* the host writes to RAM from outside */
    }
    return 0;
}
