"""Try thousands of changes at once on a few cases: a row a case, and a column a candidate."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gtefuzz.fuzzer.diagnosis.candidates import Block
from gtefuzz.fuzzer.diagnosis.cells import SPOILING, WEIGHTS, cells_of
from gtefuzz.fuzzer.diagnosis.focus import Focus
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models.cases import KIND_MASK, READ, REGISTER_MASK, WHOLE, WRITE
from gtefuzz.models.causes import model_with
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import edits_of, graph_of
from gtefuzz.models.edits.edit import Step, rewritten, steps_in
from gtefuzz.models.execution import load
from gtefuzz.models.graph.evaluation import Evaluation
from gtefuzz.models.graph.nodes import FIELD_TARGETS, NOWHERE, Node
from gtefuzz.models.lanes import Lanes, Rows
from gtefuzz.models.registers import STORED

Scores = NDArray[np.int16]
_Trials = dict[Node, list[tuple[Rows, Node]]]  # some columns, and the node's formula in them


class Screen:
    """On a model that has `seen.causes` already. A narrow one looks at the focus alone."""

    def __init__(self, seen: Comparison, focus: Focus, is_narrow: bool = False) -> None:
        causes, state = seen.causes, seen.cases.state
        steps = [each for each in sorted(focus.actions) if each & KIND_MASK != READ]
        self._graphs = {each: graph_of(causes, each) for each in steps}
        stores = (
            node for each in self._graphs.values() for node in each.tape if node.op == "store"
        )
        wrong = np.flatnonzero(seen.wrong.registers.any(axis=1)).tolist()
        registers = {
            focus.register,
            *(() if is_narrow else (*wrong, *(e.operands[2] for e in stores))),
        }
        read = [each for each in range(64) if each in registers and seen.compared[each]]
        self._graphs |= {READ | each: graph_of(causes, READ | each) for each in read}
        self._program = [node for each in self._graphs.values() for node in each.tape]
        self._known = {k: v for each in self._graphs.values() for k, v in each.rewrites.items()}
        self._steps = {
            node: some
            for action, graph in self._graphs.items()
            for node, some in steps_in(graph.tape, edits_of(causes, action)).items()
        }
        slots = np.zeros((NOWHERE + 1, len(seen), 1), np.int64)
        loaded = (each for each in STORED if WRITE | each not in steps)  # or it hides a lost write
        slots[:NOWHERE, :, 0] = load(state, model_with(causes), loaded)
        given = (seen.cases.values[0] if focus.action else state[e & REGISTER_MASK] for e in steps)
        self._inputs = dict(zip(steps, map(_column, given), strict=True))
        self._slots, self.values = list(slots), dict[Node, Lanes]()
        for _ in range(max(each.passes for each in self._graphs.values())):
            baseline = Evaluation(self._slots, self._inputs, self._known, self.values)
            baseline.run(self._program)
            self.values = baseline.values
        self._actual = seen.actual.registers[:, :, np.newaxis]
        self._outputs = {self._graphs[READ | each].tape[-1]: each for each in read}
        self._computed: Collection[Node] = self.values
        if is_narrow:
            self._computed = {*focus.cone.nodes, *self._graphs[READ | focus.register].tape}
            self._computed |= {e for e in self._program if e.op == "store"}
        self._focus = focus
        self._wrong = {node: self._wrong_cells(node, self.values[node]) for node in self._outputs}

    def _wrong_cells(self, output: Node, value: Lanes) -> Lanes:
        register = self._outputs[output]
        bits = np.asarray(value).astype(np.uint32) ^ self._actual[register]
        return cells_of(register, bits)

    def _formula(self, node: Node, steps: Sequence[Step]) -> Node:
        return rewritten(node, self._graphs[node.action].tape, steps)

    def of_blocks(self, blocks: Sequence[Block]) -> Scores:
        trials: _Trials = defaultdict(list)
        start = 0
        for block in blocks:
            for node, lanes in block.by_node():
                steps = [*self._steps.get(node, ()), (block.change, block.value[lanes], ())]
                trials[node].append((lanes + start, self._formula(node, steps)))
            start += len(block)
        return self._scores(trials, start)

    def can_try(self, parts: Collection[Cause]) -> bool:
        return all(each.edits and each.actions <= self._graphs.keys() for each in parts)

    def of_moves(self, moves: Sequence[tuple[Collection[Cause], Collection[Cause]]]) -> Scores:
        """Each drops some parts, and adds some."""
        lanes: dict[tuple[Node, tuple[Step, ...]], list[int]] = defaultdict(list)
        for lane, (dropped, added) in enumerate(moves):
            old, new = self._steps_of(dropped), self._steps_of(added)
            for node in {*old, *new}:
                kept = (e for e in self._steps.get(node, ()) if e not in old.get(node, ()))
                lanes[node, (*kept, *new.get(node, ()))].append(lane)
        trials: _Trials = defaultdict(list)
        for (node, steps), some in lanes.items():
            trials[node].append((np.array(some), self._formula(node, steps)))
        return self._scores(trials, len(moves))

    def _steps_of(self, parts: Collection[Cause]) -> dict[Node, tuple[Step, ...]]:
        steps: dict[Node, tuple[Step, ...]] = {}
        for action in {action for part in parts for action in part.actions}:
            edits = (edit for part in parts if action in part.actions for edit in part.edits)
            steps |= steps_in(self._graphs[action].tape, edits)
        return steps

    def _scores(self, trials: _Trials, count: int) -> Scores:
        scores = np.zeros((self._actual.shape[1], count), np.int16)
        run = _Lanes(self._slots, self._inputs, self._known, self.values, scores.shape)
        for node in run.run_changed(self._program, trials, self._computed) & self._outputs.keys():
            before, after = self._wrong[node], self._wrong_cells(node, run.values[node])
            weight = np.int16(WEIGHTS[register := self._outputs[node]])
            scores += weight * np.bitwise_count(before & ~after)
            weight *= SPOILING if register == self._focus.register else 1
            scores -= weight * np.bitwise_count(after & ~before)
            if self._focus.bits != WHOLE and self._computed is not self.values:
                scores *= np.any(before & ~after & self._focus.bits, axis=0)
        return scores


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

    def run_changed(
        self, program: list[Node], trials: _Trials, only: Collection[Node]
    ) -> set[Node]:
        changed, spoilt = set[Node](), set[int]()
        with np.errstate(all="ignore"):
            for node in filter(only.__contains__, program):
                is_store = node.op == "store"
                if node in trials:
                    self.values[node] = self._tried(node, trials[node])
                elif (
                    node in self._rewrites
                    or not changed.isdisjoint(node.operands)
                    or (node.op == "load" and node.operands[0] in spoilt)
                    or (is_store and node.operands[1].operands[0] in FIELD_TARGETS)
                ):
                    before = dict(self.stored) if is_store else None
                    self.values[node] = self.compute(self._rewrites.get(node, node))
                    if before is not None:
                        spoilt |= {r for r, v in self.stored.items() if v is not before.get(r)}
                        spoilt.add(node.operands[2])
                else:
                    if is_store:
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
        is_wide = self._window is not None and getattr(value, "ndim", 0) == 2 and value.shape[1] > 1
        return value.take(self._window, axis=1) if is_wide else value

    def value(self, operand: Any) -> Lanes:
        if type(operand) is not Node:
            return operand
        known = self.values.get(operand)
        return self.compute(operand) if known is None else self._within(known)

    def gather(self, index: Lanes, option: Callable[[int], Lanes]) -> Lanes:
        if not getattr(index, "ndim", 0):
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
