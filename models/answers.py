"""What a target gives back for a batch, one column a case."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gtefuzz.models.lanes import Mask, Rows, Words, anywhere, columns


@dataclass(frozen=True, eq=False)
class Answers:
    words: Words  # the rows of `steps`, then those of `registers`

    @classmethod
    def blank(cls, depth: int, cases: int) -> "Answers":
        return cls(np.zeros((depth + 64, cases), np.uint32))

    @classmethod
    def join(cls, parts: Sequence["Answers"]) -> "Answers":
        if len(parts) == 1:
            return parts[0]
        depth = max(len(part.steps) for part in parts)
        return cls(np.hstack([part.with_depth(depth).words for part in parts]))

    @property
    def steps(self) -> Words:
        """A row a step: what a read gave, a timed command's cycles, a trap, or else zero."""
        return self.words[:-64]

    @property
    def registers(self) -> Words:
        """All 64, as they stand after the last step."""
        return self.words[-64:]

    def __len__(self) -> int:
        return int(self.words.shape[1])

    def __getitem__(self, cases: slice | Rows | Mask) -> "Answers":
        return Answers(columns(self.words, cases))

    def __xor__(self, other: "Answers") -> "Answers":
        """The bits that differ."""
        return Answers(self.words ^ other.words)

    def any(self) -> Mask:
        """The cases that have a bit set."""
        return anywhere(self.words)

    def with_depth(self, depth: int) -> "Answers":
        """For the same cases in a batch with room for more steps, or for fewer."""
        if depth == len(self.steps):
            return self
        resized = Answers.blank(depth, len(self))
        resized.steps[: len(self.steps)] = self.steps[:depth]
        resized.registers[:] = self.registers
        return resized
