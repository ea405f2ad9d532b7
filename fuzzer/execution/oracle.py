"""What the answer should be, given the known causes or a second target."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gtefuzz.fuzzer.execution.comparison import Comparison, all_but
from gtefuzz.fuzzer.execution.runner import Death, Runner
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Mask


@dataclass(frozen=True)
class Outcome:
    """What came of a batch. Its first `taken` cases were compared, skipped or fatal."""

    comparison: Comparison
    taken: int
    death: Death | None = None
    of_against: bool = False  # whether it was the `--against` target that died


@dataclass(frozen=True)
class Problem:
    """A mismatch, or else a death, that nothing vouches for."""

    mismatch: Comparison | None = None
    history: tuple[Batch, ...] = ()  # what its process had been sent, up to the mismatch
    death: Death | None = None
    of_against: bool = False


class Oracle:
    """Holds a target to the model, or to the `--against` target."""

    def __init__(
        self, runner: Runner, against: Runner | None = None, ignored: frozenset[int] = frozenset()
    ) -> None:
        self.runner, self.against, self.ignored = runner, against, ignored
        self.runners = [runner, against] if against else [runner]
        self.compared = all_but(ignored)
        # Marks the cases that are not to be sent.
        self.skips: Callable[[Batch], Mask] = lambda batch: np.zeros(len(batch), bool)
        self.tell: Callable[[str], None] = lambda _: None  # what a long task is doing

    def restart(self) -> None:
        for runner in self.runners:
            runner.restart()

    def run(self, batch: Batch, causes: Causes) -> Outcome:
        positions = np.flatnonzero(~self.skips(batch))
        cases = batch if len(positions) == len(batch) else batch[positions]
        reply = self.runner.ask(cases)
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

    def compare(self, batch: Batch, causes: Causes) -> Comparison:
        """For triage, which makes do with the cases before a death: the run will meet it too."""
        return self.run(batch, causes).comparison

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
