"""What the dashboard says: whether the last run of each target broke anything."""

import hashlib
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.records import read_result
from gtefuzz.fuzzer.service.history import Row
from gtefuzz.fuzzer.service.keeper import Keeper
from gtefuzz.reports.wording import counted

_STANDINGS = ("new", "returned", "old", "accepted", "fixed")  # the most pressing first
_TONES = {"broken": "bad", "not tested": "warn", "nothing new": "plain", "clean": "good"}


def status(keeper: Keeper) -> dict[str, Any]:
    """/api/status. It has the targets that are no longer in the settings too."""
    live, names = keeper.live, dict.fromkeys([*keeper.config.jobs, *keeper.history.targets()])
    targets = [_target(keeper, name) for name in names]
    return {"format": 1, "live": live and {"name": live[0], "run": live[1]}, "targets": targets}


def _target(keeper: Keeper, name: str) -> Row:
    job, runs = keeper.config.jobs.get(name), keeper.history.runs(name)
    due = keeper.next_run(job) if job else None
    for run in runs:
        stored = (keeper.reports / str(run["id"]) / "report.html").exists()
        run["report"] = f"/runs/{run['id']}/report.html" if stored else None
    reports = {run["id"]: run["report"] for run in runs if run["report"]}
    # What is new stays so until a later run has had its say.
    settled = next((run["id"] for run in runs if run["outcome"] == "complete"), 0)
    findings = keeper.history.findings(name)
    for row in findings:
        first, last = (reports.get(row[each]) for each in ("first_run", "last_run"))
        row["first_report"] = first and f"{first}#{row['id']}"
        row["card"] = (last and f"{last}#{row['id']}") or row["first_report"]
        row["case"] = f"/case?{urlencode({'target': name, 'id': row['id']})}"
        row["standing"] = _standing(row, settled)
    return {
        "name": name,
        "configured": bool(job),
        "next_run": due and due.isoformat(timespec="seconds"),
        "findings": findings,
        "runs": runs,
    }


def _standing(row: Row, settled: int) -> str:
    if row["state"] in ("fixed", "superseded"):
        return str(row["state"])
    if row["finding"].status == "known":
        return "accepted"
    if row["state"] == "back":
        return "returned" if (row["back_run"] or 0) >= settled else "old"
    return "new" if (row["first_run"] or 0) >= settled else "old"


def overview(keeper: Keeper) -> dict[str, Any]:
    targets = [_tile(_target(keeper, name), keeper) for name in keeper.config.jobs]
    healths = Counter(each["health"] for each in targets)
    worst = next(each for each in _TONES if healths[each])
    headlines = {
        "broken": f"{counted(healths['broken'], 'target')} broke",
        "not tested": f"Nothing new, but {counted(healths['not tested'], 'target')} not tested",
    }
    return {
        "targets": targets,
        "headline": headlines.get(worst, "Nothing broke"),
        "tone": _TONES[worst].replace("plain", "good"),
        "config_error": keeper.config_error,
    }


@lru_cache(maxsize=256)
def _gaps(folder: Path) -> list[str]:
    """What a complete run left out. Its report no longer changes."""
    try:
        return list(read_result(folder).gaps)
    except InputError:
        return []


def _tile(target: Row, keeper: Keeper) -> Row:
    live, name = keeper.live, target["name"]
    findings = [each for each in target["findings"] if each["standing"] in _STANDINGS]
    findings.sort(key=lambda each: _STANDINGS.index(each["standing"]))
    counts = Counter(each["standing"] for each in findings)
    last = next((run for run in target["runs"] if run["outcome"] != "running"), None)
    news = findings[: counts["new"] + counts["returned"]]
    is_complete = last and last["outcome"] == "complete"
    gaps = _gaps(keeper.reports / str(last["id"])) if last and is_complete else []
    if news:
        health = "broken"
    elif not is_complete:
        health = "not tested"
    else:
        health = "nothing new" if counts["old"] + counts["accepted"] else "clean"
    return target | {
        "key": "target-" + hashlib.sha256(name.encode()).hexdigest()[:8],
        "findings": findings,
        "news": news,
        "last": last,
        "live": live[1] if live and live[0] == name else None,
        "health": health,
        "gaps": gaps,
        "tone": "plain" if gaps and health == "clean" else _TONES[health],
        "tally": ", ".join(f"{count} {each}" for each, count in counts.items()) or "No finding",
    }
