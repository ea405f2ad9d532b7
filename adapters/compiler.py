"""Load generated C, where there is a compiler. A library is built once, and then cached."""

import ctypes
import hashlib
import platform
import subprocess
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from gtefuzz.adapters.target import with_last_line
from gtefuzz.corpora.files import replacing

_COMPILER = ("cc", "-O2", "-fwrapv", "-shared", "-fPIC", "-x", "c", "-")

trouble = ""  # why this process could not compile, for the run to say


@cache
def library(source: str) -> ctypes.CDLL | None:
    key = hashlib.sha256(repr((source, _COMPILER, platform.platform())).encode()).hexdigest()
    path = user_cache_path("gtefuzz") / f"{key[:32]}.so"
    try:
        if not path.exists():
            _compile(source, path)
        return ctypes.CDLL(str(path))
    except subprocess.CalledProcessError as failure:
        why = with_last_line(f"{_COMPILER[0]} failed", failure.stderr)
    except OSError as problem:
        why = str(problem)
    global trouble
    trouble = f"The model could not be compiled, so the same results came more slowly: {why}"
    return None


def _compile(source: str, path: Path) -> None:
    with replacing(path) as scratch:
        command = [*_COMPILER, "-o", str(scratch)]
        subprocess.run(
            command, input=source, text=True, errors="replace", capture_output=True, check=True
        )
