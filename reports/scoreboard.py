"""Several targets on every check, in one table."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from gtefuzz.corpora.records import Finding, RunResult
from gtefuzz.reports import wording
from gtefuzz.reports.pages import environment

COLUMNS = {
    "values": "Values",
    "cycles": "Cycles",
    "cpu": "CPU",
    "interrupts": "Interrupts",
    "undefined": "Undefined commands",
}


@dataclass(frozen=True)
class Cell:
    tone: str
    text: str
    report: str = ""
    findings: tuple[Finding, ...] = ()
    why_cut: str = ""  # if the run did not finish


_NOT_RUN = Cell("warn", "not tested", why_cut="not tested")


@dataclass
class Row:
    target: str
    version: str = ""
    started: str = ""
    cells: list[Cell] = field(default_factory=lambda: [_NOT_RUN] * len(COLUMNS))

    @property
    def known(self) -> list[Finding]:
        """A run with a check meets the bugs in values again, and those have their own column."""
        reason = "It is in the scoreboard's column of values."
        return [replace(each, status="known", reason=reason) for each in self.cells[0].findings]

    def enter(self, check: str, result: RunResult, report: Path) -> None:
        self.version = self.version or result.target_version
        self.started = self.started or result.started
        self.cells[list(COLUMNS).index(check)] = _cell(check, result, report.as_posix())


def _cell(check: str, result: RunResult, link: str) -> Cell:
    findings = tuple(each for each in result.findings if each.status == "new")
    names = [each.id for each in findings]
    if result.outcome != "complete":
        why = result.error or f"{'the rest ' * bool(names)}{_NOT_RUN.text}"
        return Cell("warn", ", ".join([*names, why]), link, findings, why)
    if findings:
        return Cell("bad", ", ".join(names), link, findings)
    if check == "undefined":
        (usual, _), *_ = Counter(result.undefined.values()).most_common()
        odd = [f"{number} {what}" for number, what in result.undefined.items() if what != usual]
        return Cell("plain", "; ".join([*odd, f"{'any other' if odd else 'each'} {usual}"]), link)
    text = "pass" if check == "cycles" else f"pass in {wording.counted(result.cases, 'case')}"
    return Cell("good", text + ", put off" * (check == "interrupts" and bool(result.remarks)), link)


def scoreboard_page(rows: list[Row]) -> str:
    return (
        environment()
        .get_template("scoreboard.html.jinja")
        .render(
            rows=rows,
            columns=list(COLUMNS.values()),
            is_whole=not any(e.why_cut.endswith(_NOT_RUN.text) for row in rows for e in row.cells),
        )
    )


def scoreboard_markdown(rows: list[Row]) -> str:
    table = [["Target", "Version", *COLUMNS.values()], ["---"] * (2 + len(COLUMNS))]
    table += [[row.target, row.version, *(each.text for each in row.cells)] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in table)
