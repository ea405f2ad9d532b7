"""Changes to what a check does to FLAG."""

from collections.abc import Callable

import numpy as np

from gtefuzz.models.edits.change import NEIGHBOURS, Change, Contrast, Spot
from gtefuzz.models.graph.nodes import FLAG_OPERANDS, JOINS, Node
from gtefuzz.models.lanes import Lanes

NO_BIT = -1  # since 0 is a bit's number
_BITS = {**{bit: str(bit) for bit in range(32)}, NO_BIT: "none"}
_WHEN = {"": "out of range", "low-": "below the limit", "high-": "above the limit"}
_ASSIGNMENTS = dict(zip(JOINS, ("|=", "=", "^=", "+=", "&="), strict=True))


def _is_flag(node: Node) -> bool:
    return node.op == "flag"


def _positions(ending: str) -> list[int]:
    return [at for at, name in enumerate(FLAG_OPERANDS) if name.endswith(ending)]


def _bits(low: int, high: int, place: Callable[[int], int] = lambda e: e.bit_length() - 1) -> str:
    """What a check with these two masks sets."""
    bits = [str(e) for e in dict.fromkeys(map(place, filter(None, (high, low)))) if e >= 0]
    return f"sets FLAG bit {' or '.join(bits)}" if bits else "sets no flag"


def setting(check: Node) -> str:
    """For a value out of its range."""
    return _bits(*(check.operands[at] for at in _positions("bit")))


def _moved(side: str, relative: bool) -> Change:
    positions = _positions(f"{side}bit")

    def place(bit: int, value: Lanes) -> Lanes:
        return bit.bit_length() - 1 + value if relative else value

    def rewrite(spot: Spot, value: Lanes) -> Node:
        old = {at: spot.node.operands[at] for at in positions}
        return spot.with_operands(
            {at: bit and np.int64(1) << place(bit, value) for at, bit in old.items()}
        )

    def says(spot: Spot, value: int, subject: str) -> Contrast:
        low, high = (spot.node.operands[positions[end]] for end in (0, -1))
        yours, consoles = _bits(low, high, lambda bit: place(bit, value)), _bits(low, high)
        return f"{yours} for {subject} {_WHEN[side]}", f"{consoles} for it {_WHEN[side]}"

    values = NEIGHBOURS if relative else (NO_BIT, *range(11, 32))
    name, words = f"{side}flag{'-by' if relative else ''}", {} if relative else _BITS
    return Change(name, _is_flag, rewrite, lambda _: values, words, says=says)


def _joined(side: str) -> Change:
    ways = dict(enumerate(JOINS[1:], 1))

    def rewrite(spot: Spot, way: Lanes) -> Node:
        return spot.with_operands(dict.fromkeys(_positions(f"{side}joins"), way))

    def says(_: Spot, way: int, subject: str) -> Contrast:
        yours = f"flags {subject} {_WHEN[side]} with FLAG {_ASSIGNMENTS[ways[way]]} bit"
        return yours, "flags it with FLAG |= bit"

    return Change(f"{side}joins", _is_flag, rewrite, lambda _: list(ways), ways, says=says)


def _swapped(spot: Spot, _: Lanes) -> Node:
    low, high = _positions("bit")
    return spot.with_operands({low: spot.formula.operands[high], high: spot.formula.operands[low]})


USUAL = tuple(_moved(side, relative=False) for side in _WHEN)
RARE = (
    Change(
        "flags-swapped",
        _is_flag,
        _swapped,
        says=lambda spot, _, subject: (
            f"swaps the two overflow flags of {subject}",
            f"{setting(spot.node)} for it, the first when it is too high",
        ),
    ),
    *map(_joined, _WHEN),
    Change(
        "forgets",
        _is_flag,
        lambda spot, _: spot.with_operands({0: 0}),
        says=lambda _, __, subject: (f"clears FLAG at the check of {subject}", "keeps FLAG there"),
    ),
    Change(
        "sets-flag",
        lambda node: _is_flag(node) and not node.operands[_positions("high-bit")[0]],
        lambda spot, bit: spot.with_operands(dict.fromkeys(_positions("bit"), np.int64(1) << bit)),
        lambda _: range(12, 31),
        _BITS,
        says=lambda _, bit, subject: (f"sets FLAG bit {bit} for {subject}", "sets no flag for it"),
    ),
    *(_moved(side, relative=True) for side in _WHEN),
)
