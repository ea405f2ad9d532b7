"""Look for causes, test each on cases that the search never saw, and keep those that hold."""

from dataclasses import dataclass, field, replace
from itertools import filterfalse

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.diagnosis.candidates import Idea, idea_of
from gtefuzz.fuzzer.diagnosis.evidence import Effect, Evidence, effect_between, is_complete
from gtefuzz.fuzzer.diagnosis.merging import Merging
from gtefuzz.fuzzer.diagnosis.mistakes import tried_in
from gtefuzz.fuzzer.diagnosis.peeling import peel
from gtefuzz.fuzzer.diagnosis.rivals import rivals_of_edits, rivals_of_quirk
from gtefuzz.fuzzer.diagnosis.theory import Theory
from gtefuzz.fuzzer.generation.probes import probes, single_steps
from gtefuzz.fuzzer.generation.variations import variations
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import KIND_MASK, WRITE
from gtefuzz.models.causes import Causes, model_with, parts_of, reach_of
from gtefuzz.models.edits.decoding import Route
from gtefuzz.models.edits.edit import Edit
from gtefuzz.models.edits.scoped_quirk import ScopedQuirk
from gtefuzz.models.execution import run_batch
from gtefuzz.models.quirks import QUIRKS

_ROUNDS = 4
_NEAR, _FAR = 1024, 1536  # the fresh cases that a cause is tested on
_MISSED_SHARE = 0.1  # of the cases where a cause matters, which another bug may spoil


@dataclass(frozen=True)
class Diagnosis:
    causes: Causes = frozenset()
    rivals: dict[str, tuple[str, ...]] = field(default_factory=dict)  # that behave the same
    hopeless: frozenset[int] = frozenset()  # the actions in which no edit was found


@dataclass(frozen=True)
class Accepted:
    """What a baseline says of the target."""

    causes: Causes = frozenset()  # they are tested like others, but nothing is merged into them
    has_unnamed_bug: bool = False  # then what a cause leaves wrong may well be that one's


def diagnose(
    evidence: Evidence, known: Diagnosis, accepted: Accepted, deadline: Deadline, rng: Generator
) -> Diagnosis:
    doctor = _Doctor(evidence, known, accepted, deadline, rng)
    for _ in range(_ROUNDS):
        doctor.search()
        doctor.test()
        if not doctor.open_actions() or deadline.passed:
            break
    doctor.drop_unproven()
    found = doctor.diagnosis()
    if accepted.causes and not accepted.has_unnamed_bug and found.hopeless - known.hopeless:
        # An accepted mistake that has grown worse is still partly right, and so in the way.
        others = replace(known, causes=known.causes - accepted.causes)
        afresh = diagnose(evidence, others, Accepted(), deadline, rng)
        return afresh if afresh.hopeless < found.hopeless else found
    return found


def _is_named(cause: str) -> bool:
    return all(isinstance(each, ScopedQuirk) for each in parts_of(cause))


