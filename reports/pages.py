"""HTML pages. Each is one file that needs no network, and all text in it is escaped."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2

from gtefuzz.corpora.records import RunResult
from gtefuzz.models import registers as reg
from gtefuzz.models.commands import Command
from gtefuzz.models.observation import outputs
from gtefuzz.reports import differences, places, traces, wording
from gtefuzz.reports.console import printable
from gtefuzz.reports.rivals import rivals
from gtefuzz.reports.worked import work_finding


@cache
def environment() -> jinja2.Environment:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals |= {"wording": wording, "differences": differences, "steps": step_line}
    pages.globals |= {"printable": printable, "rivals": rivals, "places": places, "traces": traces}
    pages.filters["grouped"] = "{:,}".format
    return pages


def report_page(result: RunResult) -> str:
    diverging = _diverging(result)
    most = max((cases for row in diverging.values() for cases in row.values()), default=1)
    tone = {0: "warn" if result.gaps or result.count("known") else "good", 1: "bad"}
    return (
        environment()
        .get_template("report.html.jinja")
        .render(
            result=result,
            tone=tone.get(result.exit_status, "bad" if result.count("new") else "warn"),
            work=work_finding,
            menus={
                "command": sorted({name for each in result.findings for name in each.affects}),
                "register": sorted({name for each in result.findings for name in each.registers}),
                "state": list(dict.fromkeys(each.status for each in result.findings)),
            },
            diverging=diverging,
            heat=lambda cases: round(20 + 80 * math.log1p(cases) / math.log1p(most)),
        )
    )


def _diverging(result: RunResult) -> dict[str, dict[str, int]]:
    """A register that is wrong with no command at all is not the fault of one that leaves it be."""
    rows, anyway = {}, result.divergences.get("no command", {})
    for name, row in sorted(result.divergences.items()):
        own = outputs(Command[name]) if name in Command.__members__ else range(64)
        blamed = (e for number, e in enumerate(reg.NAMES) if number in own or e not in anyway)
        rows[name] = {each: row[each] for each in blamed if each in row}
    return {name: row for name, row in rows.items() if row}


def step_line(xs: Sequence[float], ys: Sequence[float], top: float) -> str:
    """The points of a staircase in a 300 by 80 box."""
    scaled = [
        (300 * x / (xs[-1] or 1), 80 - 80 * y / (top or 1)) for x, y in zip(xs, ys, strict=True)
    ]
    heights = [80.0, *(y for _, y in scaled)]
    corners = [
        f"{x:.1f},{before:.1f} {x:.1f},{y:.1f}"
        for (x, y), before in zip(scaled, heights, strict=False)
    ]
    return " ".join(["0,80", *corners])
