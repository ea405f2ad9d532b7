"""The moves that lead from one theory to the next, and which of them gain the most."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, groupby

import numpy as np

from gtefuzz.fuzzer.diagnosis import routes
from gtefuzz.fuzzer.diagnosis.candidates import WIDE_SITES, aliases
from gtefuzz.fuzzer.diagnosis.cells import SPOILING, Judged, weight
from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.diagnosis.focus import Focus
from gtefuzz.fuzzer.diagnosis.screen import Screen
from gtefuzz.fuzzer.diagnosis.search import sample, search
from gtefuzz.fuzzer.diagnosis.theory import Suspect, Theory
from gtefuzz.models.cases import KIND_MASK, READ, REGISTER_MASK, WRITE
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.edits.scope import COMMANDS, Scope
from gtefuzz.models.graph.sites import FAMILIES, STATEMENTS, family_of, shares_code
from gtefuzz.models.lanes import Rows

_ROUNDS = ((32, 32), (256, 384))  # wrong cases and right ones
_KEPT, _MOST_RIVALS = 48, 24  # moves that go on to the next round; forms that a suspect keeps
_WIDER = [{axis: getattr(Scope(), axis)} for axis in ("rows", "columns", "vertices", "mode")]
_NARROWER = [{"mode": ((name, value),)} for name in ("sf", "lm") for value in (0, 1)]
_TRIED_ALIKE = 4  # of those that gain the same here, since some may do harm elsewhere
_A_LETTER = 0.995  # so the rarest kind of change must gain a third more than the plainest
_FAVOUR = 1.1  # for a mistake that is known already, and against one that few would make


@dataclass(frozen=True, eq=False)
class Move:
    added: Suspect
    dropped: tuple[Suspect, ...] = ()
    is_known: bool = False  # whether it only moves a suspect, or spells it otherwise
    rests: tuple[Suspect, ...] = ()  # what stays, in other steps, of those that it drops

    def made(self, theory: Theory) -> Theory:
        return Theory((*theory.without(*self.dropped).suspects, *self.rests, self.added))

    def instead_of(self, others: Sequence[Suspect], here: frozenset[int]) -> "Move":
        others = [each for each in others if each not in self.dropped]
        rests = tuple(each.placed(here, None) for each in others)
        return replace(self, dropped=(*self.dropped, *others), rests=rests)

    @cached_property
    def plainness(self) -> tuple[object, ...]:
        """Of equals, the first is the one that an author would sooner have written."""
        if not self.added.parts:
            return (-1,)
        part = self.added.parts[-1]
        site, _, value, _ = part.edit or ("", "", 0, None)
        return part.length, abs(value), site in WIDE_SITES, len(site), part.name

    @property
    def discount(self) -> float:
        """For a move that only mends a part, and so proves less."""
        return _FAVOUR if self.is_known else float(_A_LETTER**self.added.first.length)

    @property
    def favour(self) -> float:
        doubts = sum(len(each.scope.mode) + each.is_odd for each in self.added.parts[:1])
        return _FAVOUR if self.is_known else float(_FAVOUR**-doubts)


def refits(theory: Theory, focus: Focus) -> Iterator[Move]:
    """Each suspect in other stages of this step, or in none, or in other rows or modes."""
    for each in theory.suspects:
        forms = [*_placings(theory, focus, each, is_thorough=True)]
        if focus.actions & each.actions:
            forms.append(each.placed(focus.actions, None))
            scopes = _WIDER + _NARROWER * (each.actions <= COMMANDS and bool(each.first.edit))
            forms += (replace(each, parts=tuple(e.within(**s) for e in each.parts)) for s in scopes)
        yield from (Move(e, (each,), is_known=True) for e in forms if e.names != each.names)


def swaps(theory: Theory, focus: Focus) -> Iterator[Move]:
    """Each suspect in the form of a rival. This step may tell them apart."""
    registers = {focus.register, *focus.cone.inputs}
    for each in theory.suspects:
        own = {action & REGISTER_MASK for action in each.actions - COMMANDS}
        is_near = bool(focus.actions & each.actions or own & registers)
        is_kin = is_near or focus.is_of_command or family_of(focus.register) in map(family_of, own)
        is_indexed = shares_code([focus.register], own) or not own
        # A rival that happens to fit another register too is no reason to call two bugs one.
        forms = [
            e
            for e in each.as_rivals
            if (is_kin or (is_indexed and "-by=" in e.first.head)) and not e.first.is_odd
        ]
        if own and focus.is_of_command:  # which only tells a wrong write from a wrong read
            sides = {_side(theory, e): e for e in (*reversed(forms), each)}
            forms = [e for e in sides.values() if e is not each]
        for form in forms:
            placings = [*_placings(theory, focus, form, is_thorough=False)]
            placings += [form.placed(focus.actions, None)] * is_near
            yield from (Move(e, (each,), is_known=True) for e in placings if e.parts)


def _side(theory: Theory, suspect: Suspect) -> tuple[object, ...]:
    kinds = {node.action & KIND_MASK for node in theory.nodes(suspect.first)}
    return WRITE in kinds, not kinds and suspect.first.head, _role(suspect.first) in FAMILIES


def _role(part: Cause) -> str:
    return part.head.partition(":")[0].partition(".")[0]


def _placings(
    theory: Theory, focus: Focus, suspect: Suspect, is_thorough: bool
) -> Iterator[Suspect]:
    first, here = suspect.first, focus.actions
    # Commands and transfers share only the types of registers, and FLAG's last bit.
    is_shared = _role(first) in (*FAMILIES, "bit31") and not first.scope.mode
    if first.is_in_registers or not (
        is_shared or (first.actions <= COMMANDS) == focus.is_of_command
    ):
        return
    is_apart = not (focus.is_of_command or is_shared or shares_code(here, suspect.actions))
    if is_apart and suspect.is_local:
        return
    nodes = theory.could_change(first, here)
    is_felt = here & suspect.actions or not {*focus.cone.nodes}.isdisjoint(nodes)
    if (nodes and is_felt) or (first.override and here <= first.home):
        if _role(first) in STATEMENTS:  # which mean other code in each stage
            yield suspect.placed(here, first.scope.stages)
            return
        yield suspect.placed(here)
        stages = sorted({node.stage for node in nodes})
        for size in range(1, len(stages) if is_thorough else min(2, len(stages))):
            yield from (suspect.placed(here, each) for each in combinations(stages, size))


def quirks(theory: Theory, focus: Focus) -> Iterator[Move]:
    """In the place of any that they cannot be combined with. A wrong write that the read undoes
    shows only in a command."""
    registers = {focus.register, *focus.cone.inputs}
    for quirk in (each for each in QUIRKS.values() if each.head not in theory.heads):
        if any(each.scope.actions for each in quirk.whole_edits):
            continue  # it is another mistake in each command, and only names them all
        forms = [Suspect((quirk,))]
        if not quirk.is_in_registers:
            found = Suspect((quirk.within(actions=focus.actions),))
            forms = [*_placings(theory, focus, found, is_thorough=False)]
        elif not quirk.home & focus.actions - COMMANDS:
            forms *= any({WRITE | each, READ | each} <= quirk.home for each in registers)
        for form in forms:
            rivals = (e for e in theory.suspects if e.first.replaces & quirk.replaces)
            yield Move(form, tuple(each for each in rivals if each.actions & form.actions))


def novelties(judged: Judged, focus: Focus) -> Iterator[Move]:
    found = [Cause.of(each) for each in search(judged.seen, focus)]
    found += [each.within(mode=()) for each in found if each.scope.mode]
    found = [each.within(actions=focus.actions) for each in found]
    if focus.action & KIND_MASK == WRITE:
        found += routes.of_write(judged, focus.action)
    return (Move(Suspect((each,))) for each in found)


def ranked(evidence: Evidence, theory: Theory, focus: Focus, moves: Sequence[Move]) -> list[Move]:
    """The best first. Of new ones that gain alike, the plainest has the others as its rivals."""
    seen, scored = evidence.under(theory.causes, focus.action).seen, []
    for sizes in _ROUNDS[len(moves) <= _KEPT :]:
        gains = _gains(evidence, theory, focus, sample(seen, focus, *sizes), moves) if moves else []
        scored = [(gain * e.favour, e) for gain, e in zip(gains, moves, strict=True) if gain > 0]
        scored = sorted(scored, key=lambda each: (-each[0], each[1].plainness))[:_KEPT]
        moves = [move for _, move in scored]
    best, named = [], [e.added.first for e in moves if _is_new_quirk(e)]
    for _, equals in groupby(scored, key=lambda each: (each[0], each[1].is_known)):
        tied = [move for _, move in equals]
        best += (
            tied[:2] if tied[0].is_known or tied[0].rests else _with_rivals(focus, tied, named[:2])
        )
    return best


def _gains(
    evidence: Evidence, theory: Theory, focus: Focus, cases: Rows, moves: Sequence[Move]
) -> list[int]:
    now = evidence.under(theory.causes, focus.action)
    screen, changes = Screen(now.seen[cases], focus), {}

    def bearing(*suspects: Suspect) -> dict[str, Cause]:
        parts = (part for each in suspects for part in each.parts)
        return {e.name: e for e in parts if focus.action in e.actions or e.actions - COMMANDS}

    for move in moves:
        old, new = bearing(*move.dropped), bearing(move.added, *move.rests)
        change = [old[e] for e in old if e not in new], [new[e] for e in new if e not in old]
        if screen.can_try([*change[0], *change[1]]):
            changes[move] = change
    gains = dict(zip(changes, screen.of_moves([*changes.values()]).sum(axis=0), strict=True))
    for move in (each for each in moves if each not in gains):
        after = evidence.under(move.made(theory).causes, focus.action).wrong[:, cases]
        before, own = now.wrong[:, cases], np.arange(64)[:, np.newaxis] == focus.register
        gains[move] = (
            weight(before) - weight(after) - (SPOILING - 1) * weight((after & ~before) * own)
        )
    return [int(gains[each]) for each in moves]


def _is_new_quirk(move: Move) -> bool:
    return not (move.is_known or move.dropped) and move.added.first.head in QUIRKS


def _with_rivals(focus: Focus, tied: Sequence[Move], quirks: Sequence[Cause]) -> list[Move]:
    """An edit has a form for each name of its nodes, since those differ in other steps. A quirk
    that gains less may fit as well, once another bug is known."""
    forms = {each.added.first.name: each for each in tied}
    for edit in filter(None, (each.added.first.edit for each in tied[:_MOST_RIVALS])):
        for alias in aliases(focus.cone.tapes, edit):
            part = Cause.of(alias).within(actions=focus.actions)
            forms.setdefault(part.name, Move(Suspect((part,))))
    moves = sorted(forms.values(), key=lambda each: each.plainness)
    # Each site gets its turn, lest the many forms of one crowd out the other side of a transfer.
    parts = [each.added.first for each in moves if not each.dropped]
    turns = {e: sum(_role(e) == _role(other) for other in parts[:at]) for at, e in enumerate(parts)}
    parts = sorted(parts, key=turns.__getitem__)[:_MOST_RIVALS]
    parts += (each for each in quirks if each not in parts)
    return [
        replace(e, added=Suspect(e.added.parts, tuple(p for p in parts if p is not e.added.first)))
        for e in moves[:_TRIED_ALIKE]
    ]
