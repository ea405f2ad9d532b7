# The probe: serves batches of cases from a mailbox in RAM. A Jinja template; see probe.py.
#
# s0 this turn's header    s2 the current record    s4 bytes in a record    s6 where a case starts
# s1 the other header      s3 cases left            s5 the next step        s7 the command slots
# A step's handler finds the step's value in t1 and leaves its answer at -4(s5).

start:
    li      t0, 0x40000000              # COP2 on, interrupts off, traps to the vector in RAM
    mtc0    t0, 12

    li      t0, trap_vector
    li      t1, 0xa0000080
{% for offset in range(0, 16, 4) %}
    lw      t2, {{ offset }}(t0)
    nop
    sw      t2, {{ offset }}(t1)
{% endfor %}

    li      s7, {{ SLOTS }}             # uncached, so a patched slot needs no flush
    li      t0, 0x03e00008              # jr ra
{% for slot in range(0, 128, 16) %}
    sw      zero, {{ slot }}(s7)
    sw      zero, {{ slot + 4 }}(s7)
    sw      t0, {{ slot + 8 }}(s7)
    sw      zero, {{ slot + 12 }}(s7)
{% endfor %}

    li      s0, {{ HEADERS[0] }}
    li      s1, {{ HEADERS[1] }}
    sw      zero, 0(s0)
    sw      zero, 0(s1)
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

trap_vector:
    li      k0, trap
    jr      k0
    nop

trap:                                   # the step's answer is the exception's code
    mfc0    k0, 13
    nop
    andi    k0, k0, 0x7c
    srl     k0, k0, 2
    ori     k0, k0, {{ TRAPPED }}
    sw      k0, -4(s5)
    li      k0, next_step
    jr      k0
    rfe

# Times a command with root counter 2, from a stub in the instruction cache, against a twin that
# has no command. The two share their cache lines, so running the twin evicts the patched stub.
timed_command:
    li      t0, timed_slot
    lui     t2, 0x2000
    addu    t0, t0, t2
    sw      t1, 0(t0)
    li      a0, 0x1f801120
    sw      zero, 4(a0)                 # count the system clock
{% for stub, result in (("twin", "t6"), ("timed", "t7")) %}
{% for _ in range(2) %}
    jal     {{ stub }}_stub             # past the slot: to fill the cache, and then for a baseline
    move    a1, zero
{% endfor %}
    subu    t8, t5, t4
    jal     {{ stub }}_stub
    move    a1, a0
    subu    {{ result }}, t5, t4
    subu    {{ result }}, {{ result }}, t8
    andi    {{ result }}, {{ result }}, 0xffff
{% endfor %}
    subu    t7, t7, t6
    bnez    t6, timed                   # the timer must have seen the twin's two instructions,
    addiu   t7, t7, 2                   # which a stall includes
    ori     t7, zero, {{ UNTIMED }}
timed:
    b       next_step
    sw      t7, -4(s5)

{% for stub in ("twin", "timed") %}
    .align  4096
{{ stub }}_stub:
    lhu     t4, 0(a0)
{% for _ in range(15) %}
    nop                                 # until the load no longer hides what follows
{% endfor %}
    beqz    a1, {{ stub }}_done
    nop
{{ stub }}_slot:
    nop
    cfc2    t3, 31
{{ stub }}_done:
{% for _ in range(16) %}
    nop
{% endfor %}
    lhu     t5, 0(a0)
    jr      ra
    nop
{% endfor %}
