"""From a user's settings to a finished run. The command line and the service both start here."""

import os
import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import psutil

from gtefuzz.adapters.catalog import make_target
from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.records import RunResult
from gtefuzz.fuzzer.bench import Setup
from gtefuzz.fuzzer.engine import Budget, Engine
from gtefuzz.fuzzer.ledger import Listener
from gtefuzz.fuzzer.plan import FuzzPlan
from gtefuzz.fuzzer.pool import LocalPool, Pool
from gtefuzz.models import registers as reg
from gtefuzz.models.commands import Command
from gtefuzz.models.quirks import QUIRKS

DEFAULT_SECONDS = 10.0
_WORKER_MEGABYTES = 200


@dataclass(frozen=True)
class Settings:
    setup: Setup
    seconds: float | None = None
    cases: int | None = None
    seed: int = field(default_factory=lambda: secrets.randbelow(10**9))
    workers: int | None = None
    commands: Sequence[Command] = tuple(Command)


class Run:
    """Making one checks the settings, so that bad input is refused before anything is written."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        setup = settings.setup
        if len(setup.ignore) == 64:
            raise InputError("every register is ignored, so there is nothing to compare")
        names = filter(None, (setup.target, setup.against))
        self._megabytes = sum(make_target(name).megabytes for name in names)
        self.result = RunResult(
            target=setup.target,
            against=setup.against,
            seed=settings.seed,
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            ignored=tuple(reg.NAMES[register] for register in sorted(setup.ignore)),
        )

    def open_pool(self) -> Pool:
        workers = self.settings.workers or default_workers(self._megabytes)
        return LocalPool(self.settings.setup, workers)

    def execute(
        self, listeners: Sequence[Listener] = (), stop: threading.Event | None = None
    ) -> RunResult:
        settings = self.settings
        seconds = settings.seconds or (None if settings.cases else DEFAULT_SECONDS)
        return Engine(
            self.result,
            FuzzPlan(settings.seed, settings.commands),
            self.open_pool,
            Budget(seconds, settings.cases),
            settings.commands,
            candidates=() if settings.setup.against else tuple(QUIRKS),
            listeners=listeners,
            stop=stop or threading.Event(),
        ).run()


def default_workers(target_megabytes: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    room = psutil.virtual_memory().available // ((_WORKER_MEGABYTES + target_megabytes) << 20)
    return max(1, min(cores or 1, room))
