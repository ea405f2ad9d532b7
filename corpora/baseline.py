"""A baseline: the findings that a project has accepted, in a TOML file that it commits."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import tomlkit

from gtefuzz.corpora.case_text import LineError
from gtefuzz.corpora.files import InputError, reading, write_atomically, writing_to
from gtefuzz.corpora.records import Finding, Kind, RunResult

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
    summary: str = ""
    reason: str = ""


class _Baseline(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    finding: list[_Entry] = msgspec.field(default_factory=list)


def read_baseline(path: Path) -> list[Finding]:
    with reading(path):
        document = tomlkit.parse(path.read_text("utf-8-sig")).unwrap() or {
            "format": BASELINE_FORMAT
        }
        if document.get("format", BASELINE_FORMAT) != BASELINE_FORMAT:
            raise InputError(f"{path}: format {document['format']!r} needs a newer gtefuzz")
        entries = msgspec.convert(document, _Baseline).finding
    findings: dict[str, Finding] = {}
    for entry in entries:
        if entry.id in findings:
            raise InputError(f"{path}: {entry.id} is listed twice")
        findings[entry.id] = Finding(status="known", **msgspec.structs.asdict(entry))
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
    for position in reversed(range(len(tables))):
        if tables[position]["id"] in dropped:
            del tables[position]
    for finding in added:
        fields = {
            "id": finding.id,
            "kind": finding.kind,
            "cause": finding.cause,
            "summary": finding.summary,
        }
        case = tomlkit.value(f"'''\n{finding.case}'''")
        entry = {
            **{name: value for name, value in fields.items() if value},
            "reason": reason,
            "case": case,
        }
        if table := next((each for each in tables if each["id"] == finding.id), None):
            table.update(entry | {"reason": reason or table.get("reason", "")})
        else:
            tables.append(entry)
    if not tables:
        del document["finding"]
    with writing_to(path):
        write_atomically(path, tomlkit.dumps(document))
    return [finding.id for finding in added], dropped
