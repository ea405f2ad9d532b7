# Runs a script of cases on the GTE, prints through the BIOS and shows the verdict on the screen.
# A Jinja template; psexe.py writes the script that follows it.
#
# The script is a list of handler offsets, as halfwords, and a list of values, one a handler.
# s0 the next handler   s2 the case's name      s4 cases passed     s6 the register being read
# s1 the next value     s3 its wrong reads      s5 cases failed     s7 the value read
# A handler finds its value in t1.

start:
{% for register in range(1, 32) %}
    li      r{{ register }}, {{ 0x01020304 * register + 0x8000 }}  # so that taking the wrong one always shows
{% endfor %}
    li      t0, 0x40000000              # COP2 on, interrupts off, traps to the vector in RAM
    mtc0    t0, 12
    li      sp, 0x801fff00
    li      t0, script
    lw      s0, 0(t0)
    lw      s1, 4(t0)
    move    s4, zero
    move    s5, zero

next_after_load:
    nop
next:
    lhu     t0, 0(s0)
    lw      t1, 0(s1)
    li      t2, start
    addu    t0, t0, t2
    addiu   s0, s0, 2
    jr      t0
    addiu   s1, s1, 4

runs:                                   # of the case that follows, unless one fails
    li      t0, {{ RUNS }}
    sw      t1, 0(t0)
    sw      zero, 12(t0)
    sw      s0, 4(t0)
    b       next
    sw      s1, 8(t0)

ignore:                                 # in the read that follows
    li      t0, {{ RUNS + 12 }}
    b       next
    sw      t1, 0(t0)

begin_case:
    move    s2, t1
{% for register in STORED %}
    {{ move_to(register, "zero") }}
{% endfor %}
    b       next
    move    s3, zero

end_case:
    bnez    s3, case_failed
    nop
    li      t0, {{ RUNS }}
    lw      t1, 0(t0)
    nop
    addiu   t1, t1, -1
    beqz    t1, case_passed
    sw      t1, 0(t0)
    lw      s0, 4(t0)
    b       next_after_load
    lw      s1, 8(t0)
case_passed:
    li      t0, cursor                  # the screen has room only for what fails
    lw      s7, 0(t0)
    sw      zero, 0(t0)
    li      a0, pass_text
    jal     print
    addiu   s4, s4, 1
    jal     print
    move    a0, s2
    jal     print_character
    addiu   a0, zero, 10
    li      t0, cursor
    b       next
    sw      s7, 0(t0)
case_failed:
    b       next
    addiu   s5, s5, 1

command:
    li      t0, slot
    lui     t2, 0x2000
    addu    t0, t0, t2                  # uncached, so the patch needs no flush
    sw      t1, 0(t0)
    jalr    t0
    nop
    b       next
    nop

{% for register in range(64) %}
write_{{ register }}:
    {{ move_to(register, "t1") }}
    b       next
    nop
read_{{ register }}:
    {{ move_from(register, "s7") }}
    b       compare
    addiu   s6, zero, {{ register }}
{% endfor %}

# Our exception vector stands in for the BIOS's while a block runs.
swap_vector:
    li      t0, trap_vector
    li      t1, 0xa0000080
{% for offset in range(0, 16, 4) %}
    lw      t2, {{ offset }}(t0)
    lw      t3, {{ offset }}(t1)
    sw      t2, {{ offset }}(t1)
    sw      t3, {{ offset }}(t0)
{% endfor %}
    j       evict_vector
    nop

unexpected_trap:
    srl     k0, k0, 2
    ori     s7, k0, {{ TRAPPED }}
    li      t0, 0x40000000
    mtc0    t0, 12
    li      t0, {{ ANSWERS }}           # it stands for the first answer of the block
    b       next
    sw      s7, 0(t0)

timed:
    b       next
    move    s7, t9
