"""What needs attention. The page is drawn from /api/status, so the two cannot differ."""

import hashlib
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.records import read_result
from gtefuzz.fuzzer.service.arrivals import Row
from gtefuzz.fuzzer.service.builds import built_at, what_changed
from gtefuzz.fuzzer.service.keeper import Keeper
from gtefuzz.reports.wording import counted

_PRESSING = ("new", "returned")
_STANDINGS = (*_PRESSING, "old", "accepted", "fixed")  # the most pressing first
_TONES = {"broken": "bad", "not tested": "warn", "nothing new": "plain", "clean": "good"}
_PATIENCE = timedelta(minutes=5)  # a build of a target, or reading its traces, may take minutes


def status(keeper: Keeper) -> dict[str, Any]:
    """/api/status. It has the targets that are no longer in the settings too."""
    live, names = keeper.live, dict.fromkeys([*keeper.config.jobs, *keeper.history.targets()])
    targets = [_target(keeper, name) for name in names]
    is_stuck = datetime.now(UTC) - keeper.stirred > _PATIENCE
    headline, tone = _heading([each for each in targets if each["configured"]])
    return {
        "format": 1,
        "headline": headline,
        "tone": "warn" if tone != "bad" and (is_stuck or keeper.config_error) else tone,
        "stuck_since": keeper.stirred.isoformat(timespec="seconds") if is_stuck else None,
        "config_error": keeper.config_error,
        "live": live and {"name": live[0], "run": live[1]},
        "targets": targets,
    }


def _heading(targets: list[Row]) -> tuple[str, str]:
    healths = Counter(each["health"] for each in targets)
    old = sum(row["standing"] == "old" for each in targets for row in each["findings"])
    if healths["broken"]:
        return f"{counted(healths['broken'], 'target')} broke", "bad"
    if healths["not tested"]:
        return f"Nothing new, but {counted(healths['not tested'], 'target')} not tested", "warn"
    if old:
        return f"Nothing broke, but {counted(old, 'old bug')} to fix or accept", "warn"
    return "Nothing broke", "good"


def _target(keeper: Keeper, name: str) -> Row:
    # Runs first: one that is seen to be complete has stored all of its findings.
    job, runs = keeper.config.jobs.get(name), keeper.history.runs(name)
    findings = [_finding(keeper, row) for row in keeper.history.findings(name)]
    is_running = bool(runs) and runs[0]["outcome"] == "running"
    due = keeper.next_run(job) if job else None
    is_due, when = due and due <= datetime.now(UTC), due and due.isoformat(timespec="seconds")
    since = [row["since"] for row in findings if row["standing"] in _PRESSING]
    last = runs[is_running:][:1]
    if since:
        health = "broken"
    elif not last or (last[0]["outcome"], last[0]["build"]) != ("complete", runs[0]["build"]):
        health = "not tested"
    elif any(row["standing"] in ("old", "accepted") for row in findings):
        health = "nothing new"
    else:
        health = "clean"
    return {
        "name": name,
        "configured": bool(job),
        "health": health,
        "broken_since": min(since, default=None),
        "next_run": None if is_due else when,
        "due_since": when if is_due and not is_running else None,
        "findings": findings,
        "runs": [_run(keeper, each) for each in runs[: keeper.config.keep_runs + is_running]],
    }


def _run(keeper: Keeper, run: Row) -> Row:
    return run | {"report": _report(keeper, run["id"]), "built": built_at(run["build"])}


def _report(keeper: Keeper, run: int | None, anchor: str = "") -> str | None:
    is_stored = (keeper.reports / str(run) / "report.json").exists()
    return f"/runs/{run}/report.html{anchor}" if is_stored else None


def _finding(keeper: Keeper, row: Row) -> Row:
    came, anchor = row.pop("arrival"), f"#{row['id']}"
    first = _report(keeper, row["first_run"], anchor)
    before, after = came.last_without, came.first_with
    return row | {
        "first_report": first,
        "card": _report(keeper, row["last_run"], anchor) or first,
        "case": f"/case?{urlencode({'target': row['target'], 'id': row['id']})}",
        "standing": _standing(row, came.is_regression),
        "since": came.since,
        "last_without": before and _run(keeper, before),
        "first_with": after and _run(keeper, after),
        "changed": what_changed(before["build"], after["build"]) if before and after else None,
    }


def _standing(row: Row, is_regression: bool) -> str:
    if row["state"] in ("fixed", "superseded"):
        return str(row["state"])
    if row["finding"].status == "known":
        return "accepted"
    if row["state"] == "back":
        return "returned"
    return "new" if is_regression or row["finding"].change else "old"


def overview(keeper: Keeper) -> dict[str, Any]:
    now = status(keeper)
    targets = (each for each in now["targets"] if each["configured"])
    return now | {"targets": [_tile(each, now["live"], keeper.reports) for each in targets]}


@lru_cache(maxsize=256)
def _gaps(folder: Path) -> list[str]:
    """What a complete run left out. Its report no longer changes."""
    try:
        return list(read_result(folder).gaps)
    except InputError:
        return []


def _tile(target: Row, live: Row | None, reports: Path) -> Row:
    name, health = target["name"], target["health"]
    findings = [each for each in target["findings"] if each["standing"] in _STANDINGS]
    findings.sort(key=lambda each: _STANDINGS.index(each["standing"]))
    counts = Counter(each["standing"] for each in findings)
    last = next((run for run in target["runs"] if run["outcome"] != "running"), None)
    gaps = _gaps(reports / str(last["id"])) if last and last["outcome"] == "complete" else []
    return target | {
        "key": "target-" + hashlib.sha256(name.encode()).hexdigest()[:8],
        "findings": findings,
        "news": [each for each in findings if each["standing"] in _PRESSING],
        "last": last,
        "live": live["run"] if live and live["name"] == name else None,
        "gaps": gaps,
        "tone": "plain" if gaps and health == "clean" else _TONES[health],
        "tally": ", ".join(f"{count} {each}" for each, count in counts.items()) or "No finding",
    }
