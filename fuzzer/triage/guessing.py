"""The triggers that fit what is known of some cases: which died, and which survived."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from gtefuzz.corpora.records import Condition
from gtefuzz.fuzzer.ledger.triggers import CHOICES, WRITTEN, Quantities, holds, quantities
from gtefuzz.models.batch import Batch
from gtefuzz.models.commands import OPTIONS
from gtefuzz.models.lanes import Mask, Rows

_MOST_CONDITIONS = 3  # more would fit any few deaths

Conditions = tuple[Condition, ...]


def pins_a_value(conditions: Conditions) -> bool:
    """Fatal values may be scattered, as those of a hash are, and such a trigger fits just one."""
    return any(e.quantity not in CHOICES and None not in (e.low, e.high) for e in conditions)


class Guess:
    """The pool starts with the smallest fatal case, and then the same step with no value in it."""

    def __init__(self, pool: Batch, kind: int) -> None:
        self.known = quantities(pool, kind)
        self._needed = {name for name, at in self.known.items() if (at[:, 0] != at[:, 1]).any()}
        self._dead = np.arange(len(pool)) == 0
        self.alive, self.untried = np.zeros(len(pool), bool), ~self._dead
        self.strays = 0  # deaths that no short trigger takes in with the others
        self._fitting: list[Conditions] | None = None

    @property
    def fitting(self) -> list[Conditions]:
        if self._fitting is None:
            dead, alive = np.flatnonzero(self._dead), np.flatnonzero(self.alive)
            self._fitting = _fit(self.known, dead, alive, self._needed)
        return self._fitting

    def note_survivors(self, cases: Rows) -> None:
        self.alive[cases], self.untried[cases] = True, False
        if np.size(cases):
            self._fitting = None

    def note_death(self, case: int) -> None:
        before = self.fitting
        self._dead[case], self.untried[case], self._fitting = True, False, None
        if not self.fitting or len(self.fitting[0]) > max([2, *map(len, before[:1])]):
            self._dead[case], self._fitting = False, before
            self.strays += 1

    def most_doubtful(self, count: int) -> list[int]:
        """Untried cases that the best trigger calls fatal: those that its rivals call harmless,
        those that only just meet it, a spread of the rest, and each mode that has not yet died."""
        inside = self.untried & holds(self.fitting[0], self.known)
        cases = np.flatnonzero(inside)
        doubts = sum((~holds(each, self.known)[cases]).astype(int) for each in self.fitting)
        chosen = [*cases[np.argsort(-doubts, kind="stable")[:count]]]
        for each in self.fitting[0]:
            values = self.known[each.quantity][:, cases]
            room = np.minimum(values - each.lowest, each.highest - values).max(axis=0)
            chosen += [*cases[np.argsort(room, kind="stable")[:count]]]
        chosen += [*cases[:: -(1 + len(cases) // (2 * count))]]
        for modes in (self.known[name][0] for name in OPTIONS if name in self.known):
            for mode in np.setdiff1d(modes[cases], [*modes[self._dead], *modes[chosen]]):
                chosen.append(cases[modes[cases] == mode][-1])
        return list(dict.fromkeys(map(int, chosen)))


def _fit(known: Quantities, dead: Rows, alive: Rows, needed: Collection[str]) -> list[Conditions]:
    """The shortest sets of conditions that hold in every dead case and in no other, best first.

    The first condition is on a `needed` quantity, since some bound fits any few cases by chance.
    """
    if not len(alive):
        return [()]
    candidates = [each for name, values in known.items() for each in _hulls(name, values[:, dead])]
    survivors = {name: values[:, alive] for name, values in known.items()}
    admits = np.array([holds([each], survivors) for each in candidates])
    chosen: Conditions = ()
    left: Mask = np.ones(len(alive), bool)
    idle = np.array([bool(needed) and each.quantity not in needed for each in candidates])
    for _ in range(_MOST_CONDITIONS * (not idle.all())):
        counts = np.where(idle & (not chosen), len(alive) + 1, (admits & left).sum(axis=1))
        if not counts.min():
            last = (candidates[index] for index in np.flatnonzero(counts == 0))
            # A narrow window fits a few deaths by chance more often than one bound does.
            return sorted((_widened((*chosen, each), survivors) for each in last), key=pins_a_value)
        chosen, left = (*chosen, candidates[counts.argmin()]), left & admits[counts.argmin()]
    return []


def _hulls(name: str, values: NDArray[np.int64]) -> list[Condition]:
    """The tightest conditions on a quantity that each of these cases meets."""
    low, high = int(values.max(axis=0).min()), int(values.min(axis=0).max())
    if name in CHOICES:
        return [Condition(name, low, high)] if name != WRITTEN or low == high >= 0 else []
    one_sided = [Condition(name, high=high), Condition(name, low=low)]
    return [*one_sided, Condition(name, low, high)] if low <= high else one_sided


def _widened(conditions: Conditions, survivors: Quantities) -> Conditions:
    """Each bound moves out to the nearest case that survived, so the run meets no more deaths."""
    wide = list(conditions)
    for index, each in enumerate(conditions):
        if each.quantity not in CHOICES:
            others = holds((*wide[:index], *wide[index + 1 :]), survivors)
            values = survivors[each.quantity][:, others]
            below, above = values[values < each.lowest], values[values > each.highest]
            low = int(below.max()) + 1 if len(below) else None
            high = int(above.min()) - 1 if len(above) else None
            wide[index] = Condition(each.quantity, low, high)
    return tuple(each for each in wide if (each.low, each.high) != (None, None))
