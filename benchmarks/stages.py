"""What each stage of one worker costs a case, on the example C GTE."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from common import SDK, compile_c, print_table

from gtefuzz.adapters.catalog import make_target
from gtefuzz.adapters.target import Target
from gtefuzz.fuzzer.execution.kernel import lean_answers
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.fuzzer.run.shards import Shard
from gtefuzz.models.causes import NO_CAUSES
from gtefuzz.models.execution import run_batch
from gtefuzz.models.footprints import run_lean
from gtefuzz.models.reference import Gte

Result = TypeVar("Result")

NO_GTE = """
#include "gtefuzz.h"
static void put(unsigned reg, uint32_t value) {}
static uint32_t get(unsigned reg) { return 0; }
static void command(uint32_t word) {}
int main(void) { return gtefuzz_serve("nothing", put, get, command); }
"""
STAGES = ("Generate", "Pack and pipe", "Target", "Model, NumPy", "Model, kernel", "Compare")


def costs(shards: list[Shard], example: Target, empty: Target) -> list[object]:
    spent = Counter[str]()

    def timed(stage: str, task: Callable[..., Result], *arguments: object) -> Result:
        began = time.perf_counter_ns()
        result = task(*arguments)
        spent[stage] += time.perf_counter_ns() - began
        return result

    for shard in shards:
        for index in range(len(shard) // shard.batch_cases):
            batch = timed("Generate", shard.batch, index)
            if shard.lean:
                timed("Pack and pipe", empty.run_lean, batch)
                actual = timed("Target", example.run_lean, batch)
                timed("Model, NumPy", run_lean, batch, Gte)
                expected = timed("Model, kernel", lean_answers, batch, NO_CAUSES)
            else:
                timed("Pack and pipe", empty.run, batch)
                actual = timed("Target", example.run, batch).words
                expected = timed("Model, NumPy", run_batch, batch).words
            assert timed("Compare", np.array_equal, actual, expected)
    spent["Target"] -= spent["Pack and pipe"]
    return [spent[stage] // sum(map(len, shards)) or "" for stage in STAGES]


def main() -> None:
    shards = list(islice(Plan(0, lean=True).generated(), 30, 30 + 78))
    with tempfile.TemporaryDirectory() as name:
        (source := Path(name, "nothing.c")).write_text(NO_GTE)
        programs = (compile_c(each, Path(name)) for each in (SDK / "example.c", source))
        example, empty = (make_target(f"exec:{each}") for each in programs)
        with example, empty:
            costs(shards[:26], example, empty)  # to fill the caches
            rows = [
                [kind, *costs([e for e in shards if e.lean == is_lean], example, empty)]
                for kind, is_lean in (("Lean", True), ("Full", False))
            ]
    print_table(["Nanoseconds a case", *STAGES], rows)


if __name__ == "__main__":
    main()
