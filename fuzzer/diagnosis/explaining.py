"""Lower the cost of one action's cases, a move at a time: with what is known, and then anew."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import chain, filterfalse

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.diagnosis import moves, routes
from gtefuzz.fuzzer.diagnosis.cells import Judged
from gtefuzz.fuzzer.diagnosis.evidence import SEQUENCES, Evidence
from gtefuzz.fuzzer.diagnosis.focus import Focus, Output, foci
from gtefuzz.fuzzer.diagnosis.moves import Move
from gtefuzz.fuzzer.diagnosis.theory import Suspect, Theory
from gtefuzz.fuzzer.generation.variations import thinned, variations
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, REGISTER_MASK, WHOLE, WRITE
from gtefuzz.models.causes import NO_CAUSES
from gtefuzz.models.causes.model import destination_of
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.edits.scope import COMMANDS, ONE_VERTEX
from gtefuzz.models.outputs import MIRRORS

_TRIED, _DISPLACING = 8, 2  # a sample may flatter the first few moves
_ENOUGH_WRONG, _NEAR = 48, 384  # with fewer cases, too many edits fit
# A new edit mends this share of its output's wrong cases; or less, once some have few values.
_TELLING, _TELLING_ONCE_THINNED, _TELLING_IF_ODD = 0.25, 0.1, 0.9
_MOST_FRUITLESS = 7  # searches in one command, which bounds the work on a GTE that nothing fits
# Tries in a whole run, for flags and for values. Past the first, only known mistakes are tried.
_VAIN_TO_SEARCH, _VAIN_TO_TRY, _A_SEARCH = 130, 170, 3
_MOST_MOVES, _MOST_FAILURES = 40, 2  # of one step, and of its outputs in one family


@dataclass
class Effort:
    """What one diagnosis leaves to the next, so that a run's work has a bound."""

    hopeless: set[Output] = field(default_factory=set)  # for which no cause was found
    vain: Counter[str] = field(default_factory=Counter)  # tries that left their output wrong

    def allows(self, focus: Focus, most: int) -> bool:
        return not focus.is_of_command or self.vain[focus.kind] < most


