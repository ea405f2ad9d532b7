"""A register that a write does not reach keeps what the case before left in it.

Its answers would seem to come at random. So from then on a case that zeroes it goes before each.
"""

from collections.abc import Callable

import numpy as np

from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.generation.probes import probes
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, NOTHING, Case, Step, write
from gtefuzz.models.commands import Command
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Mask, anywhere

# Between them, these store every register that any command does. The last leaves FLAG clear.
_COMMANDS = (Command.RTPT, Command.RTPS, Command.NCT, Command.AVSZ3)
_WRITTEN = (*reg.SIDE_EFFECTS, reg.ZSF3)
_PROBES = 6


def scrubber(runner: Runner, skips: Callable[[Batch], Mask]) -> tuple[Batch, Batch] | None:
    """That case, and some that the target gets wrong even after it; if the target needs it."""
    commands = [Step(COMMAND, each) for each in _COMMANDS]
    commands = [each for each in commands if not skips(Batch.of([Case((each,))]))[0]]
    scrub, empty = (
        Batch.of([Case((*(write(each, 0) for each in _WRITTEN), *commands))]),
        Batch.of([Case(())]),
    )
    # Each command comes last in turn, so that one at least leaves a flag, whatever else is wrong.
    writes = [write(each, 0x12345678) for each in _WRITTEN]
    soils = Batch.of([Case((*writes, *commands[n:], *commands[:n])) for n in range(_PROBES)])
    states = probes([NOTHING], _PROBES, np.random.default_rng(0))
    soils.state[:] = states.state
    soils.state[reg.TRANSLATION + 2] = 0x12345678  # so that the depths have a value
    soils.state[reg.DQA : reg.DQB + 1, 0] = 0, 0x123456  # and IR0, which mostly saturates to zero
    pairs = Batch.join([each for n in range(_PROBES) for each in (soils[n : n + 1], empty)])
    ends = runner.ask(Batch.join([scrub, empty, pairs])).answers.registers[:, 1::2]
    if not (kept := (ends != ends[:, :1]).any(axis=1)).any():
        return None
    runner.scrub_with(scrub)
    answers = runner.ask(states).answers
    runner.scrub_with(None)
    wrong = (answers ^ run_batch(states[: len(answers)])).registers[kept]
    # Were it right after the scrub, that would hide the leak, and no finding would tell of it.
    return (scrub, states[np.flatnonzero(anywhere(wrong))]) if wrong.any(axis=1).all() else None
