"""Every edit that could be made to some tapes, in arrays."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from gtefuzz.models.edits import limits
from gtefuzz.models.edits.change import Change, Spot
from gtefuzz.models.edits.edit import CHANGES, Edit, Scope, places_of
from gtefuzz.models.graph.nodes import Node, Tape
from gtefuzz.models.graph.sites import FAMILIES, STATEMENTS
from gtefuzz.models.lanes import Mask, Rows

Reach = dict[Scope, frozenset[Node]]
Idea = tuple[str, str, int]  # an edit without its scope
_SEEN_AT_MOST = 8
_SHARED_SITES = ("check", "limiter")  # of the checks of several roles
WIDE_SITES = (*_SHARED_SITES, *STATEMENTS, *FAMILIES)
_OF_ONE_ROLE = (*(each.name for each in limits.USUAL), "sets-flag")


@dataclass(frozen=True)
class Block:
    """One change at one site. Each candidate has a scope and a value."""

    site: str
    change: Change
    scopes: Sequence[tuple[Scope, frozenset[Node]]]
    scope: Rows
    value: Rows

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, chosen: Rows | Mask) -> "Block":
        return replace(self, scope=self.scope[chosen], value=self.value[chosen])

    def by_node(self) -> Iterator[tuple[Node, Rows]]:
        """The candidates that touch each node."""
        touching: dict[Node, Mask] = defaultdict(lambda: np.zeros(len(self.scopes), bool))
        for index in set(self.scope.tolist()):
            for node in self.scopes[index][1]:
                touching[node][index] = True
        return ((node, np.flatnonzero(mask[self.scope])) for node, mask in touching.items())

    def edit(self, index: int) -> Edit:
        scope, nodes = self.scopes[self.scope[index]]
        scope = replace(scope, actions=frozenset(node.action for node in nodes))
        return Edit(self.site, self.change.name, int(self.value[index]), scope)


def idea_of(edit: Edit) -> Idea:
    return edit.site, edit.change, edit.value


def narrowness(scope: Scope) -> int:
    return sum(each is not None for each in (scope.stage, scope.row, scope.column, scope.vertex))


@lru_cache(maxsize=256)
def _sites(tapes: tuple[Tape, ...]) -> dict[str, Reach]:
    """For each site, the widest scope that gives each set of its nodes."""
    members: dict[str, dict[tuple[Any, ...], set[Node]]] = defaultdict(lambda: defaultdict(set))
    for node in (node for tape in tapes for node in tape):
        axes = (None, node.action if len(tapes) > 1 else None), *places_of(node)
        for place, site in product(product(*map(dict.fromkeys, axes)), node.sites):
            # Code that is written out for each vertex and each row has a load for each, by name.
            if place[-1] is None or place[-3:-1] == (None, None):
                members[site][place].add(node)
    sites: dict[str, Reach] = {}
    for site, places in members.items():
        widest: dict[frozenset[Node], Scope] = {}
        for place in sorted(places, key=lambda place: -place.count(None)):
            scope = Scope(frozenset(), *place[1:])
            widest.setdefault(frozenset(places[place]), scope)
        # Where only the register tells two scopes apart, their nodes do.
        sites[site] = {
            replace(s, actions=frozenset(n.action for n in k)): k for k, s in widest.items()
        }
    return sites


@lru_cache(maxsize=64)
def _usual(tapes: tuple[Tape, ...]) -> list[Block]:
    """A set of nodes that two sites share is tried once."""
    tape_of = {node: tape for tape in tapes for node in tape}
    blocks, taken = [], set[frozenset[Node]]()
    for site, reach in _sites(tapes).items():
        fresh = {scope: nodes for scope, nodes in reach.items() if nodes not in taken}
        taken.update(() if site in WIDE_SITES else fresh.values())
        nodes = set().union(*fresh.values())
        for change in (each for each in CHANGES.values() if _is_plausible(site, each)):
            spots = (Spot(node, tape_of[node], node) for node in nodes if change.applies(node))
            if worth := {spot.node: tuple(change.values(spot)) for spot in spots}:
                blocks.append(_block(site, change, fresh, worth))
    return sorted(blocks, key=moves_a_store)


def _is_plausible(site: str, change: Change) -> bool:
    """No line gives checks of different roles the same limit, or a whole stage one store."""
    if site in STATEMENTS:
        return change.name == "skipped"
    if site in FAMILIES:
        return change.name in ("wraps", "other-half", "register-by", "to-by")
    return site not in _SHARED_SITES or change.name not in _OF_ONE_ROLE


def moves_a_store(block: Block) -> bool:
    return block.change.name in ("to", "to-by", "to-field-by", "aside-to")


def _block(site: str, change: Change, reach: Reach, worth: Mapping[Node, Sequence[int]]) -> Block:
    scopes, values, taken = [], [], set()
    for scope, nodes in reach.items():
        if (touched := nodes.intersection(worth)) and touched not in taken:
            taken.add(touched)
            scopes.append((scope, touched))
            values.append(_merged(frozenset(tuple(worth[node]) for node in touched)))
    scope_of = np.repeat(np.arange(len(scopes)), list(map(len, values)))
    return Block(site, change, scopes, scope_of, np.concatenate([np.arange(0), *values]))


@lru_cache(maxsize=4096)
def _merged(lists: frozenset[tuple[int, ...]]) -> Rows:
    return np.array(sorted({each for values in lists for each in values}), np.int64)


def every_edit(tapes: tuple[Tape, ...], seen: Sequence[int], entries: Sequence[int]) -> list[Block]:
    """`seen` are wrong values that the target gave, and `entries` the table's that it then used."""
    extra = {(s, c): seen[:_SEEN_AT_MOST] for s in _sites(tapes) for c in _takes_seen(s)}
    extra["table", "entry"] = [index << 8 | value for index in entries for value in range(256)]
    ideas = [(site, change, value) for (site, change), some in extra.items() for value in some]
    return [*_usual(tapes), *these_edits(tapes, ideas)]


def _takes_seen(site: str) -> tuple[str, ...]:
    if site.endswith("-limit") or site == "quotient-cap":
        return "high", "low", "high-result", "low-result"
    is_given = site.endswith(".in") or site.startswith("write") or site == "quotient.select.b"
    return ("is",) if is_given else ()


def aliases(tapes: tuple[Tape, ...], edit: Edit) -> Iterator[Edit]:
    """The same change to the same nodes by each of their names, which differ in other commands."""
    nodes = [node for tape in tapes for node in tape if edit.touches(node)]
    sites = (site for site in nodes[0].sites if _is_plausible(site, CHANGES[edit.change]))
    ideas = [(site, edit.change, edit.value) for site in sites]
    for block in these_edits(tapes, ideas):
        same = (at for at, (_, touched) in enumerate(block.scopes) if touched == {*nodes})
        yield from (block.edit(at).within(mode=edit.scope.mode) for at in same)


def these_edits(tapes: tuple[Tape, ...], ideas: Sequence[Idea]) -> list[Block]:
    """Each idea in every scope."""
    values: dict[tuple[str, str], set[int]] = defaultdict(set)
    for site, name, value in ideas:
        values[site, name].add(value)
    blocks = []
    for (site, name), worth in values.items():
        reach, change = _sites(tapes).get(site, {}), CHANGES[name]
        nodes = filter(change.applies, set().union(*reach.values()))
        blocks.append(_block(site, change, reach, dict.fromkeys(nodes, tuple(worth))))
    return list(filter(None, blocks))
