/* gtefuzz.h: makes a GTE a target for `gtefuzz run --target exec:./program`.
 * C99 or C++, no dependencies. MIT licence.
 *
 *     #include "gtefuzz.h"
 *     static void put(unsigned reg, uint32_t value);   // as MTC2 (0-31) or CTC2 (32-63)
 *     static uint32_t get(unsigned reg);               // as MFC2 or CFC2
 *     static void command(uint32_t word);              // the 25-bit command word
 *     int main(void) { return gtefuzz_serve("my-emulator", put, get, command); }
 *
 * Your code may print freely: while serving, standard output goes to standard error.
 *
 * To let gtefuzz steer by your code's branches and comparisons, build with gcc 12 or clang and
 *
 *     -g -DGTEFUZZ_FEEDBACK -fsanitize-coverage=trace-pc,trace-cmp
 *
 * With clang, end that list with ,no-prune, and use -O0 to have all code that never ran named.
 * Only one source file of a program may include this header with that macro.
 */
#ifndef GTEFUZZ_H
#define GTEFUZZ_H

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <io.h>
#define GTEFUZZ_IO(name) _##name
#define GTEFUZZ_NULL_DEVICE "NUL"
#else
#include <unistd.h>
#define GTEFUZZ_IO(name) name
#define GTEFUZZ_NULL_DEVICE "/dev/null"
#endif

/* With a constant register number, your own switch on it folds away. */
#if (defined(__clang__) || __GNUC__ >= 8) && !defined(GTEFUZZ_FEEDBACK)
#define GTEFUZZ_UNROLL _Pragma("GCC unroll 64")
#else
#define GTEFUZZ_UNROLL
#endif

typedef void (*gtefuzz_put)(unsigned reg, uint32_t value);
typedef uint32_t (*gtefuzz_get)(unsigned reg);
typedef void (*gtefuzz_command)(uint32_t word);

#ifdef GTEFUZZ_FEEDBACK
/* A site is a block of code, or one outcome of a comparison, at one moment of one kind of step. */
#ifdef __clang__
#define GTEFUZZ_UNSEEN __attribute__((no_sanitize("coverage")))
/* Under -flto, an inlined hook loses its return address, and one with debug information may crash the linker. */
#define GTEFUZZ_CALLED GTEFUZZ_UNSEEN __attribute__((used, noinline, nodebug))
#elif __GNUC__ >= 12
#define GTEFUZZ_UNSEEN __attribute__((no_sanitize_coverage))
#define GTEFUZZ_CALLED GTEFUZZ_UNSEEN __attribute__((used))
#else
#error "GTEFUZZ_FEEDBACK needs clang 13 or gcc 12"
#endif
#define GTEFUZZ_MIX(a, b) (((uint32_t)(a) * 0x9e3779b1u >> 7 ^ (uint32_t)(a) ^ (uint32_t)(b)) * 0x85ebca6bu)

enum { GTEFUZZ_BLOCK, GTEFUZZ_LESS, GTEFUZZ_EQUAL, GTEFUZZ_GREATER, GTEFUZZ_SLOTS = 1 << 16 };
typedef struct { uint32_t key, hits, column, varied; int64_t left, right; } gtefuzz_site;

static struct {
    gtefuzz_put put;
    gtefuzz_get get;
    gtefuzz_command command;
    uint32_t tracing, action, step, column, moment, streak, site_count, block_count, blocks_sent;
    struct { uint32_t place, step, turn; } blocks[GTEFUZZ_SLOTS];
    uint32_t places[GTEFUZZ_SLOTS / 2];
    uint16_t slots[GTEFUZZ_SLOTS]; /* a hash table of positions in `sites`, from 1 */
    gtefuzz_site sites[GTEFUZZ_SLOTS / 2];
} gtefuzz_seen;

