/* The bugs on which the generator and its triage were tuned. */

/* ORGB is worked out at its first read, and only a write drops it. */
WRONG(orgb_kept) {
    if (is_among(action, PUT | IR1, PUT | (IR1 + 2)) || action == (PUT | IRGB)) kept.valid = 0;
    if (action != (GET | ORGB)) return sound(action, value);
    if (!kept.valid++) kept.value[0] = get(ORGB);
    return kept.value[0];
}

WRONG(read_clears_flag) {
    uint32_t answer = sound(action, value);
    if (action == (GET | FLAG)) r[FLAG] = 0;
    return answer;
}

WRONG(read_pushes_sxy) {
    uint32_t answer = sound(action, value);
    if (action == (GET | SXYP)) put(SXYP, answer);
    return answer;
}

/* The three are fused, and the last takes the depths one place too early. */
WRONG(fused_triangle) {
    sound(action, value);
    if (action == AVSZ3 && last == NCLIP && before_last == RTPT) r[FLAG] = 0, average(ZSF3, SZ0 + 1), r[OTZ] ^= r[SZ0] & 1;
    return action >= GET ? get(action & 63) : 0;
}

/* NCLIP after RTPT keeps the flags of RTPT. */
WRONG(nclip_keeps_flags) {
    int32_t flags = r[FLAG];
    uint32_t answer = sound(action, value);
    if (action == NCLIP && last == RTPT) r[FLAG] |= flags;
    return answer;
}

/* The count is kept from its first read, and a write of the same sign does not drop it. */
WRONG(lzcr_kept) {
    if (action == (PUT | LZCS) && (last != (GET | LZCR) || (int32_t)(value ^ r[LZCS]) < 0)) kept.valid = 0;
    if (action != (GET | LZCR)) return sound(action, value);
    if (!kept.valid++) kept.value[0] = get(LZCR);
    return kept.value[0];
}

/* MAC0 is late: the first read straight after NCLIP gives the one before. */
WRONG(mac0_late) {
    if (action == NCLIP) kept.value[0] = r[MAC0];
    return action == (GET | MAC0) && last == NCLIP ? (uint32_t)kept.value[0] : sound(action, value);
}

/* The flags are put off, and land on top of a write. */
WRONG(flags_land_late) {
    int32_t flags = r[FLAG];
    uint32_t answer = sound(action, value);
    if (action == (PUT | FLAG) && last < PUT) r[FLAG] |= flags;
    return answer;
}

/* The same word twice in a row is taken to have nothing to do. */
WRONG(repeated_sqr_skipped) { return action == SQR && last == SQR ? 0 : sound(action, value); }

/* A read of the newest colour pops it. */
WRONG(read_pops_colour) {
    uint32_t answer = sound(action, value);
    if (action == (GET | (RGB0 + 2))) r[RGB0 + 2] = r[RGB0 + 1], r[RGB0 + 1] = r[RGB0];
    return answer;
}

/* The area is worked out by RTPT, and a write to a corner does not drop it. */
WRONG(area_from_rtpt) {
    uint32_t answer = sound(action, value);
    if (action == NCLIP && kept.valid) r[MAC0] = kept.value[0];
    if (action < PUT || action == (PUT | FLAG) || action == (PUT | SXYP)) kept.valid = action == RTPT;
    if (action == RTPT) {
        int32_t mac0 = r[MAC0], flags = r[FLAG];
        nclip(), kept.value[0] = r[MAC0], r[MAC0] = mac0, r[FLAG] = flags;
    }
    return answer;
}

/* The limit of IR is put off, so that the next command takes the whole MAC. */
WRONG(limit_put_off) {
    if (action == GPF && last == MVMVA) EACH(i) r[IR1 + i] = (int16_t)r[MAC1 + i];
    return sound(action, value);
}

/* A second read in a row gets the latch, which has only 16 bits. */
WRONG(narrow_latch) {
    uint32_t answer = sound(action, value);
    return action == last && is_among(action, GET | MAC1, GET | (MAC1 + 2)) ? (uint32_t)(int16_t)answer : answer;
}

/* A write straight after a command loses to that command's result. */
WRONG(write_overtaken) {
    return action == (PUT | IR0) && (last == RTPS || last == RTPT) ? 0 : sound(action, value);
}

/* lm stays set for a command that follows a lighting one. */
WRONG(lm_lingers) {
    return sound(action, action == OP && (last == NCS || last == NCT) ? value | 0x400 : value);
}

/* A quad's fourth corner: the push of depths is merged with RTPT's, and SZ0 is left behind. */
WRONG(quad_depths) {
    int32_t oldest = r[SZ0];
    uint32_t answer = sound(action, value);
    if (action == RTPS && kept.valid == 2) r[SZ0] = oldest;
    if (action < GET) kept.valid = action == RTPT ? 1 : action == NCLIP && kept.valid == 1 ? 2 : is_among(action, PUT, PUT | 1) ? kept.valid : 0;
    return answer;
}

/* A read of OTZ marks the sum as used, so the next average leaves MAC0 alone. */
WRONG(average_after_read) {
    int32_t mac0 = r[MAC0];
    uint32_t answer = sound(action, value);
    if (action == AVSZ4 && last == (GET | OTZ)) r[MAC0] = mac0;
    return answer;
}

/* Bit 31 is worked out once, and a write does not bring it up to date. */
WRONG(bit31_kept) {
    uint32_t answer = sound(action, value);
    if (action == (GET | FLAG) && last == (PUT | FLAG) && before_last == (GET | FLAG)) return (answer & 0x7fffffff) | kept.value[0];
    if (action == (GET | FLAG)) kept.value[0] = answer & 0x80000000;
    return answer;
}

/* Two pushes in a row are merged into one. */
WRONG(pushes_merged) { return action == (PUT | SXYP) && last == action ? sound(PUT | (SXYP - 1), value) : sound(action, value); }

/* The previous command's sf is used, whatever came between. */
WRONG(sf_lingers) {
    uint32_t word = action == GPL && last_command == GPF ? (value & ~0x80000u) | kept.value[0] : value;
    if (action < PUT) kept.value[0] = value & 0x80000;
    return sound(action, word);
}
