"""A crash or a hang that repeats alone: its smallest case, its trigger, and its entry."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from gtefuzz.corpora.records import Claim, Finding
from gtefuzz.fuzzer.execution.runner import Death, Runner
from gtefuzz.fuzzer.ledger import fingerprinting, triggers
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.triage import findings
from gtefuzz.fuzzer.triage.guessing import pins_a_value
from gtefuzz.fuzzer.triage.minimise import as_writes, minimise
from gtefuzz.fuzzer.triage.trigger_search import Search
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, Case, action_name, command_names, step_name
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.execution import Machine

_MOST_TRIED = 2000  # candidates, which go one at a time since any may kill
_TRIGGERS_A_COMMAND = 3  # any more that die alike are taken for one bug that no trigger fits
_LONGEST_MINIMAL = 12  # steps; a longer case was stored as it was found


def smallest_fatal(runner: Runner, death: Death) -> tuple[Case, Death, bool] | None:
    """Returns the case, its death and whether it is minimal; or None if it does not repeat."""
    original, tried = death.cases.case(0), 0

    def is_fatal(case: Case) -> bool:
        nonlocal tried
        tried += 1
        is_over = tried > _MOST_TRIED or runner.budget.passed
        return not is_over and death.is_like(runner.send(Batch.of([case])))

    def first_fatal(cases: Sequence[Case]) -> Case | None:
        return next(filter(is_fatal, cases), None)

    with runner.within_share(0.3) as budget, runner.hurried(death.kind):
        # A read may be what dies, on what the command has left.
        start = first_fatal([_outcome_of(original)]) or original
        smallest = minimise(start, first_fatal, budget)
        finished = tried <= _MOST_TRIED and not budget.passed
    if runner.budget.passed:
        return original, death, False
    for case in dict.fromkeys((smallest, original)):
        runner.restart()
        if isinstance(again := runner.send(Batch.of([case])), Death) and death.is_like(again):
            return case, again, finished and case == smallest
    return None


def _outcome_of(case: Case) -> Case:
    machine = Machine()
    for step in case.steps:
        machine.step(*step)
    return Case(as_writes(machine.registers()))


def finding_of(
    runner: Runner, ledger: Ledger, case: Case, death: Death, first: Batch, alike: Sequence[Finding]
) -> tuple[Finding, list[Finding]]:
    """Also returns those of the new entries that die `alike` which are the same bug."""
    claim, fits = Search(runner, ledger, death).claim(case)
    fits &= bool(triggers.covers(claim, first).all())  # the case as first found is a test too
    here = [each for each in alike if each.claim.actions & claim.actions]
    is_loose = any(
        each.fingerprint or pins_a_value(each.trigger or ())
        for each in (claim, *(e.claim for e in here))
    )
    same = [each for each in alike if each.claim.trigger == claim.trigger != ()]
    if here and (is_loose or not fits or len(here) >= _TRIGGERS_A_COMMAND) and not same:
        same, fits = here, False
    steps = claim.actions.union(*(each.claim.actions for each in same))
    claim = structs.replace(claim, steps=tuple(map(step_name, sorted(steps))))
    for each in same:
        ledger = ledger.without(each.id)
    last = _last_step(claim, case)
    where = f" where {triggers.in_words(claim.trigger)}" if claim.trigger and fits else ""
    summary = f"The target {death.how} on {last}{where}."
    finding = Finding(
        id=f"{death.kind}-{last.lower().replace(' ', '-')}",
        kind=death.kind,
        summary=summary,
        commands=command_names(steps),
        case=findings.as_text([case], summary),
        stderr=death.stderr,
        claim=claim if fits else _scattered(runner, ledger, claim, death),
    )
    return finding, same


def _last_step(claim: Claim, case: Case) -> str:
    if not case.steps or triggers.READING in claim.actions:
        return "read"
    commands = [step for step in case.steps if step.kind == COMMAND]
    return action_name((commands or case.steps)[-1].action)


def _scattered(runner: Runner, ledger: Ledger, claim: Claim, death: Death) -> Claim:
    claim = structs.replace(claim, trigger=())
    if runner.budget.passed:
        return Claim()  # the next run can work it out from the case
    with runner.hurried(death.kind):
        fingerprint = fingerprinting.of_deaths(runner, ledger, claim, death.kind)
    return structs.replace(claim, fingerprint=fingerprint)


def with_trigger(runner: Runner, ledger: Ledger, entry: Finding) -> Finding:
    """For an entry that has only its case. That was minimal, so all that is simpler survived when
    it was accepted, and the trigger takes in none of it."""
    case = entry.cases()[-1]
    runner.restart()
    if not isinstance(death := runner.send(Batch.of([case])), Death):
        return entry
    harmless = list(_simpler(case)) if len(case.steps) <= _LONGEST_MINIMAL else []
    claim, fits = Search(runner, ledger, death).claim(case, harmless)
    claim = claim if fits else _scattered(runner, ledger, claim, death)
    return structs.replace(entry, claim=claim, commands=command_names(claim.actions))


def _simpler(case: Case) -> Iterator[Case]:
    for index, step in enumerate(case.steps):
        if step.kind == COMMAND:
            masks = [1 << bit for bit in range(NUMBER_MASK.bit_length(), 25)]
        else:
            masks = [field.mask for field in reg.FIELDS[step.register]]
        for value in {step.value & ~mask for mask in masks} - {step.value}:
            steps = *case.steps[:index], step._replace(value=value), *case.steps[index + 1 :]
            yield replace(case, steps=steps)
