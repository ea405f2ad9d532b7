"""Whether a bug is a regression. That is settled once, when it arrives, and then stored.

Each function takes rows of one target's runs, newest first.
"""

from typing import Any

from msgspec import Struct

Row = dict[str, Any]
STARTED_AGAIN = ("cut", "interrupted")


class Arrival(Struct, frozen=True):
    """It has copies of its runs, since those are pruned."""

    is_regression: bool
    since: str
    last_without: Row | None  # the last complete run before it
    first_with: Row | None


def arrival(runs: list[Row], number: int, since: str, may_be_old: bool) -> Arrival:
    """A bug is old only if the first run found it, however often that had to be started."""
    earlier = [each for each in _attempts(runs) if each["id"] < number]
    run = next((each for each in runs if each["id"] == number), None)
    is_first = all(
        run and each["outcome"] in STARTED_AGAIN and each["build"] == run["build"]
        for each in earlier
    )
    without = last_complete(earlier)
    return Arrival(not (may_be_old and is_first), since, _copy(without), _copy(run))


def last_complete(runs: list[Row]) -> Row | None:
    return next((each for each in runs if each["outcome"] == "complete"), None)


def landmarks(runs: list[Row]) -> set[int]:
    """With these alone, `arrival` says of any later run what it would with them all."""
    attempts = _attempts(runs)
    ended = [each for each in attempts if each["outcome"] not in STARTED_AGAIN]
    others = [each for each in attempts if each["build"] != attempts[-1]["build"]]
    kept = [*attempts[-1:], *others[-1:], *ended[-1:], last_complete(runs)]
    return {each["id"] for each in kept if each}


def _attempts(runs: list[Row]) -> list[Row]:
    """A run whose target never started says nothing of it."""
    return [e for e in runs if e["outcome"] != "failed" or e["cases"] or e["new"] or e["known"]]


def _copy(run: Row | None) -> Row | None:
    return run and {key: run[key] for key in ("id", "started", "version", "build")}
