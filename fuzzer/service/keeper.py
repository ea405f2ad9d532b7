"""Runs each target in turn, when its schedule says so or its binary has changed."""

import contextlib
import shutil
import threading
import traceback
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.records import (
    Event,
    Finding,
    Finished,
    Found,
    Progressed,
    RunResult,
    Withdrawn,
    read_result,
)
from gtefuzz.fuzzer.run.phases import Run
from gtefuzz.fuzzer.service.arrivals import STARTED_AGAIN
from gtefuzz.fuzzer.service.builds import build_of, marks
from gtefuzz.fuzzer.service.config import Config, Job, read_config
from gtefuzz.fuzzer.service.history import History
from gtefuzz.reports import wording
from gtefuzz.reports.console import say
from gtefuzz.reports.run_folder import RunFolder

_POLL_SECONDS = 1.0  # prompt enough for a person, and a look at the files costs little
_REBUILT = "The target or its settings changed during this run."


class Keeper:
    def __init__(self, config: Config, history: History) -> None:
        self.config, self.history = config, history
        self.reports = config.data / "runs"
        self.live: tuple[str, RunResult] | None = None
        self.config_error = ""
        self._config_mark = marks([config.source])
        self._builds: dict[str, str] = {}
        self.stirred = datetime.now(UTC)  # when it last showed that it is not stuck
        self._refuse_if_emptied(config)
        for run in history.mark_cut_runs():
            self._finish_cut_report(self.reports / str(run))

    def _finish_cut_report(self, folder: Path) -> None:
        with contextlib.suppress(InputError):  # it was cut before it had one
            error = "The service was killed during this run."
            result = replace(read_result(folder), outcome="failed", error=error)
            RunFolder(folder, result)(Finished(result))

    def _refuse_if_emptied(self, config: Config) -> None:
        """Or `demo` would take the place of the user's targets, and hide their bugs."""
        if not config.names_targets and {*self.config.jobs, *self.history.targets()} - {"demo"}:
            raise InputError(f"{config.source} names no target; add a table, as in [targets.demo]")

    def serve(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.take_turns(stop)
            stop.wait(_POLL_SECONDS)

    def take_turns(self, stop: threading.Event) -> None:
        self._read_changed_config()
        for job in self.config.jobs.values():
            self.stirred = datetime.now(UTC)
            build = build_of(job)
            if not stop.is_set() and (reason := self._reason_to_run(job, build)):
                self._run(job, reason, build, stop)
                self._prune(job)

    def _read_changed_config(self) -> None:
        """The address and the data folder stay as they were at the start."""
        if (mark := marks([self.config.source])) != self._config_mark:
            self._config_mark, self.config_error = mark, ""
            try:
                fresh = read_config(self.config.source)
                self._refuse_if_emptied(fresh)
                self.config = replace(self.config, jobs=fresh.jobs, keep_runs=fresh.keep_runs)
            except InputError as problem:
                self.config_error = str(problem)

    def next_run(self, job: Job) -> datetime | None:
        runs = self.history.runs(job.name)
        return job.schedule.after(datetime.fromisoformat(runs[0]["started"])) if runs else None

    def _reason_to_run(self, job: Job, build: str) -> str | None:
        # A binary that differs from the last look may still be being written.
        settled, self._builds[job.name] = self._builds.get(job.name, build) == build, build
        runs, due = self.history.runs(job.name), self.next_run(job)
        if not settled:
            return None
        if not due or runs[0]["outcome"] in STARTED_AGAIN:
            return "start"
        if runs[0]["build"] != build:
            return "changed"
        return "schedule" if due <= datetime.now(UTC) else None

    def _run(self, job: Job, reason: str, build: str, stop: threading.Event) -> None:
        number = self.history.begin_run(job.name, reason, build)
        rows = self.history.findings(job.name)
        # Replaying what was found before is how the service learns that it is fixed.
        watched = [row["finding"] for row in rows if row["state"] in ("open", "back")]
        result = RunResult(target=job.settings().target, seed=0)
        saved_at, halt, folder = 0.0, threading.Event(), None
        trusted: RunResult | None = None  # how it stood when its target was rebuilt
        withdrawn: dict[str, Finding] = {}

        def remember(event: Event) -> None:
            nonlocal result, saved_at, trusted
            self.stirred = datetime.now(UTC)
            is_due = (
                type(event) is not Progressed or event.result.seconds > saved_at + _POLL_SECONDS
            )
            if is_due and not trusted and build_of(job) != build:
                trusted = replace(result, outcome="interrupted", error=_REBUILT)
            if trusted or stop.is_set():
                halt.set()
            if trusted and not isinstance(event, Finished):
                return
            event = Finished(trusted) if trusted else event
            self.live = job.name, (result := event.result)
            assert folder
            folder(event)  # first, so that a finding has a card as soon as it is shown
            self._record(job.name, number, event, withdrawn)
            if is_due:
                saved_at = result.seconds
                self.history.update_run(number, replace(result, outcome="running"))

        try:
            run = Run(job.settings(), watched)
            result = run.result
            self.live, folder = (job.name, result), RunFolder(self.reports / str(number), result)
            run.execute([remember], halt)
        except Exception as problem:  # one broken target must not stop the others
            if not isinstance(problem, InputError | TargetError | OSError):
                traceback.print_exc()
            result = replace(result, outcome="failed", error=str(problem))
        self.history.update_run(number, result)
        self.live = None
        line = f"{job.name}: run {number}: {wording.verdict(result)}. {result.error}"
        say(line.strip())

    def _record(self, name: str, run: int, event: Event, withdrawn: dict[str, Finding]) -> None:
        is_final = isinstance(event, Finished) and event.result.outcome == "complete"
        if isinstance(event, Withdrawn):
            withdrawn[event.finding.id] = event.finding
        elif isinstance(event, Found):
            withdrawn.pop(event.finding.id, None)
            self.history.record(name, run, event.finding, is_final)
        elif isinstance(event, Finished):
            for finding in event.result.findings:
                self.history.record(name, run, finding, is_final)
        # Not at once: a kill must not fall between a finding and those that take its place.
        while withdrawn and (is_final or isinstance(event, Progressed)):
            self.history.supersede(name, withdrawn.popitem()[1])

    def _prune(self, job: Job) -> None:
        for run in self.history.runs(job.name)[self.config.keep_runs :]:
            shutil.rmtree(self.reports / str(run["id"]), ignore_errors=True)
        self.history.prune(job.name, self.config.keep_runs)
