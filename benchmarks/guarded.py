"""Faults in a shortcut's own copy of a check: each acts only while a guard holds on the inputs.

They number thousands, so they can measure a part that finds a few more of forty shortcuts.
"""

import statistics
import tempfile
from collections.abc import Callable, Iterator
from itertools import chain, product
from multiprocessing import Pool
from pathlib import Path

import click
import numpy as np
from common import print_table
from detection import build_faulty

from gtefuzz.fuzzer.execution.lean import in_full
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.commands import Command
from gtefuzz.models.lanes import Mask, Words
from gtefuzz.models.observation import inputs


def _is(first: int, *words: int) -> tuple[int, Callable[[Words], Mask]]:
    return first, lambda state: (words == state[first : first + len(words)].T).all(axis=1)


GUARDS = [  # each with a register that a command must read for the guard to matter
    *(_is(m, 0x1000, 0, 0x1000, 0, 0x1000) for m in (reg.ROTATION, reg.LIGHT, reg.LIGHT_COLOUR)),
    _is(reg.OFX, 160 << 16, 120 << 16),
    _is(reg.H, 320),
    _is(reg.IR0, 0x1000),
    _is(reg.BACKGROUND, 0x800, 0x800, 0x800),
    (reg.RGBC, lambda state: state[reg.RGBC] & 0xFFFFFF == 0x808080),
]
METHODS = {
    "gtefuzz whole": {},
    "Without game values": {"special": False},
    "Without steering": {"guided": False},
}


def single_commands(seed: int, cases: int, **parts: bool) -> Iterator[Batch]:
    """Those among a run's first cases."""
    plan = Plan(seed, lean=True, **parts)  # type: ignore[arg-type]
    for shard in chain(plan.required(), plan.generated()):
        for batch in shard.batches():
            yield in_full(batch) if shard.lean else batch[batch.lengths() == 1]
            if (cases := cases - len(batch)) <= 0:
                return


def exposed(program: Path, method: str, seed: int, cases: int) -> int:
    logs = [program.with_name(f"{method}-{seed}-{each}") for each in range(len(GUARDS))]
    runners = [Runner(f"exec:{program} '{log}'", timeout=60) for log in logs]
    for batch in filter(len, single_commands(seed, cases, **METHODS[method])):
        for (register, guard), runner in zip(GUARDS, runners, strict=True):
            readers = [each for each in Command if register in inputs(each)]
            runner.ask(batch[guard(batch.state) & np.isin(batch.values[0] & 0x3F, readers)])
    for runner in runners:
        runner.restart()
    return sum(log.read_text().count("check-") for log in logs if log.exists())


@click.command()
@click.option("--cases", default=25_000_000, help="The default is about 10 s of one core.")
@click.option("--seeds", default=3)
def main(cases: int, seeds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, Pool() as pool:
        program = build_faulty(Path(folder))
        trials = [(program, *each, cases) for each in product(METHODS, range(seeds))]
        found = np.reshape(pool.starmap(exposed, trials, chunksize=1), (len(METHODS), -1)).tolist()
    rows: list[list[object]] = [
        [method, round(statistics.mean(counts)), min(counts), max(counts)]
        for method, counts in zip(METHODS, found, strict=True)
    ]
    print_table(["Cases from", "Faults exposed", "Fewest", "Most"], rows)


if __name__ == "__main__":
    main()
