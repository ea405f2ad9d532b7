"""From a user's settings to a finished run. The command line and the service both start here."""

import importlib.util
import os
import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psutil
from msgspec import structs

from gtefuzz.adapters.catalog import make_target
from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.baseline import read_baseline
from gtefuzz.corpora.distilling import distil
from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.reading import case_files, read_cases
from gtefuzz.corpora.records import Finding, RunResult, SweepProgress, TraceSummary
from gtefuzz.fuzzer.bench import Setup
from gtefuzz.fuzzer.corpus_folder import CorpusFolder, cases_in, edges_covered
from gtefuzz.fuzzer.engine import Budget, Engine
from gtefuzz.fuzzer.ledger import Listener
from gtefuzz.fuzzer.plan import FuzzPlan, Plan
from gtefuzz.fuzzer.pool import LocalPool, Pool
from gtefuzz.fuzzer.sweeps import SWEEPS, SweepPlan
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import VIA_MASK, VIA_TIMER, VIAS
from gtefuzz.models.commands import Command
from gtefuzz.models.lanes import anywhere
from gtefuzz.models.quirks import QUIRKS

DEFAULT_SECONDS = 10.0
CHECKS = ("cycles", "cpu", "undefined")
_WORKER_MEGABYTES = 200


@dataclass(frozen=True)
class Settings:
    target: str = "demo"
    against: str | None = None
    timeout: float | None = None
    ignore: frozenset[int] = frozenset()
    seconds: float | None = None
    cases: int | None = None
    seed: int = field(default_factory=lambda: secrets.randbelow(10**9))
    workers: int | None = None
    commands: Sequence[Command] = tuple(Command)
    traces: Sequence[Path] = ()
    corpus: Path | None = None
    baseline: Path | None = None
    watched: Sequence[Finding] = ()  # replayed like a baseline's, but not accepted
    checks: Sequence[str] = ()
    scheduler: str | None = None

    @property
    def setup(self) -> Setup:
        return Setup(self.target, self.against, self.timeout, self.ignore)


class Run:
    """Making one checks the settings, so that bad input is refused before anything is written."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        setup = settings.setup
        if len(setup.ignore) == 64:
            raise InputError("every register is ignored, so there is nothing to compare")
        names = [name for name in (setup.target, setup.against) if name is not None]
        # On a cluster, only the workers need the target.
        targets = [] if settings.scheduler else list(map(make_target, names))
        self._megabytes = sum(target.megabytes for target in targets)
        accepted = read_baseline(settings.baseline) if settings.baseline else []
        watched = [
            structs.replace(each, status="new") for each in settings.watched if each.kind != "flaky"
        ]
        self._earlier = list({each.id: each for each in (*watched, *accepted)}.values())
        self.result = RunResult(
            target=setup.target,
            against=setup.against,
            seed=settings.seed,
            checks=tuple(each for each in CHECKS if each in settings.checks),
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            ignored=tuple(reg.NAMES[register] for register in sorted(setup.ignore)),
        )
        self._traced = [self._distil(file) for file in case_files(settings.traces)]
        self._corpus = [CorpusFolder(settings.corpus)] if settings.corpus else []
        stored = [cases_in(file) for corpus in self._corpus for file in corpus.open()]
        # Cycles have their own check, and blocks are only for a run that asks for them.
        barred = [VIA_TIMER] if "cpu" in settings.checks else list(VIAS)
        self._stored = [each[~anywhere(np.isin(each.ops & VIA_MASK, barred))] for each in stored]

    def _distil(self, file: Path) -> Batch:
        trace = distil(read_cases(file))
        if not len(trace.cases):
            raise InputError(f"{file}: this trace has no command to fuzz from")
        edges = len(edges_covered(trace.cases))
        summary = TraceSummary(
            str(file), trace.operations, dict(trace.commands), len(trace.cases), edges
        )
        self.result.traces.append(summary)
        return trace.cases

    def open_pool(self) -> Pool:
        if address := self.settings.scheduler:
            if not importlib.util.find_spec("distributed"):
                raise TargetError(
                    "--scheduler needs Dask: install gtefuzz with its extra, [cluster]"
                )
            from gtefuzz.fuzzer.cluster import ClusterPool

            return ClusterPool(self.settings.setup, address)
        workers = self.settings.workers or default_workers(self._megabytes)
        return LocalPool(self.settings.setup, workers)

    def plan(self) -> Plan:
        seed, commands = self.settings.seed, self.settings.commands
        return FuzzPlan(
            seed,
            commands,
            stored=self._stored,
            traced=self._traced,
            cpu="cpu" in self.settings.checks,
        )

    def budget(self) -> Budget:
        seconds, cases = self.settings.seconds, self.settings.cases
        return Budget(seconds or (None if cases else DEFAULT_SECONDS), cases)

    def execute(
        self, listeners: Sequence[Listener] = (), stop: threading.Event | None = None
    ) -> RunResult:
        return Engine(
            self.result,
            self.plan(),
            self.open_pool,
            self.budget(),
            self.settings.commands,
            candidates=() if self.settings.setup.against else tuple(QUIRKS),
            earlier=self._earlier,
            listeners=[*self._corpus, *listeners],
            stop=stop or threading.Event(),
        ).run()


class SweepRun(Run):
    def __init__(self, kind: str, settings: Settings) -> None:
        super().__init__(replace(settings, commands=SWEEPS[kind].commands, seed=0))
        self.result.sweep = SweepProgress(kind, 0, SWEEPS[kind].points)

    def resume(self, earlier: RunResult) -> bool:
        """Take over an unfinished result, if it is of this same sweep."""

        def subject(result: RunResult) -> object:
            return result.sweep and result.sweep.kind, result.target, result.ignored

        if earlier.outcome == "complete" or subject(earlier) != subject(self.result):
            return False
        earlier.outcome, earlier.error = "running", ""
        self.result = earlier
        return True

    def plan(self) -> Plan:
        assert self.result.sweep
        return SweepPlan(self.result.sweep)

    def budget(self) -> Budget:
        return Budget()


def default_workers(target_megabytes: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    room = psutil.virtual_memory().available // ((_WORKER_MEGABYTES + target_megabytes) << 20)
    return max(1, min(cores or 1, room))
