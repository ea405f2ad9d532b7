"""Cases a second and memory for each target, beside an earlier commit and the bare adapters."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import click
import multiprocess
import psutil
from common import GTEFUZZ, SDK, compile_c, print_table

from gtefuzz.adapters.installed import EMULATORS, make_target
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


def whole_run(name: str, seconds: float, workers: int, code: Path | None = None) -> tuple[int, int]:
    """The rate over the whole run, start-up and triage included, and a worker's peak memory."""
    with tempfile.TemporaryDirectory() as out:
        options = f"--time {seconds} --workers {workers} --seed 0 --out {out} --exit-zero".split()
        began, peak = time.monotonic(), 0
        run = subprocess.Popen(
            [GTEFUZZ, "run", "--target", name, *options],
            stdout=subprocess.DEVNULL,
            env=os.environ | ({"PYTHONPATH": str(code)} if code else {}),
        )
        while run.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                children = psutil.Process(run.pid).children()
                peak = max([peak, *(each.memory_info().rss for each in children)])
            time.sleep(0.2)
        wall = time.monotonic() - began
        report = json.loads(Path(out, "report.json").read_text())
    return round(report["cases"] / wall), peak >> 20


def checked_out(commit: str, folder: Path) -> Path:
    """A folder for PYTHONPATH."""
    archive = ["git", "archive", "--prefix=gtefuzz/", commit]
    files = subprocess.run(
        archive, cwd=Path(__file__).parent.parent, capture_output=True, check=True
    )
    subprocess.run(["tar", "-x", "-C", folder], input=files.stdout, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return folder


def one_round(name: str, seconds: float, workers: int) -> tuple[int, int, int]:
    with multiprocess.Pool(workers) as pool:
        bare = sum(pool.starmap(bare_rate, [(name, seconds / 4)] * workers))
    return round(bare), *whole_run(name, seconds, workers)


def named(label: str, sdk: Path, folder: Path) -> str:
    return f"exec:{compile_c(sdk / label, folder)}" if label == "example.c" else label


@click.command()
@click.argument("targets", nargs=-1)
@click.option("--seconds", default=20.0)
@click.option("--workers", default=2)
@click.option("--rounds", default=1, help="For medians, since the host's load moves a rate.")
@click.option("--beside", metavar="COMMIT", help="Run this commit too, with its own header.")
def main(
    targets: tuple[str, ...], seconds: float, workers: int, rounds: int, beside: str | None
) -> None:
    installed = [name for name, emulator in EMULATORS.items() if emulator.installed()]
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        earlier = checked_out(beside, Path(theirs)) if beside else None
        for label in targets or ("example.c", *installed):
            now, before = [], []
            for _ in range(rounds):
                now.append(one_round(named(label, SDK, Path(ours)), seconds, workers))
                if earlier:
                    name = named(label, earlier / "gtefuzz/adapters/sdk", earlier)
                    before.append(whole_run(name, seconds, workers, earlier)[0])
            bare, rate, megabytes = map(statistics.median_low, zip(*now, strict=True))
            row = [f"`{label}`", round(rate, -3), round(bare, -3), f"{rate / bare:.0%}", megabytes]
            if earlier:
                ratios = sorted(new / old for (_, new, _), old in zip(now, before, strict=True))
                spread = f" ({ratios[0]:.2f} to {ratios[-1]:.2f})" if rounds > 1 else ""
                row.append(round(statistics.median_low(before), -3))
                row.append(f"{statistics.median_low(ratios):.2f}{spread}")
            rows.append(row)
    heading = ["Target", "Cases/s", "Bare adapters", "Share", "Worker MB"]
    print_table([*heading, *([f"At {beside}", "Ratio"] if beside else [])], rows)


if __name__ == "__main__":
    main()
