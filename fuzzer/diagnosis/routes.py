"""Whether a command or a write runs other code than its own, or none."""

from itertools import product

import numpy as np

from gtefuzz.fuzzer.diagnosis import cells
from gtefuzz.fuzzer.diagnosis.evidence import Ask
from gtefuzz.fuzzer.oracle import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.commands import NUMBER_MASK, Command
from gtefuzz.models.edits import decoding
from gtefuzz.models.edits.decoding import Route
from gtefuzz.models.execution import run_batch

_SAMPLE, _GLANCE = 24, 8
_MOSTLY_WRONG = 0.9


def find_route(seen: Comparison, action: int, ask: Ask) -> Route | None:
    """The target is held to its own answers, so its other bugs do not matter here."""
    some = seen[np.argsort(-np.count_nonzero(seen.cases.state, axis=0))[:_SAMPLE]]
    if some.wrong.any().mean() < _MOSTLY_WRONG:
        return None
    cases, own, cost = some.cases, some.actual.registers, cells.cost(some)

    def is_nearer(kind: str, other: int = 0) -> Route | None:
        route = Route(kind, other, frozenset({action}))
        return route if cells.cost(some.under(some.causes | {str(route)})) < cost else None

    def answers_alike(others: Batch, rows: slice = slice(None)) -> bool:
        answers = ask(others).actual.registers
        differing = answers[rows] != own[rows] if answers.shape == own.shape else None
        return differing is not None and not differing[some.compared[rows]].any()

    if (route := is_nearer(decoding.NOTHING)) and answers_alike(cases.prefix(0)):
        return route
    cleared = is_nearer(decoding.CLEARS_FLAG) if not own[reg.FLAG].any() else None
    if cleared and answers_alike(cases.prefix(0), slice(reg.FLAG)):
        return cleared
    other = _nearest(some[:_GLANCE], action, afterwards=False)
    renumbered = Batch(
        cases.state, cases.ops, cases.values & ~np.uint32(NUMBER_MASK) | np.uint32(other)
    )
    if (route := is_nearer(decoding.RUNS_AS, other)) and answers_alike(renumbered):
        return route
    route = is_nearer(decoding.FALLS_INTO, _nearest(some[:_GLANCE], action, afterwards=True))
    return (
        route if route and cells.cost(some.under(some.causes | {str(route)})) < cost / 8 else None
    )


def find_write_route(seen: Comparison, action: int) -> Route | None:
    some = seen.mismatches[:_SAMPLE]
    wrong = np.flatnonzero(some.wrong.registers.any(axis=1)).tolist()
    others = {*wrong, reg.SXYP, reg.IRGB} - {action & NUMBER_MASK}
    kinds = product((decoding.FALLS_INTO, decoding.RUNS_AS), sorted(others))
    routes = (Route(kind, other, frozenset({action})) for kind, other in kinds)
    return next((r for r in routes if not cells.cost(some.under(some.causes | {str(r)}))), None)


def _nearest(seen: Comparison, action: int, afterwards: bool) -> Command:
    """The other command whose answers are most like the target's."""
    others = [each for each in Command if COMMAND | each != action]
    each_case = np.tile(np.arange(len(seen)), len(others))
    cases, numbers = seen.cases[each_case], np.repeat(np.array(others, np.uint32), len(seen))
    words = np.vstack([cases.values, cases.values & ~np.uint32(NUMBER_MASK) | numbers])
    words = words if afterwards else words[1:]
    answers = run_batch(Batch(cases.state, np.full_like(words, COMMAND), words))
    wrong = cells.count(cells.cells(answers.registers ^ seen.actual.registers[:, each_case]))
    return others[int(wrong.reshape(len(others), -1).sum(axis=1).argmin())]
