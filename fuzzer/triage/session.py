"""Take a mismatch, crash or hang that no known bug accounts for, and make a finding of it.

All of it works within the runner's budget: a question that the budget does not reach gets no
answer, and a finding is then reported as it was seen.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from msgspec import structs

from gtefuzz.corpora import edge_corpus
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.diagnosis.diagnose import diagnose
from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.generation.probes import probes, single_steps
from gtefuzz.fuzzer.generation.variations import under_commands, under_modes, variations
from gtefuzz.fuzzer.oracle import Comparison, Oracle
from gtefuzz.fuzzer.runner import Death
from gtefuzz.fuzzer.triage import crashes, findings, flakes, naming
from gtefuzz.fuzzer.triage.asking_again import flaked, steadied
from gtefuzz.fuzzer.triage.bugs import Bugs, symptom_of
from gtefuzz.fuzzer.triage.circumstances import circumstances
from gtefuzz.fuzzer.triage.confirm import Bug, Explained, Unexplained, Unplaced, confirm
from gtefuzz.fuzzer.triage.crashes import Crash
from gtefuzz.fuzzer.triage.findings import Confirmed
from gtefuzz.fuzzer.triage.flakes import Flake
from gtefuzz.fuzzer.triage.group import Group, group_symptoms, may_be_one_bug, with_companions
from gtefuzz.fuzzer.triage.leftovers import lingering_in, scrubber
from gtefuzz.fuzzer.triage.localise import Symptom, Symptoms, localise
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, NOTHING, WRITE, action_name
from gtefuzz.models.causes import model_with
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.edits.sentences import tell
from gtefuzz.models.lanes import Mask

_SECONDS = 120  # for one problem, on a target so slow or so wrong that it uses them
_SHARE_A_QUESTION, _SHARE_TO_DIAGNOSE = 0.03, 0.6  # of those
_VARIATIONS, _SPREAD, _PROBES, _PROBES_A_WRITE = 1024, 64, 192, 12
_KINSHIP = 0.02  # near a hidden effect of a bug, its own symptom is at least this common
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
    folded: list[tuple[str, str]] = field(default_factory=list)  # a finding, and a symptom's id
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
        bugs.prepare(oracle)

    @property
    def bugs(self) -> Bugs:
        return self.result.bugs

    def _learn(self, **changes: object) -> None:
        self.result.bugs = replace(self.bugs, **changes)  # type: ignore[arg-type]
        self.bugs.prepare(self._oracle)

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
        return naming.free_id(f"{kind}-{step.lower().replace(' ', '-')}", taken)

    # Flakes

    def _take_flaky_death(self, death: Death) -> Flake:
        def repeats(cases: Batch) -> bool:
            with self._oracle.runner.hurried(death):
                return bool(self._oracle.runner.ask(cases).death)

        flake, is_new = self._identify(death.cases, death.kind)
        if is_new:
            history = Batch.join([*death.before, death.cases]).cases()
            kept, when = flakes.with_history(self._oracle, history, repeats)
            self.result.found[flake.id] = findings.flaky_death(flake, death, history, kept, when)
        return flake

    def _take_flaky_mismatch(self, seen: Comparison, before: tuple[Batch, ...]) -> Flake:
        def repeats(cases: Batch) -> bool:
            again = self._oracle.compare(cases, seen.causes)
            last, spoilt = again[again.positions == len(cases) - 1].wrong, seen.wrong
            return bool(
                last.registers[spoilt.registers[:, 0] != 0].any()
                or (last.steps.any() and spoilt.steps.any())
            )

        flake, is_new = self._identify(seen.cases, flakes.first_output(seen.wrong.registers[:, 0]))
        if is_new:
            history = Batch.join(before).cases()
            kept, when = flakes.with_history(self._oracle, history, repeats)
            self.result.found[flake.id] = findings.flaky_mismatch(flake, seen, history, kept, when)
        return flake

    def _identify(self, cases: Batch, output: str) -> tuple[Flake, bool]:
        bugs = self.bugs
        flake = flakes.identify(self._oracle, bugs.causes, bugs.commands, cases, output)
        old = (each.id for each in bugs.earlier if each.kind == "flaky" and flake.is_entry(each))
        flake = replace(flake, id=next(old, flake.id))
        self._learn(flakes=(*bugs.flakes, flake))
        return flake, flake.id not in {each.id for each in bugs.flakes}

    # Mismatches

    def take_mismatch(self, seen: Comparison, history: tuple[Batch, ...]) -> set[str]:
        if not self.bugs.scrub and (leak := scrubber(self._oracle.runner, self.bugs.skips)):
            self._learn(scrub=leak[0])
            again = self._oracle.compare(Batch.join([seen.cases, leak[1]]), seen.causes)
            if len(again) and not len(again.mismatches):
                return set()
            seen = again.mismatches[:1] or seen
        steady = steadied(self._oracle, seen)
        if self.bugs.ungrouped(self._oracle, steady).any():
            self._learn(evidence=Batch.join([self.bugs.evidence, seen.cases.trimmed()]))
            if not self._oracle.runner.budget.spent:
                self._explain(steady)
        left = seen.under(self.bugs.causes).mismatches
        shown, new = self.bugs.sort(self._oracle, left)
        if not self.bugs.ungrouped(self._oracle, left[new]).any():
            behind = self.bugs.behind(seen, seen.cases)
            return {name for name, _, _ in shown} | {name for name, _ in behind}
        group, *_ = self._groups({symptom := symptom_of(left, 0)})
        # It was answered, so a trigger that has since grown over it must not make it seem a flake.
        if self.bugs.skips(left.cases).any():
            self._oracle.skips = self.bugs.unwanted
        bug = Unplaced(group.id, f"{group.title}.", self.bugs.causes, symptom.output, self.bugs)
        if self._confirm(bug, left):
            self._learn(groups=(*self.bugs.groups, group))
            return {group.id}
        left = flaked(left, steady.under(self.bugs.causes)).mismatches or left
        known = (flake for flake in self.bugs.flakes if flake.could_spoil(left).all())
        return {(next(known, None) or self._take_flaky_mismatch(left, history)).id}

    def _ask(self, cases: Batch) -> Comparison:
        """As many of the cases as a share of the time allows, without those that flake."""
        runner = self._oracle.runner
        seconds = _SHARE_A_QUESTION * min(_SECONDS, 4 * runner.budget.deadline.left)
        while True:
            with runner.within(seconds):
                outcome = self._oracle.run(cases, self.bugs.causes, cached=True)
            before = self.bugs
            if outcome.death and outcome.death.alone:
                self.take_death(outcome.death, outcome.of_against)
            if self.bugs.crashes == before.crashes:
                break
        with runner.within(seconds):
            steady = steadied(self._oracle, outcome.comparison)
        if steady is not outcome.comparison:
            self._learn(wavers=True)
        return steady[steady.wrong.any() == outcome.comparison.wrong.any()]

    def _explain(self, seen: Comparison) -> None:
        evidence, even = self._gather(seen)
        if not self._oracle.against:
            self._diagnose(evidence, seen)
        if len(left := evidence.all_under(self.bugs.causes).mismatches):
            evidence.ask(self._elsewhere(rare := _rarest(left)))
            evidence.ask(under_modes(rare))
        self._withdraw_explained()
        for cause in sorted(self.bugs.causes - self.bugs.ids.keys()):
            self._report_cause(cause, evidence, even)
        if self.bugs.wavers:
            transfers = evidence.under(self.bugs.causes, NOTHING).mismatches
            self._learn(lingering=self.bugs.lingering | lingering_in(self._oracle, transfers))
        self._group(evidence.all_under(self.bugs.causes).mismatches, even)

    def _gather(self, seen: Comparison) -> tuple[Evidence, Comparison]:
        """Cases near what was seen, an even spread, and the edge corpus, which no seed changes."""
        earlier = self.bugs.evidence
        evidence, model = Evidence(seen, self._ask), model_with(self.bugs.causes)
        evidence.ask(earlier)
        steps = evidence.ask(single_steps(earlier[::-1], model)).mismatches
        start = steps.cases[:1] if len(steps) else seen.cases
        evidence.ask(variations(start, _VARIATIONS, self._rng))
        writes = (WRITE | register for register in reg.SIDE_EFFECTS)
        actions = [NOTHING, *writes, *(COMMAND | each for each in self.bugs.commands)]
        even = evidence.ask(probes(actions, _PROBES, self._rng))
        evidence.ask(self._elsewhere(start))
        evidence.ask(probes((WRITE | each for each in reg.STORED), _PROBES_A_WRITE, self._rng))
        evidence.ask(edge_corpus.load().cases)
        return evidence, even

    def _elsewhere(self, cases: Batch) -> Batch:
        return under_commands(cases, self.bugs.commands)

    def _diagnose(self, evidence: Evidence, seen: Comparison) -> None:
        # Where an earlier search gave up, only a mismatch of a new kind is worth another.
        hopeless = self.bugs.diagnosis.hopeless - {*seen.cases.actions().ravel().tolist()}
        known = replace(self.bugs.diagnosis, hopeless=hopeless)
        deadline = Deadline(self._oracle.runner.budget.deadline.left * _SHARE_TO_DIAGNOSE)
        accepted = naming.accepted_in(self.bugs.earlier)
        self._learn(diagnosis=diagnose(evidence, known, accepted, deadline, self._rng))

    def _withdraw_explained(self) -> None:
        """Only for a cause that a case refuted, or a group whose own case a cause now explains."""
        bugs = self.bugs
        ids = {cause: name for cause, name in bugs.ids.items() if cause in bugs.causes}
        kept, groups = {*ids.values()}, []
        for group in (each for each in bugs.groups if each.id in bugs.examples):
            cases = Batch.of([bugs.examples[group.id]])
            seen = self._oracle.compare(cases, bugs.causes, cached=True)
            if not len(seen) or len(seen.mismatches):
                kept.add(group.id)
                groups.append(group)
        self.result.withdrawn += bugs.examples.keys() - kept
        groups += (each for each in bugs.groups if each.id not in bugs.examples)
        examples = {name: bugs.examples[name] for name in bugs.examples if name in kept}
        self._learn(ids=ids, examples=examples, groups=tuple(groups))

    def _report_cause(self, cause: str, evidence: Evidence, even: Comparison) -> None:
        bugs, without = self.bugs, self.bugs.causes - {cause}
        earlier = naming.open_mismatches(bugs.earlier)
        explained = (each.id for each in earlier if naming.explains(cause, bugs.causes, each))
        taken = {*bugs.examples, *(each.id for each in earlier)}
        free = naming.free_id(naming.id_of_cause(cause), taken)
        name = next((each for each in explained if each not in bugs.examples), free)
        seen = evidence.all_under(bugs.causes)
        showing = seen[(seen.expected ^ evidence.all_under(without).expected).any()]
        alone = showing.cases[showing.cases.lengths() <= 1]
        mistake, fix = tell(cause, bugs.causes, {*alone.last_actions().tolist()})
        impact = (even.under(bugs.causes).expected ^ even.under(without).expected).any()
        details = {"impact": _share(impact), "rivals": bugs.diagnosis.rivals.get(cause, ())}
        if self._confirm(Explained(name, mistake, bugs.causes, cause, fix), showing, **details):
            self._learn(ids={**bugs.ids, cause: name})
        else:
            self._learn(diagnosis=replace(bugs.diagnosis, causes=without))

    def _group(self, mismatches: Comparison, even: Comparison) -> None:
        with self._oracle.runner.within(self._oracle.runner.budget.deadline.left / 4):
            shown = localise(self._oracle, mismatches)
        wrong = even.under(self.bugs.causes)
        while groups := self._groups({each for each in shown if not self.bugs.group_of(each)}):
            group = with_companions(groups[0], shown, mismatches)
            group = self._without_strangers(group, shown, mismatches)
            cases = np.concatenate([shown[each] for each in sorted(group.core & shown.keys())])
            shown = {each: cases for each, cases in shown.items() if each not in group.absorbs}
            if self._fold(group, mismatches.cases[cases]):
                continue
            summary = f"{group.title}.{circumstances(mismatches[cases])}"
            alike = np.isin(wrong.cases.last_actions(), [each.action for each in group.core])
            bug = Unexplained(group.id, summary, self.bugs.causes, group)
            if self._confirm(bug, mismatches[cases], impact=_share(alike & wrong.wrong.any())):
                self._learn(groups=(*self.bugs.groups, group))

    def _fold(self, group: Group, cases: Batch) -> bool:
        """Into a finding of the same commands, or one whose symptom is common near these cases.

        One that a baseline accepts takes only what it took then, so that it hides no new bug.
        """
        earlier = {each.id: each.also for each in naming.open_mismatches(self.bugs.earlier)}
        for host in (each for each in self.bugs.groups if may_be_one_bug(each, group)):
            if group.id in earlier or group.id not in earlier.get(host.id, [group.id]):
                continue
            commands = sorted({each.action & NUMBER_MASK for each in host.core})
            if host.id not in earlier and {e.action & NUMBER_MASK for e in group.core} != {
                *commands
            }:
                near = variations(
                    under_commands(cases[:_SPREAD], commands) or cases, 512, self._rng
                )
                nearby = localise(self._oracle, self._ask(near).mismatches)
                if sum(len(nearby.get(each, ())) for each in host.core) < _KINSHIP * len(near):
                    continue
            wider = replace(host, absorbs=host.absorbs | group.absorbs)
            self._learn(groups=tuple(wider if each is host else each for each in self.bugs.groups))
            self.result.folded.append((host.id, group.id))
            return True
        return False

    def _without_strangers(self, group: Group, shown: Symptoms, mismatches: Comparison) -> Group:
        """An accepted bug keeps another output only if it shows in the cases round that one's."""
        if group.id not in {each.id for each in self.bugs.earlier if each.status == "known"}:
            return group
        own = {each.output for each in group.core}
        for output in sorted({each.output for each in group.absorbs & shown.keys()} - own):
            symptoms = [each for each in group.absorbs & shown.keys() if each.output == output]
            cases = mismatches.cases[np.concatenate([shown[each] for each in sorted(symptoms)])]
            near = self._ask(variations(cases, _VARIATIONS // 2, self._rng)).mismatches
            nearby = localise(self._oracle, near)
            counts = [sum(len(nearby.get(s, ())) for s in some) for some in (group.core, symptoms)]
            if counts[0] < _KINSHIP * counts[1]:
                kept = frozenset(each for each in group.absorbs if each.output != output)
                group = replace(group, absorbs=kept)
        return group

    def _groups(self, symptoms: set[Symptom]) -> list[Group]:
        tested = {COMMAND | command for command in self.bugs.commands}
        for crash in self.bugs.crashes:
            tested -= set() if crash.trigger.conditions else crash.trigger.kinds
        bugs = self.bugs
        # An earlier finding that now has a cause no longer stands for a symptom.
        taken = {*bugs.ids.values()} | {
            each.id
            for each in naming.open_mismatches(bugs.earlier)
            if any(naming.explains(cause, bugs.causes, each) for cause in bugs.causes)
        }
        groups = group_symptoms(symptoms, tested, {each.id for each in bugs.earlier} - taken)
        return [replace(group, id=naming.free_id(group.id, taken)) for group in groups]

    def _confirm(self, bug: Bug, showing: Comparison, **details: object) -> bool:
        if bug.id in self.bugs.examples:
            return True
        if confirmed := confirm(self._oracle, bug, showing):
            finding = structs.replace(confirmed.finding, **details)
            self.result.found[bug.id] = replace(confirmed, finding=finding)
            case = confirmed.finding.cases()[0]
            self._learn(examples={**self.bugs.examples, bug.id: case})
        return bool(confirmed)


def _share(cases: Mask) -> float:
    return round(float(cases.sum()) / max(1, len(cases)), 4)


def _rarest(mismatches: Comparison) -> Batch:
    """The shortest case for each of the rarest sets of wrong registers."""
    mismatches = mismatches[np.argsort(mismatches.cases.lengths(), kind="stable")]
    patterns = np.packbits(mismatches.wrong.registers != 0, axis=0)
    _, firsts, counts = np.unique(patterns, axis=1, return_index=True, return_counts=True)
    return mismatches.cases[firsts[np.argsort(counts, kind="stable")[:_SPREAD]]]
