"""Mistakes in RTPS and RTPT."""

from dataclasses import replace

from gtefuzz.models import checks
from gtefuzz.models import registers as reg
from gtefuzz.models.commands import Command
from gtefuzz.models.lanes import Lanes, clamp, only_if, signed, through_float
from gtefuzz.models.quirks.catalog import quirk
from gtefuzz.models.reference import Gte


@quirk("uncapped-quotient", "cap")
class UncappedQuotient(Gte):
    """The divider's quotient is not capped, so a few H and SZ3 pairs give 0x20000.

    Limit the quotient to 0x1ffff, and set no flag for it.
    """

    def cap_quotient(self, quotient: Lanes) -> Lanes:
        return quotient


@quirk("quotient-cap-flags", "cap")
class QuotientCapFlags(Gte):
    """Capping the quotient at 0x1ffff also sets FLAG bit 17.

    Set bit 17 only when H is at least twice SZ3.
    """

    def cap_quotient(self, quotient: Lanes) -> Lanes:
        return self.check(replace(checks.QUOTIENT, high_flag=1 << 17), quotient)


@quirk("divider-index-8-bit", "table")
class DividerIndex8Bit(Gte):
    """The index into the divider's table is masked to 8 bits.

    Give the table 257 entries and leave the index unmasked.
    """

    def reciprocal_guess(self, index: Lanes) -> Lanes:
        return super().reciprocal_guess(index & 0xFF)


@quirk("signed-h")
class SignedH(Gte):
    """H is signed in the division.

    Divide by H as an unsigned 16-bit number; only reading it sign-extends.
    """

    def projection_distance(self) -> Lanes:
        return self.r[reg.H]


@quirk("exact-division", "table", "cap")
class ExactDivision(Gte):
    """The quotient comes from an exact division, rounded down.

    Use the hardware's table-driven Newton-Raphson divider.
    """

    def quotient(self, h: Lanes, sz: Lanes) -> Lanes:
        return (h << 16) // sz


@quirk("rounded-division", "table", "cap")
class RoundedDivision(Gte):
    """The quotient is ((H*0x20000/SZ3)+1)/2, which is only close to the hardware's.

    Use the hardware's table-driven Newton-Raphson divider.
    """

    def quotient(self, h: Lanes, sz: Lanes) -> Lanes:
        return ((h << 17) // sz + 1) >> 1


@quirk("mac0-shifted")
class Mac0Shifted(Gte):
    """RTPS and RTPT store MAC0 already shifted right by 12.

    Store DQA times the quotient plus DQB unshifted; shift only for IR0.
    """

    def depth_factor(self, quotient: Lanes) -> None:
        super().depth_factor(quotient)
        self.r[reg.MAC0] = signed((self.r[reg.DQA] * quotient + self.r[reg.DQB]) >> 12, 32)


@quirk("ir0-stops-at-fff", "IR0 limit")
class Ir0StopsAtFff(Gte):
    """IR0 saturates at 0xfff.

    Let IR0 reach 0x1000.
    """

    def limit_ir0(self, total: Lanes) -> Lanes:
        return self.check(replace(checks.IR0, high=0xFFF), total >> 12)


@quirk("ir0-flag-unshifted", "IR0 limit")
class Ir0FlagUnshifted(Gte):
    """FLAG bit 12 tests the depth sum before its shift.

    Shift the sum right by 12, then test it against 0..0x1000.
    """

    def limit_ir0(self, total: Lanes) -> Lanes:
        self.check(checks.IR0, total)
        return clamp(total >> 12, checks.IR0.low, checks.IR0.high)


@quirk("ir0-from-mac0")
class Ir0FromMac0(Gte):
    """IR0 comes from the 32-bit MAC0.

    Limit IR0 from the sum before it is cut to 32 bits.
    """

    def limit_ir0(self, total: Lanes) -> Lanes:
        return super().limit_ir0(signed(total, 32))


@quirk("screen-rounds-to-zero")
class ScreenRoundsToZero(Gte):
    """Screen X and Y are divided by 0x10000, which rounds toward zero.

    Shift right arithmetically by 16, which rounds down.
    """

    def to_pixels(self, axis: int, total: Lanes) -> Lanes:
        return super().to_pixels(axis, total + only_if(total < 0, 0xFFFF))


@quirk("screen-sum-32-bit")
class ScreenSum32Bit(Gte):
    """The screen sum is cut to 32 bits before its shift.

    Shift and limit the whole sum; only the flags test it against 32 bits.
    """

    def to_pixels(self, axis: int, total: Lanes) -> Lanes:
        return super().to_pixels(axis, signed(total, 32))


@quirk("screen-offset-unsigned")
class ScreenOffsetUnsigned(Gte):
    """OFX and OFY are zero-extended.

    Sign-extend them before adding them to the 64-bit product.
    """

    def screen_offset(self, axis: int) -> Lanes:
        return super().screen_offset(axis) & 0xFFFFFFFF


@quirk("screen-x-through-float")
class ScreenXThroughFloat(Gte):
    """IR1 times the quotient passes through a 32-bit float before OFX is added.

    Keep the product in a 64-bit integer; a widescreen factor of 1.0 is enough to round it.
    """

    def screen_product(self, axis: int, quotient: Lanes) -> Lanes:
        product = super().screen_product(axis, quotient)
        return product if axis else through_float(product)


@quirk("rtps-ignores-sf-lm", "decoding")
class RtpsIgnoresSfLm(Gte):
    """RTPS and RTPT always act as if sf=1 and lm=0.

    Honour both bits for MAC1-3 and IR1-3.
    """

    def decode(self) -> None:
        super().decode()
        if self.number in (Command.RTPS, Command.RTPT):
            self.shift, self.ir_low = 12, -0x8000


@quirk("rtpt-depth-factor-each-vertex")
class RtptDepthFactorEachVertex(Gte):
    """RTPT computes the depth cue for every vertex, so the first two leak flags.

    Compute MAC0 and IR0 for the last vertex only.
    """

    def rtpt(self) -> None:
        for vertex in self.each_vertex():
            self.depth_factor(self.perspective(vertex))


@quirk("ir3-flag-follows-lm")
class Ir3FlagFollowsLm(Gte):
    """FLAG bit 22 follows lm in RTPS and RTPT.

    Test the Z sum, shifted right by 12, against -0x8000..0x7fff whatever lm is.
    """

    def flag_ir3(self, depth: Lanes) -> None:
        self.check(checks.IR3_FLAG_ONLY, depth, self.ir_low)


@quirk("sz-fifo-reversed")
class SzFifoReversed(Gte):
    """A new depth enters SZ0 and older ones move up.

    Let it enter SZ3 and move the older ones down.
    """

    def push_depth(self, sz: Lanes) -> None:
        for register in (reg.SZ3, reg.SZ2, reg.SZ1):
            self.r[register] = self.r[register - 1]
        self.r[reg.SZ0] = sz