/* Keeps the case in which the operands came closest. */
GTEFUZZ_UNSEEN static void gtefuzz_note(uint32_t key, int64_t left, int64_t right) {
    uint16_t slot = (uint16_t)(key >> 16);
    uint64_t gap = (uint64_t)left - (uint64_t)right, least;
    gtefuzz_site *site;
    while (gtefuzz_seen.slots[slot] && gtefuzz_seen.sites[gtefuzz_seen.slots[slot] - 1].key != key) slot++;
    if (!gtefuzz_seen.slots[slot]) {
        gtefuzz_site first = {key, 0, gtefuzz_seen.column, 0, left, right};
        if (gtefuzz_seen.site_count == GTEFUZZ_SLOTS / 2) return;
        gtefuzz_seen.sites[gtefuzz_seen.site_count++] = first;
        gtefuzz_seen.slots[slot] = (uint16_t)gtefuzz_seen.site_count;
    }
    site = &gtefuzz_seen.sites[gtefuzz_seen.slots[slot] - 1];
    least = (uint64_t)site->left - (uint64_t)site->right;
    site->hits++;
    site->varied |= gap != least;
    if (left < right ? gap < least : gap > least) return;
    site->column = gtefuzz_seen.column, site->left = left, site->right = right;
}

/* A streak of equal operands leads to other sites, since a compiler may join tests without a branch. */
GTEFUZZ_UNSEEN static void gtefuzz_compare(int64_t left, int64_t right) {
    uint32_t outcome = left < right ? GTEFUZZ_LESS : left > right ? GTEFUZZ_GREATER : GTEFUZZ_EQUAL;
    gtefuzz_seen.moment = GTEFUZZ_MIX(gtefuzz_seen.moment, 1);
    gtefuzz_note((GTEFUZZ_MIX(gtefuzz_seen.moment, gtefuzz_seen.streak) & ~3u) | outcome, left, right);
    gtefuzz_seen.streak = left == right ? gtefuzz_seen.streak + 1 : 0;
}

#ifdef __cplusplus
extern "C" {
#endif
GTEFUZZ_CALLED void __sanitizer_cov_trace_pc(void) {
    uint32_t place = (uint32_t)((uintptr_t)__builtin_return_address(0) - (uintptr_t)__sanitizer_cov_trace_pc);
    uint32_t key = GTEFUZZ_MIX(gtefuzz_seen.action, place), turn;
    uint16_t slot = (uint16_t)(place >> 2);
    for (; gtefuzz_seen.blocks[slot].place != place; slot++) {
        if (gtefuzz_seen.blocks[slot].place) continue;
        if (gtefuzz_seen.block_count == GTEFUZZ_SLOTS / 2) return;
        gtefuzz_seen.places[gtefuzz_seen.block_count++] = gtefuzz_seen.blocks[slot].place = place;
        break;
    }
    if (!gtefuzz_seen.tracing || !gtefuzz_seen.action) return;
    turn = gtefuzz_seen.blocks[slot].step == gtefuzz_seen.step ? gtefuzz_seen.blocks[slot].turn + 1 : 0;
    gtefuzz_seen.blocks[slot].step = gtefuzz_seen.step, gtefuzz_seen.blocks[slot].turn = turn;
    gtefuzz_seen.moment = GTEFUZZ_MIX(key, turn < 15 ? turn : 15), gtefuzz_seen.streak = 0;
    if (!turn) gtefuzz_note((key & ~3u) | GTEFUZZ_BLOCK, 0, 0);
}

#define GTEFUZZ_HOOK(name, type, as)                                          \
    GTEFUZZ_CALLED void __sanitizer_cov_trace_##name(type left, type right) { \
        if (gtefuzz_seen.tracing && gtefuzz_seen.action) gtefuzz_compare((as)left, (as)right); \
    }
GTEFUZZ_HOOK(cmp1, uint8_t, uint8_t) GTEFUZZ_HOOK(const_cmp1, uint8_t, uint8_t)
GTEFUZZ_HOOK(cmp2, uint16_t, int16_t) GTEFUZZ_HOOK(const_cmp2, uint16_t, int16_t)
GTEFUZZ_HOOK(cmp4, uint32_t, int32_t) GTEFUZZ_HOOK(const_cmp4, uint32_t, int32_t)
GTEFUZZ_HOOK(cmp8, uint64_t, int64_t) GTEFUZZ_HOOK(const_cmp8, uint64_t, int64_t)
GTEFUZZ_CALLED void __sanitizer_cov_trace_cmpf(float left, float right) { (void)left, (void)right; }
GTEFUZZ_CALLED void __sanitizer_cov_trace_cmpd(double left, double right) { (void)left, (void)right; }

