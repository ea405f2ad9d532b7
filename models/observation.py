"""Watch a command work: the value at each check, each shift and each table look-up.

No stage branches on data, so a command always makes the same readings in the same order. A
reading's place in that order is its *site*. Its *zone* tells where the value lies: on which
edge of a range, on which side of a rounding boundary, or at which entry of the table.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

from gtefuzz.models import registers as reg
from gtefuzz.models.checks import Check
from gtefuzz.models.datapath import RECIPROCALS
from gtefuzz.models.execution import Columns, load
from gtefuzz.models.lanes import Lanes, Words, clamp, only_if, select
from gtefuzz.models.reference import Gte
from gtefuzz.models.register_file import SLOTS, Storage


@dataclass(slots=True)
class Reading(ABC):
    name: str
    stage: str
    vertex: int | None
    value: Lanes
    result: Lanes

    @property
    def label(self) -> str:
        place = "" if self.vertex is None else f"vertex {self.vertex}"
        return ", ".join(filter(None, (place, self.stage, self.name)))

    @property
    @abstractmethod
    def zones(self) -> int: ...

    @abstractmethod
    def zone(self) -> Lanes: ...

    @abstractmethod
    def nearest(self, zone: Lanes) -> Lanes:
        """A value in that zone, close to the present one."""


@dataclass(slots=True)
class RangeReading(Reading):
    """Zones 0-6: far below, just below, the low limit, inside, the high limit, just above, far."""

    check: Check
    low: Lanes

    @property
    def zones(self) -> int:
        return 7

    def zone(self) -> Lanes:
        above, below = self.value - (self.check.high - 1), (self.low + 1) - self.value
        return 3 + clamp(above, 0, 3) - clamp(below, 0, 3)

    def nearest(self, zone: Lanes) -> Lanes:
        return select(zone > 3, self.check.high + zone - 4, self.low + zone - 2)


@dataclass(slots=True)
class ShiftReading(Reading):
    """Zones 1 and 2: the bits shifted out are all zeros, or all ones. Negative values add 3."""

    bits: Lanes

    @property
    def zones(self) -> int:
        return 6

    def zone(self) -> Lanes:
        mask = (1 << self.bits) - 1
        lost = self.value & mask
        telling = (mask != 0) & (self.value != 0)
        boundary = only_if(lost == 0, 1) + only_if(lost == mask, 2)
        return only_if(telling, boundary) + only_if(self.value < 0, 3)

    def nearest(self, zone: Lanes) -> Lanes:
        whole = select(zone < 3, abs(self.result) | 1, -abs(self.result) - 1)
        return (whole << self.bits) + only_if(zone % 3 == 2, (1 << self.bits) - 1)


@dataclass(slots=True)
class TableReading(Reading):
    @property
    def zones(self) -> int:
        return len(RECIPROCALS)

    def zone(self) -> Lanes:
        return self.value

    def nearest(self, zone: Lanes) -> Lanes:
        return zone


class Observer(Gte):
    def __init__(self, storage: Storage) -> None:
        super().__init__(storage)
        self.readings: list[Reading] = []

    def observe(self, reading: Reading) -> Lanes:
        self.readings.append(reading)
        return reading.result

    def check(self, check: Check, value: Lanes, low: Lanes = None) -> Lanes:
        result = super().check(check, value, low)
        low = check.low if low is None else low
        return self.observe(
            RangeReading(check.name, self.stage, self.vertex, value, result, check, low)
        )

    def shift_right(self, name: str, value: Lanes, bits: Lanes) -> Lanes:
        result = super().shift_right(name, value, bits)
        return self.observe(ShiftReading(name, self.stage, self.vertex, value, result, bits))

    def reciprocal_guess(self, index: Lanes) -> Lanes:
        result = super().reciprocal_guess(index)
        return self.observe(TableReading("table", self.stage, self.vertex, index, result))


def observe(number: int, state: Words, words: Words) -> list[Reading]:
    observer = Observer(Columns(load(state, registers=inputs(number))))
    observer.execute(number, words.astype(int))
    return observer.readings


@cache
def sites(number: int) -> tuple[Reading, ...]:
    """A command's readings on an empty GTE, for their names and limits."""
    observer = Observer([0] * SLOTS)
    observer.execute(number, number)
    return tuple(observer.readings)


class Uses:
    """Storage that notes which registers are read and written."""

    def __init__(self) -> None:
        self.read_first: set[int] = set()
        self.written: set[int] = set()

    def __getitem__(self, register: int) -> int:
        if register not in self.written:
            self.read_first.add(register)
        return 0

    def __setitem__(self, register: int, value: int) -> None:
        self.written.add(register)


@cache
def _uses(number: int) -> Uses:
    uses = Uses()
    Gte(uses).execute(number, number)
    return uses


def inputs(number: int) -> tuple[int, ...]:
    """The registers that a command's results depend on."""
    return tuple(sorted(_uses(number).read_first))


def outputs(number: int) -> set[int]:
    """The registers that may read differently after a command."""
    written = _uses(number).written
    mirrors = {reg.SXYP: reg.SXY2, reg.IRGB: reg.IR1, reg.ORGB: reg.IR1}
    return written | {mirror for mirror, source in mirrors.items() if source in written}


@cache
def input_fields(number: int) -> tuple[reg.Field, ...]:
    return tuple(field for register in inputs(number) for field in reg.FIELDS[register])
