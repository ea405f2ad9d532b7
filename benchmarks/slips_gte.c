/* A correct GTE as a hobby emulator would have it, for slipping.py to make mistakes in.
 * It follows the specification, and shares no code or structure with the reference model.
 * Signed arithmetic wraps here: build it with -fwrapv.
 */
#include "gtefuzz.h"

typedef struct { int16_t x, y, z; } Vector;
typedef struct { int16_t x, y; } Point;
typedef struct { uint8_t r, g, b, code; } Colour;
typedef struct { int16_t m[3][3]; } Matrix;

static struct {
    Vector v[3];
    Colour rgbc, rgb[3];
    uint16_t otz;
    int16_t ir0, ir[3];
    Point sxy[3];
    uint16_t sz[4];
    uint32_t res1, lzcs;
    int32_t mac0, mac[3];
    Matrix rotation, light, colour;
    int32_t tr[3], bk[3], fc[3];
    int32_t ofx, ofy;
    uint16_t h;
    int16_t dqa, zsf3, zsf4;
    int32_t dqb;
    uint32_t flag;
} gte;

static const int32_t no_offset[3];
static uint8_t unr_table[257];
static int shift, lm;

/* Limiters */
static int32_t clamp(int32_t value, int32_t min, int32_t max, uint32_t flag) {
    if (value < min) { gte.flag |= flag; return min; }
    if (value > max) { gte.flag |= flag; return max; }
    return value;
}
static int64_t check_mac(int i, int64_t value) {
    if (value > 0x7ffffffffff) gte.flag |= 1u << (30 - i);
    if (value < -0x80000000000) gte.flag |= 1u << (27 - i);
    return (value << 20) >> 20;
}
static int64_t check_mac0(int64_t value) {
    if (value > 0x7fffffffLL) gte.flag |= 1u << 16;
    if (value < -0x80000000LL) gte.flag |= 1u << 15;
    return value;
}
static int16_t limit_ir(int i, int32_t value, int positive) {
    return clamp(value, positive ? 0 : -0x8000, 0x7fff, 1u << (24 - i));
}
static uint16_t limit_z(int32_t value) { return clamp(value, 0, 0xffff, 1u << 18); }
static void set_mac(int i, int64_t value) { gte.mac[i] = check_mac(i, value) >> shift; }
static void mac_to_ir(void) {
    gte.ir[0] = limit_ir(0, gte.mac[0], lm);
    gte.ir[1] = limit_ir(1, gte.mac[1], lm);
    gte.ir[2] = limit_ir(2, gte.mac[2], lm);
}

static void push_sxy(int16_t x, int16_t y) {
    gte.sxy[0] = gte.sxy[1];
    gte.sxy[1] = gte.sxy[2];
    gte.sxy[2] = (Point){x, y};
}
static void push_colour(void) {
    gte.rgb[0] = gte.rgb[1];
    gte.rgb[1] = gte.rgb[2];
    gte.rgb[2].r = clamp(gte.mac[0] >> 4, 0, 0xff, 1u << 21);
    gte.rgb[2].g = clamp(gte.mac[1] >> 4, 0, 0xff, 1u << 20);
    gte.rgb[2].b = clamp(gte.mac[2] >> 4, 0, 0xff, 1u << 19);
    gte.rgb[2].code = gte.rgbc.code;
}

/* Division */
static void build_unr_table(void) {
    for (int i = 0; i < 257; i++) {
        int entry = (0x40000 / (i + 0x100) + 1) / 2 - 0x101;
        unr_table[i] = entry > 0 ? entry : 0;
    }
}
static uint32_t divide(uint32_t n, uint32_t d) {
    if (n >= d * 2) { gte.flag |= 1u << 17; return 0x1ffff; }
    int zeros = 0;
    while (((d << zeros) & 0x8000) == 0) zeros++;
    n <<= zeros;
    d <<= zeros;
    uint32_t u = unr_table[(d - 0x7fc0) >> 7] + 0x101;
    d = (0x2000080 - d * u) >> 8;
    d = (0x80 + d * u) >> 8;
    uint32_t quotient = ((uint64_t)n * d + 0x8000) >> 16;
    return quotient > 0x1ffff ? 0x1ffff : quotient;
}

