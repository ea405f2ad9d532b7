"""The same tasks on Dask distributed. A plugin keeps targets alive on each worker."""

import contextlib
import queue
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from itertools import count
from typing import Any, Concatenate

import distributed

from gtefuzz.adapters.target import TargetError
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.run.workers import Arguments, Pool, Result, worker_oracle
from gtefuzz.fuzzer.settings import Settings

_CONNECT_SECONDS = 10  # a wrong address should fail soon
_IDLE_SECONDS = 20  # then a worker stops its targets, since a killed client never says so
_SECONDS_WITHOUT_WORKERS = 60  # time for one to start or restart; Dask would wait for ever


class _Targets(distributed.WorkerPlugin):
    """As many as the worker runs tasks at once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def setup(self, worker: Any) -> None:
        self._idle: queue.LifoQueue[Oracle] = queue.LifoQueue()
        self._ended = False
        self._timer: threading.Timer | None = None

    def call(self, task: Callable[..., Result], arguments: Any, options: Any) -> Result:
        try:
            oracle = self._idle.get_nowait()
        except queue.Empty:
            oracle = worker_oracle(self._settings)
        try:
            return task(oracle, *arguments, **options)
        finally:
            self._idle.put(oracle)
            # A client that is killed never says that it has gone.
            if self._timer:
                self._timer.cancel()
            self._timer = timer = threading.Timer(
                0 if self._ended else _IDLE_SECONDS, self._stop_idle
            )
            timer.daemon = True
            timer.start()

    def teardown(self, worker: Any) -> None:
        self._ended = True
        self._stop_idle()

    def _stop_idle(self) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                self._idle.get_nowait().restart()


class _Call:
    """Opaque, so that Dask does not search a task's data for tasks of its own."""

    def __init__(self, plugin: str, *call: Any) -> None:
        self._plugin, self._call = plugin, call

    def __call__(self) -> tuple[bool, Any]:
        targets: Any = distributed.get_worker().plugins[self._plugin]
        try:
            return True, targets.call(*self._call)
        except Exception as problem:  # it is for the run to report, and not for Dask's logs
            return False, problem


class ClusterPool(Pool):
    def __init__(self, settings: Settings, address: str) -> None:
        try:
            self._client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as problem:
            raise TargetError(f"cannot reach the Dask scheduler at {address}: {problem}") from None
        self._name = f"gtefuzz-{uuid.uuid4()}"
        self._pending: dict[Future[Any], distributed.Future[Any]] = {}
        self._closed = threading.Event()
        self._turns = count(0, -1)  # results count in order, and Dask would take the latest first
        try:
            self._client.wait_for_workers(1, timeout=_SECONDS_WITHOUT_WORKERS)
            self._client.register_plugin(_Targets(settings), name=self._name)
        except Exception as problem:
            self._client.close()
            raise TargetError(
                f"the Dask cluster at {address} cannot run gtefuzz: {problem}"
            ) from None
        self.size = sum(self._client.nthreads().values())
        threading.Thread(target=self._watch_workers, daemon=True).start()

    def submit(
        self,
        task: Callable[Concatenate[Oracle, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Future[Result]:
        future: Future[Result] = Future()
        call = _Call(self._name, task, arguments, options)
        # Dask drops a task once nothing refers to it, which is how cancelling reaches it.
        self._pending[future] = remote = self._client.submit(
            call, key=f"gtefuzz-{uuid.uuid4()}", priority=next(self._turns)
        )
        future.add_done_callback(lambda done: self._pending.pop(done, None))
        remote.add_done_callback(lambda finished: _deliver(finished, future))
        return future

    def _watch_workers(self) -> None:
        """Dask would wait for ever for workers to come back."""
        last_seen = time.monotonic()
        while not self._closed.wait(5):
            with contextlib.suppress(Exception):
                last_seen = time.monotonic() if self._client.nthreads() else last_seen
            if time.monotonic() - last_seen > _SECONDS_WITHOUT_WORKERS:
                for future in list(self._pending):
                    with contextlib.suppress(InvalidStateError):
                        future.set_exception(TargetError("the Dask cluster has no worker left"))

    def close(self) -> None:
        self._closed.set()
        # Asking a closing client for their results would print a traceback.
        for future in list(self._pending):
            future.cancel()
        with contextlib.suppress(Exception):  # the scheduler may be what ended the run
            self._client.unregister_worker_plugin(self._name)
        self._client.close()


def _deliver(remote: Any, future: Future[Any]) -> None:
    if future.done():
        return
    try:
        succeeded, value = remote.result()
    except BaseException as problem:
        succeeded, value = False, TargetError(f"Dask could not run a task: {problem!r}")
    with contextlib.suppress(InvalidStateError):
        future.set_result(value) if succeeded else future.set_exception(value)
