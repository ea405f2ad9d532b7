"""Minimise a case of one bug, apart from the target's other bugs, and confirm it alone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from gtefuzz.fuzzer import clock
from gtefuzz.fuzzer.oracle import NO_CAUSES, Comparison, Oracle
from gtefuzz.fuzzer.triage import findings
from gtefuzz.fuzzer.triage.basis import basis_of
from gtefuzz.fuzzer.triage.bugs import Bugs
from gtefuzz.fuzzer.triage.cpu_symptoms import CPU_SYMPTOMS, what_happened
from gtefuzz.fuzzer.triage.findings import Confirmed
from gtefuzz.fuzzer.triage.group import Group
from gtefuzz.fuzzer.triage.localise import OUTPUTS, localise
from gtefuzz.fuzzer.triage.minimise import Test, complexity, minimise
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, Case, command_names
from gtefuzz.models.causes import Causes
from gtefuzz.models.lanes import Mask, anywhere
from gtefuzz.models.registers import NAMES

_MINIMISING_SECONDS, _WITH_RESTARTS_SECONDS = 20.0, 4.0
_STARTS, _SHORT_ENOUGH, _EXAMINED = 4, 6, 256
_FIRST_CANDIDATES = 16  # on a slow target, the simplest often spare it the rest
# A flake that strikes every other time passes one of these, all but once in 256.
_TRIES_ALONE, _SECONDS_ALONE = 8, 0.5


class Apart(Enum):
    """How far a case keeps clear of the target's other bugs, the best first."""

    WHOLLY = auto()
    IN_ITS_READS = auto()  # so that it still passes once this bug is fixed
    NOT = auto()


@dataclass(frozen=True)
class Bug(ABC):
    id: str
    summary: str
    causes: Causes  # all that the target is known to have

    @abstractmethod
    def blame(self, oracle: Oracle, seen: Comparison) -> tuple[Mask, Comparison]:
        """The answers that this bug spoils, and the comparison with a GTE that has all others."""

    def spoilt(self, oracle: Oracle, seen: Comparison, apart: Apart) -> Mask:
        """The wrong answers that show this bug."""
        reference = seen.under(NO_CAUSES)
        blamed, others = self.blame(oracle, seen)
        blamed &= reference.wrong.words != 0
        untouched: Mask = others.expected.words == reference.expected.words
        if apart is Apart.WHOLLY:
            return blamed & untouched.all(axis=0) & self.is_alone(seen)
        return blamed & untouched if apart is Apart.IN_ITS_READS else blamed

    def is_alone(self, seen: Comparison) -> Mask:
        """The cases that meet no bug without a cause, other than this one."""
        return np.ones(len(seen), bool)


@dataclass(frozen=True)
class Explained(Bug):
    cause: str
    fix: str

    def blame(self, oracle: Oracle, seen: Comparison) -> tuple[Mask, Comparison]:
        others = seen.under(self.causes - {self.cause})
        return (seen.under(self.causes).wrong.words == 0) & (others.wrong.words != 0), others

    def is_alone(self, seen: Comparison) -> Mask:
        return ~seen.under(self.causes).wrong.any()


@dataclass(frozen=True)
class Unexplained(Bug):
    group: Group

    def blame(self, oracle: Oracle, seen: Comparison) -> tuple[Mask, Comparison]:
        seen = seen.under(self.causes)
        wrong = seen.wrong.words
        blamed = np.zeros(wrong.shape, bool)
        for symptom, cases in localise(oracle, seen).items():
            if symptom not in self.group.core:
                continue
            if output := OUTPUTS.get(symptom.output):
                cells = np.ix_(seen.cases.depth + np.array(output.registers), cases)
                blamed[cells] |= wrong[cells] & output.bits != 0
            else:
                blamed[:, cases] |= wrong[:, cases] != 0
        return blamed, seen


@dataclass(frozen=True)
class Unplaced(Bug):
    """A mismatch that shows only on a fresh process, or that the budget left no time to place."""

    output: str  # that it is named after
    known: Bugs

    def blame(self, oracle: Oracle, seen: Comparison) -> tuple[Mask, Comparison]:
        seen = seen.under(self.causes)
        shown = self.known.ungrouped(oracle, seen)
        if self.output in OUTPUTS:
            shown &= OUTPUTS[self.output].spoilt_in(seen.wrong.registers)
        return (seen.wrong.words != 0) & shown, seen


def confirm(oracle: Oracle, bug: Bug, showing: Comparison) -> Confirmed | None:
    """None if no case that showed the bug does so alone."""
    confirmed = _from_starts(oracle, bug, showing, showing)
    if confirmed or not oracle.lingering:
        return confirmed
    # The simplest may be wrong only by what others left behind, since they set the least.
    fullest = np.argsort(-np.count_nonzero(showing.cases.state, axis=0), kind="stable")
    confirmed = _from_starts(oracle, bug, showing, showing[fullest[: 1 + len(showing) // 2]])
    return None if oracle.runner.budget.spent else confirmed


def _from_starts(
    oracle: Oracle, bug: Bug, showing: Comparison, candidates: Comparison
) -> Confirmed | None:
    starts, apart = _best_starts(oracle, bug, candidates)
    cases = _spelt_out(oracle, bug, starts.cases, apart)
    is_steady = isinstance(bug, Explained) or any(
        _alone(oracle, bug, each, apart, tries=1) for each in cases
    )
    if not is_steady and not oracle.runner.budget.spent:
        return None

    def first_showing(cases: Sequence[Case]) -> Case | None:
        start, count = 0, _FIRST_CANDIDATES
        while start < len(cases):
            seen = oracle.compare(Batch.of(cases[start : start + count]), bug.causes, cached=True)
            if len(shown := seen.positions[anywhere(bug.spoilt(oracle, seen, apart))]):
                return cases[start + int(shown[0])]
            start, count = start + count, 8 * count
        return None

    def first_showing_alone(cases: Sequence[Case]) -> Case | None:
        return next((each for each in cases if _alone(oracle, bug, each, apart, tries=1)), None)

    # What one candidate leaves in the target may mislead the next; then each needs a restart.
    for test, seconds in (
        (first_showing, _MINIMISING_SECONDS),
        (first_showing_alone, _WITH_RESTARTS_SECONDS),
    ):
        with oracle.runner.within(min(seconds, oracle.runner.budget.deadline.left / 2)) as budget:
            original, case = _best_of(cases, test, budget.deadline)
            minimised = not budget.spent
        if result := _alone(oracle, bug, case, apart):
            seen, blamed, remark = result
            break
        if oracle.runner.budget.spent:
            seen, original, minimised = starts[:1].under(NO_CAUSES), cases[0], False
            blamed, remark = seen.wrong.words != 0, ""
            break
    else:
        return None
    cause, fix = (bug.cause, bug.fix) if isinstance(bug, Explained) else (None, "")
    summary = bug.summary
    if symptom := {f"cpu-{name}": each for name, each in CPU_SYMPTOMS.items()}.get(bug.id):
        details = what_happened(seen, bug.causes), remark
        summary, fix = " ".join(filter(None, (f"{symptom.title}.", *details))), symptom.fix
    has_command = any(step.kind == COMMAND for step in seen.cases.case(0).steps)
    commands = _commands(bug, showing, seen) if has_command else ()
    registers = anywhere(blamed[-64:].T)
    return findings.mismatch(
        seen,
        blamed,
        original,
        summary,
        id=bug.id,
        cause=cause,
        fix=fix,
        commands=commands,
        registers=_registers(bug, showing),
        basis=basis_of(oracle, cause, bug.causes, commands, registers),
        minimised=minimised,
    )


def _best_starts(oracle: Oracle, bug: Bug, showing: Comparison) -> tuple[Comparison, Apart]:
    """The simplest cases, and how far they show the bug apart from the others."""
    sizes = np.count_nonzero(showing.cases.state, axis=0) + 64 * showing.cases.lengths()
    order = np.argsort(sizes, kind="stable")
    # A spread of the rest too, in case the simplest all show another bug as well.
    order = np.concatenate([order[:_EXAMINED], order[_EXAMINED :: 1 + len(order) // _EXAMINED]])
    simplest = showing[order]
    for apart in Apart:
        if (shown := anywhere(bug.spoilt(oracle, simplest, apart))).any():
            return simplest[shown][:_STARTS], apart
    return simplest[:_STARTS], Apart.NOT


def _spelt_out(oracle: Oracle, bug: Bug, starts: Batch, apart: Apart) -> list[Case]:
    """Where a write goes astray, a later write of zero may be what undoes it."""
    seen = oracle.compare(Batch.of(starts.cases()), bug.causes, cached=True)
    lost = seen.positions[~anywhere(bug.spoilt(oracle, seen, apart))]
    return [starts.case(index, with_zeros=index in lost) for index in range(len(starts))]


def _best_of(starts: list[Case], test: Test, deadline: clock.Deadline) -> tuple[Case, Case]:
    """Shrinking can get stuck, so try other starts until one ends short."""
    results = []
    for start in starts:
        results.append((start, minimise(start, test, deadline)))
        if len(results[-1][1].steps) <= _SHORT_ENOUGH:
            break
    return min(results, key=lambda result: complexity(result[1].steps))


def _alone(
    oracle: Oracle, bug: Bug, case: Case, apart: Apart, tries: int = _TRIES_ALONE
) -> tuple[Comparison, Mask, str] | None:
    """If it shows the bug on each of several fresh processes: fewer, where they start slowly."""
    enough, result = clock.Deadline(_SECONDS_ALONE), None
    for _ in range(tries):
        if oracle.runner.budget.spent or (result and enough.passed):
            break
        seen = oracle.alone(Batch.of([case]), NO_CAUSES)
        remark = oracle.runner.target.remark
        with oracle.runner.afresh():
            blamed = bug.spoilt(oracle, seen, apart)
        if not blamed.any():
            return None
        result = seen, blamed, remark
    return result


def _registers(bug: Bug, showing: Comparison) -> tuple[str, ...]:
    """In single steps, since a later one carries a wrong value on."""
    own = {bug.cause} if isinstance(bug, Explained) else set()
    seen = showing[showing.cases.lengths() <= 1][: _EXAMINED * 16].under(bug.causes)
    changed = seen.expected ^ seen.under(bug.causes - own).expected if own else seen.wrong
    return tuple(NAMES[each] for each in np.flatnonzero(anywhere(changed.registers.T)))


def _commands(bug: Bug, showing: Comparison, smallest: Comparison) -> tuple[str, ...]:
    """In a sequence, the last command need not be the one at fault."""
    actions = {*showing.cases[showing.cases.lengths() <= 1].last_actions().tolist()}
    if isinstance(bug, Unexplained):
        actions &= {symptom.action for symptom in bug.group.absorbs}
    return command_names(actions or smallest.cases.last_actions().tolist())
