"""Changes to a value: its operator, its operands, its width, or where it comes from."""

from collections.abc import Callable, Sequence

import numpy as np

from gtefuzz.models.datapath import RECIPROCALS
from gtefuzz.models.edits import origins
from gtefuzz.models.edits.change import NEIGHBOURS, Change, Layer, Spot, near, one_of
from gtefuzz.models.graph.formulas import SIGNS, width_name
from gtefuzz.models.graph.nodes import OPERANDS, WHOLE, Node
from gtefuzz.models.lanes import Lanes
from gtefuzz.models.registers import LZCS

_ARITHMETIC = ("add", "sub", "mul", "div", "and", "or", "xor", "shl", "shr", "both", "either")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_OP_NAMES = (*_ARITHMETIC, *_COMPARISONS)
_WIDTHS = {each: width_name(each) for size in range(1, 64) for each in (size, -size)}
_USUAL_WIDTHS = (32, 16, -16, -32, -8, 8, 44)  # C's types, negative if unsigned, and a sum's
_OPERAND_WORDS = {index: each.name for index, each in enumerate(OPERANDS)}
_OF_A_SHIFTED_SUM = ("depth", "ir3-flag", "depth-limit", "ir0-limit")
_LZCS = Node("load", (LZCS, 0, WHOLE))
_MODES = {0: "shift", 1: "floor"}


def _is_value(node: Node) -> bool:
    return node.op not in ("flag", "limit", "register", "reloads", "store", "output", "input")


def _is_computed(node: Node) -> bool:
    return _is_value(node) and node.op != "constant"


def _is_operand(node: Node) -> bool:
    is_named = node.op == "named" and node.label in ("", "depth")
    return is_named or node.op in ("load", "use", "choose")


def _is(*ops: str) -> Callable[[Node], bool]:
    return lambda node: node.op in ops


def _once_decoded(applies: Callable[[Node], bool]) -> Callable[[Node], bool]:
    return lambda node: applies(node) and node.stage != "decode"


def _these(*values: int) -> Callable[[Spot], Sequence[int]]:
    return lambda _: values


def _constants(spot: Spot) -> Sequence[int]:
    if spot.node.op == "constant":
        return near(int(spot.node.operands[0]))
    source = spot.node.operands[0] if spot.node.op == "use" else spot.node
    usual = {"shift": (*range(17),), "floor": (-0x8000,), "quotient": (0x1FFFF,)}
    return (0, 1, *usual.get(source.role, (2, 3) if source.stage == "main" else ()))


def _other_op(spot: Spot, which: Lanes) -> Node:
    return one_of(which, [Node(op, spot.formula.operands) for op in _OP_NAMES])


def _other_ops(spot: Spot) -> Sequence[int]:
    family = _ARITHMETIC if spot.node.op in _ARITHMETIC else _COMPARISONS
    return [_OP_NAMES.index(op) for op in family if op != spot.node.op]


def _rounded(spot: Spot, way: Lanes) -> Node:
    value, bits = spot.formula.operands
    lost = Node("sub", (Node("shl", (1, bits)), 1))
    to_zero = Node("select", (Node("lt", (value, 0)), lost, 0))
    to_nearest = Node("shr", (Node("shl", (1, bits)), 1))
    return Node("shr", (Node("add", (value, one_of(way, [to_zero, to_nearest]))), bits))


def _shifted(spot: Spot, bits: Lanes) -> Node:
    right, left = Node("shr", (spot.formula, bits)), Node("shl", (spot.formula, -bits))
    return one_of((np.asarray(bits) < 0).astype(int), [right, left])


def _mode(spot: Spot, which: Lanes) -> Node:
    named = {node.label: node for node in spot.tape if node.op == "named"}
    return origins.peek(which, [named.get(name, spot.node) for name in _MODES.values()])


def _shifted_by_sf(spot: Spot, left: Lanes) -> Node:
    return one_of(left, [Node(op, (spot.formula, _mode(spot, 0))) for op in ("shr", "shl")])


