"""Sequences for the CPU to run as straight-line code, so that a recompiler optimises them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.generation.states import Style, draw
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, WRITE, Step
from gtefuzz.models.commands import Command, mode_bits
from gtefuzz.models.observation import inputs, outputs
from gtefuzz.models.ways import ASIDES, CPU_REGISTER, MEANS, OFFSET, VIA_CONSTANT

Option = TypeVar("Option")

# Cases share a block, since new code is dear to assemble and compile. Each is padded to the most.
_CASES_A_BLOCK, _MOST_STEPS = 8, 16
_PLACES = ("", "", "", "taken", "taken", "untaken", "unusable")
_MEANS = ("cpu", "cpu", "memory", "memory", "delay", "constant", "arithmetic")
_UNUSUAL = (reg.SXYP, reg.IRGB, reg.LZCS, reg.FLAG)


def blocks(commands: Sequence[Command], count: int, rng: Generator) -> Batch:
    return cases_of(lambda: _chain(commands, rng), _CASES_A_BLOCK, count, rng)


def cases_of(chain: Callable[[], Iterator[Step]], each: int, count: int, rng: Generator) -> Batch:
    """So many cases share each chain's code, and differ in their values."""
    steps = np.zeros((-(-count // each), _MOST_STEPS, 2), np.uint32)
    for row in steps:
        some = list(chain())[:_MOST_STEPS]
        row[: len(some)] = some
    ops, words = np.repeat(steps.T, each, axis=2)[:, :, :count]
    styles = (Style.GAME, Style.SCALED, Style.BOUNDARY)
    state, pool = (
        np.hstack([draw(style, range(64), count, rng) for style in styles])[
            :, rng.integers(len(styles) * count, size=count)
        ]
        for _ in range(2)
    )
    # Each step takes its value from another column, so that two writes to one register differ.
    columns = rng.integers(count, size=ops.shape)
    shared = columns[:, np.arange(count) // each * each]
    is_constant = ops & MEANS.mask == VIA_CONSTANT
    written = pool[ops & 63, np.where(is_constant, shared, columns)]
    written[is_constant & (shared % 4 == 0)] = 0
    values = np.where(ops & KIND_MASK == WRITE, written, words)
    return Batch(np.ascontiguousarray(state), np.ascontiguousarray(ops), values).trimmed()


def pick(options: Sequence[Option], rng: Generator) -> Option:
    return options[int(rng.integers(len(options)))]


def any_word(commands: Sequence[Command], rng: Generator) -> Step:
    command = pick(commands, rng)
    return Step(COMMAND, command | int(rng.integers(1 << 20)) & mode_bits(command))


def any_way(step: Step, place: str, rng: Generator) -> Step:
    """Of those that the step can go."""
    if place in ASIDES:
        with suppress(ValueError):
            return step.through(f"memory {place}" if place == "misaligned" else place)
        place = ""
    while True:
        words = [place, pick(_MEANS, rng)]
        words += [pick(e.words, rng) for e in (CPU_REGISTER, OFFSET) if rng.random() < 0.3]
        try:
            return step.through(" ".join(words))
        except ValueError:
            continue


def _chain(commands: Sequence[Command], rng: Generator) -> Iterator[Step]:
    """Up to three commands, each after a few writes, and with only some results read."""
    place = pick(_PLACES, rng) or pick(("", "", *ASIDES), rng)
    for _ in range(rng.integers(1, 4)):
        word = any_word(commands, rng)
        number, steps = word.action ^ COMMAND, []
        for _ in range(rng.integers(3)):
            register = pick(pick((inputs(number), _UNUSUAL, range(64)), rng), rng)
            kinds = pick(((WRITE,), (WRITE,), (WRITE, WRITE), (WRITE, READ)), rng)
            steps += [Step(kind | register, 0) for kind in kinds]
        steps += [word] * (not steps or rng.random() < 0.9)
        for _ in range(rng.integers(3)):
            usual = sorted(outputs(number)) if rng.random() < 0.7 else range(64)
            steps.append(Step(READ | pick(usual, rng), 0))
        yield from (any_way(each, place if rng.random() < 0.35 else "", rng) for each in steps)
