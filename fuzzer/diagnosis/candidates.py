"""Every edit that could be made to some nodes, in arrays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from gtefuzz.fuzzer.diagnosis.focus import Cone
from gtefuzz.models.edits import limits
from gtefuzz.models.edits.change import Change, Spot
from gtefuzz.models.edits.edit import CHANGES, Edit
from gtefuzz.models.edits.scope import Scope
from gtefuzz.models.graph.nodes import Node, Tape
from gtefuzz.models.graph.sites import FAMILIES, STATEMENTS
from gtefuzz.models.lanes import Mask, Rows

Reach = dict[frozenset[Node], Scope]
Idea = tuple[str, str, int]  # an edit without its scope
_SHARED_SITES = ("check", "limiter")  # of the checks of several roles
WIDE_SITES = (*_SHARED_SITES, *STATEMENTS, *FAMILIES)
_OF_ONE_ROLE = (*(each.name for each in limits.USUAL), "sets-flag")


@dataclass(frozen=True)
class Block:
    """One change at one site. Each candidate has a scope and a value."""

    site: str
    change: Change
    scopes: Sequence[tuple[frozenset[Node], Scope]]
    scope: Rows
    value: Rows

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, chosen: Rows | Mask) -> "Block":
        return replace(self, scope=self.scope[chosen], value=self.value[chosen])

    def by_node(self) -> Iterator[tuple[Node, Rows]]:
        """The candidates that touch each node."""
        if len(self.scopes) == 1:
            return ((node, np.arange(len(self))) for node in self.scopes[0][0])
        touching: dict[Node, Mask] = defaultdict(lambda: np.zeros(len(self.scopes), bool))
        for index in set(self.scope.tolist()):
            for node in self.scopes[index][0]:
                touching[node][index] = True
        return ((node, np.flatnonzero(mask[self.scope])) for node, mask in touching.items())

    def edits(self) -> Iterator[Edit]:
        for scope, value in zip(self.scope.tolist(), self.value.tolist(), strict=True):
            yield Edit(self.site, self.change.name, value, self.scopes[scope][1])


@lru_cache(maxsize=256)
def _sites(tapes: tuple[Tape, ...]) -> dict[str, Reach]:
    """For each site, the widest scope that gives each set of its nodes."""
    members: dict[str, dict[tuple[Any, ...], set[Node]]] = defaultdict(lambda: defaultdict(set))
    for node in (node for tape in tapes for node in tape):
        axes = [[(), (at,)][: 1 + (at is not None)] for at in (node.stage, node.row, node.column)]
        # Code that is written out for each vertex and each row has a load for each, by name.
        vertices = [(node.vertex,), (0, 1)][: (node.vertex is not None) + (node.vertex in (0, 1))]
        for place in (*product(*axes, [()]), *product(axes[0], [()], [()], vertices)):
            for site in node.sites:
                members[site][place].add(node)
    sites: dict[str, Reach] = defaultdict(dict)
    for site, places in members.items():
        for place in sorted(places, key=lambda place: sum(map(bool, place))):
            if (nodes := frozenset(places[place])) not in sites[site]:
                sites[site][nodes] = Scope(*map(frozenset, place))  # type: ignore[arg-type]
    return dict(sites)


def is_plausible(site: str, change: str) -> bool:
    """No line gives checks of different roles the same limit, or a whole stage one store."""
    if site in STATEMENTS:
        return change == "skipped"
    if site in FAMILIES:
        return change in ("wraps", "other-half", "register-by", "to-by")
    return site not in _SHARED_SITES or change not in _OF_ONE_ROLE


@lru_cache(maxsize=128)
def every_edit(cone: Cone) -> list[Block]:
    """A set of nodes that two sites share is tried once."""
    tape_of = {tape[0].action: tape for tape in cone.tapes}
    blocks, taken = [], set[frozenset[Node]]()
    for site, reach in _sites((cone.nodes,)).items():
        fresh = {nodes: scope for nodes, scope in reach.items() if nodes not in taken}
        taken.update(() if site in WIDE_SITES else fresh)
        nodes = frozenset[Node]().union(*fresh)
        for change in (each for each in CHANGES.values() if is_plausible(site, each.name)):
            if worth := {
                node: _values(change, node, tape_of[node.action])
                for node in filter(change.applies, nodes)
            }:
                blocks.append(_block(site, change, fresh, worth))
    return list(filter(None, blocks))


@lru_cache(maxsize=1 << 16)
def _values(change: Change, node: Node, tape: Tape) -> frozenset[int]:
    return frozenset(change.values(Spot(node, tape, node)))


def _block(site: str, change: Change, reach: Reach, worth: Mapping[Node, frozenset[int]]) -> Block:
    scopes: Reach = {}
    for nodes, scope in reach.items():
        scopes.setdefault(nodes.intersection(worth), scope)
    scopes.pop(frozenset(), None)
    values = [_merged(frozenset(worth[node] for node in nodes)) for nodes in scopes]
    scope_of = np.repeat(np.arange(len(scopes)), list(map(len, values)))
    joined = values[0] if len(values) == 1 else np.concatenate([np.arange(0), *values])
    return Block(site, change, list(scopes.items()), scope_of, joined)


@lru_cache(maxsize=4096)
def _merged(lists: frozenset[frozenset[int]]) -> Rows:
    return np.array(sorted(frozenset[int]().union(*lists)), np.int64)


def these_edits(tapes: tuple[Tape, ...], ideas: Iterable[Idea]) -> list[Block]:
    """Each idea in every scope."""
    values: dict[tuple[str, str], set[int]] = defaultdict(set)
    for site, name, value in ideas:
        values[site, name].add(value)
    blocks = []
    for (site, name), worth in values.items():
        reach, change = _sites(tapes).get(site, {}), CHANGES[name]
        nodes = filter(change.applies, frozenset[Node]().union(*reach))
        blocks.append(_block(site, change, reach, dict.fromkeys(nodes, frozenset(worth))))
    return list(filter(None, blocks))


def aliases(tapes: tuple[Tape, ...], edit: Edit) -> Iterator[Edit]:
    """The same change to the same nodes by each of their names, which differ in other steps."""
    nodes = [node for tape in tapes for node in edit.nodes(tape)]
    ideas = [(e, edit.change, edit.value) for e in nodes[0].sites if is_plausible(e, edit.change)]
    for block in these_edits(tapes, ideas):
        same = (scope for touched, scope in block.scopes if touched == {*nodes})
        yield from (
            edit._replace(site=block.site, scope=e._replace(mode=edit.scope.mode)) for e in same
        )
