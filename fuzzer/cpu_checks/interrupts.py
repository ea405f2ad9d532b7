"""An interrupt lands on a command or a transfer, whose effect must still happen exactly once."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.cpu_checks.blocks import any_way, any_word, cases_of, pick
from gtefuzz.fuzzer.cpu_checks.check import Examined
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import READ, WRITE, Case, Step, command
from gtefuzz.models.commands import Command

_TRIES = 8  # cases, each of which runs at every phase
_PUT_OFF = (
    "No interrupt landed on a command: this CPU puts it off. A console takes it there, with the "
    "command already run. Under the BIOS's handler that makes no difference."
)


def examine(oracle: Oracle) -> Examined:
    """Whether interrupts can be aimed at all, and whether one ever lands on a command."""
    cases = Batch.of([Case((command(each).through("interrupt"),)) for each in Command])
    if not len(sent := np.flatnonzero(~oracle.skips(cases))):
        return Examined()
    if death := oracle.runner.ask(cases[np.resize(sent, _TRIES)]).death:
        return Examined(death=death)
    return Examined(remarks=() if oracle.runner.target.has_interrupted_command else (_PUT_OFF,))


def interrupted(commands: Sequence[Command], count: int, rng: Generator) -> Batch:
    def chain() -> Iterator[Step]:
        steps = (
            *[any_word(commands, rng)] * 3,
            Step(WRITE | reg.SXYP, 0),  # the one write that shows if it happens twice
            Step(WRITE | pick(reg.STORED, rng), 0),
            Step(READ | pick(reg.STORED, rng), 0),
        )
        yield any_way(pick(steps, rng), "interrupt", rng)

    return cases_of(chain, 1, count, rng)
