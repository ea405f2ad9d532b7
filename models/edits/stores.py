"""Changes to where a value is stored."""

from collections.abc import Callable, Sequence

import numpy as np

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import KIND_MASK, WRITE
from gtefuzz.models.edits.change import NEIGHBOURS, Change, Contrast, Layer, Spot
from gtefuzz.models.edits.flags import setting
from gtefuzz.models.graph.nodes import FIELD_OPERANDS, FIELD_TARGETS, NOWHERE, TARGET_NAMES, Node
from gtefuzz.models.lanes import Lanes

_BY_NAME = {name: target for target, name in TARGET_NAMES.items()}
_IN_ORDER = [_BY_NAME[each.name] for each in FIELD_OPERANDS]


def _is_target(node: Node) -> bool:
    return node.op == "register"


def _is_written(node: Node) -> bool:
    return _is_target(node) and node.action & KIND_MASK == WRITE


def _targets(spot: Spot) -> Sequence[int]:
    """A command stores whole registers, but a write may be taken apart."""
    return [*reg.STORED, *(FIELD_TARGETS if _is_written(spot.node) else ())]


def name_of(target: int) -> str:
    return TARGET_NAMES.get(target) or reg.NAMES[target % len(reg.NAMES)]


def _redirection(
    name: str,
    applies: Callable[[Node], bool],
    target: Callable[[int, Lanes], Lanes],
    steps: Sequence[int] = (),
) -> Change:
    """To a target that is named, or else to one that is some steps from its own."""

    def rewrite(spot: Spot, value: Lanes) -> Node:
        # A `reloads` of 0 still gives the next stage the value, as a local variable would.
        is_target = _is_target(spot.node)
        return Node("register", (target(spot.node.operands[0], value) if is_target else 0,))

    def says(spot: Spot, value: int, subject: str) -> Contrast:
        other = name_of(int(target(spot.node.operands[0], value)))
        yours = f"stores the result for {subject} in {other}".replace("in nowhere", "nowhere")
        return yours, f"stores the result in {subject}"

    values, words = ((lambda _: steps), {}) if steps else (_targets, TARGET_NAMES)
    return Change(name, applies, rewrite, values, words, Layer.WHOLE, says=says)


def _skipped(spot: Spot, _: Lanes) -> Node:
    if _is_target(spot.node):
        return Node("register", (NOWHERE,))
    return Node("use", spot.formula.operands[:1])


def _tell_skipped(spot: Spot, _: int, subject: str) -> Contrast:
    if _is_target(spot.node):
        return f"does not store {subject}", "stores it"
    return f"sets no flag for {subject}", f"{setting(spot.node)} for it out of range"


USUAL = (
    Change(
        "skipped",
        lambda node: node.op in ("register", "flag"),
        _skipped,
        layer=Layer.WHOLE,
        says=_tell_skipped,
    ),
    _redirection("to", _is_target, lambda _, to: to),
)
RARE = (
    _redirection("aside-to", lambda node: node.op in ("register", "reloads"), lambda _, to: to),
    _redirection(
        "to-by",
        lambda node: _is_target(node) and node.operands[0] < NOWHERE,
        lambda home, step: (home + step) % 64,
        [step for step in range(-24, 25) if step],
    ),
    _redirection(
        "to-field-by",
        lambda node: _is_written(node) and node.operands[0] in _IN_ORDER,
        lambda home, step: np.take(_IN_ORDER, _IN_ORDER.index(home) + step, mode="wrap"),
        NEIGHBOURS,
    ),
)
