"""A case and its wrong answers, as a finding's file has them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.records import Difference, Finding
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import READ, Case, Step, answer_name, read
from gtefuzz.models.execution import Machine
from gtefuzz.models.lanes import Mask
from gtefuzz.models.outputs import MIRRORS

_SAID_BY = MIRRORS | {reg.IRGB: (*MIRRORS[reg.IRGB], reg.ORGB), reg.LZCR: ()}
_MOST_QUOTED = 8  # wrong values in a comment, which should fit a line


@dataclass(frozen=True)
class Confirmed:
    finding: Finding
    original: str  # the case as first found


def with_reads(seen: Comparison, wrong: Mask) -> tuple[Case, tuple[Difference, ...]]:
    """The case with the right value in each of its reads, and a read of each wrong register."""
    steps, length = seen.cases.case(0).steps, int(seen.cases.lengths()[0])
    # As a case, the state comes first as writes, which have no rows in the answers.
    kept, differences = list(steps[: len(steps) - length]), []
    rows = dict(enumerate(steps[len(kept) :]))
    spoilt = wrong[seen.cases.depth :, 0]
    for register in range(64):
        if spoilt[register] and not any(spoilt[each] for each in _SAID_BY.get(register, ())):
            rows[seen.cases.depth + register] = read(register, 0)
    right, gave = seen.expected.words[:, 0].tolist(), seen.actual.words[:, 0].tolist()
    for row, step in rows.items():
        kept.append(Step(step.op, right[row]) if step.kind == READ else step)
        if wrong[row, 0]:
            differences.append(Difference(answer_name(step.op), right[row], gave[row]))
    return Case(tuple(kept)), tuple(differences)


def comment(summary: str, differences: Sequence[Difference]) -> str:
    gave = ", ".join(f"{each.name} {each.actual:#010x}" for each in differences[:_MOST_QUOTED])
    return f"{summary}\nThe target gave {gave}."


def as_text(cases: Iterable[Case], comment: str = "") -> str:
    return format_cases(map(with_right_reads, cases), comment)


def with_right_reads(case: Case) -> Case:
    """A generated read has no value of its own."""
    if not case.has_reads:
        return case
    machine = Machine()
    answered = [(step, machine.step(*step)) for step in case.steps]
    return Case(
        tuple(Step(step.op, value) if step.kind == READ else step for step, value in answered)
    )