/* A switch on the register or on the command's number has nothing to tell. */
GTEFUZZ_CALLED void __sanitizer_cov_trace_switch(uint64_t value, void *table) {
    const uint64_t *labels = (const uint64_t *)table;
    uint64_t label;
    if (!gtefuzz_seen.tracing || !gtefuzz_seen.action || value == (gtefuzz_seen.action & 63)) return;
    for (label = 0; label < labels[0]; label++) gtefuzz_compare((int64_t)value, (int64_t)labels[2 + label]);
}

#if defined(__clang__) && !defined(__OPTIMIZE__)
/* gtefuzz counts the hooks in this, to learn whether clang left every block in place with one. */
void gtefuzz_diamond(void) {
    volatile int side = 0;
    if (side) side = 1;
    else side = 2;
    side = 3;
}
#endif
#ifdef __cplusplus
}
#endif

#define GTEFUZZ_STEP(op, call) (gtefuzz_seen.action = (op), gtefuzz_seen.step++, call, gtefuzz_seen.action = 0)
GTEFUZZ_UNSEEN static void gtefuzz_traced_put(unsigned reg, uint32_t value) {
    GTEFUZZ_STEP(0x100 | reg, gtefuzz_seen.put(reg, value));
}
GTEFUZZ_UNSEEN static void gtefuzz_traced_command(uint32_t word) {
    GTEFUZZ_STEP(0x200 | (word & 63), gtefuzz_seen.command(word));
}
GTEFUZZ_UNSEEN static uint32_t gtefuzz_traced_get(unsigned reg) {
    uint32_t value;
    GTEFUZZ_STEP(0x300 | reg, value = gtefuzz_seen.get(reg));
    return value;
}
#define GTEFUZZ_CASE(number) (gtefuzz_seen.column = (uint32_t)(number))
#define GTEFUZZ_GREETING "\x84\xa8" "feedback\xc3"
#else
#define GTEFUZZ_UNSEEN
#define GTEFUZZ_CASE(number) (void)0
#define GTEFUZZ_GREETING "\x83"
#endif
#define GTEFUZZ_OURS GTEFUZZ_UNSEEN static inline

typedef struct {
    uint32_t serial, count, depth;
    const unsigned char *state, *ops, *values; /* state is NULL when the case continues */
    const unsigned char *choice; /* the registers to load and to read, as two masks; NULL for all */
} gtefuzz_request;

GTEFUZZ_OURS uint32_t gtefuzz_load(const unsigned char *words, size_t index) {
    const unsigned char *at = words + 4 * index;
    return (uint32_t)at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

GTEFUZZ_OURS void gtefuzz_store(unsigned char *words, size_t index, uint32_t value) {
    unsigned char *at = words + 4 * index;
    at[0] = (unsigned char)value;
    at[1] = (unsigned char)(value >> 8);
    at[2] = (unsigned char)(value >> 16);
    at[3] = (unsigned char)(value >> 24);
}

/* Reads or writes all of `size` bytes; 0 if the stream ended first. */
GTEFUZZ_OURS int gtefuzz_transfer(int file, unsigned char *data, size_t size, int writing) {
    while (size) {
        long done = writing ? (long)GTEFUZZ_IO(write)(file, data, (unsigned)size)
                            : (long)GTEFUZZ_IO(read)(file, data, (unsigned)size);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) return 0;
        data += done;
        size -= (size_t)done;
    }
    return 1;
}

/* A msgpack unsigned integer, or the length of a bin. */
GTEFUZZ_OURS uint32_t gtefuzz_unpack(const unsigned char **cursor) {
    unsigned tag = *(*cursor)++;
    uint32_t value = 0;
    int bytes;
    if (tag < 0x80) return tag;
    for (bytes = 1 << (tag & 3); bytes; bytes--) value = value << 8 | *(*cursor)++;
    return value;
}

GTEFUZZ_OURS const unsigned char *gtefuzz_unpack_bin(const unsigned char **cursor) {
    uint32_t size = gtefuzz_unpack(cursor);
    *cursor += size;
    return size ? *cursor - size : NULL;
}

GTEFUZZ_OURS void gtefuzz_pack(unsigned char *at, unsigned char tag, uint32_t value) {
    int byte;
    at[0] = tag;
    for (byte = 0; byte < 4; byte++) at[1 + byte] = (unsigned char)(value >> (24 - 8 * byte));
}

