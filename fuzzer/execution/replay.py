"""Hold a target to stored cases: to their reads, or, where they have none, to the reference."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from gtefuzz.adapters.model import ModelTarget
from gtefuzz.corpora.records import Difference
from gtefuzz.fuzzer.execution.comparison import NO_REGISTER, all_but, wrong_bits
from gtefuzz.fuzzer.execution.runner import Death, Runner
from gtefuzz.models import registers as reg
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import (
    COMMAND,
    KIND_MASK,
    PIECE_STEPS,
    READ,
    REGISTER_MASK,
    Case,
    answer_name,
)
from gtefuzz.models.commands import DEFINED, NUMBER_MASK
from gtefuzz.models.lanes import Words, only_if
from gtefuzz.models.reference import Gte
from gtefuzz.models.stalls import stalls_of
from gtefuzz.models.ways import MEANS, VIA_TIMER

_CASES_A_BATCH = 256  # enough to spread the cost of a message, and the first verdict comes soon
_SECONDS_A_BATCH = 2  # after which the verdicts so far are given


@dataclass
class Verdict:
    name: str
    position: int  # of the case in its file
    steps: int = 0  # taken, up to and including the first wrong one
    line: int = 0
    last_line: int = 0  # a crash or a hang is only known to lie in a stretch of lines
    compared: bool = False
    wrong_read: bool = False  # whether that step is a read
    differences: list[Difference] = field(default_factory=list)
    death: Death | None = None

    @property
    def failed(self) -> bool:
        return bool(self.differences or self.death)


def replay(
    runner: Runner, cases: Iterable[Case], ignore: frozenset[int] = frozenset()
) -> Iterator[Verdict]:
    """A verdict a case. A trace stops being compared at its first wrong read."""
    judge, position = None, 0
    for pieces in _batches(cases):
        if pieces[0].continues and not judge:
            continue
        for piece, answers in zip(pieces, _answers(runner, pieces), strict=True):
            if not piece.continues:
                if judge:
                    yield judge.close()
                judge, position = _Judge(Verdict(piece.name, position), ignore), position + 1
            assert judge
            judge.take(piece, answers)
            if judge.verdict.failed or len(piece.steps) < PIECE_STEPS:
                yield judge.close()
                judge = None
    if judge:
        yield judge.close()


def _batches(cases: Iterable[Case]) -> Iterator[list[Case]]:
    """A piece of a trace goes alone, since the next must find the registers as it left them."""
    waiting: list[Case] = []
    for case in cases:
        alone = case.continues or len(case.steps) == PIECE_STEPS
        if waiting and (alone or len(waiting) == _CASES_A_BATCH):
            yield waiting
            waiting = []
        if alone:
            yield [case]
        else:
            waiting.append(case)
    if waiting:
        yield waiting


def _answers(runner: Runner, cases: list[Case]) -> Iterator[tuple[Batch, Answers] | Death]:
    batch = Batch.of(cases)
    while len(batch):
        # After other cases a short silence may be a pause, which no case could repeat.
        with runner.within(_SECONDS_A_BATCH), runner.patient() if runner.history else nullcontext():
            reply = runner.ask(batch)
        count, death = len(reply.answers), reply.death
        # A death that no case repeats alone still counts, for the last case that it may be in.
        for index in range(count - 1 if death and not death.alone else count):
            yield batch[index : index + 1], reply.answers[index : index + 1]
        if death:
            yield death
        if runner.budget.passed:
            return
        batch = batch[count + 1 if death and death.alone else count :]


class _Judge:
    """Follows one case through its pieces."""

    def __init__(self, verdict: Verdict, ignore: frozenset[int]) -> None:
        self.verdict, self._compared = verdict, all_but(ignore)
        self._reference: ModelTarget | None = ModelTarget(Gte)  # until the first read
        self._last: tuple[Words, Words] | None = None

    def take(self, piece: Case, answered: tuple[Batch, Answers] | Death) -> None:
        verdict = self.verdict
        if isinstance(answered, Death):
            verdict.death = answered
            verdict.line, verdict.last_line = (
                (piece.lines[0], piece.lines[-1]) if piece.lines else (0, 0)
            )
            return
        batch, answers = answered
        ops, actual = batch.ops[:, 0], answers.steps[:, 0]
        reads = ops & KIND_MASK == READ
        timed = ops & MEANS.mask == VIA_TIMER
        expected = only_if(reads, batch.values[:, 0])
        expected[timed] = stalls_of(ops[timed], batch.values[timed, 0])[0]
        masks = np.array([step.mask for step in piece.steps], np.uint32)
        expected[: len(masks)] ^= (expected ^ actual)[: len(masks)] & ~masks
        # What an undefined command does is unknown, so a case with one need only survive it.
        unknown = (ops & KIND_MASK == COMMAND) & ~np.isin(
            batch.values[:, 0] & NUMBER_MASK, list(DEFINED)
        )
        if reads.any() or unknown.any():
            self._reference = self._last = None
        elif self._reference:
            self._last = self._reference.run(batch).registers[:, 0], answers.registers[:, 0]
        registers = np.where(reads, ops & REGISTER_MASK, NO_REGISTER)
        differs = wrong_bits(actual, expected, registers, self._compared) != 0
        wrong = np.flatnonzero(differs & ~unknown).tolist()
        last = wrong[0] if wrong else len(piece.steps) - 1
        verdict.compared |= bool(self._compared[registers[reads]].any() or timed.any())
        verdict.steps += last + 1
        verdict.wrong_read = bool(wrong and reads[last])
        verdict.line = piece.lines[last] if piece.lines else 0
        # The reads that directly follow the first wrong one belong to the same failure.
        for step in (each for each in wrong if reads[last : each + 1].all() or each == last):
            name = answer_name(int(ops[step]))
            verdict.differences.append(Difference(name, int(expected[step]), int(actual[step])))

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
