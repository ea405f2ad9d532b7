"""Whether a command runs other code than its own, or none."""

import numpy as np

from gtefuzz.fuzzer.diagnosis import cells
from gtefuzz.fuzzer.oracle import Comparison
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.commands import NUMBER_MASK, Command
from gtefuzz.models.edits import decoding
from gtefuzz.models.edits.decoding import Route
from gtefuzz.models.execution import run_batch

_SAMPLE, _GLANCE = 48, 8
_MOSTLY_WRONG, _LEFT_WRONG = 0.9, 1 / 3


def find_route(seen: Comparison, action: int) -> Route | None:
    """Only a command that is wrong in most full states can have gone astray."""
    some = seen[np.argsort(-np.count_nonzero(seen.cases.state, axis=0))[:_SAMPLE]]
    if some.wrong.any().mean() < _MOSTLY_WRONG:
        return None
    kinds = [(decoding.NOTHING, 0), (decoding.CLEARS_FLAG, 0)]
    for kind in (decoding.RUNS_AS, decoding.FALLS_INTO):
        kinds.append((kind, _nearest(some[:_GLANCE], action, kind == decoding.FALLS_INTO)))
    routes = [Route(kind, value, frozenset({action})) for kind, value in kinds]
    costs = {route: cells.cost(some.under(some.causes | {str(route)})) for route in routes}
    best = min(costs, key=costs.__getitem__)
    return best if costs[best] < _LEFT_WRONG * cells.cost(some) else None


def _nearest(seen: Comparison, action: int, afterwards: bool) -> Command:
    """The other command whose answers are most like the target's."""
    others = [each for each in Command if COMMAND | each != action]
    each_case = np.tile(np.arange(len(seen)), len(others))
    cases, numbers = seen.cases[each_case], np.repeat(np.array(others, np.uint32), len(seen))
    words = np.vstack([cases.values, cases.values & ~np.uint32(NUMBER_MASK) | numbers])
    words = words if afterwards else words[1:]
    answers = run_batch(Batch(cases.state, np.full_like(words, COMMAND), words))
    wrong = cells.count(cells.cells(answers.registers ^ seen.actual.registers[:, each_case]))
    return others[wrong.reshape(len(others), -1).sum(axis=1).argmin()]
