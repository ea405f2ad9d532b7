"""A node as an emulator's author would write it, with its operands by name or by value."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.graph.evaluation import Rewrites
from gtefuzz.models.graph.nodes import OPERAND_NAMES, Node

SIGNS = {
    **{"mul": "*", "div": "/", "add": "+", "sub": "-", "shl": "<<", "shr": ">>"},
    **{"and": "&", "xor": "^", "or": "|", "both": "&&", "either": "||"},
    **{"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="},
}
_NOUNS = {"shift": "sf*12", "floor": "lm's floor", "mac0-sum": "sum", "quotient-cap": "quotient"}
_NOUNS |= {"overflow": "(H - 2 * SZ3)", "table": "table[index]", "colour-limit": "channel"}
_PASSING = ("constant", "named", "use", "register", "output", "store", "entry")


def number(value: int) -> str:
    return str(value) if abs(value) < 64 else f"{value:#x}"


def width_name(width: int) -> str:
    return f"{'s' if width > 0 else 'u'}{abs(width)}"


def noun(node: Node) -> str:
    if node.op == "limit" and node.role.endswith("limit") and node.role not in _NOUNS:
        return f"limited {node.label.removesuffix(' limit')}"
    return node.label if node.op in ("load", "store") else _NOUNS.get(node.role, node.role)


def formula(
    node: Node, rewrites: Rewrites | None = None, value_of: Callable[[Node], int] | None = None
) -> str:
    """Down to the values that have a name of their own. `value_of` puts numbers in their place."""

    def text(each: Any, nested: bool = True, rewritten: bool = False) -> str:
        if not isinstance(each, Node):
            return number(int(each))
        if rewrites and each in rewrites and not rewritten:
            return spelt(rewrites[each], nested, each)
        if each.label and (each is not node or each.op == "load"):
            return number(value_of(each)) if value_of else noun(each)
        return spelt(each, nested, each)

    def spelt(each: Node, nested: bool, origin: Node) -> str:
        def part(operand: Any, nested: bool = True) -> str:
            return text(operand, nested, operand is origin)

        op, operands = each.op, each.operands
        if op in _PASSING:
            return part(operands[0], nested)
        if op == "sub" and not isinstance(operands[0], Node) and not operands[0]:
            return f"-{part(operands[1])}"
        if op in SIGNS:
            left = operands[0]
            chained = isinstance(left, Node) and _binds_first(left.op, op)
            whole = f"{part(left, not chained)} {SIGNS[op]} {part(operands[1], not _is_term(each))}"
            return f"({whole})" if nested else whole
        if op == "flag" and origin is not node:
            return "flags"
        if op == "wrap":
            return f"{width_name(int(operands[1]))}({part(operands[0], False)})"
        if op == "select":
            return "({} ? {} : {})".format(*(part(operand, False) for operand in operands))
        if op == "choose" and value_of:
            return part(operands[1 + value_of(operands[0]) % 4], nested)
        if op == "choose":
            return f"[{', '.join(map(part, operands[1:]))}][{part(operands[0])}]"
        return _leaf(each) or f"{op}({', '.join(part(operand, False) for operand in operands)})"

    return text(node, nested=False)


def _binds_first(inner: str, outer: str) -> bool:
    return outer in ("add", "sub") and inner in ("mul", "add", "sub")


def _is_term(node: Node) -> bool:
    right = node.operands[1]
    return node.op in ("add", "sub") and isinstance(right, Node) and right.op == "mul"


def _leaf(node: Node) -> str:
    if node.op == "input":
        return "word" if node.action & KIND_MASK == COMMAND else "value"
    if node.op == "load":
        register, shift, width = (int(each) for each in node.operands)
        other = f"{width_name(width)}({reg.NAMES[register]} >> {shift})"
        return OPERAND_NAMES.get((register, shift, width), other)
    if node.op == "initially":
        return f"the old {reg.NAMES[int(node.operands[0])]}"
    if node.op == "peek":
        seen: Node = node.operands[1][int(np.ravel(node.operands[0])[0])]
        if seen.op == "limit" and seen.role == "sum" and seen.row is not None:
            return f"the last sum of row {seen.row + 1}"
        if seen.op == "input":
            return _leaf(seen)
        if seen.op == "named" and seen.label:
            return noun(seen)
        return f"the new {seen.label}" if seen.op == "store" else formula(seen)
    return ""
