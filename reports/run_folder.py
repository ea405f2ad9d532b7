"""The folder that a run writes: a file a finding as it is found, and the reports."""

import re
import time
from itertools import count
from pathlib import Path

import msgspec

from gtefuzz.corpora.files import InputError, write_atomically
from gtefuzz.corpora.records import Event, Finished, Found, RunResult, Withdrawn, read_result
from gtefuzz.reports.junit import junit
from gtefuzz.reports.pages import report_page
from gtefuzz.reports.sarif import sarif

DEFAULT_PARENT = Path("gtefuzz-runs")
_RESULTS = ("report.json", "report.html", "report.sarif", "junit.xml", "findings", "originals")
_SECONDS_BETWEEN_SAVES = 5  # a killed run loses little, and saving takes little of its time


def new_folder(parent: Path, target: str) -> Path:
    name = time.strftime("%Y%m%d-%H%M%S-") + re.sub(r"\W+", "-", target.partition(":")[0])
    parent.mkdir(parents=True, exist_ok=True)
    for attempt in count(1):
        folder = parent / (name if attempt == 1 else f"{name}-{attempt}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


def refuse_if_used(folder: Path) -> None:
    """A run whose target never started has left nothing worth keeping."""
    if not any((folder / name).exists() for name in _RESULTS):
        return
    if (folder / "report.json").exists():
        earlier = read_result(folder)
        if earlier.outcome == "failed" and not earlier.cases and not earlier.findings:
            return
    raise InputError(f"{folder} holds the results of another run; give --out a new folder")


class RunFolder:
    def __init__(self, path: Path, result: RunResult) -> None:
        self.path = path
        self._save(result)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Found):
            write_atomically(self.path / event.finding.file, event.finding.case)
            if event.original:
                write_atomically(self._original(event.finding.file), event.original)
        elif isinstance(event, Withdrawn):
            (self.path / event.finding.file).unlink(missing_ok=True)
            self._original(event.finding.file).unlink(missing_ok=True)
        overdue = event.result.seconds - self._saved_at > _SECONDS_BETWEEN_SAVES
        if overdue or isinstance(event, Found | Withdrawn | Finished):
            self._save(event.result)
        if isinstance(event, Finished):
            write_atomically(self.path / "junit.xml", junit(event.result, self.path))
            write_atomically(self.path / "report.sarif", sarif(event.result, self.path))
            write_atomically(self.path / "report.html", report_page(event.result))

    def _original(self, file: str) -> Path:
        return self.path / "originals" / Path(file).name

    def _save(self, result: RunResult) -> None:
        self._saved_at = result.seconds
        write_atomically(
            self.path / "report.json", msgspec.json.format(msgspec.json.encode(result)) + b"\n"
        )