GTEFUZZ_OURS int gtefuzz_greet(int output, const char *name) {
    static const char head[] = "\0GTEFUZZ...." GTEFUZZ_GREETING "\xa8protocol\x01\xa6newest\x02\xa4name\xd9";
    unsigned char message[sizeof head + 255];
    size_t length = strlen(name) < 255 ? strlen(name) : 255;
    memcpy(message, head, sizeof head - 1);
    message[sizeof head - 1] = (unsigned char)length;
    memcpy(message + sizeof head, name, length);
    gtefuzz_store(message, 2, (uint32_t)(sizeof head + length - 12));
    return gtefuzz_transfer(output, message, sizeof head + length, 1);
}

/* Every array has a row a register or step, and a column a case. Registers pass through a small
 * block of columns, which the cache holds. */
GTEFUZZ_OURS void gtefuzz_answer(const gtefuzz_request *request, unsigned char *answers,
                                  gtefuzz_put put, gtefuzz_get get, gtefuzz_command command) {
    enum { WIDTH = 48 };
    unsigned char block[64][4 * WIDTH];
    size_t count = request->count, first, width, column, at;
    unsigned reg, step;
    for (first = 0; first < count; first += width) {
        width = count - first < (size_t)WIDTH ? count - first : (size_t)WIDTH;
        for (reg = 0; request->state && reg < 64; reg++)
            memcpy(block[reg], request->state + 4 * (reg * count + first), 4 * width);
        for (column = 0; column < width; column++) {
            GTEFUZZ_CASE(first + column);
            if (request->state) { /* all but SXYP, IRGB, ORGB and LZCR */
                GTEFUZZ_UNROLL
                for (reg = 0; reg < 64; reg++)
                    if (reg != 15 && reg != 28 && reg != 29 && reg != 31)
                        put(reg, gtefuzz_load(block[reg], column));
            }
            for (step = 0, at = first + column; step < request->depth; step++, at += count) {
                uint32_t op = gtefuzz_load(request->ops, at);
                if (op >> 8 == 1) put(op & 63, gtefuzz_load(request->values, at));
                if (op >> 8 == 2) command(gtefuzz_load(request->values, at));
                gtefuzz_store(answers, at, op >> 8 == 3 ? get(op & 63) : 0);
            }
            GTEFUZZ_UNROLL
            for (reg = 0; reg < 64; reg++) gtefuzz_store(block[reg], column, get(reg));
        }
        for (reg = 0; reg < 64; reg++)
            memcpy(answers + 4 * ((request->depth + reg) * count + first), block[reg], 4 * width);
    }
}

/* The registers of a mask, in rising order. Returns their number. */
GTEFUZZ_OURS unsigned gtefuzz_chosen(const unsigned char *mask, unsigned char *registers) {
    unsigned reg, count = 0;
    for (reg = 0; reg < 64; reg++)
        if (mask[reg / 8] >> reg % 8 & 1) registers[count++] = (unsigned char)reg;
    return count;
}

/* A lean case is one command, with only the chosen registers. */
GTEFUZZ_OURS void gtefuzz_answer_lean(const gtefuzz_request *request, unsigned char *answers,
                                       gtefuzz_put put, gtefuzz_get get, gtefuzz_command command) {
    unsigned char loads[64], reads[64];
    unsigned load_count = gtefuzz_chosen(request->choice, loads), row;
    unsigned read_count = gtefuzz_chosen(request->choice + 8, reads);
    size_t count = request->count, column;
    memset(answers, 0, 4 * count);
    for (column = 0; column < count; column++) {
        for (row = 0; row < load_count; row++)
            put(loads[row], gtefuzz_load(request->state, row * count + column));
        command(gtefuzz_load(request->values, column));
        for (row = 0; row < read_count; row++)
            gtefuzz_store(answers, (row + 1) * count + column, get(reads[row]));
    }
}

