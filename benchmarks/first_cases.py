"""How few cases it takes to expose a fault, which is what counts on a slow target."""

import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from common import batches_of, print_table
from detection import Watcher, build_faulty
from slipping import all_slips, answers_of, sound_c

from gtefuzz.adapters.target import TargetDied, TargetError
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.models.batch import Batch
from gtefuzz.models.execution import run_batch

MARKS = (500, 2_000, 10_000, 60_000)  # from a simulated core's budget to past the whole corpus


def first_cases() -> Batch:
    parts, generated = [Plan(0).corpus()], batches_of(Plan(0), corpus=False)
    while sum(map(len, parts)) < MARKS[-1]:
        parts.append(next(generated))
    return Batch.join(parts)[: MARKS[-1]]


def single_faults(cases: Batch, folder: Path) -> list[int]:
    """How many cases each took, of those that any exposes."""
    watcher = Watcher(build_faulty(folder))
    watcher.ask(cases)
    found = watcher.exposures(len(cases))
    return [took for name, took in found.items() if not name.startswith("quirk")]


def slips(cases: Batch, folder: Path, count: int) -> Iterator[int]:
    """The same for those of a random sample that are sound C."""
    source, expected = Path(__file__).with_name("slips_gte.c"), run_batch(cases)
    for slip in random.Random(0).sample(all_slips(source.read_text()), count):
        if not (name := sound_c(source, folder, slip)):
            continue
        try:
            (actual,) = answers_of(name, [cases])
        except (TargetDied, TargetError):
            continue
        if (wrong := (actual ^ expected).any()).any():
            yield int(wrong.argmax()) + 1


@click.command()
@click.option("--slips", "count", default=500, help="To draw; some will be unusable.")
def main(count: int) -> None:
    cases = first_cases()
    with tempfile.TemporaryDirectory() as folder:
        kinds = {
            "single faults": single_faults(cases, Path(folder)),
            "slips": list(slips(cases, Path(folder), count)),
        }
    rows: list[list[object]] = [
        [f"{len(took):,} {kind}", *(f"{np.mean(np.array(took) <= mark):.1%}" for mark in MARKS)]
        for kind, took in kinds.items()
    ]
    print_table(["Faults", *(f"In {mark:,} cases" for mark in MARKS)], rows)


if __name__ == "__main__":
    main()
