"""Cases near those that went wrong, to see how far a bug reaches."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.generation.mutation import mutate
from gtefuzz.fuzzer.generation.order import interleaved
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.commands import NUMBER_MASK, OPTIONS
from gtefuzz.models.execution import groups
from gtefuzz.models.lanes import anywhere, only_if
from gtefuzz.models.observation import input_fields

_EVERY_FIELD = [field for register in reg.STORED for field in reg.FIELDS[register]]


def variations(cases: Batch, count: int, rng: Generator) -> Batch:
    """Each has two of its inputs changed."""
    if not len(cases):
        return cases
    varied = cases[rng.integers(len(cases), size=count)]
    for action, members in groups(varied.last_actions()):
        fields = input_fields(action & NUMBER_MASK) if action & KIND_MASK == COMMAND else ()
        state = varied.state[:, members].copy()
        mutate(state, fields or _EVERY_FIELD, 2, rng)
        varied.state[:, members] = state
    return varied


def thinned(cases: Batch, registers: Sequence[int], count: int, rng: Generator) -> Batch:
    """Each has lost the values of some fields of these registers: a few of them, or most."""
    some, share = cases[rng.integers(len(cases), size=count)], rng.uniform(0.3, 0.9, count)
    for field in (field for register in registers for field in reg.FIELDS[register]):
        some.state[field.register, rng.random(count) < share] &= ~np.uint32(field.mask)
    return some


def under_modes(cases: Batch) -> Batch:
    """With each option's bits flipped in turn, so that a bug is not blamed on a mode by chance."""
    is_command = cases.ops & KIND_MASK == COMMAND
    flips = (value << shift for shift, bits in OPTIONS.values() for value in range(1, 1 << bits))
    words = (cases.values ^ only_if(is_command, np.uint32(flip)) for flip in flips)
    return Batch.join([Batch(cases.state, cases.ops, each) for each in words])


def under_commands(cases: Batch, commands: Sequence[int]) -> Batch:
    """Each state under each of the commands, and with each vertex first."""
    cases = cases[anywhere(cases.ops[:1] == COMMAND)]
    if not len(cases) or not commands:
        return Batch.none()
    options = cases.values[0] & ~np.uint32(NUMBER_MASK)
    vertices, rest = np.split(cases.state, [reg.RGBC])
    states = [np.vstack([np.roll(vertices, 2 * turn, axis=0), rest]) for turn in range(3)]
    parts = [Batch.of_commands(state, options | int(each)) for state in states for each in commands]
    return interleaved(Batch.join(parts))
