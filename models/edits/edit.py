"""An edit: a change, the site that it is made at, and how far it reaches.

It is spelt `SITE:CHANGE=VALUE@SCOPE,SCOPE`, such as `IR2:reads=IR1@tint,NCDS`.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import contains
from typing import Any

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, READ, WRITE, action_name
from gtefuzz.models.commands import OPTIONS, Command
from gtefuzz.models.edits import flags, limits, stores, values
from gtefuzz.models.edits.change import Change, Layer, Spot
from gtefuzz.models.graph.nodes import Node, Tape
from gtefuzz.models.lanes import Lanes

# Where several fit alike, the earlier is the likelier mistake.
CHANGES = {
    change.name: change
    for changes in (
        flags.USUAL,
        stores.USUAL,
        limits.USUAL,
        values.CHANGES,
        limits.RARE,
        flags.RARE,
        stores.RARE,
    )
    for change in changes
}
COMMANDS = tuple(COMMAND | each for each in Command)
TRANSFERS = tuple(kind | each for kind in (WRITE, READ) for each in range(len(reg.NAMES)))
ACTIONS = {action_name(each).replace(" ", "-"): each for each in (*COMMANDS, *TRANSFERS)}
AXES = {"row": 1, "column": 1, "vertex": 0}  # each with the number of its first, as users count

NOT_LAST, _NOT_LAST = -1, "vertex0-1"  # for what is only done after the loop over the vertices

Mode = tuple[tuple[str, int], ...]  # options of the command word, with their values


def places_of(node: Node) -> list[tuple[Any, ...]]:
    """The stages, rows, columns and vertices that a scope with this node in it may have."""
    places: list[tuple[Any, ...]] = [
        (None, e) for e in (node.stage, node.row, node.column, node.vertex)
    ]
    places[-1] += (NOT_LAST,) * (node.vertex in (0, 1))
    return places


@dataclass(frozen=True)
class Scope:
    """What is left empty does not narrow it."""

    actions: frozenset[int] = frozenset()
    stage: str | None = None
    row: int | None = None
    column: int | None = None
    vertex: int | None = None
    mode: Mode = ()

    def reaches(self, action: int) -> bool:
        return not self.actions or action in self.actions

    def holds(self, node: Node) -> bool:
        own = self.stage, self.row, self.column, self.vertex
        return self.reaches(node.action) and all(map(contains, places_of(node), own))

    def words(self) -> list[str]:
        places = ((axis, getattr(self, axis)) for axis in AXES)
        return [
            *filter(None, [self.stage]),
            *(
                _NOT_LAST if at == NOT_LAST else f"{axis}{at + AXES[axis]}"
                for axis, at in places
                if at is not None
            ),
            *(f"{name}={value}" for name, value in self.mode),
            *(name for name, action in ACTIONS.items() if action in self.actions),
        ]

    @classmethod
    def parse(cls, words: Iterable[str]) -> "Scope":
        actions, places, mode = set[int](), dict[str, Any](), dict[str, int]()
        spelt: dict[str, str] = {}
        for word in words:
            if word in ACTIONS:
                actions.add(ACTIONS[word])
                continue
            if place := re.fullmatch(rf"({'|'.join(AXES)})(\d)", word):
                kind, places[place[1]] = place[1], int(place[2]) - AXES[place[1]]
            elif word == _NOT_LAST:
                kind, places["vertex"] = "vertex", NOT_LAST
            elif option := re.fullmatch(rf"({'|'.join(OPTIONS)})=(\d)", word):
                kind, mode[option[1]] = option[1], int(option[2])
                if mode[kind] >> OPTIONS[kind][1]:
                    raise ValueError(f"{kind} cannot be {mode[kind]}")
            elif re.fullmatch(r"[a-z][a-z0-9-]*", word) and word.upper() not in ACTIONS:
                kind, places["stage"] = "stage", word
            else:
                raise ValueError(f"{word!r} is not a scope, such as NCDS, write-H, tint or row1")
            if spelt.setdefault(kind, word) != word:
                raise ValueError(f"an edit cannot be kept to both {spelt[kind]} and {word}")
        return cls(frozenset(actions), mode=tuple(mode.items()), **places)


@dataclass(frozen=True)
class Edit:
    site: str
    change: str
    value: int
    scope: Scope = Scope()

    def __str__(self) -> str:
        text = f"{self.site}:{CHANGES[self.change].spell(self.value)}"
        return "@".join(filter(None, (text, ",".join(self.scope.words()))))

    def within(self, **scope: Any) -> "Edit":
        return replace(self, scope=replace(self.scope, **scope))

    def touches(self, node: Node) -> bool:
        return (
            self.site in node.sites
            and self.scope.holds(node)
            and CHANGES[self.change].applies(node)
        )

    @classmethod
    def parse(cls, text: str) -> "Edit":
        found = re.fullmatch(r"([^:@]+):([^=@]+)(?:=([^@]+))?(?:@(.+))?", text)
        if not found or found[2] not in CHANGES:
            raise ValueError(f"{text!r} is not an edit, such as IR2:reads=IR1@SQR")
        scope = Scope.parse(found[4].split(",") if found[4] else ())
        return cls(found[1], found[2], CHANGES[found[2]].parse(found[3] or ""), scope)


Step = tuple[Change, Lanes, Mode]


def steps_at(node: Node, edits: Iterable[Edit]) -> list[Step]:
    return [(CHANGES[e.change], e.value, e.scope.mode) for e in edits if e.touches(node)]


def rewritten(node: Node, tape: Tape, steps: Sequence[Step]) -> Node:
    """A node's formula after these changes."""
    for index, (change, value, mode) in enumerate(steps):
        if mode:
            others = [*steps[:index], *steps[index + 1 :]]
            inside = rewritten(node, tape, [*others, (change, value, ())])
            return _in_mode(node, mode, inside, rewritten(node, tape, others))
    formula = own = Node(node.op, node.operands, action=node.action)
    for change, value, _ in sorted(steps, key=lambda step: step[0].layer):
        formula = change.rewrite(
            Spot(node, tape, formula if change.layer is Layer.AROUND else own), value
        )
        own = formula if change.layer is Layer.PARTS else own
    return formula


def _in_mode(node: Node, mode: Mode, inside: Node, outside: Node) -> Node:
    mask = sum((1 << OPTIONS[name][1]) - 1 << OPTIONS[name][0] for name, _ in mode)
    bits = sum(value << OPTIONS[name][0] for name, value in mode)
    holds = Node("eq", (Node("and", (Node("input", (), action=node.action), mask)), bits))
    return Node("select", (holds, inside, outside))


@lru_cache(maxsize=4096)
def rewrites(tape: Tape, edits: tuple[Edit, ...]) -> dict[Node, Node]:
    sites = {edit.site for edit in edits}
    found = ((node, steps_at(node, edits)) for node in tape if not sites.isdisjoint(node.sites))
    return {node: rewritten(node, tape, steps) for node, steps in found if steps}
