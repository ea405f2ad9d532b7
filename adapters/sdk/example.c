/* A complete GTE as a gtefuzz target. MIT licence.
 *
 *     cc -O2 example.c -o example && gtefuzz run --target exec:./example
 */
#include "gtefuzz.h"

enum { RGBC = 6, OTZ, IR0, IR1, SXY0 = 12, SXY2 = 14, SXYP, SZ0, SZ1, SZ3 = 19, RGB0, RGB2 = 22,
       MAC0 = 24, MAC1, IRGB = 28, ORGB, LZCS, LZCR, ROTATION, TRANSLATION = 37, LIGHT = 40,
       BACKGROUND = 45, LIGHT_COLOUR = 48, FAR_COLOUR = 53, OFX = 56, H = 58, DQA, DQB, ZSF3, ZSF4,
       FLAG };

#define BIT(n) ((int64_t)1 << (n))
#define EACH(i) for (int i = 0; i < 3; i++)
#define SIGNED_16 (0x0f2aull | BIT(36) | BIT(44) | BIT(52) | BIT(H) | BIT(DQA) | BIT(ZSF3) | BIT(ZSF4))
#define UNSIGNED_16 0xf0080ull

static int32_t r[64];
static int shift;      /* 12 if sf is set */
static int64_t ir_low; /* 0 if lm is set */
static const int32_t no_translation[3] = {0, 0, 0};

/* Registers */

static void push(int oldest, int newest, uint32_t value) {
    for (int reg = oldest; reg < newest; reg++) r[reg] = r[reg + 1];
    r[newest] = (int32_t)value;
}

static inline void put(unsigned reg, uint32_t value) {
    if (SIGNED_16 >> reg & 1) r[reg] = (int16_t)value;
    else if (UNSIGNED_16 >> reg & 1) r[reg] = (uint16_t)value;
    else if (reg == FLAG) r[reg] = (int32_t)(value & 0x7ffff000);
    else if (reg == SXYP) push(SXY0, SXY2, value);
    else if (reg == IRGB) EACH(i) r[IR1 + i] = (int32_t)(value >> 5 * i & 31) << 7;
    else r[reg] = (int32_t)value;
}

static uint32_t leading_zeros(uint32_t value) {
    uint32_t count = !value;
    for (int bits = 16; bits; bits /= 2) {
        uint32_t empty = value >> (32 - bits) ? 0 : (uint32_t)bits;
        count += empty;
        value <<= empty;
    }
    return count;
}

static inline uint32_t get(unsigned reg) {
    uint32_t rgb = 0;
    switch (reg) {
    case SXYP: return (uint32_t)r[SXY2];
    case LZCR: return leading_zeros((uint32_t)(r[LZCS] < 0 ? ~r[LZCS] : r[LZCS]));
    case FLAG: return (uint32_t)r[FLAG] | (r[FLAG] & 0x7f87e000 ? 0x80000000 : 0);
    case IRGB:
    case ORGB:
        EACH(i) rgb |= (uint32_t)(r[IR1 + i] < 0 ? 0 : r[IR1 + i] > 0xf80 ? 31 : r[IR1 + i] >> 7) << 5 * i;
        return rgb;
    default: return (uint32_t)r[reg];
    }
}

/* Checks */

static int64_t limit(int64_t value, int64_t low, int64_t high, int64_t low_flag, int64_t high_flag) {
    r[FLAG] |= (int32_t)((value < low) * low_flag | (value > high) * high_flag);
    return value < low ? low : value > high ? high : value;
}

static int64_t sum44(int row, int64_t value) {
    limit(value, -BIT(43), BIT(43) - 1, BIT(27 - row), BIT(30 - row));
    return (int64_t)((uint64_t)value << 20) >> 20;
}

static int64_t sum32(int64_t value) {
    limit(value, -BIT(31), BIT(31) - 1, BIT(15), BIT(16));
    return value;
}

static int32_t saturate(int64_t value, int64_t low, int64_t high, int bit) {
    return (int32_t)limit(value, low, high, BIT(bit), BIT(bit));
}

static int32_t narrow(int64_t sum) { return (int32_t)(sum >> shift); }

static void store(int row, int64_t sum) {
    r[MAC1 + row] = narrow(sum);
    r[IR1 + row] = saturate(r[MAC1 + row], ir_low, 0x7fff, 24 - row);
}

/* Matrices */

typedef struct { int64_t at[3]; } Vector;
typedef struct { Vector row[3]; } Matrix;

