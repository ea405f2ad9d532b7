"""Order cases so that the first show the most faults, and drop those that show nothing more."""

import heapq
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gtefuzz.fuzzer.corpus.faults import Fault
from gtefuzz.models.batch import Batch

_EVEN_TURNS = 20  # in which each command has a case, whatever its worth
_FIRST_OF_A_KIND, _ANOTHER = 0.5, 0.01  # gains: a second case of a kind seldom shows more


class Ranked(NamedTuple):
    cases: Batch
    gains: NDArray[np.float64]  # the weight of the faults that each is the first to show


def best_first(cases: Batch, faults: Sequence[Fault]) -> Ranked:
    """A greedy cover. Gains only fall, so a stale one is a bound, and few need working out anew."""
    weights = np.array([each.weight for each in faults])
    owners = np.concatenate([each.cases for each in faults])
    shown = np.repeat(np.arange(len(faults)), [len(each.cases) for each in faults])
    ends = np.cumsum(np.bincount(owners, minlength=len(cases)))
    by_case = np.split(shown[np.argsort(owners, kind="stable")], ends[:-1])
    heap, chosen, gains = [(-np.inf, case) for case in range(len(cases))], [], []
    while heap:
        _, case = heapq.heappop(heap)
        gain = weights[by_case[case]].sum()
        if gain and heap and -gain > heap[0][0]:
            heapq.heappush(heap, (-gain, case))
        elif gain:
            weights[by_case[case]] = 0
            chosen.append(case)
            gains.append(gain)
    return Ranked(cases[np.array(chosen)], np.array(gains))


def in_turn(kinds: Iterable[Batch]) -> Ranked:
    """For cases that were each made for a fault: one of each kind, and then the others."""
    batches = list(kinds)
    gains = np.concatenate([[_FIRST_OF_A_KIND] + [_ANOTHER] * (len(e) - 1) for e in batches])
    order = np.lexsort((np.random.default_rng(0).random(len(gains)), -gains))
    return Ranked(Batch.join(batches)[order], gains[order])


def merged(even: Sequence[Ranked], rest: Ranked) -> Batch:
    """The `even` take turns at first, so that the shortest run tries them all."""
    turns = [np.minimum(np.arange(len(each.gains)), _EVEN_TURNS) for each in even]
    turn = np.concatenate([*turns, np.full(len(rest.gains), _EVEN_TURNS)])
    gain = np.concatenate([each.gains for each in (*even, rest)]) * (turn == _EVEN_TURNS)
    chance = np.random.default_rng(0).random(len(turn))
    return Batch.join([each.cases for each in (*even, rest)])[np.lexsort((chance, -gain, turn))]
