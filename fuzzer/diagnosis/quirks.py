"""Find the smallest set of quirks under which the reference behaves as the target does."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from gtefuzz.fuzzer.oracle import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import VIA_MASK
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Mask, Rows, Words, anywhere
from gtefuzz.models.quirks import QUIRKS, clashes

Quirks = frozenset[str]

_REMEMBERED = 6
# Another bug may spoil a few of the cases in which a quirk matters, but no more.
_SUPPORT = 0.9


@dataclass
class _Cases:
    """With the registers that the target ended them with."""

    cases: Batch
    actual: Words
    compared: Mask
    edits: Causes  # which the target has whatever its quirks
    _recent: dict[Quirks, Words] = field(default_factory=dict)
    _costs: dict[Quirks, Rows] = field(default_factory=dict)

    def wrong_bits(self, quirks: Quirks) -> Words:
        wrong = self._recent.pop(quirks, None)
        if wrong is None:
            wrong = run_batch(self.cases, model_with(quirks | self.edits)).registers ^ self.actual
            wrong[~self.compared] = 0
        self._recent = dict([*self._recent.items(), (quirks, wrong)][-_REMEMBERED:])
        return wrong

    def costs(self, quirks: Quirks) -> Rows:
        """How wrong each case is: a point a register, but a point a bit for FLAG."""
        if quirks not in self._costs:
            wrong = self.wrong_bits(quirks)
            flags = np.bitwise_count(wrong[reg.FLAG])
            self._costs[quirks] = np.count_nonzero(wrong[: reg.FLAG], axis=0) + flags
        return self._costs[quirks]

    def verdicts(self, name: str, quirks: Quirks) -> "Verdicts":
        """What each case says about one of the quirks."""
        with_it, without = self.wrong_bits(quirks), self.wrong_bits(quirks - {name})
        changed = with_it ^ without
        changed[: reg.FLAG] = -(changed[: reg.FLAG] != 0).astype(np.uint32)
        matters = anywhere(changed)
        agrees, refutes = (matters & ~anywhere(wrong & changed) for wrong in (with_it, without))
        return Verdicts(matters, agrees, refutes, np.bitwise_or.reduce(changed, axis=1))

    def is_noise(self, verdicts: "Verdicts", quirks: Quirks) -> bool:
        """Whether the target gets these bits wrong anyway, so that agreeing with it is luck."""
        actions = self.cases.last_actions()
        alike = np.isin(actions, actions[verdicts.matters]) & ~verdicts.matters
        wrong = self.wrong_bits(quirks)[:, alike] & verdicts.bits[:, np.newaxis]
        telling = anywhere((self.actual[:, alike] & verdicts.bits[:, np.newaxis]) | wrong)
        return bool(anywhere(wrong).sum() > telling.sum() / 2)


@dataclass(frozen=True)
class Verdicts:
    matters: Mask
    agrees: Mask
    refutes: Mask
    bits: Words  # of each register, those that the quirk can change

    @property
    def support(self) -> float:
        return float((self.agrees.sum() - self.refutes.sum()) / max(1, self.matters.sum()))


def find_quirks(all_seen: Comparison, wrong: Comparison, candidates: Collection[str]) -> Quirks:
    """Those that the target has, given some cases that it gets wrong with `wrong.causes`.

    No quirk in the answer is needless, and no case contradicts one.
    """
    start, edits = wrong.causes.intersection(QUIRKS), wrong.causes.difference(QUIRKS)
    # The CPU's bugs must not count against a cause in the arithmetic.
    plain = all_seen[~anywhere(all_seen.cases.ops & VIA_MASK)]
    evidence, sample = (
        _Cases(each.cases.trimmed(), each.actual.registers, each.compared, edits)
        for each in (plain, wrong)
    )
    grown = _grow(evidence, sample, candidates, start)
    chosen = start if grown == start else _prune(evidence, grown)
    # A quirk that was pruned may have kept out one that it clashes with.
    if blocked := [n for n in candidates if n not in grown and clashes(n, grown - chosen)]:
        chosen = _prune(evidence, _grow(evidence, sample, blocked, chosen))
    return chosen


def _prune(evidence: _Cases, chosen: Quirks) -> Quirks:
    while True:
        doubts = {}
        for name in sorted(chosen):
            verdicts = evidence.verdicts(name, chosen)
            if verdicts.matters.any() and (
                verdicts.refutes.any()
                or verdicts.support < _SUPPORT
                or evidence.is_noise(verdicts, chosen)
            ):
                doubts[name] = verdicts.support
        if not doubts:
            return chosen
        # A wrong quirk can make a right one look doubtful, so the worse half goes first.
        chosen -= set(sorted(doubts, key=doubts.__getitem__)[: (len(doubts) + 1) // 2])


def _grow(evidence: _Cases, sample: _Cases, candidates: Collection[str], chosen: Quirks) -> Quirks:
    """Add quirks while they explain more. Each is screened on the sample, then tried on all."""

    def joined(name: str) -> Quirks:
        return chosen - clashes(name, chosen) | {name}

    def gain(name: str, cases: _Cases) -> int:
        return int(cases.costs(chosen).sum() - cases.costs(joined(name)).sum())

    def helps(name: str, cases: _Cases) -> bool:
        return gain(name, cases) > 0 and cases.verdicts(name, joined(name)).support > 0

    before = None
    while chosen != before and sample.costs(chosen).any():
        before = chosen
        for name in sorted({*candidates} - chosen, key=lambda name: (-gain(name, sample), name)):
            if helps(name, sample) and helps(name, evidence):
                chosen = joined(name)
                break
    return chosen
