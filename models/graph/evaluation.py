"""Compute a tape, with some of its nodes rewritten, on columns of int64."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gtefuzz.models import lanes
from gtefuzz.models.graph.nodes import CLAMPED, FIELD_TARGETS, KEPT, WHOLE, Node, Tape
from gtefuzz.models.lanes import Lanes

Rewrites = Mapping[Node, Node]
_PASSING = frozenset(("named", "use", "entry", "register", "reloads", "output"))
_ONE = np.int64(1)


class Graph(NamedTuple):
    tape: Tape
    rewrites: Rewrites  # what edits make of its nodes
    passes: int  # that it takes, where an edit looks ahead


def _wrap(value: Lanes, width: Lanes) -> Lanes:
    if type(width) is int:
        return value << 64 - width >> 64 - width if width > 0 else value & (1 << -width) - 1
    half = lanes.only_if(width > 0, _ONE << width - 1)
    return (value + half & (_ONE << abs(width)) - 1) - half


def _flag(before: Lanes, value: Lanes, *rest: Lanes) -> Lanes:
    low, high, low_bit, high_bit, low_joins, high_joins = rest
    if type(low_joins) is int and type(high_joins) is int and not low_joins | high_joins:
        below, above = value < low, value > high
        if not np.count_nonzero(outside := below | above):
            return before
        return before | (
            outside * low_bit if low_bit is high_bit else below * low_bit | above * high_bit
        )
    for outside, bit, joins in (
        (value < low, low_bit, low_joins),
        (value > high, high_bit, high_joins),
    ):
        ways = before | bit, bit, before ^ bit, before + bit, before & bit
        before = np.where(outside & (bit != 0), _choose(joins, *ways), before)
    return before


def _limit(value: Lanes, *rest: Lanes) -> Lanes:
    low, high, low_result, high_result, excess = rest
    if type(excess) is int and excess != CLAMPED:
        return value if excess == KEPT else _wrap(value, excess)
    if (
        type(excess) is int
        and low is low_result
        and high is high_result
        and _are_in_order(low, high)
    ):
        return np.minimum(np.maximum(value, low), high)
    clamped = np.where(value < low, low_result, np.where(value > high, high_result, value))
    if type(excess) is int:
        return clamped
    unclamped = np.where(excess == KEPT, value, _wrap(value, excess))
    return np.where(excess == CLAMPED, clamped, unclamped)


def _are_in_order(low: Lanes, high: Lanes) -> bool:
    return bool(low <= high if type(low) is type(high) is int else (low <= high).all())


def _comparison(compare: np.ufunc) -> Callable[[Lanes, Lanes], Lanes]:
    return lambda a, b: compare(a, b).astype(np.int64)


def _choose(index: Lanes, *options: Lanes) -> Lanes:
    return lanes.choose(np.asarray(index), options)


def _first(value: Lanes, *_: Lanes) -> Lanes:
    return value


OPS: dict[str, Callable[..., Lanes]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.floor_divide,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "lt": _comparison(np.less),
    "le": _comparison(np.less_equal),
    "gt": _comparison(np.greater),
    "ge": _comparison(np.greater_equal),
    "eq": _comparison(np.equal),
    "ne": _comparison(np.not_equal),
    "both": _comparison(np.logical_and),
    "either": _comparison(np.logical_or),
    "wrap": _wrap,
    "select": np.where,
    "choose": _choose,
    "clamp": lambda value, low, high: np.minimum(np.maximum(value, low), high),
    "length": lambda value: lanes.bit_length(np.asarray(value)),
    "float": lambda value: lanes.through_float(np.asarray(value)),
    "flag": _flag,
    "limit": _limit,
    "constant": np.int64,
    **dict.fromkeys(_PASSING, _first),
}


class Evaluation:
    """`registers` gives each as it is at the start. Those that the tape stores go to `stored`."""

    def __init__(
        self,
        registers: Any,
        inputs: Mapping[int, Lanes],
        rewrites: Rewrites,
        earlier: Mapping[Node, Lanes] | None = None,
    ) -> None:
        self._initial, self._inputs, self._rewrites = registers, inputs, rewrites
        self._earlier = earlier or {}  # the values of another pass, for a `peek` at a later node
        self.stored: dict[int, Lanes] = {}
        self.values: dict[Node, Lanes] = {}

    def run(self, tape: Iterable[Node]) -> None:
        values, rewrites = self.values, self._rewrites
        with np.errstate(all="ignore"):
            for node in tape:
                # Most nodes only hand a value on, and a call would cost more than all the rest.
                if node in rewrites:
                    values[node] = self.compute(rewrites[node])
                elif node.op in _PASSING:
                    first = node.operands[0]
                    values[node] = values[first] if type(first) is Node else first
                elif op := OPS.get(node.op):
                    values[node] = op(*[values[e] if type(e) is Node else e for e in node.operands])
                else:
                    values[node] = self.compute(node)

    def value(self, operand: Any) -> Lanes:
        if type(operand) is not Node:
            return operand
        known = self.values.get(operand)
        return self.compute(operand) if known is None else known

    def compute(self, node: Node) -> Lanes:
        if op := OPS.get(node.op):
            return op(*map(self.value, node.operands))
        return getattr(self, f"_{node.op}")(node, *node.operands)

    def register(self, number: int) -> Lanes:
        return self.stored[number] if number in self.stored else self._initial[number]

    def gather(self, index: Lanes, option: Callable[[int], Lanes]) -> Lanes:
        return option(int(index))

    def _input(self, node: Node) -> Lanes:
        return self._inputs[node.action]

    def _load(self, _: Node, register: Lanes, shift: Lanes, width: Lanes) -> Lanes:
        value = self.gather(register, self.register)
        if type(width) is type(shift) is int and width > 0:
            return value if width == WHOLE else value << 64 - width - shift >> 64 - width
        return _wrap(value >> shift, width)

    def _initially(self, _: Node, register: Lanes) -> Lanes:
        return self.gather(register, self._initial.__getitem__)

    def _peek(self, _: Node, which: Lanes, nodes: tuple[Node, ...]) -> Lanes:
        def option(index: int) -> Lanes:
            known = self.values.get(nodes[index])
            return self._earlier.get(nodes[index], np.int64(0)) if known is None else known

        return self.gather(which, option)

    def _store(self, _: Node, value: Any, target: Any, home: int, reloads: Any) -> Lanes:
        """Its own value is what the next stage takes: as a rule, the register that was meant."""
        value, target = _wrap(np.asarray(self.value(value), np.int64), WHOLE), self.value(target)
        is_fixed = type(target) is int
        for each in (
            [target] if is_fixed else np.flatnonzero(np.bincount(np.ravel(target))).tolist()
        ):
            register, word = each, value
            if field := FIELD_TARGETS.get(each):
                register = field.register
                word = _wrap(field.insert(self.register(register), value), WHOLE)
            if not is_fixed:
                word = np.where(target == each, word, self.register(register))
            self.stored[register] = word
        reloads = self.value(reloads)
        if type(reloads) is int:
            return self.register(home) if reloads else value
        return np.where(reloads, self.register(home), value)
