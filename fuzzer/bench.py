"""What a worker holds: a target, and whatever that is compared with."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gtefuzz.adapters.catalog import make_target
from gtefuzz.adapters.target import TargetDied, TargetError
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import KIND_MASK, READ, REGISTER_MASK
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Words
from gtefuzz.models.quirks import model_with

# How long one batch may spend on a target that keeps dying for no repeatable reason.
_RECOVERY_SECONDS = 60


@dataclass(frozen=True)
class Setup:
    target: str
    against: str | None = None
    timeout: float | None = None
    ignore: frozenset[int] = frozenset()


class Breakdown(Exception):
    """The last of these cases crashed or hung the target; `repeats` if it does so alone."""

    def __init__(self, cases: Batch, death: TargetDied, repeats: bool) -> None:
        super().__init__(cases, death, repeats)
        self.cases, self.death, self.repeats = cases, death, repeats


class Bench:
    def __init__(self, setup: Setup) -> None:
        # Freeing one large block makes glibc keep, from then on, the memory that batches free.
        np.empty(30 << 20, np.uint8)
        self.setup = setup
        self.target = make_target(setup.target, setup.timeout)
        self.rival = make_target(setup.against, setup.timeout) if setup.against else None
        self.compared = np.array([register not in setup.ignore for register in range(64)])
        # Crashes or hangs that do not repeat and are already reported.
        self.tolerated: frozenset[str] = frozenset()

    def start(self, checks: Sequence[str] = ()) -> str:
        """Returns the target's version."""
        for check in ("cycles", "cpu"):
            if check in checks and not self.target.has_cpu:
                raise TargetError(
                    f"cannot check {check}: that needs a whole emulator, not a GTE alone"
                )
        self.target.start()
        if self.rival:
            self.rival.start()
        return self.target.version

    def restart(self) -> None:
        self.target.stop()

    def stop(self) -> None:
        self.target.stop()
        if self.rival:
            self.rival.stop()

    def expected(self, batch: Batch, quirks: frozenset[str] = frozenset()) -> Words:
        if not self.rival:
            return run_batch(batch, model_with(quirks))
        try:
            return self.rival.run(batch)
        except TargetDied as death:
            raise TargetError(f"--against {self.setup.against}: {death}") from None

    def wrong_bits(self, batch: Batch, actual: Words, expected: Words) -> Words:
        wrong = actual ^ expected
        if self.setup.ignore:
            wrong[-64:][~self.compared] = 0
            ignored = (batch.ops & KIND_MASK == READ) & ~self.compared[batch.ops & REGISTER_MASK]
            wrong[:-64][ignored] = 0
        return wrong

    def ask(self, batch: Batch) -> Words:
        """The target's answers to every case, or else a Breakdown that names the case at fault."""
        try:
            return self.target.run(batch)
        except TargetDied as death:
            first_death = death
        deadline = time.monotonic() + _RECOVERY_SECONDS
        answers = []
        for index in range(len(batch)):
            answers.append(self._ask_carefully(batch, index))
            if time.monotonic() > deadline:
                raise TargetError(f"too unstable to finish a batch: {first_death}")
        if first_death.kind not in self.tolerated:
            raise Breakdown(batch, first_death, repeats=False)
        return np.hstack(answers)

    def _ask_carefully(self, batch: Batch, index: int) -> Words:
        case = batch[index : index + 1]
        try:
            return self.target.run(case)
        except TargetDied as death:
            in_company = death
        try:
            answers = self.target.run(case)
        except TargetDied as alone:
            raise Breakdown(case, alone, repeats=True) from None
        if in_company.kind not in self.tolerated:
            raise Breakdown(batch[: index + 1], in_company, repeats=False)
        return answers
