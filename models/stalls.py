"""How many cycles a timed command adds to the code that follows it.

The GTE runs beside the CPU. Only a read or another command waits, and only for what is left.
"""

from typing import NamedTuple

import numpy as np

from gtefuzz.models.commands import CYCLES, NUMBER_MASK
from gtefuzz.models.lanes import Words
from gtefuzz.models.ways import BRANCHES, WAITER, WRITES

WORK = 20  # the NOPs between a command and its read, via `work`
_BRANCH = 2  # with its delay slot
_ENDLESS = 0xFFFF  # all that the timer holds


class Stall(NamedTuple):
    """A console's exact count is known only for MFC2. Elsewhere, half way to the mistake passes."""

    cycles: int
    least: int
    most: int


def stall_of(op: int, word: int) -> Stall:
    whole, waiter = CYCLES.get(word & NUMBER_MASK, 0), WAITER.of(op)
    if not waiter:
        return Stall(whole, whole, whole)
    if waiter in (*WRITES, "work"):
        free = min(whole, WORK) if waiter == "work" else whole
        return Stall(whole - free, 0, whole - free + free // 2)
    left = max(0, whole - _BRANCH * (waiter in BRANCHES))
    return Stall(left, (left + 1) // 2, _ENDLESS)


def stalls_of(ops: Words, words: Words) -> Words:
    """A row for each field of a Stall."""
    stalls = list(map(stall_of, ops.tolist(), words.tolist()))
    return np.array(stalls, np.uint32).reshape(-1, len(Stall._fields)).T
