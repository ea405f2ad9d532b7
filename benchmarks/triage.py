"""How well findings are diagnosed, and how well they are grouped when they cannot be."""

import random
from concurrent.futures import ThreadPoolExecutor

import click
import numpy as np
from common import print_table

from gtefuzz.corpora.records import RunResult
from gtefuzz.fuzzer.bench import Setup
from gtefuzz.fuzzer.engine import Budget, Engine
from gtefuzz.fuzzer.plan import FuzzPlan
from gtefuzz.fuzzer.pool import LocalPool
from gtefuzz.fuzzer.triage.knowledge import Knowledge
from gtefuzz.models.commands import Command
from gtefuzz.models.execution import run_batch
from gtefuzz.models.quirks import QUIRKS, model_with, rivals


def fuzz(quirks: frozenset[str], cases: int, seed: int, withheld: str = "") -> RunResult:
    setup = Setup("model:" + "+".join(sorted(quirks)))
    return Engine(
        RunResult(target=setup.target, seed=seed),
        FuzzPlan(seed, tuple(Command)),
        lambda: LocalPool(setup, 1),
        Budget(cases=cases),
        candidates=tuple(name for name in QUIRKS if name != withheld),
    ).run()


def compatible_three(rng: random.Random) -> frozenset[str]:
    while True:
        names = frozenset(rng.sample(sorted(QUIRKS), 3))
        if not any(rivals(name, names) for name in names):
            return names


def behave_alike(first: frozenset[str], second: frozenset[str]) -> bool:
    shards = filter(None, map(FuzzPlan(999, tuple(Command)).shard, range(17)))
    return first == second or all(
        np.array_equal(run_batch(batch, model_with(first)), run_batch(batch, model_with(second)))
        for shard in shards
        for batch in shard.batches(Knowledge())
    )


@click.command()
@click.option("--trials", default=50)
@click.option("--cases", default=300_000)
def main(trials: int, cases: int) -> None:
    def diagnosed(trial: int) -> bool:
        planted = compatible_three(random.Random(trial))
        findings = fuzz(planted, cases, trial).findings
        causes = frozenset(each.cause for each in findings if each.cause)
        right = len(causes) == len(findings) and behave_alike(planted, causes)
        if not right:
            print("Misdiagnosed:", sorted(planted), "as", [each.id for each in findings])
        return right

    def grouped(name: str) -> tuple[int, bool, bool]:
        runs = [fuzz(frozenset({name}), cases, seed, withheld=name).findings for seed in (0, 1)]
        lengths = [len(each.cases()[-1].without_reads().steps) for each in runs[0]]
        brief = 1 <= len(lengths) <= 3 and max(lengths) <= 12
        ids = [sorted(each.id for each in findings) for findings in runs]
        if not brief or ids[0] != ids[1]:
            print(f"Withholding {name}: {ids}, with {lengths} steps")
        return len(lengths), brief, ids[0] == ids[1]

    with ThreadPoolExecutor(2) as threads:
        right = sum(threads.map(diagnosed, range(trials)))
        counts, briefs, stable = zip(*threads.map(grouped, QUIRKS), strict=True)
    total = len(QUIRKS)
    rows: list[list[object]] = [
        ["Three random quirks are all named, and nothing else is reported", f"{right} of {trials}"],
        [
            "A withheld quirk gives at most 3 findings of at most 12 steps",
            f"{sum(briefs)} of {total}",
        ],
        ["A withheld quirk gives exactly one finding", f"{counts.count(1)} of {total}"],
        ["A withheld quirk gives the same ids under two seeds", f"{sum(stable)} of {total}"],
    ]
    print_table(["Trial", "Holds in"], rows)


if __name__ == "__main__":
    main()
