"""The one comparison of two answers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gtefuzz.models import registers as reg
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import KIND_MASK, READ, REGISTER_MASK
from gtefuzz.models.causes import model_with
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Lanes, Mask, Rows, Words

NO_REGISTER = 64  # of a step's answer that is no read


def all_but(ignored: frozenset[int]) -> Mask:
    return np.array([register not in ignored for register in range(64)])


def wrong_bits(actual: Words, expected: Words, registers: Lanes, compared: Mask) -> Words:
    """`registers` has the one that each row, or each cell, was read from."""
    wrong = actual ^ expected
    if not compared.all():
        wrong[~np.append(compared, True)[registers]] = 0
    return wrong


def in_both(first: Answers, second: Answers) -> Answers:
    """The cells that are wrong in both. Each bit of FLAG is a cell."""
    both = Answers(first.words * (second.words != 0))
    both.registers[reg.FLAG] &= second.registers[reg.FLAG]
    return both


@dataclass(frozen=True, eq=False)
class Comparison:
    """The cases of a batch that were answered, beside the answers that were expected."""

    cases: Batch
    positions: Rows  # in the batch that was asked
    actual: Answers
    expected: Answers
    causes: frozenset[str]  # those that the expected answers allow for
    compared: Mask  # by register

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, chosen: slice | Rows | Mask) -> "Comparison":
        return replace(
            self,
            cases=self.cases[chosen],
            positions=self.positions[chosen],
            actual=self.actual[chosen],
            expected=self.expected[chosen],
        )

    def __add__(self, other: "Comparison") -> "Comparison":
        other = other.under(self.causes)
        return replace(
            self,
            cases=Batch.join([self.cases, other.cases]),
            positions=np.concatenate([self.positions, other.positions]),
            actual=Answers.join([self.actual, other.actual]),
            expected=Answers.join([self.expected, other.expected]),
        )

    def with_depth(self, depth: int) -> "Comparison":
        """For cases that have no more steps than that."""
        return replace(
            self,
            cases=self.cases.prefix(depth).padded(depth),
            actual=self.actual.with_depth(depth),
            expected=self.expected.with_depth(depth),
        )

    @cached_property
    def wrong(self) -> Answers:
        """The bits that differ and are not ignored."""
        ops, read = self.cases.ops, None
        if not self.compared.all():
            steps = np.where(ops & KIND_MASK == READ, ops & REGISTER_MASK, NO_REGISTER)
            read = np.vstack([steps, np.indices((64, len(self)))[0]])
        return Answers(wrong_bits(self.actual.words, self.expected.words, read, self.compared))

    @cached_property
    def mismatches(self) -> "Comparison":
        return self[self.wrong.any()]

    def under(self, causes: frozenset[str]) -> "Comparison":
        """With the answers expected of a GTE that has these causes."""
        if causes == self.causes:
            return self
        return replace(self, causes=causes, expected=run_batch(self.cases, model_with(causes)))
