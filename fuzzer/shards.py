"""A shard is a seeded, repeatable piece of a run, as plain data. A worker runs it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.records import Reach
from gtefuzz.fuzzer.bench import Bench
from gtefuzz.fuzzer.comparing import Tally
from gtefuzz.fuzzer.coverage import witnesses
from gtefuzz.fuzzer.generation.blocks import blocks
from gtefuzz.fuzzer.generation.recipes import Recipe, expand
from gtefuzz.fuzzer.triage.knowledge import Knowledge
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.commands import Command
from gtefuzz.models.lanes import Mask

# Small enough for the cache, and not a power of two, which would put all rows in one cache set.
BATCH_CASES = 8176


@dataclass(frozen=True, kw_only=True)
class Shard(ABC):
    size: int
    reach: Reach | None = None
    wanted: Mask | None = None  # the edges to measure

    @abstractmethod
    def batches(self, knowledge: Knowledge) -> Iterator[Batch]:
        """At most `size` cases in all."""

    def examine(self, bench: Bench, knowledge: Knowledge, batch: Batch, tally: Tally) -> None:
        tally.compare(bench, knowledge, batch, bench.ask(batch))


@dataclass(frozen=True, kw_only=True)
class ReplayShard(Shard):
    cases: Batch | None = None  # by default the edge corpus, which every worker has

    def batches(self, knowledge: Knowledge) -> Iterator[Batch]:
        cases = knowledge.permitted(self.cases or edge_corpus.load().cases)
        if len(cases) > self.size:
            cases = cases[np.linspace(0, len(cases) - 1, self.size).astype(int)]
        for start in range(0, len(cases), BATCH_CASES):
            yield cases[start : start + BATCH_CASES].trimmed()


@dataclass(frozen=True, kw_only=True)
class RecipeShard(Shard):
    recipes: tuple[Recipe, ...]
    cases_a_recipe: int
    seed: tuple[int, int]
    known: Batch | None = None  # the cases to mutate; by default the edge corpus
    aims: Mask | None = None  # the edges to aim at; by default all that can be reached

    def batches(self, knowledge: Knowledge) -> Iterator[Batch]:
        rng = np.random.default_rng(self.seed)
        aims = edge_corpus.load().reachable if self.aims is None else self.aims
        for recipe, start in zip(
            self.recipes, range(0, self.size, self.cases_a_recipe), strict=False
        ):
            if any(COMMAND | command in knowledge.excluded for command in recipe.commands):
                continue
            known = (
                self._known(recipe.commands[0]) if recipe.commands and recipe.mutations else None
            )
            count = min(self.cases_a_recipe, self.size - start)
            yield knowledge.permitted(expand(recipe, count, rng, known, aims))

    def _known(self, command: Command) -> Batch:
        return corpus_cases(command) if self.known is None else _singles(self.known, command)


@dataclass(frozen=True, kw_only=True)
class BlockShard(Shard):
    commands: Sequence[Command]
    seed: tuple[int, int]

    def batches(self, knowledge: Knowledge) -> Iterator[Batch]:
        rng = np.random.default_rng(self.seed)
        for start in range(0, self.size, BATCH_CASES):
            yield knowledge.permitted(
                blocks(self.commands, min(BATCH_CASES, self.size - start), rng)
            )


@cache
def corpus_cases(command: Command) -> Batch:
    return _singles(edge_corpus.load().cases, command)


def _singles(cases: Batch, command: Command) -> Batch:
    return cases[(cases.lengths() == 1) & (cases.last_actions() == COMMAND | command)]


def run_shard(bench: Bench, knowledge: Knowledge, shard: Shard, deadline: float | None) -> Tally:
    """Stops at the first batch with something new in it, or that ends after the deadline."""
    tally = Tally(by_quirk=shard.reach is not None)
    wanted = None if shard.wanted is None else shard.wanted.copy()
    for batch in filter(len, shard.batches(knowledge)):
        shard.examine(bench, knowledge, batch, tally)
        if tally.suspicion:
            break
        if wanted is not None:
            covered = list(witnesses(batch, wanted, bench.compared, tries=BATCH_CASES))
            wanted[covered] = False
            tally.covered += covered
        if deadline is not None and time.time() > deadline:
            break
    return tally
