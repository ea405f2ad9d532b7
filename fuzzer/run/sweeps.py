"""Exhaustive runs, where sampling could miss one value in a billion."""

import contextlib
import hashlib
import sys
from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil

from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.generation.states import Style, draw, random_words
from gtefuzz.fuzzer.run.shards import Shard
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, READ, WRITE
from gtefuzz.models.commands import SF, Command
from gtefuzz.models.lanes import Rows, columns


@dataclass(frozen=True, kw_only=True)
class SweepShard(Shard):
    total: int  # cases in the whole sweep

    def batch(self, index: int) -> Batch:
        first = index * self.batch_cases
        numbers = np.arange(first, min(first + self.batch_cases, self.total))
        return self.cases(numbers, np.random.default_rng(first))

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

    def for_triage(self, oracle: Oracle, mismatches: Comparison) -> Comparison:
        """Each pair that went wrong, as a case of its own; or its whole case if it then passes."""
        cases, depth = mismatches.cases, mismatches.cases.depth
        owners, rows = np.nonzero(mismatches.wrong.words.T)
        pairs = np.minimum(rows, depth - 1) // len(self._STEPS)
        owners, pairs = np.unique([owners, pairs], axis=1)
        state = columns(cases.state, owners)
        state[reg.H] = cases.values[pairs * len(self._STEPS), owners]
        words = np.full(len(owners), self._WORD, np.uint32)
        singly = oracle.compare(Batch.of_commands(state, words), mismatches.causes).mismatches
        singly = replace(singly, positions=mismatches.positions[owners[singly.positions]])
        whole = mismatches[~np.isin(mismatches.positions, singly.positions)]
        both = singly + whole if len(whole) else singly
        return both[np.argsort(both.positions, kind="stable")]


@dataclass(frozen=True)
class Sweep:
    shard: type[SweepShard]
    cases: int
    commands: tuple[Command, ...]

    @property
    def points(self) -> int:
        return self.cases * self.shard.points_a_case

    def rest(self, points_done: int) -> Shard:
        first = points_done // self.shard.points_a_case
        return self.shard(start=first, stop=self.cases, total=self.cases)


SWEEPS = {
    "divider": Sweep(DividerShard, 1 << 27, (Command.RTPS,)),
    "words": Sweep(WordsShard, len(Command) << 19, tuple(Command)),
    "registers": Sweep(RegistersShard, 64 << 17, ()),
}


def build_of(oracle: Oracle) -> str:
    """A digest of all the code that the running target is seen to be made of."""
    target = oracle.runner.target
    # A script may import those beside it.
    files = {
        *target.files,
        *(
            each
            for file in target.files
            if file.suffix == ".py"
            for each in file.parent.glob("*.py")
        ),
    }
    for process in psutil.Process().children(recursive=True) if sys.platform == "linux" else ():
        with contextlib.suppress(psutil.Error):
            maps = process.memory_maps(grouped=False)
            files |= {Path(each.path) for each in maps if "x" in each.perms}
    digests = {target.version if not target.files else ""}
    for file in filter(Path.is_file, files):
        with contextlib.suppress(OSError), file.open("rb") as content:
            digests.add(hashlib.file_digest(content, "sha256").hexdigest())
    return hashlib.sha256(" ".join(sorted(digests)).encode()).hexdigest()[:16]
