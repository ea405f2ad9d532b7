"""Go through the short sequences one by one, for bugs that need a read or an earlier command."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise, product

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.generation.idioms import Shape, known_idioms
from gtefuzz.fuzzer.generation.states import Style, draw, random_words
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, REGISTER_MASK, WRITE
from gtefuzz.models.commands import NUMBER_MASK, SF, Command, mode_bits
from gtefuzz.models.lanes import Words
from gtefuzz.models.observation import inputs, outputs

# The registers whose reads are worked out, which is what tempts an emulator to keep them.
DERIVED = (*reg.SIDE_EFFECTS, reg.FLAG)

_STYLES = (Style.GAME, Style.SCALED, Style.BOUNDARY, Style.UNIFORM)
_MODE_BITS = np.array([mode_bits(number) for number in range(64)], np.uint32)
_AN_IDIOM = 8  # cases
_CASES_A_WORD = 64  # since each new word costs a recompiler dearly


def sequence_corpus(commands: Sequence[Command], learnt: Sequence[Shape] = ()) -> list[Batch]:
    """Each register read and written round each command, and every pair; then the idioms."""
    rng = np.random.default_rng(0)
    short = Batch.join([_transfers(commands, rng), tuples([commands, commands], rng)])
    return [short, idioms(commands, learnt, _AN_IDIOM * len(_idioms_of(commands, learnt)), rng)]


def idioms(
    commands: Sequence[Command], learnt: Sequence[Shape], count: int, rng: Generator
) -> Batch:
    if not (shapes := _idioms_of(commands, learnt)):
        return Batch.none()
    steps = np.zeros((len(shapes), max(map(len, shapes)), 2), np.uint32)
    for row, shape in zip(steps, shapes, strict=True):
        row[: len(shape)] = shape
    ops, words = steps[np.arange(count) * len(shapes) // count].T
    return with_values(ops, words, rng)


def _idioms_of(commands: Sequence[Command], learnt: Sequence[Shape]) -> list[Shape]:
    """Without the commands that a run leaves out."""
    every = (*learnt, *known_idioms())
    some = (
        tuple(e for e in each if e.kind != COMMAND or e.value & NUMBER_MASK in commands)
        for each in every
    )
    return [each for each in some if any(step.kind == COMMAND for step in each)]


def tuples(choices: Sequence[Sequence[Command]], rng: Generator) -> Batch:
    """Every way to take one of each, once back to back and once with transfers between."""
    numbers = np.array(list(product(*choices)), np.uint32).T
    rows = [COMMAND | numbers[0]]
    for before, after in pairwise(numbers):
        # Of what one command gave and the next takes, either or both.
        which = rng.integers(1, 4, len(before))
        transfers = READ | _any_of("outputs", before, rng), WRITE | _any_of("inputs", after, rng)
        first = np.where(which & 1, *transfers)
        rows += [first, np.where(which == 3, transfers[1], 0), COMMAND | after]
    spaced = np.array(rows, np.uint32)
    spaced = np.take_along_axis(spaced, np.argsort(spaced == 0, axis=0, kind="stable"), axis=0)
    return Batch.join([of_actions(numbers | np.uint32(COMMAND), rng), of_actions(spaced, rng)])


def _transfers(commands: Sequence[Command], rng: Generator) -> Batch:
    """The last read of all 64 registers goes upward and reads each once. These do not."""
    shapes: list[tuple[int, ...]] = []
    for register in range(64):
        read, write = READ | register, WRITE | register
        other = COMMAND | commands[register % len(commands)]
        own = (
            (read, read),
            (read, read ^ 31),
            (read, other, read),
            (read, write, read),
            (write, write),
        )
        shapes += own * (8 if register in DERIVED else 2)
    for number in commands:
        for register in sorted({*outputs(number), *DERIVED}):
            command, read = COMMAND | number, READ | register
            shapes += [(read, command, read), (command, read, read), (command, WRITE | register)]
    for derived, register in product(DERIVED, (*range(reg.IR0, 32), reg.FLAG)):
        shapes += [(READ | derived, WRITE | register, READ | derived)]
    padded = [(*each, 0)[:3] for each in shapes]
    return of_actions(np.array(padded, np.uint32).T, rng)


def _any_of(side: str, numbers: Words, rng: Generator) -> Words:
    table = _registers(side)
    return np.asarray(table[numbers, rng.integers(table.shape[1], size=len(numbers))])


@cache
def _registers(side: str) -> Words:
    """A row a command, in which its registers repeat."""
    table = np.zeros((64, 256), np.uint32)
    for each in Command:
        own = inputs(each) if side == "inputs" else sorted({*outputs(each), *DERIVED})
        table[each] = np.resize(own, 256)
    return table


def of_actions(actions: Words, rng: Generator) -> Batch:
    """A row a step. Commands get options, mostly with the sf that games use."""
    is_command, numbers = actions & KIND_MASK == COMMAND, actions & NUMBER_MASK
    count = -(-actions.shape[1] // _CASES_A_WORD)
    bits = np.array([random_words(rng, count) for _ in actions])
    bits[rng.random(bits.shape) < 0.5] |= SF
    options = bits.repeat(_CASES_A_WORD, axis=1)[:, : actions.shape[1]] & _MODE_BITS[numbers]
    ops = np.where(is_command, np.uint32(COMMAND), actions)
    return with_values(ops, (numbers | options) * is_command, rng)


def with_values(ops: Words, words: Words, rng: Generator) -> Batch:
    """These steps, on states and with written values of the usual styles."""
    count = ops.shape[1]
    drawn = [draw(style, range(64), -(-count // len(_STYLES)), rng) for style in _STYLES]
    state = np.hstack(drawn)[:, rng.permutation(count)]
    # Each takes its value from another case, so that two writes to one register differ.
    written = state[ops & REGISTER_MASK, rng.integers(count, size=ops.shape)]
    values = np.where(ops & KIND_MASK == WRITE, written, words)
    return Batch(state.copy(), ops.copy(), values.copy()).trimmed()
