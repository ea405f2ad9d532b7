"""What earlier releases stored, as today's would have. No other file knows of those releases.

Each function takes a file's plain data as it was read, before its types are checked.
"""

import re
from typing import TYPE_CHECKING, Any

from gtefuzz.models.commands import CYCLES, Command

if TYPE_CHECKING:
    from sqlite3 import Connection

Stored = dict[str, Any]
_UNMEASURED_FLAKE = 1000  # cases to a strike, which 39fa22c did not count
_CHECKS_OFF = "The CPU checks that were off: "


def baseline(stored: Stored) -> Stored:
    return _with_findings(stored, "finding")


def report(stored: Stored) -> Stored:
    sentences = stored.get("not_tested")
    if "gaps" not in stored and isinstance(sentences, list):
        off = [each for each in sentences if str(each).startswith(_CHECKS_OFF)]
        stored["gaps"] = [each for each in sentences if each not in off]
        stored["checks_off"] = off and off[0].removeprefix(_CHECKS_OFF).split(", ")
    return _with_findings(stored, "findings")


def _with_findings(stored: Stored, key: str) -> Stored:
    if isinstance(findings := stored.get(key), list):
        stored[key] = [finding(each) if isinstance(each, dict) else each for each in findings]
    return stored


def finding(stored: Stored) -> Stored:
    """Of a report, a baseline or a history."""
    if stored.get("kind") == "flaky":
        stored["one_in"] = stored.get("one_in") or _UNMEASURED_FLAKE
    if stored.get("id") == "flaky-mismatch" and not stored.get("commands"):
        last = re.split(r"(?m)^case\b", str(stored.get("case")))[-1]
        stored["commands"] = re.findall(r"(?m)^COMMAND ([A-Z]\w+)", last.upper())[-1:]
    if str(stored.get("id")).startswith("cycles-") and "stalls" not in stored:
        stored["stalls"] = _stalls(str(stored.get("summary")))
    return stored


def _stalls(summary: str) -> dict[str, int]:
    """39fa22c counted two more cycles for every command, so only an error beyond that of the
    others means the same in both releases. Where a summary gives none, nothing is known."""
    shared = re.search(r"(\d+) cycles? too (few|many)", summary)
    offset = int(shared[1]) * (-1 if shared[2] == "few" else 1) if shared else 0
    if (own := re.match(r"(\w+) takes (\d+) cycles", summary)) and own[1] in Command.__members__:
        return {own[1]: int(own[2]) - CYCLES[Command[own[1]]] - offset}
    return {each.name: offset for each in Command if shared}


def history(database: "Connection") -> None:
    """39fa22c did not keep the runs of a finding. Their times tell."""
    database.executescript("""
        CREATE TABLE IF NOT EXISTS findings_runs (
            target TEXT NOT NULL, id TEXT NOT NULL,
            first_run INTEGER, last_run INTEGER, back_run INTEGER,
            PRIMARY KEY (target, id)
        );
        INSERT OR IGNORE INTO findings_runs SELECT target, id,
            (SELECT MAX(id) FROM runs WHERE target = f.target AND started <= f.first_seen),
            (SELECT MAX(id) FROM runs WHERE target = f.target AND started <= f.last_seen),
            (SELECT MAX(id) FROM runs WHERE target = f.target AND started <= f.came_back)
        FROM findings AS f;
    """)
