/* Written after the generator was finished, and never used to tune it. */

/* RTPS and RTPT keep the rotation unpacked. A write to its last word does not mark it dirty. */
WRONG(rt33_not_dirty) {
    if (is_among(action, PUT | ROTATION, PUT | (ROTATION + 3))) kept.valid = 0;
    if (action != RTPS && action != RTPT) return sound(action, value);
    int32_t written = r[ROTATION + 4];
    if (!kept.valid) kept.valid = 1, kept.value[0] = written;
    r[ROTATION + 4] = kept.value[0];
    command(value);
    r[ROTATION + 4] = written;
    return 0;
}

/* NCCS reuses the light on an unchanged normal, and so loses the flags of that stage. */
WRONG(lit_normal_reused) {
    if (is_among(action, PUT, PUT | 1) || is_among(action, PUT | LIGHT, PUT | (LIGHT + 4))) kept.valid = 0;
    if (action != NCCS) return sound(action, value);
    int32_t mode = (int32_t)(value & 0x80400);
    if (kept.valid && kept.value[0] == mode) {
        shift = value >> 19 & 1 ? 12 : 0, ir_low = value >> 10 & 1 ? 0 : -0x8000;
        light(0);
        return sound(CC, (uint32_t)mode | CC);
    }
    kept.valid = 1, kept.value[0] = mode;
    return sound(action, value);
}

/* FLAG is found at its read, by running the command again. Only the data registers were saved. */
WRONG(flag_by_rerun) {
    static int32_t inputs[32];
    if (action < PUT) memcpy(inputs, r, sizeof inputs), kept.valid = 1, kept.value[0] = (int32_t)value;
    if (action == (GET | FLAG) && kept.valid) {
        int32_t data[32];
        memcpy(data, r, sizeof data), memcpy(r, inputs, sizeof inputs);
        command((uint32_t)kept.value[0]);
        memcpy(r, data, sizeof data);
    }
    if (action == (GET | FLAG) || action == (PUT | FLAG)) kept.valid = 0;
    return sound(action, value);
}

/* A write to an IR that repeats the last write is dropped, though a command has changed it since. */
WRONG(rewrite_dropped) {
    if (!is_among(action, PUT, PUT | FLAG)) return sound(action, value);
    int is_same = kept.valid == (int)action && kept.value[0] == (int32_t)value;
    kept.valid = (int)action, kept.value[0] = (int32_t)value;
    return is_same && is_among(action, PUT | IR0, PUT | (IR1 + 2)) ? 0 : sound(action, value);
}

/* OTZ stays in a host register once read. The table of what each command changes omits AVSZ4. */
WRONG(otz_in_host_register) {
    if (action == AVSZ3 || action == (PUT | OTZ)) kept.valid = 0;
    if (action != (GET | OTZ)) return sound(action, value);
    if (!kept.valid) kept.valid = 1, kept.value[0] = r[OTZ];
    return (uint32_t)kept.value[0];
}

/* The newest colour is packed only when it is needed, with the code byte that RGBC has by then. */
WRONG(code_byte_late) {
    if (kept.valid && (action < PUT || action == (GET | RGB2))) {
        r[RGB2] = (int32_t)(((uint32_t)r[RGB2] & 0xffffff) | ((uint32_t)r[RGBC] & 0xff000000));
        kept.valid = 0;
    }
    if (action == (PUT | RGB2)) kept.valid = 0;
    if (action == NCS || action == NCCS || action == NCDS) kept.valid = 1;
    return sound(action, value);
}

/* GPF and GPL are fused into one blend, which keeps the fraction that MAC1 to MAC3 would drop. */
WRONG(blend_keeps_fraction) {
    if (action == GPF) EACH(i) kept.value[i] = value >> 19 & 1 ? r[IR0] * r[IR1 + i] & 0xfff : 0;
    if (action != GPL || last_command != GPF || !kept.valid || !(value >> 19 & 1)) {
        if (action == GPF) kept.valid = 1;
        if (is_among(action, PUT | MAC1, PUT | (MAC1 + 2))) kept.valid = 0;
        return sound(action, value);
    }
    ir_low = value >> 10 & 1 ? 0 : -0x8000, r[FLAG] = 0;
    shift = 12;
    EACH(i) store(i, sum44(i, r[MAC1 + i] * BIT(12) + kept.value[i] + (int64_t)r[IR0] * r[IR1 + i]));
    push_colour();
    return 0;
}

/* An MVMVA of IR straight after another takes the first one's sums, before they were saturated. */
WRONG(chained_mvmva_unsaturated) {
    if (action == MVMVA && last == MVMVA && (value >> 15 & 3) == 3) EACH(i) r[IR1 + i] = (int16_t)r[MAC1 + i];
    return sound(action, value);
}

/* RTPS leaves IR0 to be stored when something needs it. CDP is not known to need it. */
WRONG(depth_factor_put_off) {
    if (action == CDP && kept.valid) {
        int32_t factor = r[IR0];
        r[IR0] = kept.value[0];
        command(value);
        r[IR0] = factor;
        return 0;
    }
    if (action < PUT || (action & 63) == IR0) kept.valid = action == RTPS, kept.value[0] = r[IR0];
    return sound(action, value);
}

/* NCLIP keeps its area until the points change. The push of RTPS does not count as a change. */
WRONG(area_survives_rtps) {
    if (action == RTPT || is_among(action, PUT | SXY0, PUT | SXYP)) kept.valid = 0;
    uint32_t answer = sound(action, value);
    if (action != NCLIP) return answer;
    if (!kept.valid) kept.valid = 1, kept.value[0] = r[MAC0], kept.value[1] = r[FLAG];
    r[MAC0] = kept.value[0], r[FLAG] = kept.value[1];
    return 0;
}
