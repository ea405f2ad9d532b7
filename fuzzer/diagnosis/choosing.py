"""Choose among the edits that fit an action alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gtefuzz.fuzzer.diagnosis import cells
from gtefuzz.fuzzer.diagnosis.candidates import Idea, aliases, idea_of
from gtefuzz.fuzzer.diagnosis.search import Scored, disagreements, holds, sample, try_ideas
from gtefuzz.fuzzer.diagnosis.spreading import carry_over
from gtefuzz.fuzzer.diagnosis.theory import Theory
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.fuzzer.generation.probes import late_writes, probes
from gtefuzz.fuzzer.generation.variations import variations
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import KIND_MASK, NOTHING, READ, WRITE
from gtefuzz.models.causes import model_with, tape_of
from gtefuzz.models.edits.edit import Edit
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Mask, anywhere

NEARLY = 0.9  # as good as the best
_MOST_TIES, _POOL, _TELLING_CASES, _COMPARED_ACTIONS = 24, 512, 8, 3


def adopt_edit(theory: Theory, found: Sequence[Scored], action: int) -> None:
    ties = _told_apart(theory, found, action)
    best = _best_transfers(theory, ties) if action == NOTHING else _best_edits(theory, ties, action)
    theory.ties.setdefault(idea_of(best[0]), best)
    theory.parts.add(best[0])
    if action != NOTHING:
        carry_over(theory, best[0], action)


def _told_apart(theory: Theory, found: Sequence[Scored], action: int) -> list[Edit]:
    """Ask the target the cases in which the best differ. Returns those that are still best."""
    close = [each.edit for each in found if each.score >= NEARLY * found[0].score]
    seen = theory.seen(action)
    near = variations(seen.mismatches.cases, _POOL, theory.rng)
    pool = Batch.join([near, probes([action], _POOL // 2, theory.rng)]).prefix(1)
    answers = run_batch(pool, model_with(seen.causes | {str(close[0])}))
    supposed = replace(seen, cases=pool, positions=np.arange(len(pool)), actual=answers)
    scores = _scores(supposed, action, close)
    telling = (scores != scores[:, :1]).T
    if picks := {int(case) for cases in telling for case in np.flatnonzero(cases)[:_TELLING_CASES]}:
        theory.evidence.ask(pool[np.array(sorted(picks))])
    totals = _scores(theory.seen(action), action, close).sum(axis=0)
    return [edit for edit, total in zip(close, totals, strict=True) if total == totals.max()]


def _scores(seen: Comparison, action: int, edits: Sequence[Edit]) -> np.ndarray:
    inside = np.array([holds(edit.scope.mode, seen) for edit in edits]).T
    return np.where(inside, disagreements(seen, action, edits), 0)


def _best_edits(theory: Theory, ties: Sequence[Edit], action: int) -> list[Edit]:
    """The true one also explains the most in other commands."""
    named = {each for edit in ties for each in aliases((tape_of(theory.causes, action),), edit)}
    ties = sorted(named, key=lambda edit: Scored(edit, 0).rank)[:_MOST_TIES]
    gains = Counter[Idea]()
    for other in _most_alike(theory, action):
        found = try_ideas(theory.seen(other), other, list(map(idea_of, ties)), theory.rng)
        gains.update({idea_of(each.edit): each.score for each in reversed(found)})
    most = max(gains[idea_of(edit)] for edit in ties)
    return [edit for edit in ties if gains[idea_of(edit)] == most]


def _most_alike(theory: Theory, action: int) -> list[int]:
    """A few that are wrong in the same registers, from the simplest to the most complex."""

    def wrong(each: int) -> Mask:
        return anywhere(theory.seen(each).wrong.registers.T)

    alike = [e for e in theory.open_actions() if e != action and (wrong(e) & wrong(action)).any()]
    return alike[:: max(1, len(alike) // _COMPARED_ACTIONS)][:_COMPARED_ACTIONS]


def _best_transfers(theory: Theory, ties: Sequence[Edit]) -> list[Edit]:
    """Only a command tells a wrong write from a wrong read, or from none."""
    writes = {each for edit in ties for each in edit.scope.actions if each & KIND_MASK == WRITE}
    late = theory.evidence.ask(late_writes(sorted(writes), theory.rng))
    seen = theory.evidence.all_under(theory.causes)
    some = seen[sample(seen, seen.wrong.any(), _POOL, _POOL // 2, theory.rng)] + late
    costs = {}
    for kind in (WRITE, READ):
        side = [edit for edit in ties if min(edit.scope.actions) & KIND_MASK == kind]
        for edit in side[: _MOST_TIES // 4]:
            costs[edit] = cells.cost(some.under(theory.causes | {str(edit)}))
    return [edit for edit in ties if costs.get(edit) == min(costs.values())]
