/* Linked into a tracing build. It logs each block, comparison, load and store of a step to the
 * file that GTEFUZZ_EVENTS names, which outlives a crash. tracing.py reads it. */
#include <execinfo.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tracer.h"
#undef gtefuzz_serve

enum { STEP, BLOCK, COMPARISON, LOAD, STORE, DEATH, UNDEFINED };
enum { FRAMES = 11 };

typedef struct {
    uint64_t first, second; /* an address and its value, or the operands */
    uint16_t kind, size;
    int32_t frames[FRAMES]; /* return addresses, from the innermost, counted from gtefuzz_trace_step */
} event;

static struct { uint64_t count; event events[]; } *journal;
static uint64_t room;
static event *unsettled;  /* a hook comes before its store, so the next one reads the value */
static void **outermost; /* a frame of the caller of the step that is running, if one is */

void gtefuzz_trace_step(uint32_t action);

static int32_t offset_of(void *code) { return (int32_t)((char *)code - (char *)gtefuzz_trace_step); }

static uint64_t value_at(uint64_t address, unsigned size) {
    uint64_t value = 0;
    memcpy(&value, (void *)(uintptr_t)address, size);
    return value;
}

static void settle(void) {
    event *store = unsettled;
    unsettled = NULL;
    if (store) store->second = value_at(store->first, store->size);
}

static void log_death(void) {
    void *frames[64];
    int count = outermost ? backtrace(frames, 64) : 0, at;
    outermost = NULL;
    for (at = 0; at < count; at++) {
        event death = {0, 0, DEATH, 0, {offset_of(frames[at])}};
        journal->events[journal->count++] = death;
    }
}

static void on_signal(int number) {
    log_death();
    raise(number);
}

static inline __attribute__((always_inline)) event *note(int kind, int size, uint64_t first, uint64_t second) {
    void **frame = (void **)__builtin_frame_address(0);
    event *next;
    int depth;
    if (!outermost) return NULL;
    settle();
    if (journal->count == room) _exit(0); /* it hangs, and the log shows where */
    next = &journal->events[journal->count++];
    *next = (event){first, second, (uint16_t)kind, (uint16_t)size, {0}};
    for (depth = 0; depth < FRAMES; depth++, frame = (void **)*frame) {
        next->frames[depth] = offset_of(frame[1]);
        if ((void **)*frame <= frame || (void **)*frame >= outermost) break;
    }
    return next;
}

static void open_journal(void) {
    static const int deadly[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
    static char spare[1 << 16]; /* for when the stack has overflowed */
    stack_t stack = {.ss_sp = spare, .ss_size = sizeof spare};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_ONSTACK};
    struct stat status;
    void *frame;
    unsigned at;
    int file = open(getenv("GTEFUZZ_EVENTS"), O_RDWR);
    if (file < 0 || fstat(file, &status)) abort();
    journal = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (journal == MAP_FAILED) abort();
    room = (uint64_t)status.st_size / sizeof(event) - 66; /* less the count, and a death's frames */
    backtrace(&frame, 1); /* the first call loads a library, which a handler must not */
    sigaltstack(&stack, NULL);
    for (at = 0; at < sizeof deadly / sizeof *deadly; at++) sigaction(deadly[at], &action, NULL);
    atexit(log_death);
}

/* Begins a step, or with 0 ends it. */
__attribute__((noinline)) void gtefuzz_trace_step(uint32_t action) {
    if (!journal) open_journal();
    settle();
    outermost = action ? *(void ***)__builtin_frame_address(0) : NULL;
    /* In Rust the step is begun by a function that then returns. */
    if (action >> 16) outermost = (void **)*outermost;
    note(STEP, 0, action & 0xffff, 0);
}

void __sanitizer_cov_trace_pc(void) { note(BLOCK, 0, 0, 0); }
void __sanitizer_cov_trace_switch(uint64_t value, void *labels) { note(COMPARISON, 8, value, value), (void)labels; }
void __sanitizer_cov_trace_cmpf(float left, float right) { (void)left, (void)right; }
void __sanitizer_cov_trace_cmpd(double left, double right) { (void)left, (void)right; }

#define MEMORY_HOOKS(name, size)                                                       \
    void __sanitizer_cov_store##name(void *at) { unsettled = note(STORE, size, (uintptr_t)at, 0); } \
    void __sanitizer_cov_load##name(void *at) {                                        \
        event *load = note(LOAD, size, (uintptr_t)at, 0);                              \
        if (load) load->second = value_at(load->first, size);                          \
    }
#define HOOKS(size, type)                                                              \
    MEMORY_HOOKS(size, size)                                                           \
    void __sanitizer_cov_trace_cmp##size(type a, type b) { note(COMPARISON, size, a, b); } \
    void __sanitizer_cov_trace_const_cmp##size(type a, type b) { note(COMPARISON, size, a, b); }
HOOKS(1, uint8_t) HOOKS(2, uint16_t) HOOKS(4, uint32_t) HOOKS(8, uint64_t) MEMORY_HOOKS(16, 8)

/* In place of UBSan's runtime, which not every compiler brings. The number is a place in UNDEFINED_ACTS. */
#define CHECK(name, number) void __ubsan_handle_##name(void) { note(UNDEFINED, 0, number, 0); }
CHECK(add_overflow, 0) CHECK(sub_overflow, 0) CHECK(mul_overflow, 0) CHECK(negate_overflow, 0)
CHECK(divrem_overflow, 1) CHECK(shift_out_of_bounds, 2) CHECK(out_of_bounds, 3)
CHECK(float_cast_overflow, 4) CHECK(invalid_builtin, 5)

static gtefuzz_put their_put;
static gtefuzz_get their_get;
static gtefuzz_command their_command;

#define TRACED(action, call) (gtefuzz_trace_step(action), call, gtefuzz_trace_step(0))
static void traced_put(unsigned reg, uint32_t value) { TRACED(0x100 | reg, their_put(reg, value)); }
static void traced_command(uint32_t word) { TRACED(0x200 | (word & 63), their_command(word)); }
static uint32_t traced_get(unsigned reg) {
    uint32_t value;
    TRACED(0x300 | reg, value = their_get(reg));
    return value;
}

int gtefuzz_serve_traced(const char *name, gtefuzz_put put, gtefuzz_get get, gtefuzz_command command) {
    their_put = put, their_get = get, their_command = command;
    return gtefuzz_serve(name, traced_put, traced_get, traced_command);
}
