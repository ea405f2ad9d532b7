"""Small changes to states that are already interesting."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import groupby

import numpy as np
from numpy.random import Generator

from gtefuzz.models.lanes import Words
from gtefuzz.models.registers import Field

_EDITS = 1 << 14  # made once and reused, since drawing each anew costs more than applying it
_SPLICED_SHARE = 16  # one case in this many takes another's register, to mix their edges


def mutate(state: Words, fields: Sequence[Field], times: int, rng: Generator) -> None:
    """Change some fields of each case, in place."""
    count = state.shape[1]
    registers, keep, flip, add = _edits(tuple(fields))
    for _ in range(times):
        edits = rng.integers(0, _EDITS, (count,))
        cells = registers[edits].astype(np.intp) * count + np.arange(count)
        state.put(cells, (state.take(cells) & keep[edits] ^ flip[edits]) + add[edits])
        takers = rng.integers(count, size=count // _SPLICED_SHARE)
        spliced = registers[edits[takers]]
        state[spliced, takers] = state[spliced, rng.integers(count, size=len(takers))]


def mutate_in_bulk(state: Words, fields: Sequence[Field], times: int, rng: Generator) -> None:
    """About as often, and five times quicker: each register meets a stretch of ready-made edits."""
    for register, own in groupby(fields, lambda field: field.register):
        layout = tuple(field._replace(name="", register=0) for field in own)
        rarity = max(1, round(math.log2(len(fields) / len(layout) / (times + 1))))
        for start in range(0, state.shape[1], _EDITS // 2):
            words, first = state[register, start : start + _EDITS // 2], rng.integers(_EDITS // 2)
            keep, flip, add = _rare_edits(layout, rarity)[:, first : first + len(words)]
            words &= keep
            words ^= flip
            words += add


@cache
def _rare_edits(fields: tuple[Field, ...], rarity: int) -> Words:
    """One in two to the power of `rarity` changes anything."""
    is_idle = np.random.default_rng(rarity).integers(1 << rarity, size=_EDITS) > 0
    return np.where(is_idle, np.array([[0xFFFFFFFF], [0], [0]], np.uint32), _edits(fields)[1:])


@cache
def _edits(fields: tuple[Field, ...]) -> Words:
    """Each turns a register's word into (word & keep ^ flip) + add."""
    rng = np.random.default_rng(0)
    picks = rng.integers(len(fields), size=_EDITS)
    register, shift, bits, mask = np.array([(f.register, f.shift, f.bits, f.mask) for f in fields])[
        picks
    ].T
    sign, power = rng.choice([-1, 1], _EDITS), 1 << rng.integers(bits)
    whole, nothing = np.full(_EDITS, -1), np.zeros(_EDITS, int)
    kinds = np.array(
        [
            (register, whole, nothing, sign << shift),  # off by one
            (register, whole, power << shift, nothing),  # one bit
            (register, whole, mask, nothing),  # the other sign
            (register, ~mask, (sign * power << shift) & mask, nothing),
            (register, ~mask, (sign * rng.integers(power) << shift) & mask, nothing),
        ]
    )
    chosen = kinds[rng.integers(len(kinds), size=_EDITS), :, np.arange(_EDITS)]
    return np.ascontiguousarray(chosen.T.astype(np.uint32))
