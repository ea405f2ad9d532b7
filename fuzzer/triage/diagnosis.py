"""Find the smallest set of quirks under which the reference behaves as the target does."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Mask, Rows, Words, anywhere
from gtefuzz.models.quirks import model_with, rivals

Quirks = frozenset[str]

_SAMPLE = 1024
# Another bug may spoil a few of the cases in which a quirk matters, but no more.
_SUPPORT = 0.9


@dataclass
class Evidence:
    """Cases, and the registers that the target ended them with."""

    cases: Batch
    actual: Words
    compared: Mask
    _costs: dict[Quirks, Rows] = field(default_factory=dict)

    def __getitem__(self, cases: Rows) -> "Evidence":
        return Evidence(self.cases[cases].trimmed(), self.actual[:, cases], self.compared)

    def wrong_bits(self, quirks: Quirks) -> Words:
        wrong = run_batch(self.cases, model_with(quirks))[-64:] ^ self.actual
        wrong[~self.compared] = 0
        return wrong

    def costs(self, quirks: Quirks) -> Rows:
        """How wrong each case is: a point a register, but a point a bit for FLAG."""
        if quirks not in self._costs:
            wrong = self.wrong_bits(quirks)
            flags = np.bitwise_count(wrong[reg.FLAG])
            self._costs[quirks] = np.count_nonzero(wrong[: reg.FLAG], axis=0) + flags
        return self._costs[quirks]

    def verdicts(self, name: str, quirks: Quirks) -> tuple[Mask, Mask, Mask]:
        """The cases in which one of the quirks matters, and those that speak for and against it."""
        with_it, without = self.wrong_bits(quirks), self.wrong_bits(quirks - {name})
        changed = with_it ^ without
        changed[: reg.FLAG] = np.where(changed[: reg.FLAG], np.uint32(0xFFFFFFFF), np.uint32(0))
        matters = anywhere(changed)
        agrees, refutes = (matters & ~anywhere(wrong & changed) for wrong in (with_it, without))
        return matters, agrees, refutes


def diagnose(evidence: Evidence, candidates: Iterable[str], start: Quirks = frozenset()) -> Quirks:
    """No quirk in the answer is needless, and no case contradicts one."""
    untried, chosen = list(candidates), start
    while True:
        chosen = _grow(evidence, untried, chosen)
        doubtful = sorted(chosen, key=lambda name: (_support(evidence, name, chosen), name))
        if not doubtful or _support(evidence, doubtful[0], chosen) >= _SUPPORT:
            return chosen
        chosen -= {doubtful[0]}
        untried = [name for name in untried if name != doubtful[0]]


def _support(evidence: Evidence, name: str, quirks: Quirks) -> float:
    if not evidence.costs(quirks).any():
        return float(evidence.costs(quirks - {name}).any())
    matters, agrees, refutes = evidence.verdicts(name, quirks)
    return float(agrees.sum() / max(1, matters.sum())) * (not refutes.any()) - float(refutes.mean())


def _grow(evidence: Evidence, candidates: list[str], chosen: Quirks) -> Quirks:
    """Add quirks while they explain more. Each is screened on a sample, then tried on all."""

    def joined(name: str) -> Quirks:
        return chosen - rivals(name, chosen) | {name}

    # Cases of one step are quick to run and explain the most, so sequences wait.
    short = evidence.cases.lengths() <= 1
    for pool in (short, ~short):
        before = None
        while chosen != before and (wrong := pool & (evidence.costs(chosen) > 0)).any():
            before = chosen
            sample = evidence[_varied(evidence, chosen, np.flatnonzero(wrong))]
            gains = {
                name: np.maximum(sample.costs(chosen) - sample.costs(joined(name)), 0).sum()
                for name in candidates
                if name not in chosen
            }
            for name in sorted(filter(gains.__getitem__, gains), key=lambda name: -gains[name]):
                better = (sample.costs(joined(name)) < sample.costs(chosen)).any()
                if better and evidence.costs(joined(name)).sum() < evidence.costs(chosen).sum():
                    chosen = joined(name)
    return chosen


def _varied(evidence: Evidence, quirks: Quirks, cases: Rows) -> Rows:
    """A sample that takes from each pattern of wrong registers in turn, so rare ones are in it."""
    some = evidence[cases]
    patterns = np.vstack(
        [some.cases.last_actions(), np.packbits(some.wrong_bits(quirks) != 0, axis=0)]
    )
    _, kinds = np.unique(patterns, axis=1, return_inverse=True)
    order = np.argsort(kinds.ravel(), kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(kinds.ravel()[order], kinds.ravel()[order])
    return cases[order[np.argsort(ranks, kind="stable")[:_SAMPLE]]]
