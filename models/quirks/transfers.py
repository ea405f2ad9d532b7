"""Mistakes in writing and reading registers."""

from gtefuzz.models import registers as reg
from gtefuzz.models.lanes import Lanes, bit_length, select, signed
from gtefuzz.models.quirks.catalog import quirk
from gtefuzz.models.reference import Gte


@quirk("irgb-lzcs-read-zero", "IRGB")
class IrgbLzcsReadZero(Gte):
    """IRGB and LZCS read as zero.

    Return the same value as ORGB for IRGB, and the value last written for LZCS.
    """

    def read(self, register: int) -> Lanes:
        return 0 if register in (reg.IRGB, reg.LZCS) else super().read(register)


@quirk("otz-write-dropped")
class OtzWriteDropped(Gte):
    """Writes to OTZ are dropped.

    Store the low 16 bits: OTZ is writable.
    """

    def write(self, register: int, value: Lanes) -> None:
        if register != reg.OTZ:
            super().write(register, value)


def _plain_storage(name: str, registers: tuple[int, ...], text: str, *replaces: str) -> None:
    """A young emulator keeps the registers in an array, and has yet to add their effects."""

    class PlainStorage(Gte):
        __doc__ = text

        def write(self, register: int, value: Lanes) -> None:
            if register in registers:
                self.r[register] = value
            else:
                super().write(register, value)

        def read(self, register: int) -> Lanes:
            return self.r[register] if register in registers else super().read(register)

    quirk(name, *replaces)(PlainStorage)


_plain_storage(
    "sxyp-plain",
    (reg.SXYP,),
    """SXYP only holds what is written to it.

    Make a write to it push the screen FIFO, and a read return SXY2.
    """,
    "SXYP",
)
_plain_storage(
    "irgb-orgb-plain",
    (reg.IRGB, reg.ORGB),
    """IRGB and ORGB only hold what is written to them.

    Spread a write to IRGB over IR1-3, ignore one to ORGB, and compute both reads from IR1-3.
    """,
    "IRGB",
    "ORGB",
)
_plain_storage(
    "lzcr-plain",
    (reg.LZCR,),
    """LZCR only holds what is written to it.

    Ignore writes to it, and return the number of leading bits of LZCS that equal its sign.
    """,
    "LZCR",
)


_plain_storage(
    "flag-plain",
    (reg.FLAG,),
    """A write to FLAG keeps all 32 bits.

    Mask the written value with 0x7ffff000, and set bit 31 if it has a bit of 0x7f87e000.
    """,
    "FLAG",
)


@quirk("sxyp-stale", "SXYP")
class SxypStale(Gte):
    """SXYP keeps the last point that was pushed, and misses a write to SXY2.

    Return SXY2 when SXYP is read.
    """

    def push(self, oldest: int, newest: int, value: Lanes) -> None:
        super().push(oldest, newest, value)
        if newest == reg.SXY2:
            self.r[reg.SXYP] = self.r[reg.SXY2]

    def read(self, register: int) -> Lanes:
        return self.r[register] if register == reg.SXYP else super().read(register)


@quirk("lzcr-counts-zeros", "LZCR")
class LzcrCountsZeros(Gte):
    """LZCR counts leading zeros even when LZCS is negative.

    Count the leading bits that equal the sign bit.
    """

    def leading_bits(self, value: Lanes) -> Lanes:
        return select(value < 0, 0, 32 - bit_length(value))


@quirk("sx-extends-over-sy")
class SxExtendsOverSy(Gte):
    """A negative SX sign-extends over SY when the pair is read.

    Mask SX to 16 bits before combining it with SY.
    """

    def read(self, register: int) -> Lanes:
        value = super().read(register)
        return value | signed(value, 16) if reg.SXY0 <= register <= reg.SXYP else value


@quirk("matrix-corner-zero-extended")
class MatrixCornerZeroExtended(Gte):
    """RT33, L33 and LB3 read zero-extended.

    Sign-extend the last element of each matrix when it is read.
    """

    def read(self, register: int) -> Lanes:
        value = super().read(register)
        return value & 0xFFFF if register in reg.MATRIX_CORNERS else value


@quirk("h-reads-unsigned")
class HReadsUnsigned(Gte):
    """H reads zero-extended.

    Sign-extend H when it is read, although the divider takes it as unsigned.
    """

    def read(self, register: int) -> Lanes:
        value = super().read(register)
        return value & 0xFFFF if register == reg.H else value


@quirk("flag-write-mask", "FLAG")
class FlagWriteMask(Gte):
    """A write to FLAG keeps bits 0-11.

    Mask the written value with 0x7ffff000.
    """

    def write(self, register: int, value: Lanes) -> None:
        if register == reg.FLAG:
            self.r[register] = value & 0x7FFFFFFF | self.error_bit(value)
        else:
            super().write(register, value)


@quirk("orgb-masked", "ORGB")
class OrgbMasked(Gte):
    """ORGB masks each channel to five bits.

    Saturate IR1-3, shifted right by 7, to 0..0x1f.
    """

    def five_bit_channel(self, ir: Lanes) -> Lanes:
        return ir >> 7 & 0x1F


@quirk("dqb-16-bit")
class Dqb16Bit(Gte):
    """DQB is stored in 16 bits.

    Keep all 32 bits of DQB.
    """

    def write(self, register: int, value: Lanes) -> None:
        super().write(register, select(register == reg.DQB, signed(value, 16), value))
