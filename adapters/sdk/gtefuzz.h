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
#if defined(__clang__) || __GNUC__ >= 8
#define GTEFUZZ_UNROLL _Pragma("GCC unroll 64")
#else
#define GTEFUZZ_UNROLL
#endif

typedef void (*gtefuzz_put)(unsigned reg, uint32_t value);
typedef uint32_t (*gtefuzz_get)(unsigned reg);
typedef void (*gtefuzz_command)(uint32_t word);

typedef struct {
    uint32_t serial, count, depth;
    const unsigned char *state, *ops, *values; /* state is NULL when the case continues */
    const unsigned char *choice; /* the registers to load and to read, as two masks; NULL for all */
} gtefuzz_request;

static inline uint32_t gtefuzz_load(const unsigned char *words, size_t index) {
    const unsigned char *at = words + 4 * index;
    return (uint32_t)at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static inline void gtefuzz_store(unsigned char *words, size_t index, uint32_t value) {
    unsigned char *at = words + 4 * index;
    at[0] = (unsigned char)value;
    at[1] = (unsigned char)(value >> 8);
    at[2] = (unsigned char)(value >> 16);
    at[3] = (unsigned char)(value >> 24);
}

/* Reads or writes all of `size` bytes; 0 if the stream ended first. */
static inline int gtefuzz_transfer(int file, unsigned char *data, size_t size, int writing) {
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
static inline uint32_t gtefuzz_unpack(const unsigned char **cursor) {
    unsigned tag = *(*cursor)++;
    uint32_t value = 0;
    int bytes;
    if (tag < 0x80) return tag;
    for (bytes = 1 << (tag & 3); bytes; bytes--) value = value << 8 | *(*cursor)++;
    return value;
}

static inline const unsigned char *gtefuzz_unpack_bin(const unsigned char **cursor) {
    uint32_t size = gtefuzz_unpack(cursor);
    *cursor += size;
    return size ? *cursor - size : NULL;
}

static inline void gtefuzz_pack(unsigned char *at, unsigned char tag, uint32_t value) {
    int byte;
    at[0] = tag;
    for (byte = 0; byte < 4; byte++) at[1 + byte] = (unsigned char)(value >> (24 - 8 * byte));
}

static inline int gtefuzz_greet(int output, const char *name) {
    static const char head[] = "\0GTEFUZZ....\x83\xa8protocol\x01\xa6newest\x02\xa4name\xd9";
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
static inline void gtefuzz_answer(const gtefuzz_request *request, unsigned char *answers,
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
static inline unsigned gtefuzz_chosen(const unsigned char *mask, unsigned char *registers) {
    unsigned reg, count = 0;
    for (reg = 0; reg < 64; reg++)
        if (mask[reg / 8] >> reg % 8 & 1) registers[count++] = (unsigned char)reg;
    return count;
}

/* A lean case is one command, with only the chosen registers. */
static inline void gtefuzz_answer_lean(const gtefuzz_request *request, unsigned char *answers,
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

/* Answers requests until gtefuzz closes the stream. Returns an exit status. */
static inline int gtefuzz_serve(const char *name, gtefuzz_put put, gtefuzz_get get,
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
    if (!gtefuzz_greet(output, name)) return 1;

    while (!status && gtefuzz_transfer(input, prefix, 4, 0)) {
        gtefuzz_request request;
        const unsigned char *cursor;
        size_t size = gtefuzz_load(prefix, 0);
        if (size > message_room) {
            free(message);
            message = (unsigned char *)malloc(message_room = size);
        }
        status = !message || !gtefuzz_transfer(input, message, size, 0) || (message[0] | 1) != 0x97;
        if (status) break;
        cursor = message + 1;
        request.serial = gtefuzz_unpack(&cursor);
        request.count = gtefuzz_unpack(&cursor);
        request.depth = gtefuzz_unpack(&cursor);
        request.state = gtefuzz_unpack_bin(&cursor);
        request.ops = gtefuzz_unpack_bin(&cursor);
        request.values = gtefuzz_unpack_bin(&cursor);
        request.choice = message[0] == 0x97 ? gtefuzz_unpack_bin(&cursor) : NULL;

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
    }
    free(message);
    free(reply);
    return status;
}

/* The recorder. Call these three wherever your CPU writes, commands or reads the GTE, from one
 * thread. They do nothing unless GTEFUZZ_TRACE names the file to write. A trace starts from
 * registers that are all zero, so after loading a saved state, record a write of each. */

#ifdef _MSC_VER
#define GTEFUZZ_SHARED __declspec(selectany)
#else
#define GTEFUZZ_SHARED __attribute__((weak))
#endif

/* One of each, however many source files include this header. */
GTEFUZZ_SHARED FILE *gtefuzz_trace = NULL;
GTEFUZZ_SHARED unsigned long long gtefuzz_operations = 0;

static inline FILE *gtefuzz_next_line(void) {
    if (!gtefuzz_operations++ && getenv("GTEFUZZ_TRACE")) {
        gtefuzz_trace = fopen(getenv("GTEFUZZ_TRACE"), "w");
        if (gtefuzz_trace) setvbuf(gtefuzz_trace, NULL, _IOFBF, 1 << 16);
        else perror("GTEFUZZ_TRACE");
    }
    /* Before the buffer fills, so that a crash never leaves half a line. */
    if (gtefuzz_trace && gtefuzz_operations % 128 == 0) fflush(gtefuzz_trace);
    return gtefuzz_trace;
}

static inline void gtefuzz_record_write(unsigned reg, uint32_t value) {
    if (gtefuzz_next_line()) fprintf(gtefuzz_trace, "write %u 0x%08lx\n", reg, (unsigned long)value);
}

static inline void gtefuzz_record_command(uint32_t word) {
    if (gtefuzz_next_line()) fprintf(gtefuzz_trace, "command 0x%07lx\n", (unsigned long)word & 0x1ffffff);
}

static inline void gtefuzz_record_read(unsigned reg, uint32_t value) {
    if (gtefuzz_next_line()) fprintf(gtefuzz_trace, "read %u 0x%08lx\n", reg, (unsigned long)value);
}

#endif
