/* The example GTE with every single fault at once, each in a shadow copy of the registers.
 * It answers as the sound GTE, and logs each fault with the first case whose end shows it.
 *
 * A fault belongs to one command and one of its range checks, told apart by their order: a limit
 * off by one either way, or a flag missing. Or it is one entry of the divider's table, off by one.
 * detection.py writes hooked.c, which is example.c with `limit` and `reciprocal_guess` routed here.
 */
#include <stdint.h>
static int64_t limit(int64_t value, int64_t low, int64_t high, int64_t low_flag, int64_t high_flag);
static int64_t reciprocal_guess(int64_t index);
#define main example_main
#include "hooked.c"
#undef main

enum { HIGH_UP, HIGH_DOWN, LOW_UP, LOW_DOWN, NO_HIGH_FLAG, NO_LOW_FLAG, KINDS };
enum { FLAG_BITS = 32, TURNS = 16, TABLE = FLAG_BITS * TURNS * KINDS, A_COMMAND = TABLE + 2 * 257 };
enum { FAR_MVMVA = 64, SOUND = -1, MOST_SHADOWS = 2048 };

static struct { int fault; int32_t r[64]; } shadows[MOST_SHADOWS];
static int shadow_count, active = SOUND, first_of_command, turns[FLAG_BITS];
static char exposed[65 * A_COMMAND], shadowed[65 * A_COMMAND];
static int32_t before[64];
static long cases;
static FILE *record;

/* Whether a fault is the active one. In the sound pass, one that would act gets a shadow. */
static int acts(int fault, int would_act) {
    fault += first_of_command;
    if (active == SOUND && would_act && !exposed[fault] && !shadowed[fault]) {
        shadowed[fault] = 1;
        shadows[shadow_count].fault = fault;
        memcpy(shadows[shadow_count++].r, before, sizeof r);
    }
    return fault == active;
}

static int64_t limit(int64_t value, int64_t low, int64_t high, int64_t low_flag, int64_t high_flag) {
    int bit = high_flag ? __builtin_ctzll(high_flag) : high == 0x7fff;
    int site = (bit * TURNS + turns[bit]++) * KINDS;
    return sound_limit(value,
                       low + acts(site + LOW_UP, value <= low) - acts(site + LOW_DOWN, value < low),
                       high + acts(site + HIGH_UP, value > high) - acts(site + HIGH_DOWN, value >= high),
                       acts(site + NO_LOW_FLAG, value < low && low_flag) ? 0 : low_flag,
                       acts(site + NO_HIGH_FLAG, value > high && high_flag) ? 0 : high_flag);
}

static int64_t reciprocal_guess(int64_t index) {
    int site = TABLE + 2 * (int)index;
    return sound_reciprocal_guess(index) + acts(site, 1) - acts(site + 1, 1);
}

static void swap_in(int shadow) {
    int32_t held[64];
    memcpy(held, r, sizeof r);
    memcpy(r, shadows[shadow].r, sizeof r);
    memcpy(shadows[shadow].r, held, sizeof r);
}

static void put_everywhere(unsigned reg, uint32_t value) {
    put(reg, value);
    for (int i = 0; i < shadow_count; i++) swap_in(i), put(reg, value), swap_in(i);
}

static void run(uint32_t word, int fault) {
    active = fault;
    memset(turns, 0, sizeof turns);
    command(word);
}

static void command_everywhere(uint32_t word) {
    first_of_command = A_COMMAND * ((word & 0x603f) == 0x4012 ? FAR_MVMVA : (int)(word & 0x3f));
    memcpy(before, r, sizeof r);
    run(word, SOUND);
    for (int i = 0; i < shadow_count; i++) swap_in(i), run(word, shadows[i].fault), swap_in(i);
}

/* Reading FLAG, the last register, ends a case. */
static uint32_t get_and_judge(unsigned reg) {
    if (reg != FLAG) return get(reg);
    while (shadow_count) {
        int fault = shadows[--shadow_count].fault, differs = 0;
        shadowed[fault] = 0;
        for (unsigned each = 0; each < 64 && !differs; each++) {
            uint32_t sound = get(each);
            swap_in(shadow_count);
            put(each == SXYP || each == IRGB ? ORGB : each, (uint32_t)r[each]); /* cut to its width */
            differs = get(each) != sound;
            swap_in(shadow_count);
        }
        if (!differs) continue;
        exposed[fault] = 1;
        fprintf(record, "%s-%d %ld\n", fault % A_COMMAND < TABLE ? "check" : "table", fault, cases);
        fflush(record);
    }
    cases++;
    return get(reg);
}

int main(int count, char **arguments) {
    record = count == 2 ? fopen(arguments[1], "w") : NULL;
    return record ? gtefuzz_serve("faults", put_everywhere, get_and_judge, command_everywhere) : 2;
}
