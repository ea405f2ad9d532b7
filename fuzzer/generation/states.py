"""Register states in bulk. Most styles are random stretches of tables of ready-made values."""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from gtefuzz.models import registers as reg
from gtefuzz.models.lanes import Rows, Words, only_if


class Style(StrEnum):
    SPARSE = "sparse"  # each field zero or a signed power of two, give or take one
    BOUNDARY = "boundary"  # limits and bit patterns, among random values
    SCALED = "scaled"  # random values of random length
    GAME = "game"  # the ranges that a 3D scene uses
    UNIFORM = "uniform"
    DIVIDER = "divider"  # any H and SZ3, with the point on the screen


# A table has a part for each share of fields that are not zero; a case keeps to one part.
DENSITIES = (0.12, 0.3, 0.6, 1.0)
# Of the cases, for each part. A scene has a value in nearly every field.
_EVEN_SHARES, _GAME_SHARES = (1 / 4,) * 4, (1 / 32, 1 / 32, 1 / 32, 29 / 32)
_PART = 1 << 14  # twice the longest run that is copied, which leaves as many places to start

# The limits of colours, the screen, ORGB, IR0, IR1-3 and depths, and their neighbours.
BOUNDARIES = (0, 1, 0xFF, 0x100, 0x3FF, 0x400, 0xF80, 0xFFF, 0x1000, 0x7FFF, 0x8000, 0xFFFF)
_GAME_RANGES = {
    r"V[XYZ]\d": (-0x1000, 0x1000),
    r"(RT|L)\d\d": (-0x1000, 0x1000),
    r"L[RGB]\d|IR\d|[RGB]BK|[RGB]FC": (0, 0x1000),
    r"TR[XY]": (-0x800, 0x800),
    r"TRZ|SZ\d|OTZ": (0x100, 0x4000),
    r"S[XY]\w": (-0x100, 0x300),
    r"OF[XY]": (0, 320 << 16),
    r"H": (0x80, 0x400),
    r"DQA": (-0x1000, 0),
    r"DQB": (0, 0x2000000),
    r"ZSF\d": (0, 0x600),
    r"MAC\d": (-0x8000, 0x8000),
}


def game_range(field: reg.Field) -> tuple[int, int]:
    ranges = (span for name, span in _GAME_RANGES.items() if re.fullmatch(name, field.name))
    return next(ranges, (field.lowest, field.highest))


def sparse_values(bits: int) -> list[int]:
    return [sign * (1 << n) + off for n in range(bits) for sign in (1, -1) for off in (-1, 0, 1)]


def boundary_values(bits: int) -> list[int]:
    top, fives = 1 << bits - 1, ((1 << bits) - 1) // 3
    return [sign * each for each in (*BOUNDARIES, top - 1, top, fives) for sign in (1, -1)]


def random_words(rng: Generator, *shape: int) -> Words:
    count = int(np.prod(shape))
    return rng.bit_generator.random_raw(-(-count // 2)).view(np.uint32)[:count].reshape(shape)


def draw(style: Style, registers: Sequence[int], count: int, rng: Generator) -> Words:
    """States in which these registers follow the style and the others are zero."""
    state = np.zeros((64, count), np.uint32)
    fill(state, style, registers, rng)
    return state


def fill(state: Words, style: Style, registers: Sequence[int], rng: Generator) -> None:
    if style is Style.UNIFORM:
        state[list(registers)] = random_words(rng, len(registers), state.shape[1])
    elif style is Style.DIVIDER:
        fill(state, Style.GAME, registers, rng)
        _aim_at_divider(state, rng)
    else:
        tables = [_register_table(style, register) for register in registers]
        for part, start, stop in _stretches(state.shape[1], style, rng):
            firsts = rng.integers(_PART - (stop - start), size=len(registers)) + part * _PART
            for register, table, first in zip(registers, tables, firsts.tolist(), strict=True):
                state[register, start:stop] = table[first : first + stop - start]


def _stretches(count: int, style: Style, rng: Generator) -> Iterator[tuple[int, int, int]]:
    """A part of the tables for each run of cases. Copying a run is ten times quicker than picks."""
    ends = rng.multinomial(count, _GAME_SHARES if style is Style.GAME else _EVEN_SHARES).cumsum()
    for part, (first, last) in enumerate(pairwise([0, *ends.tolist()])):
        for start in range(first, last, _PART // 2):
            yield part, start, min(start + _PART // 2, last)


@cache
def _register_table(style: Style, register: int) -> Words:
    layout = [
        (field.shift, field.bits, *(game_range(field) if style is Style.GAME else (0, 0)))
        for field in reg.FIELDS[register]
    ]
    return _table(style, tuple(layout))


@cache
def _table(style: Style, layout: tuple[tuple[int, int, int, int], ...]) -> Words:
    rng = np.random.default_rng(0)
    density = np.repeat(DENSITIES, _PART)
    table = np.zeros(len(density), np.int64)
    for shift, bits, low, high in layout:
        values = _field_values(style, bits, low, high, len(table), rng)
        table |= only_if(rng.random(len(table)) < density, values & (1 << bits) - 1) << shift
    return table.astype(np.uint32)


def _field_values(style: Style, bits: int, low: int, high: int, count: int, rng: Generator) -> Rows:
    if style is Style.SPARSE:
        return rng.choice(sparse_values(bits), count)
    if style is Style.GAME:
        return rng.integers(low, high, count, endpoint=True)
    uniform = rng.integers(-(1 << bits - 1), 1 << bits - 1, count)
    if style is Style.SCALED:
        return uniform >> rng.integers(bits, size=count)
    return np.where(rng.random(count) < 0.75, rng.choice(boundary_values(bits), count), uniform)


def _aim_at_divider(state: Words, rng: Generator) -> None:
    """Give one vertex a chosen depth, and offset it so that the quotient's last bit can show."""
    count = state.shape[1]
    depth = np.maximum(
        rng.integers(1 << 16, size=count) >> rng.choice([0, 0, 1, 1, 3, 8], count), 1
    )
    near_overflow = 2 * depth - rng.choice([0, 1, 1, 1, 1, 2], count)
    h = np.where(rng.random(count) < 0.5, near_overflow, rng.integers(2 * depth))
    h = np.where(h > 0xFFFF, rng.integers(1 << 16, size=count), h)
    vertices = rng.integers(-0x100, 0x100, (3, count))
    vertices = only_if(rng.random(count) < 0.5, vertices)
    state[reg.ROTATION : reg.TRANSLATION] = 0
    state[reg.ROTATION + 4] = 0x1000
    state[[reg.VZ0, reg.VZ1, reg.VZ2]] = vertices
    state[reg.TRANSLATION + 2] = depth - vertices[rng.integers(3, size=count), np.arange(count)]
    state[reg.H] = h
    for axis in (0, 1):
        ir = rng.integers(-0x4000, 0x4000, count) >> rng.choice([0, 0, 4], count)
        state[reg.TRANSLATION + axis] = ir
        on_screen = rng.integers(-0x400 << 16, 0x400 << 16, count)
        state[reg.OFX + axis] = on_screen - ir * ((h << 16) // depth)
