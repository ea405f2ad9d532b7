# As little of a BIOS as boots a disc: after its shell, it loads the sector at PLACE and runs it.
# A Jinja template.

    li      t0, 0x40000000              # COP2 on
    mtc0    t0, 12
    li      t0, 0x80030000              # the shell, which is not there
    jalr    t0
    lui     s0, 0x1f80

{% for each in PLACE %}
    ori     t0, zero, {{ each }}
    sb      t0, 0x1802(s0)
{% endfor %}
{% for command, answer in ((2, 3), (6, 3), (None, 1)) %}    # Setloc, ReadN, and its first sector
{% if command %}
    ori     t0, zero, {{ command }}
    sb      t0, 0x1801(s0)
{% endif %}
    jal     await
    ori     a0, zero, {{ answer }}
{% endfor %}

    ori     t0, zero, 0x80
    sb      t0, 0x1803(s0)
    li      t1, 0x80010000
    addiu   t2, t1, 2048
copy:
    lbu     t0, 0x1802(s0)
    addiu   t1, t1, 1
    bne     t1, t2, copy
    sb      t0, -1(t1)
    addiu   t1, t1, -2048
    jr      t1
    nop

await:                                  # the drive's interrupt a0, and acknowledge it
    ori     t0, zero, 1
    sb      t0, 0x1800(s0)
    lbu     t0, 0x1803(s0)
    nop
    andi    t0, t0, 7
    bne     t0, a0, await
    ori     t0, zero, 0x1f
    sb      t0, 0x1803(s0)
    jr      ra
    sb      zero, 0x1800(s0)
