/* Wrong shortcuts, each of which only special values or sequences reach.
 *
 * -DSHORTCUT=NAME puts one in front of the example GTE. It returns 1 if it has run the command.
 * -DLIBFUZZER makes a harness for libFuzzer, which compares the GTE with and without it.
 */
#define main example_main
#include "example.c"
#undef main

enum { RTPS = 0x01, NCLIP = 0x06, OP = 0x0c, DPCS = 0x10, INTPL, MVMVA, NCDS, CDP, NCDT = 0x16,
       NCCS = 0x1b, CC, NCS = 0x1e, NCT = 0x20, SQR = 0x28, DCPL, DPCT, AVSZ3 = 0x2d, AVSZ4,
       RTPT = 0x30, GPF = 0x3d, GPL, NCCT, ONE = 0x1000, OFY = OFX + 1 };

#define WRONG(name) static inline int name(unsigned number, uint32_t word)

/* What a shortcut keeps between commands. Loading a state clears it, as a reset would. */
static struct { int valid; int64_t key[16], value[16]; } kept;

static inline int small(int64_t value, int64_t bound) { return value >= -bound && value < bound; }

static inline int is_diagonal(int first) {
    EACH(i) EACH(j) if (i != j && half(first, 3 * i + j)) return 0;
    return 1;
}

static inline int is_identity(int first) {
    return r[first] == ONE && !r[first + 1] && r[first + 2] == ONE && !r[first + 3] && r[first + 4] == ONE;
}

static inline int hit(const int64_t *key, int count) {
    int same = kept.valid;
    for (int i = 0; i < count; i++) if (kept.key[i] != key[i]) same = 0, kept.key[i] = key[i];
    kept.valid = 1;
    return same;
}

#include "shortcuts_tuning.c"
#include "shortcuts_held_out.c"

static void put_and_forget(unsigned reg, uint32_t value) {
    if (reg == FLAG) kept.valid = 0;
    put(reg, value);
}

static void hasty_command(uint32_t word) {
    shift = word >> 19 & 1 ? 12 : 0;
    ir_low = word >> 10 & 1 ? 0 : -0x8000;
    r[FLAG] = 0;
    if (!SHORTCUT(word & 0x3f, word)) command(word);
}

#ifndef LIBFUZZER
int main(void) { return gtefuzz_serve("shortcut", put_and_forget, get, hasty_command); }
#else
/* 64 registers, and then up to four steps of five bytes: a write or a command, and its value. */
static void run(const uint8_t *data, size_t size, gtefuzz_command execute, uint32_t *after) {
    static const uint8_t numbers[] = {RTPS, NCLIP, OP, DPCS, INTPL, MVMVA, NCDS, CDP, NCDT, NCCS, CC,
                                      NCS, NCT, SQR, DCPL, DPCT, AVSZ3, AVSZ4, RTPT, GPF, GPL, NCCT};
    for (unsigned reg = 0; reg < 64; reg++)
        if (reg != SXYP && reg != IRGB) put_and_forget(reg, gtefuzz_load(data, reg));
    for (size_t at = 256; at + 5 <= size; at += 5) {
        uint32_t value = gtefuzz_load(data + at + 1, 0);
        if (data[at] >= 0xc0) put_and_forget(data[at] & 63, value);
        else execute((value & 0x1ffffc0) | numbers[data[at] % sizeof numbers]);
    }
    for (unsigned reg = 0; reg < 64; reg++) after[reg] = get(reg);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint32_t right[64], hasty[64];
    if (size < 261) return 0;
    run(data, size, command, right);
    run(data, size, hasty_command, hasty);
    if (memcmp(right, hasty, sizeof right)) abort();
    return 0;
}
#endif
