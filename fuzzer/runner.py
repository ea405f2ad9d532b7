"""The only way to a target: pacing, the budget, a cache, restarts, and isolating a death."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from cachetools import LRUCache

from gtefuzz.adapters.catalog import make_target
from gtefuzz.adapters.feedback import Sites
from gtefuzz.adapters.target import TargetDied, TargetError, with_last_line
from gtefuzz.fuzzer import clock
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.pacing import Pace
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import Case
from gtefuzz.models.lanes import Words

_NARROWING = 16  # each level of a search costs one restart, and up to this many messages
# Enough to guess at a hang, though not to report one. A crash needs time for its backtrace or core.
_SHORT_SILENCE = {"hang": 0.25, "crash": 2.0}
_LONG_SILENCE = 5  # timeouts, for a hang that only comes after other cases and may be a pause
_HISTORY_CASES = 1 << 14  # two large messages, in which a leak between cases must lie
_CACHED_CASES = 1 << 15  # what one problem asks for, in about 20 MB


@dataclass(frozen=True)
class Death:
    """A crash or a hang."""

    kind: Literal["crash", "hang"]
    how: str
    stderr: str
    cases: Batch  # the message that was not answered
    before: tuple[Batch, ...]  # what the same process had answered lately
    alone: bool = False  # whether it is one case, on which a fresh process died too

    def __str__(self) -> str:
        return with_last_line(f"the target {self.how}", self.stderr)


@dataclass(frozen=True)
class Reply:
    """The answers to a batch's first cases: all, unless the budget or a death came first."""

    answers: Answers
    death: Death | None = None  # if it is `alone`, on the next case


@dataclass
class Budget:
    deadline: Deadline
    cases: float = math.inf

    @property
    def spent(self) -> bool:
        return self.cases <= 0 or self.deadline.passed


