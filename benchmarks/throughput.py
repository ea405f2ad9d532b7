"""Cases a second and memory for each target, beside what its adapter alone can do."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import click
import multiprocess
import psutil
from common import SDK, batches_of, compile_c, print_table

from gtefuzz.adapters.catalog import EMULATORS, make_target
from gtefuzz.fuzzer.run.plan import Plan

GTEFUZZ = Path(sys.executable).with_name("gtefuzz")


def bare_rate(name: str, seconds: float) -> float:
    """On ready-made batches of a run's own kind, with nothing generated, modelled or compared."""
    batches = list(islice(batches_of(Plan(0), corpus=False), 66, 154))
    with make_target(name) as target:
        began, cases = time.monotonic(), 0
        while time.monotonic() - began < seconds:
            cases += len(target.run(batches[cases // len(batches[0]) % len(batches)]))
        return cases / (time.monotonic() - began)


def whole_run(name: str, seconds: float, workers: int) -> tuple[int, str, int]:
    """The rate over the whole run, start-up and triage included; the start-up; a worker's peak."""
    with tempfile.TemporaryDirectory() as out:
        options = f"--time {seconds} --workers {workers} --seed 0 --out {out} --exit-zero".split()
        began, peak = time.monotonic(), 0
        run = subprocess.Popen(
            [GTEFUZZ, "run", "--target", name, *options], stdout=subprocess.DEVNULL
        )
        while run.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess, ValueError):
                peak = max(
                    peak,
                    *(each.memory_info().rss for each in psutil.Process(run.pid).children()),
                    0,
                )
            time.sleep(0.2)
        wall = time.monotonic() - began
        report = json.loads(Path(out, "report.json").read_text())
    return round(report["cases"] / wall), f"{first_case_seconds(name):.1f} s", peak >> 20


def first_case_seconds(name: str) -> float:
    """A whole run of one case, so an upper bound."""
    with tempfile.TemporaryDirectory() as out:
        began = time.monotonic()
        subprocess.run(
            [GTEFUZZ, "run", "--target", name, "--cases", "1", "--out", out],
            stdout=subprocess.DEVNULL,
            check=False,
        )
        return time.monotonic() - began


@click.command()
@click.argument("targets", nargs=-1)
@click.option("--seconds", default=30.0)
@click.option("--workers", default=2)
def main(targets: tuple[str, ...], seconds: float, workers: int) -> None:
    installed = [name for name, emulator in EMULATORS.items() if emulator.installed()]
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as folder:
        example = f"exec:{compile_c(SDK / 'example.c', Path(folder))}"
        for label in targets or ("example.c", "model:reference", *installed):
            name = example if label == "example.c" else label
            with multiprocess.Pool(workers) as pool:
                bare = round(sum(pool.starmap(bare_rate, [(name, seconds / 3)] * workers)))
            rate, start, megabytes = whole_run(name, seconds, workers)
            rows.append(
                [
                    f"`{label}`",
                    round(rate, -3),
                    round(bare, -3),
                    f"{rate / bare:.0%}",
                    start,
                    megabytes,
                ]
            )
    print_table(["Target", "Cases/s", "Bare adapters", "Share", "One-case run", "Worker MB"], rows)


if __name__ == "__main__":
    main()
