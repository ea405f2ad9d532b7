"""Drives the `gtefuzz` command, and reads only what it writes for its users."""

import json
import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import GTEFUZZ

Finding = dict[str, Any]
_MOST_SECONDS = 600  # so that one run without end does not stop a whole benchmark


@dataclass(frozen=True)
class Ran:
    status: int
    report: dict[str, Any]  # empty if it wrote none
    seconds: float
    cpu_seconds: float  # true only while nothing else is run from this process

    @property
    def findings(self) -> list[Finding]:
        return self.report.get("findings", [])


def gtefuzz(log: Path, *words: object) -> int:
    command = [str(each) for each in (GTEFUZZ, *words)]
    with log.open("w") as output:
        print("$", *command, file=output, flush=True)
        with subprocess.Popen(command, stdout=output, stderr=output) as process:
            try:
                return process.wait(_MOST_SECONDS)
            except subprocess.TimeoutExpired:
                process.terminate()  # it writes what it has found, and exits 130
                return process.wait()


def run(target: str, out: Path, **options: object) -> Ran:
    """Replaces the folder `out`, and leaves what was printed beside it."""
    shutil.rmtree(out, ignore_errors=True)
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    start, cpu = time.monotonic(), _cpu_seconds()
    status = gtefuzz(out.with_suffix(".log"), "run", "--target", target, "--out", out, *words)
    seconds, file = time.monotonic() - start, out / "report.json"
    report = json.loads(file.read_text()) if file.exists() else {}
    return Ran(status, report, seconds, _cpu_seconds() - cpu)


def described(finding: Finding) -> str:
    return f"{finding['id']} [{finding['cause'] or 'no cause'}] {finding['summary']}"


def _cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system
