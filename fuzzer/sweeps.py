"""Exhaustive runs, where sampling could miss one value in a billion."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gtefuzz.corpora.records import SweepProgress
from gtefuzz.fuzzer.bench import Bench
from gtefuzz.fuzzer.comparing import Tally
from gtefuzz.fuzzer.generation.states import Style, draw, random_words
from gtefuzz.fuzzer.plan import Plan
from gtefuzz.fuzzer.shards import BATCH_CASES, Shard
from gtefuzz.fuzzer.triage.knowledge import Knowledge
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, READ, WRITE
from gtefuzz.models.commands import SF, Command
from gtefuzz.models.edges import all_edges
from gtefuzz.models.lanes import Rows, anywhere

_BATCHES_A_SHARD = 4


@dataclass(frozen=True, kw_only=True)
class SweepShard(Shard):
    """Covers `size` points of a sweep, from `first` on."""

    first: int
    points_a_case = 1

    def batches(self, knowledge: Knowledge) -> Iterator[Batch]:
        cases = np.arange(
            self.first // self.points_a_case, (self.first + self.size) // self.points_a_case
        )
        for start in range(0, len(cases), BATCH_CASES):
            rng = np.random.default_rng(self.first + start)
            yield knowledge.permitted(self.cases(cases[start : start + BATCH_CASES], rng))

    @abstractmethod
    def cases(self, numbers: Rows, rng: np.random.Generator) -> Batch: ...


class WordsShard(SweepShard):
    """Every 25-bit word of each defined command, on a state of its own."""

    def cases(self, numbers: Rows, rng: np.random.Generator) -> Batch:
        words = np.array(list(Command))[numbers >> 19] | (numbers & 0x7FFFF) << 6
        return Batch.of_commands(
            draw(Style.GAME, reg.STORED, len(words), rng), words.astype(np.uint32)
        )


class RegistersShard(SweepShard):
    """Every value of each half of each register, written over a random state."""

    def cases(self, numbers: Rows, rng: np.random.Generator) -> Batch:
        shift = 16 * (numbers >> 16 & 1)
        values = random_words(rng, len(numbers)) & ~(0xFFFF << shift) | (numbers & 0xFFFF) << shift
        ops, values = np.array([[WRITE | numbers >> 17], [values]], np.uint32)
        return Batch(draw(Style.UNIFORM, reg.STORED, len(numbers), rng), ops, values)


class DividerShard(SweepShard):
    """Every H and SZ3. With DQA at 1, MAC0 is the whole quotient.

    Loading and reading 64 registers would cost most of the time, so a case takes many pairs.
    """

    points_a_case = 32
    _STEPS = (WRITE | reg.H, COMMAND, READ | reg.MAC0, READ | reg.FLAG)
    _WORD = SF | Command.RTPS

    def cases(self, numbers: Rows, rng: np.random.Generator) -> Batch:
        # An odd multiplier visits every case once, in an order that samples widely from the start.
        first_pair = numbers * 0x4F1BBCD % (1 << 27) * self.points_a_case
        state = np.zeros((64, len(numbers)), np.uint32)
        state[reg.TRANSLATION + 2], state[reg.DQA] = first_pair >> 16, 1
        ops, values = np.zeros((2, self.points_a_case, len(self._STEPS), len(numbers)), np.uint32)
        ops[:] = np.array(self._STEPS)[:, np.newaxis]
        values[:, 0] = (first_pair & 0xFFFF) + np.arange(self.points_a_case)[:, np.newaxis]
        values[:, 1] = self._WORD
        return Batch(state, ops.reshape(-1, len(numbers)), values.reshape(-1, len(numbers)))

    def examine(self, bench: Bench, knowledge: Knowledge, batch: Batch, tally: Tally) -> None:
        """Pairs that go wrong are sent again as cases of their own, which triage can read."""
        wrong = bench.wrong_bits(batch, bench.ask(batch), bench.expected(batch, knowledge.quirks))
        counted = tally.cases + len(batch) * self.points_a_case
        if wrong.any():
            steps, cases = (each[:BATCH_CASES] for each in np.nonzero(wrong))
            state = batch.state.take(cases, axis=1)
            state[reg.H] = batch.values[np.minimum(steps, batch.depth - 1) & ~3, cases]
            singly = Batch.of_commands(state, np.full(len(cases), self._WORD, np.uint32))
            if not tally.compare(bench, knowledge, singly, bench.ask(singly)):
                packed = batch[anywhere(wrong)][:4]
                expected = bench.expected(packed, knowledge.quirks)
                tally.compare(bench, knowledge, packed, expected ^ wrong[:, anywhere(wrong)][:, :4])
        tally.cases = counted


@dataclass(frozen=True)
class Sweep:
    shard: type[SweepShard]
    points: int
    commands: tuple[Command, ...]


SWEEPS = {
    "divider": Sweep(DividerShard, 1 << 32, (Command.RTPS,)),
    "words": Sweep(WordsShard, len(Command) << 19, tuple(Command)),
    "registers": Sweep(RegistersShard, 64 << 17, ()),
}


class SweepPlan(Plan):
    """Goes on from, and keeps up, the progress that a run's result holds."""

    def __init__(self, progress: SweepProgress) -> None:
        self._progress, self._resumed_at = progress, progress.done
        self._sweep = SWEEPS[progress.kind]
        self._stride = _BATCHES_A_SHARD * BATCH_CASES * self._sweep.shard.points_a_case
        self.reachable = self.covered = np.zeros(len(all_edges()), bool)

    def shard(self, index: int) -> Shard | None:
        first = self._resumed_at + index * self._stride
        size = min(self._stride, self._sweep.points - first)
        return self._sweep.shard(first=first, size=size) if size > 0 else None

    def done(self, index: int) -> None:
        self._progress.done = min(self._resumed_at + (index + 1) * self._stride, self._sweep.points)
