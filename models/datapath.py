"""The stages that the commands share. None branches on data, so each runs on ints or columns.

Every value that is tested or loses bits goes through `check` or `shift_right`, where an
observer can see it. A quirk overrides one stage.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from gtefuzz.models import checks
from gtefuzz.models import registers as reg
from gtefuzz.models.checks import Check, Excess
from gtefuzz.models.lanes import (
    Lanes,
    bit_length,
    clamp,
    in_any_lane,
    look_up,
    only_if,
    select,
    signed,
)
from gtefuzz.models.register_file import RegisterFile

Vector = Sequence[Lanes]
Matrix = Sequence[Vector]

ROWS = (0, 1, 2)
ZERO = (0, 0, 0)
_MAC_SHIFTS = ("MAC1 shift", "MAC2 shift", "MAC3 shift")
_COLOUR_SHIFTS = ("R shift", "G shift", "B shift")
_SCREEN_SHIFTS = ("SX shift", "SY shift")


def reciprocal_entry(index: Lanes) -> Lanes:
    """How the divider's table is filled."""
    entry = (0x40000 // (index + 0x100) + 1) // 2 - 0x101
    return select(entry < 0, 0, entry) & 0xFF


RECIPROCALS = reciprocal_entry(np.arange(257))


class Datapath(RegisterFile):
    raised: defaultdict[int, Lanes]  # for each bit of FLAG, whether a check has set it
    shift: Lanes  # 12 if sf is set, else 0
    ir_low: Lanes  # 0 if lm is set, else -0x8000
    # Where the command has got to, for observers.
    stage: str
    vertex: int | None

    def check(self, check: Check, value: Lanes, low: Lanes = None) -> Lanes:
        low = check.low if low is None else low
        below, above = value < low, value > check.high
        outside = below | above
        # The first test is for plain integers, where a call would double the cost.
        if outside is False or not in_any_lane(outside):
            return value
        if check.low_flag == check.high_flag:
            self.raised[check.low_flag] |= outside
        else:
            self.raised[check.low_flag] |= below
            self.raised[check.high_flag] |= above
        if check.excess is Excess.CLAMPED:
            return clamp(value, low, check.high)
        return signed(value, 44) if check.excess is Excess.WRAPPED else value

    def collect_flags(self) -> Lanes:
        flag = 0
        while self.raised:
            bit, lanes = self.raised.popitem()
            flag = flag | only_if(lanes, bit)
        return flag

    def shift_right(self, name: str, value: Lanes, bits: Lanes) -> Lanes:
        return value >> bits

    def named(self, role: str, value: Lanes, row: int | None = None) -> Lanes:
        """Edits and formulas know the value by this name."""
        return value

    # Operands

    def matrix(self, first: int) -> Matrix:
        """Nine 1.3.12 elements, two to a register."""
        (a, b), (c, d), (e, f), (g, h) = map(self.halves, range(first, first + 4))
        return (a, b, c), (d, e, f), (g, h, self.r[first + 4])

    def halves(self, register: int) -> Vector:
        pair = self.r[register]
        return signed(pair, 16), pair >> 16

    def vector(self, first: int) -> Vector:
        return self.r[first], self.r[first + 1], self.r[first + 2]

    def input_vector(self, index: int) -> Vector:
        return *self.halves(reg.VXY0 + 2 * index), self.r[reg.VZ0 + 2 * index]

    def colour(self, register: int) -> Vector:
        rgb = self.r[register]
        return rgb & 0xFF, rgb >> 8 & 0xFF, rgb >> 16 & 0xFF

    # The three 44-bit accumulators

    def accumulate(self, row: int, start: Lanes, products: Vector) -> Lanes:
        first, second, third = checks.PARTIAL_SUM[row]
        a, b, c = products
        return self.check(third, self.check(second, self.check(first, start + a) + b) + c)

    def multiply(self, matrix: Matrix, vector: Vector, translation: Vector) -> Vector:
        x, y, z = vector
        return [
            self.accumulate(row, translation[row] << 12, (a * x, b * y, c * z))
            for row, (a, b, c) in enumerate(matrix)
        ]

    def rotate(self, matrix: Matrix, vector: Vector) -> Vector:
        """With no translation the sums cannot reach 44 bits, so their checks are left out."""
        x, y, z = vector
        return [a * x + b * y + c * z for a, b, c in matrix]

    def narrow(self, row: int, total: Lanes) -> Lanes:
        """A sum as MAC1-3 would hold it."""
        return signed(self.shift_right(_MAC_SHIFTS[row], total, self.shift), 32)

    def store_mac(self, row: int, total: Lanes) -> Lanes:
        self.r[reg.MAC1 + row] = mac = self.narrow(row, total)
        return mac

    def limit_ir(self, row: int, mac: Lanes) -> Lanes:
        return self.check(checks.IR[row], mac, self.ir_low)

    def store(self, sums: Vector) -> None:
        for row in ROWS:
            self.r[reg.IR1 + row] = self.limit_ir(row, self.store_mac(row, sums[row]))

    def store_mac0(self, total: Lanes) -> None:
        self.r[reg.MAC0] = signed(self.check(checks.MAC0, total), 32)

    # Perspective

    def transform(self, vector: Vector) -> Lanes:
        """Rotate and translate into MAC1-3 and IR1-3. Returns the depth, not yet limited."""
        self.stage = "transform"
        sums = self.multiply(self.matrix(reg.ROTATION), vector, self.vector(reg.TRANSLATION))
        for row in (0, 1):
            self.r[reg.IR1 + row] = self.limit_ir(row, self.store_mac(row, sums[row]))
        mac3 = self.store_mac(2, sums[2])
        self.r[reg.IR3] = self.check(checks.IR3_VALUE_ONLY, mac3, self.ir_low)
        depth = self.named("depth", self.shift_right("depth shift", sums[2], 12))
        self.flag_ir3(depth)
        return depth

    def flag_ir3(self, depth: Lanes) -> None:
        self.check(checks.IR3_FLAG_ONLY, depth)

    def push_depth(self, sz: Lanes) -> None:
        self.push(reg.SZ0, reg.SZ3, sz)

    def projection_distance(self) -> Lanes:
        return self.r[reg.H] & 0xFFFF

    def divide(self, sz: Lanes) -> Lanes:
        """H over SZ3 in 1.16."""
        self.stage = "divide"
        h = self.projection_distance()
        overflow = self.check(checks.DIVIDE_OVERFLOW, h - 2 * sz) >= 0
        quotient = self.quotient(select(overflow, 0, h), select(sz == 0, 1, sz))
        return select(overflow, 0x1FFFF, self.cap_quotient(quotient))

    def quotient(self, h: Lanes, sz: Lanes) -> Lanes:
        """One Newton-Raphson step from a table's first guess at the reciprocal."""
        zeros = self.named("zeros", 16 - bit_length(sz))
        dividend, divisor = self.named("dividend", h << zeros), self.named("divisor", sz << zeros)
        index = self.named("index", (divisor - 0x7FC0) >> 7)
        guess = self.named("guess", self.reciprocal_guess(index) + 0x101)
        error = self.shift_right("correction shift", 0x2000080 - divisor * guess, 8)
        refined = 0x80 + self.named("correction", error) * guess
        reciprocal = self.named("reciprocal", self.shift_right("reciprocal shift", refined, 8))
        return self.shift_right("quotient shift", dividend * reciprocal + 0x8000, 16)

    def reciprocal_guess(self, index: Lanes) -> Lanes:
        return look_up(RECIPROCALS, index)

    def cap_quotient(self, quotient: Lanes) -> Lanes:
        return self.check(checks.QUOTIENT, quotient)

    def screen_offset(self, axis: int) -> Lanes:
        return self.r[reg.OFX + axis]

    def screen_product(self, axis: int, quotient: Lanes) -> Lanes:
        return self.r[reg.IR1 + axis] * quotient

    def to_pixels(self, axis: int, total: Lanes) -> Lanes:
        return self.shift_right(_SCREEN_SHIFTS[axis], total, 16)

    def project(self, quotient: Lanes) -> None:
        self.stage = "project"
        point = []
        for axis in (0, 1):
            total = self.screen_product(axis, quotient) + self.screen_offset(axis)
            total = self.check(checks.SCREEN_SUM[axis], total)
            point.append(self.check(checks.SCREEN[axis], self.to_pixels(axis, total)))
        self.push(reg.SXY0, reg.SXY2, point[0] & 0xFFFF | point[1] << 16)

    def perspective(self, index: int) -> Lanes:
        """Take one input vector to the screen. Returns its quotient."""
        sz = self.check(checks.SZ3, self.transform(self.input_vector(index)))
        self.push_depth(sz)
        quotient = self.divide(sz)
        self.project(quotient)
        return quotient

    def depth_factor(self, quotient: Lanes) -> None:
        self.stage = "depth factor"
        total = self.r[reg.DQA] * quotient + self.r[reg.DQB]
        self.store_mac0(total)
        self.r[reg.IR0] = self.limit_ir0(total)

    def limit_ir0(self, total: Lanes) -> Lanes:
        return self.check(checks.IR0, self.shift_right("IR0 shift", total, 12))

    def average_depths(self, scale: int, oldest: int) -> None:
        total = self.r[scale] * sum(self.r[register] for register in range(oldest, reg.SZ3 + 1))
        self.store_mac0(total)
        self.r[reg.OTZ] = self.limit_otz(total)

    def limit_otz(self, total: Lanes) -> Lanes:
        return self.check(checks.OTZ, self.shift_right("OTZ shift", total, 12))

    # Colour

    def light(self, index: int) -> None:
        self.stage = "light"
        self.store(self.rotate(self.matrix(reg.LIGHT), self.input_vector(index)))

    def light_colour(self) -> None:
        self.stage = "light colour"
        matrix, background = self.matrix(reg.LIGHT_COLOUR), self.vector(reg.BACKGROUND)
        self.store(self.multiply(matrix, self.vector(reg.IR1), background))

    def tinted(self) -> Vector:
        """RGBC times IR1-3."""
        self.stage = "tint"
        colour = self.colour(reg.RGBC)
        return [colour[row] * self.r[reg.IR1 + row] << 4 for row in ROWS]

    def depth_cue(self, colour: Vector) -> None:
        """Move a colour toward the far colour by IR0."""
        colour = [self.named("near-colour", colour[row], row) for row in ROWS]
        self.stage = "far colour distance"
        distances = []
        for row in ROWS:
            total = self.check(checks.SUM[row], (self.r[reg.FAR_COLOUR + row] << 12) - colour[row])
            distance = self.limit_distance(row, self.narrow(row, total))
            distances.append(self.named("distance", distance, row))
        self.stage = "depth cue"
        ir0 = self.r[reg.IR0]
        self.store([colour[row] + ir0 * distances[row] for row in ROWS])

    def limit_distance(self, row: int, distance: Lanes) -> Lanes:
        return self.check(checks.IR[row], distance)

    def to_channel(self, row: int, mac: Lanes) -> Lanes:
        return self.shift_right(_COLOUR_SHIFTS[row], mac, 4)

    def push_colour(self) -> None:
        self.stage = "colour"
        rgb = self.r[reg.RGBC] & ~0xFFFFFF
        for row in ROWS:
            channel = self.to_channel(row, self.r[reg.MAC1 + row])
            rgb = rgb | self.check(checks.COLOUR[row], channel) << 8 * row
        self.push(reg.RGB0, reg.RGB2, rgb)
