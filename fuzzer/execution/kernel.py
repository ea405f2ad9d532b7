"""The model's answers to lean cases, from compiled code where there is a C compiler.

The code is generated from the datapath's graph. It only ever lets a case pass: NumPy has the last
word on any that it does not.
"""

import ctypes
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from gtefuzz.adapters import compiler
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, READ, WRITE
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.causes.model import destination_of, graph_of
from gtefuzz.models.execution import load
from gtefuzz.models.footprints import BACKGROUND, footprint, footprint_of, run_lean
from gtefuzz.models.graph import c_source
from gtefuzz.models.lanes import Words

_WORTH_COMPILING = 1 << 14  # cases in a message, which only a long run on a quick target has
_Kernel = Callable[..., None]


def lean_answers(cases: Batch, causes: Causes) -> Words:
    """A row for each register that the command's footprint reads."""
    command = footprint_of(cases).command
    is_worth_it = len(cases) >= _WORTH_COMPILING and not compiler.trouble
    kernel = kernel_for(causes, command) if is_worth_it else None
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
        library = compiler.library(c_source.lean(slots, [e for e in steps if e[0]], reads))
    except c_source.Inexpressible:
        return None
    return library["run"] if library else None
