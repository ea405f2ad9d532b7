"""Turn a trace's first wrong read into a small case that stands alone."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.triage.minimise import as_writes, minimise
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, READ, Case, Step
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.execution import Machine, run_batch
from gtefuzz.models.lanes import anywhere
from gtefuzz.models.observation import inputs, outputs

_WINDOW = 256
_SECONDS = 20


def steps_of(pieces: Iterable[Case], position: int) -> Iterator[Step]:
    """Those of one case in a file."""
    for piece in pieces:
        position -= not piece.continues
        if position == -1:
            yield from piece.steps


def reduce_trace(runner: Runner, steps: Iterable[Step]) -> tuple[Case, str] | None:
    """The last step is the wrong read. Returns the case, and a sentence on who is wrong."""
    machine, window = Machine(), deque[Step]()
    for step in steps:
        window.append(step)
        if len(window) > _WINDOW:
            machine.step(*window.popleft())
    loads = as_writes(machine.registers())
    *before, wrong = window
    before = [*loads, *(step for step in before if step.kind != READ)]
    if (_right_value(before, wrong) ^ wrong.value) & wrong.mask:
        return _slice(
            before, wrong
        ), "The emulator that made the trace read a value that the reference does not give."

    def first_wrong(cases: Sequence[Case]) -> Case | None:
        batch = Batch.of([Case((*case.steps, wrong)) for case in cases])
        answers = runner.ask(batch).answers
        differs = (answers ^ run_batch(batch[: len(answers)])).steps & wrong.mask
        return next((cases[index] for index in np.flatnonzero(anywhere(differs)).tolist()), None)

    with runner.within(_SECONDS) as budget:
        smallest = minimise(Case(tuple(before)), first_wrong, budget)
    for case in (smallest, Case(tuple(before))):
        runner.restart()
        if first_wrong([case]):
            right = _right_value(case.steps, wrong)
            return Case(
                (*case.steps, Step(wrong.op, right))
            ), "The target differs from the reference."
    return None


def _right_value(steps: Sequence[Step], read: Step) -> int:
    machine = Machine()
    return [machine.step(*step) for step in (*steps, read)][-1]


def _slice(before: list[Step], wrong: Step) -> Case:
    """That emulator cannot be asked again, so every input of the command at fault must stay."""
    reads_as = partial(_right_value, read=wrong)
    right = reads_as(before)
    for start in reversed(range(len(before))):
        step, machine = before[start], Machine()
        number = step.value & NUMBER_MASK
        if step.kind == COMMAND and wrong.register in outputs(number):
            for earlier in islice(before, start):
                machine.step(*earlier)
            loads = [
                each for each in as_writes(machine.registers()) if each.register in inputs(number)
            ]
            alone: tuple[Step, ...] = (*loads, step)
        elif step.kind != COMMAND and (
            step.register == wrong.register or reads_as([step]) == right != 0
        ):
            alone = (step,)
        else:
            continue
        if reads_as(alone) == right:
            return Case((*alone, wrong))
    return Case((wrong,) if reads_as([]) == right else (*before, wrong))
