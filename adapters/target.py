"""The one interface behind which every target runs."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

if TYPE_CHECKING:  # `gtefuzz --help` needs the errors below, and not NumPy
    from gtefuzz.adapters.feedback import Sites
    from gtefuzz.models.answers import Answers
    from gtefuzz.models.batch import Batch
    from gtefuzz.models.lanes import Words


class TargetError(Exception):
    """The target cannot be started or understood. Unlike a wrong answer, this ends the run."""


class Unsupported(TargetError):
    """The target lacks what one CPU check needs. A run goes on with its other checks."""


class TargetDied(Exception):
    """The target crashed or hung on a batch. Its next batch starts a new process."""

    def __init__(self, kind: Literal["crash", "hang"], how: str, stderr: str) -> None:
        super().__init__(kind, how, stderr)
        self.kind, self.how, self.stderr = kind, how, stderr

    def __str__(self) -> str:
        return with_last_line(f"the target {self.how}", self.stderr)


def with_last_line(problem: str, output: str) -> str:
    lines = output.strip().splitlines()
    return f"{problem}; it last printed: {lines[-1].strip()[-200:]!r}" if lines else problem


class Target(ABC):
    version = ""
    timeout = math.inf  # the seconds of silence that count as a hang
    files: Sequence[Path] = ()  # its program, and then each argument that names a file
    has_cpu = False  # whether it is a whole machine, which the checks `cycles` and `cpu` need
    takes_lean = False  # whether it has `run_lean`, which is known once it has started
    has_feedback = False  # likewise; it then keeps the next two up to date
    blocks_run: frozenset[int] = frozenset()
    sites: Sites  # that the last batch reached, if it was sent while `traces` was set
    traces = False
    is_terse = False  # whether a process that starts now is asked to die with no backtrace
    remark = ""  # on when the last batch went wrong, if it did not in every run
    has_interrupted_command = False  # whether, in the last batch, EPC ever pointed at a command
    advice = ""  # on what would test it better, once it has started
    megabytes = 0  # roughly what its processes need

    @abstractmethod
    def start(self) -> None:
        """Get ready for a batch, unless it is already."""

    @abstractmethod
    def run(self, batch: Batch) -> Answers:
        """Raises TargetDied, which only the runner catches."""

    def run_lean(self, cases: Batch) -> Words:
        """Load and read only the footprint of their one command. Returns a row for each read."""
        raise NotImplementedError

    @abstractmethod
    def stop(self) -> None:
        """Forget everything. The next batch meets a fresh process."""

    def watched(self) -> Sequence[Path]:
        """The files that change when there is a new build to test."""
        return self.files[:1]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
