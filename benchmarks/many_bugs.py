"""How well one run explains a C GTE that has many bugs at once. planting.py chooses them.

- A bug is **shown** if a finding's case reads a value that the target gets wrong, and that read is
  wrong with this bug alone too, or changes when just this bug is taken out.
- It is **named exactly** if the GTE with this bug alone and `model:CAUSE` give the same answers to
  all of workshop.py's fresh cases, each met as if alone, for the cause of some finding.
- A cause is **false** if it is exact for no planted bug, so a partial cause is false too.
"""

import json
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import black_box
import click
import numpy as np
from black_box import Finding, Ran, described
from bug_pool import Bug, Patch, Sort, source_with
from common import print_table
from planting import build, choose, without
from slipping import answers_of
from workshop import Workshop

from gtefuzz.corpora.reading import read_cases
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import READ, Case

CASES = 50_000
TARGETS = {1: 60, 12: 10, 20: 6}  # by default, for each number of bugs


@dataclass(frozen=True)
class Verdict:
    bug: Bug
    shown_by: list[Finding]
    named_by: list[Finding]

    @property
    def word(self) -> str:
        if self.named_by:
            return "exact" if self.shown_by else "exact, but in no case"
        return "shown" if self.shown_by else "MISSED"


@dataclass(frozen=True)
class Trial:
    folder: Path
    ran: Ran
    verdicts: list[Verdict]

    @property
    def causes(self) -> list[Finding]:
        return [each for each in self.ran.findings if each["cause"]]

    @property
    def false_causes(self) -> list[Finding]:
        return [each for each in self.causes if not any(each in v.named_by for v in self.verdicts)]

    def headline(self) -> str:
        shown = sum(bool(each.shown_by) for each in self.verdicts)
        named = sum(bool(each.named_by) for each in self.verdicts)
        return (
            f"{self.folder.name}: {shown} shown, {named} exact, {len(self.false_causes)} false, "
            f"{len(self.ran.findings)} findings, {self.ran.seconds:.1f} s"
            + f", EXIT {self.ran.status}"
            * (self.ran.status not in (0, 1))
        )

    def details(self) -> Iterator[str]:
        bugs = [each.bug for each in self.verdicts]
        source, matched = source_with(bugs).splitlines(), self._matched()
        for verdict in sorted(self.verdicts, key=lambda each: each.bug.lines()):
            yield f"  {verdict.word}: {verdict.bug.name}"
            for line in verdict.bug.lines(bugs):
                yield f"      gte.c:{line}: {source[line - 1].strip()}"
            for finding in [matched[verdict.bug]] if verdict.bug in matched else verdict.shown_by:
                yield f"      {'->' if verdict.bug in matched else 'within'} {described(finding)}"
        yield from (f"  false cause: {described(each)}" for each in self.false_causes)
        for finding in self.ran.findings:
            if finding not in matched.values():
                shows = "; ".join(v.bug.name for v in self.verdicts if finding in v.shown_by)
                yield f"  extra finding: {described(finding)} (shows {shows or 'no bug'})"

    def _matched(self) -> dict[Bug, Finding]:
        """A finding of its own for as many bugs as is easy. No measure depends on this."""
        matched = {each.bug: each.named_by[0] for each in self.verdicts if each.named_by}
        for verdict in sorted(self.verdicts, key=lambda each: len(each.shown_by)):
            if free := [each for each in verdict.shown_by if each not in matched.values()]:
                matched.setdefault(verdict.bug, free[0])
        return matched


def planted(
    shop: Workshop, folder: Path, held_out: bool, count: int, number: int, seed: int
) -> list[Bug]:
    """Those in the folder's bugs.json, which is written first if need be."""
    file = folder / "bugs.json"
    if not file.exists():
        bugs = choose(shop, held_out, count, number, seed)
        folder.mkdir(exist_ok=True)
        file.write_text(json.dumps([{**asdict(b), "lines": b.lines(bugs)} for b in bugs], indent=1))
    return [
        Bug(b["name"], b["kind"], b["in_registers"], tuple(Patch(*each) for each in b["patches"]))
        for b in json.loads(file.read_text())
    ]


def _compared(cases: Sequence[Case], depth: int) -> Answers:
    """The bits that `gtefuzz repro` compares: those of the reads, or all if there is no read."""
    bits = Answers.blank(depth, len(cases))
    for column, case in enumerate(cases):
        masks = [step.mask * (step.kind == READ) for step in case.steps]
        bits.steps[: len(masks), column] = masks
        bits.registers[:, column] = 0 if case.has_reads else 0xFFFFFFFF
    return bits


