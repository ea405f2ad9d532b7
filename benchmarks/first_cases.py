"""How few cases it takes to expose a fault, which is what counts on a slow target."""

import io
import math
import random
import subprocess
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
Firsts = dict[str, float]  # the cases that a fault took, by where they came from


def first_cases(corpus: Batch) -> Batch:
    parts, generated = [corpus], batches_of(Plan(0), corpus=False)
    while sum(map(len, parts)) < MARKS[-1]:
        parts.append(next(generated))
    return Batch.join(parts)[: MARKS[-1]]


def corpus_at(commit: str) -> Batch:
    show = ["git", "show", f"{commit}:corpora/edges.npz"]
    data = subprocess.run(show, cwd=Path(__file__).parent, capture_output=True, check=True).stdout
    with np.load(io.BytesIO(data)) as arrays:
        return Batch(arrays["state"], arrays["ops"], arrays["values"])


def single_faults(sources: dict[str, Batch], folder: Path) -> list[Firsts]:
    program, found = build_faulty(folder), {}
    for name, cases in sources.items():
        watcher = Watcher(program)
        watcher.ask(cases)
        found[name] = watcher.exposures(len(cases))
    faults = {each for some in found.values() for each in some if not each.startswith("quirk")}
    return [{name: found[name].get(each, math.inf) for name in sources} for each in faults]


def slips(sources: dict[str, Batch], folder: Path, count: int) -> Iterator[Firsts]:
    """Those of a random sample that are sound C, and that any source exposes."""
    source = Path(__file__).with_name("slips_gte.c")
    expected = list(map(run_batch, sources.values()))
    for slip in random.Random(0).sample(all_slips(source.read_text()), count):
        if not (name := sound_c(source, folder, slip)):
            continue
        try:
            actual = list(answers_of(name, list(sources.values())))
        except (TargetDied, TargetError):
            continue
        wrong = [np.flatnonzero((a ^ b).any()) for a, b in zip(actual, expected, strict=True)]
        if any(map(len, wrong)):
            firsts = (each[0] + 1 if len(each) else math.inf for each in wrong)
            yield dict(zip(sources, firsts, strict=True))


@click.command()
@click.option("--slips", "count", default=500, help="To draw; some will be unusable.")
@click.option("--beside", metavar="COMMIT", help="Try this commit's corpus too.")
def main(count: int, beside: str | None) -> None:
    corpora = {"today's": Plan(0).corpus()} | ({beside: corpus_at(beside)} if beside else {})
    sources = {name: first_cases(corpus) for name, corpus in corpora.items()}
    with tempfile.TemporaryDirectory() as folder:
        kinds = {
            "single faults": single_faults(sources, Path(folder)),
            "slips": list(slips(sources, Path(folder), count)),
        }
    rows: list[list[object]] = [
        [f"{len(faults):,} {kind}", name]
        + [f"{np.mean([each[name] <= mark for each in faults]):.1%}" for mark in MARKS]
        for kind, faults in kinds.items()
        for name in sources
    ]
    print_table(["Faults", "Corpus", *(f"In {mark:,} cases" for mark in MARKS)], rows)


if __name__ == "__main__":
    main()
