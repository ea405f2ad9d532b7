"""A shard is a seeded, repeatable piece of a run, as plain data. A worker runs it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from gtefuzz.adapters import compiler
from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.records import Reach
from gtefuzz.fuzzer import clock
from gtefuzz.fuzzer.cpu_checks import CPU_CHECKS
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.fuzzer.execution.lean import Screened, can_screen, in_full, screen
from gtefuzz.fuzzer.execution.oracle import Oracle, Problem
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.generation import sequences
from gtefuzz.fuzzer.generation.idioms import Shape
from gtefuzz.fuzzer.generation.recipes import Recipe, corpus_cases, expand, singles
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.causes import NO_CAUSES
from gtefuzz.models.commands import Command
from gtefuzz.models.execution import groups
from gtefuzz.models.footprints import Footprint, footprint_of
from gtefuzz.models.lanes import Rows, Words, anywhere

# Small enough for the cache, and not a power of two, which would put all rows in one cache set.
BATCH_CASES = 8176
# A slow target hands back the rest of a shard after this long, so that the run can go on.
SLICE_SECONDS = 3.0


@dataclass(frozen=True, kw_only=True)
class Shard(ABC):
    """Cases `start` to `stop` of a fixed sequence, so cutting it anywhere changes no case."""

    start: int = 0
    stop: int
    batch_cases: int = BATCH_CASES
    reach: Reach | None = None
    lean: bool = False  # whether each batch is of one command, which is all that it tests
    source: str = ""  # what a full run must finish, if this is part of it
    points_a_case: ClassVar[int] = 1
    is_divisible: ClassVar[bool] = True

    def __len__(self) -> int:
        return self.stop - self.start

    def split(self, cases: int) -> tuple[Self, Self]:
        middle = min(self.start + cases, self.stop)
        return replace(self, stop=middle), replace(self, start=middle)

    def batches(self) -> Iterator[Batch]:
        for index in range(self.start // self.batch_cases, -(-self.stop // self.batch_cases)):
            first = index * self.batch_cases
            yield self.batch(index)[max(0, self.start - first) : self.stop - first]

    def batches_for(self, runner: Runner, tally: "Tally") -> Generator[Batch, None, None]:
        yield from self.batches()

    @abstractmethod
    def batch(self, index: int) -> Batch: ...

    def for_triage(self, oracle: Oracle, mismatches: Comparison) -> Comparison:
        return mismatches


@dataclass(frozen=True, kw_only=True)
class StoredShard(Shard):
    cases: Batch
    first: int = 0  # the place of `cases` in their source

    def batch(self, index: int) -> Batch:
        return self.cases[index * self.batch_cases : (index + 1) * self.batch_cases].trimmed()


@dataclass(frozen=True, kw_only=True)
class RecipeShard(Shard):
    """A batch for each recipe."""

    recipes: tuple[Recipe, ...]
    seed: tuple[int, ...]
    parents: Batch | None = None  # the cases to mutate; by default the edge corpus
    learnt: Words | None = None  # traced states, whose values every other batch takes as special

    def batch(self, index: int) -> Batch:
        recipe, rng = self.recipes[index], np.random.default_rng((*self.seed, index))
        parents = None
        if recipe.commands and recipe.mutations:
            first = recipe.commands[0]
            parents = corpus_cases(first) if self.parents is None else singles(self.parents, first)
        edges, learnt = edge_corpus.load().reachable, self.learnt if index % 2 else None
        return expand(recipe, self.batch_cases, rng, parents, edges, self.lean, learnt)


@dataclass(frozen=True, kw_only=True)
class TourShard(Shard):
    """Every triple of commands, twice. Or with `idioms`, those and the known ones."""

    commands: tuple[Command, ...]
    idioms: tuple[Shape, ...] | None = None
    seed: tuple[int, ...]

    def batch(self, index: int) -> Batch:
        rng = np.random.default_rng((*self.seed, index))
        if self.idioms is not None:
            return sequences.idioms(self.commands, self.idioms, self.batch_cases, rng)
        return sequences.tuples([self.commands] * 3, rng)


@dataclass(frozen=True, kw_only=True)
class CheckShard(Shard):
    check: str
    commands: tuple[Command, ...]
    seed: tuple[int, int]

    def batch(self, index: int) -> Batch:
        generate = CPU_CHECKS[self.check].generate
        assert generate
        return generate(self.commands, self.batch_cases, np.random.default_rng((*self.seed, index)))


@dataclass
class Tally:
    """What came of a shard's first `taken` cases."""

    taken: int = 0
    seconds: float = 0.0
    slowed: str = ""
    cases: Counter[int] = field(default_factory=Counter)  # those compared, by their last action
    singles: Counter[int] = field(default_factory=Counter)  # of those, the ones of one step
    failed: Counter[int] = field(default_factory=Counter)  # of those, the ones that differ or kill
    compared: list[Rows] = field(default_factory=list)  # their places, in a shard with a source
    # Those that differ from the reference, by action and register.
    divergences: Counter[tuple[int, int]] = field(default_factory=Counter)
    shown: set[tuple[str, int]] = field(default_factory=set)  # by finding and action
    problem: Problem | None = None  # in the last case taken
    blocks_run: frozenset[int] = frozenset()  # by this worker's target, if it gives feedback
    kept: Batch | None = None  # the cases that reached its rarest code

    def count(self, seen: Comparison, shard: Shard) -> None:
        if shard.source:
            self.compared.append(shard.start + self.taken + seen.positions)
        single = seen.cases.lengths() <= 1
        # Only single steps have pass rates, so the reference is spared the others.
        differing = (seen[single].under(NO_CAUSES) if seen.causes else seen).mismatches
        differing = differing[differing.cases.lengths() <= 1]
        for counter, actions in (
            (self.cases, seen.cases.last_actions()),
            (self.singles, seen.cases.last_actions()[single]),
            (self.failed, differing.cases.last_actions()),
        ):
            counts = np.bincount(actions)
            for action in np.flatnonzero(counts).tolist():
                counter[action] += int(counts[action]) * shard.points_a_case
        for action, cases in groups(differing.cases.last_actions()):
            counts = np.count_nonzero(differing.wrong.registers[:, cases], axis=1)
            self.divergences.update({(action, r): int(n) for r, n in enumerate(counts) if n})

    def count_fatal(self, cases: Batch) -> None:
        """Those that killed the target, or would have."""
        lost = Counter(cases.last_actions()[cases.lengths() <= 1].tolist())
        self.singles, self.failed = self.singles + lost, self.failed + lost

    def count_lean(self, own: Footprint, screened: Screened) -> None:
        action, wrong = COMMAND | own.command, np.count_nonzero(screened.differing, axis=1)
        self.taken += screened.passed
        self.cases += (passed := Counter({action: screened.passed}))
        self.singles += passed
        self.failed += Counter({action: int(anywhere(screened.differing).sum())})
        self.divergences += Counter(
            {(action, r): int(n) for r, n in zip(own.reads, wrong, strict=True)}
        )


