/* Joins your GTE to gtefuzz. Put your own names in the three functions, and run
 *
 *     gtefuzz run --target "source:glue.c path/to/gte.c -Ipath/to/headers"
 *
 * Call what your CPU calls, not the register array: sign extension and side effects are under test.
 * If the linker misses something else of your emulator, define an empty one here.
 */
#include "gtefuzz.h"

#include "gte.h"

/* As MTC2 for registers 0 to 31, and as CTC2 for 32 to 63. */
static void put(unsigned reg, uint32_t value) { gte_write(reg, value); }

/* As MFC2 and CFC2. */
static uint32_t get(unsigned reg) { return gte_read(reg); }

/* The low 25 bits of a COP2 instruction. */
static void command(uint32_t word) { gte_execute(word); }

int main(void) { return gtefuzz_serve("my-emulator", put, get, command); }
