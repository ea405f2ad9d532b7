"""Run cases on a model: a batch over columns, or one long case on plain integers."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, REGISTER_MASK, WRITE
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.lanes import Lanes, Rows, Words, signed
from gtefuzz.models.reference import Gte
from gtefuzz.models.register_file import SLOTS
from gtefuzz.models.registers import STORED
from gtefuzz.models.stalls import stall_of, stalls_of
from gtefuzz.models.ways import MEANS, VIA_TIMER

Model = type[Gte]
EVERY_CASE = slice(None)


class Columns:
    """The registers of some of a batch's cases, widened so that products do not overflow."""

    def __init__(self, slots: NDArray[np.int32], cases: slice | Rows = EVERY_CASE) -> None:
        self._slots, self._cases = slots, cases
        self._widened: dict[int, Lanes] = {}

    def __getitem__(self, register: int) -> Lanes:
        if register not in self._widened:
            self._widened[register] = self._slots[register][self._cases].astype(np.int64)
        return self._widened[register]

    def __setitem__(self, register: int, value: Lanes) -> None:
        self._slots[register][self._cases] = value
        self._widened.pop(register, None)


def load(state: Words, model: Model = Gte, registers: Iterable[int] = STORED) -> NDArray[np.int32]:
    slots = np.zeros((SLOTS, state.shape[1]), np.int32)
    gte = model(slots)
    for register in registers:
        gte.write(register, state[register].view(np.int32))
    return slots


def read_all(gte: Gte, registers: Words) -> None:
    for register, row in enumerate(registers.view(np.int32)):
        row[:] = gte.read(register)


def groups(actions: Words) -> Iterator[tuple[int, slice | Rows]]:
    """Each distinct action, with the cases that take it."""
    if not len(actions):
        return
    if (actions == actions[0]).all():
        yield int(actions[0]), EVERY_CASE
        return
    order = np.argsort(actions.astype(np.uint16), kind="stable")
    for cases in np.split(order, np.flatnonzero(np.diff(actions[order])) + 1):
        yield int(actions[cases[0]]), cases


def run_batch(batch: Batch, model: Model = Gte) -> Answers:
    answers = Answers(np.empty((batch.depth + 64, len(batch)), np.uint32))
    answers.steps[:] = 0
    slots = load(batch.state, model)
    for step, actions in enumerate(batch.actions()):
        for action, cases in groups(actions):
            gte, kind = model(Columns(slots, cases)), action & KIND_MASK
            values = batch.values[step, cases].view(np.int32).astype(np.int64)
            if kind == WRITE:
                gte.write(action & REGISTER_MASK, values)
            elif kind == COMMAND:
                gte.execute(action & NUMBER_MASK, values)
            elif kind == READ:
                answers.steps[step, cases] = gte.read(action & REGISTER_MASK)
    timed = batch.ops & MEANS.mask == VIA_TIMER
    answers.steps[timed] = stalls_of(batch.ops[timed], batch.values[timed])[0]
    read_all(model(slots), answers.registers)
    return answers


class Machine:
    """One GTE on plain integers, for steps that can only run one after another."""

    def __init__(self, model: Model = Gte, state: Iterable[int] = (0,) * 64) -> None:
        self.slots = [0] * SLOTS
        self.gte = model(self.slots)
        for register, value in enumerate(state):
            if register in STORED:
                self.gte.write(register, signed(value, 32))

    def step(self, op: int, value: int) -> int:
        """Take one step and return its answer."""
        kind = op & KIND_MASK
        if kind == WRITE:
            self.gte.write(op & REGISTER_MASK, value - (value >> 31 << 32))
        elif kind == COMMAND:
            self.gte.execute(value & NUMBER_MASK, value)
            return stall_of(op, value).cycles if op & MEANS.mask == VIA_TIMER else 0
        elif kind == READ:
            return int(self.gte.read(op & REGISTER_MASK) & 0xFFFFFFFF)
        return 0

    def registers(self) -> list[int]:
        return [self.gte.read(register) & 0xFFFFFFFF for register in range(64)]
