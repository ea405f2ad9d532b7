"""Read and write a different field in each case of a batch."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from gtefuzz.models.lanes import Rows, Words
from gtefuzz.models.registers import Field


@cache
def _columns(fields: tuple[Field, ...]) -> Rows:
    return np.array([(f.register, f.shift, f.bits, f.lowest, f.highest) for f in fields]).T


class PickedFields:
    def __init__(self, fields: Sequence[Field], picks: Rows) -> None:
        self.register, self.shift, self.bits, self.lowest, self.highest = _columns(tuple(fields))[
            :, picks
        ]
        self._mask = (1 << self.bits) - 1
        self._at = self.register, np.arange(len(picks))

    def get(self, state: Words) -> Rows:
        raw = state[self._at] >> self.shift
        values: Rows = ((raw - self.lowest) & self._mask) + self.lowest
        return values

    def set(self, state: Words, values: Rows) -> None:
        kept = state[self._at] & ~(self._mask << self.shift)
        state[self._at] = kept | (values & self._mask) << self.shift
