"""Where an edit is on a console, and what an author calls the values there."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import KIND_MASK, READ, REGISTER_MASK, WRITE, command_names
from gtefuzz.models.causes import NO_CAUSES
from gtefuzz.models.causes.model import tape_of
from gtefuzz.models.causes.routes import all_of
from gtefuzz.models.commands import Command
from gtefuzz.models.edits.edit import Edit, rewrites
from gtefuzz.models.edits.scope import ACTIONS, COMMANDS
from gtefuzz.models.edits.stores import name_of
from gtefuzz.models.graph.formulas import is_implied, noun
from gtefuzz.models.graph.nodes import Node, Tape

_MOST_NAMES, _MOST_STAGES = 5, 2  # so that a summary reads at a glance
_COLOURS, _AXES = ("red", "green", "blue"), ("X", "Y", "Z")
_ROWS = dict.fromkeys(("light-colour", "source-colour", "tint", "far-colour-distance"), _COLOURS)
_ROWS |= {"depth-cue": _COLOURS, "colour": _COLOURS, "transform": _AXES, "project": _AXES}
_NO_STAGES = (
    "main",
    "z",
    "decode",
    "flags",
    "signed-16",
    "unsigned-16",
    "whole",
    "halves",
    "bytes",
)
_CHECKED = {
    "overflow": "H - 2*SZ3",
    "ir3-flag": "the depth for IR3's flag",
    "quotient-cap": "quotient",
}


def listed(names: Sequence[str], many: str, word: str = "and") -> str:
    return f"{len(names)} {many}" if len(names) > _MOST_NAMES else all_of(list(names), word)


def together(names: Iterable[str]) -> list[str]:
    """Each once, with MAC1, MAC2 and MAC3 as MAC1-3."""
    rows = {each: [re.sub(r"(?<=\D)[123]\b", n, each) for n in (*"123", "1-3")] for each in names}
    return list(dict.fromkeys(e[3] if {*e[:3]} <= {*rows} else name for name, e in rows.items()))


def tape_with(node: Node) -> Tape:
    return tape_of(NO_CAUSES, node.action)


def changed_by(edits: Sequence[Edit]) -> list[Node]:
    """The shortest command comes first, since it makes the plainest example."""
    actions = {action for each in edits for action in each.scope.actions or ACTIONS.values()}
    tapes = [tape_of(NO_CAUSES, action) for action in sorted(actions)]
    tapes.sort(key=lambda tape: (tape[0].action not in COMMANDS, len(tape)))
    formulas = (each for tape in tapes for e in edits for each in rewrites(tape, [e]).items())
    nodes = [(e, (new.op, new.operands) != (e.op, e.operands)) for e, new in formulas]
    # Where the console already does as the edit says, a fix would make the code wrong.
    changed = [node for node, differs in nodes if differs] or [node for node, _ in nodes]
    return [each for each in changed if each.op != "reloads"]


def taker(node: Node) -> Node | None:
    """What goes on with its value, rather than only test it."""
    takers = (each for each in tape_with(node) if node in each.operands)
    return min(takers, key=lambda each: each.sites[0].endswith(".tested"), default=None)


def statement(node: Node) -> Node:
    """The store, the limit or the named value whose line of code it is in."""
    is_end = node.op == "flag" or (node.label and node.op != "load" and not is_implied(node))
    return node if is_end or not (later := taker(node)) else statement(later)


def subject(node: Node) -> str:
    """The value that it checks, stores or helps to compute."""
    if node.op == "register":
        return name_of(node.operands[0])
    if node.op not in ("flag", "limit") and (node := statement(node)).op not in ("flag", "limit"):
        return node.label if node.op == "output" or node.stage == "decode" else noun(node)
    tape, row = tape_with(node), (node.row or 0) + 1
    limit = next(each for each in tape[tape.index(node) :] if each.op == "limit")
    if node.role == "sum":
        return f"the MAC{row} sum"
    if node.stage == "far-colour-distance":
        return f"distance{row}"
    return _CHECKED.get(node.role) or "the " * is_implied(limit) + limit.label.replace(" limit", "")


def registers_in(actions: Collection[int], kind: int) -> list[str]:
    return [reg.NAMES[each & REGISTER_MASK] for each in sorted(actions) if each & KIND_MASK == kind]


def place(edit: Edit, nodes: Sequence[Node]) -> Iterator[str]:
    def common(axis: str) -> Any:
        places = {getattr(node, axis) for node in nodes}
        return places.pop() if len(places) == 1 else None

    actions, stage = {node.action for node in nodes}, common("stage")
    if commands := command_names(actions):
        yield "every command" if len(commands) == len(Command) else listed(commands, "commands")
    for words, kind in (("a write to", WRITE), ("a read of", READ)):
        if names := registers_in(actions, kind):
            yield f"{words} {listed(names, f'registers, such as {names[0]}', 'or')}"
    stages = dict.fromkeys(node.stage for node in nodes)
    if len(stages) <= _MOST_STAGES and stages.keys().isdisjoint(_NO_STAGES):
        yield f"{all_of(list(stages)).replace('-', ' ')} stage{'s' * (len(stages) > 1)}"
    if (row := common("row")) is not None and commands:
        yield _ROWS[stage][row] if stage in _ROWS else f"row {row + 1}"
    if (column := common("column")) is not None and nodes[0].role == "sum":
        yield f"product {column + 1}"
    vertices = {node.vertex for node in nodes}
    if edit.scope.vertices and vertices < {0, 1, 2}:
        yield all_of([f"vertex {each}" for each in sorted(map(str, vertices))])
    yield from (f"only with {name}={value}" for name, value in edit.scope.mode)
