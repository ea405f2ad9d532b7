"""Whether a baseline keeps the build that it was made from green, and turns red on one more bug.

The first target of a pair has 1 to 12 bugs: slips, mistakes, noise, crashes and flakes. It is run
and accepted, and must then pass under five other seeds. The second has one more bug, and must
exit 1 if that changes its answer to any of workshop.py's fresh cases.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import black_box
import click
import troubles
from black_box import Ran, described
from bug_pool import SORTS, SOURCE, Bug, mistakes, source_with
from common import print_table
from planting import build, harmful_bug
from slipping import answers_of
from troubles import Trouble, troubled
from workshop import Workshop

from gtefuzz.corpora import edge_corpus

MOST_BUGS, OTHER_SEEDS = 12, 5
_FEWEST_CASES = len(edge_corpus.load().cases) + 1  # up to there, all seeds send the same
_PLANTED_SHARE = 0.6  # of the bugs; the others are troubles, of each kind alike
# One in a register and five in commands, which between them spoil most commands.
_RATE_BUGS = {"orgb-masks", "exact-division", "ir0-stops-at-fff", "sqr-squares-ir0"}
_RATE_BUGS |= {"nclip-sums-in-32-bits", "overflow-bit-by-column"}
_SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"
_BUILDING = threading.Lock()  # a workshop serves one thread at a time


@dataclass(frozen=True)
class Build:
    bugs: tuple[Bug, ...] = ()
    troubles: tuple[Trouble, ...] = ()
    newest: str = ""

    def source(self, tame: bool = False) -> str:
        return troubled(source_with(self.bugs), self.troubles, tame)

    def with_one_more(self, shop: Workshop, rng: random.Random) -> "Build":
        if rng.random() >= _PLANTED_SHARE:
            trouble = troubles.draw(rng.choice(troubles.KINDS), rng)
            return replace(self, troubles=(*self.troubles, trouble), newest=str(trouble))
        bug = harmful_bug(shop, False, rng.choice(SORTS), self.bugs, rng)
        return replace(self, bugs=(*self.bugs, bug), newest=f"line {bug.lines()[0]}, {bug.name}")


@dataclass
class Result:
    number: int
    added: str
    changed: int  # the fresh cases whose answers the added bug changes
    green: int = 0  # of the runs under other seeds
    red: bool = False
    failures: list[str] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # of each run


def make_pair(shop: Workshop, rng: random.Random) -> tuple[Build, Build]:
    while True:
        first = Build()
        for _ in range(rng.randint(1, MOST_BUGS)):
            first = first.with_one_more(shop, rng)
        second = first.with_one_more(shop, rng)
        if all(shop.behaviour(each.source(tame=True)) for each in (first, second)):
            return first, second


def cases_changed(shop: Workshop, pair: Sequence[Build]) -> int:
    names = [shop.program(each.source(tame=True), strict=True) for each in pair]
    both = zip(*(answers_of(name, shop.cases) for name in names), strict=True)
    return sum(int((first ^ second).any().sum()) for first, second in both)


def _failure(what: str, ran: Ran) -> str:
    new = [f"{each['kind']} {described(each)}" for each in ran.findings if each["status"] == "new"]
    return "\n      ".join([f"{what} exited {ran.status} {ran.report.get('error') or ''}", *new])


def accept(target: str, folder: Path, **options: object) -> tuple[Ran, str | None]:
    """Makes the folder's baseline.toml afresh. Also says what went wrong, if anything did."""
    baseline, out = folder / "baseline.toml", folder / "accepted"
    baseline.unlink(missing_ok=True)
    ran = black_box.run(target, out, **options)
    if ran.status not in (0, 1):
        return ran, _failure("the run to accept", ran)
    status = black_box.gtefuzz(folder / "accept.log", "accept", out, "--baseline", baseline)
    baseline.touch()  # there may have been nothing to accept
    return ran, f"accept exited {status}" if status else None


def run_pair(
    shop: Workshop, folder: Path, number: int, seed: int, cases: int, longer: int
) -> Result:
    rng = random.Random(f"{seed}/{number}")
    with _BUILDING:
        pair = make_pair(shop, rng)
        result = Result(number, pair[1].newest, cases_changed(shop, pair))
    first, second = (
        build(each.source(), folder / name)
        for each, name in zip(pair, ("first", "second"), strict=True)
    )
    first_seed, last_seed, *seeds = rng.sample(range(1 << 30), 2 + OTHER_SEEDS)
    ran, problem = accept(first, folder, seed=first_seed, cases=longer * cases, workers=1)
    result.seconds.append(ran.seconds)
    if problem:
        return replace(result, failures=[problem])
    options = {"cases": cases, "workers": 1, "baseline": folder / "baseline.toml"}
    for each in seeds:
        ran = black_box.run(first, folder / f"same-{each}", seed=each, **options)
        result.seconds.append(ran.seconds)
        result.green += ran.status == 0
        if ran.status:
            result.failures.append(_failure(f"the same build, with seed {each},", ran))
    if result.changed:
        ran = black_box.run(second, folder / "added", seed=last_seed, **options)
        result.seconds.append(ran.seconds)
        result.red = ran.status == 1
        if not result.red:
            what = f"the build that adds <{result.added}>, which changes {result.changed:,} cases,"
            result.failures.append(_failure(what, ran))
    return result