/* Commands */
static Vector ir_vector(void) { return (Vector){gte.ir[0], gte.ir[1], gte.ir[2]}; }
static int64_t dot(const Matrix *mx, Vector v, const int32_t *offset, int i) {
    int64_t sum = (int64_t)offset[i] << 12;
    sum = check_mac(i, sum + mx->m[i][0] * v.x);
    sum = check_mac(i, sum + mx->m[i][1] * v.y);
    return check_mac(i, sum + mx->m[i][2] * v.z);
}
static void transform(const Matrix *mx, Vector v, const int32_t *offset) {
    for (int i = 0; i < 3; i++) gte.mac[i] = dot(mx, v, offset, i) >> shift;
    mac_to_ir();
}

static void rtp(Vector v, int last) {
    int64_t x = dot(&gte.rotation, v, gte.tr, 0);
    int64_t y = dot(&gte.rotation, v, gte.tr, 1);
    int64_t z = dot(&gte.rotation, v, gte.tr, 2);
    gte.mac[0] = x >> shift;
    gte.mac[1] = y >> shift;
    gte.mac[2] = z >> shift;
    gte.ir[0] = limit_ir(0, gte.mac[0], lm);
    gte.ir[1] = limit_ir(1, gte.mac[1], lm);
    /* IR3's flag comes from the depth, whatever sf and lm are. */
    int32_t depth = z >> 12;
    if (depth < -0x8000 || depth > 0x7fff) gte.flag |= 1u << 22;
    gte.ir[2] = clamp(gte.mac[2], lm ? 0 : -0x8000, 0x7fff, 0);

    gte.sz[0] = gte.sz[1];
    gte.sz[1] = gte.sz[2];
    gte.sz[2] = gte.sz[3];
    gte.sz[3] = limit_z(depth);

    int64_t scale = divide(gte.h, gte.sz[3]);
    int32_t sx = check_mac0(scale * gte.ir[0] + gte.ofx) >> 16;
    int32_t sy = check_mac0(scale * gte.ir[1] + gte.ofy) >> 16;
    sx = clamp(sx, -0x400, 0x3ff, 1u << 14);
    sy = clamp(sy, -0x400, 0x3ff, 1u << 13);
    push_sxy(sx, sy);
    if (last) {
        int64_t fog = check_mac0(scale * gte.dqa + gte.dqb);
        gte.mac0 = fog;
        gte.ir0 = clamp(fog >> 12, 0, 0x1000, 1u << 12);
    }
}

static void nclip(void) {
    int64_t area = (int64_t)gte.sxy[0].x * (gte.sxy[1].y - gte.sxy[2].y);
    area += (int64_t)gte.sxy[1].x * (gte.sxy[2].y - gte.sxy[0].y);
    area += (int64_t)gte.sxy[2].x * (gte.sxy[0].y - gte.sxy[1].y);
    gte.mac0 = check_mac0(area);
}
static void avsz3(void) {
    int64_t sum = (int64_t)gte.zsf3 * (gte.sz[1] + gte.sz[2] + gte.sz[3]);
    gte.mac0 = check_mac0(sum);
    gte.otz = limit_z(sum >> 12);
}
static void avsz4(void) {
    int64_t sum = (int64_t)gte.zsf4 * (gte.sz[0] + gte.sz[1] + gte.sz[2] + gte.sz[3]);
    gte.mac0 = check_mac0(sum);
    gte.otz = limit_z(sum >> 12);
}