static int64_t half(int first, int index) { return (int16_t)(r[first + index / 2] >> 16 * (index & 1)); }

static Vector vector(int index) {
    Vector v;
    EACH(i) v.at[i] = index == 3 ? r[IR1 + i] : half(2 * index, i);
    return v;
}

static Matrix matrix(int first) {
    Matrix m;
    EACH(i) EACH(j) m.row[i].at[j] = half(first, 3 * i + j);
    return m;
}

static Vector multiply(Matrix m, Vector v, const int32_t *translation) {
    Vector sums;
    EACH(i) {
        sums.at[i] = translation[i] * BIT(12);
        EACH(j) sums.at[i] = sum44(i, sums.at[i] + m.row[i].at[j] * v.at[j]);
    }
    return sums;
}

static void transform(Matrix m, Vector v, const int32_t *translation) {
    Vector sums = multiply(m, v, translation);
    EACH(i) store(i, sums.at[i]);
}

static void mvmva(unsigned mx, unsigned index, unsigned cv) {
    int64_t red = (r[RGBC] & 0xff) << 4, rt13 = half(ROTATION, 2), rt22 = half(ROTATION, 4);
    Matrix odd = {{{{-red, red, r[IR0]}}, {{rt13, rt13, rt13}}, {{rt22, rt22, rt22}}}};
    Matrix m = mx == 3 ? odd : matrix(ROTATION + 8 * (int)mx);
    Vector v = vector((int)index);
    if (cv == 2) { /* the far colour and the first product only set flags */
        EACH(i) {
            int64_t dropped = sum44(i, r[FAR_COLOUR + i] * BIT(12) + m.row[i].at[0] * v.at[0]);
            saturate(narrow(dropped), -0x8000, 0x7fff, 24 - i);
        }
        v.at[0] = 0;
    }
    transform(m, v, cv < 2 ? r + TRANSLATION + 8 * cv : no_translation);
}

/* Perspective */

static int64_t reciprocal_guess(int64_t index) {
    int64_t entry = (0x40000 / (index + 0x100) + 1) / 2 - 0x101;
    return entry < 0 ? 0 : entry;
}

static int64_t divide(int64_t h, int64_t sz) {
    if (limit(h - 2 * sz, -BIT(18), -1, 0, BIT(17)) != h - 2 * sz || !sz) return 0x1ffff;
    int zeros = (int)leading_zeros((uint32_t)sz) - 16;
    int64_t divisor = sz << zeros, guess = reciprocal_guess((divisor - 0x7fc0) >> 7) + 0x101;
    int64_t reciprocal = (0x80 + ((0x2000080 - divisor * guess) >> 8) * guess) >> 8;
    return limit(((h << zeros) * reciprocal + 0x8000) >> 16, -BIT(18), 0x1ffff, 0, 0);
}

static int64_t perspective(int index) {
    Vector sums = multiply(matrix(ROTATION), vector(index), r + TRANSLATION);
    uint32_t point = 0;
    store(0, sums.at[0]);
    store(1, sums.at[1]);
    r[MAC1 + 2] = narrow(sums.at[2]);
    r[IR1 + 2] = (int32_t)limit(r[MAC1 + 2], ir_low, 0x7fff, 0, 0);
    saturate(sums.at[2] >> 12, -0x8000, 0x7fff, 22);
    push(SZ0, SZ3, (uint32_t)saturate(sums.at[2] >> 12, 0, 0xffff, 18));
    int64_t quotient = divide((uint16_t)r[H], (uint16_t)r[SZ3]);
    for (int axis = 0; axis < 2; axis++) {
        int64_t sum = sum32(r[IR1 + axis] * quotient + r[OFX + axis]);
        point |= (uint32_t)(uint16_t)saturate(sum >> 16, -0x400, 0x3ff, 14 - axis) << 16 * axis;
    }
    push(SXY0, SXY2, point);
    return quotient;
}

static void depth_factor(int64_t quotient) {
    int64_t sum = sum32(r[DQA] * quotient + r[DQB]);
    r[MAC0] = (int32_t)sum;
    r[IR0] = saturate(sum >> 12, 0, 0x1000, 12);
}

static void average(int scale, int oldest) {
    int64_t sum = 0;
    for (int reg = oldest; reg <= SZ3; reg++) sum += (int64_t)r[scale] * r[reg];
    r[MAC0] = (int32_t)sum32(sum);
    r[OTZ] = saturate(sum >> 12, 0, 0xffff, 18);
}

