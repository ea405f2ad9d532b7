"""Child processes that cannot outlive us, even when we are killed."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import psutil

from gtefuzz.adapters.target import TargetError

if sys.platform == "win32":
    from gtefuzz.adapters.windows_job import Job

STDERR_KEPT = 4096  # bytes; enough for a panic's message or the end of a sanitiser's report

# Its input closes however we end. Until then it collects processes that left the group.
_REAPER = """
trap '' HUP
while read -r pid; do strays="$strays $pid"; done
[ -z "$strays" ] || kill -s KILL -- $strays
[ -z "$1" ] || rm -rf -- "$1"
kill -s KILL 0
"""


def descendants(pid: int) -> list[int]:
    if not _is_childless(pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            return [each.pid for each in psutil.Process(pid).children(recursive=True)]
    return []


def _is_childless(pid: int) -> bool:
    """Most Linux kernels tell at once, where psutil would read about every process there is."""
    try:
        threads = Path(f"/proc/{pid}/task").iterdir()
        return not any((each / "children").read_bytes() for each in threads)
    except OSError:
        return False


class ProcessGroup:
    """Everything that one target started, and the scratch folder that goes with it."""

    def __init__(self, scratch: Path | None = None) -> None:
        self._children: list[subprocess.Popen[bytes]] = []
        self._reaper = None
        self._lock = threading.Lock()
        if sys.platform == "win32":
            self._job = Job()
        else:
            self._reaper = subprocess.Popen(
                ["/bin/sh", "-c", _REAPER, "reaper", scratch or ""],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,
                bufsize=0,
            )

    def spawn(self, command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        options.setdefault("stdin", subprocess.DEVNULL)
        if self._reaper:
            options["process_group"] = self._reaper.pid
        if sys.platform == "win32":
            options["creationflags"] = Job.CREATION_FLAGS
        try:
            child = subprocess.Popen(command, bufsize=0, **options)
        except OSError as problem:
            raise TargetError(f"cannot start {command[0]}: {problem.strerror}") from None
        self._children.append(child)
        if sys.platform == "win32":
            self._job.take(child.pid)
        # A wrapper such as timeout(1) makes a group of its own.
        self._adopt(-child.pid)
        return child

    def adopt_descendants(self) -> None:
        """Those behind a wrapper script may have left the group as well."""
        for child in self._children:
            for pid in descendants(child.pid):
                self._adopt(pid)

    def _adopt(self, pid: int) -> None:
        if self._reaper and self._reaper.stdin and not self._reaper.stdin.closed:
            self._reaper.stdin.write(b"%d\n" % pid)

    def kill(self) -> None:
        with self._lock:
            if self._reaper and self._reaper.stdin and self._reaper.returncode is None:
                self._reaper.stdin.close()
                # The reaper is in the group, so a target that stops its own group stops it too.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._reaper.wait(2)
                if self._reaper.returncode is None:
                    os.killpg(self._reaper.pid, signal.SIGKILL)
                    self._reaper.wait()
            if sys.platform == "win32":
                self._job.close()
            for child in self._children:
                child.kill()
                child.wait()


class Tail:
    """Drains a stream, so that its writer never blocks, and keeps the end."""

    def __init__(self, stream: IO[bytes] | None) -> None:
        assert stream
        self._kept = b""
        self._thread = threading.Thread(target=self._drain, args=(stream,), daemon=True)
        self._thread.start()

    def _drain(self, stream: IO[bytes]) -> None:
        with stream:
            while chunk := stream.read(1 << 16):
                self._kept = (self._kept + chunk)[-STDERR_KEPT:]

    def text(self) -> str:
        """Complete once the writer has ended."""
        self._thread.join(0.5)
        return self._kept.decode(errors="replace")


def describe_exit(status: int) -> str:
    if status >= 1 << 31:  # Windows gives an exception's code
        return f"ended with exception {status:#x}"
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
