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


@st.composite
def recipes(draw: st.DrawFn, commands: Sequence[Command]) -> Recipe:
    # Every choice is among few values: Hypothesis mixes larger constants from whichever modules
    # are loaded into wider ranges, and the same seed would then give other recipes.
    command = draw(st.sampled_from(commands))
    shape = draw(
        st.sampled_from(("single",) * 9 + ("rewrite", "rewrite", "mixed", "mixed", "three"))
    )
    steps: tuple[Command | Write | Read, ...] = (command,)
    writes = st.sampled_from((Write.INPUT, Write.SIDE_EFFECT, Write.ANY))
    any_step = st.sampled_from(commands) | writes | st.sampled_from(Read)
    if shape == "rewrite":
        before = command if draw(st.booleans()) else draw(st.sampled_from(commands))
        steps = (before, draw(st.sampled_from((Write.SLIGHT, Write.INPUT))), command)
    elif shape == "mixed":
        steps = tuple(draw(st.lists(any_step, min_size=1, max_size=8)))
    elif shape == "three":  # as long as a sequence that follows feedback
        steps = (draw(any_step), draw(any_step), command)
    divides = command in (Command.RTPS, Command.RTPT)
    return Recipe(
        steps,
        style=draw(
            st.sampled_from([Style.SPARSE, *(s for s in Style if divides or s != Style.DIVIDER)])
        ),
        reserved=draw(st.sampled_from(Reserved)),
        noise=draw(st.booleans()),
        mutations=draw(st.sampled_from((0, 0, 0, 1, 2, 4))),
        aimed=len(steps) == 1 and draw(st.booleans()),
        special=draw(st.none() | st.sampled_from(range(len(GROUPS)))),
        related=draw(st.booleans()),
    )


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