@contextmanager
def competing_load(processes: int) -> Iterator[None]:
    """Each also ends by itself if this process is killed."""
    spinners = [subprocess.Popen([sys.executable, "-c", _SPIN]) for _ in range(processes)]
    try:
        yield
    finally:
        for each in spinners:
            each.kill()
            each.wait()


def print_results(results: Sequence[Result], root: Path) -> None:
    for each in results:
        if each.failures:
            print(f"Pair {each.number}, in {root / str(each.number)}", *each.failures, sep="\n  ")
    changed = [each for each in results if each.changed]
    rates = [
        ("The same build stays green", sum(r.green for r in results), OTHER_SEEDS * len(results)),
        ("An added bug turns it red", sum(each.red for each in changed), len(changed)),
    ]
    print(f"\n{len(results)} pairs; in {len(changed)} the added bug changes an answer.\n")
    rows = [[what, part, of, f"{part / of:.1%}" if of else ""] for what, part, of in rates]
    print_table(["Verdict", "Runs", "Of", "Rate"], rows)


def print_speeds(folder: Path, seed: int, seconds: int) -> None:
    bugs = [bug for bug in mistakes(held_out=False) if bug.name in _RATE_BUGS]
    sound, wrong = build(SOURCE, folder / "sound"), build(source_with(bugs), folder / "wrong")
    ran, problem = accept(wrong, folder, cases=200_000, seed=seed, workers=1)
    if problem or not all(each["cause"] for each in ran.findings):
        raise click.ClickException(problem or _failure("a finding has no cause: the run", ran))
    options = {"time": f"{seconds}s", "seed": seed + 1, "workers": 1}
    runs = {
        "Sound": black_box.run(sound, folder / "sound-run", **options),
        f"{len(bugs)} accepted bugs with causes": black_box.run(
            wrong, folder / "wrong-run", baseline=folder / "baseline.toml", **options
        ),
    }
    speeds = {name: ran.report["cases"] / ran.report["seconds"] for name, ran in runs.items()}
    rows = [[n, runs[n].status, round(s), f"{s / speeds['Sound']:.0%}"] for n, s in speeds.items()]
    print_table(["Target", "Exit", "Cases a second", "Of the sound one's"], rows)


@click.command(help=__doc__)
@click.option("--pairs", type=click.IntRange(1), default=200)
@click.option("--only", type=click.IntRange(0), multiple=True, help="Run just this pair, again.")
@click.option("--cases", type=click.IntRange(_FEWEST_CASES), default=25_000, help="Of each run.")
@click.option("--longer", type=click.IntRange(1), default=1, help="Times those, for the first run.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count(), help="Pairs side by side.")
@click.option("--busy", is_flag=True, help="Compete with two spinning processes for each job.")
@click.option("--keep", type=Path, default="build/nights", help="For failed pairs, and to resume.")
@click.option("--afresh", is_flag=True, help="Forget the results so far, as after a change.")
@click.option("--rate", is_flag=True, help="Only measure the speed of a run whose bugs are known.")
def main(
    pairs: int,
    only: tuple[int, ...],
    cases: int,
    longer: int,
    seed: int,
    jobs: int,
    busy: bool,
    keep: Path,
    afresh: bool,
    rate: bool,
) -> None:
    if rate:
        print_speeds(keep.resolve() / "rate", seed, seconds=10)
        return
    shop = Workshop(keep.resolve() / "workshop")
    root = keep.resolve() / f"seed{seed}-cases{cases}x{longer}-{'busy' if busy else 'idle'}"
    root.mkdir(exist_ok=True)
    journal, numbers = root / "results.jsonl", only or range(pairs)
    with journal.open("w+" if afresh else "a+", buffering=1) as file:
        file.seek(0)
        done = {each["number"]: Result(**each) for each in map(json.loads, file)}

        def run(number: int) -> Result:
            result = run_pair(shop, root / str(number), number, seed, cases, longer)
            if not (result.failures or only):
                shutil.rmtree(root / str(number))
            return result

        with competing_load(2 * jobs * busy), ThreadPoolExecutor(jobs) as pool:
            for result in pool.map(run, only or [each for each in numbers if each not in done]):
                done[result.number] = result
                file.write(json.dumps(asdict(result)) + "\n")
                took = ", ".join(f"{each:.0f}" for each in result.seconds)
                print(
                    f"Pair {result.number}: {len(result.failures)} failures; {took} s", flush=True
                )
    print_results([done[each] for each in numbers], root)


if __name__ == "__main__":
    main()
