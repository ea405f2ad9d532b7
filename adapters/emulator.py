"""A whole emulator, unmodified, running the probe."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TypeVar

from gtefuzz.adapters import probe
from gtefuzz.adapters.guest_memory import find_marker
from gtefuzz.adapters.mailbox import Mailbox
from gtefuzz.adapters.processes import ProcessGroup, Tail, describe_exit
from gtefuzz.adapters.repeats import has_block, runs_of, telling
from gtefuzz.adapters.target import Target, TargetDied, TargetError, with_last_line
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import Case
from gtefuzz.models.lanes import Words

Reply = TypeVar("Reply")
Content = str | bytes | Iterator[bytes] | Path  # of a file; a path makes it a link

_HEADLESS = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "DBUS_SESSION_BUS_ADDRESS": "disabled:",
    "GSETTINGS_BACKEND": "memory",
    "NO_AT_BRIDGE": "1",
}
_HOMES = ("HOME", "TMPDIR", *(f"XDG_{kind}_HOME" for kind in ("CONFIG", "DATA", "CACHE", "STATE")))
_TIMEOUT = 5.0  # seconds; more than a bare GTE gets, since an emulator pauses for its own work


@dataclass(frozen=True)
class Launch:
    """How to start an emulator. In any text, {rom}, {exe} and {dir} stand for those paths."""

    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, Content] = field(default_factory=dict)
    rom_copies: Sequence[str] = ()
    program_copies: Mapping[str, str] = field(default_factory=dict)  # the original of each
    needs_display: bool = False
    stays_here: bool = False  # keep our working folder, for a command with relative paths
    megabytes: int = 150
    start_seconds: float = 20.0


class Session:
    """One emulator process, with a scratch folder for its home."""

    def __init__(self, launch: Launch, rom: bytes, exe: bytes) -> None:
        if sys.platform != "linux":
            raise TargetError("whole emulators can only be driven on Linux; use exec: here")
        self.folder = Path(tempfile.mkdtemp(prefix="gtefuzz-"))
        self.group = ProcessGroup(self.folder)
        try:
            self._start(launch, rom, exe)
        except BaseException:
            self.group.kill()
            raise

    def _start(self, launch: Launch, rom: bytes, exe: bytes) -> None:
        roms = dict.fromkeys(("probe.rom", *launch.rom_copies), rom)
        for name, content in {"probe.exe": exe, **roms, **launch.files}.items():
            self._put(self.folder / name, content)
        for name, original in launch.program_copies.items():
            shutil.copy(original, self.folder / name)
        settings = _HEADLESS | dict.fromkeys(_HOMES, "{dir}") | dict(launch.environment)
        environment = os.environ | {name: self._fill(value) for name, value in settings.items()}
        if launch.needs_display:
            environment |= {"DISPLAY": self._start_display(), "GDK_BACKEND": "x11"}
        self.process = self.group.spawn(
            [self._fill(word) for word in launch.command],
            env=environment,
            cwd=None if launch.stays_here else self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.output = Tail(self.process.stdout)

    def _put(self, path: Path, content: Content) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        data = self._fill(content).encode() if isinstance(content, str) else content
        if isinstance(data, Path):
            path.symlink_to(data.resolve())
            return
        with path.open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)

    def _fill(self, text: str) -> str:
        text = text.replace("{rom}", "{dir}/probe.rom").replace("{exe}", "{dir}/probe.exe")
        return text.replace("{dir}", str(self.folder))

    def _start_display(self) -> str:
        if not shutil.which("Xvfb"):
            raise TargetError("this emulator needs Xvfb; install it with: apt-get install xvfb")
        # With only its abstract socket, a killed server leaves no file behind.
        flags = "-displayfd 1 -nolisten tcp -nolisten unix -screen 0 640x480x24"
        server = self.group.spawn(
            ["Xvfb", *flags.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        complaints = Tail(server.stderr)
        assert server.stdout
        with server.stdout:
            if display := server.stdout.readline().strip():
                return f":{display.decode()}"
        raise TargetError(with_last_line("Xvfb did not start", complaints.text()))


class EmulatorTarget(Target):
    has_cpu = takes_lean = True

    def __init__(self, launch: Launch, version: str, timeout: float | None) -> None:
        self._launch = launch
        self.version, self.timeout, self.megabytes = version, timeout or _TIMEOUT, launch.megabytes
        self._session: Session | None = None
        self._mailbox: Mailbox | None = None

    def start(self) -> None:
        if self._session:
            return
        self._session = session = Session(self._launch, probe.rom(), probe.program().as_exe())
        patience = max(self._launch.start_seconds, self.timeout)
        deadline = time.monotonic() + patience
        try:
            for turn in count():
                if self._connect(session, turn):
                    break
                status = session.process.poll()
                if status is not None or time.monotonic() > deadline:
                    self.stop()
                    how = f"ran {patience:g} s" if status is None else describe_exit(status)
                    problem = f"the emulator {how} without starting the probe"
                    raise TargetError(with_last_line(problem, session.output.text()))
                time.sleep(min(0.01 * (turn + 1), 0.1))
        except BaseException:
            self.stop()
            raise

    def _connect(self, session: Session, turn: int) -> bool:
        """A saved state holds the marker too, so only an answer proves that this is the RAM."""
        for memory in find_marker(session.process.pid, probe.marker(), probe.MARKER_ADDRESS, turn):
            mailbox = Mailbox(memory)
            try:
                mailbox.exchange(Batch.of([Case(())]), timeout=max(self.timeout, _TIMEOUT))
            except OSError:
                memory.close()
                continue
            session.group.adopt_descendants()
            self._mailbox = mailbox
            return True
        return False

    def run(self, batch: Batch) -> Answers:
        if not has_block(batch).any():
            self.remark = ""
            return self._ask(Mailbox.exchange, batch)
        runs = runs_of(batch)
        answers, self.remark = telling(batch, runs, self._ask(Mailbox.exchange, batch[runs]))
        assert self._mailbox
        self.has_interrupted_command = self._mailbox.take_landing_on_command()
        return answers

    def run_lean(self, cases: Batch) -> Words:
        return self._ask(Mailbox.exchange_lean, cases)

    def _ask(self, exchange: Callable[[Mailbox, Batch, float], Reply], batch: Batch) -> Reply:
        self.start()
        assert self._session and self._mailbox
        try:
            # The guest spins when it has no work, so it only runs while it has some.
            os.kill(self._mailbox.memory.pid, signal.SIGCONT)
            answers = exchange(self._mailbox, batch, self.timeout)
            os.kill(self._mailbox.memory.pid, signal.SIGSTOP)
        except OSError as problem:
            raise self._death(self._session, problem) from None
        return answers

    def _death(self, session: Session, problem: OSError) -> TargetDied:
        with contextlib.suppress(subprocess.TimeoutExpired):
            session.process.wait(0.2)
        status = session.process.returncode
        self.stop()
        if status is None and isinstance(problem, TimeoutError):
            return TargetDied("hang", f"was silent for {self.timeout:g} s", session.output.text())
        how = "reset or lost its machine" if status is None else describe_exit(status)
        return TargetDied("crash", how, session.output.text())

    def stop(self) -> None:
        if self._mailbox:
            self._mailbox.memory.close()
        if self._session:
            self._session.group.kill()
        self._session = self._mailbox = None
