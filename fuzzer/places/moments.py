"""Line up the logs of an experiment's cases, and match the target's values with the model's."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from gtefuzz.adapters.source.tracing import BLOCK, COMPARISON, STEP, STORE, Log, Stack
from gtefuzz.fuzzer.places.experiment import Experiment, model_values
from gtefuzz.models import registers as reg
from gtefuzz.models.lanes import Mask, Rows

Values = NDArray[np.uint64]
_MIXERS = np.random.default_rng(0).integers(1 << 62, size=256, dtype=np.uint64) * 2 + 1


class Label(IntEnum):
    UNKNOWN = 0  # the model has no such value
    CONSTANT = 1
    RIGHT = 2
    WRONG = 3


class Moments:
    """A moment is the same event in each case that has it: this store, in that turn of its loop.

    Each array has a row a moment, in the order in which they come, and perhaps a column a case.
    """

    def __init__(
        self, experiment: Experiment, logs: Sequence[Log], stacks: Sequence[Stack]
    ) -> None:
        self.experiment, self.logs = experiment, logs
        self.of_events = _lined_up(logs, len(stacks))
        moments, events = np.concatenate(self.of_events), np.concatenate([e.events for e in logs])
        cases = np.repeat(np.arange(len(logs)), [len(each.events) for each in logs])
        _, firsts = np.unique(moments, return_index=True)
        self.kinds, self.sizes = events["kind"][firsts], events["size"][firsts]
        self.sites = np.concatenate([each.stacks for each in logs])[firsts]
        self.stacks = [stacks[each] for each in self.sites.tolist()]
        self.steps = np.concatenate([np.cumsum(e.events["kind"] == STEP) - 1 for e in logs])[firsts]
        self.present = np.zeros((len(firsts), len(logs)), bool)
        self.present[moments, cases] = True
        self.masks = ~np.uint64(0) >> (64 - 8 * np.maximum(self.sizes, 1)).astype(np.uint64)
        self.values, self.others = np.zeros((2, *self.present.shape), np.uint64)
        self.values[moments, cases], self.others[moments, cases] = events["second"], events["first"]
        # Of a comparison, `values` has an operand that varies, and `others` the other.
        swapped = (self.kinds == COMPARISON) & ~_varies(self.values, self.present)
        self.values[swapped], self.others[swapped] = self.others[swapped], self.values[swapped]
        self.varies = _varies(self.values, self.present)
        self.is_parameter = _parameters(
            np.concatenate([e.stacks for e in logs]), events["kind"], stacks
        )[firsts]
        self._label()

    def __len__(self) -> int:
        return len(self.kinds)

    def _label(self) -> None:
        experiment = self.experiment
        self.right = model_values(experiment.cases, experiment.others)
        self.theirs = model_values(experiment.cases, experiment.causes)
        fields = [
            field.extract(experiment.cases.state[register].astype(np.int64))
            for register in reg.STORED
            for field in reg.FIELDS[register]
        ]
        right = np.array([*self.right.values(), *fields]).astype(np.uint64)
        theirs = np.array(list(self.theirs.values())).astype(np.uint64)
        # Many moments have the same values, so one of each kind is matched.
        mixers = _MIXERS[: len(self.logs)]
        keys = (_mixed(self.values) * 2 + self.present) @ mixers + self.sizes
        _, some, self._likes = np.unique(keys, return_index=True, return_inverse=True)
        self._right = self._matches(some, right, self.present[some])
        self._theirs = self._matches(some, theirs, self.present[some])
        passing = self.present[some] & ~experiment.failing
        was_right = _varies(self.values[some], passing)
        was_right &= self._matches(some, right, passing).any(axis=1)
        self.labels = np.select(
            [~self.varies[some], self._right.any(axis=1), self._theirs.any(axis=1) | was_right],
            [Label.CONSTANT, Label.RIGHT, Label.WRONG],
        )[self._likes]

    def having(self, nodes: Sequence[int]) -> Mask:
        """The moments with the value of one of these, which are counted as in `theirs`."""
        return np.asarray(self._theirs[:, nodes].any(axis=1))[self._likes]

    def their_nodes(self, moment: int) -> Rows:
        return np.flatnonzero(self._theirs[self._likes[moment]])

    def right_nodes(self, moment: int) -> Rows:
        return np.flatnonzero(self._right[self._likes[moment], : len(self.right)])

    def _matches(self, moments: Rows, nodes: Values, present: Mask) -> Mask:
        """Whether each moment has each node's value in these cases, as far as its width goes."""
        mixers, sizes = _MIXERS[: present.shape[1]] * present, self.sizes[moments]
        hashes = (_mixed(self.values[moments]) * mixers).sum(axis=1)
        found = np.zeros((len(moments), len(nodes)), bool)
        for size in set(sizes.tolist()):
            if len(rows := np.flatnonzero((sizes == size) & self.varies[moments])):
                _, ways, way = np.unique(mixers[rows].sum(axis=1), True, True)
                expected = mixers[rows[ways]] @ _mixed(nodes & self.masks[moments[rows[0]]]).T
                found[rows] = expected[way] == hashes[rows, None]
        return found


def _parameters(sites: Rows, kinds: Rows, stacks: Sequence[Stack]) -> Mask:
    """The stores with which a function begins, of values that its caller worked out."""
    numbers = {stack: number for number, stack in enumerate(stacks)}
    lines = np.array([numbers[each] for each in stacks])[sites]
    opening = np.maximum.accumulate(np.where(kinds == STORE, 0, np.arange(len(kinds))))
    pairs, which = np.unique(lines[opening - 1] << 32 | lines[opening], return_inverse=True)
    moves = [(stacks[each >> 32], stacks[each & 0xFFFFFFFF]) for each in pairs.tolist()]
    is_call = np.array([len(to) > len(at) or to[:-1] != at[: len(to) - 1] for at, to in moves])
    is_opening = (kinds[opening] == BLOCK) & (lines == lines[opening])
    return np.asarray((kinds == STORE) & is_opening & is_call[which])


def _mixed(values: Values) -> Values:
    """So that differences in high bits alone do not cancel out."""
    return values ^ values >> np.uint64(29)


def _varies(values: Values, present: Mask) -> Mask:
    first = values[np.arange(len(values)), present.argmax(axis=1)]
    return np.asarray(((values != first[:, None]) & present).any(axis=1))


def _lined_up(logs: Sequence[Log], sites: int) -> list[Rows]:
    """A site that runs equally often in every case keeps time for those that do not."""
    counts = np.array([np.bincount(each.stacks, minlength=sites) for each in logs])
    is_steady, keys = (counts == counts[0]).all(axis=0), []
    for log in logs:
        key = np.cumsum(is_steady[log.stacks]) * sites + log.stacks
        order = np.argsort(key, kind="stable")
        turn = np.empty_like(key)
        turn[order] = np.arange(len(key)) - np.searchsorted(key[order], key[order])
        keys.append(key << 16 | turn & 0xFFFF)
    distinct, which = np.unique(np.concatenate(keys), return_inverse=True)
    # In the order of the clock, and between two ticks in that of the logs.
    ticks = [each // (sites << 16) for each in keys]
    since = np.concatenate([np.arange(len(each)) - np.searchsorted(each, each) for each in ticks])
    latest = np.zeros(len(distinct), np.intp)
    np.maximum.at(latest, which, since)
    ranks = np.argsort(np.lexsort((latest, distinct // (sites << 16))))
    return np.split(ranks[which], np.cumsum([len(each) for each in keys])[:-1])