took:                                   # from the top: the most that passes, the least, the right
    addiu   s6, zero, {{ NAMES.index("cycles") }}
    slt     t0, s7, zero                # an emulator's jitter can make no stall less than none
    addiu   t0, t0, -1
    and     s7, s7, t0
    srl     t2, t1, 16
    slt     t2, t2, s7
    srl     t0, t1, 8
    andi    t0, t0, 0xff
    slt     t0, s7, t0
    or      t0, t0, t2
    beqz    t0, next
    andi    t1, t1, 0xff
    b       compare
    nop

# A block of straight-line code leaves its answers from fp on, for the handlers that follow it.
block:
    li      t0, {{ RUNS }}
    lw      t6, 0(t0)
    li      fp, {{ ANSWERS }}
    jalr    t1
    move    t5, fp
    b       next
    nop
block_register:
    b       next
    move    s6, t1
block_read:
    lw      s7, 0(fp)
    addiu   fp, fp, 4

compare:
    li      t0, {{ RUNS + 12 }}
    lw      t2, 0(t0)
    sw      zero, 0(t0)
    xor     t0, s7, t1                  # the bits that it ignores are expected as they are
    and     t0, t0, t2
    xor     t1, t1, t0
    beq     s7, t1, next
    sw      t1, 16(sp)
    li      a0, fail_text
    jal     print
    addiu   s3, s3, 1
    jal     print
    move    a0, s2
    li      a0, register_names
    sll     t0, s6, 5
    jal     print
    addu    a0, a0, t0
    jal     print_hex
    move    a0, s7
    li      a0, expected_text
    jal     print
    nop
    lw      a0, 16(sp)
    jal     print_hex
    nop
    jal     print_character
    addiu   a0, zero, 10
    b       next
    nop

say:
    jal     print
    move    a0, t1
    b       next
    nop
say_register:                           # as a read, but printed
    li      t0, registers
    sll     t1, t1, 4
    addu    t0, t0, t1
    jalr    t0
    nop
    nop
say_value:
    jal     print_hex
    move    a0, t1
    jal     print_character
    addiu   a0, zero, 10
    b       next
    nop
registers:
{% for register in range(64) %}
    {{ move_from(register, "t1") }}
    jr      ra
    nop
    nop
{% endfor %}

finish:
    li      t0, cursor
    li      t1, screen
    sw      t1, 0(t0)
    jal     print_decimal
    move    a0, s4
    li      a0, passed_text
    jal     print
    nop
    jal     print_decimal
    move    a0, s5
    li      a0, failed_text
    jal     print
    nop
paint:
    lui     t0, 0x1f80
{% for word in (0x00000000, 0x08000001, 0x05000000, 0x06c60260, 0x07040010, 0x03000000) %}
    li      t1, {{ word }}              # GP1: reset, 320x240, display on
    sw      t1, 0x1814(t0)
{% endfor %}
    li      t1, 0x0200c000              # GP0: fill the screen with green,
    beqz    s5, fill
    nop
    li      t1, 0x020000e0              # or with red
fill:
    sw      t1, 0x1810(t0)
    sw      zero, 0x1810(t0)
    li      t1, 0x00f00140
    sw      t1, 0x1810(t0)
{% for word in (0xe3000000, 0xe403bd3f, 0xe5000000) %}
    li      t1, {{ word }}              # GP0: draw anywhere on the screen
    sw      t1, 0x1810(t0)
{% endfor %}
    li      s0, screen
    move    s1, zero                    # the place: 64 to a line
