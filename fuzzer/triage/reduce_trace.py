"""Turn a trace's first wrong read into a small case that stands alone."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice

import numpy as np

from gtefuzz.adapters.sequential import Sequential
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.triage.minimise import as_writes, minimise
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, READ, Case, Step
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.execution import Machine, run_batch
from gtefuzz.models.lanes import anywhere
from gtefuzz.models.observation import inputs, outputs
from gtefuzz.models.stretches import Stretch

_WINDOW = 256


def lead_up(stretches: Iterable[Stretch], steps: int) -> tuple[Step, ...]:
    """The last steps of a case, behind writes of what the registers held by then."""
    gte, tail = Sequential(), np.zeros((5, 0), np.uint32)
    for stretch in stretches:
        joined = Stretch(np.hstack([tail, stretch.table]))
        gte.run(joined.ops[:-steps], joined.values[:-steps])
        tail = joined.table[:, -steps:]
    return (*as_writes(gte.machine.registers()), *Stretch(tail).steps())


def reduce_trace(runner: Runner, stretches: Iterable[Stretch]) -> tuple[Case, str] | None:
    """The last step is the wrong read. Returns the case, and a sentence on who is wrong."""
    *steps, wrong = lead_up(stretches, _WINDOW)
    before = [step for step in steps if step.kind != READ]
    if (_right_value(before, wrong) ^ wrong.value) & wrong.mask:
        return _slice(
            before, wrong
        ), "The emulator that made the trace read a value that the reference does not give."

    def first_wrong(cases: Sequence[Case]) -> Case | None:
        batch = Batch.of([Case((*case.steps, wrong)) for case in cases])
        answers = runner.ask(batch).answers
        differs = (answers ^ run_batch(batch[: len(answers)])).steps & wrong.mask
        return next((cases[index] for index in np.flatnonzero(anywhere(differs)).tolist()), None)

    # A bug may need an earlier read.
    before = before if first_wrong([Case(tuple(before))]) else steps
    smallest = minimise(Case(tuple(before)), first_wrong, runner.budget)
    for case in (smallest, Case(tuple(before))):
        runner.restart()
        if first_wrong([case]):
            machine, whole = Machine(), (*case.steps, wrong)
            answered = [(step, machine.step(*step)) for step in whole]
            right = (Step(e.op, answer) if e.kind == READ else e for e, answer in answered)
            return Case(tuple(right)), "The target differs from the reference."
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
