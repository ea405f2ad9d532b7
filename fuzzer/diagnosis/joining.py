"""Which suspects are one mistake of an author's, and so one finding: those that one line of code
would make."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.diagnosis.theory import Suspect, Theory
from gtefuzz.models.cases import REGISTER_MASK
from gtefuzz.models.causes import routes
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.edits.edit import Edit
from gtefuzz.models.edits.flags import NO_BIT
from gtefuzz.models.edits.scope import COMMANDS
from gtefuzz.models.graph.nodes import Node
from gtefuzz.models.graph.sites import FAMILIES, STATEMENTS, family_of, shares_code
from gtefuzz.models.lanes import anywhere
from gtefuzz.models.registers import FLAG, FLAG_WRITABLE, NAMES

_CHANCE = 0.1  # of the cases that an edit changes, those in which another bug may undo it
_NARROWEST = 16  # bits that a register has; two slips to a narrower type are likely one
_MOST_IDEAS = 2
_NO_FLAG = "flag", NO_BIT
_SMALL = 0xFF  # no two slips arrive at the same greater number by chance
_COMMON = ("flag", "only", "op", "skipped", "unchecked")  # two such slips may well be unrelated
# A check and the store after it are one statement, and so is the decoding of the word.
_STATEMENTS = {"sum": "mac", "colour": "rgb", "screen": "sxy", "lm": "sf"}


@dataclass(frozen=True, eq=False)
class _Traits:
    suspect: Suspect
    reach: set[int]
    statements: set[tuple[str, str]]
    families: set[str]  # of the registers that it transfers
    loads: set[str]  # and of those that it takes
    flags: int  # those that it changes, if it changes nothing else
    is_idle: bool  # whether it changes nothing on a GTE with no other bug

    @classmethod
    def of(cls, evidence: Evidence, theory: Theory, suspect: Suspect) -> "_Traits":
        nodes = theory.nodes(*suspect.parts)
        reach = {node.action for node in nodes} or suspect.actions
        changed = np.zeros(64, np.uint32)
        for effect in theory.effects(evidence, suspect, most=1).values():
            changed |= np.bitwise_or.reduce(effect.changed, axis=1)
        return cls(
            suspect,
            reach,
            {(node.stage, _statement(node)) for node in nodes},
            {family_of(each & REGISTER_MASK) for each in reach.difference(COMMANDS)},
            {family_of(node.operands[0]) for node in nodes if node.op == "load"},
            0 if changed[:FLAG].any() else int(changed[FLAG]) & FLAG_WRITABLE,
            not suspect.origin and not Theory([suspect]).effects(evidence, suspect, most=1),
        )


def _statement(node: Node) -> str:
    role = node.role.removesuffix("-limit").removesuffix("-fifo").removesuffix("-sum")
    return _STATEMENTS.get(role, role)


def idea(part: Cause) -> object:
    """What it does, wherever that is."""
    kind, _, other = part.head.partition("=")
    if kind in (routes.FALLS_INTO, routes.RUNS_AS) and part.actions.isdisjoint(COMMANDS):
        return kind, NAMES.index(other) - min(part.actions) & REGISTER_MASK
    if not part.edit:
        return part.head
    return part.edit.change.replace("width", "wraps"), part.edit.value


def mistakes(
    evidence: Evidence, theory: Theory, unproven: Sequence[Suspect]
) -> list[list[Suspect]]:
    groups = {each: [each] for each in theory.suspects if each not in unproven}
    traits = {each: _Traits.of(evidence, theory, each) for each in groups}
    for a, b in combinations(traits.values(), 2):
        ours, theirs = groups[a.suspect], groups[b.suspect]
        if a.suspect.origin and b.suspect.origin:
            is_one = a.suspect.origin == b.suspect.origin
        else:
            is_one = _are_alike(a, b) or any(_needs(evidence, theory, *e) for e in ((a, b), (b, a)))
        if is_one and ours is not theirs:
            groups |= dict.fromkeys(joined := ours + theirs, joined)
    distinct = {id(each): each for each in groups.values()}.values()
    alive = (group for group in distinct if len(group) > 1 or not traits[group[0]].is_idle)
    return [each for each in alive if each[0].origin or not _is_patchwork(each)]


def _is_patchwork(suspects: list[Suspect]) -> bool:
    """It fits, but nobody wrote it: many edits to one line, or a quirk that an edit corrects."""
    ideas = {idea(each.first) for each in suspects if each.first.edit}
    quirks = (e.first for e in suspects if e.first.head in QUIRKS and not e.first.is_in_registers)
    return len(ideas) > _MOST_IDEAS * (not any(quirks))


def _are_alike(a: _Traits, b: _Traits) -> bool:
    ours, theirs = a.suspect.first, b.suspect.first
    is_nested, heads = a.reach <= b.reach or b.reach <= a.reach, (ours.head, theirs.head)
    if (a.reach | b.reach).isdisjoint(COMMANDS) and not shares_code(a.reach, b.reach):
        return ours.head == theirs.head and not a.suspect.is_local
    if ours.head == theirs.head and ours.head.startswith(STATEMENTS):
        is_in_transfers = (a.reach | b.reach).isdisjoint(COMMANDS)
        return is_in_transfers or bool(a.statements & b.statements)
    if ours.head == theirs.head or (not ours.edit and idea(ours) == idea(theirs)):
        return True
    if any(each.startswith(routes.MASK) for each in heads):
        return routes.NOTHING in heads and is_nested  # it leads those to no command
    if (a.reach | b.reach).isdisjoint(COMMANDS) and QUIRKS.keys().isdisjoint(heads):
        kinds = {each.rpartition(":")[2].partition("=")[0] for each in heads}
        is_kin = a.families <= b.families or b.families <= a.families
        # Two indexes that are out by different steps are two slips, unless they make a swap.
        steps = {each.partition("-by=")[2].lstrip("-") for each in heads}
        is_one_kind = len(kinds) == len(steps) == 1
        if is_kin and (a.reach & b.reach or is_one_kind):
            return True
        if "skipped" in kinds and kinds & {routes.FALLS_INTO, routes.RUNS_AS}:
            # A wrong `case` label gives a register the code that its neighbour lacks.
            return any(abs(one - other) == 1 for one, other in product(a.reach, b.reach))
    if not (ours.edit and theirs.edit):
        return False
    if idea(ours) == idea(theirs) and _is_one_helper(ours.edit, theirs.edit, is_nested):
        return True
    if ours.edit.value == theirs.edit.value and abs(ours.edit.value) > _SMALL and a.reach & b.reach:
        return True
    if {ours.scope.mode, theirs.scope.mode} == {(("sf", 0),), (("sf", 1),)} and is_nested:
        return bool(a.statements & b.statements)  # one rule for each is one rule that takes sf
    if is_nested and _is_one_series(ours.edit, theirs.edit):
        return True
    changes, rows = {ours.edit.change, theirs.edit.change}, {ours.scope.rows, theirs.scope.rows}
    is_one_row = len(rows - {frozenset()}) < 2 or len(changes) == 1 or "from-row" in changes
    is_one_kind = bool(a.flags) == bool(b.flags) or "skipped" in changes
    is_one_line = a.statements == b.statements and is_one_row and is_one_kind
    # A loop that misses a row misses all that is in it.
    if len(rows) == 1 and ours.scope.rows and {ours.edit.site, theirs.edit.site} & {*STATEMENTS}:
        is_one_line |= "skipped" in changes and _NO_FLAG in (idea(ours), idea(theirs))
    return a.reach == b.reach and (is_one_line or (a.flags == b.flags and a.flags.bit_count() == 1))


def _is_one_series(ours: Edit, theirs: Edit) -> bool:
    """Such as FLAG bit 24 + row, which is a number of its own in each row."""
    rows = [*ours.scope.rows, *theirs.scope.rows]
    is_alike = ours[:2] == theirs[:2] and len(ours.scope.rows) == len(theirs.scope.rows) == 1
    return is_alike and abs(ours.value - theirs.value) == abs(rows[0] - rows[1]) > 0


def _is_one_helper(ours: Edit, theirs: Edit, is_nested: bool) -> bool:
    """Whether the same change at both sites is likelier one line than two."""
    roles, _, operations = map(
        set, zip(*(e.site.partition(".") for e in (ours, theirs)), strict=True)
    )
    if ours.change.endswith("-unchecked"):
        return not {"limiter", "check"}.isdisjoint(roles) or is_nested
    if not FAMILIES.isdisjoint(roles) or (
        is_nested and len(operations - {""}) == len(operations) == 1
    ):
        return True
    if ours.change in _COMMON or (ours.change == "is" and abs(ours.value) <= _SMALL):
        return len(roles) == 1 and ours.scope == theirs.scope
    if ours.change in ("wraps", "width"):
        return len(roles) == 1 or abs(ours.value) < _NARROWEST
    return len(roles) == 1 or (is_nested and ours.change != "is")


def _needs(evidence: Evidence, theory: Theory, own: _Traits, other: _Traits) -> bool:
    """Whether it does nothing, or spoils values, unless the other is there too."""
    suspect, tried = own.suspect, own.suspect.tried_in
    if own.is_idle:
        return not theory.without(other.suspect).effects(evidence, suspect, most=1)
    if not other.families & (own.families | own.loads):
        tried &= other.reach & COMMANDS
    actions = [each for each in evidence.actions if each in tried][:2]
    without, changed, spoilt = theory.without(suspect, other.suspect).causes, 0, 0
    for effect in (evidence.effect(without, without | suspect.names, each) for each in actions):
        changed += int(effect.matters.sum())
        # A flag is undone by chance far more often than a value is.
        is_sound, values = ~anywhere(effect.before.wrong), anywhere(effect.changed[:FLAG])
        spoilt += (is_sound * np.where(values, 1, effect.matters / 4)).sum()
    return spoilt > _CHANCE * changed
