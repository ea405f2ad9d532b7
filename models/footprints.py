"""A lean case loads only what its command reads, and reads back only what the command writes."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.execution import Columns, Model, load
from gtefuzz.models.lanes import Words
from gtefuzz.models.observation import inputs, outputs

# What the other registers hold: a value in each, so that a stale read or a stray write shows.
BACKGROUND = np.cumprod(np.full((64, 1), 0x9E3779B1, np.uint32), axis=0, dtype=np.uint32)


@dataclass(frozen=True)
class Footprint:
    command: int
    loads: tuple[int, ...]
    reads: tuple[int, ...]


@cache
def footprint(command: int) -> Footprint:
    reads = outputs(command).intersection(reg.STORED)
    return Footprint(command, inputs(command), tuple(sorted(reads)))


def footprint_of(cases: Batch) -> Footprint:
    """For cases that are each one word of the same command."""
    return footprint(int(cases.values[0, 0]) & NUMBER_MASK)


def run_lean(cases: Batch, model: Model) -> Words:
    """A row for each register that the footprint reads."""
    own = footprint_of(cases)
    slots = load(BACKGROUND, model).repeat(len(cases), axis=1)
    for register in own.loads:
        model(slots).write(register, cases.state[register].view(np.int32))
    model(Columns(slots)).execute(own.command, cases.values[0].astype(np.int64))
    rows = np.empty((len(own.reads), len(cases)), np.uint32)
    for row, register in zip(rows.view(np.int32), own.reads, strict=True):
        row[:] = model(slots).read(register)
    return rows
