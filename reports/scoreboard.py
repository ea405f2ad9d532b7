"""Several targets on every check, in one table."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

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


@dataclass(frozen=True)
class Row:
    target: str
    version: str
    cells: list[Cell]


def cell(check: str, result: RunResult, values: RunResult, report: Path) -> Cell:
    """A run with a check finds the value bugs again, and those belong in their own column."""
    link = report.as_posix()
    if result.outcome != "complete":
        return Cell("warn", result.error, link)
    elsewhere = set() if check == "values" else {each.id for each in values.findings}
    findings = tuple(each for each in result.findings if each.id not in elsewhere)
    if findings:
        return Cell("bad", ", ".join(each.id for each in findings), link, findings)
    if check == "undefined":
        (usual, _), *_ = Counter(result.undefined.values()).most_common()
        odd = [f"{number} {what}" for number, what in result.undefined.items() if what != usual]
        return Cell("plain", "; ".join([*odd, f"{'any other' if odd else 'each'} {usual}"]), link)
    return Cell(
        "good",
        "pass" if check == "cycles" else f"pass in {wording.counted(result.cases, 'case')}",
        link,
    )


def scoreboard_page(rows: list[Row]) -> str:
    return (
        environment()
        .get_template("scoreboard.html.jinja")
        .render(rows=rows, columns=COLUMNS.values())
    )


def scoreboard_markdown(rows: list[Row]) -> str:
    table = [["Target", "Version", *COLUMNS.values()], ["---"] * (2 + len(COLUMNS))]
    table += [[row.target, row.version, *(each.text for each in row.cells)] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in table)
