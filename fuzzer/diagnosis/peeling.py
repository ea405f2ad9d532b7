"""Explain the mismatches one edit at a time, starting with the simplest action that is wrong."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.diagnosis import cells, quirks
from gtefuzz.fuzzer.diagnosis.candidates import Idea, aliases, idea_of
from gtefuzz.fuzzer.diagnosis.evidence import Effect, Evidence, effect_between, is_complete
from gtefuzz.fuzzer.diagnosis.merging import tried_in
from gtefuzz.fuzzer.diagnosis.routes import find_route, find_write_route
from gtefuzz.fuzzer.diagnosis.screen import editable
from gtefuzz.fuzzer.diagnosis.search import Scored, disagreements, holds, sample, search, try_ideas
from gtefuzz.fuzzer.generation.probes import late_writes, probes
from gtefuzz.fuzzer.generation.variations import variations
from gtefuzz.fuzzer.oracle import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, REGISTER_MASK, WRITE
from gtefuzz.models.causes import (
    Causes,
    Part,
    actions_of,
    model_with,
    quirks_of,
    reach_of,
    routes_of,
    tape_of,
)
from gtefuzz.models.commands import CYCLES, Command
from gtefuzz.models.edits.decoding import Route, destination_of
from gtefuzz.models.edits.edit import COMMANDS, Edit
from gtefuzz.models.edits.scoped_quirk import ScopedQuirk
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Mask, Words, anywhere
from gtefuzz.models.quirks import QUIRKS

_SEARCHES_AN_ACTION, _FRUITLESS = 12, 2
_ONE_VERTEX = {
    COMMAND | Command[f"{name}T"]: COMMAND | Command[f"{name}S"]
    for name in ("RTP", "NC", "NCC", "NCD", "DPC")
}
_MOST_REPLACED = 3
_NEARLY = 0.9  # as good as the best
_MOST_TIES, _POOL, _TRANSFER_SAMPLE = 24, 512, 512
_QUIRK_SAMPLE, _COMPARED_ACTIONS = 128, 3


class Peeling:
    """`parts` each hold for one command, or for some transfers; merging comes afterwards."""

    def __init__(
        self, evidence: Evidence, settled: Causes, has_unnamed_bug: bool, rng: Generator
    ) -> None:
        self._evidence, self._settled, self._rng = evidence, settled, rng
        self._has_unnamed_bug = has_unnamed_bug
        self.parts: set[Part] = set()
        self.rivals: dict[Idea, list[Edit]] = {}  # that no case tells from the one chosen
        self.hopeless: set[int] = set()  # the actions in which the search has given up
        self._searches, self._doubted = Counter[int](), set[frozenset[Idea]]()
        self._unexplained: list[Words] = []  # the cells that are wrong in those
        self._half_fitting: list[ScopedQuirk] = []  # which an edit may outdo

    @property
    def causes(self) -> Causes:
        return self._settled | {*map(str, self.parts)}

    def start_from(self, parts: Iterable[Part]) -> None:
        parts = list(parts)
        causes = self._settled | {*map(str, parts)}
        for part in parts:
            if isinstance(part, Route):
                actions = (frozenset({action}) for action in part.actions)
                self.parts |= {replace(part, actions=each) for each in actions} or {part}
            elif isinstance(part, ScopedQuirk):
                self.parts |= {quirks.for_action(part.name, a) for a in part.actions or COMMANDS}
            else:
                reach = reach_of(causes, part)
                alone = {frozenset({each}) for each in reach if each & KIND_MASK == COMMAND}
                together = reach.difference(*alone)
                self.parts |= {part.within(actions=each) for each in (*alone, together) if each}

    def run(self, deadline: Deadline) -> None:
        self._peel(NOTHING, deadline)
        self._route()
        self._set_aside_transfers()
        # A quick command is a simple one.
        while not deadline.passed and (
            wrong := list(filter(self._is_open, self._evidence.actions))
        ):
            self._peel(min(wrong, key=_cycles), deadline)
        self._name_in_sequences()
        self._drop_doubtful()
        routed = (each for each in self._evidence.actions if not self._runs_its_own_code(each))
        self.hopeless |= {each for each in routed if len(self._seen(each).mismatches)}

    def _drop_doubtful(self) -> None:
        """An edit that always leaves its cells wrong is at best a part of something else."""
        ideas = sorted({idea_of(each) for each in self.parts if isinstance(each, Edit)})
        for idea in reversed(ideas if self.hopeless else []):
            edits = {e for e in self.parts if isinstance(e, Edit) and idea_of(e) == idea}
            without = self.causes - {*map(str, edits)}
            actions = {a for edit in edits for a in tried_in(self.causes, edit)} & {
                *self._evidence.actions
            }
            effects = [self._evidence.effect(without, self.causes, each) for each in actions]
            if not is_complete(effects, self._has_unnamed_bug):
                self.parts -= edits
                self.hopeless |= actions
                self._drop_doubtful()
                return

    def _peel(self, action: int, deadline: Deadline) -> None:
        ways = (
            self._retract,
            self._name,
            self._reroute,
            self._reuse_stages,
            self._reuse,
            self._search,
        )
        while self._is_open(action) and not deadline.passed:
            if not any(way(action) for way in ways) and not self._start_again(action):
                self.hopeless.add(action)
        if self._searches[action] > 1 and not deadline.passed:
            self._start_again(action)

    def _set_aside_transfers(self) -> None:
        """A command that takes a register which is wrong anyway cannot be judged."""
        wrong = anywhere(self._seen(NOTHING).wrong.registers.T)
        self._evidence.set_aside(wrong)
        for action in filter(None, self._evidence.actions if wrong.any() else ()):
            loads = (node for node in tape_of(self.causes, action) if node.op == "load")
            if any(node.operands[0] < 64 and wrong[node.operands[0]] for node in loads):
                self.hopeless.add(action)

    def _seen(self, action: int) -> Comparison:
        return self._evidence.under(self.causes, action)

    def _runs_its_own_code(self, action: int) -> bool:
        number = action & REGISTER_MASK
        is_command = action & KIND_MASK == COMMAND
        return not is_command or destination_of(routes_of(self.causes), number) == number

    def _is_open(self, action: int) -> bool:
        if action in self.hopeless or not self._runs_its_own_code(action):
            return False
        return action in self._evidence.actions and bool(len(self._seen(action).mismatches))

    def _effect(self, part: Part, action: int) -> Effect:
        causes = self.causes | {str(part)}
        if isinstance(part, ScopedQuirk):
            causes = quirks.joined(self.causes, part, action) or self.causes
        return self._evidence.effect(self.causes, causes, action)

    def _name(self, action: int) -> bool:
        seen = self._seen(action)
        some = seen[sample(seen, seen.wrong.any(), _QUIRK_SAMPLE, _QUIRK_SAMPLE, self._rng)]
        is_command = action & KIND_MASK == COMMAND
        names = [name for name, each in QUIRKS.items() if each.is_in_commands == is_command]
        effects = {e: self._effect(e, action) for e in quirks.best_quirks(some, action, names)}
        most = max((each.gain for each in effects.values()), default=0)
        self._half_fitting = [each for each in effects if 0 < effects[each].gain == most]
        familiar = quirks_of(self.causes, None)
        sure = [each for each in self._half_fitting if effects[each].ends or each.name in familiar]
        return self._adopt_quirk(sure, action)

    def _adopt_quirk(self, ties: Sequence[ScopedQuirk], action: int) -> bool:
        """Of those that fit alike here, the true one does the most good elsewhere."""
        if not ties:
            return False
        others = [e for e in self._evidence.actions if e & KIND_MASK == COMMAND and e != action]
        effects = {
            quirk: {a: self._effect(quirks.for_action(quirk.name, a), a) for a in others}
            for quirk in ties
            if quirk.actions
        }
        chosen = max(ties, key=lambda each: sum(e.gain for e in effects.get(each, {}).values()))
        for each in (action, *(a for a, effect in effects.get(chosen, {}).items() if effect.helps)):
            self._join(quirks.for_action(chosen.name, each), each)
        return True

    def _join(self, quirk: ScopedQuirk, action: int) -> None:
        causes = quirks.joined(self.causes, quirk, action) or self.causes
        self.parts = {each for each in (*self.parts, quirk) if str(each) in causes}

    def _name_in_sequences(self) -> None:
        """A quirk may hide state, which only a later step shows."""
        seen = self._evidence.all_under(self.causes)
        elsewhere = anywhere(np.isin(seen.cases.actions(), list(self.hopeless - {NOTHING})))
        wrong = seen[seen.wrong.any() & (seen.cases.lengths() > 1) & ~elsewhere][:_QUIRK_SAMPLE]
        names = [name for name, each in QUIRKS.items() if not each.is_in_commands]
        for quirk in quirks.best_quirks(wrong, NOTHING, names)[:1] if len(wrong) else ():
            if effect_between(seen, seen.under(self.causes | {str(quirk)})).fits:
                self.parts.add(quirk)

    def _route(self) -> None:
        routed = {action for route in routes_of(self.causes) for action in route.actions}
        for action in {*COMMANDS}.intersection(self._evidence.actions) - routed:
            if self._is_open(action):
                self.parts |= {
                    *filter(None, [find_route(self._seen(action), action, self._evidence.ask)])
                }

    def _reroute(self, action: int) -> bool:
        route = action & KIND_MASK == WRITE and find_write_route(self._seen(action), action)
        if route and self._effect(route, action).ends and not self._effect(route, NOTHING).spoilt:
            self.parts.add(route)
        return not self._is_open(action)

    def _retract(self, action: int) -> bool:
        """What was carried over to this action may turn out to reach less far in it."""
        for part in sorted(self.parts, key=str):
            if isinstance(part, Route) or action not in actions_of(part):
                continue
            without = self.causes - {str(part)}
            if not self._evidence.effect(without, self.causes, action).spoilt:
                continue
            ideas = [idea_of(part)] if isinstance(part, Edit) else []
            found = try_ideas(self._evidence.under(without, action), action, ideas, self._rng)
            for other in ({each.edit for each in found[:1]}, set[Edit]()):
                cost = self._evidence.cost(without | {*map(str, other)}, [action])
                if cost < self._evidence.cost(self.causes, [action]):
                    self.parts = self.parts - {part} | other
                    return True
        return False

    def _reuse_stages(self, action: int) -> bool:
        """A helper that serves some stages of one command serves them in this one too."""
        if action & KIND_MASK != COMMAND:
            return False
        tape, forms = tape_of(self.causes, action), defaultdict[Idea, set[Edit]](set)
        for edit in (each for each in self.parts if isinstance(each, Edit)):
            nodes = (node for a in edit.scope.actions for node in tape_of(self.causes, a))
            for stage in {node.stage for node in nodes if edit.touches(node)}:
                here = edit.within(stage=stage, actions=frozenset({action}))
                forms[idea_of(edit)] |= {here} if any(map(here.touches, tape)) else set()
        for edits in (each for _, each in sorted(forms.items()) if len(each - self.parts) > 1):
            if self._evidence.effect(self.causes, self.causes | {*map(str, edits)}, action).fits:
                self.parts |= edits
                return True
        return False

    def _reuse(self, action: int) -> bool:
        """One line of an emulator may be several scopes here."""
        ideas = {idea_of(part) for part in self.parts if isinstance(part, Edit)}
        found = try_ideas(self._seen(action), action, sorted(ideas), self._rng)
        fitting = {each.edit for each in found[:1] if self._effect(each.edit, action).fits}
        self.parts |= fitting
        return bool(fitting)

    def _search(self, action: int) -> bool:
        wrong = np.bitwise_or.reduce(cells.wrong_cells(self._seen(action).mismatches), axis=1)
        # A bug that no edit expresses would otherwise be searched for in every command that has it.
        is_futile = sum(not (wrong & ~each).any() for each in self._unexplained) >= _FRUITLESS
        is_futile |= _ONE_VERTEX.get(action) in self.hopeless
        to_beat = max((self._effect(each, action).gain for each in self._half_fitting), default=0)
        for focus in _foci(self._seen(action), action):
            self._searches[action] += 1
            if is_futile or self._searches[action] > _SEARCHES_AN_ACTION:
                break
            found = search(self._seen(action), action, focus, self._rng)
            if found and (effect := self._effect(found[0].edit, action)).helps:
                if effect.gain * _NEARLY <= to_beat and not effect.ends:
                    break
                adopt = self._adopt_transfer if action == NOTHING else self._adopt
                adopt(self._told_apart(found, action), action)
                return True
            if to_beat:
                break
        if self._adopt_quirk(self._half_fitting, action):
            return True
        self._unexplained.append(wrong)
        return False

    def _start_again(self, action: int) -> bool:
        """An edit may only have come close, or have been half of a single one that is better."""
        own = {e for e in self.parts if isinstance(e, Edit) and e.scope.actions == {action}}
        ideas = frozenset(map(idea_of, own))
        if not 0 < len(own) <= _MOST_REPLACED or ideas in self._doubted:
            return False
        self._doubted.add(ideas)
        cost, left, before = (
            self._evidence.cost(self.causes, [action]),
            self._seen(action),
            self.parts,
        )
        self.parts = before - own
        seen = self._seen(action)
        focus = seen.wrong.any() & left.wrong.any()
        found = search(seen, action, focus if focus.any() else seen.wrong.any(), self._rng)
        if found:
            new = self._evidence.cost(self.causes | {str(found[0].edit)}, [action])
            if (new, 1) < (cost, len(own)) and new <= cost / 2:
                self.parts = {
                    e for e in before if not isinstance(e, Edit) or idea_of(e) not in ideas
                }
                self._adopt(self._told_apart(found, action), action)
                self.hopeless -= {a for each in before - self.parts for a in actions_of(each)}
                return True
        self.parts = before
        return False

    def _told_apart(self, found: Sequence[Scored], action: int) -> list[Edit]:
        """Ask the target the cases in which the best differ. Returns those that are still best."""
        close = [each.edit for each in found if each.score >= _NEARLY * found[0].score]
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
        """Only a command tells a wrong write from a wrong read, or from none."""
        writes = {each for edit in ties for each in edit.scope.actions if each & KIND_MASK == WRITE}
        late = self._evidence.ask(late_writes(sorted(writes), self._rng))
        seen = self._evidence.all_under(self.causes)
        some = seen[
            sample(seen, seen.wrong.any(), _TRANSFER_SAMPLE, _TRANSFER_SAMPLE // 2, self._rng)
        ]
        some += late
        sides = (
            [e for e in ties if min(e.scope.actions) & KIND_MASK == kind] for kind in (WRITE, READ)
        )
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

        alike = sorted((e for e in others if (wrong(e) & wrong(action)).any()), key=_cycles)
        return alike[:: max(1, len(alike) // _COMPARED_ACTIONS)][:_COMPARED_ACTIONS]

    def _carry_over(self, forms: Collection[Edit], action: int) -> None:
        (tape,) = editable(self.causes, action)
        reaches = {frozenset(filter(e.touches, tape)): e for e in sorted(forms, key=str)[::-1]}
        effects = {edit: self._effect(edit, action) for nodes, edit in reaches.items() if nodes}
        if fitting := [edit for edit, effect in effects.items() if effect.helps]:
            self.parts.add(max(fitting, key=lambda edit: effects[edit].gain))


def _cycles(action: int) -> int:
    return CYCLES.get(action ^ COMMAND, 0)


def _scores(seen: Comparison, action: int, edits: Sequence[Edit]) -> np.ndarray:
    inside = np.array([holds(edit.scope.mode, seen) for edit in edits]).T
    return np.where(inside, disagreements(seen, action, edits), 0)


def _as_if_answered(seen: Comparison, cases: Batch, answers: Answers) -> Comparison:
    return replace(seen, cases=cases, positions=np.arange(len(cases)), actual=answers)


def _foci(seen: Comparison, action: int) -> Iterator[Mask]:
    """All mismatches; and then, if no edit is found, some that may show one bug alone."""
    yield (wrong := seen.wrong.any())
    values = np.count_nonzero(seen.wrong.registers[: reg.FLAG], axis=0)
    if not np.array_equal(least := wrong & (values == values[wrong].min()), wrong):
        yield least
    halves = [wrong & holds((("sf", sf),), seen) for sf in (0, 1)]
    if action & KIND_MASK == COMMAND and all(each.any() for each in halves):
        yield max(halves, key=np.count_nonzero)
