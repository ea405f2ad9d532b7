"""A baseline: the findings that a project has accepted, in a TOML file that it commits."""

import tomllib
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import msgspec
import tomlkit

from gtefuzz.corpora import upgrade
from gtefuzz.corpora.case_text import LineError
from gtefuzz.corpora.files import InputError, reading, write_atomically, writing_to
from gtefuzz.corpora.records import Difference, Finding, Kind, RunResult

BASELINE_FORMAT = 1
_NEW_FILE = f"""\
# Findings that `gtefuzz run --baseline` reports as known. `gtefuzz accept` keeps this file.
format = {BASELINE_FORMAT}
"""


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    id: Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9][a-z0-9-]{0,99}\Z")]  # it names a file
    case: str
    kind: Kind = "mismatch"
    cause: str | None = None
    also: tuple[str, ...] = ()
    summary: str = ""
    reason: str = ""
    commands: tuple[str, ...] = ()  # of a flake: where it strikes,
    one_in: Annotated[int, msgspec.Meta(gt=0)] | None = None  # and how often
    stalls: dict[str, int] = msgspec.field(default_factory=dict)
    gave: dict[str, int] = msgspec.field(default_factory=dict)  # the wrong values, as accepted


class _Baseline(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    finding: list[_Entry] = msgspec.field(default_factory=list)


def read_baseline(path: Path) -> list[Finding]:
    with reading(path):
        document = tomllib.loads(path.read_text("utf-8-sig")) or {"format": BASELINE_FORMAT}
        if isinstance(version := document.get("format"), int) and version > BASELINE_FORMAT:
            raise InputError(f"{path}: format {version} needs a newer gtefuzz")
        entries = msgspec.convert(upgrade.baseline(document), _Baseline).finding
    findings: dict[str, Finding] = {}
    for entry in entries:
        if entry.id in findings:
            raise InputError(f"{path}: {entry.id} is listed twice")
        fields = msgspec.structs.asdict(entry)
        gave = tuple(Difference(name, 0, value) for name, value in fields.pop("gave").items())
        findings[entry.id] = Finding(status="known", differences=gave, **fields)
        try:
            if not findings[entry.id].cases():
                raise InputError(f"{path}: the case of {entry.id} is empty")
        except LineError as problem:
            raise InputError(f"{path}: in the case of {entry.id}, line {problem}") from None
    return list(findings.values())


def accept_into(result: RunResult, path: Path, reason: str) -> tuple[list[str], list[str]]:
    """Add a run's new findings, and drop its fixed ones so that a return counts as new.

    Everything else in the file stays as the user wrote it. Returns the ids added and dropped.
    """
    listed = {finding.id for finding in read_baseline(path)} if path.exists() else set()
    document = tomlkit.parse(path.read_text("utf-8-sig") if path.exists() else _NEW_FILE)
    document.setdefault("format", BASELINE_FORMAT)
    tables: Any = document.setdefault("finding", tomlkit.aot())
    added = [each for each in result.findings if each.status == "new"]
    dropped = [each.id for each in result.findings if each.status == "fixed" and each.id in listed]
    for finding in added:
        if table := next((each for each in tables if each["id"] == finding.id), None):
            table.update(_entry(finding, reason or table.get("reason", "")))
        else:
            tables.append(_entry(finding, reason))
    for position in reversed(range(len(tables))):
        if tables[position]["id"] in dropped:
            _drop(tables, position)
    if not tables:
        del document["finding"]
    with writing_to(path):
        write_atomically(path, tomlkit.dumps(document))
    return [finding.id for finding in added], dropped


def _entry(finding: Finding, reason: str) -> dict[str, object]:
    gave = _inline({each.name: tomlkit.value(f"{each.actual:#x}") for each in finding.differences})
    cause = {"cause": finding.cause} if finding.cause else {}
    also = {"also": list(finding.also)} if finding.also else {}
    case = tomlkit.value(f"'''\n{finding.case}'''")
    heading = {"id": finding.id, "kind": finding.kind, **cause, **also, "summary": finding.summary}
    flake = {"commands": list(finding.commands), "one_in": finding.one_in} if finding.one_in else {}
    stalls = {"stalls": _inline(finding.stalls)} if finding.stalls else {}
    return {**heading, "reason": reason, **flake, **stalls, "gave": gave, "case": case}


def _inline(values: dict[str, Any]) -> object:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _drop(tables: Any, position: int) -> None:
    """Comments above the next entry are parsed as the end of this one, and must stay."""
    trailing = takewhile(lambda item: item[0] is None, reversed(tables[position].value.body))
    comments = "".join(reversed([item.as_string() for _, item in trailing])).lstrip("\n")
    del tables[position]
    if position < len(tables):
        tables[position].trivia.indent = comments + tables[position].trivia.indent
