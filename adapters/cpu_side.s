# What steps with `via` need of a program: an exception handler and a stopwatch. A Jinja template
# that the probe and the exported EXE include. Each gives `unexpected_trap`, which finds four
# times the exception's code in k0, and `timed`, which finds a command's cycles in t9.

trap_vector:
    li      k0, trap
    jr      k0
    nop

trap:
    mfc0    k0, 13
    addiu   k1, zero, {{ 4 * 11 }}      # coprocessor unusable
    andi    k0, k0, 0x7c
    beqz    k0, interrupted
    nop
    bne     k0, k1, unexpected_trap
    addiu   k1, zero, {{ UNTRAPPED }}
    bne     t2, k1, unexpected_trap
    mfc0    k1, 12
    lui     t2, 0x4000
    or      k1, k1, t2
    mtc0    k1, 12
    mfc0    k0, 14
    move    t2, zero
    jr      k0
    rfe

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
    addiu   k0, k0, 4
resume:
    jr      k0
    rfe

# A command in t1, and then an instruction that must wait for it.
{% for name, waiter in (("", "mfc2 t3, 25"), ("cfc2", "cfc2 t3, 31"), ("swc2", "swc2 25, 0(a2)")) %}
timed_{{ name }}:
    li      t2, timed_{{ name }}_waiter
    jal     measure
    nop
    b       timed
    move    t9, t7
timed_{{ name }}_waiter:
    {{ waiter }}
{% endfor %}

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
    jal     measure
    move    t9, t7
    b       timed
    nop
timed_command_waiter:
    cop2    6                           # NCLIP

# What the command adds, in t7, to a stub in the instruction cache that has a NOP in its place. The
# two stubs share their cache lines, so running one evicts the other as it was before its patch.
measure:
    move    a3, ra
    lw      t3, 0(t2)
{% for stub, word in (("twin", "zero"), ("timed", "t1")) %}
    li      t0, {{ stub }}_slot
    lui     t2, 0x2000
    addu    t0, t0, t2
    sw      {{ word }}, 0(t0)
    sw      t3, 4(t0)
{% endfor %}
    li      a2, {{ LANDINGS + 12 }}
    li      a0, 0x1f801120
    sw      zero, 4(a0)                 # root counter 2 counts the system clock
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
    bnez    t6, measured                # the timer must have seen the twin's two instructions
    subu    t7, t7, t6
    ori     t7, zero, {{ UNTIMED }}
measured:
    jr      a3
    nop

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
    nop
{{ stub }}_done:
{% for _ in range(16) %}
    nop
{% endfor %}
    lhu     t5, 0(a0)
{% for _ in range(48) %}
    nop                                 # for the command, should the waiter not have waited
{% endfor %}
    jr      ra
    nop
{% endfor %}