def _showing(shop: Workshop, bugs: Sequence[Bug], ran: Ran, out: Path) -> Iterator[list[Finding]]:
    """For each bug, the findings that show it."""
    pairs = [(each, case) for each in ran.findings for case in read_cases(out / each["file"])]
    if not pairs:
        yield from ([] for _ in bugs)
        return
    findings, cases = zip(*pairs, strict=True)
    batch = Batch.of(cases)
    right, compared = next(answers_of("model:reference", [batch])), _compared(cases, batch.depth)

    def errors(some: Sequence[Bug]) -> np.ndarray:
        answers = shop.answers(source_with(some), batch)
        if answers is None:
            raise click.ClickException(f"a variant of the target died on the findings in {out}")
        return (answers ^ right).words & compared.words

    actual = errors(bugs)
    for bug in bugs:
        own = errors([bug]) | actual ^ errors(without(bugs, bug))
        shows = ((own != 0) & (actual != 0)).any(axis=0)
        yield [finding for finding, does in zip(findings, shows, strict=True) if does]


def run_trial(shop: Workshop, folder: Path, bugs: Sequence[Bug], seed: int, workers: int) -> Trial:
    target, out = build(source_with(bugs), folder / "gte"), folder / "run"
    ran = black_box.run(target, out, cases=CASES, seed=seed, workers=workers)
    digests = [(each, shop.digest_of(each["cause"])) for each in ran.findings if each["cause"]]
    verdicts = []
    for bug, shown_by in zip(bugs, _showing(shop, bugs, ran, out), strict=True):
        alone = shop.behaviour(source_with([bug]))
        assert alone
        named_by = [finding for finding, digest in digests if digest == alone.digest]
        verdicts.append(Verdict(bug, shown_by, named_by))
    return Trial(folder, ran, verdicts)


def _share(part: int, whole: int) -> str:
    return f"{part}/{whole} ({part / whole:.1%})" if whole else "0/0"


def _rates(verdicts: Sequence[Verdict]) -> list[str]:
    return [
        _share(sum(bool(each.shown_by) for each in verdicts), len(verdicts)),
        _share(sum(bool(each.named_by) for each in verdicts), len(verdicts)),
    ]


def _row(trials: Sequence[Trial]) -> list[object]:
    verdicts = [verdict for each in trials for verdict in each.verdicts]
    return [
        len(trials),
        *_rates(verdicts),
        _share(sum(len(each.false_causes) for each in trials), sum(len(t.causes) for t in trials)),
        f"{sum(len(each.ran.findings) for each in trials) / len(verdicts):.2f}",
        f"{statistics.median(each.ran.seconds for each in trials):.1f} s",
        f"{statistics.median(each.ran.cpu_seconds for each in trials):.1f} s",
    ]


def print_tables(done: dict[int, list[Trial]]) -> None:
    rates = ["Shown by some finding", "Named exactly"]
    rest = ["False causes", "Findings a bug", "Median run", "Median CPU"]
    rows = [[count, *_row(trials)] for count, trials in done.items()]
    print_table(["Bugs in a target", "Targets", *rates, *rest], rows)
    by_sort: dict[Sort, list[Verdict]] = {}
    for verdict in (each for trials in done.values() for t in trials for each in t.verdicts):
        by_sort.setdefault(verdict.bug.sort, []).append(verdict)
    rows = [
        ["slips" if slip else "mistakes", "registers" if registers else "commands", *_rates(some)]
        for (slip, registers), some in sorted(by_sort.items())
    ]
    print_table(["Bugs", "In", *rates], rows)


@click.command(help=__doc__)
@click.option("--bugs", "counts", type=click.IntRange(1, 20), multiple=True, default=list(TARGETS))
@click.option("--targets", type=click.IntRange(1), help="For each --bugs.")
@click.option("--only", type=click.IntRange(0), multiple=True, help="Run just this target.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--workers", type=click.IntRange(1), default=1, help="Of each run.")
@click.option("--held-out", is_flag=True, help="Plant only the bugs that are kept out of tuning.")
@click.option("--keep", type=Path, help="Keep targets and runs here, and reuse the targets.")
@click.option("--verbose", is_flag=True, help="Show each bug, false cause and extra finding.")
def main(
    counts: tuple[int, ...],
    targets: int | None,
    only: tuple[int, ...],
    seed: int,
    workers: int,
    held_out: bool,
    keep: Path | None,
    verbose: bool,
) -> None:
    pool, done = "held-out" if held_out else "tuning", {count: [] for count in counts}
    with tempfile.TemporaryDirectory() as scratch:
        root = (keep or Path(scratch)).resolve()
        shop = Workshop(root / "workshop")
        for count, trials in done.items():
            # One at a time, so that the runs do not stretch each other's times.
            for number in only or range(targets or TARGETS.get(count, 10)):
                folder = root / f"{pool}-seed{seed}-bugs{count}-{number}"
                bugs = planted(shop, folder, held_out, count, number, seed)
                trials.append(
                    trial := run_trial(shop, folder, bugs, seed * 10_000 + number, workers)
                )
                print(trial.headline(), *(trial.details() if verbose else ()), sep="\n", flush=True)
    print(f"\nThe {pool} bugs, at --cases {CASES} --workers {workers}:\n")
    print_tables(done)


if __name__ == "__main__":
    main()
