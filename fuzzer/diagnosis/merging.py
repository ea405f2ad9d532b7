"""Turn the edits of single commands into causes: one for each mistake that an author made."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations, product

from gtefuzz.fuzzer.diagnosis.candidates import Idea, idea_of
from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.diagnosis.mistakes import Mistakes, tried_in
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.causes import Causes, Part, actions_of, cause_of, quirks_of, reach_of, tape_of
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.edits import decoding
from gtefuzz.models.edits.decoding import Route
from gtefuzz.models.edits.edit import COMMANDS, Edit, Scope
from gtefuzz.models.edits.scoped_quirk import ScopedQuirk
from gtefuzz.models.quirks import clashes


class Merging:
    def __init__(self, evidence: Evidence, settled: Causes, parts: Iterable[Part]) -> None:
        self._evidence, self._settled, self._parts = evidence, settled, set(parts)

    def causes(self, ties: Mapping[Idea, Sequence[Edit]]) -> Causes:
        """`ties` holds other ways to say each edit."""
        # A quirk that no single step shows was tested on sequences.
        for part in sorted((each for each in self._parts if actions_of(each)), key=str):
            self._replace({part}, set())
        self._merge_routes()
        for first, second in permutations(self._edits(), 2):
            self._unify(first, second)
            self._respell(first, ties.get(first, ()), second)
        for edits in self._edits().values():
            self._widen(edits)
        self._merge_quirks()
        mistakes = Mistakes(self._evidence, self._with(self._parts), self._parts)
        return frozenset(map(cause_of, mistakes.grouped()))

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

    def _respell(self, first: Idea, ties: Sequence[Edit], second: Idea) -> None:
        """As the second's change, where that fits too and is made to the same kind of value."""
        edits, causes = self._edits(), self._with(self._parts)
        if first[1:] == second[1:] or first not in edits or second not in edits:
            return
        edit = min(edits[second], key=str)
        nodes = (node for action in reach_of(causes, edit) for node in tape_of(causes, action))
        sites = {site for node in filter(edit.touches, nodes) for site in node.sites}
        for tie in (
            each for each in ties if each.site in sites and idea_of(each)[1:] == second[1:]
        ):
            respelt = {tie.within(actions=each.scope.actions) for each in edits[first]}
            if self._replace(edits[first], respelt):
                return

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
