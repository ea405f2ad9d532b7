"""What MTC2, CTC2, MFC2 and CFC2 do."""

from typing import Protocol

from gtefuzz.models import registers as reg
from gtefuzz.models.lanes import Lanes, bit_length, clamp, only_if, signed

# The slots after the registers are for quirks that remember more than the hardware does.
HIDDEN, SLOTS = 64, 68


class Storage(Protocol):
    """Holds each register as a signed 32-bit number: a plain list, or columns of a batch."""

    def __getitem__(self, register: int, /) -> Lanes: ...
    def __setitem__(self, register: int, value: Lanes, /) -> None: ...


class RegisterFile:
    def __init__(self, storage: Storage) -> None:
        self.r = storage

    def write(self, register: int, value: Lanes) -> None:
        """`value` is signed, as the registers are."""
        if register in reg.SIGNED_16:
            self.r[register] = signed(value, 16)
        elif register in reg.UNSIGNED_16:
            self.r[register] = value & 0xFFFF
        elif register == reg.FLAG:
            flag = value & reg.FLAG_WRITABLE
            self.r[register] = flag | self.error_bit(flag)
        elif register == reg.SXYP:
            self.push(reg.SXY0, reg.SXY2, value)
        elif register == reg.IRGB:
            for row in range(3):
                self.r[reg.IR1 + row] = (value >> 5 * row & 0x1F) << 7
        elif register not in (reg.ORGB, reg.LZCR):
            self.r[register] = value

    def read(self, register: int) -> Lanes:
        if register == reg.SXYP:
            return self.r[reg.SXY2]
        if register in (reg.IRGB, reg.ORGB):
            red, green, blue = (self.five_bit_channel(self.r[reg.IR1 + row]) for row in range(3))
            return red | green << 5 | blue << 10
        if register == reg.LZCR:
            return self.leading_bits(self.r[reg.LZCS])
        return self.r[register]

    def error_bit(self, flag: Lanes) -> Lanes:
        """Bit 31 of FLAG is set with any bit that counts as an error."""
        return only_if(flag & reg.FLAG_ERRORS != 0, -0x80000000)

    def push(self, oldest: int, newest: int, value: Lanes) -> None:
        for register in range(oldest, newest):
            self.r[register] = self.r[register + 1]
        self.r[newest] = value

    def five_bit_channel(self, ir: Lanes) -> Lanes:
        return clamp(ir >> 7, 0, 0x1F)

    def leading_bits(self, value: Lanes) -> Lanes:
        return 32 - bit_length(value ^ value >> 31)
