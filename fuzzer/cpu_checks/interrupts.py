"""An interrupt lands on a command or a transfer, whose effect must still happen exactly once."""

from collections.abc import Iterator, Sequence

from numpy.random import Generator

from gtefuzz.fuzzer.cpu_checks.blocks import any_way, any_word, cases_of, pick
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import READ, WRITE, Step
from gtefuzz.models.commands import Command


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
