"""HTML pages. Each is one file that needs no network, and all text in it is escaped."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2

from gtefuzz.corpora.records import RunResult
from gtefuzz.models import registers as reg
from gtefuzz.reports import differences, wording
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
    pages.filters["grouped"] = "{:,}".format
    return pages


def report_page(result: RunResult, folder: Path) -> str:
    rows = result.divergences.values()
    most = max((cases for row in rows for cases in row.values()), default=1)
    return (
        environment()
        .get_template("report.html.jinja")
        .render(
            result=result,
            folder=folder,
            work=work_finding,
            diverging=[name for name in reg.NAMES if any(name in row for row in rows)],
            heat=lambda cases: round(20 + 80 * math.log1p(cases) / math.log1p(most)),
        )
    )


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
