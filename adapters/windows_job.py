"""A Windows job: its processes and all that they start end when it is closed, or when we do."""

import psutil
import win32api
import win32con
import win32job


class Job:
    CREATION_FLAGS = win32con.CREATE_SUSPENDED  # so that no child of a process slips out first

    def __init__(self) -> None:
        self._handle = win32job.CreateJobObject(None, "")
        kind = win32job.JobObjectExtendedLimitInformation
        limits = win32job.QueryInformationJobObject(self._handle, kind)
        limits["BasicLimitInformation"]["LimitFlags"] = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(self._handle, kind, limits)

    def take(self, pid: int) -> None:
        """A process that was started with `CREATION_FLAGS`."""
        rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
        win32job.AssignProcessToJobObject(self._handle, win32api.OpenProcess(rights, False, pid))
        psutil.Process(pid).resume()

    def close(self) -> None:
        if self._handle:
            win32job.TerminateJobObject(self._handle, 1)
            self._handle.Close()
