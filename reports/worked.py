"""A case worked step by step on the reference, marking where a target first parts from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gtefuzz.corpora.case_text import format_step
from gtefuzz.corpora.records import Difference, Finding
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, READ, Case, Step
from gtefuzz.models.execution import Machine
from gtefuzz.models.lanes import Lanes
from gtefuzz.models.observation import Observer, RangeReading, Reading, ShiftReading
from gtefuzz.models.register_file import Storage
from gtefuzz.reports.differences import one_line


@dataclass
class Line:
    label: str
    value: str = ""
    verdict: str = ""
    is_step: bool = False  # a line of the case, with what follows it indented below
    disagreement: str = ""  # on the earliest line that the target's output contradicts


@dataclass
class _Notebook:
    """Storage that notes each value, and remembers which line put it in its register."""

    values: Storage
    lines: list[Line] = field(default_factory=list)
    origins: dict[int, int] = field(default_factory=dict)
    checks: dict[int, RangeReading] = field(default_factory=dict)  # of the last command, by line
    noting: bool = False

    def __getitem__(self, register: int) -> Lanes:
        return self.values[register]

    def __setitem__(self, register: int, value: Lanes) -> None:
        self.values[register] = value
        self.origins.pop(register, None)
        if self.noting:
            self.origins[register] = len(self.lines)
            verdict = "" if register != reg.FLAG else "bit 31 is added when it is read"
            self.lines.append(
                Line(f"store {reg.NAMES[register]}", f"{value & 0xFFFFFFFF:#010x}", verdict)
            )


class _Narrator(Observer):
    def __init__(self, storage: Storage) -> None:
        self.book = _Notebook(storage)
        super().__init__(self.book)

    def observe(self, reading: Reading) -> Lanes:
        if isinstance(reading, RangeReading):
            self.book.checks[len(self.book.lines)] = reading
        # A shift by nothing, and the far colour's path where it is not taken, teach nothing.
        idle = isinstance(reading, ShiftReading) and not reading.bits
        unused = reading.stage == "dropped far colour" and self.word >> 13 & 3 != 2
        if not idle and not unused:
            self.book.lines.append(Line(reading.label, f"{reading.value:#x}", _verdict(reading)))
        elif isinstance(reading, RangeReading):
            del self.book.checks[len(self.book.lines)]
        return reading.result

    def push(self, oldest: int, newest: int, value: Lanes) -> None:
        origins = self.book.origins
        for register in range(oldest, newest):
            self.book.values[register] = self.book.values[register + 1]
            origins.pop(register, None)
            if register + 1 in origins:
                origins[register] = origins[register + 1]
        self.book[newest] = value


def _verdict(reading: Reading) -> str:
    if isinstance(reading, ShiftReading):
        return f"shifted by {reading.bits}: {reading.result:#x}"
    if not isinstance(reading, RangeReading):
        return f"holds {reading.result:#x}"
    if reading.low <= reading.value <= reading.check.high:
        return "at the limit" if reading.value in (reading.low, reading.check.high) else "in range"
    side = (
        f"below {reading.low:#x}"
        if reading.value < reading.low
        else f"above {reading.check.high:#x}"
    )
    fate = reading.check.excess.name.lower()
    if reading.result != reading.value:
        fate += f" to {reading.result:#x}"
    flag = f"sets FLAG bit {reading.flag().bit_length() - 1}" if reading.flag() else "no flag"
    return f"{side}: {fate}, {flag}"


def work(case: Case, answers: Mapping[int, int]) -> list[Line]:
    """`answers` holds what the target gave, by the position of a read step."""
    machine = Machine(_Narrator)
    assert isinstance(machine.gte, _Narrator)
    book, suspects = machine.gte.book, []
    for position, step in enumerate(case.steps):
        book.noting = step.kind == COMMAND
        if book.noting:
            book.checks.clear()
        book.lines.append(heading := Line(format_step(step), is_step=True))
        expected = machine.step(*step)
        if step.kind != READ:
            continue
        heading.label = format_step(Step(step.op, expected))
        actual = answers.get(position, expected)
        if actual != expected:
            difference = Difference(reg.NAMES[step.register], expected, actual)
            heading.verdict = f"the target gave {actual:#010x}"
            suspects.append((_source(book, step.register, difference), one_line(difference)))
    if suspects:
        line, disagreement = min(suspects)
        book.lines[line].disagreement = disagreement
    return book.lines


def _source(book: _Notebook, register: int, difference: Difference) -> int:
    """The line that produced what was read; or else the read's own."""
    here = len(book.lines) - 1
    if register != reg.FLAG or register not in book.origins:
        return book.origins.get(reg.SXY2 if register == reg.SXYP else register, here)
    lines = [here]
    for bit in (
        1 << n for n in range(12, 31) if (difference.expected ^ difference.actual) >> n & 1
    ):
        owners = {
            line: each
            for line, each in book.checks.items()
            if bit in (each.check.low_flag, each.check.high_flag)
        }
        if difference.expected & bit:
            lines += [line for line, each in owners.items() if each.flag() == bit]
        elif owners:
            lines.append(min(owners, key=lambda line: _margin(owners[line])))
    return min(lines)


def _margin(reading: RangeReading) -> int:
    return int(min(abs(reading.value - reading.low), abs(reading.check.high - reading.value)))


def work_finding(finding: Finding) -> list[Line]:
    case = finding.cases()[-1]
    gave = {(each.name, each.expected): each.actual for each in finding.differences}
    answers = {
        position: gave.get((reg.NAMES[step.register], step.value), step.value)
        for position, step in enumerate(case.steps)
        if step.kind == READ
    }
    return work(case, answers)


def as_text(lines: list[Line]) -> str:
    width = max((len(line.label) for line in lines if not line.is_step), default=0)
    rows = []
    for line in lines:
        label = line.label if line.is_step else f"    {line.label:{width}} {line.value:>15}"
        rows.append(f"{'>>' if line.disagreement else '  '} {label}  {line.verdict}".rstrip())
        if line.disagreement:
            rows.append(
                f">>     the earliest step that the target disagrees with: {line.disagreement}"
            )
    return "\n".join(rows)
