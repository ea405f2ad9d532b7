"""A run as SARIF 2.1.0, which editors and code scanning read."""

import json
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gtefuzz.corpora.records import Finding, RunResult
from gtefuzz.reports import places


def sarif(result: RunResult, folder: Path) -> str:
    findings = [each for each in result.findings if each.status != "fixed"]
    rules = [{"id": each.id, "shortDescription": _text(each.summary)} for each in findings]
    run = {
        "tool": {"driver": {"name": "gtefuzz", "version": version("gtefuzz"), "rules": rules}},
        "invocations": [{"executionSuccessful": result.outcome == "complete"}],
        "results": [_result(each, folder) for each in findings],
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _result(finding: Finding, folder: Path) -> dict[str, Any]:
    """One with no place stands at its case."""
    found = [
        _location(Path(each.file), each.line)
        | {"message": _text(f"{places.evidence(each)} ({places.sureness(each)})")}
        for each in finding.places
    ]
    return {
        "ruleId": finding.id,
        "level": "error" if finding.status == "new" else "note",
        "message": _text(f"{finding.summary} {finding.fix}".strip()),
        "locations": found[:1] or [_location(folder / finding.file, 1)],
        "relatedLocations": found[1:],
        "partialFingerprints": {"gtefuzzId/v1": finding.id},
        "suppressions": [{"kind": "external"}] * (finding.status == "known"),
    }


def _location(file: Path, line: int) -> dict[str, Any]:
    uri = file.as_uri() if file.is_absolute() else quote(file.as_posix())
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}


def _text(text: str) -> dict[str, str]:
    """A bracket would begin a link."""
    return {"text": re.sub(r"[\[\]]", r"\\\g<0>", text)}
