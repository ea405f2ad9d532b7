"""Whether a command or a write runs other code than its own, or none."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from gtefuzz.fuzzer.diagnosis.cells import Effect, Judged, cells
from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, step_name
from gtefuzz.models.causes import Causes, model_with, routes
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import destination_of, parts_of
from gtefuzz.models.commands import NUMBER_MASK, Command
from gtefuzz.models.execution import run_batch

_SAMPLE, _GLANCE = 24, 8  # full cases, which no two commands answer alike
_MOSTLY_WRONG, _LEFT_WRONG = 0.9, 0.25  # another bug may spoil some of what a route mends


def _route(head: str, action: int) -> Cause:
    return parts_of(f"{head}@{step_name(action)}")[0]


def of_write(judged: Judged, action: int) -> Iterator[Cause]:
    wrong = np.flatnonzero(judged.wrong.any(axis=1)).tolist()
    others = sorted({*wrong, reg.SXYP, reg.IRGB} - {action & NUMBER_MASK})
    for kind, other in product((routes.FALLS_INTO, routes.RUNS_AS), others):
        yield _route(f"{kind}={reg.NAMES[other]}", action)


def of_command(evidence: Evidence, causes: Causes, action: int) -> Cause | None:
    """The target is held to its own answers, so its other bugs do not matter here."""
    seen = evidence.under(causes, action).seen
    some = seen[np.argsort(-np.count_nonzero(seen.cases.state, axis=0), kind="stable")[:_SAMPLE]]
    if some.wrong.any().mean() < _MOSTLY_WRONG:
        return None
    own = some.actual.registers[some.compared]
    start = evidence.ask(some.cases.prefix(0)).actual.registers.copy()
    if np.array_equal(own, start[some.compared]):
        return _route(routes.NOTHING, action)
    start[reg.FLAG] = 0
    if np.array_equal(own, start[some.compared]):
        return _route(routes.CLEARS_FLAG, action)
    for kind in (routes.RUNS_AS, routes.FALLS_INTO):
        other = _nearest(some[:_GLANCE], action, kind == routes.FALLS_INTO)
        route = _route(f"{kind}={other.name}", action)
        effect = Effect(Judged(some), Judged(some.under(some.causes | {route.name})))
        # Two commands that are broken alike answer alike too, but then fit doing nothing better.
        idle = Judged(some.under(some.causes | {_route(routes.CLEARS_FLAG, action).name}))
        if effect.after.cost >= min(effect.before.cost, idle.cost):
            continue
        if kind == routes.FALLS_INTO:
            return route if effect.after.cost < _LEFT_WRONG * effect.before.cost else None
        words = some.cases.values & ~np.uint32(NUMBER_MASK) | np.uint32(other)
        theirs = evidence.ask(Batch(some.cases.state, some.cases.ops, words)).actual
        # A bug that leaves no value in any MAC makes many commands alike.
        is_telling = some.actual.registers[reg.MAC1].any()
        if is_telling and np.array_equal(own, theirs.registers[some.compared]):
            return route
    return None


def _nearest(seen: Comparison, action: int, afterwards: bool) -> Command:
    """The other command whose answers are most like the target's."""
    others = [e for e in Command if COMMAND | e != action and destination_of(seen.causes, e) == e]
    each_case = np.tile(np.arange(len(seen)), len(others))
    cases, numbers = seen.cases[each_case], np.repeat(np.array(others, np.uint32), len(seen))
    words = np.vstack([cases.values, cases.values & ~np.uint32(NUMBER_MASK) | numbers])
    words = words if afterwards else words[1:]
    answers = run_batch(
        Batch(cases.state, np.full_like(words, COMMAND), words), model_with(seen.causes)
    )
    wrong = np.bitwise_count(cells(answers.registers ^ seen.actual.registers[:, each_case]))
    return others[int(wrong.sum(axis=0).reshape(len(others), -1).sum(axis=1).argmin())]
