"""Explain the mismatches one edit at a time, starting with the simplest action that is wrong."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.diagnosis import cells
from gtefuzz.fuzzer.diagnosis.candidates import Idea, idea_of
from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.diagnosis.screen import editable
from gtefuzz.fuzzer.diagnosis.search import Scored, disagreements, holds, search, try_ideas
from gtefuzz.fuzzer.generation.probes import probes
from gtefuzz.fuzzer.generation.variations import variations
from gtefuzz.fuzzer.oracle import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, REGISTER_MASK
from gtefuzz.models.causes import Causes, Part, model_with, reach_of, routes_of
from gtefuzz.models.commands import Command
from gtefuzz.models.edits import decoding
from gtefuzz.models.edits.decoding import Route, destination_of
from gtefuzz.models.edits.edit import Edit
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Mask

_SEARCHES_AN_ACTION = 8
_MOST_TIES, _POOL = 24, 512
_SPOILT_SHARE = 0.1  # two bugs may cancel in a flag, so a true edit can spoil a little
_DECODER_SAMPLE = 48


class Peeling:
    """`parts` each hold for one command, or for some transfers; merging comes afterwards."""

    def __init__(self, evidence: Evidence, settled: Causes, rng: Generator) -> None:
        self._evidence, self.settled, self._rng = evidence, settled, rng
        self.parts: set[Part] = set()
        self.rivals: dict[Idea, list[Edit]] = {}  # that no case tells from the one chosen
        self.hopeless: set[int] = set()  # the actions in which the search has given up
        self._searches = Counter[int]()

    @property
    def causes(self) -> Causes:
        return self.settled | {*map(str, self.parts)}

    def start_from(self, parts: Iterable[Part]) -> None:
        for part in parts:
            if isinstance(part, Route):
                actions = (frozenset({action}) for action in part.actions)
                self.parts |= {replace(part, actions=each) for each in actions} or {part}
                continue
            reach = reach_of(self.settled, part)
            alone = {frozenset({each}) for each in reach if each & KIND_MASK == COMMAND}
            together = reach.difference(*alone)
            self.parts |= {part.within(actions=each) for each in (*alone, together) if each}

    def run(self, deadline: Deadline) -> None:
        ways = (self._retract, self._reuse, self._route, self._search)
        for action in sorted(self._evidence.actions, key=self._size):
            while self._is_open(action) and not deadline.passed:
                if not any(way(action) for way in ways):
                    self.hopeless.add(action)

    def _size(self, action: int) -> tuple[bool, int]:
        """Transfers come first, since every case has them."""
        return action != NOTHING, sum(map(len, editable(self.settled, action)))

    def _seen(self, action: int) -> Comparison:
        return self._evidence.under(self.causes, action)

    def _runs_its_own_code(self, action: int) -> bool:
        number = action & REGISTER_MASK
        is_command = action & KIND_MASK == COMMAND
        return not is_command or destination_of(routes_of(self.causes), number) == number

    def _is_open(self, action: int) -> bool:
        if action in self.hopeless or not self._runs_its_own_code(action):
            return False
        return bool(len(self._seen(action).mismatches))

    def _helps(self, part: Part, action: int) -> bool:
        effect = self._evidence.effect(self.causes, self.causes | {str(part)}, action)
        return effect.spoilt < _SPOILT_SHARE * effect.mended

    def _route(self, action: int) -> bool:
        """Only a command that is wrong in most full states can have gone to other code."""
        if action & KIND_MASK != COMMAND or any(action in r.actions for r in routes_of(self.causes)):
            return False
        seen = self._seen(action)
        some = seen[np.argsort(-np.count_nonzero(seen.cases.state, axis=0))[:_DECODER_SAMPLE]]
        if some.wrong.any().mean() < 0.9:
            return False
        others = [each for each in Command if COMMAND | each != action]
        kinds = [(decoding.NOTHING, 0), (decoding.CLEARS_FLAG, 0)]
        kinds += [(kind, n) for kind in (decoding.RUNS_AS, decoding.FALLS_INTO) for n in others]
        routes = [Route(kind, value, frozenset({action})) for kind, value in kinds]

        def cost(causes: Causes) -> int:
            return int(cells.count(cells.wrong_cells(some.under(causes))).sum())

        best = min(routes, key=lambda route: cost(seen.causes | {str(route)}))
        fits = cost(seen.causes | {str(best)}) < cost(seen.causes) / 3
        self.parts |= {best} if fits else set()
        return fits

    def _retract(self, action: int) -> bool:
        """An edit that was carried over to this action may turn out not to hold in it."""
        for part in sorted(self.parts, key=str):
            if isinstance(part, Edit) and action in part.scope.actions:
                effect = self._evidence.effect(self.causes - {str(part)}, self.causes, action)
                if effect.spoilt > effect.mended:
                    self.parts.remove(part)
                    return True
        return False

    def _reuse(self, action: int) -> bool:
        """One line of an emulator may be several scopes here."""
        ideas = {idea_of(part) for part in self.parts if isinstance(part, Edit)}
        found = try_ideas(self._seen(action), action, sorted(ideas), self._rng)
        for edit in (each.edit for each in found[:1] if each.edit not in self.parts):
            effect = self._evidence.effect(self.causes, self.causes | {str(edit)}, action)
            if effect.mended and effect.misses.sum() <= _SPOILT_SHARE * effect.matters.sum():
                self.parts.add(edit)
                return True
        return False

    def _search(self, action: int) -> bool:
        for focus in _foci(self._seen(action)):
            self._searches[action] += 1
            if self._searches[action] > _SEARCHES_AN_ACTION:
                break
            if found := search(self._seen(action), action, focus, self._rng):
                found = [each for each in found if each.edit not in self.parts]
                if found and self._helps(found[0].edit, action):
                    self._adopt(self._told_apart(found, action), action)
                    return True
        return False

    def _told_apart(self, found: Sequence[Scored], action: int) -> list[Edit]:
        """Ask the target the cases in which the best differ. Returns those that are still best."""
        close = [each.edit for each in found if each.score >= 0.9 * found[0].score]
        seen = self._seen(action)
        near = variations(seen.mismatches.cases, _POOL, self._rng)
        pool = Batch.join([near, probes([action], _POOL // 2, self._rng)]).prefix(1)
        answers = run_batch(pool, model_with(seen.causes | {str(close[0])}))
        differing = _scores(_as_if_answered(seen, pool, answers), action, close)
        telling = (differing != differing[:, :1]).T
        picks = {int(case) for cases in telling for case in np.flatnonzero(cases)[:8]}
        if picks:
            self._evidence.ask(pool[np.array(sorted(picks))])
        totals = _scores(self._seen(action), action, close).sum(axis=0)
        return [edit for edit, total in zip(close, totals, strict=True) if total == totals.max()]

    def _adopt(self, ties: Sequence[Edit], action: int) -> None:
        """Of the edits that fit alike here, the true one also explains the most elsewhere."""
        ties = [each for edit in ties for each in self._aliases(edit, action)][:_MOST_TIES]
        others = [each for each in self._evidence.actions if each != action and self._is_open(each)]
        best: dict[Idea, dict[int, Scored]] = {idea_of(edit): {} for edit in ties}
        for other in others:
            for each in try_ideas(self._seen(other), other, list(best), self._rng):
                best[idea_of(each.edit)].setdefault(other, each)

        def merit(edit: Edit) -> tuple[object, ...]:
            return -sum(each.score for each in best[idea_of(edit)].values()), Scored(edit, 0).rank

        chosen = min(ties, key=merit)
        self.rivals.setdefault(idea_of(chosen), [e for e in ties if merit(e)[0] == merit(chosen)[0]])
        self.parts.add(chosen)
        for other in others:
            self._carry_over(chosen, best[idea_of(chosen)].get(other), other)

    def _aliases(self, edit: Edit, action: int) -> Iterator[Edit]:
        """The same nodes by their other names, which reach further in other commands."""
        nodes = [node for tape in editable(self.causes, action) for node in tape]
        touched = set(filter(edit.touches, nodes))
        first = next(node for node in nodes if node in touched)
        places = [{}, {"stage": first.stage}, {"row": first.row, "column": first.column}]
        for site in first.sites:
            named = (replace(edit, site=site).within(**place) for place in places)
            same = (each for each in named if set(filter(each.touches, nodes)) == touched)
            yield from list(same)[:1]

    def _carry_over(self, edit: Edit, best_there: Scored | None, action: int) -> None:
        """Where another bug hides whether it holds, assume that it does until that is peeled."""
        same = edit.within(actions=frozenset({action}))
        tried = [same] if action and any(map(same.touches, editable(self.causes, action)[0])) else []
        effects = {
            each: self._evidence.effect(self.causes, self.causes | {str(each)}, action)
            for each in (*tried, *([best_there.edit] if best_there else []))
        }
        fitting = [e for e in effects if effects[e].spoilt <= _SPOILT_SHARE * effects[e].mended]
        if fitting:
            self.parts.add(max(fitting, key=lambda each: effects[each].mended))


def _scores(seen: Comparison, action: int, edits: Sequence[Edit]) -> np.ndarray:
    inside = np.array([holds(edit.scope.mode, seen) for edit in edits]).T
    return np.where(inside, disagreements(seen, action, edits), 0)


def _as_if_answered(seen: Comparison, cases: Batch, answers: Answers) -> Comparison:
    return replace(seen, cases=cases, positions=np.arange(len(cases)), actual=answers)


def _foci(seen: Comparison) -> Iterator[Mask]:
    """All mismatches; and then, if no edit is found, those that are wrong in the least."""
    wrong = seen.wrong.registers != 0
    yield seen.wrong.any()
    values = wrong[: reg.FLAG].sum(axis=0)
    if (least := seen.wrong.any() & (values == values[seen.wrong.any()].min())).any():
        yield least
