"""The stages that some quirks put in place of the datapath's. quirks.toml says where each holds."""

from gtefuzz.models import checks
from gtefuzz.models import registers as reg
from gtefuzz.models.datapath import ZERO, Matrix, Vector
from gtefuzz.models.lanes import Lanes, bit_length, clamp, select, through_float
from gtefuzz.models.reference import Gte
from gtefuzz.models.register_file import HIDDEN

_LZCR_IS_WRITTEN = HIDDEN + 3  # the slots before it hold the high bits of MAC1-3


class KeepsFlags(Gte):
    def kept_flags(self) -> Lanes:
        return self.r[reg.FLAG]


class ZeroMatrix(Gte):
    def odd_matrix(self) -> Matrix:
        return ZERO, ZERO, ZERO


class AddsFarColour(Gte):
    def mvmva_sums(self, matrix: Matrix, vector: Vector, translation: Vector, far: Lanes) -> Vector:
        return self.multiply(matrix, vector, translation)


class FlagsFullSum(Gte):
    def flag_far_colour(self, matrix: Matrix, vector: Vector, colour: Vector, far: Lanes) -> None:
        vector, colour = ([select(far, part, 0) for part in each] for each in (vector, colour))
        for row, total in enumerate(self.multiply(matrix, vector, colour)):
            self.check(checks.IR[row], self.narrow(row, total))


class SquaresIr0(Gte):
    def sqr(self) -> None:
        super().sqr()
        self.r[reg.MAC0] = self.r[reg.IR0] * self.r[reg.IR0] >> self.shift


class KeepsHighBits(Gte):
    def store_mac(self, row: int, total: Lanes) -> Lanes:
        mac = super().store_mac(row, total)
        self.r[HIDDEN + row] = ((total >> self.shift) - mac) >> 32
        return mac

    def write(self, register: int, value: Lanes) -> None:
        super().write(register, value)
        self.r[HIDDEN + (register - reg.MAC1) % 3] = 0

    def add_to_mac(self, row: int, product: Lanes) -> Lanes:
        return super().add_to_mac(row, product + (self.r[HIDDEN + row] << 32 + self.shift))


class Tinted(Gte):
    def ncs(self, vertex: int = 0) -> None:
        self.nccs(vertex)


class DividesExactly(Gte):
    def quotient(self, h: Lanes, sz: Lanes) -> Lanes:
        return (h << 16) // sz


class DividesAndRounds(Gte):
    def quotient(self, h: Lanes, sz: Lanes) -> Lanes:
        return ((h << 17) // sz + 1) >> 1


class FlagsUnshiftedSum(Gte):
    def limit_ir0(self, total: Lanes) -> Lanes:
        self.check(checks.IR0, total)
        return clamp(total >> 12, checks.IR0.low, checks.IR0.high)


class FloatProduct(Gte):
    def screen_product(self, axis: int, quotient: Lanes) -> Lanes:
        product = super().screen_product(axis, quotient)
        return product if axis else through_float(product)


class DepthFactorEachVertex(Gte):
    def rtpt(self) -> None:
        for vertex in self.each_vertex():
            self.depth_factor(self.perspective(vertex))


class ReversedDepths(Gte):
    def push_depth(self, sz: Lanes) -> None:
        for register in (reg.SZ3, reg.SZ2, reg.SZ1):
            self.r[register] = self.r[register - 1]
        self.r[reg.SZ0] = sz


class PlainStorage(Gte):
    """A young emulator keeps the registers in an array, and has yet to add their effects."""

    def write(self, register: int, value: Lanes) -> None:
        self.r[register] = value

    def read(self, register: int) -> Lanes:
        return self.r[register]


class RemembersWrite(PlainStorage):
    def write(self, register: int, value: Lanes) -> None:
        Gte.write(self, register, value)
        self.r[register] = value


class StaleSxyp(Gte):
    def push(self, oldest: int, newest: int, value: Lanes) -> None:
        super().push(oldest, newest, value)
        if newest == reg.SXY2:
            self.r[reg.SXYP] = self.r[reg.SXY2]

    def read(self, register: int) -> Lanes:
        return self.r[register]


class CopiedSxyp(StaleSxyp, PlainStorage):
    pass


class CountsZeros(Gte):
    def leading_bits(self, value: Lanes) -> Lanes:
        return select(value < 0, 0, 32 - bit_length(value))


class WritableLzcr(Gte):
    def write(self, register: int, value: Lanes) -> None:
        self.r[register], self.r[_LZCR_IS_WRITTEN] = value, int(register == reg.LZCR)

    def read(self, register: int) -> Lanes:
        return select(self.r[_LZCR_IS_WRITTEN], self.r[reg.LZCR], super().read(register))
