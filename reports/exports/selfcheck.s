# Runs a script of cases on the GTE, prints through the BIOS and colours the screen.
# A Jinja template; psexe.py writes the script that follows it.
#
# The script is a list of handler offsets, as halfwords, and a list of values, one a handler.
# s0 the next handler   s2 the case's name      s4 cases passed     s6 the register being read
# s1 the next value     s3 its wrong reads      s5 cases failed     s7 the value read
# A handler finds its value in t1 and at -4(s1).

start:
    mfc0    t0, 12
    li      t1, 0x40000001
    or      t0, t0, t1                  # COP2 on
    addiu   t0, t0, -1                  # interrupts off: one that lands on a command repeats it
    mtc0    t0, 12
    li      sp, 0x801fff00
    li      t0, script
    lw      s0, 0(t0)
    lw      s1, 4(t0)
    move    s4, zero
    move    s5, zero

next:
    lhu     t0, 0(s0)
    lw      t1, 0(s1)
    li      t2, start
    addu    t0, t0, t2
    addiu   s0, s0, 2
    jr      t0
    addiu   s1, s1, 4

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
    li      a0, pass_text
    jal     print
    addiu   s4, s4, 1
    jal     print
    move    a0, s2
    jal     print_character
    addiu   a0, zero, 10
    b       next
    nop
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

# A block of straight-line code leaves its answers from fp on, for the handlers that follow it.
block:
    li      fp, {{ ANSWERS }}
    jalr    t1
    nop
    b       next
    nop
block_step:
    b       next
    addiu   fp, fp, 4
block_register:
    b       next
    move    s6, t1
block_read:
    lw      s7, 0(fp)
    addiu   fp, fp, 4

compare:
    beq     s7, t1, next
    nop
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
    lw      a0, -4(s1)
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
halt:
    b       halt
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

print_character:                        # the BIOS's putchar, B(3Dh)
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

    .align  4096                        # recompilers watch whole pages for changed code
slot:
    nop
    cfc2    t0, 31                      # waits for the command, so no write overtakes it
    jr      ra
    nop
    .align  4096
script:
