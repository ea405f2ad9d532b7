"""Take a mismatch, crash or hang that no known bug accounts for, and make a finding of it.

All of it works within the runner's budget: a question that the budget does not reach gets no
answer, and a finding is then reported as it was seen.
"""

from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from gtefuzz.corpora import edge_corpus
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.generation.variations import under_commands, variations
from gtefuzz.fuzzer.oracle import Comparison, Oracle
from gtefuzz.fuzzer.runner import Death
from gtefuzz.fuzzer.triage import crashes, findings, flakes
from gtefuzz.fuzzer.triage.bugs import Bugs, symptom_of
from gtefuzz.fuzzer.triage.confirm import Bug, Explained, Unexplained, Unplaced, confirm
from gtefuzz.fuzzer.triage.crashes import Crash
from gtefuzz.fuzzer.triage.diagnose import Evidence, diagnose
from gtefuzz.fuzzer.triage.findings import Confirmed
from gtefuzz.fuzzer.triage.flakes import Flake
from gtefuzz.fuzzer.triage.group import Group, group_symptoms
from gtefuzz.fuzzer.triage.localise import Symptom, localise, wrong_again
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, VIA_MASK, action_name
from gtefuzz.models.lanes import anywhere
from gtefuzz.models.quirks import QUIRKS

_SECONDS = 60  # for one problem, on a target so slow that it uses them
_SHARE_A_QUESTION = 0.08  # of those, for each batch of evidence
_VARIATIONS, _SPREAD = 2048, 64
_CRASHES_A_COMMAND = 2  # any more that die alike are taken for one bug whose trigger eludes us


@dataclass(frozen=True)
class Problem:
    """A mismatch, or else a death."""

    mismatch: Comparison | None = None
    history: tuple[Batch, ...] = ()  # what its process had been sent, up to the mismatch
    death: Death | None = None
    of_against: bool = False


@dataclass
class Triaged:
    bugs: Bugs
    found: dict[str, Confirmed] = field(default_factory=dict)
    withdrawn: list[str] = field(default_factory=list)  # the ids that a better finding replaces
    culprits: set[str] = field(default_factory=set)  # the ids of the bugs in the problem itself


def triage(oracle: Oracle, bugs: Bugs, problem: Problem, deadline: Deadline) -> Triaged:
    session = Session(oracle, bugs)
    with oracle.runner.within(min(deadline.left, _SECONDS)):
        if problem.death:
            session.result.culprits = session.take_death(problem.death, problem.of_against)
        elif problem.mismatch:
            session.result.culprits = session.take_mismatch(problem.mismatch, problem.history)
    return session.result


