"""The model's answers to lean cases, from compiled code where there is a C compiler.

The code is generated from the datapath's graph. It only ever lets a case pass: NumPy has the last
word on any that it does not.
"""

import ctypes
import hashlib
import platform
import subprocess
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from gtefuzz.adapters.target import with_last_line
from gtefuzz.corpora.files import replacing
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, READ, WRITE
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.causes.model import destination_of, graph_of
from gtefuzz.models.execution import load
from gtefuzz.models.footprints import BACKGROUND, footprint, footprint_of, run_lean
from gtefuzz.models.graph import c_source
from gtefuzz.models.lanes import Words

_WORTH_COMPILING = 1 << 14  # cases in a message, which only a long run on a quick target has
_COMPILER = ("cc", "-O2", "-fwrapv", "-shared", "-fPIC", "-x", "c", "-")
_Kernel = Callable[..., None]

trouble = ""  # why this process could not compile, for the run to say


def lean_answers(cases: Batch, causes: Causes) -> Words:
    """A row for each register that the command's footprint reads."""
    command = footprint_of(cases).command
    kernel = kernel_for(causes, command) if len(cases) >= _WORTH_COMPILING and not trouble else None
    return run_kernel(kernel, cases) if kernel else run_lean(cases, model_with(causes))


def run_kernel(kernel: _Kernel, cases: Batch) -> Words:
    assert cases.state.strides[1] == cases.values.strides[1] == 4
    rows = np.empty((len(footprint_of(cases).reads), len(cases)), np.uint32)
    state, words, out = (ctypes.c_void_p(e.ctypes.data) for e in (cases.state, cases.values, rows))
    kernel(
        ctypes.c_size_t(len(cases)), state, ctypes.c_size_t(cases.state.strides[0] // 4), words, out
    )
    return rows


@lru_cache(maxsize=512)
def kernel_for(causes: Causes, command: int) -> _Kernel | None:
    """None without a compiler, or where the causes send the command elsewhere."""
    own = footprint(command)
    if destination_of(causes, command) != command:
        return None
    steps = [
        graph_of(causes, each) for each in (*(WRITE | e for e in own.loads), COMMAND | command)
    ]
    reads = [graph_of(causes, READ | each) for each in own.reads]
    try:
        slots = load(BACKGROUND, model_with(causes))[:, 0].tolist()
        library = _library(c_source.program(slots, [each for each in steps if each[0]], reads))
    except c_source.Inexpressible:
        return None
    return library["run"] if library else None


@cache
def _library(source: str) -> ctypes.CDLL | None:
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
    trouble = f"The model ran in NumPy, at a quarter of its compiled speed: {why}"
    return None


def _compile(source: str, path: Path) -> None:
    with replacing(path) as scratch:
        command = [*_COMPILER, "-o", str(scratch)]
        subprocess.run(
            command, input=source, text=True, errors="replace", capture_output=True, check=True
        )
