"""Inputs that have to do with each other, which independent draws almost never give."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.generation.fields import PickedFields
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import WRITE
from gtefuzz.models.lanes import Words

_STRIDE = 16  # one case in this many has each kind of relation, so most stay as drawn
# Where things of one kind start, and how many registers each has.
_ALIKE = (
    ((reg.VXY0, reg.VXY1, reg.VXY2), 2),
    ((reg.SXY0, reg.SXY1, reg.SXY2), 1),
    ((reg.SZ0, reg.SZ1, reg.SZ2, reg.SZ3), 1),
    ((reg.RGBC, *range(reg.RGB0, reg.RES1)), 1),
    ((reg.ROTATION, reg.LIGHT, reg.LIGHT_COLOUR), 5),
    ((reg.TRANSLATION, reg.BACKGROUND, reg.FAR_COLOUR), 3),
)


def relate(state: Words, fields: Sequence[reg.Field], rng: Generator) -> None:
    _repeat_things(state, {each.register for each in fields}, rng)
    some = state[:, rng.integers(_STRIDE) :: _STRIDE]
    count = some.shape[1]
    # Neighbouring fields are of one kind, and so are those three apart.
    apart = rng.choice([*range(len(fields)), *[1, 2, 3] * (len(fields) // 3)], count)
    first = rng.integers(0, len(fields), (count,))
    source, copy = (PickedFields(fields, each % len(fields)) for each in (first, first + apart))
    sign, offset = rng.choice([(1, 0), (1, 0), (-1, 0), (1, 1), (1, -1)], count).T
    copy.set(some, sign * source.get(some) + offset)


def _repeat_things(state: Words, live: set[int], rng: Generator) -> None:
    """The same vertex, point, depth, colour or matrix twice, or throughout."""
    for starts, size in _ALIKE:
        alike = [each for each in starts if each in live]
        for first, *others in (*combinations(alike, 2), alike) if alike else ():
            some = state[:, rng.integers(_STRIDE) :: _STRIDE]
            for other in others:
                some[other : other + size] = some[first : first + size]


def slight_writes(state: Words, fields: Sequence[reg.Field], rng: Generator) -> tuple[Words, Words]:
    """For each case, a write that changes one bit of one of these fields."""
    picked = PickedFields(fields, np.sort(rng.integers(len(fields), size=state.shape[1])))
    flipped = 1 << picked.shift + rng.integers(picked.bits)
    values = state[picked.register, np.arange(state.shape[1])] ^ flipped
    return (WRITE | picked.register).astype(np.uint32), values.astype(np.uint32)
