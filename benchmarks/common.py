"""What the benchmarks share."""

import subprocess
import sys
from collections.abc import Iterator
from importlib.resources import files
from itertools import chain
from pathlib import Path

from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.models.batch import Batch

GTEFUZZ = Path(sys.executable).with_name("gtefuzz")
SDK = Path(str(files("gtefuzz.adapters.sdk").joinpath("gtefuzz.h"))).parent


def batches_of(plan: Plan, corpus: bool = True) -> Iterator[Batch]:
    """What a run sends to a sound target, without end."""
    for shard in chain(plan.required() if corpus else (), plan.generated()):
        yield from shard.batches()


def compile_c(source: Path, folder: Path) -> Path:
    program = folder / source.stem
    subprocess.run(["cc", "-O2", f"-I{SDK}", f"-I{folder}", source, "-o", program], check=True)
    return program


def print_table(heading: list[str], rows: list[list[object]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print(
            "|",
            " | ".join(f"{each:,}" if isinstance(each, int) else str(each) for each in row),
            "|",
        )
    print(flush=True)
