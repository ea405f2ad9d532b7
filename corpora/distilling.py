"""Reduce a trace to the distinct states in which its commands ran."""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from operator import itemgetter

import numpy as np

from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, Case
from gtefuzz.models.commands import DEFINED, NUMBER_MASK, Command
from gtefuzz.models.execution import Machine
from gtefuzz.models.observation import inputs

MAX_STATES = 100_000


@dataclass(frozen=True)
class Distilled:
    cases: Batch  # of one command each, sorted by word
    operations: int
    commands: Counter[str]


def distil(cases: Iterable[Case], most: int = MAX_STATES) -> Distilled:
    """Past `most` states, an even sample of them is kept: those with the highest hashes."""
    kept: dict[int, bytes] = {}
    hashes: list[int] = []
    operations, numbers, machine = 0, Counter[int](), Machine()
    for case in cases:
        machine = machine if case.continues else Machine()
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
                        del kept[heapq.heappop(hashes)]
            machine.step(op, value)
    rows = np.frombuffer(b"".join(kept.values()), np.uint32).reshape(-1, 65)
    batch = Batch.of_commands(rows[:, :64].T, rows[:, 64])[np.argsort(rows[:, 64], kind="stable")]
    return Distilled(batch, operations, Counter({Command(n).name: c for n, c in numbers.items()}))


@cache
def _deciding(number: int) -> "itemgetter[tuple[int, ...]]":
    """The inputs but for FIFO entries that a command only moves along."""
    moved = {reg.RGB1, reg.RGB2} if number != Command.DPCT else set()
    if number in (Command.RTPS, Command.RTPT):
        moved = set(range(reg.SXY0, reg.SZ3 + 1))
    return itemgetter(*(register for register in inputs(number) if register not in moved))
