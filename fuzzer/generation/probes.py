"""Cases of one step, which is what diagnosis works on."""

from collections.abc import Iterable

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.generation.order import interleaved
from gtefuzz.fuzzer.generation.states import Style, draw, random_words
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, VIA_MASK
from gtefuzz.models.commands import NUMBER_MASK, SF, Command, mode_bits, reserved_bits
from gtefuzz.models.execution import Model, run_batch
from gtefuzz.models.lanes import Lanes

_STYLES = (Style.GAME, Style.SCALED, Style.SPARSE, Style.BOUNDARY, Style.UNIFORM, Style.SCALED)
_MORE_MODES = {COMMAND | Command.MVMVA: 4}


def probes(actions: Iterable[int], count: int, rng: Generator) -> Batch:
    """About so many for each action, in every style, with a value in every register."""
    parts = [Batch.none()]
    for action in actions:
        divides = action in (COMMAND | Command.RTPS, COMMAND | Command.RTPT)
        styles = (*_STYLES, *[Style.DIVIDER] * 2 * divides)
        each = max(1, count * _MORE_MODES.get(action, 1) // len(styles))
        state = np.hstack([draw(style, reg.STORED, each, rng) for style in styles])
        values: Lanes = random_words(rng, state.shape[1])
        if action & KIND_MASK == COMMAND:
            number = action & NUMBER_MASK
            reserved = values & reserved_bits(number)
            values = values & mode_bits(number) | number
            values[::8] |= reserved[::8]
            values[: each * 3 // 4] |= SF  # as games have it, and so that little saturates
        ops = np.full((1, len(values)), COMMAND if action & KIND_MASK == COMMAND else action)
        parts.append(Batch(state, ops.astype(np.uint32), values[np.newaxis] * bool(action)))
    return interleaved(Batch.join(parts))


def single_steps(cases: Batch, model: Model) -> Batch:
    """Each command of the cases, and each write with side effects, from the state before it."""
    parts = [Batch(cases.state, *np.zeros((2, 1, len(cases)), np.uint32))]
    for depth, actions in enumerate(cases.actions()):
        writes = np.isin(actions & NUMBER_MASK, reg.SIDE_EFFECTS) & (actions & KIND_MASK != READ)
        if len(some := cases[writes | (actions & KIND_MASK == COMMAND)]):
            state = run_batch(some.prefix(depth), model).registers
            ops = some.ops[depth : depth + 1] & ~np.uint32(VIA_MASK)
            parts.append(Batch(state, ops, some.values[depth : depth + 1]))
    ends = run_batch(cases, model).registers
    return Batch.join([*parts, Batch(ends, *np.zeros((2, 1, len(cases)), np.uint32))])
