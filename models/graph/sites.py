"""Give each operand a node of its own, and each node the name by which edits know it.

Checks, stores and a few values have a role. Any other operation is named after the role whose
formula it is in, as `sum.mul`, and an operand after what takes it, as `sum.mul.b`. These names are
part of a cause, and so must not change.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import product

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK, REGISTER_MASK
from gtefuzz.models.graph.nodes import OPERAND_NAMES, Node, Tape

# The operands that an edit may change apart from their node, by position. For other ops, all.
_SLOTS: dict[str, dict[int, str]] = {
    **{op: {0: "in"} for op in ("store", "output", "entry", "named")},
    "flag": {1: "tested"},
    "wrap": {0: "a"},
    **{op: {} for op in ("limit", "register", "reloads", "input", "use")},
}
# Registers that an emulator declares together, each by its first. Any other is a family alone.
_ARRAYS = {reg.VXY0: "vectors", reg.IR1: "irs", reg.SXY0: "points", reg.SZ0: "depths"}
_ARRAYS |= {reg.RGB0: "colours", reg.MAC1: "macs", reg.OFX: "offsets", reg.ZSF3: "scales"}
_ARRAYS |= {reg.ROTATION: "rotation", reg.LIGHT: "light-matrix", reg.LIGHT_COLOUR: "colour-matrix"}
_ARRAYS |= {
    reg.TRANSLATION: "translation",
    reg.BACKGROUND: "background",
    reg.FAR_COLOUR: "far-colour",
}
_ALONE = (
    reg.RGBC,
    reg.OTZ,
    reg.IR0,
    reg.RES1,
    reg.MAC0,
    reg.IRGB,
    reg.LZCS,
    reg.H,
    reg.DQA,
    reg.DQB,
    reg.FLAG,
)
_MATRICES = (reg.ROTATION, reg.LIGHT, reg.LIGHT_COLOUR)
_FIRSTS = _ARRAYS | {each: f"{reg.NAMES[each]}-type" for each in _ALONE}
_TYPES = {"signed-operands": reg.SIGNED_16, "unsigned-operands": reg.UNSIGNED_16}
FAMILIES = frozenset((*_FIRSTS.values(), *_TYPES))
STATEMENTS = ("stage", "accumulation")  # of many nodes, which can only be left out


def family_of(register: int) -> str:
    return _FIRSTS[max(first for first in _FIRSTS if first <= register)]


def shares_code(transfers: Iterable[int], others: Iterable[int]) -> bool:
    """Whether one line is likely to serve some of both: it is for neighbours, for a family, and
    for the same place in two matrices."""

    def places(register: int) -> set[int]:
        return {register - first for first in _MATRICES if 0 <= register - first < 5}

    pairs = ((a & REGISTER_MASK, b & REGISTER_MASK) for a, b in product(transfers, others))
    return any(
        family_of(a) == family_of(b) or abs(a - b) == 1 or places(a) & places(b) for a, b in pairs
    )


def with_sites(nodes: list[Node]) -> Tape:
    uses = Counter(each for node in nodes for each in node.operands if isinstance(each, Node))
    owners: dict[Node, Node] = {}
    for node in nodes:
        if node.sites:
            _name_formula(node, node, Counter(), owners)
    single = {each for each in owners if uses[each] == 1}
    tape: list[Node] = []
    for node in nodes:
        if node.sites or node.op == "input":
            node.sites = node.sites or ("input",)
            tape += [*_own_operands(node, single), node]
    _inherit_places(tape, owners)
    return Tape(tape)


def _name_formula(node: Node, owner: Node, seen: Counter[object], owners: dict[Node, Node]) -> None:
    for each in node.operands:
        if isinstance(each, Node) and not each.sites and each.op not in ("load", "input"):
            _name_formula(each, owner, seen, owners)
            # By stage, so that a formula has the same names wherever it is used.
            seen[each.stage, each.op] += 1
            count = seen[each.stage, each.op]
            each.sites, owners[each] = (
                (f"{owner.role}.{each.op}{count if count > 1 else ''}",),
                owner,
            )


def _own_operands(node: Node, single: set[Node]) -> list[Node]:
    """A constant, a load, or one use of a value that has a role or several uses."""
    operands, made = list(node.operands), []
    for position, slot in _SLOTS.get(node.op, dict(enumerate("abcde"))).items():
        if position >= len(operands):
            break
        taken = operands[position]
        name = f"{node.sites[0]}.{slot}".replace(".in.in", ".value")
        if not isinstance(taken, Node):
            own = replace(node, op="constant", operands=(taken,), sites=(name,), label="")
        elif taken.op == "load":
            label = OPERAND_NAMES.get(taken.operands, "hidden")
            sites: tuple[str, ...] = (name, family_of(register := taken.operands[0]))
            if node.action & KIND_MASK == COMMAND:
                sites = (name, label, sites[1], *(e for e in _TYPES if register in _TYPES[e]))
            own = replace(node, op="load", operands=taken.operands, sites=sites, label=label)
        elif taken not in single:
            own = replace(node, op="use", operands=(taken,), sites=(name,), label="")
        else:
            continue
        operands[position] = own
        made.append(own)
    node.operands = tuple(operands)
    return made


def _inherit_places(tape: list[Node], owners: dict[Node, Node]) -> None:
    """An operation has the row and column of all that take its value, if they agree."""
    takers: dict[Node, list[Node]] = defaultdict(list)
    for node in reversed(tape):
        inherits = node in owners or node.op in ("constant", "load", "use")
        for axis in ("row", "column") if inherits else ():
            places = {getattr(each, axis) for each in takers[node]}
            setattr(node, axis, places.pop() if len(places) == 1 else None)
        for each in node.operands:
            if isinstance(each, Node):
                takers[each].append(node)
