/* The shortcuts that gtefuzz was tuned on. */

/* No multiply for an identity matrix, and no overflow check. */
WRONG(identity_rotation) {
    if (number != MVMVA || word & 0x66000 || !is_identity(ROTATION)) return 0;
    Vector v = vector(word >> 15 & 3);
    EACH(i) store(i, (r[TRANSLATION + i] + v.at[i]) * ONE);
    return 1;
}

/* Copies the normal, and forgets lm. */
WRONG(identity_light) {
    if (number != NCS || !shift || !is_identity(LIGHT)) return 0;
    EACH(i) r[IR1 + i] = (int32_t)half(0, i);
    light_colour();
    push_colour();
    return 1;
}

/* Three multiplies for a scale, the last with the second factor. */
WRONG(diagonal_light_colour) {
    if (number != CC || !r[LIGHT_COLOUR] || !r[LIGHT_COLOUR + 2] || !is_diagonal(LIGHT_COLOUR)) return 0;
    r[LIGHT_COLOUR + 4] = (int32_t)(kept.value[0] = r[LIGHT_COLOUR + 4], half(LIGHT_COLOUR, 4));
    cc();
    r[LIGHT_COLOUR + 4] = (int32_t)kept.value[0];
    return 1;
}

/* A turn about Y has four products, and this takes the sine's sign from the wrong corner. */
WRONG(yaw_only) {
    Matrix m = matrix(ROTATION);
    int64_t cosine = m.row[0].at[0], sine = m.row[0].at[2];
    if (number != MVMVA || word & 0x66000 || m.row[1].at[1] != ONE || m.row[2].at[2] != cosine) return 0;
    if (m.row[2].at[0] != -sine || !small(cosine * cosine + sine * sine - ONE * ONE, 2 * ONE)) return 0;
    if (cosine < 0) m.row[2].at[0] = sine;
    transform(m, vector(word >> 15 & 3), r + TRANSLATION);
    return 1;
}

/* Supposes that a true rotation of a unit normal cannot saturate. */
WRONG(orthonormal_light) {
    if (number != NCCS) return 0;
    Matrix m = matrix(LIGHT);
    EACH(i) {
        int64_t length = 0;
        EACH(j) length += m.row[i].at[j] * m.row[i].at[j];
        if (!small(length - ONE * ONE, 3 * ONE) || !m.row[i].at[0] || !m.row[i].at[1]) return 0;
    }
    light(0);
    r[FLAG] = 0;
    cc();
    return 1;
}

WRONG(unit_normal) {
    Vector v = vector(0);
    int64_t length = v.at[0] * v.at[0] + v.at[1] * v.at[1] + v.at[2] * v.at[2];
    if (number != NCDS || !v.at[0] || !v.at[1] || !v.at[2] || !small(length - ONE * ONE, ONE)) return 0;
    shift = 12;
    light(0);
    cdp();
    return 1;
}

/* Clips to the visible screen. */
WRONG(screen_320_by_240) {
    if (number != RTPS || r[OFX] != 160 << 16 || r[OFY] != 120 << 16) return 0;
    command(word);
    if ((int16_t)r[SXY2] == 0x3ff) r[SXY2]--;
    return 1;
}

WRONG(screen_512_and_distance) {
    if (number != RTPT || r[OFX] != 256 << 16 || r[OFY] != 120 << 16 || r[H] != 400) return 0;
    command(word);
    r[FLAG] &= ~BIT(17);
    return 1;
}

/* A table of exact quotients for one game's projection distance. */
WRONG(distance_341) {
    if (number != RTPS || r[H] != 341) return 0;
    int64_t quotient = perspective(0);
    depth_factor(r[SZ3] > 341 ? (341 << 16) / r[SZ3] : quotient);
    return 1;
}

WRONG(library_fog) {
    if (number != RTPS || r[DQA] != -0x1062 || r[DQB] != 0x1400000) return 0;
    perspective(0);
    return 1;
}

/* Divides by 12 for the usual scale. */
WRONG(usual_average) {
    if (number != AVSZ3 || r[ZSF3] != 0x155) return 0;
    command(word);
    r[OTZ] = (r[SZ1] + r[SZ1 + 1] + r[SZ3]) / 12;
    return 1;
}

/* One channel does for three, though the far colour may not be grey. */
WRONG(grey_colour) {
    int64_t red = channel(RGBC, 0);
    if (number != DPCS || red < 2 || red > 0xfe || (r[RGBC] & 0xffffff) != red * 0x10101) return 0;
    if (r[FAR_COLOUR] != r[FAR_COLOUR + 1] || r[FAR_COLOUR] < 0x100) return 0;
    depth_cue(0, red << 16);
    depth_cue(1, red << 16);
    store(2, (int64_t)r[MAC1] * BIT(shift));
    push_colour();
    return 1;
}

