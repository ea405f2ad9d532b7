"""Which shard comes next. The answer depends on the seed, and never on workers or timing."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.records import Reach
from gtefuzz.fuzzer.generation.recipes import Recipe
from gtefuzz.fuzzer.generation.states import Style
from gtefuzz.fuzzer.shards import BATCH_CASES, BlockShard, RecipeShard, ReplayShard, Shard
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.commands import Command
from gtefuzz.models.edges import LZCR, all_edges
from gtefuzz.models.lanes import Mask

if TYPE_CHECKING:
    from gtefuzz.fuzzer.generation.guidance import Guide

_SHARD_CASES = 4 * BATCH_CASES
# Smaller batches are slower, but try more recipes while there are edges to cover.
_RECIPES_A_SHARD = {True: 16, False: 4}
_RECIPES_A_ROUND = 64
_RECIPES_NEAR_TRACE, _STATES_NEAR_TRACE = 8, 256
# Rounds grow, so that feedback is quick at first and Hypothesis costs little later.
_FIRST_ROUND, _LONGEST_ROUND = 2, 192
# Shares while edges are uncovered, and after. An aimed case costs ten times as much as another.
_BY_MERIT = {True: 0.9, False: 0.3}
_AIMS_KEPT = {True: 1.0, False: 0.025}


class Plan(ABC):
    """Shards are asked for ahead of their turn, and again whenever the run learns something."""

    reachable: Mask
    covered: Mask

    @abstractmethod
    def shard(self, index: int) -> Shard | None:
        """None after the last shard, and for one that needs feedback which has not come yet."""

    @abstractmethod
    def done(self, index: int) -> None:
        """Shards are done in order."""


class FuzzPlan(Plan):
    """Stored cases first, then rounds of recipes, each steered by the round before last."""

    def __init__(
        self,
        seed: int,
        commands: Sequence[Command],
        *,
        stored: Sequence[Batch] = (),
        traced: Sequence[Batch] = (),
        cpu: bool = False,
        guided: bool = True,
        use_corpus: bool = True,
    ) -> None:
        self._seed, self._commands, self._guided = seed, commands, guided
        self._use_corpus, self._cpu = use_corpus, cpu
        groups = {LZCR, *(command.name for command in commands)}
        corpus = edge_corpus.load()
        self.reachable = corpus.reachable & [edge.group in groups for edge in all_edges()]
        self.covered = np.zeros_like(self.reachable)
        # Blocks lead, so that no run is too short for the check. Then a trace, so that a crash on
        # one of its states is known to be the program's.
        self._opening: list[Shard] = [
            *[BlockShard(size=BATCH_CASES, commands=commands, seed=(0, 0))] * cpu,
            *_replays(traced, "recorded"),
            *[ReplayShard(size=len(corpus.cases), wanted=self.reachable)] * use_corpus,
            *_replays(stored, None),
        ]
        states = Batch.join([Batch.none(), *traced])
        by_command = {each: states[states.last_actions() == COMMAND | each] for each in commands}
        self._traced = {command: cases for command, cases in by_command.items() if len(cases)}
        self._shards: dict[int, Shard] = {}
        self._round_ends: list[int] = []
        # What the corpus leaves uncovered, a register that is ignored hides from every other case.
        self._feedback = [self.reachable & (not use_corpus)] * 2
        self._guide: Guide | None = None

    def shard(self, index: int) -> Shard | None:
        if index < len(self._opening):
            return self._opening[index]
        if index not in self._shards:
            settled = not self._feedback[-1].any()
            if not settled and len(self._round_ends) >= len(self._feedback):
                return None
            self._plan_round(index, self._feedback[-1 if settled else len(self._round_ends)])
        turns = [
            self._shards.__getitem__,
            *[self._near_trace] * bool(self._traced),
            *[self._blocks] * self._cpu,
        ]
        return turns[index % len(turns)](index)

    def _blocks(self, index: int) -> Shard:
        return BlockShard(size=_SHARD_CASES, commands=self._commands, seed=(self._seed, index))

    def _near_trace(self, index: int) -> Shard:
        """Mutate and splice the traced states, and push some of them to an edge."""
        rng = np.random.default_rng((self._seed, index, 1))
        commands = [Command(each) for each in rng.choice(list(self._traced), _RECIPES_NEAR_TRACE)]
        recipes = [
            Recipe(
                (each,),
                Style.GAME,
                mutations=int(rng.choice([1, 2, 4, 8])),
                aimed=rng.random() < 0.25,
            )
            for each in commands
        ]
        pools = [self._traced[each] for each in sorted(set(commands))]
        known = [pool[np.sort(rng.integers(0, len(pool), (_STATES_NEAR_TRACE,)))] for pool in pools]
        return RecipeShard(
            size=_SHARD_CASES,
            cases_a_recipe=_SHARD_CASES // len(recipes),
            recipes=tuple(recipes),
            seed=(self._seed, index),
            known=Batch.join(known),
            reach="near",
        )

    def done(self, index: int) -> None:
        self._shards.pop(index, None)
        if index in self._round_ends[-3:] and self._feedback[-1].any():
            self._feedback.append(self.reachable & ~self.covered)

    def _plan_round(self, first: int, uncovered: Mask) -> None:
        doublings = (
            len(self._round_ends) // 16 if uncovered.any() else 2 * len(self._round_ends) + 3
        )
        length = min(_FIRST_ROUND << min(doublings, 16), _LONGEST_ROUND)
        rng = np.random.default_rng((self._seed, first, 0))
        scores = self._draw(uncovered, rng)
        recipes, odds = list(scores), np.array(list(scores.values()))
        odds = odds / odds.sum() if odds.any() else np.full(len(odds), 1 / len(odds))
        steering = bool(uncovered.any()) and self._guided

        def pick() -> Recipe:
            if rng.random() < _BY_MERIT[steering]:
                recipe = recipes[rng.choice(len(recipes), p=odds)]
            else:
                # Many bugs lie on no edge, so every command and every pair of them gets its turn.
                recipe = recipes[rng.integers(len(recipes))]
                dealt = dict(zip(self._commands, self._shuffled(rng), strict=True))
                steps = (
                    dealt[step] if isinstance(step, Command) else step for step in recipe.steps
                )
                recipe = replace(recipe, steps=tuple(steps))
            return replace(recipe, aimed=recipe.aimed and rng.random() < _AIMS_KEPT[steering])

        for index in range(first, first + length):
            chosen = tuple(pick() for _ in range(_RECIPES_A_SHARD[bool(uncovered.any())]))
            self._shards[index] = self._recipe_shard(index, chosen, uncovered)
        self._round_ends.append(first + length - 1)

    def _shuffled(self, rng: np.random.Generator) -> list[Command]:
        return [self._commands[each] for each in rng.permutation(len(self._commands))]

    def _recipe_shard(self, index: int, recipes: tuple[Recipe, ...], uncovered: Mask) -> Shard:
        return RecipeShard(
            size=_SHARD_CASES,
            cases_a_recipe=_SHARD_CASES // len(recipes),
            recipes=recipes,
            seed=(self._seed, index),
            known=None if self._use_corpus else Batch.none(),
            wanted=uncovered if uncovered.any() else None,
            aims=uncovered if uncovered.any() and self._guided else None,
        )

    def _draw(self, uncovered: Mask, rng: np.random.Generator) -> dict[Recipe, float]:
        # Hypothesis takes a while to load, so let the workers start on the opening first.
        from gtefuzz.fuzzer.generation.guidance import Guide, draw_recipes

        self._guide = self._guide or Guide(self.reachable)
        score = self._guide.scorer(uncovered, rng) if self._guided else lambda _: 0.0
        # Hypothesis favours what comes first, so that must differ from round to round.
        seed = int(rng.integers(1 << 62))
        return draw_recipes(self._shuffled(rng), seed, _RECIPES_A_ROUND, score)


def _replays(batches: Sequence[Batch], reach: Reach | None) -> Iterator[Shard]:
    for batch in batches:
        for start in range(0, len(batch), _SHARD_CASES):
            cases = batch[start : start + _SHARD_CASES]
            yield ReplayShard(size=len(cases), cases=cases, reach=reach)
