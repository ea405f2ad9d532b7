"""A trace, a frame at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gtefuzz.corpora.reading import read_stretches
from gtefuzz.corpora.trace_records import PART_STEPS, TraceSummary
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.models.cases import KIND_MASK, READ, REGISTER_MASK, WRITE
from gtefuzz.models.lanes import Words
from gtefuzz.models.registers import LZCR
from gtefuzz.models.stretches import Stretch

_MOST_STEPS = 1 << 19  # more than a console's CPU can issue in a frame; a longer one comes in parts


class Frame(NamedTuple):
    number: int
    before: int  # the trace's operations ahead of it
    steps: Stretch  # by no special way, and with no undefined command


def frames_of(path: Path, trace: TraceSummary) -> Iterator[Frame]:
    """In a trace with no marks, equal parts stand for frames."""
    waiting, number, before, size = list[Stretch](), 0, 0, 0
    for stretch in read_stretches(path, on_cut=lambda _: None):
        if not trace.has_frames:
            stretch.frames[:] = (before + size + np.arange(len(stretch))) // PART_STEPS
        ends = np.flatnonzero(stretch.frames[1:] != stretch.frames[:-1]) + 1
        for start, stop in zip([0, *ends], [*ends, len(stretch)], strict=True):
            if not len(part := stretch.part(start, stop)):
                continue
            if waiting and (part.frames[0] != number or not part.continues or size >= _MOST_STEPS):
                yield Frame(number, before, _plain(waiting))
                waiting, before, size = [], before + size, 0
            waiting.append(part)
            number, size = int(part.frames[0]), size + len(part)
    if waiting:
        yield Frame(number, before, _plain(waiting))


def _plain(parts: list[Stretch]) -> Stretch:
    whole = replace(parts[0], table=np.hstack([each.table for each in parts]))
    whole.ops[:] &= KIND_MASK | REGISTER_MASK
    whole.ops[whole.undefined()] = WRITE | LZCR  # which does nothing, and keeps the steps' numbers
    return whole


def tell_progress(oracle: Oracle, doing: str, done: Frame, trace: TraceSummary) -> None:
    before, after = (
        100 * e // trace.operations for e in (done.before, done.before + len(done.steps))
    )
    if after > before:
        oracle.tell(f"{doing}, {after}% of {trace.operations:,} operations")


def compared_bits(steps: Stretch, ignored: frozenset[int]) -> Words:
    bits: Words = ~steps.ignored * steps.are(READ)
    if ignored:
        bits[np.isin(steps.ops & REGISTER_MASK, list(ignored))] = 0
    return bits
