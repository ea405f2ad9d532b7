"""Whether a command or a write runs other code than its own, or none."""

from itertools import product

import numpy as np

from gtefuzz.fuzzer.diagnosis import cells
from gtefuzz.fuzzer.diagnosis.evidence import Ask
from gtefuzz.fuzzer.diagnosis.theory import Theory
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, WRITE
from gtefuzz.models.causes import routes_of
from gtefuzz.models.commands import NUMBER_MASK, Command
from gtefuzz.models.edits import decoding
from gtefuzz.models.edits.decoding import Route
from gtefuzz.models.edits.edit import COMMANDS
from gtefuzz.models.execution import run_batch

_SAMPLE, _GLANCE = 24, 8
_MOSTLY_WRONG, _LEFT_WRONG = 0.9, 0.05


def route_commands(theory: Theory) -> None:
    routed = {action for route in routes_of(theory.causes) for action in route.actions}
    for action in (each for each in theory.open_actions() if each in {*COMMANDS} - routed):
        theory.parts |= {*filter(None, [_route(theory.seen(action), action, theory.evidence.ask)])}


def _route(seen: Comparison, action: int, ask: Ask) -> Route | None:
    some = seen[np.argsort(-np.count_nonzero(seen.cases.state, axis=0))[:_SAMPLE]]
    if some.wrong.any().mean() < _MOSTLY_WRONG:
        return None
    kinds = [(decoding.NOTHING, 0), (decoding.CLEARS_FLAG, 0)]
    for kind in (decoding.RUNS_AS, decoding.FALLS_INTO):
        kinds.append((kind, _nearest(some[:_GLANCE], action, kind == decoding.FALLS_INTO)))
    least = cells.cost(some)
    for route in (Route(kind, other, frozenset({action})) for kind, other in kinds):
        causes = seen.causes | {str(route)}
        # Two commands that are broken alike answer alike too, but then fit doing nothing better.
        if (cost := cells.cost(some.under(causes))) >= least:
            continue
        least = least if route.value else cost
        left = seen.under(causes).mismatches
        if route.kind == decoding.FALLS_INTO:
            return route if cells.cost(left) < _LEFT_WRONG * cells.cost(seen) else None
        if _answers_alike(route, some + left[:_SAMPLE], ask):
            return route
    return None


def _answers_alike(route: Route, seen: Comparison, ask: Ask) -> bool:
    """The target is held to its own answers, so its other bugs do not matter here."""
    cases, own = seen.cases, seen.actual.registers
    words = cases.values & ~np.uint32(NUMBER_MASK) | np.uint32(route.value)
    is_moved = route.kind == decoding.RUNS_AS
    other = ask(Batch(cases.state, cases.ops, words) if is_moved else cases.prefix(0))
    answers = other.actual.registers.copy()
    if route.kind == decoding.CLEARS_FLAG:
        answers[reg.FLAG] = 0
    return np.array_equal(answers[seen.compared], own[seen.compared])


def route_write(theory: Theory, action: int) -> bool:
    if action & KIND_MASK != WRITE:
        return False
    wrong = np.flatnonzero(theory.seen(action).wrong.registers.any(axis=1)).tolist()
    others = sorted({*wrong, reg.SXYP, reg.IRGB} - {action & NUMBER_MASK})
    for kind, other in product((decoding.FALLS_INTO, decoding.RUNS_AS), others):
        route = Route(kind, other, frozenset({action}))
        if theory.effect([route], action).ends and not theory.effect([route], NOTHING).spoilt:
            theory.parts.add(route)
            return True
    return False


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
