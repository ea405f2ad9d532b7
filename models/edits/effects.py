"""Changes to a check or a store: its limits, its bits in FLAG, or the register that it writes."""

from collections.abc import Sequence

import numpy as np

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import KIND_MASK, WRITE
from gtefuzz.models.edits.change import Change, Layer, Spot, near
from gtefuzz.models.graph.nodes import (
    CLAMPED,
    FIELD_TARGETS,
    FLAG_OPERANDS,
    JOINS,
    KEPT,
    LIMIT_OPERANDS,
    NOWHERE,
    TARGET_NAMES,
    Node,
)
from gtefuzz.models.lanes import Lanes

NO_BIT = -1
_BITS = {**{bit: str(bit) for bit in range(32)}, NO_BIT: "none"}
_EXCESSES = {KEPT: "kept", CLAMPED: "clamped", 16: "s16", -16: "u16", -8: "u8", 32: "s32"}
_EXCESSES |= {width: f"s{width}" for width in range(33, 64)} | {-44: "u44"}
_POWERS = [1 << bits for bits in (4, 5, 7, 8, 9, 10, 11, 12, 14, 15, 16, 17, 31, 32, 42, 43, 44)]
# The parts of a limit that each change moves: in the flag node, and in the limit node.
_PARTS = {"": (("",), ("", "-result")), "-test": (("",), ("",)), "-result": ((), ("-result",))}
_PARTS["-flag-test"] = (("",), ())


def _is_check(node: Node) -> bool:
    return node.op in ("flag", "limit")


def _is_flag(node: Node) -> bool:
    return node.op == "flag"


def _limit(side: str, part: str, relative: bool) -> Change:
    def positions(node: Node) -> list[int]:
        if not _is_check(node):
            return []
        names = FLAG_OPERANDS if node.op == "flag" else LIMIT_OPERANDS
        return [names.index(side + each) for each in _PARTS[part][node.op == "limit"]]

    def rewrite(spot: Spot, value: Lanes) -> Node:
        old = spot.formula.operands
        new = {
            at: Node("add", (old[at], value)) if relative else value for at in positions(spot.node)
        }
        return spot.with_operands(new)

    def values(spot: Spot) -> Sequence[int]:
        if relative:
            return (1, -1)
        old = spot.node.operands[positions(spot.node)[0]]
        old = -0x8000 if isinstance(old, Node) else old
        usual = [-each for each in _POWERS] if side == "low" else [each - 1 for each in _POWERS]
        never = -(1 << 61) if side == "low" else 1 << 61
        others = [] if part == "-flag-test" else [*near(old), 0x1000]
        return [old, old + 1, old - 1, 0, *usual, *others, never]

    name = f"{side}{part}{'-by' if relative else ''}"
    return Change(name, lambda node: bool(positions(node)), rewrite, values, {})


def _follows_lm(spot: Spot, _: Lanes) -> Node:
    floor = next((node for node in spot.tape if node.label == "floor"), 0)
    return spot.with_operands(dict.fromkeys((2,) if _is_flag(spot.node) else (1, 3), floor))


def _bit(side: str, relative: bool) -> Change:
    positions = [at for at, name in enumerate(FLAG_OPERANDS) if name.endswith(f"{side}-bit")]

    def rewrite(spot: Spot, value: Lanes) -> Node:
        def moved(bit: int) -> Lanes:
            place = bit.bit_length() - 1 + value if relative else value
            return np.int64(1) << place if bit else 0

        return spot.with_operands({at: moved(spot.node.operands[at]) for at in positions})

    values = [step for step in range(-9, 10) if step] if relative else [NO_BIT, *range(11, 32)]
    name = f"{side}{'-' if side else ''}flag{'-by' if relative else ''}"
    return Change(name, _is_flag, rewrite, lambda _: values, {} if relative else _BITS)


