"""Lower the cost of one action's cases, a move at a time: with what is known, and then anew."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.diagnosis import routes
from gtefuzz.fuzzer.diagnosis.candidates import WIDE_SITES, aliases
from gtefuzz.fuzzer.diagnosis.cells import SPOILING, Effect, Judged
from gtefuzz.fuzzer.diagnosis.evidence import SEQUENCES, Evidence, bearing_on
from gtefuzz.fuzzer.diagnosis.focus import Focus, foci
from gtefuzz.fuzzer.diagnosis.screen import Screen
from gtefuzz.fuzzer.diagnosis.search import sample, search
from gtefuzz.fuzzer.diagnosis.theory import Move, Suspect, Theory
from gtefuzz.fuzzer.generation.variations import thinned, variations
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, REGISTER_MASK, WHOLE, WRITE
from gtefuzz.models.causes import NO_CAUSES
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import destination_of, parts_of
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.graph.sites import family_of

_ROUNDS = ((32, 32, 48), (256, 384, 48))  # wrong cases, right cases, and the moves that go on
_TRIED, _MOST_RIVALS = 4, 24  # a sample may flatter the first few moves
_NEARLY = 0.9  # as good as the best, which is enough for a mistake that is already known
_ENOUGH_WRONG, _NEAR = 48, 384  # with fewer cases, too many edits fit
# No step of a real GTE has needed more moves, or more searches that find nothing.
_MOST_MOVES, _MOST_FAILURES = 40, 3


@dataclass
class Explainer:
    evidence: Evidence
    theory: Theory
    deadline: Deadline
    rng: Generator
    tell: Callable[[Focus], None]
    _failures: list[Focus] = field(default_factory=list)
    _visited: set[int] = field(default_factory=set)
    _asked: Counter[tuple[int, int, int]] = field(default_factory=Counter)
    _banned: frozenset[str] = frozenset()

    def _judged(self, action: int) -> Judged:
        return self.evidence.under(self.theory.causes, action)

    def explain(self, action: int) -> None:
        is_write = action & KIND_MASK == WRITE
        if is_write and not self.evidence.under(NO_CAUSES, action).cost:
            return
        if not self._judged(action).cost or self.deadline.passed:
            return
        if action == SEQUENCES:
            self._in_sequences()
            return
        if action & KIND_MASK == COMMAND and not self._runs_its_own_code(action):
            return
        start, failures = self.theory, len(self._failures)
        self._descend(action)
        found = [e for e in self.theory.suspects if e.names.isdisjoint(start.causes)]
        # What only came close may stand in the way of what is true.
        if found and (len(self._failures) > failures or len(found) > 1):
            self._reconsider(action, found)

    def _runs_its_own_code(self, action: int) -> bool:
        if action not in self._visited:
            self._visited.add(action)
            for hoped in [self.theory.expected_in(action, is_bold) for is_bold in (False, True)]:
                if self._judged(action).cost and self.evidence.is_no_worse(
                    self.theory.causes, hoped.causes, [action]
                ):
                    self.theory = hoped
            if route := routes.of_command(self.evidence, self.theory.causes, action):
                here = frozenset({action})
                others = (each.placed(here, None) for each in self.theory.suspects)
                self.theory = Theory((*others, Suspect((route,))))
        return destination_of(self.theory.causes, action & REGISTER_MASK) == action & REGISTER_MASK

    def _descend(self, action: int) -> None:
        for _ in range(_MOST_MOVES):
            waiting = filterfalse(self._is_given_up, foci(self._judged(action), action))
            if self.deadline.passed or not (focus := next(waiting, None)):
                return
            if not self._improve(focus) and not self._ask_near(focus):
                self._failures.append(focus)

    def _is_given_up(self, focus: Focus) -> bool:
        """Until some of its wrong cases have been mended in passing."""
        tries = (each for each in self._failures if each.output == focus.output)
        return any(np.array_equal(e.wrong, focus.wrong[: len(e.wrong)]) for e in tries)

    def _reconsider(self, action: int, found: Sequence[Suspect]) -> None:
        """Each new suspect is left out in turn, and the step is explained again without it."""
        for suspect in (each for each in found[:_TRIED] if each in self.theory.suspects):
            best, without = self.theory, self.theory.without(suspect)
            if self.evidence.is_no_worse(best.causes, without.causes, suspect.tried_in):
                self.theory = without
                continue
            effect, left = (
                self.evidence.effect(without.causes, best.causes, action),
                self._judged(action),
            )
            if not (
                effect.matters & left.wrong[np.flatnonzero(effect.changed.any(axis=1))].any(axis=0)
            ).any():
                continue
            self._banned = frozenset(each.head for each in (suspect.parts[0], *suspect.rivals))
            self.theory, failures = without, self._failures
            self._failures = [each for each in failures if each.action != action]
            self._descend(action)
            self._banned, self._failures = frozenset(), failures
            if (2 * self._judged(action).cost, len(self.theory.suspects)) >= (
                left.cost,
                len(best.suspects),
            ):
                self.theory = best

    def _ask_near(self, focus: Focus) -> bool:
        """More cases round the wrong ones; and then with fewer values, which parts two bugs."""
        if self._asked[focus.output] > 1 or self._is_futile(focus) or not focus.is_of_command:
            return False
        self._asked[focus.output] = 2
        wrong = self._judged(focus.action).seen.cases[focus.wrong]
        near = thinned(wrong, sorted(focus.cone.inputs), _NEAR, self.rng)
        return bool(
            len(self.evidence.ask(Batch.join([near, variations(wrong, _NEAR // 2, self.rng)])))
        )

    def _is_futile(self, focus: Focus) -> bool:
        """A bug that no edit expresses would be searched for in every command that shares it."""
        here = [each for each in self._failures if each.action == focus.action]
        if focus.bits != WHOLE:  # an inner value that is wrong sets flags wrongly too
            tested = {
                node for node in focus.cone.nodes if node.op == "named" and node.stage != "decode"
            }
            if any(not tested.isdisjoint(each.cone.nodes) for each in here if each.bits == WHOLE):
                return True
        alike = [e for e in self._failures if family_of(e.register) == family_of(focus.register)]
        if sum(each in here for each in alike) >= _MOST_FAILURES:
            return True
        return any(
            each not in here
            and each.bits == focus.bits
            and set() < each.stages <= focus.stages
            and focus.wrong.mean() < 2 * each.wrong.mean()
            for each in alike
        )

    def _improve(self, focus: Focus) -> bool:
        judged = self._judged(focus.action)
        moves = [*self.theory.refits(focus)]
        ranked = self._ranked(focus, moves)
        if self._make(focus, ranked[:1], is_enough=lambda e: e.misses.sum() <= e.matters.sum() / 2):
            return True
        if self._is_futile(focus):
            return self._make(focus, self._ranked(focus, [*moves, *self.theory.quirks(focus)]))
        self.tell(focus)
        if (
            focus.wrong.sum() < _ENOUGH_WRONG
            and focus.is_of_command
            and not self._asked[focus.output]
        ):
            self._asked[focus.output] = 1
            self.evidence.ask(variations(judged.seen.cases[focus.wrong], _NEAR, self.rng))
            return True
        found = [Cause.of(each) for each in search(judged.seen, focus)]
        found += [each.within(mode=()) for each in found if each.scope.mode]
        found = [each.within(actions=focus.actions) for each in found]
        if focus.action & KIND_MASK == WRITE:
            found += routes.of_write(judged, focus.action)
        fresh = [*self.theory.quirks(focus), *(Move((), Suspect((each,))) for each in found)]
        fresh = [each for each in fresh if each.added.parts[0].head not in self._banned]
        ranked = self._ranked(focus, [*(move for _, move in ranked[:_TRIED]), *fresh])
        return self._make(focus, self._with_rivals(focus, ranked))

    def _ranked(self, focus: Focus, moves: Sequence[Move]) -> list[tuple[float, Move]]:
        """The best first, and of equals the one that an author would sooner have written."""
        seen, ranked = self._judged(focus.action).seen, []
        for wrong, right, kept in _ROUNDS[len(moves) <= _ROUNDS[0][-1] :]:
            gains = self._gains(Judged(seen[sample(seen, focus, wrong, right)]), focus, moves)
            pairs = (
                (gain / _NEARLY if self._is_known(move) else gain * _NEARLY ** _doubts(move), move)
                for gain, move in zip(gains, moves, strict=True)
                if gain > 0
            )
            ranked = sorted(pairs, key=lambda each: (-each[0], *_plainness(each[1])))[:kept]
            moves = [move for _, move in ranked]
        return ranked

    def _is_known(self, move: Move) -> bool:
        return bool(move.dropped) and (
            not move.added.parts
            or len(move.added.parts) > 1
            or move.added.parts[0].head == move.dropped[0].parts[0].head
        )

    def _gains(self, some: Judged, focus: Focus, moves: Sequence[Move]) -> list[int]:
        if not moves:
            return []
        screen, now = Screen(some.seen, focus), some.seen.causes
        afters = [bearing_on(self.theory.after(each).causes, focus.action) for each in moves]
        changes = {
            after: ([*map(_part, sorted(now - after))], [*map(_part, sorted(after - now))])
            for after in afters
            if after != now
        }
        quick = {after: e for after, e in changes.items() if screen.can_try([*e[0], *e[1]])}
        gains = dict(
            zip(quick, screen.of_moves([*quick.values()]).sum(axis=0).tolist(), strict=True)
        )
        for after in (each for each in changes if each not in quick):
            effect = Effect(some, Judged(some.seen.under(after)))
            gains[after] = effect.mended - SPOILING * (
                effect.after.cost - some.cost + effect.mended
            )
        return [gains.get(each, 0) for each in afters]

    def _with_rivals(
        self, focus: Focus, ranked: list[tuple[float, Move]]
    ) -> list[tuple[float, Move]]:
        """Of the new moves that gain alike, the shortest stands for all, by each of their names."""
        tied: dict[float, list[Move]] = {}
        for gain, move in ranked:
            tied.setdefault(gain, []).append(move)
        chosen = []
        for gain, moves in list(tied.items())[:_TRIED]:
            if self._is_known(moves[0]):
                chosen.append((gain, moves[0]))
                continue
            forms = {
                part.name: Move(move.dropped, Suspect((part,)))
                for move in moves
                if not self._is_known(move)
                for part in _names(move.added.parts[0], focus)
            }
            first, *others = sorted(forms.values(), key=_plainness)
            for move in (first, *others[:1]):
                rivals = [
                    e.added.parts[0] for e in (first, *others) if e is not move and not e.dropped
                ]
                chosen.append(
                    (gain, Move(move.dropped, Suspect(move.added.parts, (*rivals[:_MOST_RIVALS],))))
                )
        return chosen

    def _make(
        self,
        focus: Focus,
        ranked: Sequence[tuple[float, Move]],
        is_enough: Callable[[Effect], bool] = lambda _: True,
    ) -> bool:
        """The first move that does here what its sample promised, and no harm elsewhere."""
        now = self.theory.causes
        for _, move in ranked[: 2 * _TRIED]:
            theory = self.theory.after(move)
            effect = self.evidence.effect(now, theory.causes, focus.action)
            elsewhere = set[int]().union(*(e.tried_in for e in (*move.dropped, move.added)))
            if (
                effect.helps
                and focus.left_in(effect.after) < focus.wrong.sum()
                and is_enough(effect)
                and self.evidence.is_no_worse(now, theory.causes, elsewhere - {focus.action})
            ):
                self.theory = theory
                return True
        return False

    def _in_sequences(self) -> None:
        """A quirk may hide state, which only a later step shows."""
        for quirk in (e for e in QUIRKS.values() if e.is_in_registers and e.home > _SOME_COMMANDS):
            theory = self.theory.after(Move((), Suspect((quirk,))))
            if self.evidence.effect(self.theory.causes, theory.causes, SEQUENCES).helps:
                self.theory = theory


_SOME_COMMANDS = {COMMAND | 0x3E}


def _part(name: str) -> Cause:
    return parts_of(name)[0]


def _names(part: Cause, focus: Focus) -> list[Cause]:
    return (
        [
            Cause.of(each).within(actions=focus.actions)
            for each in aliases(focus.cone.tapes, part.edit)
        ]
        if part.edit
        else [part]
    )


def _doubts(move: Move) -> int:
    return sum(len(each.scope.mode) + each.is_odd for each in move.added.parts[:1])


def _plainness(move: Move) -> tuple[object, ...]:
    if not move.added.parts:
        return (-1,)
    part = move.added.parts[-1]
    site, _, value, _ = part.edit or ("", "", 0, None)
    return part.length, abs(value), site in WIDE_SITES, len(site), part.name
