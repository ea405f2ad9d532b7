"""The only way to a target: pacing, the budget, restarts, and isolating a death."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from gtefuzz.adapters.catalog import make_target
from gtefuzz.adapters.feedback import Sites
from gtefuzz.adapters.target import TargetDied, TargetError, with_last_line
from gtefuzz.corpora.records import COUNTED
from gtefuzz.fuzzer import clock
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.execution.pacing import Pace
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, WRITE, Case
from gtefuzz.models.footprints import footprint_of
from gtefuzz.models.lanes import Words
from gtefuzz.models.registers import STORED
from gtefuzz.reports.console import printable

_NARROWING = 16  # each level of a search costs one restart, and up to this many messages
# Enough to guess at a hang, though not to report one. A crash needs time for its backtrace or core.
_SHORT_SILENCE = {"hang": 0.25, "crash": 2.0}
_LONG_SILENCE = 5  # timeouts, for a hang that only comes after other cases and may be a pause
_HISTORY_CASES = 1 << 14  # two large messages, in which a leak between cases must lie


@dataclass(frozen=True)
class Death:
    """A crash or a hang."""

    kind: Literal["crash", "hang"]
    how: str
    stderr: str
    cases: Batch  # the message that was not answered
    before: tuple[Batch, ...]  # what the same process had answered lately
    served: Counter[str]  # all that it had been sent, that message too, by the names in COUNTED
    alone: bool = False  # whether it is one case, on which a fresh process died too

    def is_like(self, other: object) -> bool:
        """A hang's description has its timeout, which varies."""
        is_same_kind = isinstance(other, Death) and other.kind == self.kind
        return is_same_kind and (self.kind == "hang" or getattr(other, "how", "") == self.how)

    def __str__(self) -> str:
        return with_last_line(f"the target {self.how}", self.stderr)


@dataclass(frozen=True)
class Reply:
    """The answers to a batch's first cases: all, unless the budget or a death came first."""

    answers: Answers
    death: Death | None = None  # if it is `alone`, on the next case