def _taken_from(axis: str) -> Change:
    """Values 0 to 2 name a place; then come the next one round, the one before, and the mirror."""
    first = 0 if axis == "vertex" else 1

    def rewrite(spot: Spot, which: Lanes) -> Node:
        own = getattr(spot.node, axis)
        places = (0, 1, 2, (own + 1) % 3, (own - 1) % 3, 2 - own)
        return origins.from_siblings(
            spot, which, [origins.sibling(spot, **{axis: each}) for each in places]
        )

    def applies(node: Node) -> bool:
        return _is_computed(node) and getattr(node, axis) is not None

    words = dict(
        enumerate([*(str(first + each) for each in range(3)), "next", "previous", "mirror"])
    )
    return Change(f"from-{axis}", applies, rewrite, _these(*words), words, Layer.WHOLE, True)


def _has_product(node: Node) -> bool:
    inner = {"sub": 1, "shl": 0}.get(node.op)
    return inner is not None and getattr(node.operands[inner], "op", "") == "mul"


def _added_factor(spot: Spot, which: Lanes) -> Node:
    """With + for *, one factor falls out of the term that it was in."""
    inner = int(spot.node.op == "sub")
    factors = spot.node.operands[inner].operands
    sums = [Node("add", (spot.with_operands({inner: factors[1 - e]}), factors[e])) for e in (0, 1)]
    return one_of(which, sums)


def _entry(spot: Spot, packed: Lanes) -> Node:
    """The value is the index, and then the entry as its last two hex digits."""
    here = Node("eq", (spot.node.operands[1], packed >> 8))
    return Node("select", (here, packed & 0xFF, spot.formula))


def _counted(name: str, when: str, unless: Callable[[Spot], Node]) -> Change:
    """A count of leading bits that has nothing to stop at."""
    return Change(
        name,
        lambda node: node.op == "length" and node.role == "read",
        lambda spot, count: Node("select", (unless(spot), spot.formula, 32 - count)),
        _these(*range(-1, 32), 33),
        {},
        Layer.WHOLE,
        says=lambda _, count, __: (f"counts {count} when {when}", f"counts 32 when {when}"),
    )


