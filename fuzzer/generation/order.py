"""Put cases in an order in which any prefix covers every command and register evenly."""

import numpy as np

from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.execution import groups
from gtefuzz.models.lanes import only_if

_FULLEST = 2  # cases of each command that lead, since a full state shows the loudest bugs


def interleaved(cases: Batch) -> Batch:
    """A case of each command in turn, and then one that only writes registers."""
    rng, turns = np.random.default_rng(0), np.zeros(len(cases), int)
    actions = cases.last_actions()
    fullness = np.count_nonzero(cases.state, axis=0)
    for _, members in groups(only_if(actions & KIND_MASK == COMMAND, actions)):
        shuffled = rng.permutation(np.arange(len(cases))[members])
        leading = np.argsort(-fullness[shuffled], kind="stable")[:_FULLEST]
        order = np.concatenate([shuffled[leading], np.delete(shuffled, leading)])
        turns[order] = np.arange(len(order))
    return cases[np.lexsort((actions, turns))]
