"""A run, phase by phase: start, replay the corpus, generate, report. Triage interrupts any."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from msgspec import structs

from gtefuzz.adapters.feedback import Block, blocks_of
from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.records import Ending, Finding, Finished, RunResult, Started
from gtefuzz.fuzzer import clock
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.generation.coverage import witnesses
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.run import untested
from gtefuzz.fuzzer.run.checking import Checking
from gtefuzz.fuzzer.run.corpus_folder import CorpusFolder
from gtefuzz.fuzzer.run.dispatch import Dispatcher, Stopped
from gtefuzz.fuzzer.run.exploration import Exploration, coverage_of
from gtefuzz.fuzzer.run.inputs import Inputs, idle_oracle, open_pool
from gtefuzz.fuzzer.run.plan import EDGE_CORPUS
from gtefuzz.fuzzer.run.results import Listener, Results
from gtefuzz.fuzzer.run.shards import Shard, StoredShard
from gtefuzz.fuzzer.run.sweeps import SWEEPS, build_of
from gtefuzz.fuzzer.settings import DEFAULT_SECONDS, Settings
from gtefuzz.fuzzer.triage import nights
from gtefuzz.models.batch import Batch
from gtefuzz.models.edges import LZCR, all_edges
from gtefuzz.reports.console import printable

# A run with --time T ends within T + 30 s. The corpus may go on until the first of these marks.
# Triage has until the second, which leaves time to load Python and to write the report.
_CORPUS_GRACE, _GRACE = 10, 26
_PLAYING_SHARE = 0.5  # of --time, for the traces


class Run:
    """Making one reads its inputs, so that bad input is refused before anything is written."""

    def __init__(
        self, settings: Settings, watched: Sequence[Finding] = (), known: Sequence[Finding] = ()
    ) -> None:
        """`known` findings are as those of a baseline. `watched` ones are replayed too, but are
        not accepted."""
        began = clock.now()
        self.settings, self._inputs = settings, Inputs(settings, watched, known)
        self.result = self._inputs.empty_result()
        self._reading_seconds = clock.now() - began
        self._unsent: list[Shard] | None = None  # of those that a full run sends, once begun
        self._blocks: dict[int, Block] | None = None

    def execute(
        self, listeners: Sequence[Listener] = (), stop: threading.Event | None = None
    ) -> RunResult:
        settings = self.settings
        folder = [CorpusFolder(settings.corpus)] if settings.corpus else []
        self._results = Results(self.result, [*folder, *listeners])
        self._results.update(
            started=self.result.started or datetime.now(UTC).isoformat(timespec="seconds")
        )
        self._limit = Deadline((settings.time or math.inf) + _GRACE - self._reading_seconds)
        self._plan = self._inputs.plan(self.result.seed)
        self._required = self._shards_of_a_full_run()
        self._checking = Checking(settings.chosen_checks(), settings.checks)
        pool, self._dispatcher = None, None
        ending: Ending = "error"
        try:
            pool = open_pool(settings, self._inputs.megabytes)
            self._dispatcher = dispatcher = Dispatcher(
                pool,
                self._results,
                Ledger(tuple(settings.commands), settings.cases, has_model=not settings.against),
                cases=settings.cases,
                limit=self._limit,
                stop=stop or threading.Event(),
                idle_oracle=lambda: idle_oracle(settings),
            )
            ending = self._go_through_phases(dispatcher)
        except Stopped as stopped:
            ending = stopped.ending
            if ending == "time":
                self._results.update(error="The target was still busy when --time ran out.")
        except TargetError as problem:
            # Ctrl-C reaches a target that is just starting, too.
            ending = "interrupt" if stop and stop.is_set() else "error"
            self._results.update(error=str(problem) if ending == "error" else "")
        except BaseException as problem:
            self._results.update(error=repr(problem))
            raise
        finally:
            if pool:
                pool.close()
            self._report(ending)
        return self.result

    def _shards_of_a_full_run(self) -> list[Shard]:
        return self._plan.required()

    def _go_through_phases(self, dispatcher: Dispatcher) -> Ending:
        settings = self.settings
        starting = dispatcher.pool.submit(_start)
        generated = self._plan.generated()
        if (settings.cases or math.inf) > sum(map(len, self._required)):
            generated = chain(list(islice(generated, 1)), generated)  # while the workers load
        target = dispatcher.wait(starting)
        self._plan.lean, self._blocks = target.takes_lean, target.blocks
        if target.blocks is not None:
            self._plan.exploration = Exploration.starting_from(self._inputs.kept)
        self._results.update(workers=dispatcher.pool.size, target_version=target.version)
        self._results.update(advice=target.advice)
        self._results.emit(Started)
        began = clock.now()
        if settings.against:
            self._inputs.traces.leave_unplayed()
        elif settings.traces:
            share = Deadline((settings.time or math.inf) * _PLAYING_SHARE)
            self._plan.leads = self._inputs.traces.play(dispatcher, self._results, share)
            self._required = self._shards_of_a_full_run()
        unlimited = math.inf if settings.cases else DEFAULT_SECONDS
        seconds = settings.time - (clock.now() - began) if settings.time else unlimited
        latest = Deadline(self._limit.left - _GRACE + _CORPUS_GRACE)
        until = latest.at_most(seconds)

        self._results.update(phase="corpus")
        self._open_ledger(dispatcher, self._inputs.earlier)
        self._checking.run(dispatcher, self._results)
        if self._checking.unsupported:
            self._plan.checks, self._plan.stored = self._inputs.without(self._checking.unsupported)
            self._required, generated = self._shards_of_a_full_run(), self._plan.generated()
        self._replay_corpus(dispatcher, until, latest)
        if not self._unsent:
            self._results.update(phase="generate")
            for shard, tally in dispatcher.send([], self._plan.explored(generated), until):
                if self._plan.exploration:
                    self._plan.exploration.learn(shard, tally)
        self._close_ledger(dispatcher)
        self._find_places(dispatcher)
        self._inputs.traces.blame(dispatcher, self._results, self._limit)
        if dispatcher.has_enough_cases:
            return "cases"
        return "time" if until.passed else "exhausted"

    def _open_ledger(self, dispatcher: Dispatcher, earlier: Sequence[Finding]) -> None:
        if earlier:
            deadline = dispatcher.deadline(share=0.5)
            dispatcher.learn(dispatcher.call(nights.opened, dispatcher.known, earlier, deadline))
            if deadline.passed:
                raise Stopped("time")

    def _close_ledger(self, dispatcher: Dispatcher) -> None:
        if any(each.status == "new" for each in dispatcher.ledger.entries):
            had, deadline = self._results.result.cases_by_command, dispatcher.deadline(share=0.3)
            dispatcher.learn(dispatcher.call(nights.surveyed, dispatcher.known, had, deadline))
        if len(spared := dispatcher.ledger.spared()):
            shard = StoredShard(stop=len(spared), cases=spared)
            list(dispatcher.send([shard], iter(()), dispatcher.deadline(), is_extra=True))
        if any(not each.cause for each in dispatcher.ledger.live):
            deadline = dispatcher.deadline(share=0.5)
            dispatcher.learn(dispatcher.call(nights.sealed, dispatcher.known, deadline))

    def _replay_corpus(self, dispatcher: Dispatcher, until: Deadline, latest: Deadline) -> None:
        def may_finish() -> bool:
            wanted = dispatcher.seconds_for(dispatcher.unfinished) or 0
            return not until.passed or wanted < 2 * latest.left

        compared = []
        try:
            for shard, tally in dispatcher.send(self._required, iter(()), latest, may_finish):
                if isinstance(shard, StoredShard) and shard.source == EDGE_CORPUS:
                    compared += [shard.first + places for places in tally.compared]
        finally:
            self._unsent = dispatcher.unfinished
            self._measure_coverage(self._plan.corpus()[np.concatenate([np.arange(0), *compared])])

    def _find_places(self, dispatcher: Dispatcher) -> None:
        new = [each for each in self._results.result.findings if each.status == "new"]
        if new and self.settings.target.startswith("source:"):
            from gtefuzz.fuzzer.places.placing import place  # no clean run has to load it

            self._results.update(phase="triage")
            placed = dispatcher.call(place, dispatcher.ledger, new, dispatcher.deadline(share=0.7))
            self._results.place(placed.places, placed.advice)

    def _measure_coverage(self, compared: Batch) -> None:
        corpus, groups = edge_corpus.load(), {LZCR, *(each.name for each in self.settings.commands)}
        reachable = corpus.reachable & [edge.group in groups for edge in all_edges()]
        # The whole corpus is what defines the reachable edges.
        covered = reachable & (len(compared) == len(corpus.cases) and not self.settings.ignore)
        registers = np.array([each not in self.settings.ignore for each in range(64)])
        covered[list(witnesses(compared, reachable & ~covered, registers, len(compared)))] = True
        self._results.cover(covered, reachable)

    def _report(self, ending: Ending) -> None:
        results, dispatcher = self._results, self._dispatcher
        results.update(phase="report", ended=ending)
        unsent = self._required if self._unsent is None else self._unsent
        if dispatcher and self._blocks is not None:
            results.update(target_coverage=coverage_of(self._blocks, dispatcher.blocks_run))
        if self.settings.corpus and self._plan.exploration:
            kept = Batch.join(list(self._plan.exploration.kept.values()))
            CorpusFolder(self.settings.corpus).keep(self.settings.target, kept)
        traces = self._inputs.traces
        unaccounted, unsure = (
            traces.doubts(results.result.traces, dispatcher.ledger) if dispatcher else ([], [])
        )
        gaps = untested.Gaps(
            self._required,
            unsent,
            self._checking.left,
            checks_made=self._checking.made,
            of_checks=self._checking.gaps,
            of_traces=[*traces.gaps, *unsure],
            unaccounted=unaccounted,
            refusal=self._checking.refusal,
            skipped=dispatcher.skipped.total() if dispatcher else 0,
            unusable=self._inputs.unusable,
            unsealed=[each.id for each in self._inputs.earlier if _is_unsealed(each)],
            seconds=dispatcher.seconds_for(unsent) if dispatcher else None,
        )
        results.result = untested.concluded(results.result, gaps)
        results.mark_moment()
        results.emit(Finished)
        self.result = results.result


class SweepRun(Run):
    def __init__(self, kind: str, settings: Settings) -> None:
        self._sweep, self.resumes = SWEEPS[kind], False
        super().__init__(replace(settings, commands=self._sweep.commands, seed=0))
        self._fresh = self.result = self._inputs.empty_sweep(kind, self._sweep.points)

    def resume(self, earlier: RunResult) -> None:
        """Take over an unfinished result, if it is of this same sweep."""

        def subject(result: RunResult) -> object:
            return result.sweep and result.sweep.kind, result.target, result.ignored

        self.resumes = earlier.outcome != "complete" and subject(earlier) == subject(self.result)
        if self.resumes:
            self.result = structs.replace(earlier, outcome="running", error="", ended=None)

    def _shards_of_a_full_run(self) -> list[Shard]:
        return []

    def _go_through_phases(self, dispatcher: Dispatcher) -> Ending:
        results, earlier = self._results, self._results.result
        version, build = dispatcher.call(_start).version, dispatcher.call(build_of)
        assert earlier.sweep and self._fresh.sweep
        progress = earlier.sweep
        if progress.build != build:  # what another build passed says nothing of this one
            progress = structs.replace(self._fresh.sweep, build=build, restarted=progress.done > 0)
            results.result = structs.replace(self._fresh, started=earlier.started)
        results.update(sweep=progress, cases=min(earlier.cases, progress.done), phase="generate")
        results.update(workers=dispatcher.pool.size, target_version=version)
        results.emit(Started)
        self._open_ledger(dispatcher, [each for each in earlier.findings if each.status == "new"])
        for _ in dispatcher.send([self._sweep.rest(progress.done)], iter(()), Deadline()):
            cases = min((each.start for each in dispatcher.unfinished), default=self._sweep.cases)
            done = cases * self._sweep.shard.points_a_case
            results.update(sweep=structs.replace(progress, done=done))
        self._find_places(dispatcher)
        return "exhausted"


def _is_unsealed(entry: Finding) -> bool:
    return (
        entry.status == "known"
        and entry.kind == "mismatch"
        and bool(entry.claim.outputs)
        and not (entry.cause or entry.claim.fingerprint or entry.claim.history)
    )


class _Greeting(NamedTuple):
    version: str
    advice: tuple[str, ...]
    takes_lean: bool
    blocks: dict[int, Block] | None  # of its code, if it gives feedback


def _start(oracle: Oracle) -> _Greeting:
    for runner in oracle.runners:
        runner.start()
    target = oracle.runner.target
    blocks = blocks_of(target.files) if target.has_feedback else None
    return _Greeting(
        printable(" ".join(target.version.split())),
        (target.advice,) if target.advice else (),
        target.takes_lean and not oracle.against,
        blocks,
    )
