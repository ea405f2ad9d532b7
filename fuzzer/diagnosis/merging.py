"""Turn the edits of single commands into causes: one for each mistake that an author made."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import combinations, permutations, product

from gtefuzz.fuzzer.diagnosis.candidates import Idea, idea_of
from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, REGISTER_MASK, WRITE
from gtefuzz.models.causes import Causes, Part, actions_of, cause_of, quirks_of, reach_of, tape_of
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.edits import decoding
from gtefuzz.models.edits.decoding import Route
from gtefuzz.models.edits.edit import COMMANDS, Edit, Scope
from gtefuzz.models.edits.scoped_quirk import ScopedQuirk
from gtefuzz.models.graph.sites import FAMILIES
from gtefuzz.models.lanes import anywhere
from gtefuzz.models.quirks import clashes
from gtefuzz.models.registers import FLAG, STORED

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


class Merging:
    def __init__(self, evidence: Evidence, settled: Causes, parts: Iterable[Part]) -> None:
        self._evidence, self._settled, self._parts = evidence, settled, set(parts)

    def causes(self) -> Causes:
        # A quirk that no single step shows was tested on sequences.
        for part in sorted((each for each in self._parts if actions_of(each)), key=str):
            self._replace({part}, set())
        self._merge_routes()
        for first, second in permutations(self._edits(), 2):
            self._unify(first, second)
        for edits in self._edits().values():
            self._widen(edits)
        self._merge_quirks()
        return frozenset(map(cause_of, self._by_mistake()))

    def _edits(self) -> dict[Idea, set[Edit]]:
        alike: dict[Idea, set[Edit]] = defaultdict(set)
        for edit in (each for each in self._parts if isinstance(each, Edit)):
            alike[idea_of(edit)].add(edit)
        return dict(sorted(alike.items()))

    def _unify(self, first: Idea, second: Idea) -> None:
        """What was chosen in a simple command may only have been one of several that fit there."""
        edits, (site, change, value) = self._edits(), second
        is_near = first[0].partition(".")[0] == site.partition(".")[0] or first[1:] == second[1:]
        if is_near and first in edits and second in edits:
            self._replace(edits[first], {Edit(site, change, value, e.scope) for e in edits[first]})

    def _widen(self, edits: set[Edit]) -> None:
        """A quirk may be no more than this same mistake, as some commands show it."""
        forms = list(_wider_forms(edits))
        for quirk in self._quirks():
            reaches = self._actions(quirk) <= self._actions(forms[0])
            if reaches and self._replace(edits | quirk, forms[0]):
                return
        any(self._replace(edits, wider) for wider in forms)

    def _quirks(self) -> list[set[ScopedQuirk]]:
        alike: dict[str, set[ScopedQuirk]] = defaultdict(set)
        for each in self._parts:
            if isinstance(each, ScopedQuirk) and each.actions:
                alike[each.name].add(each)
        return [some for _, some in sorted(alike.items())]

    def _merge_quirks(self) -> None:
        for some in self._quirks():
            name = min(each.name for each in some)
            is_free = not clashes(name, quirks_of(self._with(self._parts), None))
            if not (is_free and self._replace(some, {ScopedQuirk(name)})):
                actions = frozenset(self._actions(some))
                self._parts = self._parts - some | {ScopedQuirk(name, actions)}

    def _with(self, parts: Iterable[Part]) -> Causes:
        return self._settled | {*map(str, parts)}

    def _actions(self, parts: Iterable[Part]) -> set[int]:
        return {action for part in parts for action in tried_in(self._with(self._parts), part)}

    def _replace(self, old: Collection[Part], new: Collection[Part]) -> bool:
        """If no edit then speaks for a command that the run left out, and none fits worse."""
        now, then = self._with(self._parts), self._with(self._parts - {*old} | {*new})
        actions = sorted(self._actions([*old, *new]))
        spoken_for = self._actions(each for each in new if not isinstance(each, ScopedQuirk))
        untried = spoken_for - {*self._evidence.actions, *self._actions(old)}
        if any(each & KIND_MASK == COMMAND for each in untried):
            return False
        # Few cases of a transfer have the values that tell, so no mismatch there proves little.
        if self._actions(old) <= {*COMMANDS} and not spoken_for <= {*COMMANDS}:
            return False
        for action in (each for each in actions if each in self._evidence.actions):
            if self._evidence.cost(then, [action]) > self._evidence.cost(now, [action]):
                return False
        self._parts = self._parts - {*old} | {*new}
        return True

    def _merge_routes(self) -> None:
        routes = {each for each in self._parts if isinstance(each, Route)}
        routed = {action for route in routes for action in route.actions}
        moved = {a for route in routes if route.kind == decoding.RUNS_AS for a in route.actions}
        for mask in (Route(decoding.MASK, NUMBER_MASK ^ 1 << bit) for bit in range(6)):
            lost = {COMMAND | each for each in mask.commands}
            if len(lost & routed) > len(lost) / 2 and (lost & moved or lost == routed):
                for route in sorted((each for each in routes if each.actions <= lost), key=str):
                    self._replace({route}, {mask})
        alike: dict[tuple[str, int, bool], set[Route]] = defaultdict(set)
        for route in (each for each in self._parts if isinstance(each, Route)):
            alike[route.kind, route.value, route.is_of_writes].add(route)
        for (kind, value, _), some in alike.items():
            actions = frozenset(action for route in some for action in route.actions)
            self._parts = self._parts - some | {Route(kind, value, actions)}

    def _by_mistake(self) -> list[set[Part]]:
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
        if ours and ours <= theirs:
            return True
        if not (isinstance(first, Edit) and isinstance(second, Edit)):
            return False
        reach, other = (reach_of(self._with(self._parts), each) for each in (first, second))
        if reach == other and reach.isdisjoint(COMMANDS):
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

    def _registers(self, part: Part) -> set[int]:
        """Those whose writes go astray, if that is all that it changes."""
        if isinstance(part, Route):
            return (
                {part.value, *(e & REGISTER_MASK for e in part.actions)}
                if part.is_of_writes
                else set()
            )
        reach = reach_of(self._with(self._parts), part) if isinstance(part, Edit) else {COMMAND}
        is_of_writes = all(each & KIND_MASK == WRITE for each in reach)
        return {each & REGISTER_MASK for each in reach} if is_of_writes else set()

    def _formulas(self, edit: Edit) -> set[object]:
        """Those that it changes a value in. Each is a line of an emulator."""
        causes = self._with(self._parts)
        nodes = (node for action in reach_of(causes, edit) for node in tape_of(causes, action))
        values = (node for node in nodes if node.op not in ("flag", "limit"))
        return {(node.action, node.stage, node.role) for node in filter(edit.touches, values)}

    def _needs(self, edit: Edit, other: Edit) -> bool:
        """Whether it does nothing, or spoils values, unless the other is made too."""
        without, both = self._with(self._parts - {edit, other}), self._with(self._parts)
        shared = self._actions([edit]) & self._actions([other]) or self._actions([edit])
        changed = spoilt = together = 0
        for action in sorted(shared & {*self._evidence.actions})[:3]:
            effect = self._evidence.effect(without, without | {str(edit)}, action)
            changed += int(effect.matters.sum())
            spoilt += int((anywhere(effect.changed[:FLAG]) & ~anywhere(effect.wrong_before)).sum())
            together += int(self._evidence.effect(both - {str(edit)}, both, action).matters.sum())
        return bool(together) and (not changed or spoilt > _CHANCE * changed)


def _wider_forms(edits: Collection[Edit]) -> Iterator[set[Edit]]:
    """The same change in ever longer words. The last form means just what the edits do."""
    first = min(edits, key=str)
    scopes = [replace(edit.scope, actions=frozenset()) for edit in edits]
    actions = frozenset(action for edit in edits for action in edit.scope.actions)
    axes = ("mode", "stage", "row", "column", "vertex")
    shared = {a: getattr(first.scope, a) for a in axes if len({getattr(s, a) for s in scopes}) == 1}
    singles = dict.fromkeys((Scope(), Scope(**shared), *sorted(scopes, key=Scope.words)))
    for within, scope in product((frozenset[int](), actions), list(singles)[:4]):
        yield {replace(first, scope=replace(scope, actions=within))}
    reach: dict[Scope, frozenset[int]] = defaultdict(frozenset)
    for scope, edit in zip(scopes, edits, strict=True):
        reach[scope] |= edit.scope.actions
    yield {replace(first, scope=scope) for scope in reach}
    yield {replace(first, scope=replace(scope, actions=some)) for scope, some in reach.items()}


def _are_side_by_side(first: Edit, second: Edit) -> bool:
    """Of two in the same commands: whether one line, or one dropped call, may hold both."""
    ours, theirs = (each.site.partition(".")[0] for each in (first, second))
    if first.scope.row is not None or second.scope.row is not None:
        return first.scope.row == second.scope.row
    is_one_value = ours.removesuffix("-fifo") == theirs.removesuffix("-fifo")
    return (
        is_one_value
        and "flag" not in first.change + second.change
        and first.scope.mode == second.scope.mode
    )


def _kin(first: Edit, second: Edit) -> bool:
    """Whether the same change at both sites is likelier one line than two."""
    roles = {edit.site.partition(".")[0] for edit in (first, second)}
    if not FAMILIES.isdisjoint(roles):
        return True
    if first.change == "wraps" and abs(first.value) < 16:  # no GTE value is meant to be so narrow
        return True
    is_plain = first.change in ("flag", "is", "to", "wraps", "only", "op", "skipped")
    return (
        first.site == second.site
        or (len(roles) == 1 and first.scope == second.scope)
        or not is_plain
    )


def _is_lost_to(route: Route, mask: Route) -> bool:
    """A number that the mask leaves undefined does whatever the target does with those."""
    is_idle = mask.kind == decoding.MASK and route.kind == decoding.NOTHING
    return is_idle and {*route.commands} <= {*mask.commands}
