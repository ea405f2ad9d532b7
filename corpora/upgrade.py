"""What earlier releases stored, as today's would have. No other file knows of those releases.

Each function takes a file's plain data as it was read, before its types are checked.
"""

import re
from typing import TYPE_CHECKING, Any

from gtefuzz.models.cases import NOTHING, STEPS, step_name
from gtefuzz.models.commands import CYCLES, Command
from gtefuzz.models.outputs import CELLS, FAMILIES, FLAG_CELLS, STAGES

if TYPE_CHECKING:
    from sqlite3 import Connection

Stored = dict[str, Any]
_CLAIM = ("steps", "outputs", "way", "trigger", "after", "stalls")
_RESERVED = "reserved-bits"
_FLAGS = list(FLAG_CELLS)
_OUTPUTS = {name: list(family.names) for name, family in FAMILIES.items()}
_OUTPUTS |= {name: [name] for name in ("crash", "hang", "trap")}
_OUTPUTS |= {"flag": _FLAGS, "stale-flag": _FLAGS, _RESERVED: [], "quotient": ["SXY2", "MAC0"]}
_WRITTEN = {"SXYP": _OUTPUTS["sxy"], "IRGB": ["IR0", *_OUTPUTS["ir"]]}
_CHECKS_OFF = "The CPU checks that were off: "


def baseline(stored: Stored) -> Stored:
    for entry in _tables(stored, "finding"):
        if entry.keys().isdisjoint(_CLAIM):
            entry |= _claim(entry, entry.get("gave"))
        for key in ("commands", "one_in"):
            entry.pop(key, None)
    return stored


def report(stored: Stored) -> Stored:
    sentences = stored.get("not_tested")
    if "gaps" not in stored and isinstance(sentences, list):
        off = [each for each in sentences if str(each).startswith(_CHECKS_OFF)]
        stored["gaps"] = [each for each in sentences if each not in off]
        stored["checks_off"] = off and off[0].removeprefix(_CHECKS_OFF).split(", ")
    for each in _tables(stored, "findings"):
        finding(each)
    return stored


def finding(stored: Stored) -> Stored:
    """Of a report or a history."""
    if "claim" not in stored:
        gave = {each.get("name"): each.get("actual") for each in _tables(stored, "differences")}
        stored["claim"] = _claim(stored, gave)
    return stored


def _tables(stored: Stored, key: str) -> list[Stored]:
    """Anything else is left for the check of types to refuse."""
    values = stored.get(key)
    return [each for each in values if isinstance(each, dict)] if isinstance(values, list) else []


def _claim(stored: Stored, gave: object) -> Stored:
    """Neither release stored what a finding vouches for, but its id says where the bug shows. A
    crash has only its case, from which a run works out its trigger."""
    name, kind = re.sub(r"-\d+$", "", str(stored.get("id"))), stored.get("kind", "mismatch")
    if stored.get("cause") or kind in ("crash", "hang"):
        return {}
    if name.startswith("cycles-"):
        return {"stalls": _stalls(str(stored.get("summary")))}
    if name.startswith("cpu-") and name != "cpu-read":
        return {"way": name.removeprefix("cpu-")}
    last = re.split(r"(?m)^CASE\b", str(stored.get("case")).upper())[-1]
    own = [each for each in re.findall(r"(?m)^COMMAND (\w+)", last) if each in STEPS][-1:]
    spoilt = [each for each in (gave if isinstance(gave, dict) else ()) if each in CELLS]
    also = stored.get("also")
    places = [_place(str(each)) for each in (name, *(also if isinstance(also, list) else ()))]
    steps = sorted({step for some, _ in places for step in some}) or own or ["transfer"]
    outputs = sorted({*spoilt, *(output for _, some in places for output in some)})
    if name.endswith(_RESERVED):
        return {"steps": steps, "way": _RESERVED}
    if kind == "flaky":
        rate = {"turns": stored["one_in"]} if stored.get("one_in") else {}
        is_anywhere = name.count("-") == 1 and name != "flaky-mismatch"
        return {"steps": [] if is_anywhere else steps, "outputs": outputs or _FLAGS, **rate}
    return {
        "steps": steps,
        "outputs": outputs or re.findall(r"(?m)^READ (\w+)", last.replace("FLAG", "FLAG31")),
    }


def _place(name: str) -> tuple[list[str], list[str]]:
    """The steps and the outputs that an id such as `colour-rgb` stands for."""
    name = name.removeprefix("flaky-").replace("divider-quotient", "perspective-quotient")
    if name.startswith("write-") and (step := f"write-{name[6:].upper()}") in STEPS:
        return [step], _WRITTEN.get(step[6:], [step[6:]] if step[6:] in CELLS else _FLAGS)
    for stage, actions in (*STAGES.items(), ("register", [NOTHING]), ("", ())):
        if name.startswith(stage) and (output := name[len(stage) :].lstrip("-")) in _OUTPUTS:
            return list(map(step_name, actions)), _OUTPUTS[output]
    return [], []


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
