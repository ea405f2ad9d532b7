"""What a run's settings name: its files, its targets and its workers."""

import importlib.util
import os
from collections.abc import Collection, Sequence
from pathlib import Path

import psutil
from msgspec.structs import replace

from gtefuzz.adapters.catalog import REFERENCE, make_target, rooted
from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.baseline import read_baseline
from gtefuzz.corpora.records import Finding, RunResult, SweepProgress
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.run.corpus_folder import (
    CorpusFolder,
    cases_in,
    fuzzable,
    states_in,
)
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.fuzzer.run.traces import Traces
from gtefuzz.fuzzer.run.workers import LocalPool, Pool
from gtefuzz.fuzzer.settings import Settings
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch

_WORKER_MEGABYTES = 200  # about what one takes without its target: see docs/figures.md


class Inputs:
    def __init__(
        self, settings: Settings, watched: Sequence[Finding], known: Sequence[Finding]
    ) -> None:
        self._settings = settings
        names = [name for name in (settings.target, settings.against) if name is not None]
        # On a cluster, only the workers need the target.
        targets = [] if settings.scheduler else list(map(make_target, names))
        self.megabytes = sum(target.megabytes for target in targets)
        accepted = [*known, *(read_baseline(settings.baseline) if settings.baseline else ())]
        unaccepted = [replace(each, status="new") for each in watched]
        self.earlier = list({each.id: each for each in (*unaccepted, *accepted)}.values())
        self.traces = Traces(settings.traces)
        files = CorpusFolder(settings.corpus).open() if settings.corpus else []
        stored = Batch.join([Batch.none(), *map(cases_in, files)])
        kept = CorpusFolder(settings.corpus).kept(settings.target) if settings.corpus else []
        self.kept = fuzzable(Batch.join([Batch.none(), *map(states_in, kept)]), ())
        self._checks = settings.chosen_checks()
        self._stored = fuzzable(stored, self._checks)
        self.unusable = len(stored) - len(self._stored)

    def empty_result(self) -> RunResult:
        settings = self._settings
        return RunResult(
            target=settings.target,
            against=settings.against,
            seed=settings.chosen_seed(),
            rooted_target=rooted(settings.target, Path.cwd()),
            time_limit=settings.time,
            case_limit=settings.cases,
            timeout=settings.timeout,
            baseline=str(settings.baseline) if settings.baseline else None,
            commands=tuple(each.name for each in settings.commands),
            checks=settings.chosen_checks(),
            ignored=tuple(reg.NAMES[register] for register in sorted(settings.ignore)),
            traces=self.traces.summaries,
        )

    def empty_sweep(self, kind: str, points: int) -> RunResult:
        return replace(self.empty_result(), sweep=SweepProgress(kind, 0, points))

    def plan(self, seed: int) -> Plan:
        commands, traces = tuple(self._settings.commands), self.traces
        return Plan(seed, commands, self._checks, traces.states(), self._stored, traces.idioms())

    def without(self, checks: Collection[str]) -> tuple[tuple[str, ...], Batch]:
        """The other checks, and the stored cases that need only those."""
        others = tuple(each for each in self._checks if each not in checks)
        usable = fuzzable(self._stored, others)
        self.unusable += len(self._stored) - len(usable)
        return others, usable


def open_pool(settings: Settings, target_megabytes: int) -> Pool:
    if not settings.scheduler:
        return LocalPool(settings, settings.workers or _default_workers(target_megabytes))
    if not importlib.util.find_spec("distributed"):
        raise TargetError("--scheduler needs Dask: install gtefuzz with its extra, [cluster]")
    from gtefuzz.fuzzer.run.cluster import ClusterPool

    return ClusterPool(settings, settings.scheduler)


def _default_workers(target_megabytes: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    room = psutil.virtual_memory().available // ((_WORKER_MEGABYTES + target_megabytes) << 20)
    return max(1, min(cores or 1, room))


def idle_oracle(settings: Settings) -> Oracle:
    """For triage with no budget. Nothing is sent, so the targets need not be on this machine."""
    against = Runner(REFERENCE) if settings.against else None
    return Oracle(Runner(REFERENCE), against, settings.ignore)