def _joined(side: str) -> Change:
    positions = [at for at, name in enumerate(FLAG_OPERANDS) if name.endswith(f"{side}-joins")]
    ways = dict(enumerate(JOINS[1:], 1))

    def rewrite(spot: Spot, way: Lanes) -> Node:
        return spot.with_operands(dict.fromkeys(positions, way))

    return Change(
        f"{side}{'-' if side else ''}joins", _is_flag, rewrite, lambda _: list(ways), ways
    )


def _unsigned(spot: Spot, bits: Lanes) -> Node:
    """Flipping the top bit makes a signed comparison of an unsigned one."""
    mask, top = np.where(bits == 32, 0xFFFFFFFF, -1), np.iinfo(np.int64).min
    numbers = (1, 2, 3) if _is_flag(spot.node) else (0, 1, 2, 3, 4)
    old = spot.formula.operands
    new = spot.with_operands(
        {at: Node("xor", (Node("and", (old[at], mask)), top)) for at in numbers}
    )
    return new if _is_flag(spot.node) else Node("wrap", (Node("xor", (new, top)), 32))


def _skipped(spot: Spot, _: Lanes) -> Node:
    if _is_flag(spot.node):
        return Node("use", spot.formula.operands[:1])
    return Node("register", (NOWHERE,))


def _stored_aside(spot: Spot, register: Lanes) -> Node:
    """The next stage still gets the value, as it does from a local variable."""
    return spot.with_operands({0: register if _is_target(spot.node) else 0})


def _targets(spot: Spot) -> Sequence[int]:
    """A command stores whole registers, but a write may be taken apart."""
    is_write = spot.node.action & KIND_MASK == WRITE
    return [*reg.STORED, *(FIELD_TARGETS if is_write else ())]


def _is_target(node: Node) -> bool:
    return node.op == "register"


USUAL = (
    Change(
        "to",
        _is_target,
        lambda spot, to: spot.with_operands({0: to}),
        _targets,
        TARGET_NAMES,
        Layer.WHOLE,
    ),
    *(_bit(side, relative=False) for side in ("", "low", "high")),
    *(_limit(side, part, relative=False) for part in _PARTS for side in ("high", "low")),
    Change("low-follows-lm", _is_check, _follows_lm),
)
RARE = (
    Change(
        "excess",
        lambda node: node.op == "limit",
        lambda spot, excess: spot.with_operands({5: excess}),
        lambda _: list(_EXCESSES),
        _EXCESSES,
    ),
    Change("skipped", lambda node: _is_flag(node) or _is_target(node), _skipped, layer=Layer.WHOLE),
    Change(
        "flags-swapped",
        _is_flag,
        lambda spot, _: spot.with_operands(dict(enumerate(spot.formula.operands[5:3:-1], 4))),
    ),
    *map(_joined, ("", "low", "high")),
    Change("forgets", _is_flag, lambda spot, _: spot.with_operands({0: 0})),
    Change(
        "compares",
        lambda node: _is_flag(node) or (node.op == "limit" and node.operands[5] == CLAMPED),
        _unsigned,
        lambda _: (32, 64),
        {32: "u32", 64: "u64"},
        Layer.WHOLE,
    ),
    Change(
        "sets-flag",
        lambda node: _is_flag(node) and not node.operands[5],
        lambda spot, bit: spot.with_operands(dict.fromkeys((4, 5), np.int64(1) << bit)),
        lambda _: range(12, 31),
        _BITS,
    ),
    Change(
        "aside-to",
        lambda node: node.op in ("register", "reloads"),
        _stored_aside,
        _targets,
        TARGET_NAMES,
    ),
    Change(
        "to-by",
        lambda node: _is_target(node) and node.operands[0] < NOWHERE,
        lambda spot, step: spot.with_operands({0: (spot.node.operands[0] + step) % 64}),
        lambda _: [step for step in range(-24, 25) if step],
        {},
    ),
    *(_bit(side, relative=True) for side in ("", "low", "high")),
    *(_limit(side, part, relative=True) for part in _PARTS for side in ("high", "low")),
)