static void mvmva(uint32_t word) {
    int mx = (word >> 17) & 3;
    int vx = (word >> 15) & 3;
    int cv = (word >> 13) & 3;
    Vector v = vx == 3 ? ir_vector() : gte.v[vx];
    Matrix matrix = gte.rotation;
    if (mx == 1) matrix = gte.light;
    if (mx == 2) matrix = gte.colour;
    if (mx == 3) {
        matrix.m[0][0] = -(gte.rgbc.r << 4);
        matrix.m[0][1] = gte.rgbc.r << 4;
        matrix.m[0][2] = gte.ir0;
        for (int i = 0; i < 3; i++) {
            matrix.m[1][i] = gte.rotation.m[0][2];
            matrix.m[2][i] = gte.rotation.m[1][1];
        }
    }
    const int32_t *offset = no_offset;
    if (cv == 0) offset = gte.tr;
    if (cv == 1) offset = gte.bk;
    if (cv == 2) {
        /* The far colour and the first column only set flags. */
        for (int i = 0; i < 3; i++) {
            int64_t lost = check_mac(i, ((int64_t)gte.fc[i] << 12) + matrix.m[i][0] * v.x);
            limit_ir(i, lost >> shift, 0);
        }
        v.x = 0;
    }
    transform(&matrix, v, offset);
}

static void sqr(void) {
    for (int i = 0; i < 3; i++) set_mac(i, gte.ir[i] * gte.ir[i]);
    mac_to_ir();
}
static void op(void) {
    int64_t d1 = gte.rotation.m[0][0];
    int64_t d2 = gte.rotation.m[1][1];
    int64_t d3 = gte.rotation.m[2][2];
    set_mac(0, d2 * gte.ir[2] - d3 * gte.ir[1]);
    set_mac(1, d3 * gte.ir[0] - d1 * gte.ir[2]);
    set_mac(2, d1 * gte.ir[1] - d2 * gte.ir[0]);
    mac_to_ir();
}
static void gpf(void) {
    set_mac(0, gte.ir0 * gte.ir[0]);
    set_mac(1, gte.ir0 * gte.ir[1]);
    set_mac(2, gte.ir0 * gte.ir[2]);
    mac_to_ir();
    push_colour();
}
static void gpl(void) {
    for (int i = 0; i < 3; i++) set_mac(i, ((int64_t)gte.mac[i] << shift) + gte.ir0 * gte.ir[i]);
    mac_to_ir();
    push_colour();
}

static void depth_cue(int32_t r, int32_t g, int32_t b) {
    int32_t from[3] = {r, g, b};
    for (int i = 0; i < 3; i++) {
        set_mac(i, ((int64_t)gte.fc[i] << 12) - from[i]);
        int16_t gap = limit_ir(i, gte.mac[i], 0);
        set_mac(i, (int64_t)gte.ir0 * gap + from[i]);
    }
    mac_to_ir();
    push_colour();
}
static void dpc(Colour c) { depth_cue(c.r << 16, c.g << 16, c.b << 16); }
static void intpl(void) { depth_cue(gte.ir[0] << 12, gte.ir[1] << 12, gte.ir[2] << 12); }
static void dcpl(void) {
    int32_t r = (gte.rgbc.r << 4) * gte.ir[0];
    int32_t g = (gte.rgbc.g << 4) * gte.ir[1];
    int32_t b = (gte.rgbc.b << 4) * gte.ir[2];
    depth_cue(r, g, b);
}
static void cdp(void) {
    transform(&gte.colour, ir_vector(), gte.bk);
    dcpl();
}
static void cc(void) {
    transform(&gte.colour, ir_vector(), gte.bk);
    set_mac(0, (gte.rgbc.r * gte.ir[0]) << 4);
    set_mac(1, (gte.rgbc.g * gte.ir[1]) << 4);
    set_mac(2, (gte.rgbc.b * gte.ir[2]) << 4);
    mac_to_ir();
    push_colour();
}
static void nc(Vector normal) {
    transform(&gte.light, normal, no_offset);
    transform(&gte.colour, ir_vector(), gte.bk);
    push_colour();
}
static void ncc(Vector normal) {
    transform(&gte.light, normal, no_offset);
    cc();
}
static void ncd(Vector normal) {
    transform(&gte.light, normal, no_offset);
    cdp();
}

