# The probe: serves batches of cases from a mailbox in RAM. A Jinja template; see probe.py.
#
# s0 this turn's header    s2 the current record    s4 bytes in a record    s6 where a case starts
# s1 the other header      s3 cases left            s5 the next step        s7 the command slots
# A step's handler finds the step's value in t1 and leaves its answer at -4(s5).

start:
    li      t0, 0x40000000              # COP2 on, interrupts off, traps to the vector in RAM
    mtc0    t0, 12

{% for register in range(1, 32) %}
    li      r{{ register }}, {{ 0x01020304 * register + 0x8000 }}  # so that taking the wrong one always shows
{% endfor %}

    li      t0, trap_vector
    li      t1, 0xa0000080
{% for offset in range(0, 16, 4) %}
    lw      t2, {{ offset }}(t0)
    nop
    sw      t2, {{ offset }}(t1)
{% endfor %}

    li      s7, {{ SLOTS }}             # uncached, so a patched slot needs no flush
    li      t0, 0x03e00008              # jr ra
    li      t1, 0x4858f800              # cfc2 t8, 31, so that no write overtakes the command
{% for slot in range(0, 128, 16) %}
    sw      zero, {{ slot }}(s7)
    sw      t1, {{ slot + 4 }}(s7)
    sw      t0, {{ slot + 8 }}(s7)
    sw      zero, {{ slot + 12 }}(s7)
{% endfor %}

    li      s0, {{ HEADERS[0] }}
    li      s1, {{ HEADERS[1] }}
    sw      zero, 0(s0)
    sw      zero, 0(s1)
    li      t1, {{ LANDINGS }}
{% for offset in (0, 4, 8, ON_COMMAND) %}
    sw      zero, {{ offset }}(t1)
{% endfor %}
    li      t1, {{ MARKER_ADDRESS }}    # built from immediates: no copy of this code matches it
{% for word in MARKER_WORDS %}
    li      t0, {{ word }}
    sw      t0, {{ 4 * loop.index0 }}(t1)
{% endfor %}

wait:
    lbu     t0, 0(s0)
    nop
    beqz    t0, wait
    nop

    lw      t0, 20(s0)                  # this turn's blocks of straight-line code, if any
    lw      t1, 24(s0)
    li      t2, {{ BLOCKS }}
copy_blocks:                            # every word, since some recompilers only drop a block
    beq     t0, t1, start_turn          # when its first is written
    lw      t3, 0(t0)
    addiu   t0, t0, 4
    addiu   t2, t2, 4
    b       copy_blocks
    sw      t3, -4(t2)

start_turn:
    lw      s3, 4(s0)
    lw      s2, 8(s0)
    lw      s4, 12(s0)
    lw      s6, 16(s0)
    nop
    jr      s6
    addiu   s5, s2, 256

load_state:                             # each move fills the next load's delay slot
    lw      t0, 0(s2)
{% for register in STORED %}
    lw      t{{ loop.index % 2 }}, {{ 4 * loop.nextitem | default(0) }}(s2)
    {{ move_to(register, "t%d" % (loop.index0 % 2)) }}
{% endfor %}

next_step:
    lw      t0, 0(s5)
    lw      t1, 4(s5)
    jr      t0
    addiu   s5, s5, 8

command:
    subu    t2, s5, s2                  # a slot a step, patched only when its word changes:
    andi    t2, t2, 0x38                # every patch costs a recompiler a compilation
    sll     t2, t2, 1
    addu    t2, t2, s7
    lw      t3, 0(t2)
    sw      zero, -4(s5)
    beq     t3, t1, call_slot
    nop
    sw      t1, 0(t2)
call_slot:
    jalr    t2
    nop
    mfc2    t8, 0                       # in case CFC2 does not wait
    b       next_step
    nop

finish:
    mfc2    t0, 0
{% for register in range(1, 64) %}
    {{ move_from(register, "t%d" % (register % 2)) }}
    sw      t{{ (register - 1) % 2 }}, {{ 4 * (register - 1) }}(s2)
{% endfor %}
    addiu   s3, s3, -1
    sw      t1, 252(s2)
    sw      s3, 4(s0)                   # the host tells slow from hung by this count
    addu    s2, s2, s4
    beqz    s3, turn_done
    nop
    jr      s6
    addiu   s5, s2, 256

turn_done:
    sb      zero, 0(s0)
    move    t0, s0
    move    s0, s1
    b       wait
    move    s1, t0

{% for register in range(64) %}
write_{{ register }}:
    {{ move_to(register, "t1") }}
    b       next_step
    sw      zero, -4(s5)
read_{{ register }}:
    {{ move_from(register, "t1") }}
    b       next_step
    sw      t1, -4(s5)
{% endfor %}

{% for own in FOOTPRINTS %}
lean_{{ own.command }}:
    lw      t3, 0(s7)
    li      s5, lean_trap
lean_{{ own.command }}_next:
    lw      t2, 0(s2)
    lw      t0, 4(s2)
{% for register in own.loads %}
{% if not loop.last %}
    lw      t{{ loop.index % 2 }}, {{ 4 * loop.index + 4 }}(s2)
{% endif %}
    {{ move_to(register, "t%d" % (loop.index0 % 2)) }}
{% endfor %}
    beq     t3, t2, lean_{{ own.command }}_call
    move    t3, t2
    sw      t2, 0(s7)
lean_{{ own.command }}_call:
    jalr    s7
    nop
{% for register in own.reads %}
    {{ move_from(register, "t%d" % (loop.index0 % 2)) }}
{% if not loop.first %}
    sw      t{{ loop.index % 2 }}, {{ 4 * loop.index0 - 4 }}(s2)
{% endif %}
{% endfor %}
    addiu   s3, s3, -1
    sw      t{{ (own.reads | length - 1) % 2 }}, {{ 4 * (own.reads | length) - 4 }}(s2)
    sw      s3, 4(s0)
    bnez    s3, lean_{{ own.command }}_next
    addu    s2, s2, s4
    b       turn_done
    nop
{% endfor %}

    .word   0
lean_trap:                              # a step that ends the turn early, which the host sees
    .word   turn_done
    .word   0

unexpected_trap:                        # the step's answer is the exception's code
    srl     k0, k0, 2
    ori     k0, k0, {{ TRAPPED }}
    sw      k0, -4(s5)
    lui     k0, 0x4000                  # the step may have switched COP2 off
    mtc0    k0, 12
    li      k0, next_step
    jr      k0
    rfe

timed:
    b       next_step
    sw      t9, -4(s5)

{% include "cpu_side.s" %}
