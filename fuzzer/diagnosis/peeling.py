"""Explain the mismatches one edit at a time, starting with the simplest action that is wrong."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.diagnosis import cells
from gtefuzz.fuzzer.diagnosis.candidates import Idea, aliases, idea_of
from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.diagnosis.quirks import find_quirks
from gtefuzz.fuzzer.diagnosis.screen import editable
from gtefuzz.fuzzer.diagnosis.search import Scored, disagreements, holds, sample, search, try_ideas
from gtefuzz.fuzzer.generation.probes import probes
from gtefuzz.fuzzer.generation.variations import variations
from gtefuzz.fuzzer.oracle import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, REGISTER_MASK, WRITE
from gtefuzz.models.causes import Causes, Part, model_with, reach_of, routes_of
from gtefuzz.models.commands import Command
from gtefuzz.models.edits import decoding
from gtefuzz.models.edits.decoding import Route, destination_of
from gtefuzz.models.edits.edit import Edit
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Mask, anywhere
from gtefuzz.models.quirks import QUIRKS

_SEARCHES_AN_ACTION, _FRUITLESS = 8, 4
_MOST_TIES, _POOL, _TRANSFER_SAMPLE = 24, 512, 512
_SPOILT_SHARE = 0.1  # two bugs may cancel in a flag, so a true edit can spoil a little
_DECODER_SAMPLE, _QUIRK_SAMPLE, _COMPARED_ACTIONS = 48, 256, 3


class Peeling:
    """`parts` each hold for one command, or for some transfers; merging comes afterwards."""

    def __init__(
        self, evidence: Evidence, settled: Causes, quirks: Collection[str], rng: Generator
    ) -> None:
        self._evidence, self.settled, self._rng = evidence, settled, rng
        self._quirks, self._quirks_tried = quirks, set[int]()
        self.parts: set[Part] = set()
        self.rivals: dict[Idea, list[Edit]] = {}  # that no case tells from the one chosen
        self.hopeless: set[int] = set()  # the actions in which the search has given up
        self._searches, self._fruitless = Counter[int](), 0
        self._unexplained = np.zeros(64, np.uint32)  # the cells that are wrong in those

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
        ways = (self._retract, self._reuse, self._name, self._route, self._search)
        for action in sorted(self._evidence.actions, key=self._size):
            while self._is_open(action) and not deadline.passed:
                if not any(way(action) for way in ways):
                    self.hopeless.add(action)
        self._name_in_sequences()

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

    def _name(self, action: int) -> bool:
        """The catalogue goes first, since its names and advice are better than an edit's."""
        if action in self._quirks_tried:
            return False
        self._quirks_tried.add(action)
        seen = self._seen(action)
        return self._name_from(seen[sample(seen, seen.wrong.any(), _QUIRK_SAMPLE, 0, self._rng)])

    def _name_in_sequences(self) -> None:
        """A quirk may hide state, which only a later step shows."""
        wrong = self._evidence.all_under(self.causes).mismatches
        elsewhere = anywhere(np.isin(wrong.cases.actions(), list(self.hopeless - {NOTHING})))
        if len(wrong := wrong[(wrong.cases.lengths() > 1) & ~elsewhere]):
            self._name_from(wrong[np.argsort(wrong.cases.lengths(), kind="stable")[:8]])

    def _name_from(self, wrong: Comparison) -> bool:
        before = self.settled
        quirks = find_quirks(self._evidence.all, wrong.under(self.causes), self._quirks)
        self.settled = before.difference(QUIRKS) | quirks
        return self.settled != before

    def _route(self, action: int) -> bool:
        """Only a command that is wrong in most full states can have gone to other code."""
        if action & KIND_MASK != COMMAND or any(
            action in r.actions for r in routes_of(self.causes)
        ):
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
            return cells.cost(some.under(causes))

        best = min(routes, key=lambda route: cost(seen.causes | {str(route)}))
        fits = cost(seen.causes | {str(best)}) < cost(seen.causes) / 3
        self.parts |= {best} if fits else set()
        return fits

    def _retract(self, action: int) -> bool:
        """An edit that was carried over to this action may turn out to reach less far in it."""
        for part in sorted(self.parts, key=str):
            if isinstance(part, Edit) and action in part.scope.actions:
                without = self.causes - {str(part)}
                if self._evidence.effect(without, self.causes, action).spoilt:
                    seen = self._evidence.under(without, action)
                    found = try_ideas(seen, action, [idea_of(part)], self._rng)
                    for other in ({each.edit for each in found[:1]}, set()):
                        cost = self._evidence.cost(without | {*map(str, other)}, [action])
                        if cost < self._evidence.cost(self.causes, [action]):
                            self.parts = self.parts - {part} | other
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
        wrong = np.bitwise_or.reduce(cells.wrong_cells(self._seen(action).mismatches), axis=1)
        # A bug that no edit expresses would otherwise be searched for in every command that has it.
        if (wrong & ~self._unexplained).any():
            self._fruitless = min(self._fruitless, _FRUITLESS - 1)
        for focus in _foci(self._seen(action)):
            if self._fruitless >= _FRUITLESS:
                break
            self._searches[action] += 1
            if self._searches[action] > _SEARCHES_AN_ACTION:
                break
            if found := search(self._seen(action), action, focus, self._rng):
                found = [each for each in found if each.edit not in self.parts]
                if found and self._helps(found[0].edit, action):
                    adopt = self._adopt_transfer if action == NOTHING else self._adopt
                    adopt(self._told_apart(found, action), action)
                    return True
            self._fruitless += 1
        self._unexplained |= wrong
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
        tapes = editable(self.causes, action)
        named = {each for edit in ties for each in aliases(tapes, edit)}
        ties = sorted(named, key=lambda edit: Scored(edit, 0).rank)[:_MOST_TIES]
        others = [each for each in self._evidence.actions if each != action and self._is_open(each)]
        gains = Counter[Idea]()
        for other in self._most_alike(others, action):
            found = try_ideas(self._seen(other), other, list(map(idea_of, ties)), self._rng)
            gains.update({idea_of(each.edit): each.score for each in reversed(found)})
        chosen = max(ties, key=lambda edit: gains[idea_of(edit)])
        alike = [each for each in ties if gains[idea_of(each)] == gains[idea_of(chosen)]]
        self.rivals.setdefault(idea_of(chosen), alike)
        self.parts.add(chosen)
        stages = {node.stage for tape in tapes for node in tape if chosen.touches(node)}
        forms = [chosen, *(chosen.within(stage=each) for each in stages if len(stages) == 1)]
        for other in filter(None, others):
            self._carry_over({each.within(actions=frozenset({other})) for each in forms}, other)

    def _adopt_transfer(self, ties: Sequence[Edit], _: int) -> None:
        """Only a command tells a wrong write from a wrong read."""
        seen = self._evidence.all_under(self.causes)
        some = seen[sample(seen, seen.wrong.any(), _TRANSFER_SAMPLE, _TRANSFER_SAMPLE // 2, self._rng)]
        sides = ([e for e in ties if min(e.scope.actions) & KIND_MASK == kind] for kind in (WRITE, READ))
        costs = {
            edit: cells.cost(some.under(self.causes | {str(edit)}))
            for side in sides
            for edit in side[: _MOST_TIES // 4]
        }
        best = [edit for edit in ties if costs.get(edit) == min(costs.values())]
        self.rivals.setdefault(idea_of(best[0]), best)
        self.parts.add(best[0])

    def _most_alike(self, others: Sequence[int], action: int) -> list[int]:
        """Those that are wrong in the same registers, from the simplest to the most complex."""

        def wrong(each: int) -> Mask:
            return anywhere(self._seen(each).wrong.registers.T)

        alike = sorted((e for e in others if (wrong(e) & wrong(action)).any()), key=self._size)
        return alike[:: max(1, len(alike) // _COMPARED_ACTIONS)][:_COMPARED_ACTIONS]

    def _carry_over(self, forms: Collection[Edit], action: int) -> None:
        """Where another bug hides whether it holds, assume that it does until that is peeled."""
        (tape,) = editable(self.causes, action)
        reaches = {frozenset(filter(e.touches, tape)): e for e in sorted(forms, key=str)[::-1]}
        effects = {
            edit: self._evidence.effect(self.causes, self.causes | {str(edit)}, action)
            for nodes, edit in reaches.items()
            if nodes
        }
        fitting = [e for e in effects if effects[e].spoilt <= _SPOILT_SHARE * effects[e].mended]
        if fitting:
            self.parts.add(max(fitting, key=lambda e: effects[e].mended - 4 * effects[e].spoilt))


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