static void command(uint32_t word) {
    shift = (word & 0x80000) ? 12 : 0;
    lm = (word >> 10) & 1;
    gte.flag = 0;
    switch (word & 0x3f) {
    case 0x01: rtp(gte.v[0], 1); break;
    case 0x06: nclip(); break;
    case 0x0c: op(); break;
    case 0x10: dpc(gte.rgbc); break;
    case 0x11: intpl(); break;
    case 0x12: mvmva(word); break;
    case 0x13: ncd(gte.v[0]); break;
    case 0x14: cdp(); break;
    case 0x16: ncd(gte.v[0]); ncd(gte.v[1]); ncd(gte.v[2]); break;
    case 0x1b: ncc(gte.v[0]); break;
    case 0x1c: cc(); break;
    case 0x1e: nc(gte.v[0]); break;
    case 0x20: for (int i = 0; i < 3; i++) nc(gte.v[i]); break;
    case 0x28: sqr(); break;
    case 0x29: dcpl(); break;
    case 0x2a: for (int i = 0; i < 3; i++) dpc(gte.rgb[0]); break;
    case 0x2d: avsz3(); break;
    case 0x2e: avsz4(); break;
    case 0x30: rtp(gte.v[0], 0); rtp(gte.v[1], 0); rtp(gte.v[2], 1); break;
    case 0x3d: gpf(); break;
    case 0x3e: gpl(); break;
    case 0x3f: for (int i = 0; i < 3; i++) ncc(gte.v[i]); break;
    }
}

/* Registers */
static uint32_t pack(int16_t low, int16_t high) { return (uint16_t)low | ((uint32_t)high << 16); }
static uint32_t pack_colour(Colour c) {
    return c.r | (c.g << 8) | (c.b << 16) | ((uint32_t)c.code << 24);
}
static Colour unpack_colour(uint32_t value) {
    return (Colour){value & 0xff, (value >> 8) & 0xff, (value >> 16) & 0xff, value >> 24};
}
static uint32_t five_bits(int16_t ir) { return clamp(ir >> 7, 0, 0x1f, 0); }
static uint32_t leading_bits(uint32_t value) {
    uint32_t count = 0;
    if (value & 0x80000000) value = ~value;
    while (count < 32 && ((value << count) & 0x80000000) == 0) count++;
    return count;
}
static uint32_t read_matrix(const Matrix *mx, unsigned index) {
    switch (index) {
    case 0: return pack(mx->m[0][0], mx->m[0][1]);
    case 1: return pack(mx->m[0][2], mx->m[1][0]);
    case 2: return pack(mx->m[1][1], mx->m[1][2]);
    case 3: return pack(mx->m[2][0], mx->m[2][1]);
    default: return (int32_t)mx->m[2][2];
    }
}
static void write_matrix(Matrix *mx, unsigned index, uint32_t value) {
    switch (index) {
    case 0: mx->m[0][0] = value; mx->m[0][1] = value >> 16; break;
    case 1: mx->m[0][2] = value; mx->m[1][0] = value >> 16; break;
    case 2: mx->m[1][1] = value; mx->m[1][2] = value >> 16; break;
    case 3: mx->m[2][0] = value; mx->m[2][1] = value >> 16; break;
    default: mx->m[2][2] = value; break;
    }
}

