"""A folder of cases that carries over from run to run.

`findings/` keeps files as they were given. `states/` holds what was distilled from traces and
logs, and is thinned out on request. `reached/` holds, for each target that gives feedback, the
cases that reached its rarest code; each run puts its own in their place.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.files import write_atomically, writing_to
from gtefuzz.corpora.reading import files_inside, read_cases, read_stretches
from gtefuzz.corpora.records import Event, Found
from gtefuzz.fuzzer.generation.coverage import witnesses
from gtefuzz.fuzzer.traces.distilling import distil
from gtefuzz.fuzzer.triage.findings import as_text
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.causes import model_with
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.commands import DEFINED
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import anywhere
from gtefuzz.models.ways import MEANS, PLACE, VIA_MASK, VIA_TIMER
from gtefuzz.reports.console import warn

_LONGEST_FINDING = 200  # in steps; a batch pads all cases to its longest, so more is a trace


def edges_covered(cases: Batch) -> dict[int, int]:
    return witnesses(cases, edge_corpus.load().reachable, tries=len(cases))


def cases_in(file: Path) -> Batch:
    """Short cases as they are, since the order of steps may matter; longer ones as their states."""
    if any(len(each) > _LONGEST_FINDING for each in read_stretches(file)):
        return distil(read_stretches(file, warn)).cases
    return Batch.of(list(read_cases(file)))


def states_in(file: Path) -> Batch:
    """With the writes that start each case as its state again."""
    return Batch.packed(list(read_cases(file)))


def fuzzable(cases: Batch, checks: Sequence[str]) -> Batch:
    """Cycles and undefined commands have checks of their own, and blocks wait to be asked for."""
    undefined = [COMMAND | number for number in range(64) if number not in DEFINED]
    is_interrupted = cases.ops & PLACE.mask == PLACE("interrupt")
    is_asked_for = np.where(is_interrupted, "interrupts" in checks, "cpu" in checks)
    barred = (cases.ops & MEANS.mask == VIA_TIMER) | (cases.ops & VIA_MASK != 0) & ~is_asked_for
    return cases[~anywhere(barred | np.isin(cases.actions(), undefined))]


@dataclass(frozen=True)
class CorpusFolder:
    path: Path

    def files(self, part: str = "") -> list[Path]:
        return files_inside(self.path / part)

    def open(self) -> list[Path]:
        """Its files. The first run makes the folder."""
        with writing_to(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        return self.files()

    def add(self, file: Path) -> Path | None:
        """Returns where it went, or None if it has nothing to add."""
        head = list(islice(read_cases(file), 2))
        if file.parent.name == "findings" or (
            len(head) == 1 and len(head[0].steps) <= _LONGEST_FINDING
        ):
            return self._store(
                "findings", file.name, format_cases(read_cases(file), _comment(file))
            )
        return self._store_states(file.name, distil(read_stretches(file, warn)).cases)

    def kept(self, target: str) -> list[Path]:
        own = f"{_digest(target.encode())}-{{}}"
        files = self.files("reached")
        return [each for each in files if each.stem == own.format(_digest(each.read_bytes()))]

    def keep(self, target: str, cases: Batch) -> None:
        if len(cases):
            earlier, text = self.kept(target), as_text(cases.cases(), f"For {target!r}")
            path = self._store("reached", _digest(target.encode()), text)
            for file in set(earlier) - {path}:
                file.unlink(missing_ok=True)

    def _store_states(self, name: str, cases: Batch) -> Path | None:
        text = format_cases(cases.cases())
        return self._store("states", name, text) if text else None

    def _store(self, part: str, name: str, text: str) -> Path:
        """Named after its content, so that nothing is overwritten and nothing is there twice."""
        digest = _digest(text.encode())
        stem = re.sub(r"\W+", "-", name.partition(".")[0]).removesuffix(f"-{digest}")
        path = self.path / part / f"{stem}-{digest}.gte"
        with writing_to(self.path):
            write_atomically(path, text)
        return path

    def distil(self) -> tuple[int, int]:
        """Keep a state for each edge, quirk and word. Returns the numbers before and after."""
        # A file that someone else put here, or edited, is not ours to thin out.
        files = [
            each for each in self.files("states") if each.stem.endswith(_digest(each.read_bytes()))
        ]
        cases = Batch.join(
            [Batch.none(), *(distil(read_stretches(file, warn)).cases for file in files)]
        )
        if not len(cases):
            return 0, 0
        needed = {*edges_covered(cases).values(), *np.unique(cases.values[0], return_index=True)[1]}
        right = run_batch(cases)
        for name in QUIRKS:
            wrong = (run_batch(cases, model_with(frozenset({name}))) ^ right).any()
            needed.update(np.flatnonzero(wrong)[:1])
        kept = self._store_states("distilled", cases[np.array(sorted(needed))])
        for file in files:
            if file != kept:
                file.unlink()
        return len(cases), len(needed)

    def __call__(self, event: Event) -> None:
        """As a run's listener, it keeps each finding."""
        if isinstance(event, Found) and event.original and event.finding.kind != "flaky":
            self._store("findings", event.finding.id, event.finding.case)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _comment(file: Path) -> str:
    if file.suffix != ".gte":
        return ""
    lines = file.read_text("utf-8-sig", errors="replace").splitlines()
    return "\n".join(line[1:].strip() for line in lines if line.startswith("#"))