class Runner:
    def __init__(self, name: str, timeout: float | None = None) -> None:
        self.target = make_target(name, timeout)
        self.budget = Budget(Deadline())
        self.history: tuple[Batch, ...] = ()  # what this process has answered lately
        self.pauses = 0  # silences that did not repeat
        self._timeout, self._patience = self.target.timeout, math.inf
        self._running, self._program = False, self._program_mark()
        self._pace = Pace(self._timeout)
        self._cache = LRUCache[bytes, bytes](_CACHED_CASES)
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
        if self._program != self._program_mark():
            raise TargetError(f"{self.target.files[0]} was rebuilt while it was being tested")
        self.target.start()
        self._running = True

    def restart(self) -> None:
        """End the process. The next case meets a fresh one."""
        self.target.stop()
        self._running, self.history = False, ()

    def scrub_with(self, case: Batch | None) -> None:
        """Send this case before each, to clear what loading a state does not."""
        if (case is None) != (self._scrub is None):
            self._cache.clear()
        self._scrub = case

    def _program_mark(self) -> list[tuple[int, int]]:
        found = [file.stat() for file in self.target.files[:1] if file.exists()]
        return [(each.st_size, each.st_mtime_ns) for each in found]

    @contextmanager
    def within(self, seconds: float, cases: float = math.inf) -> Iterator[Budget]:
        """Give one task a part of the budget."""
        whole, cases = self.budget, min(cases, self.budget.cases)
        self.budget = part = Budget(whole.deadline.at_most(seconds), cases)
        try:
            yield part
        finally:
            whole.cases -= cases - part.cases if cases < math.inf else 0
            self.budget = whole

    @contextmanager
    def hurried(self, death: Death) -> Iterator[None]:
        """Take a short silence for a hang, while exploring a death that is confirmed afterwards."""
        self._patience = _SHORT_SILENCE[death.kind]
        try:
            yield
        finally:
            self._patience = math.inf

    @contextmanager
    def afresh(self) -> Iterator[None]:
        """Recall no earlier answer, since a flake may have spoilt it."""
        earlier, self._cache = self._cache, LRUCache(_CACHED_CASES)
        try:
            yield
        finally:
            earlier.update(self._cache)
            self._cache = earlier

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
        while done < len(batch) and not death and not self.budget.spent:
            message = batch[done : done + int(min(self.room(batch[done:]), self.budget.cases))]
            outcome = self.send(message)
            if isinstance(outcome, Death):
                isolated = self._isolate(outcome)
                outcome, death = isolated.answers, isolated.death
            parts.append(outcome)
            done += len(outcome)
        return Reply(Answers.join(parts[1:] or parts), death)

    def recall(self, batch: Batch) -> Reply:
        """As `ask`, but a case that was recalled before costs nothing."""
        keys = _as_bytes(np.vstack([batch.state, *np.stack([batch.ops, batch.values], axis=1)]))
        answers = list(map(self._cache.get, keys))
        missing = [index for index, answer in enumerate(answers) if answer is None]
        reply = self.ask(batch[np.array(missing, int)])
        rows = _as_bytes(np.vstack([reply.answers.registers, reply.answers.steps]))
        for index, row in zip(missing, rows, strict=False):
            self._cache[keys[index]] = answers[index] = row
        known = answers[: missing[len(rows)]] if len(rows) < len(missing) else answers
        width = batch.depth + 64
        data = b"".join((each or b"").ljust(4 * width, b"\0") for each in known)
        words = np.frombuffer(data, np.uint32).reshape(-1, width).T
        return Reply(Answers(np.roll(words, batch.depth, axis=0)), reply.death)

    def send(self, message: Batch, patience: float = math.inf) -> Answers | Death:
        """One message, as it is and whatever the budget. A death is not looked into."""
        self.start()
        before, began = self.history, clock.now()
        self.budget.cases -= len(message)
        timeout = self.target.timeout
        self.target.timeout = min(timeout, patience, self._patience)
        try:
            answers = self._last = self._run(message)
        except TargetDied as died:
            self.restart()
            return Death(died.kind, died.how, died.stderr, message, before)
        finally:
            self.target.timeout = timeout
        self._pace.note(message, clock.now() - began)
        self._remember(message)
        return answers

    def room(self, cases: Batch) -> int:
        """How many of these fit in a message."""
        return self._pace.room(cases)

    def send_lean(self, start: Words, cases: Batch) -> tuple[Words, Words, Words] | Death:
        """All registers once `start` is loaded, the cases' reads, and all registers again."""
        empty = replace(Batch.of([Case(())]), state=start)
        for patience in (1, _LONG_SILENCE):
            self.start()
            history, self.target.timeout = self.history, patience * self._timeout
            try:
                before = self.target.run(empty).registers[:, 0]
                rows = self.target.run_lean(cases)
                after = self.target.run(replace(empty, continues=True)).registers[:, 0]
            except TargetDied as died:
                self.restart()
                death = Death(died.kind, died.how, died.stderr, cases, history)
                if died.kind == "crash":
                    break
            else:
                self.pauses += patience > 1
                return before, rows, after
            finally:
                self.target.timeout = self._timeout
        return death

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
            self.start()
            began = clock.now()
            outcome = self.send(piece, math.inf if decisive else _SHORT_SILENCE["hang"])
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
        if first.kind == "hang" and (self._patience < math.inf or message is not first.cases):
            return Reply(Answers.join(parts))
        return Reply(Answers.join(parts), first if first.kind == "crash" else self._again(first))

    def _standalone(self, message: Batch) -> Batch:
        """A piece of a trace, with the registers that a restart has lost."""
        if not message.continues or self._last is None:
            return message
        return Batch(self._last.registers[:, -1:], message.ops, message.values)

    def _again(self, hang: Death) -> Death | None:
        """A hang that no case causes alone counts if the same cases lead to it again."""
        self.restart()
        self.target.timeout = _LONG_SILENCE * self._timeout
        try:
            outcomes = map(self.send, (*hang.before, hang.cases))
            again = next((each for each in outcomes if isinstance(each, Death)), None)
        finally:
            self.target.timeout = self._timeout
        if again and again.cases is hang.cases:
            return hang
        self.pauses += 1
        return None


def _as_bytes(words: np.ndarray) -> list[bytes]:
    """Each column, without the zeros at its end: those are the steps that it does not use."""
    rows = np.ascontiguousarray(words.T)
    return list(rows.view(f"S{4 * len(words)}").ravel().tolist())