@dataclass
class Explainer:
    evidence: Evidence
    theory: Theory
    deadline: Deadline
    rng: Generator
    tell: Callable[[Focus], None]
    effort: Effort
    failures: dict[Focus, set[str]] = field(default_factory=dict)  # with the heads known by then
    _visited: set[int] = field(default_factory=set)
    _asked: Counter[Output] = field(default_factory=Counter)
    _searches: Counter[int] = field(default_factory=Counter)  # that found nothing, by action

    def _judged(self, action: int) -> Judged:
        return self.evidence.under(self.theory.causes, action)

    def explain(self, action: int) -> None:
        is_sound = action & KIND_MASK == WRITE and not self.evidence.under(NO_CAUSES, action).cost
        if is_sound or not self._judged(action).cost or self.deadline.passed:
            return
        if action == SEQUENCES:
            self._in_sequences()
        elif action & KIND_MASK != COMMAND or self._runs_its_own_code(action):
            self._descend(action)

    def redo(self, doubtful: Collection[Suspect]) -> None:
        """They may have been chosen for what they mended, by chance, of a bug that is now known."""
        actions = {action for each in doubtful for action in each.tried_in}
        self.theory = self.theory.without(*doubtful)
        self.failures = {e: heads for e, heads in self.failures.items() if e.action not in actions}
        for action in (each for each in self.evidence.actions if each in actions):
            self.explain(action)

    def _runs_its_own_code(self, action: int) -> bool:
        if action not in self._visited:
            self._visited.add(action)
            self._guess(action)
            if route := routes.of_command(self.evidence, self.theory.causes, action):
                others = (each.placed(route.actions, None) for each in self.theory.suspects)
                self.theory = Theory((*others, Suspect((route,))))
        return destination_of(self.theory.causes, action & REGISTER_MASK) == action & REGISTER_MASK

    def _guess(self, command: int) -> None:
        """Each bold guess must pay for itself, lest a right one bring in two that are wrong."""

        def cost(theory: Theory) -> int:
            return self.evidence.under(theory.causes, command).cost

        if cost(likely := self.theory.expected_in(command, is_bold=False)) <= cost(self.theory):
            self.theory = likely
        bold = self.theory.expected_in(command, is_bold=True)
        if cost(self.theory) and not cost(bold):
            self.theory = bold
        for old, new in zip(self.theory.suspects, bold.suspects, strict=True):
            hoped = Theory(new if each is old else each for each in self.theory.suspects)
            is_open = new is not old and cost(self.theory)
            if is_open and self.evidence.effect(self.theory.causes, hoped.causes, command).helps():
                self.theory = hoped

    def _descend(self, action: int) -> None:
        for _ in range(_MOST_MOVES):
            waiting = filterfalse(self._is_given_up, foci(self._judged(action), action))
            waiting = filterfalse(self._is_blocked, waiting)
            if self.deadline.passed or not (focus := next(waiting, None)):
                return
            if not self._improve(focus):
                self.failures[focus] = self.theory.heads
            self._charge(focus, 1)

    def _charge(self, focus: Focus, tries: int) -> None:
        if focus.left_in(self._judged(focus.action)) > _TELLING_ONCE_THINNED * focus.wrong.sum():
            self.effort.vain[focus.kind] += tries

    def _is_given_up(self, focus: Focus) -> bool:
        """Until another mistake is known that it may share."""
        news = (self.theory.heads - self.failures[each] for each in self._tries(focus))
        is_idle = (not any(self._may_share(focus, e) for e in heads) for heads in news)
        is_spent = not self.effort.allows(focus, _VAIN_TO_TRY)
        return is_spent or focus.output in self.effort.hopeless or any(is_idle)

    def _tries(self, focus: Focus) -> list[Focus]:
        """Those that failed on the same wrong cases."""
        tries = (each for each in self.failures if each.output == focus.output)
        return [e for e in tries if np.array_equal(e.wrong, focus.wrong[: len(e.wrong)])]

    def _may_share(self, focus: Focus, head: str) -> bool:
        firsts = (each.first for each in self.theory.suspects if each.first.head == head)
        nodes = (node for each in firsts for node in self.theory.could_change(each, focus.actions))
        return not {*focus.cone.nodes}.isdisjoint(nodes)

    def _misses(self, action: int, suspect: Suspect) -> bool:
        without = self.theory.without(suspect).causes
        return bool(self.evidence.effect(without, self.theory.causes, action).misses.any())

    def _improve(self, focus: Focus) -> bool:
        """The cheap ways first. Asking for better cases counts as progress, twice."""
        theory, judged = self.theory, self._judged(focus.action)
        known: list[Move] = []
        for kind in (moves.refits, moves.swaps):
            known += (best := self._ranked(focus, kind(theory, focus))[:2])
            if self._make(focus, best, is_exacting=True):
                return True
        if self._is_futile(focus):
            return self._make_room(focus, chain(known, moves.quirks(theory, focus)))
        self.tell(focus)
        wrong, asked = judged.seen.cases[focus.wrong], self._asked[focus.output]
        if len(wrong) < _ENOUGH_WRONG and focus.is_of_command and not asked:
            self._asked[focus.output] = 1
            return bool(self.evidence.ask(variations(wrong, _NEAR, self.rng)))
        fresh = chain(moves.quirks(theory, focus), moves.novelties(judged, focus))
        is_made = self._make_room(focus, chain(known, fresh))
        self._charge(focus, _A_SEARCH)
        if is_made:
            return True
        self._searches[focus.action] += focus.is_of_command
        if (
            asked > 1
            or not focus.is_of_command
            or any(e.action == focus.action for e in self.failures)
        ):
            return False
        self._asked[focus.output] = 2
        near = thinned(wrong, sorted(focus.cone.inputs), _NEAR, self.rng)
        return bool(self.evidence.ask(Batch.join([near, variations(wrong, _NEAR // 2, self.rng)])))

    def _make_room(self, focus: Focus, some: Iterable[Move]) -> bool:
        """An edit that only came close may stand in the way of what is true."""
        if self._make(focus, best := self._ranked(focus, some)):
            return True
        cone, theory = {*focus.cone.nodes}, self.theory
        near = (
            e for e in theory.suspects if e.first.edit and not e.origin and e.actions <= COMMANDS
        )
        near = (each for each in near if best and not cone.isdisjoint(theory.nodes(*each.parts)))
        doubtful = [each for each in near if self._misses(focus.action, each)]
        groups = [[each] for each in doubtful] + [doubtful] * (len(doubtful) > 1)
        instead = (e.instead_of(g, focus.actions) for e in best[:_DISPLACING] for g in groups)
        return self._make(focus, self._ranked(focus, instead))

    def _ranked(self, focus: Focus, some: Iterable[Move]) -> list[Move]:
        return moves.ranked(self.evidence, self.theory, focus, list(some))

    def _is_blocked(self, focus: Focus) -> bool:
        """A value that stays wrong inside a command spoils its flags and its FIFOs too, and a
        register that is read wrongly does so in every command."""
        steps = {e.action for e in self.failures if e.register == focus.register} - {focus.action}
        is_stored = any(e.op == "store" for e in focus.cone.nodes) or not focus.is_of_command
        if steps - COMMANDS and (len(steps & COMMANDS) >= _MOST_FAILURES or not is_stored):
            return True
        failed = [e for e in self.failures if e.action == focus.action and e.bits == WHOLE]
        inner = {e for e in focus.cone.nodes if e.op == "named" and e.stage != "decode"}
        if focus.bits == WHOLE:
            vertices = {each.vertex for each in inner}
            return bool(failed and vertices & {0, 1}) and focus.output not in (
                e.output for e in failed
            )
        return any(not inner.isdisjoint(each.cone.nodes) for each in failed)

    def _is_futile(self, focus: Focus) -> bool:
        """A bug that no edit expresses would be searched for in every command that shares it."""
        if focus.is_of_command and (self._tries(focus) or focus.register in MIRRORS):
            return True
        if not self.effort.allows(focus, _VAIN_TO_SEARCH):
            return True
        if any(e.action == ONE_VERTEX.get(focus.action) and e.bits == WHOLE for e in self.failures):
            return True
        alike = [each for each in self.failures if each.family == focus.family]
        here = {each.output for each in alike if each.action == focus.action}
        is_tired = self._searches[focus.action] >= _MOST_FRUITLESS
        return (
            is_tired
            or len(here - {focus.output}) >= _MOST_FAILURES
            or any(
                each.action != focus.action
                and each.bits == focus.bits
                and set() < each.stages <= focus.stages
                and focus.wrong.mean() < 2 * each.wrong.mean()
                for each in alike
            )
        )

    def _make(self, focus: Focus, best: list[Move], is_exacting: bool = False) -> bool:
        """The first move that mends the output wholly; or else the plainest that does nearly as
        much as any. It must do what its sample promised, and no harm elsewhere."""
        now, worth = self.theory.causes, dict[Theory, float]()
        for move in best[:_TRIED]:
            theory = move.made(self.theory)
            effect = self.evidence.effect(now, theory.causes, focus.action)
            mended = 1 - focus.left_in(effect.after) / focus.wrong.sum()
            elsewhere = {e for each in (*move.dropped, move.added) for e in each.tried_in}
            if (
                effect.helps(focus.register)
                and mended > self._telling(focus, move)
                and (effect.is_precise or not is_exacting)
                and self.evidence.is_no_worse(now, theory.causes, elsewhere - {focus.action})
            ):
                worth[theory] = (effect.before.cost - effect.after.cost) * move.discount
                if is_exacting or (mended == 1 and not effect.refutes.any()):
                    worth = {theory: 1}
                    break
        self.theory = max(worth, key=worth.__getitem__, default=self.theory)
        return bool(worth)

    def _telling(self, focus: Focus, move: Move) -> float:
        """Some edit mends a few cases of any bug."""
        if move.is_known or not move.added.first.edit:
            return 0
        if move.added.first.is_odd:
            return _TELLING_IF_ODD
        return _TELLING_ONCE_THINNED if self._asked[focus.output] > 1 else _TELLING

    def _in_sequences(self) -> None:
        """A quirk may hide state, which only a later step shows."""
        for quirk in (e for e in QUIRKS.values() if e.is_in_registers and e.home > COMMANDS):
            theory = Move(Suspect((quirk,))).made(self.theory)
            if self.evidence.effect(self.theory.causes, theory.causes, SEQUENCES).helps():
                self.theory = theory
