"""Many cases in arrays, one column a case."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, takewhile

import numpy as np

from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, WRITE, Case, Step, action_of, write
from gtefuzz.models.lanes import Mask, Rows, Words, columns
from gtefuzz.models.registers import STORED

_LOADS = frozenset(WRITE | each for each in STORED)


@dataclass(frozen=True, eq=False)
class Batch:
    state: Words  # 64 rows, of which the side-effect registers' are not loaded
    ops: Words  # a row a step; a shorter case ends in NOTHING
    values: Words
    continues: bool = False  # go on from the registers as they are, and ignore `state`

    @classmethod
    def of(cls, cases: Sequence[Case]) -> "Batch":
        steps = np.zeros((len(cases), max(len(case.steps) for case in cases), 2), np.uint64)
        for column, case in zip(steps, cases, strict=True):
            column.ravel()[: 2 * len(case.steps)] = list(chain.from_iterable(case.steps))
        ops, values = np.ascontiguousarray(steps.T, np.uint32)
        return cls(np.zeros((64, len(cases)), np.uint32), ops, values, cases[0].continues)

    @classmethod
    def packed(cls, cases: Sequence[Case]) -> "Batch":
        """With the plain writes that start each case as its state, which is quicker to run."""
        state, rests = np.zeros((len(cases), 64), np.uint32), []
        for row, case in zip(state, cases, strict=True):
            loads = list(takewhile(lambda step: step.op in _LOADS, case.steps))
            row[[each.register for each in loads]] = [each.value for each in loads]
            rests.append(Case(case.steps[len(loads) :]))
        return replace(cls.of(rests), state=np.ascontiguousarray(state.T))

    @classmethod
    def none(cls) -> "Batch":
        return cls.of([Case(())])[:0]

    @classmethod
    def of_commands(cls, state: Words, words: Words) -> "Batch":
        """Cases of one command each."""
        return cls(state, np.full((1, len(words)), COMMAND, np.uint32), words[np.newaxis])

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        depth = max(batch.depth for batch in batches)
        padded = [batch.padded(depth) for batch in batches]
        return cls(
            np.hstack([batch.state for batch in padded]),
            np.hstack([batch.ops for batch in padded]),
            np.hstack([batch.values for batch in padded]),
        )

    def __len__(self) -> int:
        return int(self.state.shape[1])

    def __getitem__(self, cases: slice | Rows | Mask) -> "Batch":
        state, ops, values = (columns(each, cases) for each in (self.state, self.ops, self.values))
        return Batch(state, ops, values, self.continues)

    @property
    def depth(self) -> int:
        """The number of steps that each case has room for."""
        return len(self.ops)

    def cases(self) -> list[Case]:
        return list(map(self.case, range(len(self))))

    def lengths(self) -> Rows:
        lengths: Rows = np.count_nonzero(self.ops != NOTHING, axis=0)
        return lengths

    def actions(self) -> Words:
        actions: Words = action_of(self.ops, self.values)
        return actions

    def last_actions(self) -> Words:
        """Of each case's last command, or of its last step where it has none."""
        last = np.zeros(len(self), np.uint32)
        for actions in self.actions():
            keep = (last & KIND_MASK == COMMAND) & (actions & KIND_MASK != COMMAND)
            last = np.where(keep | (actions == NOTHING), last, actions)
        return last

    def padded(self, depth: int) -> "Batch":
        if depth == self.depth:
            return self
        extra = ((0, depth - self.depth), (0, 0))
        return Batch(self.state, np.pad(self.ops, extra), np.pad(self.values, extra))

    def trimmed(self) -> "Batch":
        """Without the steps that no case uses."""
        return self.prefix(int(self.lengths().max(initial=0)))

    def prefix(self, depth: int) -> "Batch":
        return Batch(self.state, self.ops[:depth], self.values[:depth])

    def case(self, index: int, with_zeros: bool = False) -> Case:
        """One case, with its state spelt out as writes."""
        state = self.state[:, index].tolist()
        loads = [
            write(register, state[register]) for register in STORED if state[register] or with_zeros
        ]
        steps = zip(self.ops[:, index].tolist(), self.values[:, index].tolist(), strict=True)
        return Case((*loads, *(Step(op, value) for op, value in steps if op != NOTHING)))
