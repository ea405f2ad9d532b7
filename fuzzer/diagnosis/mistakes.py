"""Which parts of a diagnosis are one mistake of an author's, and so one finding."""

from collections.abc import Collection, Iterable
from itertools import combinations

import numpy as np

from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, REGISTER_MASK, WRITE
from gtefuzz.models.causes import Causes, Part, reach_of, tape_of
from gtefuzz.models.edits import decoding
from gtefuzz.models.edits.decoding import Route
from gtefuzz.models.edits.edit import COMMANDS, Edit
from gtefuzz.models.edits.flags import NO_BIT
from gtefuzz.models.edits.scoped_quirk import ScopedQuirk
from gtefuzz.models.graph.sites import FAMILIES, family_of
from gtefuzz.models.lanes import anywhere
from gtefuzz.models.registers import FLAG, STORED

_NARROWEST = 16  # bits that a register has; two slips to a narrower type are likely one
_CHANCE = 0.1  # of the cases that an edit changes, those in which another bug may undo it


def tried_in(causes: Causes, part: Part) -> list[int]:
    """The actions whose cases show a part."""
    if isinstance(part, Route):
        return sorted(part.actions) or [COMMAND | each for each in part.commands]
    if isinstance(part, ScopedQuirk):
        return sorted(part.actions or (NOTHING, *COMMANDS))

    reach = reach_of(causes, part)
    steps = {action for action in reach if action & KIND_MASK != READ}
    is_loaded = any(each & KIND_MASK == WRITE and each & REGISTER_MASK in STORED for each in steps)
    return sorted(steps | {NOTHING} if is_loaded or steps != reach else steps)


class Mistakes:
    def __init__(self, evidence: Evidence, causes: Causes, parts: Collection[Part]) -> None:
        self._evidence, self._causes, self._parts = evidence, causes, parts

    def _actions(self, parts: Iterable[Part]) -> set[int]:
        return {action for part in parts for action in tried_in(self._causes, part)}

    def grouped(self) -> list[set[Part]]:
        mistakes = {part: {part} for part in self._parts}
        for first, second in combinations(sorted(self._parts, key=str), 2):
            if mistakes[first] is not mistakes[second] and self._are_one(first, second):
                joined = mistakes[first] | mistakes[second]
                mistakes |= dict.fromkeys(joined, joined)
        return list({id(each): each for each in mistakes.values()}.values())

    def _are_one(self, first: Part, second: Part) -> bool:
        if isinstance(first, Route) and isinstance(second, Route):
            in_writes = first.is_of_writes and second.is_of_writes
            return in_writes or _is_lost_to(first, second) or _is_lost_to(second, first)
        ours, theirs = sorted(map(self._registers, (first, second)), key=len)
        if ours and (
            ours <= theirs or _is_mislabelled(first, second) or _is_mislabelled(second, first)
        ):
            return True
        if self._is_one_type(first, second) or self._is_one_type(second, first):
            return True
        if not (isinstance(first, Edit) and isinstance(second, Edit)):
            return False
        reach, other = (reach_of(self._causes, each) for each in (first, second))
        if (reach | other).isdisjoint(COMMANDS) and _families(reach) == _families(other):
            return True
        if (first.change, first.value) == (second.change, second.value) and _kin(first, second):
            return True
        if reach == other and _are_side_by_side(first, second):
            return True
        if self._formulas(first) == self._formulas(second) != set():
            return True
        shared = self._actions([first]) & self._actions([second])
        alike = len({(each.site, each.change.removesuffix("-by")) for each in (first, second)}) == 1
        if alike and (NOTHING in shared or shared in map(self._actions, ([first], [second]))):
            return True
        if not shared and NOTHING not in self._actions([first, second]):
            return False
        return self._needs(first, second) or self._needs(second, first)

    def _is_one_type(self, transfer: Part, edit: Part) -> bool:
        """Whether a register reads back wrongly, and commands take it as another type."""
        if not isinstance(edit, Edit) or edit.change != "wraps":
            return False
        effect = self._evidence.effect(self._causes - {str(transfer)}, self._causes, NOTHING)
        misread = np.flatnonzero(anywhere(effect.changed.T))
        actions = reach_of(self._causes, edit).intersection(COMMANDS)
        nodes = (node for action in actions for node in tape_of(self._causes, action))
        is_same_width = isinstance(transfer, Edit) and abs(transfer.value) == abs(edit.value)
        is_narrow = is_same_width and abs(edit.value) < _NARROWEST
        loads = (each for each in nodes if each.op == "load" and (is_narrow or edit.touches(each)))
        return any(node.operands[0] in misread for node in loads)

    def _registers(self, part: Part) -> set[int]:
        """Those whose writes go astray, if that is all that it changes."""
        if isinstance(part, Route):
            return (
                {part.value, *(e & REGISTER_MASK for e in part.actions)}
                if part.is_of_writes
                else set()
            )
        reach = reach_of(self._causes, part) if isinstance(part, Edit) else {COMMAND}
        is_of_writes = all(each & KIND_MASK == WRITE for each in reach)
        return {each & REGISTER_MASK for each in reach} if is_of_writes else set()

    def _formulas(self, edit: Edit) -> set[object]:
        """Those that it changes a value in. Each is a line of an emulator."""
        causes = self._causes
        nodes = (node for action in reach_of(causes, edit) for node in tape_of(causes, action))
        values = (node for node in nodes if node.op not in ("flag", "limit"))
        return {(node.action, node.stage, node.role) for node in filter(edit.touches, values)}

    def _needs(self, edit: Edit, other: Edit) -> bool:
        """Whether it does nothing, or spoils values, unless the other is made too."""
        without, both = self._causes - {str(edit), str(other)}, self._causes
        shared = self._actions([edit]) & self._actions([other]) or self._actions([edit])
        changed = spoilt = together = 0
        for action in sorted(shared & {*self._evidence.actions})[:3]:
            effect = self._evidence.effect(without, without | {str(edit)}, action)
            changed += int(effect.matters.sum())
            spoilt += int((anywhere(effect.changed[:FLAG]) & ~anywhere(effect.wrong_before)).sum())
            together += int(self._evidence.effect(both - {str(edit)}, both, action).matters.sum())
        return bool(together) and (not changed or spoilt > _CHANCE * changed)


