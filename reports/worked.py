"""A case worked step by step on the reference, with a mark where a target parts from it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from gtefuzz.corpora.case_text import format_step
from gtefuzz.corpora.records import Difference, Finding, RunResult
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, Case, Step
from gtefuzz.models.causes import Causes
from gtefuzz.models.causes.places import listed
from gtefuzz.models.graph.nodes import NOWHERE, TARGET_NAMES
from gtefuzz.reports.differences import one_line
from gtefuzz.reports.marking import BEFORE_ALL, Mark, Parting, Working, sources
from gtefuzz.reports.row_text import row_text
from gtefuzz.reports.wording import causes_found
from gtefuzz.reports.worksheet import Row, Sheet, is_option

_WIDTH = 100  # longer rows would wrap in most terminals
_INDENTS = {"step": 0, "stage": 2, "row": 4, "note": 4}


@dataclass
class Line:
    kind: Literal["step", "stage", "row", "note"]  # a note follows the marked line
    text: str
    values: str = ""
    verdict: str = ""
    marked: bool = False


def work(case: Case, answers: Mapping[int, int], suspects: Iterable[Causes] = ()) -> list[Line]:
    """`answers` holds what the target gave, by the position of a read step.

    The first of the `suspects` to give one of its wrong answers is taken to be the target.
    """
    reference = Working(case.steps)
    wrong = {at: gave for at, gave in answers.items() if gave != reference.answers[at]}
    contradicted = {at: sources(reference, at, gave) for at, gave in wrong.items()}
    mark, notes = _parting(reference, wrong, suspects) or _symptom(reference, wrong, contradicted)
    wanted = [each for marks in contradicted.values() for each in marks]
    lines = []
    if mark and mark.position == BEFORE_ALL:
        lines += [Line("step", "every case first writes 0 to each register", marked=True), *notes]
    for position, step in enumerate(case.steps):
        right = Step(step.op, reference.answers[position]) if step.kind == READ else step
        gave = f"the target gave {wrong[position]:#010x}" if position in wrong else ""
        lines.append(Line("step", format_step(right), verdict=gave))
        here = mark if mark and mark.position == position else None
        rows = [e.ours for e in (*wanted, here) if e and e.position == position and e.ours]
        if here and not here.ours and not here.theirs:
            lines[-1].marked = True
            lines += notes
        if rows or here or step.kind == COMMAND:
            sheet = reference.sheet(position)
            rows += _results(sheet) if step.kind == COMMAND else []
            lines += _row_lines(sheet, _with_operands(rows), here, notes)
        if here and here.theirs and not here.ours:
            lines += notes
    return lines


def _parting(
    reference: Working, wrong: Mapping[int, int], suspects: Iterable[Causes]
) -> tuple[Mark, list[Line]] | None:
    for causes in filter(None, suspects if wrong else ()):
        try:
            target = Working(reference.steps, causes)
        except ValueError:  # a report may hold causes that clash, or that this release lacks
            continue
        reads = [at for at, gave in wrong.items() if target.answers[at] == gave]
        if mark := Parting(reference, target).first(reads):
            return mark, [_targets_line(mark, target)]
    return None


def _targets_line(mark: Mark, target: Working) -> Line:
    row = mark.theirs
    if mark.position == BEFORE_ALL:
        held = zip(reg.NAMES, target.states[0], strict=False)
        spoilt = listed([name for name, value in held if value], "registers")
        return Line("note", f"in the target that leaves other than 0 in {spoilt}", marked=True)
    if route := target.route(mark.position):
        return Line("note", route.mistake, marked=True)
    if not row or row.register == NOWHERE:
        check = mark.ours and mark.ours.is_check
        does = "makes no such check here" if check else "does not store this"
        return Line("note", f"the target {does}", marked=True)
    name = row.name if row.target is None else TARGET_NAMES.get(row.target) or reg.NAMES[row.target]
    if taker := _takers(target.sheet(mark.position)).get(row):
        name = taker.name
    text = row_text(row, (), name, mark.ours)
    who = "the target has" if mark.ours else "the target also has"
    return Line("note", f"{who} {text.formula}", text.values, text.verdict, marked=True)


def _symptom(
    reference: Working, wrong: Mapping[int, int], contradicted: Mapping[int, Sequence[Mark]]
) -> tuple[Mark | None, list[Line]]:
    def order(read: int) -> tuple[int, int]:
        position, row, _ = contradicted[read][0]
        return position, row.index if row else 0

    if not wrong:
        return None, []
    read = min(wrong, key=order)
    name = reg.NAMES[reference.steps[read].register]
    difference = one_line(Difference(name, reference.answers[read], wrong[read]))
    text = f"the first result that the target contradicts: {difference}"
    doubt = "The mistake may be here, in what feeds this, or on the way to the read."
    return contradicted[read][0], [Line("note", text, verdict=doubt, marked=True)]


def _results(sheet: Sheet) -> list[Row]:
    stores = (row for register in sheet.stores for row in sheet.stores_to(register))
    return [row for row in stores if row.result]


def _with_operands(rows: Iterable[Row]) -> set[Row]:
    """These rows, and those that feed them and are neither zero nor idle."""
    shown, waiting = set(rows), list(rows)
    seen = set(shown)
    while waiting:
        for leaf in waiting.pop().term.leaves(skip_zero_products=True):
            for row in leaf.rows:
                bears = row.raised if leaf.op == "flag" else row.result or row.acts
                if bears and row not in seen:
                    seen.add(row)
                    waiting.append(row)
                    if not (row.is_idle or is_option(row) or row.node.op == "entry"):
                        shown.add(row)
    return shown


def _takers(sheet: Sheet) -> dict[Row, Row]:
    """For a check, the row that takes its result as it is."""
    plain = (row for row in sheet.rows.values() if not row.is_check and not row.term.taken.op)
    return {each: row for row in plain for each in row.term.taken.rows if each.is_check}


def _row_lines(
    sheet: Sheet, shown: set[Row], mark: Mark | None, notes: list[Line]
) -> Iterator[Line]:
    _, marked, theirs = mark or Mark(0)
    # A check and the store of its result are one line of an emulator.
    takers = {c: t for c, t in _takers(sheet).items() if c in shown and t is not marked}
    place = ""
    for row in (r for r in sheet.rows.values() if r in shown and r not in takers.values()):
        last, place = place, _place(row)
        if place != last and place:
            yield Line("stage", place)
        text = row_text(row, shown, takers.get(row, row).name, theirs if row is marked else None)
        yield Line("row", *text, marked=row is marked)
        if row is marked:
            yield from notes


def _place(row: Row) -> str:
    node = row.node
    if node.action & KIND_MASK != COMMAND:
        return ""
    vertex = "" if node.vertex is None else f"vertex {node.vertex}"
    stage = "" if node.stage == "main" else node.stage.replace("-", " ")
    return ", ".join(filter(None, (vertex, stage)))


def suspects_for(finding: Finding, result: RunResult) -> list[Causes]:
    """Its own cause; and all of the run's, since a case may be unable to avoid another bug."""
    if not finding.cause:
        return []
    return [frozenset({finding.cause}), causes_found(result)]


def work_finding(finding: Finding, result: RunResult) -> list[Line]:
    case = finding.cases()[-1]
    gave = {(each.name, each.expected): each.actual for each in finding.differences}
    answers = {
        position: gave.get((reg.NAMES[step.register], step.value), step.value)
        for position, step in enumerate(case.steps)
        if step.kind == READ
    }
    return work(case, answers, suspects_for(finding, result))


def as_text(lines: list[Line]) -> str:
    rows = []
    for line in lines:
        margin = f"{'>>' if line.marked else '':3}{'':{_INDENTS[line.kind]}}"
        rows.append(margin + line.text)
        for gap, part in ((" ", line.values), ("   ", line.verdict)):
            if part and len(rows[-1] + gap + part) > _WIDTH:
                rows.append(f"{margin}    {part}")
            elif part:
                rows[-1] += gap + part
    return "\n".join(rows)
