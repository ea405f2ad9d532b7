/* Written after the tuning was over, and never used for it. */

/* With no translation the depth is taken from IR3, which has only 15 bits for it. */
WRONG(no_translation_depth) {
    if (number != RTPS || !shift || r[TRANSLATION] || r[TRANSLATION + 1] || r[TRANSLATION + 2]) return 0;
    command(word);
    if (r[SZ3] > 0x7fff) r[SZ3] = r[IR1 + 2];
    return 1;
}

/* A point on the projection plane needs no divide, but the real divider does not always give one. */
WRONG(on_projection_plane) {
    if (number != RTPS) return 0;
    int64_t quotient = perspective(0);
    depth_factor(r[SZ3] && r[SZ3] == (uint16_t)r[H] ? 0x10000 : quotient);
    return 1;
}

/* A sprite's corners share one Z, so they get one depth, even if the camera is tilted. */
WRONG(sprite_depth) {
    if (number != RTPT || r[1] != r[3] || r[3] != r[5]) return 0;
    if (half(0, 1) != half(2, 1) || half(0, 0) != half(4, 0)) return 0;
    command(word);
    r[SZ1 + 1] = r[SZ3] = r[SZ1];
    return 1;
}

/* A triangle with two corners in one place has no area. This returns before it stores the zero. */
WRONG(degenerate_triangle) {
    return number == NCLIP && r[SXY0 + 1] == r[SXY2] && r[SXY0] != r[SXY2];
}

/* RTPT works out the area for the NCLIP that follows. The check for a change misses the middle point. */
WRONG(area_in_advance) {
    if (number == NCLIP && kept.valid && kept.key[0] == r[SXY0] && kept.key[1] == r[SXY2]) {
        r[MAC0] = (int32_t)kept.value[0];
        return 1;
    }
    kept.valid = number == RTPT;
    if (number != RTPT) return 0;
    command(word);
    int32_t mac0 = r[MAC0], flag = r[FLAG];
    nclip();
    kept.key[0] = r[SXY0], kept.key[1] = r[SXY2], kept.value[0] = r[MAC0];
    r[MAC0] = mac0, r[FLAG] = flag;
    return 1;
}

/* A quad that faces the camera has one depth. Four times it is held in 16 bits. */
WRONG(level_quad) {
    if (number != AVSZ4 || r[SZ0] != r[SZ1] || r[SZ1] != r[SZ1 + 1] || r[SZ1] != r[SZ3]) return 0;
    int64_t sum = (int64_t)r[ZSF4] * (uint16_t)(4 * r[SZ3]);
    r[MAC0] = (int32_t)sum32(sum);
    r[OTZ] = saturate(sum >> 12, 0, 0xffff, 18);
    return 1;
}

/* A cross product with the up vector is a swap. Its sign is right for only one of up and down. */
WRONG(cross_with_up) {
    int64_t up = half(ROTATION, 4);
    if (number != OP || half(ROTATION, 0) || half(ROTATION, 8) || (up != ONE && up != -ONE)) return 0;
    Vector ir = vector(3);
    store(0, ir.at[2] * ONE);
    store(1, 0);
    store(2, -ir.at[0] * ONE);
    return 1;
}

/* Short vectors use a table of 16-bit squares, whose last entry does not fit. */
WRONG(square_table) {
    if (number != SQR) return 0;
    EACH(i) if (r[IR1 + i] < -0x100 || r[IR1 + i] > 0x100) return 0;
    EACH(i) store(i, (uint16_t)(r[IR1 + i] * r[IR1 + i]));
    return 1;
}

/* A scene with one light skips the other two rows, and so leaves their old intensities. */
WRONG(single_light) {
    if (number != NCDT || !r[LIGHT] || half(LIGHT, 3) || r[LIGHT + 2] || r[LIGHT + 3] || r[LIGHT + 4]) return 0;
    EACH(v) {
        store(0, multiply(matrix(LIGHT), vector(v), no_translation).at[0]);
        cdp();
    }
    return 1;
}

/* White lights give three equal rows, so one sum serves, with the red background in all three. */
WRONG(white_lights) {
    Matrix m = matrix(LIGHT_COLOUR);
    if (number != CDP || m.row[0].at[0] <= 0) return 0;
    EACH(j) if (m.row[1].at[j] != m.row[0].at[j] || m.row[2].at[j] != m.row[0].at[j]) return 0;
    transform(m, vector(3), (int32_t[]){r[BACKGROUND], r[BACKGROUND], r[BACKGROUND]});
    dcpl();
    return 1;
}

/* Halfway between two colours is their mean, which this rounds up. */
WRONG(halfway_blend) {
    if (number != INTPL || !shift || r[IR0] != ONE / 2) return 0;
    EACH(i) if (r[FAR_COLOUR + i] < 0 || r[FAR_COLOUR + i] >= ONE || r[IR1 + i] < 0 || r[IR1 + i] >= ONE) return 0;
    EACH(i) store(i, (int64_t)((r[FAR_COLOUR + i] + r[IR1 + i] + 1) / 2) * ONE);
    push_colour();
    return 1;
}

/* GPF and GPL blend two poses when their weights add up to one. Fused, they round only once. */
WRONG(fused_blend) {
    int fused = number == GPL && shift && kept.valid && kept.key[0] + r[IR0] == ONE;
    EACH(i) if (kept.value[i] >> 12 != r[MAC1 + i]) fused = 0;
    kept.valid = number == GPF && shift;
    if (fused) {
        EACH(i) store(i, kept.value[i] + (int64_t)r[IR0] * r[IR1 + i]);
        push_colour();
        return 1;
    }
    kept.key[0] = r[IR0];
    EACH(i) kept.value[i] = (int64_t)r[IR0] * r[IR1 + i];
    return 0;
}

/* Fog to black scales the three colours in place, so they keep their own code bytes. */
WRONG(fade_to_black) {
    if (number != DPCT || r[FAR_COLOUR] || r[FAR_COLOUR + 1] || r[FAR_COLOUR + 2]) return 0;
    if (!shift || r[IR0] <= 0 || r[IR0] >= ONE) return 0;
    EACH(v) {
        uint32_t code = (uint32_t)r[RGB0] & 0xff000000;
        EACH(i) store(i, channel(RGB0, i) * 16 * (ONE - r[IR0]));
        push_colour();
        r[RGB2] = (int32_t)(((uint32_t)r[RGB2] & 0xffffff) | code);
    }
    return 1;
}
