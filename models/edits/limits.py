"""Changes to a check's limits: what a value is compared with, and what it then becomes."""

from collections.abc import Mapping, Sequence

import numpy as np

from gtefuzz.models.edits.change import Change, Contrast, Layer, Spot, near, one_of
from gtefuzz.models.edits.flags import setting
from gtefuzz.models.graph.formulas import SIGNS, number
from gtefuzz.models.graph.nodes import CLAMPED, FLAG_OPERANDS, KEPT, LIMIT_OPERANDS, Node
from gtefuzz.models.lanes import Lanes

SIDES = {"high": "upper", "low": "lower"}
_OPS = {"high": "gt", "low": "lt"}
_NEVER = 1 << 61  # a limit that no sum reaches, with room left in 64 bits
_EXCESSES = {KEPT: "kept", CLAMPED: "clamped", 16: "s16", -16: "u16", -8: "u8", 32: "s32"}
_EXCESSES |= {width: f"s{width}" for width in range(33, 64)} | {-44: "u44"}
# The sizes of the GTE's fields and of C's types, which a wrong limit is likely to come from.
_POWERS = [1 << bits for bits in (4, 5, 7, 8, 9, 10, 11, 12, 14, 15, 16, 17, 31, 32, 42, 43, 44)]
# The type that an emulator keeps each limited value in.
_WIDTHS = {"ir-limit": 16, "colour-limit": -8, "depth-limit": -16, "screen-limit": 16}
_WIDTHS["ir0-limit"] = 16
# The operands that each change moves, after `high` or `low`: in the flag node, and in the limit.
_PARTS = {
    "": ([""], ["", "-result"]),
    "-test": ([""], [""]),
    "-result": ([], ["-result"]),
    "-flag-test": ([""], []),
    "-cut": ([""], ["", "-result"]),
}
_COMPARISONS = ("lt", "gt", "le", "ge", "eq", "ne")


def _is_check(node: Node) -> bool:
    return node.op in ("flag", "limit")


def _position(node: Node, name: str) -> int:
    return (FLAG_OPERANDS if node.op == "flag" else LIMIT_OPERANDS).index(name)


def _operand(spot: Spot, name: str) -> Lanes:
    return spot.formula.operands[_position(spot.node, name)]


def _spoken(limit: Lanes, step: int = 0) -> str:
    if not isinstance(limit, Node):
        return number(limit + step)
    return f"(lm ? {number(step)} : {number(step - 0x8000)})"


def _other(side: str) -> str:
    return "low" if side == "high" else "high"


def _moved(side: str, part: str, relative: bool) -> Change:
    def names(node: Node) -> list[str]:
        if not _is_check(node) or (part == "-cut" and node.role not in _WIDTHS):
            return []
        return [side + each for each in _PARTS[part][node.op == "limit"]]

    def rewrite(spot: Spot, value: Lanes) -> Node:
        new = {
            _position(spot.node, name): Node("add", (_operand(spot, name), value))
            if relative
            else value
            for name in names(spot.node)
        }
        if part == "-cut" and spot.node.op == "limit":
            return Node("wrap", (spot.with_operands(new), _WIDTHS[spot.node.role]))
        return spot.with_operands(new)

    def values(spot: Spot) -> Sequence[int]:
        if relative:
            return (1, -1)
        old = _operand(spot, side)
        old = -0x8000 if isinstance(old, Node) else old
        usual = [-each if side == "low" else each - 1 for each in (*_POWERS, _NEVER + 1)]
        others = [] if part == "-flag-test" else [*near(old), 0x1000]
        return [old, old + 1, old - 1, 0, *usual, *others]

    def says(spot: Spot, value: int, subject: str) -> Contrast:
        old = _operand(spot, side)
        own, new = _spoken(old), _spoken(old, value) if relative else number(value)
        if part == "-result":
            return f"saturates {subject} to {new}", f"saturates it to {own}"
        beyond = "above" if side == "high" else "below"
        does = {"-test": "counts {} as out of range", "-flag-test": "flags {}"}.get(part)
        does = f"{does} {beyond}" if does else f"gives {{}} the {SIDES[side]} limit"
        yours = f"{does.format(subject)} {new}" + " and then cuts it to its type" * (part == "-cut")
        if value * (1 if side == "high" else -1) >= _NEVER:
            yours = f"has no {SIDES[side]} limit for {'the flag of ' * ('flag' in part)}{subject}"
        return yours, f"{does.format('it')} {own}"

    name = f"{side}{part}{'-by' if relative else ''}"
    layer = Layer.WHOLE if part == "-cut" else Layer.PARTS
    return Change(name, lambda node: bool(names(node)), rewrite, values, {}, layer, says=says)