static void nclip(void) {
    int64_t area = 0;
    EACH(i) area += half(SXY0 + i, 0) * (half(SXY0 + (i + 1) % 3, 1) - half(SXY0 + (i + 2) % 3, 1));
    r[MAC0] = (int32_t)sum32(area);
}

static void outer_product(void) {
    Vector ir = vector(3);
    EACH(i) {
        int next = (i + 1) % 3, last = (i + 2) % 3;
        store(i, ir.at[last] * half(ROTATION, 4 * next) - ir.at[next] * half(ROTATION, 4 * last));
    }
}

/* Colour */

static int64_t channel(int reg, int i) { return r[reg] >> 8 * i & 0xff; }
static int64_t tinted(int i) { return channel(RGBC, i) * r[IR1 + i] * 16; }
static void light(int index) { transform(matrix(LIGHT), vector(index), no_translation); }
static void light_colour(void) { transform(matrix(LIGHT_COLOUR), vector(3), r + BACKGROUND); }

static void depth_cue(int i, int64_t colour) {
    int32_t distance = narrow(sum44(i, r[FAR_COLOUR + i] * BIT(12) - colour));
    store(i, colour + (int64_t)r[IR0] * saturate(distance, -0x8000, 0x7fff, 24 - i));
}

static void push_colour(void) {
    uint32_t rgb = (uint32_t)r[RGBC] & 0xff000000;
    EACH(i) rgb |= (uint32_t)(saturate(r[MAC1 + i] >> 4, 0, 0xff, 21 - i) & 0xff) << 8 * i;
    push(RGB0, RGB2, rgb);
}

static void cc(void) { light_colour(); EACH(i) store(i, tinted(i)); push_colour(); }
static void dcpl(void) { EACH(i) depth_cue(i, tinted(i)); push_colour(); }
static void cdp(void) { light_colour(); dcpl(); }
static void ncs(int index) { light(index); light_colour(); push_colour(); }
static void dpcs(int reg) { EACH(i) depth_cue(i, channel(reg, i) << 16); push_colour(); }

static void command(uint32_t word) {
    shift = word >> 19 & 1 ? 12 : 0;
    ir_low = word >> 10 & 1 ? 0 : -0x8000;
    r[FLAG] = 0;
    switch (word & 0x3f) {
    case 0x01: /* RTPS  */ depth_factor(perspective(0)); break;
    case 0x30: /* RTPT  */ perspective(0); perspective(1); depth_factor(perspective(2)); break;
    case 0x06: /* NCLIP */ nclip(); break;
    case 0x2d: /* AVSZ3 */ average(ZSF3, SZ1); break;
    case 0x2e: /* AVSZ4 */ average(ZSF4, SZ0); break;
    case 0x12: /* MVMVA */ mvmva(word >> 17 & 3, word >> 15 & 3, word >> 13 & 3); break;
    case 0x0c: /* OP    */ outer_product(); break;
    case 0x28: /* SQR   */ EACH(i) store(i, (int64_t)r[IR1 + i] * r[IR1 + i]); break;
    case 0x1e: /* NCS   */ ncs(0); break;
    case 0x20: /* NCT   */ EACH(v) ncs(v); break;
    case 0x1c: /* CC    */ cc(); break;
    case 0x1b: /* NCCS  */ light(0); cc(); break;
    case 0x3f: /* NCCT  */ EACH(v) { light(v); cc(); } break;
    case 0x14: /* CDP   */ cdp(); break;
    case 0x13: /* NCDS  */ light(0); cdp(); break;
    case 0x16: /* NCDT  */ EACH(v) { light(v); cdp(); } break;
    case 0x29: /* DCPL  */ dcpl(); break;
    case 0x10: /* DPCS  */ dpcs(RGBC); break;
    case 0x2a: /* DPCT  */ EACH(v) dpcs(RGB0); break;
    case 0x11: /* INTPL */ EACH(i) depth_cue(i, r[IR1 + i] * BIT(12)); push_colour(); break;
    case 0x3d: /* GPF   */ EACH(i) store(i, (int64_t)r[IR0] * r[IR1 + i]); push_colour(); break;
    case 0x3e: /* GPL   */
        EACH(i) store(i, sum44(i, r[MAC1 + i] * BIT(shift) + (int64_t)r[IR0] * r[IR1 + i]));
        push_colour();
        break;
    }
}

int main(void) { return gtefuzz_serve("example", put, get, command); }
