"""How many single faults and quirks each source of cases exposes, and how soon."""

import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
from common import SDK, batches_of, compile_c, print_table

from gtefuzz.corpora.reading import read_cases
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.generation.recipes import Recipe, expand
from gtefuzz.fuzzer.generation.states import Style
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.models.batch import Batch
from gtefuzz.models.causes import model_with
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.commands import Command
from gtefuzz.models.execution import run_batch

Exposures = dict[str, int]  # a fault or quirk, and the cases it took


class Watcher:
    """Shows each batch to the faulty C model and to each quirk that is still unseen."""

    def __init__(self, program: Path) -> None:
        self.log = program.with_suffix(".log")
        self._runner = Runner(f"exec:{program} {self.log}", timeout=60)
        self.cases = 0
        self.quirks: Exposures = {}

    def ask(self, batch: Batch) -> None:
        answers = self._runner.ask(batch).answers
        for name in QUIRKS.keys() - self.quirks.keys():
            wrong = (run_batch(batch, model_with(frozenset({name}))) ^ answers).any()
            if wrong.any():
                self.quirks[name] = self.cases + int(wrong.argmax()) + 1
        self.cases += len(batch)

    def exposures(self, limit: int) -> Exposures:
        self._runner.restart()
        found = {name: int(at) for name, at in map(str.split, self.log.read_text().splitlines())}
        found |= {f"quirk-{name}": at for name, at in self.quirks.items()}
        return {name: at for name, at in found.items() if at <= limit}


def console(log: Path, watcher: Watcher, seed: int, cases: int) -> None:
    watcher.ask(Batch.of([case.without_reads() for case in read_cases(log)]))


def styled(style: Style, watcher: Watcher, seed: int, cases: int) -> None:
    rng = np.random.default_rng(seed)
    while watcher.cases < cases:
        watcher.ask(Batch.join([expand(Recipe((each,), style), 512, rng) for each in Command]))


def fuzz(watcher: Watcher, seed: int, cases: int, corpus: bool = True, guided: bool = True) -> None:
    batches = batches_of(Plan(seed, guided=guided), corpus)
    while watcher.cases < cases:
        watcher.ask(next(batches))


def build_faulty(folder: Path) -> Path:
    source = (SDK / "example.c").read_text()
    for hooked in ("limit", "reciprocal_guess"):
        source = source.replace(f"static int64_t {hooked}(", f"static int64_t sound_{hooked}(")
    (folder / "hooked.c").write_text(source)
    return compile_c(Path(__file__).with_name("faults.c"), folder)


@click.command()
@click.option("--cases", default=1_000_000)
@click.option("--seeds", default=5)
@click.option("--log", type=Path, default="../shared/console/gte_valid_0xc0ffee_50.log")
def main(cases: int, seeds: int, log: Path) -> None:
    methods: dict[str, Callable[[Watcher, int, int], None]] = {
        "The console log": partial(console, log),
        "Uniform states": partial(styled, Style.UNIFORM),
        "Sparse states": partial(styled, Style.SPARSE),
        "gtefuzz without corpus or guidance": partial(fuzz, corpus=False, guided=False),
        "gtefuzz without its corpus": partial(fuzz, corpus=False),
        "gtefuzz without guidance": partial(fuzz, guided=False),
        "gtefuzz whole": fuzz,
    }
    if not log.exists():
        print(f"Leaving out the console log: there is no {log}")
        del methods["The console log"]
    results: dict[str, list[Exposures]] = {name: [] for name in methods}
    with tempfile.TemporaryDirectory() as folder:
        program = build_faulty(Path(folder))
        for name, method in methods.items():
            for seed in range(seeds):
                watcher = Watcher(program)
                method(watcher, seed, cases)
                results[name].append(watcher.exposures(cases))
    report(results)


def report(results: dict[str, list[Exposures]]) -> None:
    everything = {name for runs in results.values() for run in runs for name in run}
    everything |= {f"quirk-{name}" for name in QUIRKS}
    kinds = {"check": "check faults", "table": "table faults", "quirk": "quirks"}
    totals = {kind: sum(name.startswith(kind) for name in everything) for kind in kinds}
    rows = []
    for method, runs in results.items():
        row: list[object] = [method]
        for kind in kinds:
            found = [sum(name.startswith(kind) for name in run) for run in runs]
            row.append(f"{statistics.mean(found) / totals[kind]:.1%} ({min(found):,})")
        row += [
            round(statistics.mean(pick(run.values()) for run in runs))
            for pick in (statistics.median, max)
        ]
        rows.append(row)
    columns = [f"{totals[kind]:,} {title}" for kind, title in kinds.items()]
    print("Mean share over the seeds, and in brackets the fewest on any seed.\n")
    print_table(["Cases from", *columns, "Cases to the median find", "To the last"], rows)
    print(
        "Missed by gtefuzz whole:",
        sorted(everything - set.intersection(*map(set, results["gtefuzz whole"]))),
    )


if __name__ == "__main__":
    main()