def _tested_by(spot: Spot, tests: Mapping[str, Node]) -> Node:
    """A limit that lies one beyond the value where its test holds, and else at the value."""
    value, towards = _operand(spot, "value"), {"high": "sub", "low": "add"}
    limits = {side: Node(towards[side], (value, test)) for side, test in tests.items()}
    return spot.with_operands({_position(spot.node, side): limits[side] for side in limits})


def _compared(side: str) -> Change:
    """By another operator, or else with the other limit."""
    own = _OPS[side]
    words = {at: op for at, op in enumerate((*_COMPARISONS, _other(side))) if op != own}

    def rewrite(spot: Spot, which: Lanes) -> Node:
        value, limit, other = (_operand(spot, each) for each in ("value", side, _other(side)))
        tests = [*(Node(op, (value, limit)) for op in _COMPARISONS), Node(own, (value, other))]
        return _tested_by(spot, {side: one_of(which, tests)})

    def says(spot: Spot, which: int, subject: str) -> Contrast:
        op, limit = (words[which], side) if words[which] in SIGNS else (own, _other(side))
        return (
            f"tests {subject} for {SIGNS[op]} {_spoken(_operand(spot, limit))}",
            f"tests it for {SIGNS[own]} {_spoken(_operand(spot, side))}",
        )

    return Change(f"{side}-compare", _is_check, rewrite, lambda _: list(words), words, says=says)


def _gives(side: str) -> Change:
    words = {0: "value", 1: _other(side), 2: "cut"}

    def rewrite(spot: Spot, which: Lanes) -> Node:
        options = [Node("use", (_operand(spot, words[each]),)) for each in (0, 1)]
        options.append(Node("wrap", (options[0], _WIDTHS.get(spot.node.role, 32))))
        return spot.with_operands({_position(spot.node, f"{side}-result"): one_of(which, options)})

    def says(spot: Spot, which: int, subject: str) -> Contrast:
        other = f"gives the {SIDES[words[1]]} limit to"
        yours = ("keeps the value of", other, "keeps the low bits of")[which]
        yours = f"{yours} {subject} beyond the {SIDES[side]} limit"
        return yours, f"saturates it to {_spoken(_operand(spot, side))}"

    return Change(f"{side}-gives", _is_clamp, rewrite, lambda _: list(words), words, says=says)


def _is_clamp(node: Node) -> bool:
    return node.op == "limit" and node.operands[-1] == CLAMPED


def _follows_lm(spot: Spot, _: Lanes) -> Node:
    floor = next((node for node in spot.tape if node.label == "floor"), 0)
    names = ("low", "low-result") if spot.node.op == "limit" else ("low",)
    return spot.with_operands({_position(spot.node, name): floor for name in names})


def _unsigned(sides: Sequence[str]) -> Change:
    def rewrite(spot: Spot, bits: Lanes) -> Node:
        def flipped(name: str) -> Node:
            """Flipping the top bit makes a signed comparison of an unsigned one."""
            kept = Node("and", (_operand(spot, name), np.where(bits == 32, 0xFFFFFFFF, -1)))
            return Node("xor", (kept, np.iinfo(np.int64).min))

        tests = {side: Node(_OPS[side], (flipped("value"), flipped(side))) for side in sides}
        return _tested_by(spot, tests)

    def says(_: Spot, bits: int, subject: str) -> Contrast:
        limit = "the limits" if len(sides) > 1 else f"the {SIDES[sides[0]]} limit"
        return f"compares {subject} with {limit} as u{bits}", "compares it as a signed number"

    name, words = "unsigned" if len(sides) > 1 else f"{sides[0]}-unsigned", {32: "32", 64: "64"}
    return Change(name, _is_check, rewrite, lambda _: list(words), words, says=says)


