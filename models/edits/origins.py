"""Where else a value may come from: another register, row, moment or local."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gtefuzz.models.cases import KIND_MASK, WRITE
from gtefuzz.models.edits.change import Spot, one_of
from gtefuzz.models.graph.nodes import FIELD_OPERANDS, OPERANDS, WHOLE, Node, by_place
from gtefuzz.models.lanes import Lanes

REGISTER, SHIFT, WIDTH = np.array([each[1:] for each in OPERANDS]).T
_FIELDS = np.array([OPERANDS.index(each) for each in FIELD_OPERANDS])
FIELD_PLACES: dict[object, int] = {each[1:]: at for at, each in enumerate(FIELD_OPERANDS)}
_FIELDS_PACKED = {"R limit": "red", "G limit": "green", "B limit": "blue"}
_FIELDS_PACKED |= {"SX limit": "sx", "SY limit": "sy"}
LOCALS = (
    *("depth", "zeros", "dividend", "divisor", "index", "guess", "correction", "reciprocal"),
    *("quotient", "near-colour", "distance", "sum1", "sum2", "sum3", "value"),
    *("red", "green", "blue", "sx", "sy"),
)


def peek(which: Lanes, nodes: Sequence[Node]) -> Node:
    return Node("peek", (which, tuple(nodes)))


def field(whole: Node, operand: Lanes) -> Node:
    if not np.ndim(operand) and WIDTH[operand] == WHOLE:
        return whole
    return Node("wrap", (Node("shr", (whole, SHIFT[operand])), WIDTH[operand]))


def neighbouring_field(spot: Spot, step: Lanes) -> Node:
    index = _FIELDS[(FIELD_PLACES[spot.node.operands] + step) % len(_FIELDS)]
    return Node("load", (REGISTER[index], SHIFT[index], WIDTH[index]))


def _next_stores(spot: Spot) -> dict[int, Node]:
    later = spot.tape[spot.tape.index(spot.node) :]
    return {node.operands[2]: node for node in reversed(later) if node.op == "store"}


def read_new(spot: Spot, operand: Lanes) -> Node:
    stores = _next_stores(spot)
    nodes = [stores.get(register, spot.node) for register in range(64)]
    return field(peek(REGISTER[operand], nodes), operand)


def at_hand(spot: Spot) -> Sequence[int]:
    """A load may slip to any register, and a value to one that the command has to do with."""
    if spot.node.op == "load":
        return range(len(OPERANDS))
    used = [node.operands[0] for node in spot.tape if node.op in ("load", "register")]
    return [at for at, each in enumerate(OPERANDS) if each.register in used]


def stored_later(spot: Spot) -> Sequence[int]:
    return np.flatnonzero(np.isin(REGISTER, list(_next_stores(spot)))).tolist()


def stored_before(spot: Spot) -> Sequence[int]:
    earlier = spot.tape[: spot.tape.index(spot.node)]
    stored = [node.operands[2] for node in earlier if node.op == "store"]
    return np.flatnonzero(np.isin(REGISTER, stored)).tolist()


def sibling(spot: Spot, **place: Any) -> Node:
    """The node that does the same job in another row, column or vertex; or else this one."""
    node = spot.node
    return by_place(spot.tape).get(replace(node, **place).place, node)


def from_siblings(spot: Spot, which: Lanes, siblings: Sequence[Node]) -> Node:
    """A load reads the other's register now. Any other value is taken as it is there."""
    own = Node(spot.formula.op, spot.formula.operands)
    options = [
        own if each is spot.node else _copy(each) if each.op == "load" else peek(0, [each])
        for each in siblings
    ]
    return one_of(which, options)


def _copy(node: Node) -> Node:
    return Node(node.op, node.operands)


def transposed(spot: Spot, way: Lanes) -> Node:
    row, column = spot.node.row, spot.node.column
    places = ((column, row), (row, row), (column, column))
    return from_siblings(spot, way, [sibling(spot, row=r, column=c) for r, c in places])


def locals_of(spot: Spot) -> list[Node]:
    """The latest value of each name, in this row where it has rows; or else this very node."""
    latest = {}
    for node in spot.tape[: spot.tape.index(spot.node)]:
        if node.op == "limit" and node.role == "sum" and node.row is not None:
            latest[f"sum{node.row + 1}"] = node
        elif node.op == "named" and node.row in (None, spot.node.row) and node.label != "red":
            latest[node.label] = node
        elif node.op == "input" and node.action & KIND_MASK == WRITE:
            latest["value"] = node
    for node in spot.tape if spot.node.role in ("rgb", "sxy") else ():
        if node.op == "limit" and node.label in _FIELDS_PACKED and node.vertex == spot.node.vertex:
            latest[_FIELDS_PACKED[node.label]] = node
    return [latest.get(name, spot.node) for name in LOCALS]
