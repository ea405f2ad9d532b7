"""Run a plan's shards on a pool, and investigate whatever they turn up.

Results count in shard order. Later shards are started early on what is known so far, and are
started again if that changes. So the findings are those of one worker taking the shards in turn.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from typing import Any

from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.records import Finding, Finished, RunResult, Started
from gtefuzz.fuzzer.bench import Bench, Breakdown
from gtefuzz.fuzzer.checks import check_cycles, describe_undefined
from gtefuzz.fuzzer.comparing import Tally
from gtefuzz.fuzzer.investigation import Investigation
from gtefuzz.fuzzer.ledger import Ledger, Listener
from gtefuzz.fuzzer.plan import Plan
from gtefuzz.fuzzer.pool import Pool
from gtefuzz.fuzzer.replay import replay_finding
from gtefuzz.fuzzer.shards import ReplayShard, Shard, run_shard
from gtefuzz.fuzzer.triage.knowledge import Knowledge
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.commands import Command
from gtefuzz.models.quirks import QUIRKS

_SHARDS_A_WORKER = 8  # enough to keep it busy while Hypothesis plans a round
# A run whose time went on triage gets this long to see one shard through.
_GRACE_SECONDS = 30


class Interrupted(Exception):
    pass


@dataclass(frozen=True)
class Budget:
    seconds: float | None = None
    cases: int | None = None


@dataclass
class Engine:
    result: RunResult
    plan: Plan
    open_pool: Callable[[], Pool]
    budget: Budget
    commands: Sequence[Command] = tuple(Command)
    candidates: tuple[str, ...] = tuple(QUIRKS)
    earlier: Sequence[Finding] = ()  # to replay first
    listeners: Sequence[Listener] = ()
    stop: threading.Event = field(default_factory=threading.Event)

    def run(self) -> RunResult:
        self._ledger = Ledger(self.result, self.listeners)
        self._ledger.cover(self.plan.covered, self.plan.reachable)
        pool = None
        try:
            pool = self.open_pool()
            self._run_on(pool)
            self.result.outcome = "complete"
        except Interrupted:
            self.result.outcome = "interrupted"
        except TargetError as problem:
            self.result.outcome, self.result.error = "failed", str(problem)
        except BaseException as problem:
            self.result.outcome, self.result.error = "failed", repr(problem)
            raise
        finally:
            if pool:
                pool.close()
            self._ledger.mark_moment()
            self._ledger.emit(Finished(self.result))
        return self.result

    def _wait(self, future: Future[Any]) -> Any:
        while not self.stop.is_set():
            done, _ = wait([future], timeout=0.1)
            self._ledger.tick()
            if done:
                return future.result()
        raise Interrupted

    def _run_on(self, pool: Pool) -> None:
        unwanted = frozenset(COMMAND | each for each in Command if each not in self.commands)
        self._inquiry = Investigation(
            pool,
            self._ledger,
            self._wait,
            Knowledge(unwanted, familiar=frozenset(each.id for each in self.earlier)),
            self.candidates,
        )
        self._window = pool.size * _SHARDS_A_WORKER
        self.result.workers = pool.size
        self.result.target_version = self._wait(pool.submit(Bench.start, self.result.checks))
        self._ledger.emit(Started(self.result))
        for future in [pool.submit(replay_finding, each) for each in self.earlier]:
            self._ledger.recall(self._wait(future))
        if "cycles" in self.result.checks:
            for confirmed in self._inquiry.insist(check_cycles):
                self._ledger.add(confirmed)
        if "undefined" in self.result.checks:
            self.result.undefined = self._inquiry.insist(describe_undefined)
        self._deadline = None if self.budget.seconds is None else time.time() + self.budget.seconds
        self._fuzz()
        if not self.result.cases and not self.result.count("new"):
            raise TargetError("no case was compared")

    def _fuzz(self) -> None:
        pending: deque[tuple[Shard, Future[Tally]]] = deque()
        index, unsettled = 0, True
        while self._has_commands() and not self._overdue(_GRACE_SECONDS * unsettled):
            self._start_shards(pending, index, 1 if self._overdue(0) else self._window)
            if not pending:
                return
            shard, future = pending.popleft()
            self._ledger.reach = shard.reach
            tally = self._settle(future, pending)
            unsettled = tally is None
            if tally is not None:
                self._ledger.count(tally)
                if tally.covered:
                    self.plan.covered[tally.covered] = True
                    self._ledger.cover(self.plan.covered, self.plan.reachable)
                self.plan.done(index)
                index += 1
                if index.bit_count() == 1 and self._inquiry.doubt_flakes():
                    _cancel(pending)

    def _has_commands(self) -> bool:
        excluded = self._inquiry.knowledge.excluded
        return not self.commands or any(COMMAND | each not in excluded for each in self.commands)

    def _overdue(self, grace: float) -> bool:
        return self._deadline is not None and time.time() > self._deadline + grace

    def _start_shards(
        self, pending: deque[tuple[Shard, Future[Tally]]], index: int, window: int
    ) -> None:
        while len(pending) < window:
            left = (self.budget.cases or math.inf) - self.result.cases
            spare = left - sum(shard.size for shard, _ in pending)
            shard = self.plan.shard(index + len(pending)) if spare > 0 else None
            # A shard may come up short, so the last one waits to learn how much is left.
            if not shard or (pending and shard.size > spare):
                return
            shard = replace(shard, size=int(min(shard.size, left)))
            # The stored cases are where bugs are found first, so no deadline cuts them short.
            deadline = self._deadline and self._deadline + _GRACE_SECONDS * isinstance(
                shard, ReplayShard
            )
            pending.append(
                (shard, self._inquiry.submit(run_shard, self._inquiry.knowledge, shard, deadline))
            )

    def _settle(
        self, future: Future[Tally], pending: deque[tuple[Shard, Future[Tally]]]
    ) -> Tally | None:
        """A shard's tally; or None if it taught us something, and so must run again."""

        try:
            tally: Tally = self._wait(future)
            if not tally.suspicion:
                return tally
            _cancel(pending)
            self._inquiry.examine(tally.suspicion)
        except Breakdown as breakdown:
            _cancel(pending)
            self._inquiry.bury(breakdown)
        return None


def _cancel(pending: deque[tuple[Shard, Future[Tally]]]) -> None:
    while pending:
        pending.pop()[1].cancel()