def _families(transfers: Iterable[int]) -> set[tuple[int, str]]:
    return {(each & KIND_MASK, family_of(each & REGISTER_MASK)) for each in transfers}


def _are_side_by_side(first: Edit, second: Edit) -> bool:
    """Of two in the same commands: whether one line, or one dropped call, may hold both."""
    ours, theirs = (each.site.partition(".")[0] for each in (first, second))
    changes = {first.change, second.change}
    if changes == {"to", "from-row"} or (changes == {"low-flag", "high-flag"} and ours == theirs):
        return True
    if first.scope.row is not None or second.scope.row is not None:
        return first.scope.row == second.scope.row
    if {(e.change, e.value) for e in (first, second)} == {("skipped", 0), ("flag", NO_BIT)}:
        return ours.removesuffix("-limit") == theirs.removesuffix("-limit")
    is_one_value = ours.removesuffix("-fifo") == theirs.removesuffix("-fifo")
    return (
        is_one_value
        and "flag" not in first.change + second.change
        and first.scope.mode == second.scope.mode
    )


def _kin(first: Edit, second: Edit) -> bool:
    """Whether the same change at both sites is likelier one line than two."""
    roles = {edit.site.partition(".")[0] for edit in (first, second)}
    change, size = first.change, abs(first.value)
    if first.site == second.site or not FAMILIES.isdisjoint(roles):
        return True
    if change in ("flag", "only", "op", "skipped") or (change == "is" and size <= 0xFF):
        return len(roles) == 1 and first.scope == second.scope
    if change == "is" or (change == "wraps" and size >= _NARROWEST):
        return len(roles) == 1
    return True


def _is_mislabelled(route: Part, edit: Part) -> bool:
    """Of two in writes: a wrong `case` label gives one register the code that another lacks."""
    return isinstance(route, Route) and isinstance(edit, Edit) and edit.change == "skipped"


def _is_lost_to(route: Route, mask: Route) -> bool:
    """A number that the mask leaves undefined does whatever the target does with those."""
    is_idle = mask.kind == decoding.MASK and route.kind == decoding.NOTHING
    return is_idle and {*route.commands} <= {*mask.commands}
