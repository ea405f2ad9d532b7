"""Say which cases kill a target, so that a run skips those and no others.

A trigger is some commands and some conditions. A condition bounds a quantity that the model
knows without the target: an option, a register before or after the step, or a value at a stage.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, REGISTER_MASK, action_name
from gtefuzz.models.commands import DEFINED, NUMBER_MASK, Command, option, reserved_bits
from gtefuzz.models.execution import groups, run_batch
from gtefuzz.models.lanes import Lanes, Mask, Rows, Words, only_if
from gtefuzz.models.observation import observe

TRANSFER = NOTHING  # every step that is not a command
EARLIER_COMMANDS = "the number of commands before it"
REGISTER_NUMBER = "the register's number"
OPTIONS = ("sf", "lm", "mx", "v", "cv")
_MOST_CONDITIONS = 3

# A row for each time that a step has the quantity, and a column a case.
Quantities = dict[str, NDArray[np.int64]]


@dataclass(frozen=True)
class Condition:
    quantity: str
    low: float = -math.inf
    high: float = math.inf

    @property
    def pins_a_value(self) -> bool:
        is_choice = self.quantity in (*OPTIONS, REGISTER_NUMBER)
        return not is_choice and math.isfinite(self.high - self.low)

    def holds(self, known: Quantities) -> Lanes:
        if self.quantity not in known:
            return False
        values = known[self.quantity]
        return ((values >= self.low) & (values <= self.high)).any(axis=0)

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.quantity} is {self.low}"
        if self.low == -math.inf:
            return f"{self.quantity} is at most {self.high}"
        if self.high == math.inf:
            return f"{self.quantity} is at least {self.low}"
        return f"{self.quantity} is from {self.low} to {self.high}"


Conditions = tuple[Condition, ...]


def all_hold(conditions: Conditions, known: Quantities) -> Mask:
    held = np.ones(known[EARLIER_COMMANDS].shape[1], bool)
    for condition in conditions:
        held &= condition.holds(known)
    return held


def kinds_of(actions: Words) -> Words:
    kinds: Words = only_if(actions & KIND_MASK == COMMAND, actions)
    return kinds


@dataclass(frozen=True)
class Trigger:
    kinds: frozenset[int]  # the actions of commands, or TRANSFER
    conditions: Conditions

    def covers(self, batch: Batch) -> Mask:
        batch = batch.padded(max(1, batch.depth))
        covered, earlier = np.zeros(len(batch), bool), np.zeros(len(batch), int)
        for depth, actions in enumerate(batch.actions()):
            kinds = kinds_of(actions)
            for kind in self.kinds:
                # The load is a transfer too, whatever step follows it.
                loads = depth == 0 and kind == TRANSFER
                cases = np.flatnonzero(loads | ((kinds == kind) & (actions != NOTHING)))
                if len(cases):
                    step = _step_alone(batch[cases], depth)
                    step.ops[0, kinds[cases] != kind] = NOTHING
                    known = quantities(step, kind) | {EARLIER_COMMANDS: earlier[np.newaxis, cases]}
                    covered[cases] |= all_hold(self.conditions, known)
            earlier += kinds != TRANSFER
        return covered

    def __str__(self) -> str:
        names = sorted(action_name(kind) if kind else "a transfer" for kind in self.kinds)
        steps = ", ".join(names) if len(names) <= len(Command) else "any step"
        if not any(kind & NUMBER_MASK in DEFINED for kind in self.kinds) and len(names) > 3:
            steps = f"{len(names)} undefined commands"
        conditions = " and ".join(map(str, self.conditions))
        return f"{steps} where {conditions}" if conditions else steps


def _step_alone(cases: Batch, depth: int) -> Batch:
    state = run_batch(cases.prefix(depth)).registers if depth else cases.state
    return Batch(state, cases.ops[depth : depth + 1].copy(), cases.values[depth : depth + 1])


def quantities(steps: Batch, kind: int) -> Quantities:
    """Of one-step cases, all of one kind. Those that say the most about a bug come first."""
    found: dict[str, list[Lanes]] = defaultdict(list)
    ops, values = steps.ops[0].astype(np.int64), steps.values[0].astype(np.int64)
    if kind == TRANSFER:
        found[REGISTER_NUMBER].append(np.where(ops == NOTHING, -1, ops & REGISTER_MASK))
        found["the value written"].append(values)
    else:
        for name in OPTIONS:
            found[name].append(option(values, name))
        found["the reserved bits"].append(values & reserved_bits(kind & NUMBER_MASK))
    found["the way that the CPU takes it"].append(ops >> 12)
    if kind & NUMBER_MASK in DEFINED:
        for reading in observe(kind & NUMBER_MASK, steps.state, steps.values[0]):
            rowless = re.sub(
                r"^(row \d|[RGB]\b)", "any", re.sub(r"(MAC|IR)[123]", r"\1", reading.name)
            )
            for name in {f"{reading.stage} {reading.name}".strip(): 0, reading.name: 0, rowless: 0}:
                found[f"the value at {name}"].append(reading.value + np.zeros_like(values))
    before, after = steps.state.astype(np.int64), run_batch(steps).registers.astype(np.int64)
    for register in reg.STORED:
        for field in reg.FIELDS[register]:
            old, new = field.extract(before[register]), field.extract(after[register])
            for name in {
                field.name: 0,
                re.sub(r"^(MAC|IR)[123]", r"any of \g<1>1-3", field.name): 0,
            }:
                found[name].append(old)
                found[f"{name} afterwards"].append(new)
                found[f"{name} before or after"] += [old, new]
        found[unsigned(register)] += [before[register], after[register]]
    found[EARLIER_COMMANDS].append(np.zeros_like(values))
    return {name: np.array(rows) for name, rows in found.items()}


def unsigned(register: int) -> str:
    return f"the whole of {reg.NAMES[register]}"


def by_kind(steps: Batch) -> dict[int, Batch]:
    return {kind: steps[cases] for kind, cases in groups(kinds_of(steps.actions()[0]))}


class Guess:
    """The conditions that fit what is known of a pool's cases so far.

    The pool starts with the smallest fatal case, and then the same step with no value in it.
    """

    def __init__(self, pool: Batch, kind: int) -> None:
        self.known = quantities(pool, kind)
        self._needed = {name for name, at in self.known.items() if (at[:, 0] != at[:, 1]).any()}
        self._dead = np.arange(len(pool)) == 0
        self.alive, self.untried = np.zeros(len(pool), bool), ~self._dead
        self.strays = 0  # deaths that belong to another bug
        self._fitting: list[Conditions] | None = None

    @property
    def fitting(self) -> list[Conditions]:
        if self._fitting is None:
            dead, alive = np.flatnonzero(self._dead), np.flatnonzero(self.alive)
            self._fitting = fit(self.known, dead, alive, self._needed)
        return self._fitting

    def note_survivors(self, cases: Rows) -> None:
        self.alive[cases], self.untried[cases] = True, False
        if np.size(cases):
            self._fitting = None

    def note_death(self, case: int) -> None:
        """One that no guess as short can take in is a stray."""
        before = self.fitting
        self._dead[case], self.untried[case], self._fitting = True, False, None
        if not self.fitting or len(self.fitting[0]) > max([2, *map(len, before[:1])]):
            self._dead[case], self._fitting = False, before
            self.strays += 1


def fit(known: Quantities, dead: Rows, alive: Rows, needed: Collection[str]) -> list[Conditions]:
    """The shortest sets of conditions that hold in every dead case and in no other, best first.

    The first condition is on a `needed` quantity, since some bound fits any few cases by chance.
    """
    if not len(alive):
        return [()]
    candidates = [each for name, values in known.items() for each in _hulls(name, values[:, dead])]
    survivors = {name: values[:, alive] for name, values in known.items()}
    admits = np.array([each.holds(survivors) for each in candidates])
    chosen: Conditions = ()
    left = np.ones(len(alive), bool)
    idle = np.array([bool(needed) and each.quantity not in needed for each in candidates])
    if idle.all():
        return []
    for _ in range(_MOST_CONDITIONS):
        counts = np.where(idle & (not chosen), len(alive) + 1, (admits & left).sum(axis=1))
        if not counts.min():
            last = (candidates[index] for index in np.flatnonzero(counts == 0))
            fitting = (_widened((*chosen, each), survivors) for each in last)
            # A narrow window fits a few deaths by chance more often than one bound does.
            return sorted(fitting, key=lambda some: some[-1].pins_a_value if some else False)
        chosen, left = (*chosen, candidates[counts.argmin()]), left & admits[counts.argmin()]
    return []


def _hulls(name: str, values: NDArray[np.int64]) -> list[Condition]:
    """The tightest conditions on a quantity that each of these cases meets."""
    low, high = int(values.max(axis=0).min()), int(values.min(axis=0).max())
    if name in (*OPTIONS, REGISTER_NUMBER):
        return [Condition(name, low, high)] if low == high or name in OPTIONS else []
    one_sided = [Condition(name, high=high), Condition(name, low=low)]
    return [*one_sided, Condition(name, low, high)] if low <= high else one_sided


def _widened(conditions: Conditions, survivors: Quantities) -> Conditions:
    """Each bound moves out to the nearest case that survived, so the run meets no more deaths."""
    wide = list(conditions)
    for index, each in enumerate(conditions):
        if each.quantity not in (*OPTIONS, REGISTER_NUMBER):
            others = all_hold((*wide[:index], *wide[index + 1 :]), survivors)
            values = survivors[each.quantity][:, others]
            below, above = values[values < each.low], values[values > each.high]
            low = int(below.max()) + 1 if len(below) else -math.inf
            wide[index] = replace(
                each, low=low, high=int(above.min()) - 1 if len(above) else math.inf
            )
    return tuple(each for each in wide if (each.low, each.high) != (-math.inf, math.inf))
