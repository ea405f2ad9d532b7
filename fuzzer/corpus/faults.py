"""The faults that the corpus is chosen to show, and which of a command's cases show each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.diagnosis.candidates import every_edit
from gtefuzz.fuzzer.diagnosis.focus import whole
from gtefuzz.fuzzer.generation.coverage import every_witness
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.causes import model_with
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import tape_of
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.commands import LM, SF, Command
from gtefuzz.models.edges import ValueEdge, all_edges
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Rows

_EDITS = 400  # a sample for each command, since every edit costs a run of all its cases
# A mistake in one mode alone is far rarer than one in all, and so is one in a reserved bit.
_USUAL, _RARER, _IN_ONE_MODE = 1.0, 0.25, 0.02


class Fault(NamedTuple):
    weight: float
    cases: Rows


def modes_of(command: Command) -> list[tuple[int, int]]:
    """Emulators often have separate code for each. It is a mask, and the bits under it."""
    modes = [(SF | LM, sf | lm) for sf in (SF, 0) for lm in (0, LM)]
    operands = [(3 << at, value << at) for at in (13, 15, 17) for value in range(4)]
    if command == Command.MVMVA:
        return [(mask | more, bits | value) for mask, bits in modes for more, value in operands]
    return modes


def faults_of(command: Command, cases: Batch, rng: Generator) -> list[Fault]:
    return [*_at_edges(command, cases), *_causes(command, cases, rng)]


def _at_edges(command: Command, cases: Batch) -> Iterator[Fault]:
    for index, showing in every_witness(command, cases).items():
        edge, words = all_edges()[index], cases.values[0, showing]
        is_value = isinstance(edge, ValueEdge)
        yield Fault(_USUAL if is_value and "rounding" not in edge.label else _RARER, showing)
        for mask, bits in modes_of(command) if is_value and ", table:" not in edge.label else ():
            yield Fault(_IN_ONE_MODE, showing[words & mask == bits])


def _causes(command: Command, cases: Batch, rng: Generator) -> Iterator[Fault]:
    """Every quirk, and a sample of edits in which each kind of change has the same chance."""
    blocks = every_edit(whole(tape_of(frozenset(), COMMAND | command)))
    kinds = sorted({block.change.name for block in blocks})
    edits = set()
    for kind in rng.choice(kinds, _EDITS):
        alike = [block for block in blocks if block.change.name == kind]
        block = alike[rng.integers(len(alike))]
        (edit,) = block[rng.integers(len(block), size=1)].edits()
        edits.add(Cause.of(edit).within(actions=frozenset({COMMAND | command})).name)
    right = run_batch(cases)
    for cause in (*QUIRKS, *sorted(edits)):
        wrong = (run_batch(cases, model_with(frozenset({cause}))) ^ right).any()
        yield Fault(_USUAL, np.flatnonzero(wrong))
