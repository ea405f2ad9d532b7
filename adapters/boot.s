# Stands in for the BIOS: copies the program that follows it into RAM and starts it.

    li      t0, 0x00000b88              # 2 MB of RAM, mirrored as the BIOS leaves it
    li      t1, 0x1f801060
    sw      t0, 0(t1)
    li      t0, 0x0001e988              # instruction cache and scratchpad on
    li      t1, 0xfffe0130
    sw      t0, 0(t1)

    li      t0, {{ source }}
    li      t1, {{ origin + 0x20000000 }}       # through uncached addresses
    li      t2, {{ source + size }}
copy:
    lw      t3, 0(t0)
    addiu   t0, t0, 4
    sw      t3, 0(t1)
    bne     t0, t2, copy
    addiu   t1, t1, 4

    li      t0, {{ origin }}
    jr      t0
    nop
