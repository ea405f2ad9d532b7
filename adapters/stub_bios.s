# As little of a BIOS as homebrew needs: every call returns at once. A Jinja template.
# It ends where a real one starts its shell, which is where record.lua puts the program in.

    li      t0, vectors
    li      t1, 0xa0000080
    li      t2, vectors_end
copy:
    lw      t3, 0(t0)
    addiu   t0, t0, 4
    sw      t3, 0(t1)
    bne     t0, t2, copy
    addiu   t1, t1, 4

    li      t0, 0x40000000              # COP2 on, traps to the vector in RAM
    mtc0    t0, 12
    li      t0, {{ SHELL }}
    jr      t0
    nop

vectors:
    li      k0, exception               # 0x80
    jr      k0
    nop
{% for _ in range(4) %}
    nop
{% endfor %}
{% for _ in ("A", "B", "C") %}
    jr      ra                          # 0xa0, 0xb0 and 0xc0
    move    v0, zero
    nop
    nop
{% endfor %}
vectors_end:

exception:                              # step over a system call; switch an interrupt off
    mfc0    k1, 13
    mfc0    k0, 14
    andi    k1, k1, 0x7c
    beqz    k1, interrupt
    nop
    addiu   k0, k0, 4
    jr      k0
    rfe
interrupt:
    mfc0    k1, 12
    nop
    ori     k1, k1, 4
    addiu   k1, k1, -4
    mtc0    k1, 12
    jr      k0
    rfe
