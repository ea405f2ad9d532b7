"""Hand shards to the workers, count what comes back, and send each problem to triage.

Shards count in order. Later ones start early, and start again after triage, so the findings are
those of one worker taking the cases in turn.
"""

import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any, TypeVar

from gtefuzz.corpora.records import Ending, Noted, Reach
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.execution.oracle import Oracle, Problem
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.run.results import Results
from gtefuzz.fuzzer.run.shards import BATCH_CASES, SLICE_SECONDS, Shard, Tally, run_shard
from gtefuzz.fuzzer.run.workers import Pool
from gtefuzz.fuzzer.triage.pipeline import triage
from gtefuzz.fuzzer.triage.session import Known
from gtefuzz.models.cases import COMMAND, KIND_MASK

Result = TypeVar("Result")

_SHARDS_A_WORKER = 4  # enough to keep it busy while Hypothesis draws a round
# Small while the target's speed is unknown; then up to a whole lean shard of the plan.
_FIRST_SHARD, _LARGEST_SHARD = 256, 44 * BATCH_CASES
_SECONDS_TO_WIND_UP = 4  # for a restart or a silence that triage has begun as its time ends
_FUTILE_CASES = 1 << 18  # skipped in a row, which means that every command kills the target


class Stopped(Exception):
    """The run ends here, without waiting for its workers."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Dispatcher:
    def __init__(
        self,
        pool: Pool,
        results: Results,
        ledger: Ledger,
        *,
        cases: int | None,
        limit: Deadline,
        stop: threading.Event,
        idle_oracle: Callable[[], Oracle],
    ) -> None:
        self.pool, self.known, self._results = pool, Known(ledger), results
        self._cases, self._limit, self._stop = cases or math.inf, limit, stop
        self._idle_oracle = idle_oracle
        self._shard_cases = _FIRST_SHARD
        self._waiting: deque[Shard] = deque()
        self._running: deque[tuple[Shard, Future[Tally]]] = deque()
        self.skipped = Counter[str]()  # cases that would have killed the target, by their source
        self._taken, self._busy_seconds = 0, 0.0
        self.blocks_run = frozenset[int]()

    @property
    def unfinished(self) -> list[Shard]:
        return [*(shard for shard, _ in self._running), *self._waiting]

    @property
    def has_enough_cases(self) -> bool:
        return self._results.result.cases >= self._cases

    def seconds_for(self, shards: Sequence[Shard]) -> float | None:
        """None until the workers have been at it for long enough to tell."""
        if self._busy_seconds < SLICE_SECONDS or not self._taken:
            return None
        return sum(map(len, shards)) * self._busy_seconds / self._taken / self.pool.size

    def wait(self, future: Future[Result]) -> Result:
        while not self._stop.is_set():
            done, _ = wait([future], timeout=0.1)
            for note in self.pool.notes():
                symptom, _, doing = note.rpartition(": ")
                self._results.emit(Noted, symptom, doing)
            self._results.tick()
            if done:
                return future.result()
            if self._limit.passed:
                raise Stopped("time")
        raise Stopped("interrupt")

    def call(self, task: Callable[..., Result], *arguments: Any) -> Result:
        return self.wait(self.pool.submit(task, *arguments))

    def send(
        self,
        shards: list[Shard],
        more: Iterator[Shard | None],
        deadline: Deadline,
        worth_going_on: Callable[[], bool] = lambda: True,
        is_extra: bool = False,
    ) -> Iterator[tuple[Shard, Tally]]:
        """Until the shards, the time or the cases run out. `more` gives None while it waits for one
        that is under way. Yields each after its triage, so that a sweep which is cut short there
        meets the same problem again. Extra shards are sent beyond the limit on cases."""
        self._waiting, futile = deque(shards), 0
        while futile < _FUTILE_CASES:
            if not deadline.passed and worth_going_on():
                self._start_shards(more, deadline, math.inf if is_extra else self._cases)
            if not self._running:
                return
            tally = self.wait(self._running[0][1])
            shard, _ = self._running.popleft()
            self._count(shard, tally)
            is_fruitful = (
                shard.source
                or not self.ledger.commands
                or any(each & KIND_MASK == COMMAND for each in tally.cases)
            )
            futile = 0 if is_fruitful else futile + tally.taken
            more = iter(()) if self.ledger.skips_every_command else more
            if tally.problem:
                self.triage(tally.problem, shard.reach)
            yield shard, tally

    def _start_shards(self, more: Iterator[Shard | None], deadline: Deadline, most: float) -> None:
        while len(self._running) < _SHARDS_A_WORKER * self.pool.size:
            under_way = sum(len(shard) for shard, _ in self._running)
            room = most - self._results.result.cases - under_way
            if room <= 0 or not (
                whole := self._waiting.popleft() if self._waiting else next(more, None)
            ):
                return
            room = min(room, self._shard_cases if whole.is_divisible else len(whole))
            # Ending with a batch spares the next shard from making that batch again.
            shard, rest = whole.split(int(room))
            if rest and 0 < (spare := shard.stop % shard.batch_cases) < len(shard) // 2:
                shard, rest = whole.split(len(shard) - spare)
            self._waiting.extendleft(filter(None, [rest]))
            self._running.append((shard, self.pool.submit(run_shard, self.ledger, shard, deadline)))

    def _count(self, shard: Shard, tally: Tally) -> None:
        if (awake := self.ledger.waking(name for name, _ in tally.shown)) is not self.ledger:
            self.learn(replace(self.known, ledger=awake))
        self._results.count(tally, shard.reach)
        self.blocks_run |= tally.blocks_run
        self.skipped[shard.source] += tally.taken - tally.cases.total() // shard.points_a_case
        self._taken, self._busy_seconds = (
            self._taken + tally.taken,
            self._busy_seconds + tally.seconds,
        )
        _, rest = shard.split(tally.taken)
        while tally.problem and self._running:
            later, future = self._running.pop()
            future.cancel()
            self._waiting.appendleft(later)
        self._waiting.extendleft(filter(None, [rest]))
        if tally.seconds >= SLICE_SECONDS:
            self._shard_cases = max(1, tally.taken)
        elif not rest:
            # A model with many causes takes most of a second, however few the cases.
            fitting = int(len(shard) * SLICE_SECONDS / max(tally.seconds, SLICE_SECONDS / 4))
            self._shard_cases = min(max(self._shard_cases, fitting), _LARGEST_SHARD)

    def triage(self, problem: Problem, reach: Reach | None = None) -> None:
        phase = self._results.result.phase
        self._results.update(phase="triage")
        try:
            self.learn(self.call(triage, self.known, problem, self.deadline()))
        except Stopped as stopped:
            if stopped.ending == "time":  # with no budget, triage asks nothing of the target
                self.learn(triage(self._idle_oracle(), self.known, problem, Deadline(0)))
            raise
        for name in self.ledger.culprits(problem) if reach else ():
            self._results.saw(name, 0, reach)
        self._results.update(phase=phase)

    def deadline(self, share: float = 1.0) -> Deadline:
        return Deadline(share * self._limit.left - _SECONDS_TO_WIND_UP)

    @property
    def ledger(self) -> Ledger:
        return self.known.ledger

    def learn(self, known: Known) -> None:
        self.known = replace(known, originals={})
        self._results.follow(known.ledger, known.originals)
