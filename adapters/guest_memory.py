"""Reach the emulated RAM inside a child process, through Linux's /proc."""

import ctypes
import os
import re
from collections.abc import Iterator
from pathlib import Path

from gtefuzz.adapters.processes import descendants
from gtefuzz.adapters.target import TargetError

_RAM_BYTES = 2 << 20  # the console's, so no smaller mapping can hold it
_IDLE_KILOBYTES = 16  # resident, as in an idle thread's stack; the probe alone fills more
_CHUNK = 4 << 20  # bytes a read, so that a large mapping is never held whole
# One search takes only a part of a large mapping. The marker may appear in a small one meanwhile,
# and all of ares takes seconds to read.
_CHUNKS_A_MAPPING = 8
_MAPPING = re.compile(r"\n([0-9a-f]+)-(\w+) rw.*\n(?:.*\n)*?Rss: +(\d+)")


class GuestMemory:
    """Addresses are the guest's own."""

    def __init__(self, pid: int, offset: int) -> None:
        self.pid, self._offset = pid, offset
        self._file = os.open(f"/proc/{pid}/mem", os.O_RDWR)

    def read(self, address: int, size: int) -> bytes:
        data = os.pread(self._file, size, address + self._offset)
        if len(data) < size:
            raise ProcessLookupError
        return data

    def write(self, address: int, data: bytes | memoryview) -> None:
        if os.pwrite(self._file, data, address + self._offset) < len(data):
            raise ProcessLookupError

    def close(self) -> None:
        os.close(self._file)


def find_marker(root: int, marker: bytes, address: int, turn: int) -> Iterator[GuestMemory]:
    """Each place in a process or its descendants that may be RAM with the marker at `address`.

    Successive turns cover all of its memory.
    """
    for pid in (root, *descendants(root)):
        try:
            for position in _occurrences(pid, marker, turn):
                yield GuestMemory(pid, position - address)
        except (FileNotFoundError, ProcessLookupError):
            continue
        except PermissionError:
            _blame_yama()


def _blame_yama() -> None:
    """Without Yama, the refusal came from a process that is ending or is not the emulator."""
    setting = Path("/proc/sys/kernel/yama/ptrace_scope")
    if setting.exists() and int(setting.read_text()) >= 2:
        raise TargetError(
            "cannot read the emulator's memory while kernel.yama.ptrace_scope is 2 or 3; "
            "it must be 0 or 1"
        )


def _occurrences(pid: int, marker: bytes, turn: int) -> Iterator[int]:
    listing = "\n" + Path(f"/proc/{pid}/smaps").read_text(errors="replace")
    found = _MAPPING.findall(listing)
    mappings = [(int(a, 16), int(b, 16)) for a, b, rss in found if int(rss) > _IDLE_KILOBYTES]
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        for start, end in sorted(mappings, key=lambda span: span[1] - span[0]):
            if not _RAM_BYTES <= end - start <= 1 << 30:
                continue
            chunks = range(start, end, _CHUNK)
            turns = -(-len(chunks) // _CHUNKS_A_MAPPING)
            for base in chunks[turn % turns :: turns]:
                try:
                    data = os.pread(memory.fileno(), min(_CHUNK + len(marker), end - base), base)
                except OSError:
                    break
                position = data.find(marker) if _holds(data, marker) else -1
                while position >= 0:
                    yield base + position
                    position = data.find(marker, position + 1)


def _holds(data: bytes, marker: bytes) -> bool:
    """In a tenth of the time that Python's own search takes."""
    memmem = ctypes.CDLL(None).memmem
    memmem.argtypes, memmem.restype = (ctypes.c_char_p, ctypes.c_size_t) * 2, ctypes.c_void_p
    return bool(memmem(data, len(data), marker, len(marker)))
