"""Hold a target to stored cases: to their reads, or, where they have none, to the reference."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from gtefuzz.adapters.model import ModelTarget
from gtefuzz.corpora.records import Difference
from gtefuzz.fuzzer.execution.comparison import NO_REGISTER, all_but, wrong_bits
from gtefuzz.fuzzer.execution.runner import Death, Runner
from gtefuzz.models import registers as reg
from gtefuzz.models.answers import Answers
from gtefuzz.models.cases import READ, REGISTER_MASK, WHOLE, answer_name
from gtefuzz.models.lanes import Words
from gtefuzz.models.stalls import stalls_of
from gtefuzz.models.stretches import Stretch, batch_of
from gtefuzz.models.ways import MEANS, VIA_TIMER

_STEPS_A_BATCH = 1 << 14  # enough to spread the cost of a message, and the first verdict comes soon
_NARROWING = 128  # steps a message, of which a death is placed in one before it is in a step


@dataclass
class Verdict:
    position: int  # of the case in its file
    last: Stretch  # that was sent
    before: int = 0  # the steps ahead of that
    at: int = -1  # the first wrong step in it
    compared: bool = False
    differences: list[Difference] = field(default_factory=list)
    death: Death | None = None

    @property
    def failed(self) -> bool:
        return bool(self.differences or self.death)

    @property
    def has_wrong_read(self) -> bool:
        return self.at >= 0 and bool(self.last.are(READ)[self.at])


def replay(
    runner: Runner, stretches: Iterable[Stretch], ignore: frozenset[int] = frozenset()
) -> Iterator[Verdict]:
    """A verdict a case. A trace stops being compared at its first wrong read."""
    judge, position = None, 0
    for some in _batches(stretches):
        if some[0].continues and not judge:
            continue
        for stretch, answers in zip(some, _answers(runner, some), strict=False):
            if not stretch.continues:
                judge, position = _Judge(Verdict(position, stretch), ignore), position + 1
            assert judge
            judge.take(stretch, answers)
            if judge.verdict.failed or stretch.is_last:
                yield judge.close()
                judge = None


def send_stretch(runner: Runner, stretch: Stretch) -> Answers | Death:
    """Its length is fixed, and not paced, so a slow target is given more time."""
    with runner.patient():
        return runner.send(batch_of([stretch]))


def fatal_step(
    runner: Runner, earlier: Callable[[], Iterable[Stretch]], last: Stretch
) -> int | None:
    """Which step of `last` kills a fresh process that has taken all before it, if any does."""
    start, stop = 0, len(last)
    for size in (_NARROWING, 1) if stop > _NARROWING else (1,):
        runner.restart()
        safe = chain(earlier(), [last.part(0, start)] if start else [])
        if any(isinstance(send_stretch(runner, each), Death) for each in safe):
            return None
        for at in range(start, stop, size):
            if isinstance(runner.send(batch_of([last.part(at, at + size)])), Death):
                start, stop = at, min(at + size, stop)
                break
        else:
            return None
    return start


def _batches(stretches: Iterable[Stretch]) -> Iterator[list[Stretch]]:
    """A stretch of a trace goes alone, since the next must find the registers as it left them."""
    waiting, depth = list[Stretch](), 0
    for stretch in stretches:
        depth = max(depth, len(stretch), 64)
        if waiting and (not stretch.is_whole or depth * len(waiting) >= _STEPS_A_BATCH):
            yield waiting
            waiting, depth = [], len(stretch)
        if stretch.is_whole:
            waiting.append(stretch)
        else:
            yield [stretch]
    if waiting:
        yield waiting


def _answers(runner: Runner, stretches: list[Stretch]) -> Iterator[Answers | Death]:
    if not stretches[0].is_whole:
        yield send_stretch(runner, stretches[0])
        return
    batch = batch_of(stretches)
    while len(batch) and not runner.budget.passed:
        # After other cases a short silence may be a pause, which no case could repeat.
        is_patient = runner.history or batch.depth > _NARROWING * 8
        with runner.patient() if is_patient else nullcontext():
            reply = runner.ask(batch[: runner.room(batch)])
        count, death = len(reply.answers), reply.death
        # A death that no case repeats alone still counts, for the last case that it may be in.
        for index in range(count - 1 if death and not death.alone else count):
            yield reply.answers[index : index + 1]
        if death:
            yield death
        batch = batch[count + 1 if death and death.alone else count :]


class _Judge:
    """Follows one case through its stretches."""

    def __init__(self, verdict: Verdict, ignore: frozenset[int]) -> None:
        self.verdict, self._compared = verdict, all_but(ignore)
        self._reference: ModelTarget | None = None
        self._has_reference = True  # until the first read
        self._last: tuple[Words, Words] | None = None

    def take(self, stretch: Stretch, answers: Answers | Death) -> None:
        verdict = self.verdict
        verdict.before += len(verdict.last) * stretch.continues
        verdict.last = stretch
        if isinstance(answers, Death):
            verdict.death = answers
            return
        ops, actual, reads = stretch.ops, answers.steps[: len(stretch), 0], stretch.are(READ)
        if self._has_reference and (reads.any() or stretch.undefined().any()):
            self._has_reference, self._last = False, None
        elif self._has_reference:
            self._reference = self._reference or ModelTarget()  # which most cases never need
            right = self._reference.run(batch_of([stretch]))
            self._last = right.registers[:, 0], answers.registers[:, 0]
        expected = stretch.values * reads
        if verdict.compared and np.array_equal(expected, actual) and not stretch.has_ways():
            return
        timed = ops & MEANS.mask == VIA_TIMER
        expected[timed] = stalls_of(ops[timed], stretch.values[timed])[0]
        expected ^= (expected ^ actual) & stretch.ignored
        registers = np.where(reads, ops & REGISTER_MASK, NO_REGISTER)
        differs = wrong_bits(actual, expected, registers, self._compared) != 0
        verdict.compared |= bool(self._compared[registers[reads]].any() or timed.any())
        # What an undefined command does is unknown, so a case with one need only survive it.
        wrong = np.flatnonzero(differs & ~stretch.undefined())
        if len(wrong):
            verdict.at = first = int(wrong[0])
            # The reads that directly follow the first wrong one belong to the same failure.
            end = first + max(1, int(np.argmin(np.append(reads[first:], False))))
            verdict.differences = [
                Difference(
                    answer_name(int(ops[at])),
                    int(expected[at]),
                    int(actual[at]),
                    int(stretch.ignored[at]) ^ WHOLE if stretch.ignored[at] else None,
                )
                for at in wrong[wrong < end]
            ]

    def close(self) -> Verdict:
        self.verdict.compared |= self._last is not None
        if self._last and not self.verdict.failed:
            expected, actual = self._last
            self.verdict.differences = [
                Difference(reg.NAMES[register], int(expected[register]), int(actual[register]))
                for register in np.flatnonzero(
                    wrong_bits(actual, expected, np.arange(64), self._compared)
                )
            ]
        return self.verdict
