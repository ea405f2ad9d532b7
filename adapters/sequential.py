"""One modelled GTE that takes steps in order: as compiled code, once there are enough of them."""

import ctypes
from collections import Counter
from functools import lru_cache
from typing import Any

import numpy as np

from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, WRITE
from gtefuzz.models.causes import NO_CAUSES, Causes, model_with
from gtefuzz.models.commands import DEFINED
from gtefuzz.models.execution import Machine
from gtefuzz.models.lanes import Words
from gtefuzz.models.stalls import stalls_of
from gtefuzz.models.ways import MEANS, VIA_TIMER

_WORTH_COMPILING = 40_000  # steps, which take about as long as generating the C
_COST_OF_CAUSES = 10  # times; an edited command is interpreted from its graph
_SHORTEST_COMPILED = 256  # steps; a finding's case never calls for a compiler
_ACTIONS = (
    *range(WRITE, WRITE + 64),
    *(COMMAND | number for number in sorted(DEFINED)),
    *range(READ, READ + 64),
)
_interpreted = Counter[Causes]()


class Sequential:
    def __init__(self, causes: Causes = NO_CAUSES, state: Words | None = None) -> None:
        self._causes = causes
        self.machine = Machine(model_with(causes), [0] * 64 if state is None else state.tolist())

    def run(self, ops: Words, values: Words) -> Words:
        """The answer to each step."""
        return self._take(ops, values, np.empty((0, 64), np.uint32), False)

    def watch(self, ops: Words, values: Words, after: bool = True) -> tuple[Words, Words]:
        """Those, and a row for each command: what the registers held after it, or before."""
        states = np.empty((np.count_nonzero(ops & KIND_MASK == COMMAND), 64), np.uint32)
        return self._take(ops, values, states, after), states

    def _take(self, ops: Words, values: Words, states: Words, after: bool) -> Words:
        ops, values = np.ascontiguousarray(ops), np.ascontiguousarray(values)
        answers, slots = np.zeros(len(ops), np.uint32), self.machine.slots
        kernel, at, row = self._kernel(len(ops)), 0, 0
        while at < len(ops):
            if kernel:
                held, place = np.array(slots, np.int32), np.array([at, row], np.uintp)
                arrays = (place, held, ops, values, answers, states)
                kernel[0](kernel[1], len(ops), len(states), after, *(e.ctypes.data for e in arrays))
                slots[:], (at, row) = held.tolist(), place.tolist()
            stop = at + 1 if kernel else len(ops)  # the kernel halts at a step that it lacks
            for op, value in zip(ops[at:stop].tolist(), values[at:stop].tolist(), strict=True):
                before = slots[:64] if row < len(states) and op & KIND_MASK == COMMAND else None
                answers[at], at = self.machine.step(op, value), at + 1
                if before:
                    states[row], row = np.array(slots[:64] if after else before), row + 1
        if kernel and ops.max(initial=0) > 0x3FF:
            timed = ops & MEANS.mask == VIA_TIMER
            answers[timed] = stalls_of(ops[timed], values[timed])[0]
        return answers

    def _kernel(self, steps: int) -> tuple[Any, Any] | None:
        if _interpreted[self._causes] < _WORTH_COMPILING:
            cost = steps * (_COST_OF_CAUSES if self._causes else 1)
            _interpreted[self._causes] += cost * (steps >= _SHORTEST_COMPILED)
        return _compiled(self._causes) if _interpreted[self._causes] >= _WORTH_COMPILING else None


@lru_cache(maxsize=256)
def _compiled(causes: Causes) -> tuple[Any, Any] | None:
    """The loop, and its function for each action. Those that no cause touches are shared."""
    # Slow to load, and a short case has no use for them.
    from gtefuzz.adapters.compiler import library
    from gtefuzz.models.causes.model import by_action, destination_of, graph_of
    from gtefuzz.models.graph import c_source

    plain = _compiled(NO_CAUSES) if causes else None
    if causes and not plain:
        return None
    table = (ctypes.c_void_p * 0x400)(*(plain[1] if plain else ()))
    graphs = {}
    for action in by_action(causes) if causes else _ACTIONS:
        table[action] = None
        is_routed = (
            action & KIND_MASK == COMMAND and destination_of(causes, action & 63) != action & 63
        )
        if action in _ACTIONS and not is_routed:
            graphs[action] = graph_of(causes, action)
    source, names = c_source.sequential(graphs)
    if not (code := library(source)):
        return None
    for action, name in names.items():
        table[action] = ctypes.cast(code[name], ctypes.c_void_p)
    loop = code["replay"]
    loop.argtypes = [ctypes.c_void_p, *[ctypes.c_size_t] * 3, *[ctypes.c_void_p] * 6]
    return loop, table