def _range(spot: Spot) -> str:
    return "..".join(_spoken(_operand(spot, side)) for side in ("low", "high"))


def _tell_excess(spot: Spot, excess: int, subject: str) -> Contrast:
    def fate(each: int, of: str) -> str:
        known = {KEPT: f"keeps all bits of {of}", CLAMPED: f"saturates {of} to {_range(spot)}"}
        return known.get(each, f"wraps {of} to {_EXCESSES[each]}")

    return fate(excess, subject), fate(_operand(spot, "excess"), "it")


def _unchecked(spot: Spot, excess: Lanes) -> Node:
    if spot.node.op == "flag":
        return spot.with_operands({_position(spot.node, f"{side}-bit"): 0 for side in SIDES})
    return spot.with_operands({_position(spot.node, "excess"): excess})


def _tell_unchecked(spot: Spot, excess: int, subject: str) -> Contrast:
    cut = f", and cuts it to {_EXCESSES[excess]}" * (excess != KEPT)
    does = "saturates it to" if "limiter" in spot.node.sites else "checks it against"
    flag = f" and {setting(spot.node)}" if spot.node.op == "flag" else ""
    return f"takes {subject} with no limit and no flag{cut}", f"{does} {_range(spot)}{flag}"


def _one_sided(side: str) -> Change:
    """Emulators have one clamp, which ORGB uses too. What passes it is cut to its type."""
    never = _NEVER if side == "high" else -_NEVER

    def rewrite(spot: Spot, _: Lanes) -> Node:
        if spot.node.op == "clamp":
            return spot.with_operands({1 + (side == "high"): never})
        moved = spot.with_operands({_position(spot.node, side): never})
        return moved if spot.node.op == "flag" else Node("wrap", (moved, _WIDTHS[spot.node.role]))

    def says(spot: Spot, _: int, subject: str) -> Contrast:
        limit = _operand(spot, side) if _is_check(spot.node) else 31 * (side == "high")
        yours = f"has no {SIDES[side]} limit for {subject}"
        return yours, f"gives it the {SIDES[side]} limit {_spoken(limit)}"

    def applies(node: Node) -> bool:
        return node.role in _WIDTHS if _is_check(node) else node.sites[0] == "channel.clamp"

    return Change(f"{side}-unchecked", applies, rewrite, layer=Layer.WHOLE, says=says)


ONE_SIDED = tuple(map(_one_sided, SIDES))
USUAL = (
    Change(
        "unchecked",
        _is_check,
        _unchecked,
        lambda spot: (KEPT, _WIDTHS.get(spot.node.role, KEPT)),
        _EXCESSES,
        says=_tell_unchecked,
    ),
    *(_moved(side, part, relative=False) for part in _PARTS for side in SIDES),
    Change(
        "low-follows-lm",
        _is_check,
        _follows_lm,
        says=lambda spot, _, subject: (
            f"lets lm set the lower limit of {subject}",
            f"gives it the lower limit {_spoken(_operand(spot, 'low'))}, whatever lm is",
        ),
    ),
)
RARE = (
    Change(
        "excess",
        lambda node: node.op == "limit",
        lambda spot, excess: spot.with_operands({_position(spot.node, "excess"): excess}),
        lambda _: list(_EXCESSES),
        _EXCESSES,
        says=_tell_excess,
        is_odd=lambda excess: excess > 32 and excess != 44,
    ),
    *map(_compared, SIDES),
    *map(_gives, SIDES),
    *map(_unsigned, (("low", "high"), ("low",), ("high",))),
    *(_moved(side, part, relative=True) for part in _PARTS for side in SIDES),
)
