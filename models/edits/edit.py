"""An edit: a change, the site that it is made at, and how far it reaches.

It is spelt `SITE:CHANGE=VALUE@SCOPE,SCOPE`, such as `IR2:reads=IR1@tint,NCDS`.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from gtefuzz.models.commands import OPTIONS
from gtefuzz.models.edits import flags, limits, stores, values, words
from gtefuzz.models.edits.change import Change, Layer, Spot
from gtefuzz.models.edits.scope import Mode, Scope
from gtefuzz.models.graph.nodes import Node, Tape
from gtefuzz.models.lanes import Lanes

# Where several fit alike, the earlier is the likelier mistake.
CHANGES = {
    change.name: change
    for changes in (
        flags.USUAL,
        stores.USUAL,
        limits.ONE_SIDED,
        limits.USUAL,
        values.CHANGES,
        words.CHANGES,
        limits.RARE,
        flags.RARE,
        stores.RARE,
    )
    for change in changes
}
Step = tuple[Change, Lanes, Mode]


class Edit(NamedTuple):
    site: str
    change: str
    value: int
    scope: Scope = Scope()

    @property
    def head(self) -> str:
        return f"{self.site}:{CHANGES[self.change].spell(self.value)}"

    def nodes(self, tape: Tape) -> list[Node]:
        """Those that it changes."""
        applies = CHANGES[self.change].applies
        return [e for e in by_site(tape).get(self.site, ()) if self.scope.holds(e) and applies(e)]

    @classmethod
    def parse(cls, text: str) -> "Edit":
        found = re.fullmatch(r"([^:@]+):([^=@]+)(?:=([^@]+))?(?:@(.+))?", text)
        if not found or found[2] not in CHANGES:
            raise ValueError(f"{text!r} is not an edit, such as IR2:reads=IR1@SQR")
        return cls(
            found[1], found[2], CHANGES[found[2]].parse(found[3] or ""), Scope.parse(found[4])
        )


@lru_cache(maxsize=1024)
def by_site(tape: Tape) -> dict[str, list[Node]]:
    nodes = defaultdict(list)
    for node in tape:
        for site in node.sites:
            nodes[site].append(node)
    return dict(nodes)


def steps_in(tape: Tape, edits: Iterable[Edit]) -> dict[Node, tuple[Step, ...]]:
    steps: dict[Node, tuple[Step, ...]] = {}
    for edit in edits:
        for node in edit.nodes(tape):
            steps[node] = (
                *steps.get(node, ()),
                (CHANGES[edit.change], edit.value, edit.scope.mode),
            )
    return steps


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


def rewrites(tape: Tape, edits: Iterable[Edit]) -> dict[Node, Node]:
    return {node: rewritten(node, tape, steps) for node, steps in steps_in(tape, edits).items()}
