"""Cases a second and memory for each target, beside the bare adapters."""

import contextlib
import json
import statistics
import subprocess
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import click
import multiprocess
import psutil
from common import GTEFUZZ, SDK, compile_c, print_table

from gtefuzz.adapters.catalog import make_target
from gtefuzz.adapters.installed import EMULATORS
from gtefuzz.fuzzer.run.plan import Plan


def bare_rate(name: str, seconds: float) -> float:
    """On ready-made batches of a run's own kind, with nothing generated, modelled or compared."""
    with make_target(name) as target:
        shards = list(islice(Plan(0, lean=target.takes_lean).generated(), 30, 43))
        # The shards take turns, so that a slow target gets their mix too.
        turns = [(each.lean, each.batch(index)) for index in range(4) for each in shards]
        began, cases = time.monotonic(), 0
        for is_lean, batch in cycle(turns):
            (target.run_lean if is_lean else target.run)(batch)
            cases += len(batch)
            if time.monotonic() - began > seconds:
                break
        return cases / (time.monotonic() - began)


def whole_run(name: str, seconds: float, workers: int) -> tuple[int, int]:
    """The rate over the whole run, start-up and triage included, and a worker's peak memory."""
    with tempfile.TemporaryDirectory() as out:
        options = f"--time {seconds} --workers {workers} --seed 0 --out {out} --exit-zero".split()
        began, peak = time.monotonic(), 0
        command = [GTEFUZZ, "run", "--target", name, *options]
        run = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
        while run.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                children = psutil.Process(run.pid).children()
                peak = max([peak, *(each.memory_info().rss for each in children)])
            time.sleep(0.2)
        wall = time.monotonic() - began
        report = json.loads(Path(out, "report.json").read_text())
    return round(report["cases"] / wall), peak >> 20


def one_round(name: str, seconds: float, workers: int) -> tuple[int, int, int]:
    with multiprocess.Pool(workers) as pool:
        bare = sum(pool.starmap(bare_rate, [(name, seconds / 4)] * workers))
    return round(bare), *whole_run(name, seconds, workers)


@click.command()
@click.argument("targets", nargs=-1)
@click.option("--seconds", default=20.0)
@click.option("--workers", default=2)
@click.option("--rounds", default=1, help="For medians, since the host's load moves a rate.")
def main(targets: tuple[str, ...], seconds: float, workers: int, rounds: int) -> None:
    installed = [name for name, emulator in EMULATORS.items() if emulator.installed()]
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as folder:
        for label in targets or ("example.c", *installed):
            name = f"exec:{compile_c(SDK / label, Path(folder))}" if label == "example.c" else label
            measured = [one_round(name, seconds, workers) for _ in range(rounds)]
            bare, rate, megabytes = map(statistics.median_low, zip(*measured, strict=True))
            share = f"{rate / bare:.0%}"
            rows.append([f"`{label}`", round(rate, -3), round(bare, -3), share, megabytes])
    print_table(["Target", "Cases/s", "Bare adapters", "Share", "Worker MB"], rows)


if __name__ == "__main__":
    main()
