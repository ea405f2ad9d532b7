"""A target's process, which talks on its standard input and output."""

import contextlib
import os
import subprocess
import sys
import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from gtefuzz.adapters.processes import ProcessGroup, Tail, describe_exit
from gtefuzz.adapters.target import TargetDied, TargetError, Unsupported, with_last_line
from gtefuzz.models.batch import Batch
from gtefuzz.models.registers import NAMES, STORED
from gtefuzz.models.ways import VIA_MASK

START_SECONDS = 10.0  # an interpreter or a simulator may take seconds to load
_TICK = 0.02  # seconds; small beside any timeout, yet the watcher is nearly idle


def refuse_cpu_steps(batch: Batch) -> None:
    if (batch.ops & VIA_MASK).any():
        raise Unsupported("a step with `via` needs a whole emulator, and this target has no CPU")


def empty_case_error(died: TargetDied, dies: Callable[[Sequence[int], Sequence[int]], bool]) -> str:
    """Name the register, if there is one. `dies` writes and reads some, on a fresh process."""

    def first(registers: Sequence[int], dies_on: Callable[[Sequence[int]], bool]) -> str:
        at = bisect_left(range(len(registers)), True, key=lambda at: dies_on(registers[: at + 1]))
        return NAMES[registers[at]] if at < len(registers) else ""

    if died.kind == "crash" and not dies((), ()):
        if name := first(STORED, lambda some: dies(some, ())):
            return f"on a write of 0 to {name}, which every case makes, {died}"
        if name := first(range(64), lambda some: dies(STORED, some)):
            return f"on a read of {name}, which every case makes, {died}"
    return f"on an empty case, which writes 0 to the registers and reads all 64, {died}"


def _terse_environment() -> dict[str, str]:
    """Looking up a backtrace's names takes twenty times as long as a restart."""
    sanitiser = f"{os.getenv('ASAN_OPTIONS', '')}:symbolize=0"
    return {**os.environ, "RUST_BACKTRACE": "0", "ASAN_OPTIONS": sanitiser}


class Child:
    """Pipes have no portable timeout, so a thread kills it after a silence."""

    def __init__(self, command: Sequence[str], is_terse: bool = False) -> None:
        self.group = ProcessGroup()
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            env = _terse_environment() if is_terse else None
            self._process = self.group.spawn(command, env=env, **pipes)
        except TargetError:
            self.group.kill()
            raise
        self.input: Any = self._process.stdin
        self.output: Any = self._process.stdout
        self._stderr = Tail(self._process.stderr)
        self._widen_pipes()
        self._patience: float | None = None
        self._silence, self.hung = 0.0, False
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def _widen_pipes(self) -> None:
        if sys.platform == "linux":
            import fcntl

            # Only for speed, and refused once a user's pipes fill their quota.
            with contextlib.suppress(PermissionError):
                for pipe in (self.input, self.output):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)

    def _watch(self) -> None:
        # Counting ticks, not the clock, keeps a suspended machine from looking like a hang.
        while not self._closed.wait(_TICK):
            self._silence += _TICK
            patience = self._patience
            if patience is not None and self._silence > patience:
                self.hung = True
                self.group.adopt_descendants()
                self.group.kill()
                return

    def expect(self, patience: float | None) -> None:
        """From now on, a silence this long is a hang."""
        self._silence, self._patience = 0.0, patience

    def heard(self) -> None:
        self._silence = 0.0

    def send(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        while view:
            view = view[self.input.write(view) :]

    def death(self) -> TargetDied:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = self._process.returncode
        self.close()
        if self.hung:
            return TargetDied("hang", f"was silent for {self._patience:g} s", self._stderr.text())
        how = "closed its output" if status is None else describe_exit(status)
        return TargetDied("crash", how, self._stderr.text())

    def refuse(self, problem: str) -> NoReturn:
        self.close()
        raise TargetError(with_last_line(problem, self._stderr.text()))

    def close(self) -> None:
        self._closed.set()
        self.group.kill()
        self.input.close()
        self.output.close()
