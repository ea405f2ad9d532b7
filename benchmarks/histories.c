/* Bugs that need a read or a history, in front of the example GTE.
 *
 * -DHISTORY=NAME chooses one. It is given each step in place of the GTE, and `sound` takes that step.
 * -DLIBFUZZER makes a harness for libFuzzer, which compares the GTE with and without it.
 */
#define main example_main
#include "example.c"
#undef main

enum { RTPS = 0x01, NCLIP = 0x06, OP = 0x0c, DPCS = 0x10, INTPL, MVMVA, NCDS, CDP, NCDT = 0x16,
       NCCS = 0x1b, CC, NCS = 0x1e, NCT = 0x20, SQR = 0x28, DCPL, DPCT, AVSZ3 = 0x2d, AVSZ4,
       RTPT = 0x30, GPF = 0x3d, GPL, NCCT };
/* An action is a command's number, or one of these and a register's. */
enum { PUT = 0x100, GET = 0x300 };

#define WRONG(name) static inline uint32_t name(unsigned action, uint32_t value)

static struct { int valid; int32_t value[16]; } kept;
static unsigned last, before_last; /* actions */
static unsigned last_command;

static uint32_t sound(unsigned action, uint32_t value) {
    if (action >= GET) return get(action & 63);
    if (action >= PUT) put(action & 63, value);
    else command(value);
    return 0;
}

static inline int is_among(unsigned action, unsigned first, unsigned final) { return action >= first && action <= final; }

#include "histories_tuning.c"
#include "histories_held_out.c"

static uint32_t take(unsigned action, uint32_t value) {
    uint32_t answer = HISTORY(action, value);
    before_last = last, last = action;
    if (action < PUT) last_command = action;
    return answer;
}

#ifndef LIBFUZZER
static void wrong_put(unsigned reg, uint32_t value) { take(PUT | reg, value); }
static uint32_t wrong_get(unsigned reg) { return take(GET | reg, 0); }
static void wrong_command(uint32_t word) { take(word & 63, word); }
int main(void) { return gtefuzz_serve("history", wrong_put, wrong_get, wrong_command); }
#else
/* 64 registers, and then steps of five bytes: a write, a read or a command, and its value. */
static uint64_t run(const uint8_t *data, size_t size, uint32_t (*step)(unsigned, uint32_t)) {
    static const uint8_t numbers[] = {RTPS, NCLIP, OP, DPCS, INTPL, MVMVA, NCDS, CDP, NCDT, NCCS, CC,
                                      NCS, NCT, SQR, DCPL, DPCT, AVSZ3, AVSZ4, RTPT, GPF, GPL, NCCT};
    uint64_t digest = 0;
    memset(&kept, 0, sizeof kept), last = before_last = last_command = 0;
    for (unsigned reg = 0; reg < 64; reg++)
        if (reg != SXYP && reg != IRGB) step(PUT | reg, gtefuzz_load(data, reg));
    for (size_t at = 256; at + 5 <= size; at += 5) {
        uint32_t value = gtefuzz_load(data + at + 1, 0), number = numbers[data[at] % sizeof numbers];
        if (data[at] < 0x80) step(number, (value & 0x1ffffc0) | number);
        else digest = digest * 0x9e3779b97f4a7c15u + step((data[at] & 64 ? GET : PUT) | (data[at] & 63), value);
    }
    for (unsigned reg = 0; reg < 64; reg++) digest = digest * 0x9e3779b97f4a7c15u + step(GET | reg, 0);
    return digest;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size >= 261 && run(data, size, sound) != run(data, size, take)) abort();
    return 0;
}
#endif
