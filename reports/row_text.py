"""A row in words: its formula by name and by value, and what its check did."""

from collections.abc import Collection
from operator import ne
from typing import Any, NamedTuple

from gtefuzz.models import registers as reg
from gtefuzz.models.graph.formulas import formula, number
from gtefuzz.models.graph.nodes import Node
from gtefuzz.reports.worksheet import Row, Term

# These read best as 32 bits, and all else as a signed number.
_WORDS = {reg.NAMES[r] for r in range(64) if len(reg.FIELDS[r]) > 1}
_WORDS |= {"FLAG", "value", "word", "result"}


class RowText(NamedTuple):
    formula: str
    values: str = ""
    verdict: str = ""


def row_text(row: Row, shown: Collection[Row], name: str, other: Row | None = None) -> RowText:
    """Checks that are not `shown` are written into it. It is to be told from the `other` row."""
    in_full = other is not None and any(map(ne, row.term.branches(), other.term.branches()))

    def spelt(term: Term, name: str = "") -> list[str]:
        tree = Node("use", (_tree(term, shown, in_full),))
        by_value = formula(tree, value_of=lambda leaf: leaf.operands[0])
        return [*dict.fromkeys((formula(tree), by_value, number(_as_shown(name, term.value))))]

    by_name, *values = spelt(row.term, name)
    verdict = (
        _verdict(row)
        if row.is_check and (row.acts or row.is_idle or (other and other.acts))
        else ""
    )
    if row.tested and row.tested.value != row.term.value:
        verdict = f"its flag tests {' = '.join(spelt(row.tested))}; {verdict}"
    return RowText(f"{name} = {by_name}", "".join(f" = {each}" for each in values)[1:], verdict)


def _as_shown(name: str, value: int) -> int:
    return value & 0xFFFFFFFF if name in _WORDS else value


def _tree(term: Term, shown: Collection[Row], in_full: bool) -> Any:
    def tree(term: Term) -> Any:
        op, parts = term.op, term.parts
        if op != "flag" and term.rows and term.rows[0].is_idle and term.rows[0] not in shown:
            return tree(term.rows[0].term)
        if not parts:
            value = _as_shown(term.name, term.value)
            return Node("load", (value,), label=term.name) if term.name else value
        if op == "mode" or (op == "select" and not in_full):
            return tree(term.taken)
        if op == "wrap" and term.value == parts[0].value:
            return tree(parts[0])
        first, *others = map(tree, parts)
        if op in ("shl", "shr") and others == [0]:
            return first
        if op == "and" and type(others[0]) is int and -(1 << 31) <= others[0] < 0:
            others[0] &= 0xFFFFFFFF
        return Node(op, (first, *others))

    return tree(term)


def _verdict(row: Row) -> str:
    (low, high), value = row.limits, row.term.value
    tested = row.tested.value if row.tested and row.raised else value
    place = f"below {number(low)}" if tested < low else f"above {number(high)}"
    did = []
    if row.result != value:
        did.append(f"{'clamped' if row.clamps else 'wrapped'} to {number(row.result)}")
    did.append(f"sets FLAG {_bits(row.raised)}" if row.raised else "no flag")
    if row.cleared:
        did.append(f"clears FLAG {_bits(row.cleared)}")
    if low <= tested <= high:
        place = f"within {number(low)}..{number(high)}"
    return f"{place}: {', '.join(did)}"


def _bits(mask: int) -> str:
    bits = [str(bit) for bit in range(32) if mask >> bit & 1]
    return f"bit{'s' * (len(bits) > 1)} {', '.join(bits)}"
