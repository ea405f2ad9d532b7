"""What a sweep loses on a Dask cluster, beside as many local workers on the same cores."""

import logging
import signal
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import click
import dask
from common import GTEFUZZ, SDK, compile_c, print_table
from distributed import LocalCluster

from gtefuzz.corpora.records import read_result

SETTLED_SECONDS = 4  # start-up is left out of the rate
# What docs/nightly.md advises: Dask's watch on itself costs more than our tasks do.
QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "1s",
}


def points_a_second(target: str, seconds: float, *options: object) -> float:
    """Of the divider's sweep, once it is under way. The whole takes too long."""
    with tempfile.TemporaryDirectory() as out:
        command = [GTEFUZZ, "sweep", "divider", "--target", target, "--out", out, *options]
        sweep = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
        time.sleep(seconds)
        sweep.send_signal(signal.SIGINT)
        sweep.wait()
        timeline = read_result(Path(out)).timeline
    settled = [(each.seconds, each.cases) for each in timeline if each.seconds > SETTLED_SECONDS]
    return statistics.linear_regression(*zip(*settled, strict=True)).slope


def _cluster(workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.ERROR,
    )


@click.command()
@click.option("--seconds", default=20.0)
@click.option("--workers", default=2)
@click.option("--rounds", default=3)
def main(seconds: float, workers: int, rounds: int) -> None:
    rates = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        target = f"exec:{compile_c(SDK / 'example.c', Path(folder))}"
        for _ in range(rounds):
            rates["Local"].append(points_a_second(target, seconds, "--workers", workers))
            for name, settings in (("Dask as installed", {}), ("Dask, quiet", QUIET)):
                with dask.config.set(settings), _cluster(workers) as cluster:
                    address = cluster.scheduler_address
                    rates[name].append(points_a_second(target, seconds, "--scheduler", address))
    medians = {name: round(statistics.median(each)) for name, each in rates.items()}
    print_table(
        ["Workers", "Pairs/s", "Overhead"],
        [[n, round(r, -3), f"{1 - r / medians['Local']:.1%}"] for n, r in medians.items()],
    )


if __name__ == "__main__":
    main()
