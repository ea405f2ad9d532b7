"""Shards whose cases depend on the target's feedback, and what a run keeps of them."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import ClassVar

import numpy as np

from gtefuzz.adapters.feedback import Block
from gtefuzz.corpora.records import TargetCoverage
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.generation.exploring import DEPTH, Explorer
from gtefuzz.fuzzer.generation.recipes import Recipe, Write, corpus_cases, expand
from gtefuzz.fuzzer.run.shards import Shard, Tally
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.commands import Command

# Generations are small, since each is bred from the last. The first is about as large.
_GENERATION, _FRESH_A_RECIPE, _FROM_CORPUS = 1024, 128, 128
_OTHERS = 2  # commands that may come first, new ones each lap; the model pays for each in a batch
_RECIPES = 6  # so that the first generation has several styles


@dataclass(frozen=True, kw_only=True)
class ExploringShard(Shard):
    """Unlike other shards, one that is cut goes on with other cases than it would have had."""

    command: Command
    others: tuple[Command, ...]
    recipes: tuple[Recipe, ...]
    kept: Batch
    seed: tuple[int, ...]
    is_divisible: ClassVar[bool] = False

    def batch(self, index: int) -> Batch:
        """The first generation, of which there may be more than `batch_cases`."""
        rng, command = np.random.default_rng((*self.seed, index)), self.command
        twice = replace(self.recipes[0], steps=(command, Write.SLIGHT, command))
        recipes = (replace(each, noise=False) for each in (*self.recipes, twice))
        fresh = [expand(each, _FRESH_A_RECIPE, rng) for each in recipes]
        corpus = corpus_cases(command)
        some = corpus[np.sort(rng.permutation(len(corpus))[:_FROM_CORPUS])]
        return Batch.join([self.kept, some, *fresh]).padded(DEPTH)

    def batches_for(self, runner: Runner, tally: Tally) -> Generator[Batch, None, None]:
        cases, left = self.batch(self.start), len(self)
        rng = np.random.default_rng((*self.seed, self.start, 1))
        explorer = Explorer(self.command, self.others, cases, rng)
        try:
            with runner.tracing(explorer.learn):
                while left > 0:
                    yield cases[:left].trimmed()
                    cases, left = explorer.generation(self.batch_cases), left - len(cases)
        finally:
            tally.kept = explorer.kept()


@dataclass
class Exploration:
    """Each command's turn starts from what its last one kept."""

    kept: dict[Command, Batch] = field(default_factory=dict)
    _under_way: set[Command] = field(default_factory=set)

    @classmethod
    def starting_from(cls, cases: Batch) -> "Exploration":
        cases = cases[cases.lengths() <= DEPTH].prefix(DEPTH)
        return cls({each: cases[cases.last_actions() == COMMAND | each] for each in Command})

    def shards(
        self, commands: Sequence[Command], recipes: Iterator[Recipe], seed: int
    ) -> Iterator[Shard | None]:
        """None while the next must wait for an earlier one, so that workers change nothing."""
        for index, command in enumerate(cycle(commands)):
            while command in self._under_way:
                yield None
            self._under_way.add(command)
            # The first lap is brief, so that a short run still explores every command.
            brevity = 2 if index < len(commands) else 1
            first = index + 1 + index // len(commands) * _OTHERS
            others = (commands[(first + each) % len(commands)] for each in range(_OTHERS))
            yield ExploringShard(
                stop=_GENERATION * _generations(command) // brevity,
                batch_cases=_GENERATION,
                command=command,
                others=(command, *others),
                recipes=tuple(replace(next(recipes), steps=(command,)) for _ in range(_RECIPES)),
                kept=self.kept[command],
                seed=(seed, 4 * index + 3),
            )

    def learn(self, shard: Shard, tally: Tally) -> None:
        if isinstance(shard, ExploringShard) and tally.taken == len(shard):
            self._under_way.discard(shard.command)
            self.kept[shard.command] = tally.kept or self.kept[shard.command]


def _generations(command: Command) -> int:
    """Emulators spend their tricks on the commands that games spend their time in."""
    return 32 if command in (Command.RTPS, Command.RTPT, Command.MVMVA) else 12


def coverage_of(blocks: dict[int, Block], ran: frozenset[int]) -> TargetCoverage:
    """Inlining copies a line, and it has run if any copy has."""
    reached = [block for place, block in blocks.items() if place in ran]
    if not reached:
        return TargetCoverage(len(ran))
    functions = {e.owner for e in blocks.values()}.difference(*(e.functions for e in reached))
    starts = {each.start for each in blocks.values() if each.start and each.owner not in functions}
    lines = (
        f"{file}:{line}" for file, line in sorted(starts.difference(*(e.lines for e in reached)))
    )
    return TargetCoverage(len(reached), len(blocks), tuple(sorted(functions)), tuple(lines))
