"""Reduce a trace to the distinct states in which its commands ran."""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, Case
from gtefuzz.models.commands import DEFINED, NUMBER_MASK, Command
from gtefuzz.models.execution import Machine
from gtefuzz.models.observation import inputs

# So that a trace of any length needs only tens of megabytes: a state is 260 bytes.
MAX_STATES, _OPERATIONS_KEPT = 100_000, 200_000


@dataclass(frozen=True)
class Distilled:
    cases: Batch  # of one command each, sorted by word
    operations: int
    commands: Counter[str]
    uses: NDArray[np.float64]  # the commands that each case stands for
    start: list[Case]  # the trace's first pieces


def distil(cases: Iterable[Case], most: int = MAX_STATES) -> Distilled:
    """Past `most` states, an even sample of them is kept: those with the highest hashes."""
    kept: dict[int, bytes] = {}
    hashes: list[int] = []
    uses, start = Counter[int](), []
    operations, numbers, machine = 0, Counter[int](), Machine()
    for case in cases:
        machine = machine if case.continues else Machine()
        start += [case] * (operations < _OPERATIONS_KEPT)
        operations += len(case.steps)
        slots = machine.slots
        for op, value in case.steps:
            if op & KIND_MASK == COMMAND and value & NUMBER_MASK in DEFINED:
                numbers[value & NUMBER_MASK] += 1
                key = hash((value, _deciding(value & NUMBER_MASK)(slots)))
                if key not in kept and (len(hashes) < most or key > hashes[0]):
                    kept[key] = np.array([*slots[:64], value], np.int32).tobytes()
                    heapq.heappush(hashes, key)
                    if len(hashes) > most:
                        del kept[dropped := heapq.heappop(hashes)], uses[dropped]
                if key in kept:
                    uses[key] += 1
            machine.step(op, value)
    rows = np.frombuffer(b"".join(kept.values()), np.uint32).reshape(-1, 65)
    order = np.argsort(rows[:, 64], kind="stable")
    batch = Batch.of_commands(rows[:, :64].T, rows[:, 64])[order]
    weights = np.array([uses[key] for key in kept])[order] * numbers.total() / (uses.total() or 1)
    commands = Counter({Command(number).name: count for number, count in numbers.items()})
    return Distilled(batch, operations, commands, weights, start)


@cache
def _deciding(number: int) -> "itemgetter[tuple[int, ...]]":
    """The inputs but for FIFO entries that a command only moves along."""
    moved = {reg.RGB1, reg.RGB2} if number != Command.DPCT else set()
    if number in (Command.RTPS, Command.RTPT):
        moved = set(range(reg.SXY0, reg.SZ3 + 1))
    return itemgetter(*(register for register in inputs(number) if register not in moved))