#ifdef GTEFUZZ_FEEDBACK
/* A message of its own after the reply: the blocks that are new, and the sites that were traced. */
GTEFUZZ_OURS int gtefuzz_send_feedback(int output) {
    unsigned char head[10];
    uint32_t places = 4 * (gtefuzz_seen.block_count - gtefuzz_seen.blocks_sent);
    uint32_t sites = (uint32_t)sizeof(gtefuzz_site) * gtefuzz_seen.site_count;
    unsigned char *news = (unsigned char *)(gtefuzz_seen.places + gtefuzz_seen.blocks_sent);
    gtefuzz_store(head, 0, 11 + places + sites);
    head[4] = 0x92;
    gtefuzz_pack(head + 5, 0xc6, places);
    if (!gtefuzz_transfer(output, head, 10, 1) || !gtefuzz_transfer(output, news, places, 1)) return 0;
    if (sites) memset(gtefuzz_seen.slots, 0, sizeof gtefuzz_seen.slots);
    gtefuzz_seen.blocks_sent = gtefuzz_seen.block_count, gtefuzz_seen.site_count = 0;
    gtefuzz_pack(head, 0xc6, sites);
    return gtefuzz_transfer(output, head, 5, 1) &&
           gtefuzz_transfer(output, (unsigned char *)gtefuzz_seen.sites, sites, 1);
}
#endif

/* Answers requests until gtefuzz closes the stream. Returns an exit status. */
#if defined(GTEFUZZ_FEEDBACK) && defined(__clang__)
__attribute__((noinline)) /* in main, its loops would get hooks */
#endif
GTEFUZZ_OURS int gtefuzz_serve(const char *name, gtefuzz_put put, gtefuzz_get get,
                                gtefuzz_command command) {
    enum { REPLY_HEAD = 15 };
    unsigned char prefix[4], reads[64], *message = NULL, *reply = NULL;
    size_t message_room = 0, reply_room = 0;
    int input = GTEFUZZ_IO(dup)(0), output = GTEFUZZ_IO(dup)(1), status = 0;

    GTEFUZZ_IO(dup2)(2, 1);
    GTEFUZZ_IO(dup2)(GTEFUZZ_IO(open)(GTEFUZZ_NULL_DEVICE, O_RDONLY), 0);
#ifdef _WIN32
    _setmode(input, _O_BINARY);
    _setmode(output, _O_BINARY);
#endif
#ifdef GTEFUZZ_FEEDBACK
    gtefuzz_seen.put = put, gtefuzz_seen.get = get, gtefuzz_seen.command = command;
    put = gtefuzz_traced_put, get = gtefuzz_traced_get, command = gtefuzz_traced_command;
#if defined(__clang__) && !defined(__OPTIMIZE__)
    gtefuzz_diamond(); /* so that the linker keeps it */
#endif
#endif
    if (!gtefuzz_greet(output, name)) return 1;

    while (!status && gtefuzz_transfer(input, prefix, 4, 0)) {
        gtefuzz_request request;
        const unsigned char *cursor;
        size_t size = gtefuzz_load(prefix, 0);
        if (size > message_room) {
            free(message);
            message = (unsigned char *)malloc(message_room = size);
        }
        status = !message || !gtefuzz_transfer(input, message, size, 0) || message[0] < 0x96;
        if (status) break;
        cursor = message + 1;
        request.serial = gtefuzz_unpack(&cursor);
        request.count = gtefuzz_unpack(&cursor);
        request.depth = gtefuzz_unpack(&cursor);
        request.state = gtefuzz_unpack_bin(&cursor);
        request.ops = gtefuzz_unpack_bin(&cursor);
        request.values = gtefuzz_unpack_bin(&cursor);
        request.choice = message[0] > 0x96 ? gtefuzz_unpack_bin(&cursor) : NULL;
#ifdef GTEFUZZ_FEEDBACK
        gtefuzz_seen.tracing = message[0] > 0x97 && gtefuzz_unpack(&cursor);
#endif

        size = request.choice ? gtefuzz_chosen(request.choice + 8, reads) : 64;
        size = 4 * (size_t)request.count * (request.depth + size);
        if (size > reply_room) {
            free(reply);
            reply = (unsigned char *)malloc(REPLY_HEAD + (reply_room = size));
        }
        status = !reply;
        if (status) break;
        gtefuzz_store(reply, 0, (uint32_t)(REPLY_HEAD - 4 + size));
        reply[4] = 0x92;
        gtefuzz_pack(reply + 5, 0xce, request.serial);
        gtefuzz_pack(reply + 10, 0xc6, (uint32_t)size);
        if (request.choice) gtefuzz_answer_lean(&request, reply + REPLY_HEAD, put, get, command);
        else gtefuzz_answer(&request, reply + REPLY_HEAD, put, get, command);
        status = !gtefuzz_transfer(output, reply, REPLY_HEAD + size, 1);
#ifdef GTEFUZZ_FEEDBACK
        if (!status && message[0] > 0x97) status = !gtefuzz_send_feedback(output);
#endif
    }
    free(message);
    free(reply);
    return status;
}

