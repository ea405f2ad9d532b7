"""Shrink a case with small passes, run to a fixed point.

Every accepted case is strictly simpler under `complexity` and still passes the test, so
shrinking ends, and never leaves the bug that the test stands for.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, WRITE, Case, Step, write
from gtefuzz.models.commands import NUMBER_MASK, mode_bits, reserved_bits
from gtefuzz.models.execution import Machine
from gtefuzz.models.observation import inputs
from gtefuzz.models.ways import ASPECTS, VIA_CPU, plainer

Steps = tuple[Step, ...]
# Given candidates, simplest first, returns the first that still shows the bug.
Test = Callable[[Sequence[Case]], Case | None]

_PLAIN_VALUES = (1, -1, 0x1000, -0x1000, 0x7FFF, -0x8000, 0x7FFFFFFF, -0x80000000)


def complexity(steps: Steps) -> tuple[int, int, int, Steps]:
    """Fewer commands, then fewer steps, then rounder and smaller numbers."""
    commands = sum(step.kind == COMMAND for step in steps)
    return commands, len(steps), sum(map(_ugliness, steps)), steps


@lru_cache(1 << 14)  # candidates share all their steps but one
def _ugliness(step: Step) -> int:
    if step.via:
        return (
            sum(step.via & each.mask not in (0, VIA_CPU) for each in ASPECTS)
            + 1
            + _ugliness(Step(step.op ^ step.via, step.value))
        )
    if step.kind == COMMAND:
        return (
            step.value.bit_count()
            + 8 * (step.value & reserved_bits(step.value & NUMBER_MASK)).bit_count()
        )
    sizes = [abs(field.extract(step.value)) for field in reg.FIELDS[step.register]]
    spare = step.value & ~sum(field.mask for field in reg.FIELDS[step.register])
    return spare.bit_count() + sum(8 * size.bit_count() + size.bit_length() for size in sizes)


def minimise(case: Case, test: Test, deadline: Deadline) -> Case:
    steps, before = case.steps, None
    while steps != before:
        before = steps
        for shrink in (_drop_unread, _delete_runs, _skip_commands, _fold_matrix, _simplify_values):
            while not deadline.passed:
                ranked = sorted(map(complexity, set(shrink(steps))))
                bound = complexity(steps)[:3]
                candidates = [Case(rank[3]) for rank in ranked if rank[:3] < bound]
                simpler = test(candidates) if candidates else None
                if simpler is None:
                    break
                steps = simpler.steps
    return Case(steps)


def without_unread(case: Case) -> Case:
    return Case(next(_drop_unread(case.steps)))


def _drop_unread(steps: Steps) -> Iterator[Steps]:
    """Without the writes that no command reads."""
    read = {r for step in steps if step.kind == COMMAND for r in inputs(step.value & NUMBER_MASK)}
    yield tuple(step for step in steps if step.kind != WRITE or step.register in read)


def _delete_runs(steps: Steps) -> Iterator[Steps]:
    length = len(steps)
    while length:
        for start in range(0, len(steps) - length + 1, max(1, length // 2)):
            yield steps[:start] + steps[start + length :]
        length = length // 2 if length > 4 else length - 1


def as_writes(registers: list[int]) -> Steps:
    return tuple(write(each, registers[each]) for each in reg.STORED if registers[each])


def _skip_commands(steps: Steps) -> Iterator[Steps]:
    """With everything before a step replaced by writes of the registers as they then stand."""
    machine = Machine()
    for index, step in enumerate(steps):
        if COMMAND in (step.kind, steps[index - 1].kind):
            yield as_writes(machine.registers()) + steps[index:]
        machine.step(*step)


def _fold_matrix(steps: Steps) -> Iterator[Steps]:
    """With a matrix's product written straight into the vector that is added to it."""
    for matrix, vector in ((reg.ROTATION, reg.TRANSLATION), (reg.LIGHT_COLOUR, reg.BACKGROUND)):
        machine = Machine()
        for step in steps[:-1]:
            machine.step(*step)
        gte, registers = machine.gte, machine.registers()
        registers[matrix:vector] = [0] * 5
        for operand in (*map(gte.input_vector, range(3)), gte.vector(reg.IR1)):
            for row, elements in enumerate(gte.matrix(matrix)):
                product = sum(map(operator.mul, elements, operand))
                registers[vector + row] = gte.r[vector + row] + (product >> 12)
            yield as_writes(registers) + steps[-1:]


def _simplify_values(steps: Steps) -> Iterator[Steps]:
    for index, step in enumerate(steps):
        values = _simpler_words(step.value) if step.kind == COMMAND else _simpler_values(step)
        for via in plainer(step.via) if step.via else ():
            yield (*steps[:index], Step(step.op ^ step.via | via, step.value), *steps[index + 1 :])
        for value in values:
            yield (*steps[:index], step._replace(value=value), *steps[index + 1 :])


def _simpler_words(word: int) -> Iterator[int]:
    yield word & (NUMBER_MASK | mode_bits(word & NUMBER_MASK))
    yield from (word & ~(1 << bit) for bit in range(6, 25))


def _simpler_values(step: Step) -> Iterator[int]:
    fields = reg.FIELDS[step.register]
    yield step.value & sum(field.mask for field in fields)
    for field in fields:
        value = field.extract(step.value)
        if value:
            rounded = [
                (value + up * (1 << n)) >> n << n for n in range(0, field.bits, 2) for up in (0, 1)
            ]
            for simpler in (0, *_PLAIN_VALUES, value >> 1, value >> 4, *rounded):
                yield field.insert(step.value, simpler)
