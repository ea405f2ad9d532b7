# What steps with `via` need of a program: an exception handler and a stopwatch. A Jinja template
# that the probe and the exported EXE include. Each gives `unexpected_trap`, which finds four
# times the exception's code in k0, and `timed`, which finds a command's cycles in t9.
{% set PLACES = 64 %}

trap_vector:
    li      k0, trap
    jr      k0
    nop

trap:                                   # a step that expects one leaves four times its code in t1
    mfc0    k0, 13
    addiu   k1, zero, {{ UNTRAPPED }}
    andi    k0, k0, 0x7c
    beqz    k0, interrupted
    nop
    bne     t2, k1, unexpected_trap
    nop
    bne     k0, t1, unexpected_trap
    addiu   k1, k0, {{ -4 * 11 }}       # coprocessor unusable
    mfc0    k0, 14
    bnez    k1, step_over
    move    t2, zero
    mfc0    k1, 12
    lui     t1, 0x4000
    or      k1, k1, t1
    mtc0    k1, 12
    b       resume
    nop

interrupted:
    sw      zero, 0x1074(t3)
    sw      zero, 0x1070(t3)
    li      k0, {{ LANDINGS }}          # a word each for before the step, on it and after it
    addu    k0, k0, t2
    sw      t3, 0(k0)
    mfc0    k0, 14
    nop
    lw      k1, 0(k0)                   # as the BIOS does: a command at EPC has run already
    nop
    srl     k1, k1, 25
    addiu   k1, k1, -0x25
    bnez    k1, resume
    nop
    li      k1, {{ LANDINGS + ON_COMMAND }}
    sw      t3, 0(k1)
step_over:
    addiu   k0, k0, 4
resume:
    jr      k0
    rfe

# A command in t1, and then the instructions that may wait for it.
{% for name, (first, third, last) in WAITERS.items() %}
timed_{{ name }}:
    li      t2, timed_{{ name }}_waiter
    b       timed_once
    nop
timed_{{ name }}_waiter:
    {{ first }}
    nop
timed_{{ name }}_target:
    {{ third }}
    {{ last }}
{% endfor %}

timed_once:
    jal     measure
    nop
    b       timed
    move    t9, t7

timed_command:                          # its waiter changes registers, so the command runs again
    li      t2, {{ LANDINGS + 16 }}
{% for register in STORED %}
    {{ move_from(register, "t0") }}
    nop
    sw      t0, {{ 4 * register }}(t2)
{% endfor %}
    li      t2, timed_command_waiter
    jal     measure
    nop
    li      t2, {{ LANDINGS + 16 }}
{% for register in STORED %}
    lw      t0, {{ 4 * register }}(t2)
    nop
    {{ move_to(register, "t0") }}
{% endfor %}
    li      t2, timed_cfc2_waiter
    addiu   v0, zero, {{ 32 * PLACES }}  # a place that no timing has
    jal     measure_at
    move    t9, t7
    b       timed
    nop
timed_command_waiter:
    cop2    6                           # NCLIP
    nop
    nop
    nop

stub:                                   # only its copies run
    lhu     t4, 0(a0)
{% for _ in range(15) %}
    nop                                 # until the load no longer hides what follows
{% endfor %}
    beqz    a1, stub_done
    nop
stub_slot:
    nop
    nop
stub_done:
    nop
stub_target:
{% for _ in range(WORK + 3) %}
    nop
{% endfor %}
    lhu     t5, 0(a0)
{% for _ in range(48) %}
    nop                                 # for the command, should the waiter not have waited
{% endfor %}
    jr      ra
    nop
stub_end:

# What the command adds, in t7, to a stub in the instruction cache that has a NOP in its place. The
# two stubs share their cache lines, so running one evicts the other as it was before its patch.
#
# A recompiler may leave code that keeps changing to its interpreter for good. So the stubs' place,
# in v0, depends on the command and its waiter, and each place sees only a few changes.
    .align  4096
measure:
    sll     v0, t1, 5
    addu    v0, v0, t2
    andi    v0, v0, {{ 32 * (PLACES - 1) }}
measure_at:
    move    a3, ra
{% for name, word in (("twin", "zero"), ("timed", "t1")) %}
    li      t0, {{ name }}_stubs
    lui     t3, 0x2000
    addu    t0, t0, t3
    addu    t0, t0, v0
    li      t4, stub
    li      t5, stub_end
    subu    t6, t0, t4                  # from a label of the stub to the same in this copy
copy_{{ name }}:
    lw      t3, 0(t4)
    addiu   t4, t4, 4
    sw      t3, 0(t0)
    bne     t4, t5, copy_{{ name }}
    addiu   t0, t0, 4
    li      t0, stub_slot
    addu    t0, t0, t6
    sw      {{ word }}, 0(t0)
{% for source, place in ((0, 1), (2, 3), (3, WORK + 1)) %}
    lw      t3, {{ 4 * source }}(t2)
    nop
    sw      t3, {{ 4 * place }}(t0)
{% endfor %}
{% endfor %}
    li      a2, {{ LANDINGS + 12 }}
    mfc2    t0, 23
    cfc2    t2, 5
    sw      t0, 0(a2)
    li      a0, 0x1f801120
    sw      zero, 4(a0)                 # root counter 2 counts the system clock
{% for name, result in (("twin", "t6"), ("timed", "t7")) %}
    li      v1, {{ name }}_stubs
    addu    v1, v1, v0
{% for _ in range(2) %}
    jalr    v1                          # past the slot: to fill the cache, and then for a baseline
    move    a1, zero
{% endfor %}
    li      a1, stub_target
    li      t3, stub
    subu    a1, a1, t3
    addu    a1, a1, v1
    jalr    v1
    subu    t8, t5, t4
    subu    {{ result }}, t5, t4
    subu    {{ result }}, {{ result }}, t8
    andi    {{ result }}, {{ result }}, 0xffff
{% endfor %}
    bnez    t6, measured                # the timer must have seen the twin's two instructions
    subu    t7, t7, t6
    ori     t7, zero, {{ UNTIMED }}
measured:
    jr      a3
    nop

    .align  1024                        # so that `measure` evicts no line of a stub
twin_stubs:
    nop
    .align  4096
    nop
    .align  1024
timed_stubs:
    nop
    .align  4096