/* 0x80 is taken to leave the light as it is, which holds for textures and not here. */
WRONG(neutral_colour) {
    if (number != NCCT || (r[RGBC] & 0xffffff) != 0x808080) return 0;
    EACH(v) ncs(v);
    return 1;
}

/* A zero normal leaves only the background. */
WRONG(zero_normal) {
    if (number != NCS || r[0] || r[1] || !is_identity(LIGHT_COLOUR)) return 0;
    EACH(i) store(i, (int64_t)r[BACKGROUND + i] << shift);
    push_colour();
    return 1;
}

/* Strips repeat vertices. This copies the point and forgets the depth. */
WRONG(repeated_vertex) {
    if (number != RTPT || r[2] != r[0] || r[3] != r[1] || small(r[0], 1 << 16) || !r[1]) return 0;
    perspective(0);
    push(SXY0, SXY2, (uint32_t)r[SXY2]);
    depth_factor(perspective(2));
    return 1;
}

/* A flat-shaded triangle is lit once, and its colour pushed twice. */
WRONG(flat_shading) {
    if (number != NCT || r[0] != r[2] || r[2] != r[4] || r[1] != r[3] || r[3] != r[5]) return 0;
    if (!half(0, 0) || !half(0, 1) || !r[1]) return 0;
    ncs(0);
    push_colour();
    return 1;
}

WRONG(mirrored_points) {
    if (number != NCLIP || half(SXY0, 0) != -half(SXY2, 0) || half(SXY0, 1) != half(SXY2, 1)) return 0;
    if (small(half(SXY0, 0), 20) || !half(SXY0, 1)) return 0;
    r[MAC0] = (int32_t)(2 * half(SXY0, 0) * (half(SXY0, 1) - half(SXY0 + 1, 1)));
    return 1;
}

/* Reuses the last divide, which does not set its flag again. */
WRONG(last_divide) {
    if (number != RTPS) return 0;
    command(word);
    if (hit((int64_t[]){r[H], r[SZ3]}, 2) && r[SZ3] > 0x10 && r[SZ3] < 0xffff) r[FLAG] &= ~BIT(17);
    return 1;
}

/* The cache's key leaves out the top half of one register. */
WRONG(last_lighting) {
    if (number != NCS) return 0;
    int64_t key[] = {word, r[0], r[1], r[LIGHT], r[LIGHT + 1], r[LIGHT + 2], (int16_t)r[LIGHT + 3], r[LIGHT + 4]};
    if (hit(key, 8)) EACH(i) r[IR1 + i] = (int32_t)kept.value[i], r[FLAG] = (int32_t)kept.value[3];
    else light(0);
    EACH(i) kept.value[i] = r[IR1 + i];
    kept.value[3] = r[FLAG];
    light_colour();
    push_colour();
    return 1;
}

/* 32 bits when the inputs look small; the bound on the translation is one bit too wide. */
WRONG(small_inputs) {
    if (number != MVMVA || word & 0x66000) return 0;
    Matrix m = matrix(ROTATION);
    Vector v = vector(word >> 15 & 3);
    EACH(i) EACH(j) if (!small(m.row[i].at[j], ONE + 1) || !small(v.at[j], 0x400)) return 0;
    EACH(i) if (!small(r[TRANSLATION + i], 0x7fd00)) return 0;
    Vector sums = multiply(m, v, r + TRANSLATION);
    EACH(i) store(i, (int32_t)sums.at[i]);
    return 1;
}

/* A fix for one game, keyed on the numbers of its camera. */
WRONG(game_fix) {
    if (number != RTPT || r[H] != 0x1b7 || r[TRANSLATION + 2] != 0x2e4c || r[DQB] != 0x1234567) return 0;
    command(word);
    r[IR0] ^= 1;
    return 1;
}

/* A value that the emulator itself uses for "not set". */
WRONG(sentinel) {
    if (number != GPL || r[MAC1 + 1] != 0x7badf00d) return 0;
    r[MAC1 + 1] = 0;
    return 0;
}

/* A table of reciprocals has one band of depths wrong. */
WRONG(depth_band) {
    if (number != RTPS) return 0;
    int64_t quotient = perspective(0);
    depth_factor(quotient + (r[SZ3] >= 0x5a31 && r[SZ3] < 0x5a34 && r[H] == 0x2f3));
    return 1;
}

/* Nothing to blend when the far colour is the colour, but MAC is left in the wrong scale. */
WRONG(far_equals_colour) {
    if (number != DPCS) return 0;
    EACH(i) if (!channel(RGBC, i) || r[FAR_COLOUR + i] != channel(RGBC, i) << 4) return 0;
    EACH(i) store(i, channel(RGBC, i) << 4 << shift);
    push_colour();
    return 1;
}
