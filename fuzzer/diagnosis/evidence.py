"""What the target answered to cases of one step, by action, and how well some causes fit that."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from cachetools import LRUCache

from gtefuzz.fuzzer.diagnosis import cells
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, REGISTER_MASK, WRITE
from gtefuzz.models.causes import Causes, actions_of, parts_of, routes_of
from gtefuzz.models.commands import DEFINED
from gtefuzz.models.edits.decoding import Route, destination_of
from gtefuzz.models.execution import groups
from gtefuzz.models.graph.sites import family_of
from gtefuzz.models.lanes import Mask, Words, anywhere
from gtefuzz.models.registers import FLAG
from gtefuzz.models.ways import VIA_MASK

Ask = Callable[[Batch], Comparison]
_REMEMBERED = 1024
_RARELY = 0.02
_FAMILIES = np.array([family_of(register) for register in range(64)])
# Two bugs may meet in a case, and may cancel in a flag, so a true cause can seem a little wrong.
_SPOILT_SHARE = _MISSED_SHARE = 0.1


@dataclass(frozen=True)
class Effect:
    """What adding a cause does to the cells of some cases."""

    changed: Words
    wrong_before: Words
    wrong_after: Words

    @cached_property
    def matters(self) -> Mask:
        return anywhere(self.changed)

    @cached_property
    def mended(self) -> int:
        return int(cells.count(self.wrong_before & ~self.wrong_after).sum())

    @cached_property
    def spoilt(self) -> int:
        return int(cells.count(self.wrong_after & ~self.wrong_before).sum())

    @property
    def gain(self) -> int:
        return self.mended - 2 * self.spoilt

    @property
    def helps(self) -> bool:
        return self.spoilt < _SPOILT_SHARE * self.mended

    @property
    def ends(self) -> bool:
        """Whether nothing is left to explain."""
        return not self.wrong_after.any()

    @property
    def fits(self) -> bool:
        """Whether the target nearly always does just what the cause says."""
        return self.helps and bool(self.misses.sum() <= _MISSED_SHARE * self.matters.sum())

    @property
    def misses(self) -> Mask:
        """The cases where the target does not do what the cause says."""
        return anywhere(self.changed & self.wrong_after)

    @property
    def refutes(self) -> Mask:
        """Those where it does just what it would without the cause."""
        return self.matters & ~anywhere(self.changed & self.wrong_before)

    @property
    def leftovers(self) -> Mask:
        """The cases that are still wrong in a flag or a family that the cause can change."""
        changed = np.bitwise_or.reduce(self.changed, axis=1)
        reach = np.where(np.isin(_FAMILIES, _FAMILIES[changed != 0]), ~np.uint32(0), np.uint32(0))
        reach[FLAG] = changed[FLAG]
        return anywhere(self.wrong_after & reach[:, np.newaxis])


def is_complete(effects: Sequence[Effect], has_unnamed_bug: bool) -> bool:
    """Whether a cause leaves nothing wrong in the cells that it changes, in one action at least.

    Where a baseline accepts a bug that has no cause, what is left may well be that one's.
    """
    if any(each.matters.any() and not each.leftovers.any() for each in effects):
        return True
    matters = sum(int(each.matters.sum()) for each in effects)
    left = sum(int((each.misses if has_unnamed_bug else each.leftovers).sum()) for each in effects)
    return left < _RARELY * matters


def effect_between(before: Comparison, after: Comparison) -> Effect:
    differing = before.expected.registers ^ after.expected.registers
    differing[~before.compared] = 0
    return Effect(cells.cells(differing), cells.wrong_cells(before), cells.wrong_cells(after))


class Evidence:
    """NOTHING is the action of writing all registers and reading them back."""

    def __init__(self, seen: Comparison, ask: Ask) -> None:
        self._ask, self.all = ask, seen[:0]
        self._by_action: dict[int, Comparison] = {}
        self._known = LRUCache[tuple[int, Causes], Comparison](_REMEMBERED)
        self._all_under: dict[Causes, Comparison] = {}
        self._compared = seen.compared
        self.add(seen)

    def set_aside(self, registers: Mask) -> None:
        """After a step these are no longer compared, since they are wrong even without one."""
        self._compared = self.all.compared & ~registers
        self._known.clear()

    @property
    def actions(self) -> list[int]:
        return sorted(self._by_action)

    def add(self, seen: Comparison) -> None:
        self.all += seen
        self._all_under = {causes: known + seen for causes, known in self._all_under.items()}
        steps = seen.cases.padded(max(1, seen.cases.depth))
        single = np.flatnonzero((steps.lengths() <= 1) & (steps.ops[0] & VIA_MASK == 0))
        for action, cases in groups(steps.actions()[0, single]):
            is_command = action & KIND_MASK == COMMAND and action & REGISTER_MASK in DEFINED
            if is_command or action & KIND_MASK in (WRITE, NOTHING):
                more = seen[single[cases]].with_depth(1)
                known = self._by_action.get(action)
                self._by_action[action] = known + more if known else more
                for key in [key for key in self._known if key[0] == action]:
                    del self._known[key]

    def ask(self, cases: Batch) -> Comparison:
        self.add(seen := self._ask(cases))
        return seen

    def all_under(self, causes: Causes) -> Comparison:
        seen = self._all_under.pop(causes, None) or self.all.under(causes)
        self._all_under = dict([*self._all_under.items(), (causes, seen)][-2:])
        return seen

    def under(self, causes: Causes, action: int) -> Comparison:
        key = action, bearing_on(causes, action)
        if not (seen := self._known.pop(key, None)):
            seen = self._by_action.get(action, self.all[:0].with_depth(1)).under(key[1])
            seen = replace(seen, compared=self._compared) if action else seen
        self._known[key] = seen
        return seen

    def cost(self, causes: Causes, actions: Iterable[int]) -> int:
        return sum(cells.cost(self.under(causes, each)) for each in actions)

    def effect(self, before: Causes, after: Causes, action: int) -> Effect:
        return effect_between(self.under(before, action), self.under(after, action))


def bearing_on(causes: Causes, action: int) -> Causes:
    """Without those that only edit other commands, so that answers can be used again."""
    if action & KIND_MASK == COMMAND and (routes := routes_of(causes)):
        action = COMMAND | (destination_of(routes, action & REGISTER_MASK) or 0)

    def bears(cause: str) -> bool:
        parts = parts_of(cause)
        if any(isinstance(each, Route) for each in parts):
            return True
        scopes = map(actions_of, parts)
        return any(not s or any(a == action or a & KIND_MASK != COMMAND for a in s) for s in scopes)

    return frozenset(filter(bears, causes))
