"""What the answer should be, given the known causes and what is ignored; and the comparison."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gtefuzz.fuzzer.runner import Death, Runner
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import KIND_MASK, READ, REGISTER_MASK
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Mask, Rows

NO_CAUSES: Causes = frozenset()


@dataclass(frozen=True, eq=False)
class Comparison:
    """The cases of a batch that were answered, beside the answers that were expected."""

    cases: Batch
    positions: Rows  # in the batch that was asked
    actual: Answers
    expected: Answers
    causes: Causes  # those that the expected answers allow for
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
        wrong = self.actual ^ self.expected
        if not self.compared.all():
            ops = self.cases.ops
            wrong.registers[~self.compared] = 0
            wrong.steps[(ops & KIND_MASK == READ) & ~self.compared[ops & REGISTER_MASK]] = 0
        return wrong

    @cached_property
    def mismatches(self) -> "Comparison":
        return self[self.wrong.any()]

    def under(self, causes: Causes) -> "Comparison":
        """With the answers expected of a GTE that has these causes."""
        if causes == self.causes:
            return self
        return replace(self, causes=causes, expected=run_batch(self.cases, model_with(causes)))


@dataclass(frozen=True)
class Outcome:
    """What came of a batch. Its first `taken` cases were compared, skipped or fatal."""

    comparison: Comparison
    taken: int
    death: Death | None = None
    of_against: bool = False  # whether it was the `--against` target that died


class Oracle:
    """Holds a target to the model, or to the `--against` target."""

    def __init__(
        self, runner: Runner, against: Runner | None = None, ignored: frozenset[int] = frozenset()
    ) -> None:
        self.runner, self.against, self.ignored = runner, against, ignored
        self.runners = [runner, against] if against else [runner]
        self.compared = np.array([register not in ignored for register in range(64)])
        self.wavers = False  # whether one wrong answer proves nothing
        self.lingering = frozenset[int]()  # the registers that depend on the case before
        # Marks the cases that are not to be sent.
        self.skips: Callable[[Batch], Mask] = lambda batch: np.zeros(len(batch), bool)

    def restart(self) -> None:
        for runner in self.runners:
            runner.restart()

    def run(self, batch: Batch, causes: Causes, cached: bool = False) -> Outcome:
        positions = np.flatnonzero(~self.skips(batch))
        cases = batch if len(positions) == len(batch) else batch[positions]
        ask = Runner.recall if cached else Runner.ask
        reply = ask(self.runner, cases)
        count, death, of_against = len(reply.answers), reply.death, False
        if self.against:
            expected, fatal = _expectations(self.against, cases[:count])
            if fatal:
                count, death, of_against = len(expected), fatal, True
        else:
            expected = run_batch(cases[:count], model_with(causes))
        actual = reply.answers[:count]
        compared = Comparison(
            cases[:count], positions[:count], actual, expected, causes, self.compared
        )
        sent = count + 1 if death and death.alone else count
        taken = int(positions[sent]) if sent < len(positions) else len(batch)
        return Outcome(compared, taken, death, of_against)

    def compare(self, batch: Batch, causes: Causes, cached: bool = False) -> Comparison:
        """For triage, which makes do with the cases before a death: the run will meet it too."""
        return self.run(batch, causes, cached).comparison

    def alone(self, cases: Batch, causes: Causes) -> Comparison:
        """On fresh processes, as `gtefuzz repro` would meet them."""
        self.restart()
        return self.compare(cases, causes)


def _expectations(against: Runner, cases: Batch) -> tuple[Answers, Death | None]:
    """Up to a case that kills it alone. Any other death is not the fault of the target."""
    reply = against.ask(cases)
    answers = reply.answers
    while reply.death and not reply.death.alone:
        reply = against.ask(cases[len(answers) :])
        answers = Answers.join([answers, reply.answers])
    return answers, reply.death
