"""A node as an emulator's author would write it, with its operands by name or by value."""

from collections.abc import Callable, Collection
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
_NOUNS |= {"overflow": "(H - 2*SZ3)", "table": "table[index]"}
_PASSING = ("constant", "named", "use", "register", "output", "store", "entry")
# The operators that need no brackets on the left of each, in C and to a reader.
_CHAINS = {"add": ("add", "sub"), "sub": ("add", "sub"), "or": ("or",), "mul": ("mul",)}
# psx-spx's names for what MVMVA chooses, by the first choice.
_CHOSEN = {"TRX": "Tx1", "TRY": "Tx2", "TRZ": "Tx3", "VX0": "Vx1", "VY0": "Vx2", "VZ0": "Vx3"}
OPEN, CLOSE = "\x02", "\x03"  # round a marked term
Term = tuple[str, str]  # its text, and its outermost operator


def number(value: int) -> str:
    return str(value) if abs(value) < 64 else f"{value:#x}"


def width_name(width: int) -> str:
    return f"{'s' if width > 0 else 'u'}{abs(width)}"


def noun(node: Node) -> str:
    if node.op == "limit" and node.role.endswith("limit"):
        return f"limited {node.label.removesuffix(' limit')}"
    if node.op == "named" and node.row is not None:
        return f"{node.role}{node.row + 1}"
    return node.label if node.op in ("load", "store") else _NOUNS.get(node.role, node.role)


def is_implied(node: Node) -> bool:
    """Authors write a sum in one line, without its checks or its cut to the width of a MAC."""
    is_sum = node.op == "limit" and node.role in ("sum", "mac0-sum")
    return is_sum or node.sites[:1] in (("mac.wrap",), ("mac0.wrap",))


def formula(
    node: Node,
    rewrites: Rewrites | None = None,
    value_of: Callable[[Node], int] | None = None,
    marked: Collection[Node] | None = None,
) -> str:
    """Down to the values that have a name of their own. `value_of` puts numbers in their place.
    With terms to be `marked`, sums are written whole."""

    def term(each: Any, changes: Rewrites, marks: Collection[Node]) -> Term:
        if not isinstance(each, Node):
            return number(int(each)), ""
        if each in marks:
            text, op = term(each, changes, ())
            return OPEN + text + CLOSE, op
        is_shown = each is node or each in (marked or ())
        if each in changes:
            return term(changes[each], changes, marks)
        if marked is not None and is_implied(each) and not is_shown:
            return term(each.operands[0], changes, marks)
        is_named = each.label and (each is not node or each.op == "load")
        if is_named and value_of:
            return number(value_of(each)), ""
        if name := noun(each) if is_named else _leaf(each):
            return name, "mul" * (name == _NOUNS["shift"])
        if each.op == "peek":
            return term(_peeked(each), {}, ())
        if each.op == "flag" and each is not node:
            return "flags", ""
        operands = each.operands[:1] if each.op in _PASSING else each.operands
        parts = [term(operand, changes, marks) for operand in operands]
        if each.op == "choose" and marked and not is_shown and OPEN not in "".join(dict(parts)):
            return _CHOSEN.get(parts[1][0], parts[1][0].replace("RT", "Mx")), ""
        return _spelt(each, parts)

    return term(node, rewrites or {}, marked or ())[0]


def _spelt(node: Node, parts: list[Term]) -> Term:
    op, texts = node.op, [text for text, _ in parts]
    if op in _PASSING or (op in ("shl", "shr") and texts[1] == "0"):
        return parts[0]
    if op == "wrap":
        return f"{width_name(int(node.operands[1]))}({texts[0]})", ""
    if op == "select":
        return "({} ? {} : {})".format(*texts), ""
    if op not in SIGNS:
        return f"{op}({', '.join(texts)})", ""
    if op == "shl" and texts[1] == "12":
        op, parts = "mul", [parts[0], ("0x1000", "")]
    tighter = ("", "mul") if op in ("add", "sub") else ("",)
    left, right = (
        text if inner in (*tighter, *_CHAINS.get(op, ()) * (not at)) else f"({text})"
        for at, (text, inner) in enumerate(parts)
    )
    if op == "sub" and left == "0":
        return f"-{right}", ""
    return (f"{left}*{right}" if op == "mul" else f"{left} {SIGNS[op]} {right}"), op


def _peeked(node: Node) -> Node:
    seen: Node = node.operands[1][int(np.ravel(node.operands[0])[0])]
    return seen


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
        seen = _peeked(node)
        if seen.op == "limit" and seen.role == "sum" and seen.row is not None:
            return f"the last sum of row {seen.row + 1}"
        return f"the new {seen.label}" if seen.op == "store" else ""
    return ""
