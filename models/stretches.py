"""The steps of a file as arrays, so that a trace of any length streams in bulk."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, REGISTER_MASK, Case, Step
from gtefuzz.models.commands import DEFINED, NUMBER_MASK
from gtefuzz.models.lanes import Mask, Words

STRETCH_STEPS = 1 << 14  # enough to spread the cost of a message, and it stays in a core's cache
# What a reader meets: steps as a stretch's first rows, the end of so many frames, or a case's name.
Part = Sequence[Words] | int | str
_IS_UNDEFINED = np.array([number not in DEFINED for number in range(64)])


@dataclass(frozen=True, eq=False)
class Stretch:
    """Steps of one case."""

    table: Words  # a column a step, and a row for each of the five properties below
    name: str = ""
    continues: bool = False  # from the registers that the stretch before it left
    is_last: bool = True  # of its case

    @property
    def ops(self) -> Words:
        return self._row(0)

    @property
    def values(self) -> Words:
        return self._row(1)

    @property
    def ignored(self) -> Words:
        """The bits of each read that are not compared."""
        return self._row(2)

    @property
    def lines(self) -> Words:
        """0 in a file that has none."""
        return self._row(3)

    @property
    def frames(self) -> Words:
        """How many frames of the file had ended before each step."""
        return self._row(4)

    def _row(self, index: int) -> Words:
        row: Words = self.table[index]
        return row

    def __len__(self) -> int:
        return int(self.table.shape[1])

    def are(self, kind: int) -> Mask:
        chosen: Mask = self.ops & KIND_MASK == kind
        return chosen

    def undefined(self) -> Mask:
        """The commands whose effect nobody knows."""
        chosen: Mask = self.are(COMMAND) & _IS_UNDEFINED.take(self.values & NUMBER_MASK)
        return chosen

    def has_ways(self) -> bool:
        return bool(self.ops.max(initial=0) > KIND_MASK | REGISTER_MASK)

    @property
    def is_whole(self) -> bool:
        return self.is_last and not self.continues

    def part(self, start: int, stop: int) -> "Stretch":
        continues, is_last = self.continues or start > 0, self.is_last and stop >= len(self)
        return replace(self, table=self.table[:, start:stop], continues=continues, is_last=is_last)

    def steps(self) -> tuple[Step, ...]:
        ops = self.ops | self.ignored.astype(np.uint64) << np.uint64(32)
        return tuple(map(Step, ops.tolist(), self.values.tolist()))

    def case(self) -> Case:
        return Case(self.steps(), self.name, self.continues)


def batch_of(stretches: Sequence[Stretch]) -> Batch:
    ops, values = np.zeros((2, max(map(len, stretches)), len(stretches)), np.uint32)
    for column, each in enumerate(stretches):
        ops[: len(each), column], values[: len(each), column] = each.ops, each.values
    return Batch(np.zeros((64, len(stretches)), np.uint32), ops, values, stretches[0].continues)


def rows_of(steps: Sequence[Step]) -> list[Words]:
    ops, values = np.array(steps, np.uint64).reshape(-1, 2).T
    return [each.astype(np.uint32) for each in (ops, values, ops >> np.uint64(32))]


def parts_of(cases: Iterable[Case]) -> Iterator[Part]:
    for case in cases:
        if not case.continues:
            yield case.name
        yield [*rows_of(case.steps), np.array(case.lines or [0] * len(case.steps), np.uint32)]


def stretches_in(cases: Iterable[Case]) -> Iterator[Stretch]:
    return stretches_of(parts_of(cases))


def start_of(stretches: Iterable[Stretch], position: int, steps: int) -> Iterator[Stretch]:
    """So many steps of one case in a file."""
    for stretch in stretches if steps else ():
        position -= not stretch.continues
        if position == -1:
            yield stretch.part(0, steps)
            if (steps := steps - len(stretch)) <= 0:
                return


def stretches_of(parts: Iterable[Part]) -> Iterator[Stretch]:
    """Each is full, but for the last of a case."""
    table, filled, frame = np.zeros((5, STRETCH_STEPS), np.uint32), 0, 0
    name: str | None = None
    continues = False
    for part in parts:
        if isinstance(part, int):
            frame += part
        elif isinstance(part, str):
            if filled or name is not None:
                yield Stretch(table[:, :filled].copy(), name or "", continues)
            name, filled, continues = part, 0, False
        else:
            done = 0
            while done < len(part[0]):
                if filled == STRETCH_STEPS:
                    yield Stretch(table.copy(), name or "", continues, is_last=False)
                    filled, continues = 0, True
                count = min(len(part[0]) - done, STRETCH_STEPS - filled)
                for row, given in zip(table, part, strict=False):
                    row[filled : filled + count] = given[done : done + count]
                table[-1, filled : filled + count] = frame
                done, filled = done + count, filled + count
    if filled or name is not None:
        yield Stretch(table[:, :filled].copy(), name or "", continues)