static uint32_t get(unsigned reg) {
    switch (reg) {
    case 0: case 2: case 4: return pack(gte.v[reg / 2].x, gte.v[reg / 2].y);
    case 1: case 3: case 5: return (int32_t)gte.v[reg / 2].z;
    case 6: return pack_colour(gte.rgbc);
    case 7: return gte.otz;
    case 8: return (int32_t)gte.ir0;
    case 9: case 10: case 11: return (int32_t)gte.ir[reg - 9];
    case 12: case 13: case 14: return pack(gte.sxy[reg - 12].x, gte.sxy[reg - 12].y);
    case 15: return pack(gte.sxy[2].x, gte.sxy[2].y);
    case 16: case 17: case 18: case 19: return gte.sz[reg - 16];
    case 20: case 21: case 22: return pack_colour(gte.rgb[reg - 20]);
    case 23: return gte.res1;
    case 24: return gte.mac0;
    case 25: case 26: case 27: return gte.mac[reg - 25];
    case 28: case 29:
        return five_bits(gte.ir[0]) | (five_bits(gte.ir[1]) << 5) | (five_bits(gte.ir[2]) << 10);
    case 30: return gte.lzcs;
    case 31: return leading_bits(gte.lzcs);
    case 32: case 33: case 34: case 35: case 36: return read_matrix(&gte.rotation, reg - 32);
    case 37: case 38: case 39: return gte.tr[reg - 37];
    case 40: case 41: case 42: case 43: case 44: return read_matrix(&gte.light, reg - 40);
    case 45: case 46: case 47: return gte.bk[reg - 45];
    case 48: case 49: case 50: case 51: case 52: return read_matrix(&gte.colour, reg - 48);
    case 53: case 54: case 55: return gte.fc[reg - 53];
    case 56: return gte.ofx;
    case 57: return gte.ofy;
    case 58: return (int16_t)gte.h;
    case 59: return (int32_t)gte.dqa;
    case 60: return gte.dqb;
    case 61: return (int32_t)gte.zsf3;
    case 62: return (int32_t)gte.zsf4;
    default: return (gte.flag & 0x7f87e000) ? gte.flag | (1u << 31) : gte.flag;
    }
}
static void put(unsigned reg, uint32_t value) {
    switch (reg) {
    case 0: case 2: case 4: gte.v[reg / 2].x = value; gte.v[reg / 2].y = value >> 16; break;
    case 1: case 3: case 5: gte.v[reg / 2].z = value; break;
    case 6: gte.rgbc = unpack_colour(value); break;
    case 7: gte.otz = value; break;
    case 8: gte.ir0 = value; break;
    case 9: case 10: case 11: gte.ir[reg - 9] = value; break;
    case 12: case 13: case 14: gte.sxy[reg - 12] = (Point){value, value >> 16}; break;
    case 15: push_sxy(value, value >> 16); break;
    case 16: case 17: case 18: case 19: gte.sz[reg - 16] = value; break;
    case 20: case 21: case 22: gte.rgb[reg - 20] = unpack_colour(value); break;
    case 23: gte.res1 = value; break;
    case 24: gte.mac0 = value; break;
    case 25: case 26: case 27: gte.mac[reg - 25] = value; break;
    case 28:
        gte.ir[0] = (value & 0x1f) << 7;
        gte.ir[1] = ((value >> 5) & 0x1f) << 7;
        gte.ir[2] = ((value >> 10) & 0x1f) << 7;
        break;
    case 30: gte.lzcs = value; break;
    case 32: case 33: case 34: case 35: case 36:
        write_matrix(&gte.rotation, reg - 32, value); break;
    case 37: case 38: case 39: gte.tr[reg - 37] = value; break;
    case 40: case 41: case 42: case 43: case 44: write_matrix(&gte.light, reg - 40, value); break;
    case 45: case 46: case 47: gte.bk[reg - 45] = value; break;
    case 48: case 49: case 50: case 51: case 52: write_matrix(&gte.colour, reg - 48, value); break;
    case 53: case 54: case 55: gte.fc[reg - 53] = value; break;
    case 56: gte.ofx = value; break;
    case 57: gte.ofy = value; break;
    case 58: gte.h = value; break;
    case 59: gte.dqa = value; break;
    case 60: gte.dqb = value; break;
    case 61: gte.zsf3 = value; break;
    case 62: gte.zsf4 = value; break;
    case 63: gte.flag = value & 0x7ffff000; break;
    }
}

int main(void) {
    build_unr_table();
    return gtefuzz_serve("slips", put, get, command);
}