/* The recorder. From one thread, call these wherever your CPU writes, commands or reads the GTE,
 * and at the end of each frame. They do nothing unless GTEFUZZ_TRACE names the file to write, which
 * is binary if its name ends in .gtb. A trace starts from registers that are all zero, so after
 * loading a saved state, record a write of each. */

#ifdef _MSC_VER
#define GTEFUZZ_SHARED __declspec(selectany)
#else
#define GTEFUZZ_SHARED __attribute__((weak))
#endif

/* One, however many source files include this header. A crash loses only what it holds. */
struct gtefuzz_recording {
    FILE *file;
    int is_begun, is_binary;
    size_t operations, used;
    unsigned char held[1024 * 20];
};
GTEFUZZ_SHARED struct gtefuzz_recording gtefuzz_trace = {NULL, 0, 0, 0, 0, {0}};

GTEFUZZ_OURS void gtefuzz_flush(void) {
    struct gtefuzz_recording *trace = &gtefuzz_trace;
    if (trace->file && fwrite(trace->held, 1, trace->used, trace->file) < trace->used) {
        perror("GTEFUZZ_TRACE");
        trace->file = NULL;
    }
    trace->operations = trace->used = 0;
}

GTEFUZZ_OURS void gtefuzz_end_trace(void) {
    gtefuzz_flush();
    if (gtefuzz_trace.file && gtefuzz_trace.is_binary) fwrite("\3\0\0\0", 1, 5, gtefuzz_trace.file);
}

GTEFUZZ_OURS FILE *gtefuzz_begin_trace(void) {
    struct gtefuzz_recording *trace = &gtefuzz_trace;
    const char *name = getenv("GTEFUZZ_TRACE"), *suffix = name ? strrchr(name, '.') : NULL;
    trace->is_begun = 1;
    trace->is_binary = suffix && !strcmp(suffix, ".gtb");
    if (name && !(trace->file = fopen(name, "wb"))) perror("GTEFUZZ_TRACE");
    if (trace->file) {
        setvbuf(trace->file, NULL, _IONBF, 0);
        if (trace->is_binary) fputs("\211GTETRACE\1", trace->file);
        atexit(gtefuzz_end_trace);
    }
    return trace->file;
}

/* `tag` is that of the binary format, and `words` start the line in text. */
GTEFUZZ_OURS void gtefuzz_record(const char *words, unsigned tag, uint32_t value) {
    struct gtefuzz_recording *trace = &gtefuzz_trace;
    unsigned char *at = trace->held + trace->used;
    int digit = tag == 0x80 ? 7 : tag < 0x40 ? 0 : 8;
    if (!trace->file && (trace->is_begun || !gtefuzz_begin_trace())) return;
    if (trace->is_binary) {
        *at++ = (unsigned char)tag;
        for (digit = 0; digit < 4; digit++) *at++ = (unsigned char)(value >> 8 * digit);
    } else {
        memcpy(at, words, strlen(words));
        at += strlen(words);
        if (digit == 8) {
            if ((tag & 63) >= 10) *at++ = (unsigned char)('0' + (tag & 63) / 10);
            *at++ = (unsigned char)('0' + (tag & 63) % 10);
        }
        if (digit) memcpy(at, " 0x", 3), at += 3;
        while (digit--) *at++ = (unsigned char)"0123456789abcdef"[value >> 4 * digit & 15];
        *at++ = '\n';
    }
    trace->used = (size_t)(at - trace->held);
    if (++trace->operations == 1024) gtefuzz_flush();
}

GTEFUZZ_OURS void gtefuzz_record_write(unsigned reg, uint32_t value) {
    gtefuzz_record("write ", 0x40 | (reg & 63), value);
}

GTEFUZZ_OURS void gtefuzz_record_command(uint32_t word) {
    gtefuzz_record("command", 0x80, word & 0x1ffffff);
}

GTEFUZZ_OURS void gtefuzz_record_read(unsigned reg, uint32_t value) {
    gtefuzz_record("read ", 0xc0 | (reg & 63), value);
}

GTEFUZZ_OURS void gtefuzz_record_frame(void) { gtefuzz_record("frame", 1, 1); }

#endif
