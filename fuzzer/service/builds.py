"""A line of text that changes whenever a target has to be run again."""

import contextlib
import hashlib
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from gtefuzz.adapters.catalog import make_target
from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.reading import case_files
from gtefuzz.fuzzer.service.config import Job


def build_of(job: Job) -> str:
    """The marks of its own files, and then a digest of its settings and inputs."""
    own, inputs = list(job.watch), list(filter(None, [job.options.get("baseline")]))
    for files, key in ((own, "target"), (inputs, "against")):
        if name := job.options.get(key):
            with contextlib.suppress(TargetError):
                files.extend(make_target(name).watched())
    with contextlib.suppress(InputError, OSError):  # the run will say what is wrong
        inputs += case_files(job.options.get("traces", ()))
    options = sorted(
        (key, sorted(v) if isinstance(v, frozenset) else v) for key, v in job.options.items()
    )
    digest = hashlib.sha256(f"{options!r}{marks(inputs)}".encode()).hexdigest()
    return f"{marks(own)} {digest[:12]}"


def marks(files: Iterable[Path]) -> str:
    found = []
    for file in files:
        with contextlib.suppress(OSError):
            found.append(f"{file.stat().st_size}@{file.stat().st_mtime_ns}")
    return " ".join(found)


def built_at(build: str) -> str | None:
    """When the last of its own files was written, if it has any."""
    if not (times := re.findall(r"@(\d+)", build)):
        return None
    return datetime.fromtimestamp(max(map(int, times)) // 10**9, UTC).isoformat()


def what_changed(before: str, after: str) -> str | None:
    if before.split()[:-1] != after.split()[:-1]:
        return "build"
    return "settings" if before != after else None
