"""Lengths of time as users write them, and deadlines on a monotonic clock."""

import math
import re
import time
from typing import Any

_UNITS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}

now = time.monotonic  # the one clock of a run, which a test may replace


def parse_duration(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(ms|[smhd]?)", text.strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"{text!r} is not a length of time such as 30s, 10m or 8h")
    return float(match[1]) * _UNITS[match[2]]


class Deadline:
    def __init__(self, seconds: float = math.inf) -> None:
        self._end = now() + seconds

    @property
    def left(self) -> float:
        return self._end - now()

    @property
    def passed(self) -> bool:
        return self.left <= 0

    def at_most(self, seconds: float) -> "Deadline":
        return Deadline(min(self.left, seconds))

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine has another clock, so what travels is the time that is left."""
        return Deadline, (self.left,)
