"""When a bug that has no cause fires, as far as its cases tell."""

from collections.abc import Iterator

import numpy as np

from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.causes import model_with
from gtefuzz.models.commands import LM, OPTIONS, SF, Command, option
from gtefuzz.models.execution import run_batch
from gtefuzz.models.outputs import STAGES

_FEWEST = 12  # cases, lest chance put them all in one mode
_NEARLY_ALL = 0.95


def circumstances(showing: Comparison) -> str:
    """Sentences to follow the finding's summary, if there is anything to say."""
    single = showing[showing.cases.lengths() == 1].with_depth(1)
    actions = single.cases.last_actions()
    single = single[actions & KIND_MASK == COMMAND]
    if len(single) < _FEWEST:
        return ""
    return "".join(f" {each}" for each in (*_modes(single), *_as_if(single), *_moved_flag(single)))


def _modes(seen: Comparison) -> Iterator[str]:
    seen = seen[np.isin(seen.cases.last_actions(), list(STAGES["limiter"]))]  # the rest have none
    is_mvmva = (seen.cases.last_actions() == COMMAND | Command.MVMVA).all()
    taken = {
        e: {*option(seen.cases.values[0], e).tolist()}
        for e in (OPTIONS if is_mvmva else ("sf", "lm"))
    }
    if only := [f"{name}={min(values)}" for name, values in taken.items() if len(values) == 1]:
        yield f"It was only seen with {' and '.join(only)}."


def _as_if(seen: Comparison) -> Iterator[str]:
    cases, wrong = seen.cases, seen.wrong.registers != 0
    for name, bit in (("sf", SF), ("lm", LM)):
        for value, words in enumerate(
            (cases.values & ~np.uint32(bit), cases.values | np.uint32(bit))
        ):
            other = run_batch(Batch(cases.state, cases.ops, words), model_with(seen.causes))
            agrees = ~(((other ^ seen.actual).registers != 0) & wrong).any(axis=0)
            if agrees.mean() >= _NEARLY_ALL:
                yield f"The wrong values are as if {name}={value}."


def _moved_flag(seen: Comparison) -> Iterator[str]:
    wrong, actual = seen.wrong.registers[reg.FLAG], seen.actual.registers[reg.FLAG]
    bits = np.arange(12, 31)[:, np.newaxis]
    missing, extra = ((wrong & each) >> bits & 1 for each in (~actual, actual))
    lost, found = int(missing.sum(axis=1).argmax()), int(extra.sum(axis=1).argmax())
    is_lost, is_set = missing[lost] == 1, actual >> 12 + found & 1 == 1
    if is_lost.mean() > 0.5 and extra[found].any() and is_set[is_lost].mean() >= _NEARLY_ALL:
        yield f"FLAG bit {12 + lost} appears as bit {12 + found}."
