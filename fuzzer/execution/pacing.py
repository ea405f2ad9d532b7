"""Size each message far below the timeout, so that a slow target is not taken for a hung one."""

import numpy as np

from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK

_STEPS_A_LOAD = 3  # what loading and reading the registers costs
# The first bounds a message's memory. Growth is by steps, since a small message is timed poorly.
_MOST_STEPS, _GROWTH = 1 << 21, 8


def _load_of(message: Batch) -> np.ndarray:
    """Steps and commands apart, since quick transfers say nothing of how long a command takes."""
    commands = np.count_nonzero(message.ops & KIND_MASK == COMMAND)
    return np.array([len(message) * (message.depth + _STEPS_A_LOAD), commands])


class Pace:
    def __init__(self, timeout: float) -> None:
        self._timeout, self._goal = timeout, min(timeout / 16, 1.0)
        self._load, self._most = np.array([16.0, 4.0]), np.full(2, float(_MOST_STEPS))

    def room(self, cases: Batch) -> int:
        """How many of these to send at once."""
        cases = cases[: int(self._load[0]) // (cases.depth + _STEPS_A_LOAD)]
        if len(cases) * cases.depth <= self._load[1]:
            return max(1, len(cases))
        commands = np.count_nonzero(cases.ops & KIND_MASK == COMMAND, axis=0).cumsum()
        return max(1, int(np.count_nonzero(commands <= self._load[1])))

    def note(self, message: Batch, seconds: float) -> None:
        load = _load_of(message)
        fitting = np.minimum(load * min(self._goal / max(seconds, 1e-6), _GROWTH), self._most)
        is_late = (seconds > self._goal) & (load > 0)
        self._load = np.where(is_late, fitting, np.maximum(fitting, self._load))

    def hold_back(self, answered: Batch, seconds: float) -> None:
        """For good, after a message that was sized on quick commands has met slow ones."""
        self._load = self._most = np.maximum(_load_of(answered), 1) * self._timeout / 4 / seconds
