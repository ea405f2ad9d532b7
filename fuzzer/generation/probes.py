"""Cases of one step, which is what diagnosis works on."""

from collections.abc import Iterable

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.generation.order import interleaved
from gtefuzz.fuzzer.generation.states import Style, draw, game_range, random_words
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, WRITE
from gtefuzz.models.commands import NUMBER_MASK, SF, Command, mode_bits, reserved_bits
from gtefuzz.models.execution import Model, run_batch
from gtefuzz.models.lanes import Lanes
from gtefuzz.models.ways import VIA_MASK

_STYLES = (Style.GAME, Style.SCALED, Style.SPARSE, Style.BOUNDARY, Style.UNIFORM, Style.SCALED)
_TAME_DENSITIES, _SMALL = (0.15, 0.3, 0.5, 1, 1), 12  # without sf, products of such numbers fit IR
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


def tame(commands: Iterable[int], count: int, rng: Generator) -> Batch:
    """Cases that saturate little, in which a wrong formula shows alone. Some have few values."""
    cases = probes(commands, count, rng).padded(1)
    has_sf, share = cases.values[0] & SF != 0, rng.choice(_TAME_DENSITIES, len(cases))
    for field in (field for register in reg.STORED for field in reg.FIELDS[register]):
        size = max(map(abs, game_range(field)))
        values = rng.integers(-size * field.is_signed, size, len(cases))
        values = np.where(has_sf, values >> 1, values % _SMALL - _SMALL // 3 * field.is_signed)
        values *= rng.random(len(cases)) < share
        cases.state[field.register] = field.insert(cases.state[field.register].astype(int), values)
    return cases


def walking_bits(rng: Generator) -> Batch:
    """Each register gets each bit alone, each run of leading bits, and random words. Few of these
    cases have a value in any other register, so that one wrong transfer hides no other."""
    bits = np.uint32(1) << np.arange(32, dtype=np.uint32)
    words = np.concatenate([bits, -bits, np.zeros(1, np.uint32), random_words(rng, 23)])
    ops = np.repeat(np.arange(WRITE, WRITE + 64, dtype=np.uint32), len(words))[np.newaxis]
    alone = Batch(np.zeros((64, ops.size), np.uint32), ops, np.tile(words, 64)[np.newaxis])
    return interleaved(Batch.join([alone, probes(range(WRITE, WRITE + 64), len(_STYLES), rng)]))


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
