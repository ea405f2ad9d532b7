# Projects the corners of a cube as it recedes, one frame after another,
# with a timer's interrupts landing among its GTE instructions.

    li      t0, handler
    li      t1, 0xa0000080
    lw      t2, 0(t0)
    lw      t3, 4(t0)
    sw      t2, 0(t1)
    sw      t3, 4(t1)
    lui     s7, 0x1f80
    ori     t0, zero, 211
    sw      t0, 0x1128(s7)
    ori     t0, zero, 0x58              # timer 2 interrupts at its target, again and again
    sw      t0, 0x1124(s7)
    ori     t0, zero, 0x40
    sw      t0, 0x1074(s7)
    li      t0, 0x40000401
    mtc0    t0, 12

    li      t0, 0x00000ddb              # a turn of 30 degrees about Y
    ctc2    t0, 0
    ctc2    t0, 4
    ori     t0, zero, 0x800
    ctc2    t0, 1
    ori     t0, zero, 0x1000
    ctc2    t0, 2
    ori     t0, zero, 0xf800
    ctc2    t0, 3
    lui     t0, 160
    ctc2    t0, 24
    lui     t0, 120
    ctc2    t0, 25
    ori     t0, zero, 300
    ctc2    t0, 26
    ori     s0, zero, 1500

frame:
    ctc2    s0, 7
    li      s1, corners
    addiu   s2, s1, 32
corner:
    lwc2    0, 0(s1)
    lw      t0, 4(s1)
    addiu   s1, s1, 8
    mtc2    t0, 1
    nop
    nop
    cop2    0x0180001
    swc2    14, -8(sp)
    mfc2    t0, 19
    cfc2    t1, 31
    cop2    0x1400006
    mfc2    t0, 24
    bne     s1, s2, corner
    nop
    b       frame
    addiu   s0, s0, 7

handler:
    j       acknowledge
    nop
acknowledge:                            # as a BIOS does, step over a command that has run
    sw      zero, 0x1070(s7)
    mfc0    k0, 14
    nop
    lw      k1, 0(k0)
    nop
    srl     k1, k1, 25
    addiu   k1, k1, -0x25
    bnez    k1, resume
    nop
    addiu   k0, k0, 4
resume:
    jr      k0
    rfe

corners:
    .word   0x01000100
    .word   0x100
    .word   0xff000100
    .word   0xffffff00
    .word   0x0100ff00
    .word   0xffffff00
    .word   0xff00ff00
    .word   0x100
