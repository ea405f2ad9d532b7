# Once a frame, reads the first pad, puts its buttons in IR1 and IR2, and squares them.

    li      t0, 0x40000000              # COP2 on, interrupts off
    mtc0    t0, 12
    lui     s0, 0x1f80

frame:
    ori     t0, zero, 0x1003            # select the pad
    sh      t0, 0x104a(s0)
    jal     exchange
    ori     a0, zero, 0x01
    jal     exchange
    ori     a0, zero, 0x42
    jal     exchange
    move    a0, zero
    jal     exchange
    nop
    jal     exchange
    move    s1, v0
    sh      zero, 0x104a(s0)
    ori     t0, zero, 0xff              # a pressed button is a 0
    xor     s1, s1, t0
    xor     v0, v0, t0
    mtc2    s1, 9
    mtc2    v0, 10
    nop
    nop
    cop2    0x0a00428
    mfc2    t0, 25

    sw      zero, 0x1070(s0)
blank:
    lw      t0, 0x1070(s0)
    nop
    andi    t0, t0, 1
    beqz    t0, blank
    nop
    b       frame
    nop

exchange:                               # a byte with the pad
    sb      a0, 0x1040(s0)
    ori     t0, zero, 1000
pause:
    bnez    t0, pause
    addiu   t0, t0, -1
    lbu     v0, 0x1040(s0)
    jr      ra
    nop
