"""Worker processes, each with targets of its own. One that is killed is replaced."""

import contextlib
import ctypes
import os
import platform
import queue
import signal
import sys
import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, TypeVar

import multiprocess
from multiprocess.connection import wait

from gtefuzz.adapters.target import TargetError
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.settings import Settings

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_DEATHS_A_TASK = 5  # a stray kill is survived, but a task that always kills must end the run
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # from glibc's malloc.h


def _keep_freed_memory() -> None:
    """Or else every batch faults its pages in anew, which under Dask's settings halves the rate."""
    if platform.libc_ver()[0] == "glibc":
        for option, megabytes in (
            (_M_MMAP_THRESHOLD, 32),
            (_M_TRIM_THRESHOLD, 64),
            (_M_TOP_PAD, 64),
        ):
            ctypes.CDLL(None).mallopt(option, megabytes << 20)


def worker_oracle(settings: Settings) -> Oracle:
    _keep_freed_memory()
    against = Runner(settings.against, settings.timeout) if settings.against else None
    oracle = Oracle(Runner(settings.target, settings.timeout), against, settings.ignore)
    for runner in oracle.runners:
        runner.start()
    return oracle


class Pool(ABC):
    size: int

    def notes(self) -> list[str]:
        """What tasks have told their oracles since the last call."""
        return []

    @abstractmethod
    def submit(
        self,
        task: Callable[Concatenate[Oracle, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Future[Result]:
        """Have some worker call `task` with its oracle."""

    @abstractmethod
    def close(self) -> None:
        """End the workers and their targets, whatever they are doing."""


class LocalPool(Pool):
    def __init__(self, settings: Settings, size: int) -> None:
        self.size = size
        self._tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._notes: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._workers: list[_Worker] = []
        with contextlib.ExitStack() as on_failure:
            for _ in range(size):
                self._workers.append(_Worker(settings))
                on_failure.callback(self._workers[-1].bury)
            on_failure.pop_all()
        self._threads = [
            threading.Thread(target=self._serve, args=(worker,), daemon=True)
            for worker in self._workers
        ]
        for thread in self._threads:
            thread.start()

    def submit(
        self,
        task: Callable[Concatenate[Oracle, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Future[Result]:
        future: Future[Result] = Future()
        self._tasks.put((future, (task, arguments, options)))
        return future

    def notes(self) -> list[str]:
        return [self._notes.get() for _ in range(self._notes.qsize())]

    def _serve(self, worker: "_Worker") -> None:
        while job := self._tasks.get():
            future, call = job
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(worker.call(call, self._notes.put))
                except Exception as problem:
                    future.set_exception(problem)

    def close(self) -> None:
        for worker in self._workers:
            self._tasks.put(None)
            worker.dismiss()
        for worker, thread in zip(self._workers, self._threads, strict=True):
            thread.join()
            worker.bury()


class _Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._dismissed = False
        self._spawn()

    def _spawn(self) -> None:
        # A forked child has nothing to load, but would inherit the locks of other threads.
        may_fork = sys.platform == "linux" and threading.active_count() == 1
        context = multiprocess.get_context("fork" if may_fork else "spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(self._settings, theirs))
        with _interrupts_blocked():
            self._process.start()
        theirs.close()

    def call(self, call: object, tell: Callable[[str], None]) -> Any:
        for _ in range(_DEATHS_A_TASK):
            with contextlib.suppress(EOFError, OSError):
                self._pipe.send(call)
                while isinstance(reply := self._receive(), str):
                    tell(reply)
                break
            if self._dismissed:
                raise TargetError("the run has ended")
            self.bury()
            self._spawn()
        else:
            raise TargetError(
                f"a worker was killed {_DEATHS_A_TASK} times on one task; is memory short?"
            )
        succeeded, value = reply
        if not succeeded:
            raise value
        return value

    def _receive(self) -> Any:
        """A note, or else the task's reply."""
        if self._pipe not in wait([self._pipe, self._process.sentinel]):
            raise EOFError
        return self._pipe.recv()

    def dismiss(self) -> None:
        self._dismissed = True
        self._process.kill()

    def bury(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()


@contextlib.contextmanager
def _interrupts_blocked() -> Any:
    """Ctrl-C reaches the whole process group, and must not catch a worker as it loads."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _work(settings: Settings, pipe: Any) -> None:
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a forked one has its parent's handler
    threading.Thread(target=_follow_parent, daemon=True).start()
    oracle, broken = None, None
    try:
        oracle = worker_oracle(settings)
        oracle.tell = pipe.send
    except Exception as problem:
        broken = problem
    with contextlib.suppress(EOFError, OSError):
        while True:
            task, arguments, options = pipe.recv()
            try:
                reply = (False, broken) if broken else (True, task(oracle, *arguments, **options))
            except Exception as problem:
                problem.add_note(traceback.format_exc())
                reply = (False, problem)
            pipe.send(reply)


def _follow_parent() -> None:
    multiprocess.parent_process().join()
    os._exit(1)
