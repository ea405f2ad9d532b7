"""Write down what triage has found."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.records import Difference, Finding
from gtefuzz.fuzzer.oracle import Comparison
from gtefuzz.fuzzer.runner import Death
from gtefuzz.fuzzer.triage.crashes import Crash
from gtefuzz.fuzzer.triage.flakes import Flake
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import (
    READ,
    WRITE,
    Case,
    Step,
    action_name,
    answer_name,
    command_names,
    read,
)
from gtefuzz.models.commands import OPTIONS
from gtefuzz.models.execution import Machine
from gtefuzz.models.lanes import Mask

_MIRRORS = {reg.SXYP: (reg.SXY2,), reg.IRGB: (reg.IR1, reg.IR2, reg.IR3, reg.ORGB)}
_MIRRORS[reg.ORGB] = _MIRRORS[reg.IRGB][:3]


@dataclass(frozen=True)
class Confirmed:
    finding: Finding
    original: str  # the case as first found


def mismatch(
    seen: Comparison, blamed: Mask, original: Case, summary: str, **fields: Any
) -> Confirmed:
    """`seen` is of one case, and `blamed` marks those of its answers that show the bug."""
    case, differences = _with_reads(seen, blamed)
    text = format_cases([case], _comment(summary, differences))
    finding = Finding(
        kind="mismatch", summary=summary, case=text, differences=differences, **fields
    )
    return Confirmed(finding, as_text([original]))


def crash(found: Crash, original: Case) -> Confirmed:
    last = action_name(found.case.steps[-1].action) if found.case.steps else "an empty case"
    if found.case.steps and found.case.steps[-1].kind == WRITE:
        last += ", or on a read after it"
    if modes := [str(each) for each in found.trigger.conditions if each.quantity in OPTIONS]:
        last += f" where {' and '.join(modes)}"
    summary = f"The target {found.death.how} on {last}."
    finding = Finding(
        id=found.id,
        kind=found.death.kind,
        summary=summary,
        commands=command_names(found.trigger.kinds),
        case=as_text([found.case], summary),
        stderr=found.death.stderr,
        minimised=found.minimised,
    )
    return Confirmed(finding, as_text([original]))


def flaky_mismatch(
    flake: Flake, seen: Comparison, history: list[Case], kept: list[Case], when: str
) -> Confirmed:
    case, differences = _with_reads(seen, seen.wrong.words != 0)
    names = ", ".join(each.name for each in differences[:4])
    summary = f"Wrong {names or 'answers'}{_place(flake)}, {when}."
    finding = Finding(
        id=flake.id,
        kind="flaky",
        summary=summary,
        fix="Look for state that outlives a load of all registers, or is never initialised.",
        commands=command_names(flake.actions),
        case=format_cases([*map(_right_reads, kept[:-1]), case], _comment(summary, differences)),
        differences=differences,
    )
    return Confirmed(finding, as_text(history))


def flaky_death(
    flake: Flake, death: Death, history: list[Case], kept: list[Case], when: str
) -> Confirmed:
    summary = f"The target {death.how}{_place(flake)}, {when}."
    finding = Finding(
        id=flake.id,
        kind="flaky",
        summary=summary,
        commands=command_names(flake.actions),
        case=as_text(kept, summary),
        stderr=death.stderr,
    )
    return Confirmed(finding, as_text(history))


def _place(flake: Flake) -> str:
    return " in " + " and ".join(command_names(flake.actions)) if flake.actions else ""


def _with_reads(seen: Comparison, wrong: Mask) -> tuple[Case, tuple[Difference, ...]]:
    """The case with the right value in each of its reads, and a read of each wrong register."""
    steps, length = seen.cases.case(0).steps, int(seen.cases.lengths()[0])
    # As a case, the state comes first as writes, which have no rows in the answers.
    kept, differences = list(steps[: len(steps) - length]), []
    rows = dict(enumerate(steps[len(kept) :]))
    spoilt = wrong[seen.cases.depth :, 0]
    for register in range(64):
        if spoilt[register] and not any(spoilt[each] for each in _MIRRORS.get(register, ())):
            rows[seen.cases.depth + register] = read(register, 0)
    right, gave = seen.expected.words[:, 0].tolist(), seen.actual.words[:, 0].tolist()
    for row, step in rows.items():
        kept.append(Step(step.op, right[row]) if step.kind == READ else step)
        if wrong[row, 0]:
            differences.append(Difference(answer_name(step.op), right[row], gave[row]))
    return Case(tuple(kept)), tuple(differences)


def _comment(summary: str, differences: Sequence[Difference]) -> str:
    gave = ", ".join(f"{each.name} {each.actual:#010x}" for each in differences[:8])
    return f"{summary}\nThe target gave {gave}."


def as_text(cases: Iterable[Case], comment: str = "") -> str:
    return format_cases(map(_right_reads, cases), comment)


def _right_reads(case: Case) -> Case:
    """A generated read has no value of its own."""
    if not case.has_reads:
        return case
    machine = Machine()
    answered = [(step, machine.step(*step)) for step in case.steps]
    return Case(
        tuple(Step(step.op, value) if step.kind == READ else step for step, value in answered)
    )
