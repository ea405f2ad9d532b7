"""What a sweep loses on a Dask cluster, beside as many local workers on the same cores."""

import json
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import click
from common import GTEFUZZ, SDK, compile_c, print_table
from distributed import LocalCluster


def points_a_second(target: str, seconds: float, *options: object) -> float:
    """Of the divider's sweep, from the start of the command until it is interrupted."""
    with tempfile.TemporaryDirectory() as out:
        command = [GTEFUZZ, "sweep", "divider", "--target", target, "--out", out, *options]
        sweep = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
        time.sleep(seconds)
        sweep.send_signal(signal.SIGINT)
        sweep.wait()
        return float(json.loads(Path(out, "report.json").read_text())["sweep"]["done"] / seconds)


@click.command()
@click.option("--seconds", default=20.0)
@click.option("--workers", default=2)
@click.option("--rounds", default=3)
def main(seconds: float, workers: int, rounds: int) -> None:
    local, dask = [], []
    with tempfile.TemporaryDirectory() as folder:
        target = f"exec:{compile_c(SDK / 'example.c', Path(folder))}"
        for _ in range(rounds):
            local.append(points_a_second(target, seconds, "--workers", workers))
            with LocalCluster(
                n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            ) as cluster:
                address = cluster.scheduler_address
                dask.append(points_a_second(target, seconds, "--scheduler", address))
    ours, theirs = (round(statistics.median(each)) for each in (local, dask))
    row: list[object] = [round(ours, -3), round(theirs, -3), f"{1 - theirs / ours:.1%}"]
    print_table(["Local, pairs/s", "Dask, pairs/s", "Overhead"], [row])


if __name__ == "__main__":
    main()
