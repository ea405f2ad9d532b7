"""How wrong an answer is. A cell is a field of a register, or a bit of FLAG."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.lanes import Lanes, Mask, Words, anywhere

_PACKED = [register for register in range(64) if len(reg.FIELDS[register]) > 1]
# A flag is right by chance every other time, and a mirror only repeats its source.
WEIGHTS = np.array([1 if e in (reg.FLAG, reg.SXYP, reg.IRGB, reg.ORGB) else 4 for e in range(64)])
SPOILING = (
    3  # times its weight, for a cell of the output in question: a true cause seldom spoils it
)
_BY_CHANCE = 0.08  # of what a true cause mends, it may spoil, where two bugs had cancelled


def cells_of(register: int, bits: Lanes) -> Lanes:
    """A bit for each cell in which some of these bits lie."""
    if register == reg.FLAG:
        return bits
    if register not in _PACKED:
        return (bits != 0).view(np.uint8)
    fields = enumerate(reg.FIELDS[register])
    return sum((bits & field.mask != 0).view(np.uint8) << at for at, field in fields)


def cells(bits: Words) -> Words:
    """As `cells_of`, for all 64 registers."""
    found: Words = (bits != 0).astype(np.uint32)
    for register in np.flatnonzero(found.any(axis=1)).tolist():
        found[register] = cells_of(register, bits[register])
    return found


def weight(marked: Words) -> int:
    return int(WEIGHTS @ np.bitwise_count(marked).sum(axis=1, dtype=np.intp))


@dataclass(frozen=True, eq=False)
class Judged:
    """Some cases, under some causes."""

    seen: Comparison

    @cached_property
    def wrong(self) -> Words:
        return cells(self.seen.wrong.registers)

    @cached_property
    def cost(self) -> int:
        return weight(self.wrong)


@dataclass(frozen=True, eq=False)
class Effect:
    """What other causes do to the cells of the same cases."""

    before: Judged
    after: Judged

    @cached_property
    def changed(self) -> Words:
        bits = self.before.seen.expected.registers ^ self.after.seen.expected.registers
        return cells(bits * self.before.seen.compared[:, np.newaxis])

    @cached_property
    def matters(self) -> Mask:
        return anywhere(self.changed)

    @cached_property
    def mended(self) -> int:
        return weight(self.before.wrong & ~self.after.wrong)

    def helps(self, register: int = 0) -> bool:
        """Where other bugs show, cells are right by chance, and so are spoilt by chance."""
        spoilt = self.after.wrong & ~self.before.wrong
        sure = spoilt * ~anywhere(self.before.wrong)
        sure[register] = spoilt[register]
        return self.mended > max(weight(sure) / _BY_CHANCE, 2 * weight(spoilt))

    @cached_property
    def misses(self) -> Mask:
        """The cases where the target does not do what the new causes say."""
        return anywhere(self.changed & self.after.wrong)

    @property
    def is_precise(self) -> bool:
        """Whether the target mostly does what they say."""
        return bool(2 * self.misses.sum() <= self.matters.sum())

    @property
    def is_contradicted(self) -> bool:
        """Where another bug spoils the same cells, the cost may rise by chance."""
        is_plain = (self.matters & ~anywhere(self.before.wrong)).any()
        is_mostly = 2 * self.refutes.sum() > self.matters.sum()
        return self.after.cost > self.before.cost and bool(is_plain or is_mostly)

    @cached_property
    def refutes(self) -> Mask:
        """Those where it does just what it would without them."""
        return self.matters & ~anywhere(self.changed & self.before.wrong)