CHANGES = (
    Change(
        "only",
        _is(*_ARITHMETIC, "wrap", "clamp"),
        lambda spot, at: one_of(at, [Node("use", (e,)) for e in spot.formula.operands[:2]]),
        lambda spot: (0, 1) if spot.node.op in _ARITHMETIC else (0,),
        {0: "a", 1: "b"},
        Layer.WHOLE,
    ),
    Change(
        "is", _is_value, lambda _, value: Node("constant", (value,)), _constants, {}, Layer.WHOLE
    ),
    Change(
        "op",
        _is(*SIGNS),
        _other_op,
        _other_ops,
        dict(enumerate(_OP_NAMES)),
        Layer.WHOLE,
        is_odd=lambda op: _OP_NAMES[op] in ("both", "either"),
    ),
    Change(
        "width",
        _is("wrap"),
        lambda spot, width: spot.with_operands({1: width}),
        _these(*_WIDTHS),
        _WIDTHS,
        is_odd=lambda width: width not in _USUAL_WIDTHS,
    ),
    Change(
        "wraps",
        _is_computed,
        lambda spot, width: Node("wrap", (spot.formula, width)),
        _these(*_USUAL_WIDTHS),
        _WIDTHS,
        Layer.AROUND,
    ),
    Change(
        "reads",
        _is_operand,
        lambda _, index: Node(
            "load", (origins.REGISTER[index], origins.SHIFT[index], origins.WIDTH[index])
        ),
        origins.at_hand,
        _OPERAND_WORDS,
        Layer.WHOLE,
    ),
    Change(
        "reads-shifted",
        lambda node: _is_operand(node) and node.op != "load" and node.role in _OF_A_SHIFTED_SUM,
        lambda _, index: Node("shr", (Node("load", (origins.REGISTER[index], 0, WHOLE)), 12)),
        _these(*(at for at, name in _OPERAND_WORDS.items() if name.startswith("MAC"))),
        _OPERAND_WORDS,
        Layer.WHOLE,
    ),
    Change(
        "masked",
        _is("clamp"),
        lambda spot, _: Node("and", spot.formula.operands[::2]),
        layer=Layer.WHOLE,
    ),
    Change(
        "swapped",
        _is("sub", "shl", "shr", "div"),
        lambda spot, _: Node(spot.formula.op, spot.formula.operands[::-1]),
    ),
    Change(
        "reversed",
        _is("shr"),
        lambda spot, width: Node("wrap", (Node("shl", spot.formula.operands), width)),
        _these(32, -32, 16),
        _WIDTHS,
        Layer.WHOLE,
    ),
    Change(
        "rounds",
        _is("shr"),
        _rounded,
        _these(0, 1),
        {0: "to-zero", 1: "to-nearest"},
        Layer.WHOLE,
        says=lambda _, way, subject: (
            f"rounds {subject} {('toward zero, as a division does', 'to nearest')[way]}",
            "rounds down, by an arithmetic shift",
        ),
    ),
    *map(_taken_from, ("row", "column", "vertex")),
    Change(
        "index",
        lambda node: _is_operand(node) and None not in (node.row, node.column),
        origins.transposed,
        _these(0, 1, 2),
        {0: "transposed", 1: "row-twice", 2: "column-twice"},
        Layer.WHOLE,
        looks_ahead=True,
    ),
    Change(
        "register-by",
        _is("load"),
        lambda spot, step: spot.with_operands({0: (spot.formula.operands[0] + step) % 64}),
        _these(*(step for step in range(-31, 33) if step)),
        {},
    ),
    Change(
        "field-by",
        lambda node: node.op == "load" and node.operands in origins.FIELD_PLACES,
        origins.neighbouring_field,
        _these(*NEIGHBOURS),
        {},
        Layer.WHOLE,
    ),
    Change(
        "reads-new",
        _is_operand,
        origins.read_new,
        origins.stored_later,
        _OPERAND_WORDS,
        Layer.WHOLE,
        True,
    ),
    Change(
        "reads-old",
        _is_operand,
        lambda _, index: origins.field(Node("initially", (origins.REGISTER[index],)), index),
        origins.stored_before,
        _OPERAND_WORDS,
        Layer.WHOLE,
    ),
    Change(
        "takes",
        _once_decoded(_is_operand),
        lambda spot, which: origins.from_siblings(spot, which, origins.locals_of(spot)),
        lambda spot: [
            at for at, each in enumerate(origins.locals_of(spot)) if each is not spot.node
        ],
        dict(enumerate(origins.LOCALS)),
        Layer.WHOLE,
        looks_ahead=True,
    ),
    Change("adds", _has_product, _added_factor, _these(0, 1), {0: "a", 1: "b"}, Layer.WHOLE),
    Change(
        "other-half",
        lambda node: node.op == "load" and node.operands[2] == 16,
        lambda spot, _: spot.with_operands({1: spot.formula.operands[1] ^ 16}),
    ),
    _counted("of-zero", "LZCS is 0 or -1", lambda spot: spot.formula.operands[0]),
    _counted("of-all-zeros", "LZCS is 0", lambda _: _LZCS),
    _counted("of-all-ones", "LZCS is -1", lambda _: Node("add", (_LZCS, 1))),
    Change(
        "follows", _once_decoded(_is("constant")), _mode, _these(0), {0: "sf", 1: "lm"}, Layer.WHOLE
    ),
    Change(
        "entry",
        _is("entry"),
        _entry,
        _these(),  # only the entries that wrong cases use are worth trying
        {},
        Layer.AROUND,
        bounds=range(len(RECIPROCALS) << 8),
        says=lambda _, packed, __: (
            f"has {packed & 0xFF:#04x} at index {packed >> 8:#x} of its table",
            f"uses {RECIPROCALS[packed >> 8]:#04x} at index {packed >> 8:#x}",
        ),
    ),
    Change(
        "negated", _is_computed, lambda spot, _: Node("sub", (0, spot.formula)), layer=Layer.AROUND
    ),
    Change(
        "plus",
        _is_value,
        lambda spot, step: Node("add", (spot.formula, step)),
        _these(1, -1),
        {},
        Layer.AROUND,
    ),
    Change(
        "drops-bits",
        _is_computed,
        lambda spot, bits: Node("and", (spot.formula, -1 << bits)),
        _these(4, 8, 12),
        {},
        Layer.AROUND,
        bounds=range(64),
    ),
    Change(
        "shifts",
        _is_computed,
        _shifted,
        _these(1, -1, 4, -4, 8, -8, 12, -12, 16, -16),
        {},
        Layer.AROUND,
    ),
    Change(
        "sf-shifts",
        _once_decoded(_is_computed),
        _shifted_by_sf,
        _these(0, 1),
        {0: "right", 1: "left"},
        Layer.AROUND,
    ),
)
