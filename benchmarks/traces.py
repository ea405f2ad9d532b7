"""What traces find by replay and by fuzzing."""

from itertools import islice
from pathlib import Path

import click
from common import print_table

from gtefuzz.corpora.reading import case_files, read_stretches
from gtefuzz.fuzzer.execution.replay import replay
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.fuzzer.traces.distilling import distil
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
    cases = list(read_stretches(trace))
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


@click.command()
@click.argument("folder", type=Path, default="../shared/traces")
def main(folder: Path) -> None:
    traces = case_files([folder])
    heading = ["Trace", "Replay", "Its states, all registers", "Fuzzing near them", "Cases"]
    print(f"Of {len(QUIRKS)} quirks, found by:\n")
    print_table(heading, list(map(quirks_found, traces)))


if __name__ == "__main__":
    main()
