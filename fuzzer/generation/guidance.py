"""Hypothesis draws recipes, and `target()` steers it toward those that reach neglected edges."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import hypothesis
import numpy as np
from hypothesis import strategies as st
from numpy.typing import NDArray

from gtefuzz.fuzzer.generation.coverage import touched, value_edges
from gtefuzz.fuzzer.generation.game_values import GROUPS, Group
from gtefuzz.fuzzer.generation.recipes import Read, Recipe, Reserved, Write, corpus_cases, expand
from gtefuzz.fuzzer.generation.states import Style
from gtefuzz.models.commands import Command
from gtefuzz.models.lanes import Mask

_PILOT_CASES = 256  # few, since every recipe that Hypothesis draws is scored on so many


# Every choice is among few values: Hypothesis mixes larger constants from whichever modules
# are loaded into wider ranges, and the same seed would then give other recipes.
_SHAPES = st.sampled_from(("single",) * 9 + ("rewrite", "rewrite", "mixed", "mixed", "three"))
_WRITES = st.sampled_from((Write.INPUT, Write.SIDE_EFFECT, Write.ANY))
_REWRITES = st.sampled_from((Write.SLIGHT, Write.INPUT))
_DIVIDING_STYLES = st.sampled_from([Style.SPARSE, *Style])
_STYLES = st.sampled_from([Style.SPARSE, *(each for each in Style if each != Style.DIVIDER)])
_RESERVED, _FLAGS = st.sampled_from(Reserved), st.booleans()
_MUTATIONS = st.sampled_from((0, 0, 0, 1, 2, 4))
_SPECIALS = st.none() | st.sampled_from(range(len(GROUPS)))


def recipes(commands: Sequence[Command]) -> st.SearchStrategy[Recipe]:
    """Its strategies are made once, since making one costs more than drawing from it."""
    any_command = st.sampled_from(commands)
    any_step = any_command | _WRITES | st.sampled_from(Read)
    mixed = st.lists(any_step, min_size=1, max_size=8)

    @st.composite
    def recipe(draw: st.DrawFn) -> Recipe:
        command, shape = draw(any_command), draw(_SHAPES)
        steps: tuple[Command | Write | Read, ...] = (command,)
        if shape == "rewrite":
            before = command if draw(_FLAGS) else draw(any_command)
            steps = (before, draw(_REWRITES), command)
        elif shape == "mixed":
            steps = tuple(draw(mixed))
        elif shape == "three":  # as long as a sequence that follows feedback
            steps = (draw(any_step), draw(any_step), command)
        return Recipe(
            steps,
            style=draw(_DIVIDING_STYLES if command in (Command.RTPS, Command.RTPT) else _STYLES),
            reserved=draw(_RESERVED),
            noise=draw(_FLAGS),
            mutations=draw(_MUTATIONS),
            aimed=len(steps) == 1 and draw(_FLAGS),
            special=draw(_SPECIALS),
            related=draw(_FLAGS),
        )

    return recipe()


def draw_recipes(
    commands: Sequence[Command], seed: int, count: int, score: Callable[[Recipe], float]
) -> dict[Recipe, float]:
    scores: dict[Recipe, float] = {}

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=(hypothesis.Phase.generate, hypothesis.Phase.target),
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(recipes(commands))
    def try_recipe(recipe: Recipe) -> None:
        if recipe not in scores:
            scores[recipe] = score(recipe)
        hypothesis.target(scores[recipe])

    try_recipe()
    return scores


class Guide:
    """Scores a recipe by the edges that a few of its cases touch in the model.

    The corpus has touched them all, but with no group of inputs held at a game's values. A shortcut
    for such values has its own copy of each check, so each group has its own count of visits.
    """

    def __init__(self, reachable: Mask) -> None:
        self._reachable = reachable
        self._visits = defaultdict[Group | None, NDArray[np.float64]](
            lambda: np.zeros(len(reachable))
        )

    def scorer(self, rng: np.random.Generator) -> Callable[[Recipe], float]:
        def score(recipe: Recipe) -> float:
            if not recipe.commands:
                return 0.0
            command, visits = recipe.commands[-1], self._visits[recipe.focus]
            own = value_edges(command).index
            known = corpus_cases(command) if recipe.mutations else None
            pilot = expand(recipe.alone(), _PILOT_CASES, rng, known)
            edges = touched(command, pilot.state, pilot.values[0])
            worth = self._reachable / (1 + visits)
            visits[edges] += 1
            # Or else long commands, which have the most edges, would crowd out the others.
            return float(worth[edges].sum() / len(own))

        return score
