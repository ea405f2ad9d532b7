"""Run a block of code cold and hot, and under each phase of an interrupt.

A recompiler may treat code differently once it has run often. Every run of a case should give
the same answer; where they do not, the case's answer is that of a run which went wrong.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gtefuzz.adapters.blocks import PHASES
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Mask, Rows, Words, anywhere, only_if
from gtefuzz.models.ways import MEANS, PLACE, VIA_CONSTANT, VIA_TIMER

RUNS_TO_WARM = 100  # for a recompiler that interprets a block until it has run often


def has_block(batch: Batch) -> Mask:
    return anywhere(~np.isin(batch.ops & MEANS.mask, (0, VIA_TIMER)))


def is_interrupted(batch: Batch) -> Mask:
    return anywhere(batch.ops & PLACE.mask == PLACE("interrupt"))


def shapes_of(batch: Batch) -> Words:
    """All that goes into a case's code. Other values come from its record."""
    in_code = (batch.ops & KIND_MASK == COMMAND) | (batch.ops & MEANS.mask == VIA_CONSTANT)
    return np.vstack([batch.ops, only_if(in_code, batch.values)])


def sharing_code(batch: Batch) -> Iterator[tuple[int, int]]:
    shapes = shapes_of(batch)
    changes = np.flatnonzero(anywhere(shapes[:, 1:] != shapes[:, :-1])) + 1
    return pairwise([0, *changes.tolist(), len(batch)])


def runs_of(batch: Batch) -> Rows:
    """The case of each run."""
    runs, repeats, interrupted = [], has_block(batch) & (not batch.continues), is_interrupted(batch)
    for start, end in sharing_code(batch):
        cases = np.arange(start, end)
        if not repeats[start]:
            runs.append(cases)
        elif interrupted[start]:
            runs.append(cases.repeat(PHASES))
        else:
            runs.append(np.resize(cases, max(len(cases), RUNS_TO_WARM) + len(cases)))
    return np.concatenate(runs)


def telling(batch: Batch, runs: Rows, answers: Answers) -> tuple[Answers, str]:
    """An answer for each case, and when the first case whose runs disagree went wrong."""
    firsts = np.unique(runs, return_index=True)[1]
    strays = (answers ^ answers[firsts[runs]]).any()
    if not strays.any():
        return answers[firsts], ""
    is_wrong = (answers ^ run_batch(batch)[runs]).any()
    order = np.lexsort((~strays, ~is_wrong, runs))
    chosen = order[np.searchsorted(runs[order], np.arange(len(batch)))]
    case = runs[strays.argmax()]
    return answers[chosen], "" if is_interrupted(batch)[case] else _when(is_wrong[runs == case])


def _when(is_wrong: Mask) -> str:
    """Code turns hot once, so runs that are all wrong, or wrong by turns, say nothing of that."""
    if np.count_nonzero(np.diff(is_wrong)) != 1:
        return ""
    when = "while the code is new" if is_wrong[0] else "once the code has run a while"
    return f"It happens only {when}."