class Session:
    def __init__(self, oracle: Oracle, bugs: Bugs) -> None:
        self._oracle, self.result = oracle, Triaged(bugs)
        self._rng = np.random.default_rng(0)
        oracle.skips = lambda batch: self.bugs.skips(batch)

    @property
    def bugs(self) -> Bugs:
        return self.result.bugs

    def _learn(self, **changes: object) -> None:
        self.result.bugs = replace(self.bugs, **changes)  # type: ignore[arg-type]

    # Crashes and hangs

    def take_death(self, death: Death, of_against: bool) -> set[str]:
        runner = self._oracle.runners[of_against]
        known = [
            each
            for each in self.bugs.crashes
            if each.of_against == of_against and each.is_like(death)
        ]
        smallest = crashes.smallest_fatal(runner, death) if death.alone else None
        if not smallest:
            if of_against:
                return set()
            return {(self.bugs.flake_behind(death) or self._take_flaky_death(death)).id}
        case, again, minimised = smallest
        crash = Crash("", again, case, crashes.trigger_of_shape(case), minimised, of_against)
        if same := crashes.same_bug(crash, known, _CRASHES_A_COMMAND):
            crash = same.widened(case, death.cases)
        else:
            trigger = crashes.find_trigger(runner, case, again, self.bugs.commands)
            crash = replace(crash, trigger=trigger)
            crash = replace(crash, id=self._id_of(crash))
            if not of_against:
                self.result.found[crash.id] = findings.crash(crash, death.cases.case(0))
        self._learn(crashes=(*(each for each in self.bugs.crashes if each is not same), crash))
        return set() if of_against else {crash.id}

    def _id_of(self, crash: Crash) -> str:
        """That of an earlier finding whose case has this trigger, or else one that is free."""
        kind, taken = crash.death.kind, {each.id for each in self.bugs.crashes}
        for earlier in self.bugs.earlier:
            is_open = earlier.kind == kind and earlier.status != "fixed" and earlier.id not in taken
            if is_open and crash.trigger.covers(Batch.of(earlier.cases())).any():
                return earlier.id
        taken |= {each.id for each in self.bugs.earlier if each.status != "fixed"}
        step = action_name(crash.case.steps[-1].action if crash.case.steps else 0)
        name = f"{kind}-{step.lower().replace(' ', '-')}"
        names = (name if number == 1 else f"{name}-{number}" for number in count(1))
        return next(each for each in names if each not in taken)

    # Flakes

    def _take_flaky_death(self, death: Death) -> Flake:
        def repeats(cases: Batch) -> bool:
            with self._oracle.runner.hurried():
                return bool(self._oracle.runner.ask(cases).death)

        flake, is_new = self._identify(death.cases, death.kind)
        if is_new:
            history = Batch.join([*death.before, death.cases]).cases()
            kept, when = flakes.with_history(self._oracle, history, repeats)
            self.result.found[flake.id] = findings.flaky_death(flake, death, history, kept, when)
        return flake

    def _take_flaky_mismatch(self, seen: Comparison, before: tuple[Batch, ...]) -> Flake:
        def repeats(cases: Batch) -> bool:
            return len(cases) - 1 in self._oracle.compare(cases, seen.causes).mismatches.positions

        flake, is_new = self._identify(seen.cases, flakes.first_output(seen.wrong.registers[:, 0]))
        if is_new:
            history = Batch.join(before).cases()
            kept, when = flakes.with_history(self._oracle, history, repeats)
            self.result.found[flake.id] = findings.flaky_mismatch(flake, seen, history, kept, when)
        return flake

    def _identify(self, cases: Batch, output: str) -> tuple[Flake, bool]:
        bugs = self.bugs
        flake = flakes.identify(self._oracle, bugs.causes, bugs.commands, cases, output)
        old = (
            each.id for each in bugs.earlier if each.kind == "flaky" and flake.is_old_entry(each)
        )
        flake = replace(flake, id=next(old, flake.id))
        self._learn(flakes=(*bugs.flakes, flake))
        return flake, flake.id not in {each.id for each in bugs.flakes}

    # Mismatches

    def take_mismatch(self, seen: Comparison, history: tuple[Batch, ...]) -> set[str]:
        if wrong_again(self._oracle, seen).all():
            self._learn(evidence=(*self.bugs.evidence, seen.cases.case(0)))
            if not self._oracle.runner.budget.spent:
                self._explain(seen)
        left = seen.under(self.bugs.causes).mismatches
        shown, new = self.bugs.sort(self._oracle, left)
        if not new.any():
            behind = self.bugs.behind(seen, seen.cases)
            return {name for name, _, _ in shown} | {name for name, _ in behind}
        group, *_ = self._groups({symptom_of(left, 0)})
        if self._confirm(Unplaced(group.id, f"{group.title}.", self.bugs.causes), left):
            self._learn(groups=(*self.bugs.groups, group))
            return {group.id}
        known = (flake for flake in self.bugs.flakes if flake.could_spoil(left).all())
        return {(next(known, None) or self._take_flaky_mismatch(left, history)).id}

    def _ask(self, cases: Batch) -> Comparison:
        """As many of the cases as a share of the time allows, without those that flake."""
        runner = self._oracle.runner
        seconds = _SHARE_A_QUESTION * min(_SECONDS, 2 * runner.budget.deadline.left)
        while True:
            with runner.within(seconds):
                outcome = self._oracle.run(cases, self.bugs.causes, cached=True)
            before = self.bugs
            if outcome.death and outcome.death.alone:
                self.take_death(outcome.death, outcome.of_against)
            if self.bugs.crashes == before.crashes:
                break
        seen = outcome.comparison
        steady = ~seen.wrong.any()
        with runner.within(seconds):
            steady[~steady] = wrong_again(self._oracle, seen.mismatches)
        return seen[steady]

    def _explain(self, seen: Comparison) -> None:
        """The evidence is the edge corpus, which no seed changes, and cases near what was seen."""
        earlier = Batch.of([*self.bugs.examples.values(), *self.bugs.evidence])
        near = [variations(seen.cases, _VARIATIONS, self._rng), self._elsewhere(seen.cases)]
        evidence = seen
        for cases in (earlier, *near, edge_corpus.load().cases):
            evidence += self._ask(cases)
        if not self._oracle.against:
            evidence = self._diagnose(evidence)
        evidence += self._ask(self._elsewhere(_rarest(evidence.mismatches)))
        self._withdraw_explained(evidence)
        for cause in sorted(self.bugs.causes - self.bugs.examples.keys()):
            mattering = (
                evidence.expected ^ evidence.under(evidence.causes - {cause}).expected
            ).any()
            bug = Explained(cause, QUIRKS[cause].mistake, self.bugs.causes)
            if not self._confirm(bug, evidence[mattering]):
                self._learn(causes=self.bugs.causes - {cause})
                evidence = evidence.under(self.bugs.causes)
        self._group(evidence.mismatches)

    def _elsewhere(self, cases: Batch) -> Batch:
        return under_commands(cases, self.bugs.commands)

    def _diagnose(self, evidence: Comparison) -> Comparison:
        def causes_of(seen: Comparison, start: frozenset[str]) -> frozenset[str]:
            # The CPU's bugs must not count against a cause in the arithmetic.
            seen = seen[~anywhere(seen.cases.ops & VIA_MASK)]
            return diagnose(
                Evidence(seen.cases, seen.actual.registers, seen.compared), QUIRKS, start
            )

        causes = causes_of(evidence, self.bugs.causes)
        for cause in sorted(causes - self.bugs.causes):
            differing = evidence.under(causes).expected ^ evidence.under(causes - {cause}).expected
            fresh = self._ask(variations(evidence.cases[differing.any()], _VARIATIONS, self._rng))
            evidence += fresh
            if not len(fresh):
                causes -= {cause}
            elif len(fresh.under(causes).mismatches):
                causes = causes_of(evidence, causes)
        self._learn(causes=causes)
        return evidence.under(causes)

    def _withdraw_explained(self, evidence: Comparison) -> None:
        """Only for a cause that a case refuted, or a group whose own case a cause now explains."""
        examples, groups = dict(self.bugs.examples), {each.id: each for each in self.bugs.groups}
        for name, case in self.bugs.examples.items():
            if name in groups:
                seen = self._oracle.compare(Batch.of([case]), evidence.causes, cached=True)
                gone = len(seen) and not len(seen.mismatches)
            else:
                gone = name not in evidence.causes
            if gone:
                self.result.withdrawn.append(name)
                del examples[name]
        self._learn(examples=examples, groups=tuple(groups[n] for n in groups if n in examples))

    def _group(self, mismatches: Comparison) -> None:
        with self._oracle.runner.within(self._oracle.runner.budget.deadline.left / 4):
            shown = localise(self._oracle, mismatches)
        for group in self._groups({each for each in shown if not self.bugs.group_of(each)}):
            cases = np.concatenate([shown[each] for each in sorted(group.core & shown.keys())])
            bug = Unexplained(group.id, f"{group.title}.", self.bugs.causes, group)
            if self._confirm(bug, mismatches[cases]):
                self._learn(groups=(*self.bugs.groups, group))

    def _groups(self, symptoms: set[Symptom]) -> list[Group]:
        tested = {COMMAND | command for command in self.bugs.commands}
        for crash in self.bugs.crashes:
            tested -= set() if crash.trigger.conditions else crash.trigger.kinds
        return group_symptoms(symptoms, tested, {each.id for each in self.bugs.earlier})

    def _confirm(self, bug: Bug, showing: Comparison) -> bool:
        if bug.id in self.bugs.examples:
            return True
        if confirmed := confirm(self._oracle, bug, showing):
            self.result.found[bug.id] = confirmed
            case = confirmed.finding.cases()[0]
            self._learn(examples={**self.bugs.examples, bug.id: case})
        return bool(confirmed)


def _rarest(mismatches: Comparison) -> Batch:
    """A case for each of the rarest sets of wrong registers, which other commands may share."""
    patterns = np.packbits(mismatches.wrong.registers != 0, axis=0)
    _, firsts, counts = np.unique(patterns, axis=1, return_index=True, return_counts=True)
    return mismatches.cases[firsts[np.argsort(counts, kind="stable")[:_SPREAD]]]
