"""Mistakes in the accumulators, the limiters and the commands outside perspective."""

from dataclasses import replace

from gtefuzz.models import checks
from gtefuzz.models import registers as reg
from gtefuzz.models.checks import Check, Excess
from gtefuzz.models.commands import Command
from gtefuzz.models.datapath import ZERO, Matrix, Vector
from gtefuzz.models.lanes import Lanes, only_if, select, signed
from gtefuzz.models.quirks.catalog import quirk
from gtefuzz.models.reference import Gte
from gtefuzz.models.register_file import HIDDEN


@quirk("single-overflow-check", "accumulator")
class SingleOverflowCheck(Gte):
    """A sum is checked for 44-bit overflow only once, at its end.

    Check and wrap the sum to 44 bits after each of its three additions.
    """

    def accumulate(self, row: int, start: Lanes, products: Vector) -> Lanes:
        return self.check(checks.SUM[row], start + sum(products))


@quirk("sum-never-wrapped", "accumulator")
class SumNeverWrapped(Gte):
    """A sum is checked only at its end and never wrapped, so SZ3 sees more than 44 bits.

    Check and wrap the sum to 44 bits after each of its three additions.
    """

    def accumulate(self, row: int, start: Lanes, products: Vector) -> Lanes:
        total = start + sum(products)
        self.check(checks.SUM[row], total)
        return total


@quirk("overflow-after-shift", "accumulator")
class OverflowAfterShift(Gte):
    """A sum is checked once, against 32 bits, after its shift.

    Check and wrap the sum to 44 bits after each addition, and shift it afterwards.
    """

    def check(self, check: Check, value: Lanes, low: Lanes = None) -> Lanes:
        if check.excess is not Excess.WRAPPED:
            return super().check(check, value, low)
        if check.column in (None, 2):
            narrow = replace(check, low=-(1 << 31), high=(1 << 31) - 1, excess=Excess.KEPT)
            super().check(narrow, value >> self.shift)
        return value

    def rotate(self, matrix: Matrix, vector: Vector) -> Vector:
        return self.multiply(matrix, vector, ZERO)


@quirk("overflow-bit-by-column", "accumulator")
class OverflowBitByColumn(Gte):
    """A sum's overflow bit is chosen by the product's column.

    Choose it by the row, which is the MAC that the sum goes to.
    """

    def accumulate(self, row: int, start: Lanes, products: Vector) -> Lanes:
        for column, product in enumerate(products):
            start = self.check(checks.SUM[column], start + product)
        return start


@quirk("negative-overflow-at-2-39")
class NegativeOverflowAt239(Gte):
    """A sum counts as a negative overflow from -2^39.

    Test it against -2^43.
    """

    def check(self, check: Check, value: Lanes, low: Lanes = None) -> Lanes:
        return super().check(check, value, -(1 << 39) if check.excess is Excess.WRAPPED else low)


@quirk("flag-never-cleared", "flag-reset")
class FlagNeverCleared(Gte):
    """A command keeps the old FLAG.

    Clear FLAG at the start of every command.
    """

    def kept_flags(self) -> Lanes:
        return self.r[reg.FLAG]


@quirk("flag-not-cleared", "flag-reset")
class FlagNotCleared(Gte):
    """MVMVA and DPCS keep the old FLAG.

    Clear FLAG at the start of every command.
    """

    def kept_flags(self) -> Lanes:
        return self.r[reg.FLAG] if self.number in (Command.MVMVA, Command.DPCS) else 0


@quirk("fixed-sf-lm", "decoding")
class FixedSfLm(Gte):
    """lm is ignored, and sf too where Sony's formulas have no such option.

    Honour sf and lm in every command that writes IR1-3.
    """

    def decode(self) -> None:
        super().decode()
        name = Command(self.number).name
        if name not in ("MVMVA", "SQR", "OP", "GPF", "GPL"):
            self.shift = 12
        if name != "MVMVA":
            self.ir_low = 0 if name.startswith(("NC", "C")) else -0x8000


@quirk("mx3-zero-matrix")
class Mx3ZeroMatrix(Gte):
    """MVMVA with mx=3 multiplies by a zero matrix.

    Use the rows (-R*0x10, R*0x10, IR0), RT13 three times, and RT22 three times.
    """

    def odd_matrix(self) -> Matrix:
        return ZERO, ZERO, ZERO


@quirk("far-colour-added", "far colour")
class FarColourAdded(Gte):
    """MVMVA with cv=2 adds the far colour properly.

    Let the far colour plus the first product set flags, then drop both.
    """

    def mvmva_sums(self, matrix: Matrix, vector: Vector, translation: Vector, far: Lanes) -> Vector:
        return self.multiply(matrix, vector, translation)


