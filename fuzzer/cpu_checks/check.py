"""What a CPU check is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from numpy.random import Generator

from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Death
from gtefuzz.fuzzer.triage.findings import Confirmed
from gtefuzz.models.batch import Batch
from gtefuzz.models.commands import Command


@dataclass(frozen=True)
class Examined:
    findings: Sequence[Confirmed] = ()
    undefined: dict[str, str] = field(default_factory=dict)  # what each such number does
    remarks: tuple[str, ...] = ()  # on how the target differs from a console, harmlessly
    gaps: tuple[str, ...] = ()  # what the check had to leave out
    death: Death | None = None  # the check is run again once triage has dealt with it


@dataclass(frozen=True)
class CpuCheck:
    """It makes cases that are compared like any others, examines the target once, or both."""

    generate: Callable[[Sequence[Command], int, Generator], Batch] | None = None
    examine: Callable[[Oracle], Examined] | None = None
    needs_cpu: bool = True
    required: int = 6144  # of the cases that it makes, in a full run
    runs_a_case: int = 1  # roughly what one of them costs
