"""Sequences for the CPU to run as straight-line code, so that a recompiler optimises them."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.generation.states import Style, draw
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import (
    COMMAND,
    KIND_MASK,
    READ,
    VIA_CPU,
    VIA_DELAY,
    VIA_MEMORY,
    WRITE,
    Step,
)
from gtefuzz.models.commands import Command, mode_bits
from gtefuzz.models.observation import inputs, outputs

CASES_A_BLOCK = 32  # some recompilers only compile what runs often
_MOST_STEPS = 15


def blocks(commands: Sequence[Command], count: int, rng: Generator) -> Batch:
    parts = []
    for _ in range(0, count, CASES_A_BLOCK):
        steps = np.array(list(_chain(commands, rng)), np.uint32)
        parts.append(np.pad(steps, ((0, _MOST_STEPS - len(steps)), (0, 0))))
    ops, words = np.repeat(np.array(parts).T, CASES_A_BLOCK, axis=2)[:, :, :count]
    style = Style(rng.choice([Style.GAME, Style.SCALED, Style.BOUNDARY]))
    written = np.take_along_axis(draw(style, range(64), count, rng), (ops & 63).astype(int), axis=0)
    values = np.where(ops & KIND_MASK == WRITE, written, words)
    return Batch(draw(style, reg.STORED, count, rng), np.ascontiguousarray(ops), values).trimmed()


def _chain(commands: Sequence[Command], rng: Generator) -> Iterator[Step]:
    """Up to three commands, each after a write or two, and with only some results read."""

    def transfers(kind: int, usual: Sequence[int]) -> Iterator[Step]:
        for _ in range(rng.integers(3)):
            registers = usual if rng.random() < 0.7 else range(64)
            register = int(rng.choice(registers))
            ways = [VIA_CPU, VIA_CPU]
            ways += [VIA_MEMORY, VIA_MEMORY] if register < 32 else []
            ways += [VIA_DELAY] if kind == READ else []
            yield Step(kind | register | ways[rng.integers(len(ways))], 0)

    for _ in range(rng.integers(1, 4)):
        command = int(rng.choice(commands))
        yield from transfers(WRITE, (*inputs(command), reg.SXYP, reg.IRGB, reg.LZCS))
        yield Step(COMMAND | VIA_CPU, command | int(rng.integers(1 << 20)) & mode_bits(command))
        yield from transfers(READ, sorted(outputs(command)))
