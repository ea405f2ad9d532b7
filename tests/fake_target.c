/* The example GTE, misbehaving as its arguments ask. */
#define _DEFAULT_SOURCE /* for usleep */
#include <unistd.h>

#define main example_main
#include "example.c"
#undef main

static char **behaviours;

static int asked(const char *name) {
    for (char **each = behaviours; *each; each++)
        if (!strcmp(*each, name)) return 1;
    return 0;
}

static int crash, hang, loud, print, flood, sticky, rarely, rare_crash, write_crash, zeros, slow;
static int flaky_and_wrong, short_otz;
static long commands;
static int32_t last_zsf3;

static void hang_up(void) {
    for (;;) sleep(1);
}

static void fake_put(unsigned reg, uint32_t value) {
    if (write_crash && reg == LZCS && value == 0x80000000) abort();
    put(reg, value);
}

static uint32_t fake_get(unsigned reg) { return zeros ? 0 : get(reg); }

static void fake_command(uint32_t word) {
    unsigned number = word & 0x3f;
    commands++;
    if (print && commands % 64 == 0) printf("command %x\n", (unsigned)word), fflush(stdout);
    if (flood && commands % 16 == 0) fprintf(stderr, "%4000s\n", "noise");
    if (crash && number == 0x0c && r[IR1] < -0x100) {
        fputs("<b>outer product</b> \033[31mfailed\n", stderr);
        abort();
    }
    if (hang && number == 0x28 && r[IR1 + 1] > 0x100) hang_up();
    if (rare_crash && commands == 2000) abort();
    if (slow && number == 0x28) usleep(1000);
    command(word);
    /* No edit to the datapath makes a hash, so this has no cause and goes by its symptom. */
    if (loud && number == 0x06) r[MAC0] ^= (int32_t)((uint32_t)r[MAC0] * 0x9e3779b1u >> 8 | 4);
    if (flaky_and_wrong && number == 0x06 && commands % 301 == 0) r[MAC0] ^= 1;
    if (flaky_and_wrong && number == 0x06 && r[MAC0] % 1009 == 77) r[MAC0] = 0;
    if (short_otz && number == 0x2d && r[OTZ] == 0xffff) r[OTZ]--, r[FLAG] |= BIT(18);
    if (rarely && commands == 2000) r[MAC0] ^= 1;
    if (sticky && number == 0x2d) {
        if (last_zsf3 < 0 && r[ZSF3] > 0) r[OTZ] ^= 1;
        last_zsf3 = r[ZSF3];
    }
}

/* Greets, and then answers the first request with these bytes. */
static int reply_with(const char *bytes, size_t size, int linger) {
    unsigned char prefix[4];
    gtefuzz_greet(1, "fake");
    gtefuzz_transfer(0, prefix, 4, 0);
    gtefuzz_transfer(1, (unsigned char *)bytes, size, 1);
    if (linger) hang_up();
    return 0;
}

int main(int count, char **arguments) {
    (void)count;
    behaviours = arguments + 1;
    crash = asked("crash"), hang = asked("hang"), loud = asked("wrong"), print = asked("print");
    flood = asked("flood"), sticky = asked("sticky"), rarely = asked("rarely"), slow = asked("slow");
    rare_crash = asked("rare-crash"), write_crash = asked("write-crash"), zeros = asked("zeros");
    flaky_and_wrong = asked("flaky-and-wrong"), short_otz = asked("short-otz");
    if (print) puts("A banner, before serving"), fflush(stdout);
    if (asked("exit")) return fputs("no BIOS found\n", stderr), 7;
    if (asked("silent")) hang_up();
    while (asked("babble")) puts("y");
    if (asked("garbage")) return reply_with("Hello, world\n", 13, 1);
    if (asked("oversized")) return reply_with("\xff\xff\xff\x7f", 4, 1);
    if (asked("truncate")) return reply_with("\x0b\x01\0\0\x92\x01", 6, 0);
    if (asked("short")) return reply_with("\x08\0\0\0\x92\x01\xc4\x04....", 12, 1);
    if (asked("not-msgpack")) return reply_with("\x02\0\0\0\xc1\xc1", 6, 1);
    if (asked("stale")) return reply_with("\x04\0\0\0\x92\x63\xc4\x00", 8, 1);
    return gtefuzz_serve("<i>fake</i>", fake_put, fake_get, fake_command);
}
