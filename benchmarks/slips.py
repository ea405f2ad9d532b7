"""How often gtefuzz gives the exact cause of one-token slips in a C GTE."""

import statistics
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import click
from common import print_table
from slipping import KINDS, Slip, answers_of, cases_and_answers, check_source, target

from gtefuzz.adapters.target import TargetDied
from gtefuzz.corpora.records import Event, Finding
from gtefuzz.fuzzer.run.phases import Run
from gtefuzz.fuzzer.settings import Settings

# A run gets past the corpus. Its causes face more cases, from a seed that no trial has.
CASES, FRESH_CASES, FRESH_SEED = 50_000, 200_000, 1 << 41


@dataclass(frozen=True)
class Trial:
    number: int
    slips: tuple[Slip, ...]
    findings: tuple[Finding, ...]
    verdict: str  # "exact", "missed", "unexplained", or "wrong cause" and why
    seconds: float  # in triage

    @property
    def exact(self) -> bool:
        return self.verdict == "exact"

    @property
    def single(self) -> bool:
        return 0 < len(self.findings) <= len(self.slips)

    def __str__(self) -> str:
        lines = [f"Trial {self.number}: {self.verdict} ({self.seconds:.1f} s in triage)"]
        lines += map(str, self.slips)
        lines += [f"- {each.id} [{each.cause}] {each.summary}" for each in self.findings]
        return "\n    ".join(lines)


class TriageClock:
    """Adds up the time before each event of the triage phase, which errs high by a tick."""

    def __init__(self) -> None:
        self.seconds, self._last = 0.0, 0.0

    def __call__(self, event: Event) -> None:
        if event.result.phase == "triage":
            self.seconds += event.result.seconds - self._last
        self._last = event.result.seconds


def judge(name: str, findings: Sequence[Finding]) -> str:
    if not findings:
        return "missed"
    causes = sorted({each.cause for each in findings if each.cause})
    if all(each.cause for each in findings):
        model = "model:" + "+".join(causes)
        fresh = Settings(name, against=model, cases=FRESH_CASES, seed=FRESH_SEED, workers=1)
        result = Run(fresh).execute()
        return "wrong cause, fresh cases differ" if result.exit_status else "exact"
    # With a bug left unexplained, a cause is wrong if it breaks cases that the target gets right.
    batches, sound = zip(*cases_and_answers(FRESH_SEED, FRESH_CASES), strict=True)
    try:
        actual = list(answers_of(name, batches))
    except TargetDied as died:
        return f"unexplained, {died}"
    rows = zip(
        actual,
        answers_of("model:" + "+".join(causes or ["reference"]), batches),
        sound,
        strict=True,
    )
    broken = sum(int(((c ^ s).any() & ~(a ^ s).any()).sum()) for a, c, s in rows)
    return f"wrong cause, it breaks {broken:,} right cases" if broken else "unexplained"


def run_trial(source: Path, seed: int, slips_each: int, folder: Path, number: int) -> Trial:
    slips, name = target(source, seed, number, slips_each, folder)
    clock = TriageClock()
    settings = Settings(name, cases=CASES, seed=seed * 10_000 + number, workers=1)
    result = Run(settings).execute([clock])
    verdict = f"error, {result.error}" if result.error else judge(name, result.findings)
    return Trial(number, slips, result.findings, verdict, clock.seconds)


def summary(title: str, trials: Sequence[Trial]) -> list[object]:
    counts = [
        sum(each.exact for each in trials),
        sum(each.single for each in trials),
        sum(each.verdict.startswith("wrong cause") for each in trials),
    ]
    findings = statistics.mean(len(each.findings) / len(each.slips) for each in trials)
    seconds = [each.seconds / len(each.slips) for each in trials]
    return [
        title,
        len(trials),
        *(f"{count} ({count / len(trials):.0%})" for count in counts),
        f"{findings:.2f}",
        f"{statistics.median(seconds):.1f}",
        f"{max(seconds):.1f}",
    ]


@click.command()
@click.option("--source", type=Path, default=Path(__file__).with_name("slips_gte.c"))
@click.option("--trials", type=click.IntRange(1), default=100)
@click.option("--seed", default=0)
@click.option("--slips", type=click.IntRange(1, 3), default=1, help="In each target.")
@click.option("--keep", type=Path, help="Leave the programs and their sources in this folder.")
@click.option("--only", type=int, multiple=True, help="Run just this trial.")
def main(
    source: Path, trials: int, seed: int, slips: int, keep: Path | None, only: tuple[int, ...]
) -> None:
    done = []
    # Processes, since threads would wait for each other and stretch the times.
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(2, get_context("spawn")) as pool,
    ):
        folder = keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        check_source(source, folder)
        run = partial(run_trial, source, seed, slips, folder)
        for trial in pool.map(run, only or range(trials)):
            done.append(trial)
            if only or not (trial.exact and trial.single):
                print(trial, flush=True)
    by_kind = {
        kind: [each for each in done if any(slip.kind == kind for slip in each.slips)]
        for kind in KINDS
    }
    heading = ["Slip", "Trials", "Exact", "Single finding", "Wrong cause", "Findings a bug"]
    print()
    print_table(
        [*heading, "Median s a bug", "Most s a bug"],
        [summary(kind, some) for kind, some in {**by_kind, "all": done}.items() if some],
    )


if __name__ == "__main__":
    main()