class _Doctor:
    def __init__(
        self,
        evidence: Evidence,
        known: Diagnosis,
        accepted: Accepted,
        deadline: Deadline,
        rng: Generator,
    ) -> None:
        self._evidence, self._known, self._accepted = evidence, known, accepted.causes
        self._has_unnamed_bug = accepted.has_unnamed_bug
        self._deadline, self._rng = deadline, rng
        self.causes, self._tested = known.causes | accepted.causes, set(known.causes)
        self._hopeless, self._ties = set(known.hopeless), dict[Idea, list[Edit]]()

    def open_actions(self) -> set[int]:
        tried = (each for each in self._evidence.actions if each not in self._hopeless)
        return {each for each in tried if self._evidence.cost(self.causes, [each])}

    def search(self) -> None:
        settled = self.causes & self._accepted
        settled -= set(filter(self._is_refuted, settled))
        found = self.causes - self._accepted
        theory = Theory(self._evidence, settled, self._hopeless, self._rng, ties=self._ties)
        theory.start_from([part for cause in sorted(found) for part in parts_of(cause)])
        began = set(theory.parts)
        peel(theory, self._has_unnamed_bug, self._deadline)
        if theory.parts != began:
            found = Merging(self._evidence, settled, theory.parts).causes(self._ties)
        self.causes = settled | found

    def _effects(self, cause: str) -> dict[int, Effect]:
        """In each action where it matters."""
        parts, without = parts_of(cause), self.causes - {cause}
        actions = {action for part in parts for action in tried_in(self.causes, part)}
        tried = (each for each in self._evidence.actions if each in actions)
        effects = {each: self._evidence.effect(without, self.causes, each) for each in tried}
        return {action: effect for action, effect in effects.items() if effect.matters.any()}

    def _is_refuted(self, cause: str) -> bool:
        effects = self._effects(cause).values()
        counts = [(int(each.refutes.sum()), int(each.matters.sum())) for each in effects]
        refuting, matters = map(sum, zip((0, 0), *counts, strict=True))
        in_one = any(some > 2 + 2 * _MISSED_SHARE * of for some, of in counts)
        return in_one or bool(refuting > _MISSED_SHARE * matters)

    def test(self) -> None:
        for cause in sorted(self.causes - self._tested):
            seen = self._evidence.ask(self._fresh_cases(cause)).under(self.causes)
            if effect_between(seen.under(self.causes - {cause}), seen).matters.any():
                self._tested.add(cause)
            wrong = seen.mismatches
            if len(sequences := wrong.cases[wrong.cases.lengths() > 1][:64]):
                self._evidence.ask(single_steps(sequences, model_with(self.causes)))

    def _fresh_cases(self, cause: str) -> Batch:
        """Those in which it matters come first, for a target too slow to answer all."""
        without, seen = self.causes - {cause}, self._evidence.all_under(self.causes)
        showing = seen.cases[(seen.expected ^ self._evidence.all_under(without).expected).any()]
        simple = showing[showing.lengths() <= 1]
        showing = simple if len(simple) else showing
        actions = sorted(set(showing.last_actions().tolist()))
        # A write that goes astray is undone by the later writes of a whole state.
        edits = (each for each in parts_of(cause) if isinstance(each, Edit))
        reach = (action for edit in edits for action in reach_of(self.causes, edit))
        actions = sorted({*actions, *(each for each in reach if each & KIND_MASK == WRITE)})
        far = probes(actions, _FAR // max(1, len(actions)), self._rng)
        pool = Batch.join([variations(showing, _NEAR, self._rng).trimmed(), far])
        matters = (
            run_batch(pool, model_with(self.causes)) ^ run_batch(pool, model_with(without))
        ).any()
        order = self._rng.permutation(len(pool))
        return pool[order[np.argsort(~matters[order], kind="stable")]]

    def drop_unproven(self) -> None:
        """Dropping one cause may leave another with cases that contradict it."""
        self.causes &= self._tested
        while failing := next(filterfalse(self._holds, sorted(self.causes)), None):
            self.causes -= {failing}
        if self.causes != self._known.causes:
            self._hopeless |= {
                a for a in self._evidence.actions if self._evidence.cost(self.causes, [a])
            }

    def _holds(self, cause: str) -> bool:
        if self._is_refuted(cause):
            return False
        is_routed = all(isinstance(each, Route) for each in parts_of(cause))
        if is_routed or cause in self._accepted | self._known.causes:
            return True
        if self._breaks_sound_cases(cause):
            return False
        effects = list(self._effects(cause).values())
        if cause in QUIRKS and (not effects or any(each.fits for each in effects)):
            return True
        return is_complete(effects, self._has_unnamed_bug)

    def _breaks_sound_cases(self, cause: str) -> bool:
        """Whether the target gives the console's whole answer where this cause says otherwise."""
        wrong = self._evidence.all_under(self.causes).mismatches
        sound = wrong[~wrong.under(frozenset()).wrong.any()]
        return len(sound.under(self.causes - {cause}).mismatches) < len(sound)

    def diagnosis(self) -> Diagnosis:
        rivals = {each: self._known.rivals.get(each, ()) for each in self.causes}
        for cause in self.causes - self._known.causes:
            parts = parts_of(cause)
            if len(parts) == 1 and isinstance(parts[0], Edit):
                ties = self._ties.get(idea_of(parts[0]), [])
                rivals[cause] = rivals_of_edits(self._evidence, self.causes, cause, ties)
            elif _is_named(cause) and not self._deadline.passed:
                actions = list(self._effects(cause))
                rivals[cause] = rivals_of_quirk(
                    self._evidence, self.causes, cause, actions, self._rng
                )
        return Diagnosis(self.causes, rivals, frozenset(self._hopeless))
