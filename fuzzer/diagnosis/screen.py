"""Try thousands of edits at once on a few cases: a row a case, and a column a candidate."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gtefuzz.fuzzer.diagnosis.candidates import Block
from gtefuzz.fuzzer.diagnosis.cells import cells_of
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import NOTHING, READ, REGISTER_MASK, WRITE
from gtefuzz.models.causes import Causes, edits_of, graph_of, model_with, tape_of
from gtefuzz.models.edits.edit import rewritten, steps_at
from gtefuzz.models.execution import load
from gtefuzz.models.graph.evaluation import Evaluation
from gtefuzz.models.graph.nodes import FIELD_TARGETS, NOWHERE, Node, Tape
from gtefuzz.models.lanes import Lanes, Rows

_READS = tuple(READ | register for register in range(64))
_LOADS = tuple(WRITE | register for register in reg.STORED)
Scores = NDArray[np.int16]


def editable(causes: Causes, action: int, wrong: Comparison | None = None) -> tuple[Tape, ...]:
    """With no step, a case still writes and reads every register: those that are `wrong` count."""
    if action != NOTHING:
        return (tape_of(causes, action),)
    reads = [
        each for each in _READS if not wrong or wrong.wrong.registers[each & REGISTER_MASK].any()
    ]
    loads = (node for each in reads for node in tape_of(causes, each) if node.op == "load")
    sources = {WRITE | node.operands[0] for node in loads}
    return tuple(tape_of(causes, each) for each in (*sorted(sources.intersection(_LOADS)), *reads))


class Screen:
    """For cases that all take one action, on a model that has `seen.causes` already."""

    def __init__(self, seen: Comparison, action: int) -> None:
        self._causes, self._of_transfers, state = seen.causes, not action, seen.cases.state
        graphs = [graph_of(seen.causes, a) for a in (*([action] if action else _LOADS), *_READS)]
        self._program = tuple(node for tape, _, _ in graphs for node in tape)
        self._known = {node: new for _, changed, _ in graphs for node, new in changed.items()}
        slots = np.zeros((NOWHERE + 1, len(seen), 1), np.int64)
        if action:
            slots[:NOWHERE, :, 0] = load(state, model_with(seen.causes))
            self._inputs = {action: _column(seen.cases.values[0])}
        else:
            self._inputs = {each: _column(state[each & REGISTER_MASK]) for each in _LOADS}
        self._slots, self.values = list(slots), dict[Node, Lanes]()
        for _ in range(max(passes for _, _, passes in graphs)):
            baseline = Evaluation(self._slots, self._inputs, self._known, self.values)
            baseline.run(self._program)
            self.values = baseline.values
        self._actual = seen.actual.registers[:, :, np.newaxis]
        outputs = (node for node in self._program if node.op == "output")
        self._outputs = {n: r for n in outputs if seen.compared[r := n.action & REGISTER_MASK]}
        self._wrong = {node: self._wrong_cells(node, self.values[node]) for node in self._outputs}

    def _wrong_cells(self, output: Node, value: Lanes) -> Lanes:
        register = self._outputs[output]
        return cells_of(register, np.asarray(value).astype(np.uint32) ^ self._actual[register])

    def scores(self, blocks: Sequence[Block]) -> Scores:
        """A point for each cell that a candidate mends, less two for each that it spoils."""
        ends = list(accumulate(map(len, blocks)))
        trials: dict[Node, list[tuple[Rows, Node]]] = {}
        for block, end in zip(blocks, ends, strict=True):
            for node, lanes in block.by_node():
                known = steps_at(node, edits_of(self._causes, node.action))
                steps = [*known, (block.change, block.value[lanes], ())]
                formula = rewritten(node, tape_of(self._causes, node.action), steps)
                trials.setdefault(node, []).append((lanes + (end - len(block)), formula))
        scores = np.zeros((self._actual.shape[1], ends[-1]), np.int16)
        lanes_run = _Lanes(self._slots, self._inputs, self._known, self.values, scores.shape)
        for node in lanes_run.run_changed(self._program, trials).intersection(self._outputs):
            before, after = self._wrong[node], self._wrong_cells(node, lanes_run.values[node])
            scores += np.bitwise_count(before & ~after)
            scores -= 2 * np.bitwise_count(after & ~before)
            if self._of_transfers:  # two mistakes seldom meet there, so a wrong guess counts too
                moved = np.asarray(lanes_run.values[node] ^ self.values[node]).astype(np.uint32)
                scores -= np.bitwise_count(cells_of(self._outputs[node], moved) & before & after)
        return scores


def _keeps_part(store: Node) -> bool:
    return store.operands[1].operands[0] in FIELD_TARGETS


def _column(words: Any) -> Lanes:
    return words.view(np.int32).astype(np.int64)[:, np.newaxis]


class _Lanes(Evaluation):
    """A value has one column until some candidate changes it, and only those are computed again."""

    def __init__(
        self, slots: Any, inputs: Any, known: Any, baseline: Any, shape: tuple[int, ...]
    ) -> None:
        super().__init__(slots, inputs, known)
        self.values, self._shape = dict(baseline), shape
        self._window: Rows | None = None  # the columns that a rewritten formula is computed for

    def run_changed(self, program: Tape, trials: dict[Node, list[tuple[Rows, Node]]]) -> set[Node]:
        changed, spoilt = set[Node](), set[int]()
        with np.errstate(all="ignore"):
            for node in program:
                if node in trials:
                    self.values[node] = self._tried(node, trials[node])
                elif (
                    node in self._rewrites
                    or not changed.isdisjoint(node.operands)
                    or (node.op == "load" and node.operands[0] in spoilt)
                    or (node.op == "store" and node.operands[2] in spoilt and _keeps_part(node))
                ):
                    before = dict(self.stored) if node.op == "store" else None
                    self.values[node] = self.compute(self._rewrites.get(node, node))
                    if before is not None:
                        spoilt |= {r for r, v in self.stored.items() if v is not before.get(r)}
                        spoilt.add(node.operands[2])
                else:
                    if node.op == "store":
                        self.stored[node.operands[2]] = self.values[node]
                        spoilt.discard(node.operands[2])
                    continue
                changed.add(node)
        return changed

    def _tried(self, node: Node, trials: list[tuple[Rows, Node]]) -> Lanes:
        value = np.empty(self._shape, np.int64)
        value[:] = self.compute(self._rewrites.get(node, node))
        for self._window, formula in trials:
            value[:, self._window] = self.compute(formula)
        self._window = None
        return value

    def _within(self, value: Lanes) -> Lanes:
        wide = self._window is not None and np.ndim(value) == 2 and value.shape[1] > 1
        return value[:, self._window] if wide else value

    def value(self, operand: Any) -> Lanes:
        if type(operand) is not Node:
            return operand
        known = self.values.get(operand)
        return self.compute(operand) if known is None else self._within(known)

    def gather(self, index: Lanes, option: Callable[[int], Lanes]) -> Lanes:
        if not np.ndim(index):
            return self._within(option(int(index)))
        table, wide = np.empty((self._shape[0], index.max() + 1), np.int64), {}
        for each in set(index.tolist()):
            value = option(each)
            if value.ndim == 2 and value.shape[1] > 1:
                wide[each] = value
            else:
                table[:, each : each + 1] = value
        gathered = table[:, index]
        for each, value in wide.items():
            assert self._window is not None
            gathered[:, index == each] = value[:, self._window[index == each]]
        return gathered
