"""Small changes to states that are already interesting."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.generation.fields import PickedFields
from gtefuzz.models.lanes import Words
from gtefuzz.models.registers import Field


def mutate(state: Words, fields: Sequence[Field], times: int, rng: Generator) -> None:
    """Change some fields of each case in place, or splice them in from another case."""
    count = state.shape[1]
    for _ in range(times):
        picked = PickedFields(fields, rng.integers(0, len(fields), (count,)))
        old = picked.get(state)
        power = 1 << rng.integers(picked.bits)
        sign = 2 * rng.integers(2, size=count) - 1
        spliced = state[picked.register, rng.integers(count, size=count)] >> picked.shift
        options = (old + sign, old ^ power, -old, sign * power, sign * rng.integers(power), spliced)
        picked.set(state, np.choose(rng.integers(len(options), size=count), options))