def run_shard(oracle: Oracle, ledger: Ledger, shard: Shard, deadline: clock.Deadline) -> Tally:
    """Stops at the first case that the ledger does not account for, so it does not matter to
    findings where its shards begin and end."""
    runner, tally, began = oracle.runner, Tally(), clock.now()
    ledger.prepare(oracle)
    deadline = deadline.at_most(SLICE_SECONDS)
    batch = Batch.none()
    with closing(shard.batches_for(runner, tally)) as batches:
        while tally.taken < len(shard) and not tally.problem and not deadline.passed:
            batch = batch if len(batch) else next(batches)
            take, before = _take_lean if shard.lean else _take, tally.taken
            take(oracle, ledger, shard, batch, deadline, tally)
            batch = batch[tally.taken - before :]
    tally.blocks_run = runner.target.blocks_run
    tally.seconds = clock.now() - began
    tally.slowed = compiler.trouble
    return tally


def _take_lean(
    oracle: Oracle,
    ledger: Ledger,
    shard: Shard,
    batch: Batch,
    deadline: clock.Deadline,
    tally: Tally,
) -> None:
    if not (ledger.is_modelled and can_screen(oracle, ledger.causes, batch)):
        _take(oracle, ledger, shard, in_full(batch[:BATCH_CASES]), deadline, tally)
        return
    screened = screen(oracle, ledger.causes, batch)
    tally.count_lean(footprint_of(batch), screened)
    if screened.suspects:
        _take(oracle, ledger, shard, screened.suspects, clock.Deadline(), tally)
        doubt = screened.doubt
        if doubt and (not doubt.mismatch or ledger.judge(oracle, doubt.mismatch)[0].any().any()):
            tally.problem = tally.problem or doubt


def _take(
    oracle: Oracle,
    ledger: Ledger,
    shard: Shard,
    batch: Batch,
    deadline: clock.Deadline,
    tally: Tally,
) -> None:
    history = oracle.runner.history
    with oracle.runner.within(deadline.left):
        outcome = oracle.run(batch, ledger.causes)
    seen, taken, death = outcome.comparison, outcome.taken, outcome.death
    mismatches = shard.for_triage(oracle, seen.mismatches)
    left, shown = ledger.judge(oracle, mismatches)
    if death and not outcome.of_against and (entry := ledger.vouching_for(oracle.runner, death)):
        tally.shown, death = tally.shown | {(entry.id, 0)}, None
    if left.any().any():
        first = mismatches[left.any()][:1]
        taken = int(first.positions[0])
        # The rest is sent again, and so meets a death that repeats. One that may not goes first.
        if not death or death.alone:
            taken, death = taken + 1, None
            sent = seen.cases[seen.positions < taken]
            tally.problem = Problem(first, (*history, sent))
        seen = seen[seen.positions < taken]
    if death:
        tally.problem = Problem(death=death, of_against=outcome.of_against)
    is_single = (mismatches.cases.lengths() <= 1) & (mismatches.positions < taken)
    for name, cases in shown:
        if (cases & (mismatches.positions < taken)).any():
            actions = mismatches.cases[cases & is_single].last_actions().tolist()
            tally.shown.update((name, action) for action in {0, *actions})
    if shard.reach:
        tally.shown.update(ledger.behind(seen, batch[:taken]))
    tally.count(seen, shard)
    if len(seen) < taken and not oracle.against:
        tally.count_fatal(batch[np.setdiff1d(np.arange(taken), seen.positions)])
    tally.taken += taken
