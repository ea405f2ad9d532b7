"""A shard is a seeded, repeatable piece of a run, as plain data. A worker runs it."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.records import Reach
from gtefuzz.fuzzer.bench import Bench
from gtefuzz.fuzzer.coverage import witnesses
from gtefuzz.fuzzer.generation.recipes import Recipe, expand
from gtefuzz.fuzzer.triage.knowledge import Knowledge
from gtefuzz.fuzzer.triage.leads import QuirkBug, Sighting
from gtefuzz.fuzzer.triage.symptoms import UNSTABLE, Symptom, symptoms
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.commands import Command
from gtefuzz.models.execution import groups
from gtefuzz.models.lanes import Mask, Words, anywhere

# Small enough for the cache, and not a power of two, which would put all rows in one cache set.
BATCH_CASES = 8176
_SUSPECTS_A_SYMPTOM = 4


@dataclass(frozen=True, kw_only=True)
class Shard(ABC):
    size: int
    reach: Reach | None = None
    wanted: Mask | None = None  # the edges to measure

    @abstractmethod
    def batches(self, knowledge: Knowledge) -> Iterator[Batch]:
        """At most `size` cases in all."""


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


@cache
def corpus_cases(command: Command) -> Batch:
    return _singles(edge_corpus.load().cases, command)


def _singles(cases: Batch, command: Command) -> Batch:
    return cases[(cases.lengths() == 1) & (cases.last_actions() == COMMAND | command)]


@dataclass(frozen=True)
class Suspicion:
    """Divergences that nothing known accounts for."""

    batch: Batch
    actual: Words
    cases: dict[Symptom, list[int]]

    def sighting(self, symptom: Symptom) -> Sighting:
        first = self.cases[symptom][0]
        return Sighting(self.batch[: first + 1], self.actual[:, first : first + 1])


@dataclass
class Tally:
    cases: int = 0
    covered: list[int] = field(default_factory=list)
    # Cases that differ from the reference, by action and register.
    divergences: Counter[tuple[int, int]] = field(default_factory=Counter)
    shown: set[tuple[str, int]] = field(default_factory=set)  # a finding's id, and an action
    suspicion: Suspicion | None = None
    cut_short: bool = False


def run_shard(bench: Bench, knowledge: Knowledge, shard: Shard, deadline: float | None) -> Tally:
    """Stops at the first batch with something new in it, or that ends after the deadline."""
    tally = Tally()
    wanted = None if shard.wanted is None else shard.wanted.copy()
    for batch in filter(len, shard.batches(knowledge)):
        actual = bench.ask(batch)
        _compare(bench, knowledge, batch, actual, tally, by_quirk=shard.reach is not None)
        tally.cases += len(batch)
        if tally.suspicion:
            break
        if wanted is not None:
            covered = list(witnesses(batch, wanted, bench.compared, tries=BATCH_CASES))
            wanted[covered] = False
            tally.covered += covered
        if deadline is not None and time.time() > deadline:
            tally.cut_short = True
            break
    return tally


def _compare(
    bench: Bench, knowledge: Knowledge, batch: Batch, actual: Words, tally: Tally, by_quirk: bool
) -> None:
    reference = bench.expected(batch)
    if not knowledge.quirks and np.array_equal(actual, reference):
        return
    wrong = bench.wrong_bits(batch, actual, reference)
    actions = batch.last_actions()
    for action, cases in groups(actions):
        counts = np.count_nonzero(wrong[-64:, cases], axis=1).tolist()
        tally.divergences.update({(action, reg): n for reg, n in enumerate(counts) if n})
    if knowledge.quirks:
        wrong = bench.wrong_bits(batch, actual, bench.expected(batch, knowledge.quirks))
    for name in knowledge.quirks if by_quirk else ():
        spoilt = QuirkBug(knowledge.quirks, name).spoilt(bench, batch, actual, alone=False)
        tally.shown |= {(name, action) for action in set(actions[anywhere(spoilt)].tolist())}

    diverging = np.flatnonzero(anywhere(wrong))
    if not len(diverging):
        return
    new = {}
    for symptom, cases in symptoms(
        bench, batch[diverging], actual[:, diverging], knowledge.quirks
    ).items():
        if group := knowledge.group_of(symptom):
            tally.shown.add((group.id, symptom.action))
        elif not knowledge.explains(symptom):
            new[symptom] = diverging[cases[:_SUSPECTS_A_SYMPTOM]].tolist()
    if new:
        tally.suspicion = Suspicion(batch, actual, new)


def not_repeating(bench: Bench, knowledge: Knowledge, suspicion: Suspicion) -> list[Symptom]:
    """The symptoms that a fresh process does not show again, earliest first."""
    order = sorted(suspicion.cases, key=suspicion.cases.__getitem__)
    firsts = np.array([suspicion.cases[symptom][0] for symptom in order])
    bench.restart()
    batch = suspicion.batch[firsts]
    differs = bench.wrong_bits(batch, bench.ask(batch), bench.expected(batch, knowledge.quirks))
    return [
        symptom
        for symptom, again in zip(order, anywhere(differs), strict=True)
        if symptom.output == UNSTABLE or not again
    ]
