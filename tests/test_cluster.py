import json
import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from conftest import (
    GTEFUZZ,
    OTZ_BUG,
    RARE_BUG,
    all_ended,
    build_example,
    cases_so_far,
    descendants,
    wait_until,
)

from gtefuzz.fuzzer.run.cluster import ClusterPool, _Targets
from gtefuzz.fuzzer.run.phases import Run
from gtefuzz.fuzzer.settings import Settings


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler's address, and its two workers."""
    dask, where = Path(GTEFUZZ).with_name("dask"), tmp_path / "scheduler.json"
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        where,
    ]
    processes = [subprocess.Popen([dask, "scheduler", "--port", "0", *local], cwd=tmp_path)]
    for _ in range(2):
        processes.append(
            subprocess.Popen(
                [dask, "worker", "--nthreads", "1", "--no-nanny", *local], cwd=tmp_path
            )
        )
    try:
        yield (
            json.loads(wait_until(lambda: where.exists() and where.read_text()))["address"],
            processes[1:],
        )
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_a_local_runs_findings_even_when_a_worker_is_killed(cli, tmp_path, cluster):
    address, workers = cluster
    target = build_example(tmp_path, OTZ_BUG, RARE_BUG)
    options = "--commands", "nclip,avsz3,sqr", "--cases", 150_000, "--seed", 5

    def essence(run):
        findings = [(each["id"], each["case"]) for each in run.report["findings"]]
        return run.status, findings, run.report["cases"], run.report["divergences"]

    local = essence(cli.finish(*cli.start_run(target, *options, "--workers", 1)))
    assert len(local[1]) == 2
    assert essence(cli.finish(*cli.start_run(target, *options, "--scheduler", address))) == local

    process, folder = cli.start_run(target, *options, "--scheduler", address)
    wait_until(lambda: (folder / "findings").exists())
    targets = [each for worker in workers for each in wait_until(lambda: descendants(worker))]  # noqa: B023
    workers[0].kill()
    assert essence(cli.finish(process, folder)) == local
    assert all_ended(targets)
    assert not descendants(workers[1])

    out = tmp_path / "swept"
    cli.hurry()
    process = cli.start(
        "sweep", "registers", "--target", target, "--scheduler", address, "--out", out
    )
    wait_until(lambda: cases_so_far(out))
    process.send_signal(signal.SIGINT)
    swept = cli.finish(process, out)
    assert (swept.status, swept.findings, swept.report["sweep"]["done"] > 0) == (130, {}, True)


def test_closing_cancels_unfinished_tasks_without_a_word(cluster, caplog):
    pool = ClusterPool(Settings("demo"), cluster[0])
    unfinished = [pool.submit(lambda oracle: time.sleep(60)) for _ in range(20)]
    pool.close()
    assert all(future.cancelled() for future in unfinished)
    assert not caplog.text


def test_a_worker_stops_its_target_when_no_more_tasks_come(example, monkeypatch):
    monkeypatch.setattr("gtefuzz.fuzzer.run.cluster._IDLE_SECONDS", 0.1)

    before = set(descendants(psutil.Process()))
    targets = _Targets(Settings(example))
    targets.setup(worker=None)
    started = targets.call(lambda oracle: set(descendants(psutil.Process())) - before, (), {})
    assert started
    assert all_ended(started)


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr("gtefuzz.fuzzer.run.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        result = Run(Settings("demo", scheduler=address)).execute()
    assert result.exit_status == 3
    assert "cannot reach the Dask scheduler" in result.error and address in result.error
