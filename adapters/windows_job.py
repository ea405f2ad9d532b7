"""A Windows job: its processes and all that they start end when it is closed, or when we do."""

import ctypes
import struct
from typing import Any

import psutil

CREATE_SUSPENDED = 0x4
_EXTENDED_LIMITS, _KILL_ON_CLOSE = 9, 0x2000
_SET_QUOTA_AND_TERMINATE = 0x101
# JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64 bits, with only its LimitFlags set.
_LIMITS = struct.pack("16xI124x", _KILL_ON_CLOSE)


class Job:
    def __init__(self) -> None:
        self._system: Any = ctypes.WinDLL("kernel32")  # type: ignore[attr-defined,unused-ignore]
        self._system.CreateJobObjectW.restype = self._system.OpenProcess.restype = ctypes.c_void_p
        self._handle = ctypes.c_void_p(self._system.CreateJobObjectW(None, None))
        self._system.SetInformationJobObject(self._handle, _EXTENDED_LIMITS, _LIMITS, len(_LIMITS))

    def take(self, pid: int) -> None:
        """A process that was started suspended, so that no child of it slips out first."""
        process = ctypes.c_void_p(self._system.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
        self._system.AssignProcessToJobObject(self._handle, process)
        self._system.CloseHandle(process)
        psutil.Process(pid).resume()

    def close(self) -> None:
        if self._handle:
            self._system.TerminateJobObject(self._handle, 1)
            self._system.CloseHandle(self._handle)
        self._handle = ctypes.c_void_p()
