"""What traces find by replay and by fuzzing, and how fast a long one replays."""

import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import click
from common import print_table

from gtefuzz.corpora.distilling import distil
from gtefuzz.corpora.reading import case_files, read_cases
from gtefuzz.fuzzer.execution.replay import replay
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.models.batch import Batch
from gtefuzz.models.causes import model_with
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.execution import run_batch


def shown_by(batches: list[Batch]) -> set[str]:
    shown: set[str] = set()
    for batch in batches:
        right = run_batch(batch)
        for name in QUIRKS.keys() - shown:
            if (run_batch(batch, model_with(frozenset({name}))) ^ right).any().any():
                shown.add(name)
    return shown


def quirks_found(trace: Path) -> list[object]:
    cases = list(read_cases(trace))
    replayed = sum(
        any(each.failed for each in replay(Runner(f"model:{name}"), cases)) for name in QUIRKS
    )
    states = distil(cases).cases
    shards = islice(Plan(0, traced=states).generated(), 22)
    near = [batch for shard in shards if shard.reach == "near" for batch in shard.batches()]
    return [
        trace.name,
        replayed,
        len(shown_by([states])),
        len(shown_by([states, *near])),
        sum(map(len, near)),
    ]


def replay_cost(trace: Path, operations: int) -> list[object]:
    """Of one long case: the trace again and again, with every register cleared in between."""
    lines = [line for line in trace.read_text().splitlines(keepends=True) if line[0] != "#"]
    lines += [f"write {register} 0\n" for register in range(64)]
    with tempfile.NamedTemporaryFile("w", suffix=".gte") as file:
        for _ in range(repeats := -(-operations // len(lines))):
            file.writelines(lines)
        file.flush()
        began = time.monotonic()
        command = [Path(sys.executable).with_name("gtefuzz"), "repro", file.name]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        seconds = time.monotonic() - began
    assert status == 0, "the replay failed"
    return [
        repeats * len(lines),
        f"{seconds:.1f}",
        round(repeats * len(lines) / seconds),
        usage.ru_maxrss >> 10,
    ]


@click.command()
@click.argument("folder", type=Path, default="../shared/traces")
@click.option("--operations", default=10_000_000)
def main(folder: Path, operations: int) -> None:
    traces = case_files([folder])
    costs = [replay_cost(traces[-1], count) for count in (operations // 10, operations)]
    print_table([f"Operations of {traces[-1].name}", "Seconds", "Operations/s", "Peak MB"], costs)
    heading = ["Trace", "Replay", "Its states, all registers", "Fuzzing near them", "Cases"]
    print(f"Of {len(QUIRKS)} quirks, found by:\n")
    print_table(heading, list(map(quirks_found, traces)))


if __name__ == "__main__":
    main()
