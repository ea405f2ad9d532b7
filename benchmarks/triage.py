"""How well several planted quirks are told apart."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import click
from common import batches_of

from gtefuzz.fuzzer.run.phases import Run
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.fuzzer.settings import Settings
from gtefuzz.models.causes import model_with
from gtefuzz.models.execution import run_batch
from gtefuzz.models.quirks import QUIRKS, clashes


def compatible_three(rng: random.Random) -> frozenset[str]:
    while True:
        names = frozenset(rng.sample(sorted(QUIRKS), 3))
        if not any(clashes(name, names) for name in names):
            return names


def behave_alike(first: frozenset[str], second: frozenset[str]) -> bool:
    return first == second or not any(
        (run_batch(batch, model_with(first)) ^ run_batch(batch, model_with(second))).words.any()
        for batch in islice(batches_of(Plan(999)), 200)
    )


@click.command()
@click.option("--trials", default=50)
@click.option("--cases", default=300_000)
def main(trials: int, cases: int) -> None:
    def diagnosed(trial: int) -> bool:
        planted = compatible_three(random.Random(trial))
        target = "model:" + "+".join(sorted(planted))
        findings = Run(Settings(target, cases=cases, seed=trial, workers=1)).execute().findings
        causes = frozenset(each.cause for each in findings if each.cause)
        right = len(causes) == len(findings) and behave_alike(planted, causes)
        if not right:
            print("Misdiagnosed:", sorted(planted), "as", [each.id for each in findings])
        return right

    with ThreadPoolExecutor(2) as threads:
        right = sum(threads.map(diagnosed, range(trials)))
    print(f"All three quirks are named, and nothing else is reported, in {right} of {trials}.")


if __name__ == "__main__":
    main()
