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


def value_marks(moments: Moments, fed: Mask) -> Marks:
    """
    - `first` is the earliest store of a wrong value, and `wrong` any.
    - `narrow` is `fed` a right value and keeps too few bits of it, mostly in the cases that fail.
    """
    is_store = moments.kinds == STORE
    wrong = is_store & (moments.labels == Label.WRONG)
    right = np.array(list(moments.right.values()))
    narrow, failing = np.zeros(len(moments)), moments.experiment.failing
    is_short = is_store & (moments.labels == Label.RIGHT) & (moments.sizes < 8)
    for moment in np.flatnonzero(is_short & fed).tolist():
        values, half = right[moments.right_nodes(moment)], 1 << 8 * int(moments.sizes[moment]) - 1
        for low in (-half, 0):
            lost = (values < low) | (values >= low + 2 * half)
            is_rare = 2 * lost[:, ~failing].sum(axis=1) <= (~failing).sum()
            narrow[moment] += (lost[:, failing].all(axis=1) & is_rare).any()
    return {"first": _first(wrong) * 1.0, "wrong": wrong * 1.0, "narrow": narrow}


def anchor_marks(moments: Moments, parts: tuple[Cause, ...], numbers: set[int]) -> Marks:
    """
    - `result` is the first store of a value that depends on an edited node.
    - Of that node's inputs, `maker` is the first store, `operand` the last load before the result,
      and `test` a comparison.
    - `neighbour` stores the register before or after an edited store.
    - `number` has a constant that the cause names.
    """
    marks: Marks = defaultdict(lambda: np.zeros(len(moments)))
    columns = {key: column for column, key in enumerate(moments.theirs)}
    tapes: dict[int, list[Node]] = defaultdict(list)
    for step, node in columns:
        tapes[step].append(node)

    def having(step: int, nodes: set[Node]) -> Mask:
        return np.where(
            moments.steps == step, moments.having([columns[step, e] for e in nodes]), False
        )

    edited = list(_edited(moments, tapes, parts))
    for step, tape, node in edited:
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
    steps = np.isin(moments.steps, [step for step, _, _ in edited])
    column = moments.present.argmax(axis=1)
    for number in numbers:
        sought = np.uint64(number % (1 << 64)) & moments.masks
        stored = ~moments.varies & (moments.values[np.arange(len(moments)), column] == sought)
        compared = ((moments.others == sought[:, None]) | ~moments.present).all(axis=1)
        has = np.where(moments.kinds == COMPARISON, compared, stored & (moments.kinds == STORE))
        marks["number"] += has & steps
    return marks


def _edited(
    moments: Moments, tapes: dict[int, list[Node]], parts: tuple[Cause, ...]
) -> Iterator[tuple[int, list[Node], Node]]:
    """Where a cause replaces a whole stage, they are the nodes that go wrong from right inputs."""
    right = {(step, node.place): value for (step, node), value in moments.right.items()}

    def differs(step: int, node: Node) -> bool:
        value = moments.theirs[step, node]
        return bool((value != right.get((step, node.place), value)).any())

    for step, tape in tapes.items():
        own, whole = [each for each in parts if tape[0].action in each.actions], Tape(tape)
        nodes = [node for part in own for edit in part.edits for node in edit.nodes(whole)]
        if any(each.override for each in own):
            wrong = {each: None for each in tape if differs(step, each)}
            nodes += [each for each in wrong if wrong.keys().isdisjoint(_inputs(each) - {each})]
        yield from ((step, tape, node) for node in list(dict.fromkeys(nodes))[:_MOST_NODES])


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