@quirk("far-colour-flags-full-sum", "far colour")
class FarColourFlagsFullSum(Gte):
    """MVMVA with cv=2 sets its flags from the full sum.

    Set them from the far colour plus the first product alone.
    """

    def flag_far_colour(self, matrix: Matrix, vector: Vector, colour: Vector, far: Lanes) -> None:
        vector, colour = ([select(far, part, 0) for part in each] for each in (vector, colour))
        for row, total in enumerate(self.multiply(matrix, vector, colour)):
            self.check(checks.IR[row], self.narrow(row, total))


@quirk("op-flags-in-ir1")
class OpFlagsInIr1(Gte):
    """OP reports IR2 and IR3 saturation in IR1's bit.

    Use bit 23 for IR2 and bit 22 for IR3.
    """

    def limit_ir(self, row: int, mac: Lanes) -> Lanes:
        return super().limit_ir(0 if self.number == Command.OP else row, mac)


@quirk("sqr-shifts-twice")
class SqrShiftsTwice(Gte):
    """SQR shifts a second time on the way from MAC to IR.

    Limit IR1-3 from MAC1-3 as they are.
    """

    def limit_ir(self, row: int, mac: Lanes) -> Lanes:
        return super().limit_ir(row, mac >> self.shift if self.number == Command.SQR else mac)


@quirk("sqr-squares-ir0")
class SqrSquaresIr0(Gte):
    """SQR also squares IR0 into MAC0.

    Leave MAC0 alone.
    """

    def sqr(self) -> None:
        super().sqr()
        self.r[reg.MAC0] = self.r[reg.IR0] * self.r[reg.IR0] >> self.shift


@quirk("nclip-32-bit")
class Nclip32Bit(Gte):
    """NCLIP never sets its overflow flags: it sums in 32 bits, or it loses them afterwards.

    Clear FLAG first, then sum in 64 bits and test the result against 32.
    """

    def doubled_area(self) -> Lanes:
        return signed(super().doubled_area(), 32)


@quirk("otz-from-mac0")
class OtzFromMac0(Gte):
    """OTZ comes from the 32-bit MAC0.

    Limit OTZ from the product before it is cut to 32 bits.
    """

    def limit_otz(self, total: Lanes) -> Lanes:
        return super().limit_otz(signed(total, 32))


@quirk("gpl-unchecked", "GPL sum")
class GplUnchecked(Gte):
    """GPL has no overflow check.

    Test the shifted MAC plus the product against 44 bits.
    """

    def add_to_mac(self, row: int, product: Lanes) -> Lanes:
        return (self.r[reg.MAC1 + row] << self.shift) + product


@quirk("mac-keeps-high-bits", "GPL sum")
class MacKeepsHighBits(Gte):
    """MAC1-3 keep more than 32 bits between commands, which GPL then adds to.

    Cut each MAC to 32 bits when it is stored.
    """

    def store_mac(self, row: int, total: Lanes) -> Lanes:
        mac = super().store_mac(row, total)
        self.r[HIDDEN + row] = ((total >> self.shift) - mac) >> 32
        return mac

    def write(self, register: int, value: Lanes) -> None:
        super().write(register, value)
        if reg.MAC1 <= register <= reg.MAC3:
            self.r[HIDDEN + register - reg.MAC1] = 0

    def add_to_mac(self, row: int, product: Lanes) -> Lanes:
        return super().add_to_mac(row, product + (self.r[HIDDEN + row] << 32 + self.shift))


@quirk("ncs-tinted")
class NcsTinted(Gte):
    """NCS and NCT multiply by RGBC, as NCCS does.

    Push the light colour as it is; only the code byte comes from RGBC.
    """

    def ncs(self, vertex: int = 0) -> None:
        self.nccs(vertex)


@quirk("colour-divided")
class ColourDivided(Gte):
    """A colour is MAC divided by 16, so -15 to -1 become zero without a flag.

    Shift MAC right arithmetically by 4.
    """

    def to_channel(self, row: int, mac: Lanes) -> Lanes:
        return super().to_channel(row, mac + only_if(mac < 0, 0xF))


@quirk("depth-cue-follows-lm")
class DepthCueFollowsLm(Gte):
    """The distance to the far colour is limited according to lm.

    Limit it to -0x8000..0x7fff whatever lm is.
    """

    def limit_distance(self, row: int, distance: Lanes) -> Lanes:
        return self.limit_ir(row, distance)
