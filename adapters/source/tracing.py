"""Run a case on a tracing build, and read what tracer.c logged."""

import mmap
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gtefuzz.adapters.pipe import PipeTarget
from gtefuzz.adapters.source.builds import Build
from gtefuzz.adapters.source.symbols import Frame, Symbols
from gtefuzz.adapters.target import TargetDied
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.lanes import Rows

STEP, BLOCK, COMPARISON, LOAD, STORE, DEATH, UNDEFINED = range(7)
UNDEFINED_ACTS = (
    "a signed integer overflows",
    "a division overflows, or is by zero",
    "a shift is by a negative count, or by the whole width or more",
    "an index is out of bounds",
    "a float is converted to an integer that cannot hold it",
    "zero is given to a builtin that counts zeros",
)
_FRAMES = 11  # of the stack; with them an event fills 64 bytes
_EVENT = np.dtype(
    [("first", "u8"), ("second", "u8"), ("kind", "u2"), ("size", "u2"), ("frames", "i4", _FRAMES)]
)
_MOST_EVENTS = 1 << 19  # of one case. RTPT takes 2,000 in C, and 20,000 in Rust
_MIXERS = np.random.default_rng(0).integers(1 << 62, size=_FRAMES + 1) * 2 + 1
_PATIENCE = 10.0  # seconds; a loop fills the log sooner, so this only ends a wait

Stack = tuple[Frame, ...]  # in the user's files, from the outermost


@dataclass(frozen=True)
class Log:
    """Of one case: its steps, and what the user's code did in each."""

    events: NDArray[Any]
    stacks: Rows  # of each event, in `Tracing.stacks`
    answers: Answers | None  # None if the target died
    overflowed: bool


class Tracing:
    def __init__(self, build: Build) -> None:
        self._sources = build.sources
        self._symbols = Symbols(Path(build.program), self._sources)
        self._file = tempfile.NamedTemporaryFile(prefix="gtefuzz-")  # noqa: SIM115  until __exit__
        self._file.truncate(_MOST_EVENTS * _EVENT.itemsize)
        self._journal = mmap.mmap(self._file.fileno(), 0)
        command = ["env", f"GTEFUZZ_EVENTS={self._file.name}", build.program]
        self._target = PipeTarget(command, _PATIENCE)
        self._target.is_terse = True
        self.stacks: list[Stack] = [()]
        self._numbers: dict[int, int] = {}  # by a hash of the return addresses

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._target.stop()
        self._journal.close()
        self._file.close()

    def restart(self) -> None:
        self._target.stop()

    def run(self, case: Batch) -> Log:
        self._target.start()
        self._journal[:8], answers = bytes(8), None
        with suppress(TargetDied):
            answers = self._target.run(case)
        count = int(np.frombuffer(self._journal[:8], np.uint64)[0])
        events = np.frombuffer(self._journal[8 : 8 + count * _EVENT.itemsize], _EVENT)
        hashes = events["frames"] @ _MIXERS[1:] + events["kind"] * _MIXERS[0]
        distinct, firsts, which = np.unique(hashes, return_index=True, return_inverse=True)
        for key, first in zip(distinct.tolist(), firsts.tolist(), strict=True):
            if key not in self._numbers:
                self._numbers[key] = self._number(events[first])
        stacks = np.array([self._numbers[each] for each in distinct.tolist()], np.intp)[which]
        kept = (stacks > 0) | (events["kind"] == STEP)
        return Log(events[kept], stacks[kept], answers, count > _MOST_EVENTS // 2)

    def _number(self, event: Any) -> int:
        """Of a library's work only the comparisons count, as those of the line that called it."""
        calls = [self._symbols.frames_before(each) for each in event["frames"].tolist() if each]
        stack = tuple(e for call in calls for e in call if e.file in self._sources)[::-1]
        is_theirs = bool(calls) and any(each.file in self._sources for each in calls[0])
        if event["kind"] == STEP or not stack:
            return 0
        if not is_theirs and event["kind"] not in (COMPARISON, UNDEFINED):
            return 0
        self.stacks.append(stack)
        return len(self.stacks) - 1
