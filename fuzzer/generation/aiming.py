"""Land an intermediate value exactly on an edge.

Within a few bits, each reading is linear in each input field. So every case picks a field,
measures the slope with a small step, and jumps to where the line meets its goal.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.generation.coverage import value_edges
from gtefuzz.fuzzer.generation.fields import PickedFields
from gtefuzz.fuzzer.generation.states import Style, draw
from gtefuzz.models.commands import Command
from gtefuzz.models.edges import modes
from gtefuzz.models.lanes import Rows, Words
from gtefuzz.models.observation import input_fields, inputs, observe


def aim(
    command: Command,
    state: Words,
    words: Words,
    edges: Rows,
    jumps: int,
    rng: Generator,
    held: Sequence[int] = (),
) -> None:
    """Move each case, in place, toward its edge: a position in `value_edges(command)`.

    The registers that are `held` stay as they are.
    """
    table, fields = value_edges(command), input_fields(command)
    site, zone = table.site[edges], table.zone[edges]
    cases_at = [(each, np.flatnonzero(site == each)) for each in np.unique(site).tolist()]
    goal = np.empty(len(edges), np.int64)
    readings = observe(command, state, words)
    for each, cases in cases_at:
        goal[cases] = readings[each].nearest(zone)[cases]

    def miss() -> Rows:
        readings, value = observe(command, state, words), np.empty_like(goal)
        for each, cases in cases_at:
            value[cases] = readings[each].value[cases]
        return value - goal

    best = miss()
    levers = _levers(command, held)
    for _ in range(jumps):
        picked = PickedFields(fields, levers[site, rng.integers(levers.shape[1], size=len(site))])
        start = picked.get(state)
        step = rng.choice([-1, 1], len(site)) << rng.choice([0, 0, 4, 8, 12], len(site))
        near = np.clip(start + step, picked.lowest, picked.highest)
        picked.set(state, near)
        near_miss = miss()
        rise = near_miss - best
        jump = np.rint(-best / np.where(rise == 0, np.inf, rise) * (near - start))
        far = np.clip(start + jump, picked.lowest, picked.highest).astype(np.int64)
        picked.set(state, far)
        # A step that changes nothing is kept: it may give another field a slope.
        misses = np.array([miss(), near_miss, best])
        winner = np.where(best == 0, 2, np.abs(misses).argmin(axis=0))
        picked.set(state, np.choose(winner, (far, near, start)))
        best = np.choose(winner, misses)


@cache
def _levers(command: Command, held: Sequence[int]) -> Rows:
    """For each site, a row of the fields that move its value, found by trying them."""
    rng, fields, trials = np.random.default_rng(0), input_fields(command), 96
    free = [index for index, field in enumerate(fields) if field.register not in held]
    picks = np.repeat(free or range(len(fields)), trials)
    state = draw(Style.GAME, inputs(command), len(picks), rng)
    words = rng.choice(modes(command), len(picks)).astype(np.uint32)
    before = observe(command, state, words)
    picked = PickedFields(fields, picks)
    picked.set(state, picked.get(state) ^ rng.integers(1 << picked.bits))
    rows = []
    for old, new in zip(before, observe(command, state, words), strict=True):
        moving = np.unique(picks[old.value != new.value])
        rows.append(np.resize(moving if len(moving) else picks[:1], 240))
    return np.array(rows)
