"""A case made ready for export: named, and with everything that it must give."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from gtefuzz.adapters.sequential import Sequential
from gtefuzz.corpora.reading import read_stretches
from gtefuzz.models.cases import READ, Case, Step, read
from gtefuzz.models.stretches import Stretch, stretches_in
from gtefuzz.reports.console import printable, warn

_MOST_HELD = 1 << 22  # bytes of a case; a longer one waits on disk


class Inexpressible(Exception):
    """A format has no way to state a case."""


class Vector:
    """Its steps can be read, and read again, until the next vector is made."""

    def __init__(self, stretches: Iterator[Stretch], spool: IO[bytes]) -> None:
        self.name, self.length, self._spool, self._count = "", 0, spool, 0
        self.has_reads = self.has_ways = self.has_masks = False
        gte, is_known = Sequential(), True
        for stretch in stretches:
            pickle.dump(stretch, spool)
            reads, answers = stretch.are(READ), gte.run(stretch.ops, stretch.values)
            is_wrong = ((answers ^ stretch.values) & ~stretch.ignored)[reads].any()
            is_known &= not is_wrong and not stretch.undefined().any()
            self.has_reads |= bool(reads.any())
            self.has_ways |= stretch.has_ways()
            self.has_masks |= bool(stretch.ignored.any())
            self.name, self._count = stretch.name, self._count + 1
            self.length, self._frame = self.length + len(stretch), stretch.frames.max(initial=0)
            if stretch.is_last:
                break
        # All 64 registers at the end, unless the reference disagrees with the case or cannot know.
        self.final = gte.machine.registers() if is_known else None

    def stretches(self) -> Iterator[Stretch]:
        self._spool.seek(0)
        return (pickle.load(self._spool) for _ in range(self._count))

    def steps(self) -> Iterator[Step]:
        return chain.from_iterable(map(Stretch.steps, self.stretches()))

    def checked(self) -> Iterator[Stretch]:
        """With the case's own reads; or else, one of every register."""
        yield from (replace(each, name=self.name) for each in self.stretches())
        if self.final and not self.has_reads:
            (reads,) = stretches_in([Case(tuple(read(*each) for each in enumerate(self.final)))])
            reads.frames[:] = self._frame
            yield replace(reads, continues=True)

    def checked_steps(self) -> list[Step]:
        return [step for each in self.checked() for step in each.steps()]


def refuse_cpu_steps(vector: Vector) -> None:
    if vector.has_ways:
        raise Inexpressible("a step with `via` needs a whole CPU, which psexe has")


def vectors(files: Iterable[Path]) -> Iterator[Vector]:
    for file in files:
        stretches = read_stretches(file, warn)
        first, position = next(stretches, None), 0
        while first is not None:
            with SpooledTemporaryFile(_MOST_HELD) as spool:
                vector = Vector(chain([first], stretches), spool)
                first, position = next(stretches, None), position + 1
                label = vector.name or (str(position) if position > 1 or first is not None else "")
                vector.name = printable(f"{file.name.partition('.')[0]} {label}".strip())
                yield vector
