"""Changes to a register's word as a whole, as it is written, read or packed."""

from collections.abc import Callable, Sequence

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import KIND_MASK, REGISTER_MASK, WHOLE, WRITE
from gtefuzz.models.edits.change import Change, Layer, Spot
from gtefuzz.models.graph.nodes import Node
from gtefuzz.models.lanes import Lanes

_PACKED = ("sxy", "rgb")  # the roles of what a command puts together from fields
_HALVES = {0xFFFF: "its low half", 0xFFFF0000: "its high half"}


def _is_word(node: Node) -> bool:
    is_written = node.op == "input" and node.action & KIND_MASK == WRITE
    return is_written or node.op == "output" or (node.op == "or" and node.role in _PACKED)


def _exchanging(mask: int, distance: int) -> Callable[[Spot, Lanes], Node]:
    def rewrite(spot: Spot, _: Lanes) -> Node:
        word = spot.formula
        up = Node("shl", (Node("and", (word, mask)), distance))
        down = Node("and", (Node("shr", (word, distance)), mask))
        rest = Node("and", (word, WHOLE ^ mask ^ mask << distance))
        return Node("wrap", (Node("or", (Node("or", (up, down)), rest)), 32))

    return rewrite


def _with_bits(op: str) -> Callable[[Spot, Lanes], Node]:
    return lambda spot, bits: Node("wrap", (Node(op, (spot.formula, bits)), 32))


def _halves(_: Spot) -> Sequence[int]:
    """Other masks are read off the target's answers."""
    return 0xFFFF, 0xFFFF0000, 0xFFFFFF, reg.FLAG_WRITABLE


CHANGES = (
    Change(
        "masks",
        _is_word,
        _with_bits("and"),
        _halves,
        {},
        Layer.AROUND,
        says=lambda spot, mask, kept: (
            f"keeps only {_HALVES.get(mask, f'the bits {mask:#010x}')}",
            f"{'returns' if spot.node.op == 'output' else 'keeps'} {kept}",
        ),
    ),
    Change(
        "sets",
        _is_word,
        _with_bits("or"),
        lambda _: (),
        {},
        Layer.AROUND,
        says=lambda _, bits, __: (f"always sets the bits {bits:#010x}", "forces no bit to 1"),
    ),
    Change(
        "number",
        lambda node: node.op == "input" and _is_word(node),
        lambda spot, _: Node("constant", (spot.node.action & REGISTER_MASK,)),
        layer=Layer.WHOLE,
        says=lambda *_: ("takes the register's number", "takes the value that is written"),
    ),
    Change(
        "halves-swapped",
        _is_word,
        _exchanging(0xFFFF, 16),
        layer=Layer.AROUND,
        says=lambda *_: ("swaps the two halves", "leaves both halves in place"),
    ),
    Change(
        "red-blue-swapped",
        _is_word,
        _exchanging(0xFF, 16),
        layer=Layer.AROUND,
        says=lambda *_: ("swaps red and blue", "puts red in bits 0-7 and blue in bits 16-23"),
    ),
)
