"""Find the moments at which the target computes the nodes that a cause edits."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gtefuzz.adapters.source.tracing import COMPARISON, LOAD, STORE
from gtefuzz.fuzzer.places.flow import Marks
from gtefuzz.fuzzer.places.moments import Label, Moments
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.graph.nodes import Node, Tape
from gtefuzz.models.lanes import Mask

_MOST_NODES = 24  # an edit of more is the same in each row and vertex


def value_marks(moments: Moments) -> Marks:
    """
    - `first` is the earliest store of a wrong value, and `wrong` any.
    - `narrow` keeps a right value in too few bits, in the cases that fail and seldom in others.
    """
    is_store = moments.kinds == STORE
    wrong = is_store & (moments.labels == Label.WRONG)
    right = np.array(list(moments.right.values()))
    narrow, failing = np.zeros(len(moments)), moments.experiment.failing
    for moment in np.flatnonzero(is_store & (moments.labels == Label.RIGHT) & (moments.sizes < 8)):
        values, half = (
            right[moments.is_right[moment, : len(right)]],
            1 << 8 * int(moments.sizes[moment]) - 1,
        )
        for low in (-half, 0):
            lost = (values < low) | (values >= low + 2 * half)
            is_telling = lost[:, failing].all(axis=1) & (
                lost[:, ~failing].sum(axis=1) * 2 <= (~failing).sum()
            )
            narrow[moment] += is_telling.any()
    return {"first": _first(wrong) * 1.0, "wrong": wrong * 1.0, "narrow": narrow}


def anchor_marks(moments: Moments, parts: tuple[Cause, ...], numbers: set[int]) -> Marks:
    """
    - `result` is the first store of a value that depends on an edited node, `operand` the last load
      before that of one of its inputs, and `test` a comparison of one.
    - `neighbour` stores the register before or after an edited store.
    - `number` has a constant that the cause names.
    """
    marks: Marks = defaultdict(lambda: np.zeros(len(moments)))
    columns = {key: column for column, key in enumerate(moments.theirs)}
    tapes: dict[int, list[Node]] = defaultdict(list)
    for step, node in columns:
        tapes[step].append(node)

    def having(step: int, nodes: set[Node]) -> Mask:
        held = moments.is_theirs[:, [columns[step, each] for each in nodes]].any(axis=1)
        return np.asarray(held & (moments.steps == step))

    for step, tape, node in _edited(tapes, parts):
        later = _dependents(tape, _partners(tape, node))
        fresh = having(step, later) & ~having(step, set(tape) - later)
        result = _first(fresh & (moments.kinds == STORE))
        inputs = having(step, _inputs(node))
        marks["result"] += result
        before = np.arange(len(moments)) < (result.argmax() if result.any() else len(moments))
        marks["operand"] += _first((inputs & before & (moments.kinds == LOAD))[::-1])[::-1]
        marks["maker"] += _first(inputs & (moments.kinds == STORE))
        marks["test"] += (inputs | having(step, {node})) & (moments.kinds == COMPARISON)
        stores = [each for each in tape if each.op == "store" or each is node]
        at = stores.index(node)
        for other in (*stores[max(at - 1, 0) : at], *stores[at + 1 : at + 2]):
            marks["neighbour"] += _first((having(step, {other}) & (moments.kinds == STORE))[::-1])[
                ::-1
            ]
    steps = np.isin(moments.steps, [step for step, _, _ in _edited(tapes, parts)])
    column = moments.present.argmax(axis=1)
    for number in numbers:
        sought = np.uint64(number % (1 << 64)) & moments.masks
        stored = ~moments.varies & (moments.values[np.arange(len(moments)), column] == sought)
        compared = ((moments.others == sought[:, None]) | ~moments.present).all(axis=1)
        has = np.where(moments.kinds == COMPARISON, compared, stored & (moments.kinds == STORE))
        marks["number"] += has & steps
    return marks


def _edited(
    tapes: dict[int, list[Node]], parts: tuple[Cause, ...]
) -> Iterator[tuple[int, list[Node], Node]]:
    for step, tape in tapes.items():
        edits = [e for part in parts if tape[0].action in part.actions for e in part.edits]
        whole = Tape(tape)
        nodes = dict.fromkeys(node for edit in edits for node in edit.nodes(whole))
        yield from ((step, tape, node) for node in list(nodes)[:_MOST_NODES])


def _partners(tape: list[Node], node: Node) -> set[Node]:
    """A flag has no value of its own to look for, so it goes by that of its limit."""
    limit = tape[tape.index(node) + 1 :][:1] if node.op == "flag" else []
    return {node, *limit}


def _inputs(node: Node) -> set[Node]:
    """A check's first is only the flags so far. A load is its own."""
    operands = node.operands[1:] if node.op == "flag" else node.operands
    return {each for each in operands if type(each) is Node} or {node}


def _dependents(tape: list[Node], nodes: set[Node]) -> set[Node]:
    later = set(nodes)
    for node in tape:
        if any(each in later for each in node.operands if type(each) is Node):
            later.add(node)
    return later


def _first(chosen: Mask) -> Mask:
    return np.asarray(chosen & (np.cumsum(chosen) == 1))