draw_character:
    addu    t1, s0, s1
    lbu     t1, 0(t1)
    li      t2, glyphs
    andi    t1, t1, 0x7f
    sll     t1, t1, 2
    addu    t2, t2, t1
    lw      s2, 0(t2)
    andi    t1, s1, 63                  # a character takes 8 by 12 pixels
    sll     t1, t1, 3
    srl     t2, s1, 6
    sll     t3, t2, 19
    sll     t2, t2, 18
    addu    t2, t2, t3
    addu    s3, t1, t2
{% for dot in range(15) %}
    li      a0, {{ (12 + dot // 3 * 2) * 0x10000 + 8 + dot % 3 * 2 }}
    jal     draw_dot
    andi    t1, s2, {{ 2 ** dot }}
{% endfor %}
    addiu   s1, s1, 1
    sltiu   t1, s1, {{ 64 * 18 }}
    bnez    t1, draw_character
    nop
halt:
    b       halt
    nop

draw_dot:
    beqz    t1, dot_done
    addiu   t2, zero, 0x7fff
until_ready:                            # or not for ever, where there is no GPU yet
    lw      t1, 0x1814(t0)
    beqz    t2, ready
    sll     t1, t1, 5
    srl     t1, t1, 31
    beqz    t1, until_ready
    addiu   t2, t2, -1
ready:
    li      t1, 0x60ffffff              # GP0: a white square
    sw      t1, 0x1810(t0)
    addu    t1, s3, a0
    sw      t1, 0x1810(t0)
    li      t1, 0x00020002
    sw      t1, 0x1810(t0)
dot_done:
    jr      ra
    nop

{% macro enter() %}
    addiu   sp, sp, -32
    sw      ra, 28(sp)
    sw      s0, 24(sp)
    sw      s1, 20(sp)
    move    s0, a0
{% endmacro %}

print:                                  # a0: the text
{{ enter() }}
print_more:
    lbu     a0, 0(s0)
    addiu   s0, s0, 1
    beqz    a0, leave
    nop
    jal     print_character
    nop
    b       print_more
    nop

print_hex:
{{ enter() }}
    addiu   s1, zero, 8
hex_digit:
    srl     t0, s0, 28
    li      t1, digits
    addu    t1, t1, t0
    lbu     a0, 0(t1)
    jal     print_character
    sll     s0, s0, 4
    addiu   s1, s1, -1
    bnez    s1, hex_digit
    nop
    b       leave
    nop

print_decimal:
{{ enter() }}
    addiu   t0, zero, 10
    divu    s0, t0
    mflo    a0
    mfhi    s0
    beqz    a0, last_digit
    nop
    jal     print_decimal
    nop
last_digit:
    jal     print_character
    addiu   a0, s0, 48

leave:
    lw      ra, 28(sp)
    lw      s0, 24(sp)
    lw      s1, 20(sp)
    jr      ra
    addiu   sp, sp, 32

print_character:
    li      t0, cursor
    lw      t1, 0(t0)
    li      t2, screen_end
    beqz    t1, put_character
    sltu    t2, t1, t2
    beqz    t2, put_character
    addiu   t3, a0, -10
    sb      a0, 0(t1)
    beqz    t3, new_line
    andi    t2, t1, 63
    sltiu   t2, t2, 37
    bnez    t2, advance
    nop
new_line:
    ori     t1, t1, 63
advance:
    addiu   t1, t1, 1
    sw      t1, 0(t0)
put_character:                          # the BIOS's putchar, B(3Dh)
    addiu   t2, zero, 0xb0
    jr      t2
    addiu   t1, zero, 0x3d

pass_text:      .string "PASS "
fail_text:      .string "FAIL "
expected_text:  .string ", expected 0x"
passed_text:    .string " passed, "
failed_text:    .string " failed\n"
digits:         .string "0123456789abcdef"
    .align  32
register_names:
{% for name in NAMES %}
    .string ": {{ name }} is 0x"
    .align  32
{% endfor %}

glyphs:
{% for dots in GLYPHS %}
    .word   {{ dots }}
{% endfor %}

{% include "cpu_side.s" %}

    .align  4096                        # recompilers watch whole pages for changed code
slot:
    nop
    cfc2    t0, 31                      # waits for the command, so no write overtakes it
    jr      ra
    nop
    .align  128
evict_vector:                           # it has the vector's line of the instruction cache
    j       next
    nop

    .align  4096
screen:                                 # the verdict, and from the third line on what failed
{% for _ in range(32) %}
    .word   0
{% endfor %}
failures:
{% for _ in range(16 * 16) %}
    .word   0
{% endfor %}
screen_end:
cursor:
    .word   failures
    .align  4096
script:
