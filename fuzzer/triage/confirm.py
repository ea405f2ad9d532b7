"""Turn a lead, a breakdown or a stray divergence into a finding, on fresh target processes."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gtefuzz.adapters.target import TargetDied
from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.records import Difference, Finding
from gtefuzz.fuzzer.bench import Bench, Breakdown
from gtefuzz.fuzzer.triage.basis import basis_of
from gtefuzz.fuzzer.triage.grouping import action_name
from gtefuzz.fuzzer.triage.leads import Lead, Sighting
from gtefuzz.fuzzer.triage.minimise import Test, complexity, minimise
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, Case, Step, answer_name, read
from gtefuzz.models.execution import Machine
from gtefuzz.models.lanes import Mask, Words, anywhere
from gtefuzz.models.quirks import QUIRKS

MINIMISING_SECONDS = 20.0
DYING_SECONDS = 4.0  # every candidate that succeeds costs a restart
_SHORT_ENOUGH = 6
_HANG_WHILE_MINIMISING = 0.25
_HISTORY_KEPT = 32


@dataclass(frozen=True)
class Confirmed:
    finding: Finding
    original: str
    action: int = 0  # the step to stop sending, after a crash or a hang


def confirm_lead(bench: Bench, lead: Lead) -> Confirmed:
    def spoilt(cases: Sequence[Case]) -> Mask:
        batch = Batch.of(cases)
        try:
            return lead.bug.spoilt(bench, batch, bench.target.run(batch), lead.alone)
        except (TargetDied, Breakdown):
            return np.zeros((batch.depth + 64, len(batch)), bool)

    def first_in_batch(cases: Sequence[Case]) -> Case | None:
        showing = np.flatnonzero(anywhere(spoilt(cases)))
        return cases[showing[0]] if len(showing) else None

    def shows_alone(case: Case) -> bool:
        bench.restart()
        return bool(spoilt([case]).any())

    starts = [lead.cases.case(index) for index in range(len(lead.cases))]
    original, case = _best_of(starts, first_in_batch)
    if not shows_alone(case):
        # What one candidate left behind in the target misled the next.
        repeating = next(filter(shows_alone, starts), None)
        if repeating is None:
            return confirm_flaky(bench, lead.sighting)
        original = repeating
        case = minimise(original, _one_by_one(shows_alone, DYING_SECONDS), DYING_SECONDS)
        bench.restart()
    batch = Batch.of([case])
    actual = bench.ask(batch)
    blamed = lead.bug.spoilt(bench, batch, actual, lead.alone)
    if not blamed.any():
        return confirm_flaky(bench, lead.sighting)
    checked, differences = with_reads(case, actual, bench.expected(batch), blamed)
    cause = lead.bug.cause
    finding = Finding(
        id=lead.bug.id,
        kind="mismatch",
        cause=cause,
        summary=lead.bug.title,
        fix=QUIRKS[cause].fix if cause else "",
        commands=command_names(lead.actions)
        if batch.last_actions()[0] & KIND_MASK == COMMAND
        else (),
        case=format_cases([checked], describe(lead.bug.title, differences)),
        differences=differences,
        basis=basis_of(bench, lead, int(batch.last_actions()[0])),
    )
    return Confirmed(finding, format_cases([_with_right_reads(original)]))


def command_names(actions: frozenset[int]) -> tuple[str, ...]:
    return tuple(sorted(action_name(each) for each in actions if each & KIND_MASK == COMMAND))


def _best_of(starts: list[Case], test: Test) -> tuple[Case, Case]:
    """Shrinking can get stuck, so try other starts until one ends short."""
    deadline, results = time.monotonic() + MINIMISING_SECONDS, []
    for start in starts:
        results.append((start, minimise(start, test, deadline - time.monotonic())))
        if len(results[-1][1].steps) <= _SHORT_ENOUGH:
            break
    return min(results, key=lambda result: complexity(result[1].steps))


def _one_by_one(holds: Callable[[Case], bool], seconds: float) -> Test:
    deadline = time.monotonic() + seconds
    return lambda cases: next((c for c in cases if time.monotonic() < deadline and holds(c)), None)


def with_reads(
    case: Case, actual: Words, expected: Words, wrong: Mask
) -> tuple[Case, tuple[Difference, ...]]:
    """The case with the right value in each of its reads, and a read of each wrong register.

    The arrays are answers to that case alone.
    """
    right, gave = expected[:, 0].tolist(), actual[:, 0].tolist()
    steps = [*case.steps, *(read(register, 0) for register in range(64))]
    rows = [*range(len(case.steps)), *range(-64, 0)]
    kept, differences = [], []
    for row, step in zip(rows, steps, strict=True):
        if wrong[row, 0]:
            differences.append(Difference(answer_name(step.op), right[row], gave[row]))
        if row >= 0 or wrong[row, 0]:
            kept.append(Step(step.op, right[row]) if step.kind == READ else step)
    return Case(tuple(kept)), tuple(differences)


def describe(title: str, differences: Sequence[Difference]) -> str:
    gave = ", ".join(f"{each.name} {each.actual:#010x}" for each in differences[:8])
    return f"{title}\nThe target gave {gave}."


def confirm_flaky(bench: Bench, sighting: Sighting) -> Confirmed:
    last = sighting.cases[-1:]
    expected = bench.expected(last)
    wrong = bench.wrong_bits(last, sighting.actual, expected) != 0
    # As a case, the state comes first as writes, which have no rows in the answers.
    case = last.case(0)
    loads = ((len(case.steps) - int(last.lengths()[0]), 0), (0, 0))
    actual, expected, wrong = (np.pad(each, loads) for each in (sighting.actual, expected, wrong))
    checked, differences = with_reads(case, actual, expected, wrong)

    def repeats(cases: list[Case]) -> bool:
        batch = Batch.of(cases)
        try:
            actual = bench.target.run(batch)[:, -1:]
        except TargetDied:
            return False
        return bool(bench.wrong_bits(batch[-1:], actual, bench.expected(batch[-1:])).any())

    cases, when = _with_history(bench, sighting.cases, repeats)
    names = ", ".join(each.name for each in differences[:4])
    summary = f"Wrong {names or 'answers'}, {when}."
    finding = Finding(
        id="flaky-mismatch",
        kind="flaky",
        summary=summary,
        fix="Look for state that outlives a load of all registers, or is never initialised.",
        commands=command_names(frozenset(last.last_actions().tolist())),
        case=format_cases([*cases[:-1], checked], describe(summary, differences)),
        differences=differences,
    )
    return Confirmed(finding, _as_found(sighting.cases))


def _with_right_reads(case: Case) -> Case:
    """A generated read has no value of its own."""
    machine = Machine()
    answered = [(step, machine.step(*step)) for step in case.steps]
    return Case(
        tuple(Step(step.op, value) if step.kind == READ else step for step, value in answered)
    )


def _cases_of(batch: Batch) -> list[Case]:
    cases = map(batch.case, range(len(batch)))
    return [_with_right_reads(case) if case.has_reads else case for case in cases]


def _as_found(batch: Batch) -> str:
    return format_cases(_cases_of(batch))


def _with_history(
    bench: Bench, batch: Batch, repeats: Callable[[list[Case]], bool]
) -> tuple[list[Case], str]:
    """The last case, after as few of those before it as make it repeat on a fresh process."""
    cases = _cases_of(batch)
    deadline = time.monotonic() + MINIMISING_SECONDS

    def repeats_afresh(some: list[Case]) -> bool:
        bench.restart()
        return time.monotonic() < deadline and repeats(some)

    if not repeats_afresh(cases):
        return cases[-_HISTORY_KEPT:], "which did not happen again"
    length = 2
    while length < len(cases) and not repeats_afresh(cases[-length:]):
        length *= 2
    return cases[-length:], "but only after other cases"


def confirm_breakdown(bench: Bench, breakdown: Breakdown) -> Confirmed:
    kind, death = breakdown.death.kind, breakdown.death

    def dies(*cases: Case) -> bool:
        nonlocal death
        try:
            bench.target.run(Batch.of(cases))
        except TargetDied as again:
            death = again if again.kind == kind else death
            return again.kind == kind
        return False

    original = breakdown.cases.case(len(breakdown.cases) - 1)
    case = _minimise_death(bench, original, dies) if breakdown.repeats else None
    if case is None:
        cases, when = _with_history(bench, breakdown.cases, lambda cases: dies(*cases))
        summary = f"The target {breakdown.death.how}, {when}."
        text = format_cases(cases, summary)
        finding = Finding(
            id=f"flaky-{kind}", kind="flaky", summary=summary, case=text, stderr=death.stderr
        )
        return Confirmed(finding, _as_found(breakdown.cases))
    action = case.steps[-1].action
    summary = f"The target {death.how} on {action_name(action)}."
    finding = Finding(
        id=f"{kind}-{action_name(action).lower().replace(' ', '-')}",
        kind=kind,
        summary=summary,
        commands=command_names(frozenset({action})),
        case=format_cases([_with_right_reads(case)], summary),
        stderr=death.stderr,
    )
    return Confirmed(finding, format_cases([_with_right_reads(original)]), action)


def _minimise_death(bench: Bench, original: Case, dies: Callable[[Case], bool]) -> Case | None:
    """A case whose last step kills a fresh target."""
    timeout = bench.target.timeout
    # One case takes microseconds, so a short silence will do until the last check.
    bench.target.timeout = min(timeout, _HANG_WHILE_MINIMISING)
    try:
        prefixes = (Case(original.steps[:end]) for end in range(1, len(original.steps) + 1))
        shortest = next(filter(dies, prefixes), original)

        def dies_alike(case: Case) -> bool:
            ends_alike = bool(case.steps) and case.steps[-1].action == shortest.steps[-1].action
            return ends_alike and dies(case)

        smallest = minimise(shortest, _one_by_one(dies_alike, DYING_SECONDS), DYING_SECONDS)
    finally:
        bench.target.timeout = timeout
    for case in dict.fromkeys((smallest, original)):
        bench.restart()
        if case.steps and dies(case):
            return case
    return None
