"""Reduce a trace to the distinct states in which its commands ran."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gtefuzz.adapters.sequential import Sequential
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.commands import NUMBER_MASK, Command
from gtefuzz.models.lanes import Words
from gtefuzz.models.observation import inputs
from gtefuzz.models.stretches import Stretch

MAX_STATES = 100_000  # so that a trace of any length needs only tens of megabytes
_OPERATIONS_KEPT = 1 << 16  # a few frames show what sequences a program runs
_STATE = np.dtype([("hash", "u8"), ("first", "u8"), ("uses", "u8"), ("words", "u4", 65)])


@dataclass(frozen=True)
class Distilled:
    cases: Batch  # of one command each, sorted by word
    operations: int
    commands: Counter[str]
    uses: NDArray[np.float64]  # the commands that each case stands for
    undefined: int  # commands, which are left out
    is_sample: bool
    has_frames: bool
    start: list[Stretch]


def distil(stretches: Iterable[Stretch], most: int = MAX_STATES) -> Distilled:
    """Past `most` states, an even sample of them is kept: those with the lowest hashes."""
    sample, start, numbers = _Sample(most), [], np.zeros(64, np.int64)
    operations, undefined, has_frames, gte = 0, 0, False, Sequential()
    for stretch in stretches:
        gte = gte if stretch.continues else Sequential()
        start += [stretch] * (operations < _OPERATIONS_KEPT)
        operations, has_frames = operations + len(stretch), has_frames or bool(stretch.frames.any())
        states = gte.watch(stretch.ops, stretch.values, after=False)[1]
        commands = stretch.are(COMMAND)
        rows = np.column_stack([states, stretch.values[commands]])[~stretch.undefined()[commands]]
        sample.add(rows)
        undefined += len(states) - len(rows)
        numbers += np.bincount(rows[:, 64] & NUMBER_MASK, minlength=64)
    kept = sample.merged()
    kept = kept[np.lexsort([kept["first"], kept["words"][:, 64]])]
    words = np.ascontiguousarray(kept["words"].T)
    uses = kept["uses"] * (numbers.sum() / (kept["uses"].sum() or 1))
    counts = Counter({each.name: int(numbers[each]) for each in Command if numbers[each]})
    is_sample = bool(kept["uses"].sum() < numbers.sum())
    cases = Batch.of_commands(words[:64], words[64])
    return Distilled(cases, operations, counts, uses, undefined, is_sample, has_frames, start)


class _Sample:
    def __init__(self, most: int) -> None:
        self._most, self._seen, self._unmerged = most, 0, 0
        self._parts = [np.zeros(0, _STATE)]  # of which the first is sorted, and has each state once
        self._hashes = np.zeros(0, np.uint64)  # of that

    def add(self, rows: Words) -> None:
        hashes = np.einsum("ij,ij->i", _weights()[rows[:, 64] & NUMBER_MASK], rows)
        hashes = (hashes ^ hashes >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        places = np.searchsorted(self._hashes, hashes)
        is_kept = places < len(self._hashes)
        has_room = is_kept | (len(self._hashes) < self._most)
        is_kept[is_kept] = self._hashes[places[is_kept]] == hashes[is_kept]
        np.add.at(self._parts[0]["uses"], places[is_kept], np.uint64(1))
        new = np.flatnonzero(has_room & ~is_kept)
        part = np.ones(len(new), _STATE)
        part["hash"], part["first"], part["words"] = hashes[new], self._seen + new, rows[new]
        self._parts += [part] * bool(len(part))
        self._seen, self._unmerged = self._seen + len(rows), self._unmerged + len(new)
        if self._unmerged > self._most // 4:
            self.merged()

    def merged(self) -> NDArray[np.void]:
        states = np.concatenate(self._parts)
        hashes, firsts, places = np.unique(states["hash"], return_index=True, return_inverse=True)
        kept: NDArray[np.void] = states[firsts[: self._most]]
        kept["uses"] = np.bincount(places, states["uses"])[: self._most]
        self._parts, self._hashes, self._unmerged = [kept], hashes[: self._most], 0
        return kept


@cache
def _weights() -> NDArray[np.uint64]:
    """For each command, of its inputs and its word; but not of FIFO entries that it only moves."""
    odd = np.random.default_rng(0).integers(1 << 64, size=65, dtype=np.uint64) | np.uint64(1)
    weights = np.zeros((64, 65), np.uint64)
    for number in Command:
        moved = {reg.RGB1, reg.RGB2} if number != Command.DPCT else set()
        if number in (Command.RTPS, Command.RTPT):
            moved = set(range(reg.SXY0, reg.SZ3 + 1))
        deciding = [64, *(each for each in inputs(number) if each not in moved)]
        weights[number, deciding] = odd[deciding]
    return weights
