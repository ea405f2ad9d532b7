"""A case made ready for export: named, and with everything that it must give."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gtefuzz.corpora.reading import read_cases
from gtefuzz.models.cases import COMMAND, READ, Case, Step, read
from gtefuzz.models.commands import DEFINED, NUMBER_MASK
from gtefuzz.models.execution import Machine
from gtefuzz.reports.console import printable


class Inexpressible(Exception):
    """A format has no way to state a case."""


@dataclass(frozen=True)
class Vector:
    name: str
    steps: tuple[Step, ...]
    # All 64 registers at the end, unless the reference disagrees with the case or cannot know.
    final: list[int] | None
    has_reads: bool

    def checked_steps(self) -> tuple[Step, ...]:
        """The case's own reads; or else, one of every register."""
        if self.has_reads:
            return self.steps
        return (*self.steps, *(read(*each) for each in enumerate(self.final or ())))


def refuse_cpu_steps(vector: Vector) -> None:
    if any(step.via for step in vector.steps):
        raise Inexpressible("a step with `via` needs a whole CPU, which psexe has")


def vectors(files: Iterable[Path]) -> Iterator[Vector]:
    for file in files:
        cases = list(_whole(read_cases(file)))
        for position, case in enumerate(cases, 1):
            label = case.name or (str(position) if len(cases) > 1 else "")
            yield _vector(f"{file.name.partition('.')[0]} {label}".strip(), case)


def _whole(pieces: Iterable[Case]) -> Iterator[Case]:
    case: Case | None = None
    steps: list[Step] = []
    for piece in pieces:
        if not piece.continues:
            if case:
                yield replace(case, steps=tuple(steps))
            case, steps = piece, []
        steps += piece.steps
    if case:
        yield replace(case, steps=tuple(steps))


def _vector(name: str, case: Case) -> Vector:
    machine, known = Machine(), True
    for step in case.steps:
        answer = machine.step(*step)
        known &= step.kind != READ or not (answer ^ step.value) & step.mask
        known &= step.kind != COMMAND or step.value & NUMBER_MASK in DEFINED
    return Vector(
        printable(name), case.steps, machine.registers() if known else None, case.has_reads
    )
