"""Cases of one step, which is what diagnosis works on."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.generation.order import interleaved
from gtefuzz.fuzzer.generation.states import Style, draw, random_words
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, WRITE
from gtefuzz.models.commands import NUMBER_MASK, SF, Command, mode_bits, reserved_bits
from gtefuzz.models.execution import Model, run_batch
from gtefuzz.models.lanes import Lanes
from gtefuzz.models.ways import VIA_MASK

_STYLES = (Style.GAME, Style.SCALED, Style.SPARSE, Style.BOUNDARY, Style.UNIFORM, Style.SCALED)
_MORE_MODES = {COMMAND | Command.MVMVA: 4}  # times the cases, to go round mx, v and cv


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


def late_writes(writes: Sequence[int], rng: Generator) -> Batch:
    """Each write after a command that stores registers, and after none."""
    earlier = [COMMAND | each for each in (Command.RTPT, Command.NCT, Command.AVSZ3)]
    parts = [probes(writes, len(_STYLES), rng)]
    for write in writes:
        first = probes(earlier, len(_STYLES), rng)
        ops, values = np.full_like(first.ops, write), random_words(rng, len(first))
        parts.append(
            Batch(first.state, np.vstack([first.ops, ops]), np.vstack([first.values, values]))
        )
    return Batch.join(parts)


def single_steps(cases: Batch, model: Model) -> Batch:
    """Each command and write of the cases, from the state before it."""
    parts = [Batch(cases.state, *np.zeros((2, 1, len(cases)), np.uint32))]
    for depth, actions in enumerate(cases.actions()):
        if len(some := cases[np.isin(actions & KIND_MASK, (WRITE, COMMAND))]):
            state = run_batch(some.prefix(depth), model).registers
            ops = some.ops[depth : depth + 1] & ~np.uint32(VIA_MASK)
            parts.append(Batch(state, ops, some.values[depth : depth + 1]))
    ends = run_batch(cases, model).registers
    return Batch.join([*parts, Batch(ends, *np.zeros((2, 1, len(cases)), np.uint32))])
