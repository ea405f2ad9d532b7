"""How many wrong shortcuts gtefuzz finds on one core, beside its own parts and libFuzzer."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from queue import Queue

import click
from common import SDK, print_table

from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.run.exploration import Exploration
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.fuzzer.run.shards import run_shard
from gtefuzz.fuzzer.run.workers import worker_oracle
from gtefuzz.fuzzer.settings import Settings
from gtefuzz.models.batch import Batch

HERE = Path(__file__).parent
BUILDS = {
    "plain": "cc -O2",
    "feedback": "cc -O2 -g -DGTEFUZZ_FEEDBACK -fsanitize-coverage=trace-pc,trace-cmp",
    "libfuzzer": "clang -O2 -DLIBFUZZER -fsanitize=fuzzer",
}


def gtefuzz(program: Path, seed: int, seconds: float, corpus: bool = True, **parts: bool) -> bool:
    """The shards of a run, until the first mismatch."""
    deadline, oracle = Deadline(seconds), worker_oracle(Settings(f"exec:{program}"))
    plan = Plan(seed, lean=True, **parts)  # type: ignore[arg-type]
    if oracle.runner.target.has_feedback:
        plan.exploration = Exploration.starting_from(Batch.none())
    for shard in chain(plan.required() if corpus else (), plan.explored(plan.generated())):
        assert shard
        tally = run_shard(oracle, Ledger(), shard, deadline)
        if tally.problem or deadline.passed:
            break
        if plan.exploration:
            plan.exploration.learn(shard, tally)
    oracle.restart()
    return bool(tally.problem)


def libfuzzer(program: Path, seed: int, seconds: float) -> bool:
    options = f"-seed={seed} -max_total_time={seconds:.0f} -use_value_profile=1"
    command = [program, *options.split(), "-len_control=0", "-max_len=276"]
    ended = subprocess.run(command, cwd=program.parent, capture_output=True)
    return b"deadly signal" in ended.stderr


METHODS: dict[str, tuple[str, Callable[[Path, int, float], bool]]] = {
    "With feedback": ("feedback", gtefuzz),
    "Without feedback": ("plain", gtefuzz),
    "Nor game values": ("plain", partial(gtefuzz, special=False)),
    "Nor steering": ("plain", partial(gtefuzz, guided=False)),
    "Nor the corpus": ("plain", partial(gtefuzz, corpus=False)),
    "libFuzzer": ("libfuzzer", libfuzzer),
}


def timed(
    method: str, name: str, folder: Path, seed: int, seconds: float, core: int
) -> float | None:
    os.sched_setaffinity(0, {core})
    build, search = METHODS[method]
    if not (program := folder / f"{name}-{build}").exists():
        source = [f"-I{SDK}", f"-DSHORTCUT={name}", HERE / "shortcuts.c", "-o", program]
        subprocess.run([*BUILDS[build].split(), *source], check=True)
    began = time.monotonic()
    return time.monotonic() - began if search(program, seed, seconds) else None


@click.command()
@click.argument("only", nargs=-1)
@click.option("--method", "methods", multiple=True, type=click.Choice(list(METHODS)))
@click.option("--seconds", default=10.0)
@click.option("--seed", default=1)
def main(only: tuple[str, ...], methods: tuple[str, ...], seconds: float, seed: int) -> None:
    methods, cores = methods or tuple(METHODS), Queue[int]()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def row(name: str) -> list[float | None]:
        core, times = cores.get(), []
        for method in methods:
            with get_context("fork").Pool(1) as fresh:  # so that each starts with nothing cached
                times.append(fresh.apply(timed, (method, name, Path(folder), seed, seconds, core)))
        cores.put(core)
        return times

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores.qsize()) as pool:
        for part in ("tuning", "held_out"):
            names = re.findall(r"^WRONG\((\w+)", (HERE / f"shortcuts_{part}.c").read_text(), re.M)
            names = [each for each in names if not only or {each, part} & {*only}]
            rows = list(pool.map(row, names))
            found = [sum(each is not None for each in column) for column in zip(*rows, strict=True)]
            cells = [["" if each is None else f"{each:.1f}" for each in times] for times in rows]
            body: list[list[object]] = [[n, *each] for n, each in zip(names, cells, strict=True)]
            print_table([f"Seconds, {part}", *methods], [*body, [f"Of {len(names)}", *found]])


if __name__ == "__main__":
    main()