class Runner:
    def __init__(self, name: str, timeout: float | None = None) -> None:
        self.target = make_target(name, timeout)
        self.budget = Deadline()
        self.history: tuple[Batch, ...] = ()  # what this process has answered lately
        self.deaths = 0  # of all its processes
        self._served, self._timeout = Counter[str](), self.target.timeout
        self._running, self._program = False, self._program_mark()
        self._pace = Pace(self._timeout)
        self._last: Answers | None = None
        self._scrub: Batch | None = None
        self._listener: Callable[[Batch, Sites], None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.restart()

    def start(self) -> None:
        if self._running:
            return
        if self._program and self._program != self._program_mark():
            raise TargetError(f"{self.target.files[0]} was rebuilt while it was being tested")
        self.target.start()
        self._running, self._program = True, self._program or self._program_mark()

    def restart(self) -> None:
        """End the process. The next case meets a fresh one."""
        self.target.stop()
        self._running, self.history, self._served = False, (), Counter()

    def allow_pauses(self, allowed: bool) -> None:
        self.target.timeout = self._timeout * (_LONG_SILENCE if allowed else 1)

    def scrub_with(self, case: Batch | None) -> None:
        """Send this case before each, to clear what loading a state does not."""
        self._scrub = case

    def _program_mark(self) -> list[tuple[int, int]]:
        found = [file.stat() for file in self.target.files[:1] if file.exists()]
        return [(each.st_size, each.st_mtime_ns) for each in found]

    @contextmanager
    def within(self, seconds: float) -> Iterator[Deadline]:
        """Give one task a part of the time that is left, where a run has a limit."""
        whole, self.budget = self.budget, self.budget.at_most(seconds)
        try:
            yield self.budget
        finally:
            self.budget = whole

    def within_share(self, share: float) -> AbstractContextManager[Deadline]:
        return self.within(share * self.budget.left)

    @contextmanager
    def waiting(self, seconds: float) -> Iterator[None]:
        """Take this silence for a hang, and not the timeout."""
        before, self.target.timeout = self.target.timeout, seconds
        try:
            yield
        finally:
            self.target.timeout = before

    @contextmanager
    def hurried(self, kind: str) -> Iterator[None]:
        """While exploring a death that is confirmed afterwards."""
        was_terse, self.target.is_terse = self.target.is_terse, True
        try:
            with self.waiting(min(self.target.timeout, _SHORT_SILENCE[kind])):
                yield
        finally:
            self.target.is_terse = was_terse

    def patient(self) -> AbstractContextManager[None]:
        """For a hang that only comes after other cases, and so may be a pause."""
        return self.waiting(_LONG_SILENCE * self._timeout)

    @contextmanager
    def tracing(self, listener: Callable[[Batch, Sites], None]) -> Iterator[None]:
        """Tell which sites of the target's code each message reaches."""
        self._listener, self.target.traces = listener, True
        try:
            yield
        finally:
            self._listener, self.target.traces = None, False

    def ask(self, batch: Batch) -> Reply:
        parts, done, death = [Answers.blank(batch.depth, 0)], 0, None
        while done < len(batch) and not death and not self.budget.passed:
            message = batch[done : done + self.room(batch[done:])]
            outcome = self.send(message)
            if isinstance(outcome, Death):
                isolated = self._isolate(outcome)
                outcome, death = isolated.answers, isolated.death
            parts.append(outcome)
            done += len(outcome)
        return Reply(Answers.join(parts[1:] or parts), death)

    def send(self, message: Batch) -> Answers | Death:
        """One message, as it is and whatever the budget. A death is not looked into."""
        self.start()
        began, kinds = clock.now(), message.ops & KIND_MASK
        steps = (int(np.count_nonzero(kinds == kind)) for kind in (COMMAND, WRITE, READ))
        self._count(len(message), len(STORED) * (not message.continues), 64, *steps)
        try:
            answers = self._last = self._run(message)
        except TargetDied as died:
            return self._death(died, message)
        self._pace.note(message, clock.now() - began)
        self._remember(message)
        return answers

    def _count(self, cases: int, loads: int, reads: int, *steps: int) -> None:
        self._served.update(dict(zip(COUNTED, steps, strict=False)))
        self._served.update(writes=cases * loads, reads=cases * reads)

    def _death(self, died: TargetDied, message: Batch) -> Death:
        death = Death(
            died.kind, died.how, printable(died.stderr), message, self.history, self._served
        )
        self.deaths += 1
        self.restart()
        return death

    def room(self, cases: Batch) -> int:
        """How many of these fit in a message."""
        return self._pace.room(cases)

    def send_lean(self, start: Words, cases: Batch) -> tuple[Words, Words, Words] | Death:
        """All registers once `start` is loaded, the cases' reads, and all registers again."""
        empty = replace(Batch.of([Case(())]), state=start)
        self.start()
        own = footprint_of(cases)
        self._count(len(cases), len(own.loads), len(own.reads), len(cases))
        try:
            before = self.target.run(empty).registers[:, 0]
            rows = self.target.run_lean(cases)
            return before, rows, self.target.run(replace(empty, continues=True)).registers[:, 0]
        except TargetDied as died:
            return self._death(died, cases)

    def _run(self, message: Batch) -> Answers:
        if not self._scrub or message.continues:
            return self._traced(message)
        order = np.arange(1, len(message) + 1).repeat(2)
        order[::2] = 0
        answers = self._traced(Batch.join([self._scrub, message])[order])
        return answers[1::2].with_depth(message.depth)

    def _traced(self, message: Batch) -> Answers:
        answers = self.target.run(message)
        if self._listener:
            self._listener(message, self.target.sites)
        return answers

    def _remember(self, message: Batch) -> None:
        history = [*self.history[-63:], message]
        while sum(map(len, history[1:])) >= _HISTORY_CASES:
            del history[0]
        self.history = tuple(history)

    def _isolate(self, first: Death) -> Reply:
        """Send the message again in ever smaller pieces, until one case kills a fresh process."""
        message = self._standalone(first.cases)
        parts, done, answering = [Answers.blank(message.depth, 0)], 0, 0.0
        size = max(1, len(message) // _NARROWING)
        while done < len(message):
            piece = message[done : done + size]
            decisive = len(piece) == 1 and not self._running
            with self.waiting(self._timeout) if decisive else self.hurried("hang"):
                self.start()
                began = clock.now()
                outcome = self.send(piece)
            if isinstance(outcome, Answers):
                parts.append(outcome)
                done, answering = done + len(piece), answering + clock.now() - began
                if first.kind == "hang" and answering > self._timeout / 2:
                    self._pace.hold_back(message[:done], answering)
                    return Reply(Answers.join(parts))
            elif decisive:
                return Reply(Answers.join(parts), replace(outcome, alone=True))
            else:
                size = max(1, len(piece) // _NARROWING)
        return Reply(Answers.join(parts), first)

    def _standalone(self, message: Batch) -> Batch:
        """A piece of a trace, with the registers that a restart has lost."""
        if not message.continues or self._last is None:
            return message
        return Batch(self._last.registers[:, -1:], message.ops, message.values)
