"""Builds variants of a C GTE, and holds them and models to one large set of fresh cases.

Programs and what they answered are kept in a folder, under the hash of what made them.
"""

import hashlib
import json
import subprocess
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import SDK, batches_of
from slipping import answers_of, strict_options

from gtefuzz import models
from gtefuzz.adapters.target import TargetDied, TargetError
from gtefuzz.corpora.files import InputError
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import WRITE

_GENERATED, _SEED = 200_000, 1 << 41  # no run under test has this seed
_WRITES_A_REGISTER = 256
_BATCH_CASES = 16_384  # the model pays for each command in each batch, so batches are large
_WITNESSES = 1024
# With this in place of the SDK, a variant compiles several times as fast.
STUB_HEADER = """#include <stdint.h>
#include <string.h>
int serve(void *, size_t, void (*)(unsigned, uint32_t), uint32_t (*)(unsigned), void (*)(uint32_t));
#define gtefuzz_serve(name, ...) serve(&gte, sizeof gte, __VA_ARGS__)
"""
# A case ends with a read of all 64 registers. The GTE is then cleared, so that each case is met as
# if alone: where a write is dropped, the case before would otherwise show through.
_SERVE = """#include <gtefuzz.h>
static struct { void *state; size_t size; gtefuzz_get get; unsigned in_order; } own;
static uint32_t get_and_clear(unsigned reg) {
    uint32_t value = own.get(reg);
    own.in_order = reg == own.in_order ? reg + 1 : reg == 0;
    if (own.in_order == 64) memset(own.state, 0, own.size);
    return value;
}
int serve(void *state, size_t size, gtefuzz_put put, gtefuzz_get get, gtefuzz_command command) {
    own.state = state, own.size = size, own.get = get;
    return gtefuzz_serve("variant", put, get_and_clear, command);
}
"""


class Behaviour(NamedTuple):
    digest: str  # of every answer to the fresh cases
    witnesses: list[int]  # an even sample of the cases that it gets wrong


class Workshop:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "gtefuzz.h").write_text(STUB_HEADER)
        (folder / "serve.c").write_text(_SERVE)
        subprocess.run(["cc", "-O2", f"-I{SDK}", "-c", "serve.c"], cwd=folder, check=True)

    @cached_property
    def cases(self) -> list[Batch]:
        """Stored, so that a change to the generator does not move the measure."""
        file = self.folder / "cases.npz"
        if not file.exists():
            arrays = [each for b in _fresh_cases() for each in (b.state, b.ops, b.values)]
            np.savez(part := file.with_name("part.npz"), *arrays)
            part.replace(file)
        with np.load(file) as stored:
            arrays = list(stored.values())
        return [Batch(*arrays[at : at + 3]) for at in range(0, len(arrays), 3)]

    @cached_property
    def _right(self) -> list[Answers]:
        return list(answers_of("model:reference", self.cases))

    def some_cases(self, numbers: Sequence[int]) -> Batch:
        left, parts = np.array(numbers), []
        for batch in self.cases:
            parts.append(batch[left[(left >= 0) & (left < len(batch))]])
            left = left - len(batch)
        return Batch.join(parts).trimmed()

    def program(self, source: str, strict: bool = False) -> str | None:
        """A target, or None if it does not compile. A strict one dies on undefined behaviour."""
        options = ["-O1", *strict_options()] if strict else ["-O0"]
        program = self.folder / _hash([source.encode(), *map(str.encode, options)])
        if not program.exists():
            command = ["cc", "-fwrapv", "-pipe", *options, "-I.", "serve.o", "-xc", "-", "-opart"]
            built = subprocess.run(
                command, input=source, text=True, cwd=self.folder, capture_output=True
            )
            if built.returncode:
                return None
            (self.folder / "part").replace(program)
        return f"exec:{program}"

    def answers(self, source: str, cases: Batch) -> Answers | None:
        """None if it does not compile, or dies."""
        try:
            return next(answers_of(name, [cases])) if (name := self.program(source)) else None
        except (TargetDied, TargetError):
            return None

    def behaviour(self, source: str) -> Behaviour | None:
        """None if it does not compile, crashes, hangs, or has undefined behaviour."""
        found = self._kept(source, lambda: self._observe(self.program(source, strict=True)))
        return found and Behaviour(*found)

    def digest_of(self, cause: str) -> str | None:
        """Of the model with this cause, or None if there is no such model."""
        found = self._kept(self._models + cause, lambda: self._observe(f"model:{cause}"))
        return found and found[0]

    @cached_property
    def _models(self) -> str:
        """What a cause means may change with any file of the models."""
        files = (file for root in models.__path__ for file in sorted(Path(root).rglob("*.py")))
        return _hash(map(Path.read_bytes, files))

    def _kept(self, key: str, work: Callable[[], object]) -> Any:
        file = self.folder / f"{_hash([key.encode()])}.json"
        if not file.exists():
            file.write_text(json.dumps(work()))
        return json.loads(file.read_text())

    def _observe(self, name: str | None) -> Behaviour | None:
        if not name:
            return None
        try:
            errors = zip(answers_of(name, self.cases), self._right, strict=True)
            digest, wrong = hashlib.sha256(), []
            for error in (actual ^ right for actual, right in errors):
                wrong.append(error.any())
                digest.update(wrong[-1].tobytes() + error[wrong[-1]].words.tobytes())
        except (TargetDied, TargetError, InputError):
            return None
        numbers = np.flatnonzero(np.concatenate(wrong))
        return Behaviour(digest.hexdigest(), numbers[:: 1 + len(numbers) // _WITNESSES].tolist())


def _hash(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:20]


def _fresh_cases() -> list[Batch]:
    """The edge corpus, generated cases and sequences, and a write to each register."""
    plan, batches = Plan(_SEED), []
    left = _GENERATED + len(plan.corpus())
    for batch in batches_of(plan):
        batches.append(batch)
        if (left := left - len(batch)) <= 0:
            break
    single = Batch.join([each[each.lengths() <= 1].prefix(1) for each in batches])
    longer = Batch.join([each[each.lengths() > 1] for each in batches])
    return [
        whole[at : at + _BATCH_CASES].trimmed()
        for whole in (single[np.argsort(single.actions()[0])], longer, _writes(single))
        for at in range(0, len(whole), _BATCH_CASES)
    ]


def _writes(cases: Batch) -> Batch:
    """From the states of those cases, of words with any number of leading zeros or ones."""
    rng, count = np.random.default_rng(_SEED), 64 * _WRITES_A_REGISTER
    words = rng.integers(-1 << 31, 1 << 31, count) >> rng.integers(-32, 32, count).clip(0)
    ops = WRITE | np.arange(count) // _WRITES_A_REGISTER
    state = cases[rng.integers(len(cases), size=count)].state
    return Batch(state, ops.astype(np.uint32)[np.newaxis], words.astype(np.uint32)[np.newaxis])
