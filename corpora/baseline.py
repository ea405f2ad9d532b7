"""A baseline: the findings that a project has accepted, in a TOML file that it commits."""

import hashlib
import textwrap
import tomllib
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import msgspec
import tomlkit
from filelock import FileLock
from platformdirs import user_cache_path

from gtefuzz.corpora import fingerprints, upgrade
from gtefuzz.corpora.case_text import LineError, format_cases
from gtefuzz.corpora.files import InputError, reading, write_atomically, writing_to
from gtefuzz.corpora.records import COUNTED, Claim, Difference, Finding, Kind, RunResult
from gtefuzz.models.cases import STEPS, command_names
from gtefuzz.models.outputs import CELLS

BASELINE_FORMAT = 1
_HEAD = (
    "# Findings that `gtefuzz run --baseline` reports as known. `gtefuzz accept` keeps this file.\n"
)
_WIDTH = 100  # of a fingerprint's lines
_MOST_CASES = 32  # of a flake, which may have thousands; it is held to its rate, not to them
_WORDS = {"steps": STEPS.keys(), "outputs": {*CELLS, "trap", "crash", "hang"}, "after": {*COUNTED}}


class _Entry(Claim, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9][a-z0-9-]{0,99}\Z")]  # it names a file
    case: str
    kind: Kind = "mismatch"
    cause: str | None = None
    also: tuple[str, ...] = ()
    summary: str = ""
    reason: str = ""
    gave: dict[str, int] = msgspec.field(default_factory=dict)  # the wrong values, as accepted


class _Baseline(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    finding: list[_Entry] = msgspec.field(default_factory=list)


def read_baseline(path: Path) -> list[Finding]:
    with reading(path):
        return _findings(path.read_text("utf-8-sig"))


def _findings(text: str) -> list[Finding]:
    """Raises ValueError."""
    document = tomllib.loads(text) or {"format": BASELINE_FORMAT}
    if isinstance(version := document.get("format"), int) and version > BASELINE_FORMAT:
        raise ValueError(f"format {version} needs a newer gtefuzz")
    findings: dict[str, Finding] = {}
    for entry in msgspec.convert(upgrade.baseline(document), _Baseline).finding:
        if entry.id in findings:
            raise ValueError(f"{entry.id} is listed twice")
        try:
            findings[entry.id] = _finding(entry)
        except LineError as problem:
            raise ValueError(f"in the case of {entry.id}, line {problem}") from None
        except ValueError as problem:
            raise ValueError(f"{entry.id}: {problem}") from None
    return list(findings.values())


def _finding(entry: _Entry) -> Finding:
    fields = msgspec.structs.asdict(entry)
    claim = Claim(**{name: fields.pop(name) for name in Claim.__struct_fields__})
    for key, words in _WORDS.items():
        if unknown := {*getattr(claim, key)} - words:
            raise ValueError(f"{min(unknown)!r} cannot be among its {key}")
    if unknown := {name for step in claim.history for name in step.split("|")} - STEPS.keys():
        raise ValueError(f"{min(unknown)!r} cannot be in its history")
    if claim.fingerprint:
        fingerprints.parse(claim.fingerprint)
    finding = Finding(
        status="known",
        differences=tuple(Difference(name, 0, value) for name, value in fields.pop("gave").items()),
        commands=command_names(claim.pattern[-1] if claim.history else claim.actions),
        one_in=claim.turns // max(1, claim.strikes) or None,
        claim=msgspec.structs.replace(claim, fingerprint="".join(claim.fingerprint.split())),
        **fields,
    )
    if not finding.cases():
        raise ValueError("its case is empty")
    return finding


def accept_into(result: RunResult, path: Path, reason: str) -> dict[str, list[str]]:
    """Add a run's new findings, and drop its fixed ones so that a return counts as new. A known
    one gains what the run learnt that it vouches for.

    Everything else in the file stays as the user wrote it. Returns the ids by what befell them.
    """
    name = hashlib.sha256(bytes(path.resolve())).hexdigest()  # the lock stays out of the project
    with writing_to(path), FileLock(user_cache_path("gtefuzz") / f"{name}.lock"):
        with reading(path):
            text = path.read_text("utf-8-sig") if path.exists() else _HEAD
            listed = {each.id: each for each in _findings(text)}
            document = tomlkit.parse(text if text.endswith("\n") or not text else f"{text}\n")
            done = _merge(document, listed, result, reason)
            _findings(text := tomlkit.dumps(document))
        write_atomically(path, text)
    return done


def _merge(
    document: Any, listed: dict[str, Finding], result: RunResult, reason: str
) -> dict[str, list[str]]:
    document.setdefault("format", BASELINE_FORMAT)
    if not isinstance(tables := document.get("finding", tomlkit.aot()), tomlkit.items.AoT):
        raise InputError("give each finding of the baseline a [[finding]] table of its own")
    done: dict[str, list[str]] = {"Accepted": [], "Updated": [], "Dropped, as fixed,": []}
    for finding in result.findings:
        stored = listed.get(finding.id)
        table = next((each for each in tables if each["id"] == finding.id), None)
        if finding.status == "new":
            fields = dict(_entry(finding, reason or (stored.reason if stored else "")))
            tables.append(fields) if table is None else _rewrite(table, fields)
            done["Accepted"].append(finding.id)
        elif stored and finding.status == "fixed":
            _drop(document, tables, tables.index(table))
            done["Dropped, as fixed,"].append(finding.id)
        elif stored and (finding.claim, finding.cause) != (stored.claim, stored.cause):
            _rewrite(table, dict(_entry(finding, stored.reason)))
            done["Updated"].append(finding.id)
    if tables and "finding" not in document:
        document["finding"] = tables
    return done


def _entry(finding: Finding, reason: str) -> Iterator[tuple[str, object]]:
    yield from (("id", finding.id), ("kind", finding.kind))
    yield from [("cause", finding.cause)] if finding.cause else ()
    yield from [("also", finding.also)] if finding.also else ()
    yield from (("summary", finding.summary), ("reason", reason))
    for key, value in msgspec.to_builtins(finding.claim).items():
        if key == "fingerprint":
            value = _block(textwrap.fill(value, _WIDTH) + "\n")
        elif key == "trigger":
            value = tomlkit.array().multiline(True) + list(map(_inline, value))
        yield key, _inline(value) if isinstance(value, dict) else value
    yield "gave", _inline({e.name: tomlkit.value(f"{e.actual:#x}") for e in finding.differences})
    is_long = not finding.claim.after and len(cases := finding.cases()) > _MOST_CASES
    yield "case", _block(format_cases(cases[-_MOST_CASES:]) if is_long else finding.case)


def _block(text: str) -> object:
    return text if "'''" in text else tomlkit.value(f"'''\n{text}'''")


def _inline(values: dict[str, Any]) -> object:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _rewrite(table: Any, fields: dict[str, object]) -> None:
    for key in [each for each in table if each not in fields]:
        del table[key]
    table.update(fields)


def _drop(document: Any, tables: Any, position: int) -> None:
    """Comments above the next entry, or at the file's end, are parsed as the end of this one."""
    trailing = takewhile(lambda item: item[0] is None, reversed(tables[position].value.body))
    comments = [item for _, item in trailing][::-1]
    del tables[position]
    if position < len(tables):
        text = "".join(each.as_string() for each in comments).lstrip("\n")
        tables[position].trivia.indent = text + tables[position].trivia.indent
    else:
        for each in comments:
            (tables[-1] if tables else document).add(each)
