"""Which cases a run sends, in what order. That depends on the seed, and not on workers or time."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, cycle, islice, zip_longest

import numpy as np
from numpy.random import Generator
from platformdirs import user_cache_path

from gtefuzz.corpora import edge_corpus
from gtefuzz.fuzzer.cpu_checks import CPU_CHECKS
from gtefuzz.fuzzer.generation.idioms import Shape
from gtefuzz.fuzzer.generation.order import interleaved
from gtefuzz.fuzzer.generation.recipes import Recipe
from gtefuzz.fuzzer.generation.sequences import sequence_corpus
from gtefuzz.fuzzer.generation.states import Style
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.run.exploration import Exploration
from gtefuzz.fuzzer.run.shards import (
    BATCH_CASES,
    CheckShard,
    RecipeShard,
    Shard,
    StoredShard,
    TourShard,
)
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.commands import Command
from gtefuzz.models.lanes import Words

EDGE_CORPUS = "the edge corpus"
_RECIPES_A_SHARD = 11  # so that two shards go round the 22 commands
# Every command gets a small batch before any gets a large one, so a run may end at any point.
_FIRST_BATCHES = (128, 128, 512, 512, 2044, 2044)
# One case in 49 is full. Most of those are sequences, since lean cases do the rest.
_LEAN_FROM, _LEAN_SHARDS, _LEAN_SIZE, _NOISY_A_SHARD = 2044, 12, 4, 4
_FIRST_TURNS = (256, 1024, 4096)  # small at first, so that a short run tries every source
# Hypothesis draws slowly, and a trace's states travel with every shard, so both are few.
_RECIPES_A_ROUND, _STATES_NEAR_TRACE = 64, 256
# In shards. Rounds grow, so that Hypothesis varies a short run and costs little in a long one.
_FIRST_ROUNDS, _LONGEST_ROUND = (8, 32, 128), 256
# In shards of recipes. The first comes when each command has had a batch of 512.
_FIRST_TOUR, _SHARDS_A_TOUR, _IDIOM_CASES = 4, 8, 2044
_BY_MERIT = 0.5  # many bugs lie on no edge, so the other recipes are picked by chance
_AIMS_KEPT = 0.08  # since aiming is dear
_EXPLORED_SHARE = 0.5  # of the generated cases, which takes about as long as they do


@dataclass
class Plan:
    seed: int
    commands: tuple[Command, ...] = tuple(Command)
    checks: Sequence[str] = ()
    traced: Batch = field(default_factory=Batch.none)  # the states of the user's traces
    stored: Batch = field(default_factory=Batch.none)  # the cases of a corpus folder
    idioms: tuple[Shape, ...] = ()  # of the user's traces
    leads: Batch = field(default_factory=Batch.none)  # up to where those went wrong on the target
    exploration: Exploration | None = None  # for a target that gives feedback
    guided: bool = True
    special: bool = True
    lean: bool = False  # whether the target takes lean cases; the first shards do not depend on it

    def corpus(self) -> Batch:
        return self._wanted(edge_corpus.load().cases)

    def _wanted(self, cases: Batch) -> Batch:
        return cases[~Ledger(self.commands).unwanted(cases)]

    def required(self) -> list[Shard]:
        """What a full run sends. The sources take turns, so that a short run tries each."""
        sources: list[Shard] = [
            _stored(interleaved(self._wanted(self.traced)), "the traces' states"),
            *(
                CheckShard(
                    stop=CPU_CHECKS[name].required,
                    batch_cases=_FIRST_TURNS[0],
                    check=name,
                    commands=self.commands,
                    seed=(0, 0),
                    source=f"--check {name}",
                )
                for name in self._generating_checks()
            ),
            _stored(self.corpus(), EDGE_CORPUS),
            _stored(interleaved(self._wanted(self.stored)), "the corpus folder"),
        ]
        sources[0] = replace(sources[0], reach="recorded")
        first = filter(None, chain.from_iterable(zip_longest(*map(_turns, sources))))
        # These come last, since most bugs show in one step, which is easier to explain.
        sequences = (
            _stored(each, "the sequences") for each in sequence_corpus(self.commands, self.idioms)
        )
        leads = replace(_stored(self._wanted(self.leads), "the traces' steps"), reach="recorded")
        return [*first, *chain.from_iterable(map(_turns, chain([leads], sequences)))]

    def _generating_checks(self) -> list[str]:
        return [name for name in self.checks if CPU_CHECKS[name].generate]

    def explored(self, generated: Iterator[Shard]) -> Iterator[Shard | None]:
        """Those shards, and between them about as much work that follows the target's feedback."""
        if not self.exploration:
            yield from generated
            return
        exploring = self.exploration.shards(self.commands, self._recipes(1), self.seed)
        owed = 0.0
        for shard in generated:
            yield shard
            owed += _EXPLORED_SHARE * len(shard)
            while owed > 0:
                yield (turn := next(exploring))
                owed -= len(turn or ())

    def generated(self) -> Iterator[Shard]:
        """Without end. Recipes, a trace's surroundings and each CPU check get equal shares."""
        kinds: list[Iterator[Shard]] = [
            self._from_recipes(),
            *([self._near_trace()] if len(self._wanted(self.traced)) else []),
            *map(self._check, self._generating_checks()),
        ]
        return map(next, cycle(kinds))

    def _from_recipes(self) -> Iterator[Shard]:
        """Once batches are large, a shard of full cases is followed by some of lean ones."""
        recipes = self._recipes(0)
        alone = (each.alone() for each in recipes if each.commands)
        sequences = (each for each in recipes if len(each.steps) > 1)
        for index, shard in enumerate(self._shards(0, recipes)):
            if index % _SHARDS_A_TOUR == _FIRST_TOUR:
                yield from self._tour((*shard.seed, 0))
            shard = replace(shard, learnt=self._learnt(np.random.default_rng(shard.seed)))
            if not self.lean or shard.batch_cases < _LEAN_FROM:
                yield shard
                continue
            noisy = (replace(each, noise=True) for each in shard.recipes[:_NOISY_A_SHARD])
            yield replace(
                shard, recipes=(*noisy, *islice(sequences, _RECIPES_A_SHARD - _NOISY_A_SHARD))
            )
            for turn in range(1, 1 + _LEAN_SHARDS):
                yield RecipeShard(
                    stop=_LEAN_SIZE * shard.stop,
                    batch_cases=_LEAN_SIZE * shard.batch_cases,
                    recipes=tuple(islice(alone, _RECIPES_A_SHARD)),
                    seed=(*shard.seed, turn),
                    lean=True,
                    learnt=shard.learnt,
                )

    def _tour(self, seed: tuple[int, ...]) -> Iterator[Shard]:
        """Each in one batch: the model pays for every kind of step in a batch, however rare."""
        triples = 2 * len(self.commands) ** 3
        yield TourShard(stop=triples, batch_cases=triples, commands=self.commands, seed=seed)
        yield TourShard(
            stop=_IDIOM_CASES,
            batch_cases=_IDIOM_CASES,
            commands=self.commands,
            idioms=self.idioms,
            seed=seed,
        )

    def _learnt(self, rng: Generator) -> Words | None:
        if not len(self.traced):
            return None
        return self.traced.state[:, rng.integers(len(self.traced), size=_STATES_NEAR_TRACE)]

    def _shards(self, stream: int, recipes: Iterator[Recipe]) -> Iterator[RecipeShard]:
        for index, size in enumerate(_batch_sizes()):
            yield RecipeShard(
                stop=_RECIPES_A_SHARD * size,
                batch_cases=size,
                recipes=tuple(islice(recipes, _RECIPES_A_SHARD)),
                seed=(self.seed, 4 * index + stream),
            )

    def _check(self, name: str) -> Iterator[Shard]:
        for index, full_size in enumerate(_batch_sizes()):
            size = -(-full_size // CPU_CHECKS[name].runs_a_case)
            yield CheckShard(
                stop=_RECIPES_A_SHARD * size,
                batch_cases=size,
                check=name,
                commands=self.commands,
                seed=(self.seed, 4 * index + 2),
            )

    def _near_trace(self) -> Iterator[Shard]:
        """Mutate and splice the traced states, and push some of them to an edge."""
        rng, actions = np.random.default_rng((self.seed, 1)), self.traced.last_actions()
        pools = {each: np.flatnonzero(actions == COMMAND | each) for each in self.commands}
        pools = {command: cases for command, cases in pools.items() if len(cases)}
        recipes = (
            Recipe(
                (each,), Style.GAME, mutations=1 << int(rng.integers(4)), aimed=rng.random() < 0.25
            )
            for each in _dealt(list(pools), rng)
        )
        for shard in self._shards(1, recipes):
            chosen = [rng.choice(cases, _STATES_NEAR_TRACE) for cases in pools.values()]
            yield replace(shard, parents=self.traced[np.sort(np.concatenate(chosen))], reach="near")

    def _recipes(self, stream: int) -> Iterator[Recipe]:
        """Hypothesis draws a round of recipes, and each command in turn takes one of them."""
        # Hypothesis takes a while to load, and a run of a few cases never needs it.
        # It would leave its caches in the user's folder.
        os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(user_cache_path("gtefuzz")))
        from gtefuzz.fuzzer.generation.guidance import Guide, draw_recipes

        rng, guide = (
            np.random.default_rng((self.seed, 0, stream)),
            Guide(edge_corpus.load().reachable),
        )
        commands = _dealt(self.commands, rng)
        for shards in chain(_FIRST_ROUNDS, cycle([_LONGEST_ROUND])):
            # Hypothesis favours what comes first, so that must differ from round to round.
            order = list(islice(_dealt(self.commands, rng), len(self.commands)))
            score = guide.scorer(rng) if self.guided else lambda _: 0.0
            scores = draw_recipes(order, int(rng.integers(1 << 62)), _RECIPES_A_ROUND, score)
            for command in islice(commands, shards * _RECIPES_A_SHARD):
                recipe = self._recipe_for(command, scores, rng)
                if not self.special:
                    recipe = replace(recipe, special=None, related=False)
                yield replace(recipe, aimed=recipe.aimed and rng.random() < _AIMS_KEPT)

    def _recipe_for(self, command: Command, scores: dict[Recipe, float], rng: Generator) -> Recipe:
        odds = np.array(list(scores.values())) ** 2
        by_merit = odds.any() and rng.random() < _BY_MERIT
        recipe = list(scores)[rng.choice(len(odds), p=odds / odds.sum() if by_merit else None)]
        if len(recipe.steps) == len(recipe.commands) == 1:
            return replace(recipe, steps=(command,))
        # Its other commands change too, so that every pair of them gets its turn.
        names: dict[object, Command] = dict(
            zip(self.commands, _dealt(self.commands, rng), strict=False)
        )
        names |= dict.fromkeys(recipe.commands[-1:], command)
        return replace(recipe, steps=tuple(names.get(step, step) for step in recipe.steps))


def _stored(cases: Batch, source: str) -> Shard:
    return StoredShard(stop=len(cases), cases=cases, source=source)


def _turns(shard: Shard) -> Iterator[Shard]:
    for size in chain(_FIRST_TURNS, cycle([2 * BATCH_CASES])):
        turn, shard = shard.split(size)
        if not turn:
            return
        if isinstance(turn, StoredShard):  # with only the cases that it needs, since it travels
            cases = turn.cases[turn.start : turn.stop]
            turn = replace(turn, start=0, stop=len(cases), cases=cases, first=turn.start)
        yield turn


def _batch_sizes() -> Iterator[int]:
    return chain(_FIRST_BATCHES, cycle([BATCH_CASES]))


def _dealt(commands: Sequence[Command], rng: Generator) -> Iterator[Command]:
    """All of them, again and again, each time in another order."""
    while True:
        yield from map(Command, rng.permutation(commands))
