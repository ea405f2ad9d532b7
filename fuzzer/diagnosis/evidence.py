"""What the target has answered, sorted by the one step that each case takes."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache

import numpy as np
from cachetools import LRUCache

from gtefuzz.fuzzer.diagnosis.cells import Effect, Judged
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, REGISTER_MASK, WRITE
from gtefuzz.models.causes import NO_CAUSES, Causes
from gtefuzz.models.causes.model import Parts, by_action, destination_of, tape_of
from gtefuzz.models.commands import CYCLES
from gtefuzz.models.edits.edit import steps_in
from gtefuzz.models.edits.scope import COMMANDS
from gtefuzz.models.execution import groups
from gtefuzz.models.graph.nodes import Tape
from gtefuzz.models.lanes import Mask, anywhere
from gtefuzz.models.ways import VIA_MASK

SEQUENCES = 0x3FF  # stands for the action of a case that has several
# From the inputs inward: each write, a whole state, and the commands from the quickest.
ORDER = (
    *range(WRITE, WRITE + 64),
    NOTHING,
    *sorted(COMMANDS, key=lambda each: (CYCLES[each ^ COMMAND], each)),
    SEQUENCES,
)
_REMEMBERED = 400_000  # cases in all verdicts, each of under a kB


class Evidence:
    def __init__(self, ask: Callable[[Batch], Comparison]) -> None:
        self._ask = ask
        self._seen: dict[int, Comparison] = {}
        self.even: dict[int, slice] = {}
        self._judged = LRUCache[Hashable, Judged](_REMEMBERED, lambda each: len(each.seen))

    @property
    def actions(self) -> list[int]:
        return [each for each in ORDER if each in self._seen]

    def ask(self, cases: Batch, is_even: bool = False) -> Comparison:
        """The `even` cases are a fair spread, on which a bug's impact is measured."""
        before = {action: len(seen) for action, seen in self._seen.items()}
        self.add(seen := self._ask(cases))
        for action, some in self._seen.items() if is_even else ():
            self.even[action] = slice(before.get(action, 0), len(some))
        return seen

    def share(self, spoilt: Mapping[int, Mask]) -> float:
        """Of the even spread, given the cases of some actions."""
        count = sum(
            int(cases[self.even.get(each, slice(0))].sum()) for each, cases in spoilt.items()
        )
        return round(count / max(1, sum(each.stop - each.start for each in self.even.values())), 4)

    def add(self, seen: Comparison) -> None:
        """Steps that the CPU takes in some way are left out, since no cause tells them apart."""
        seen = seen.with_depth(max(1, seen.cases.depth)).under(NO_CAUSES)
        seen = seen[~anywhere(seen.cases.ops & VIA_MASK)]
        actions = np.where(seen.cases.lengths() > 1, SEQUENCES, seen.cases.actions()[0])
        for action, cases in (each for each in groups(actions) if each[0] in ORDER):
            more = seen[cases] if action == SEQUENCES else seen[cases].with_depth(1)
            self._seen[action] = self._seen[action] + more if action in self._seen else more

    def under(self, causes: Causes, action: int) -> Judged:
        seen = self._seen[action]
        key = action, len(seen), _bearing_on(causes, action)
        if key not in self._judged:
            self._judged[key] = Judged(seen.under(causes))
        return self._judged[key]

    def effect(self, before: Causes, after: Causes, action: int) -> Effect:
        return Effect(self.under(before, action), self.under(after, action))

    def is_no_worse(self, before: Causes, after: Causes, actions: Iterable[int]) -> bool:
        tried = sorted({*actions}.intersection(self._seen), key=ORDER.index)
        return all(self.under(after, e).cost <= self.under(before, e).cost for e in tried)


def _bearing_on(causes: Causes, action: int) -> Hashable:
    """What they do to its cases, however that is spelt, so that a verdict can be used again."""
    if action == SEQUENCES:
        return causes
    if action & KIND_MASK != COMMAND:
        return _in_transfers(causes)
    destination = destination_of(causes, action & REGISTER_MASK)
    return (
        _in_transfers(causes),
        destination,
        _in(causes, COMMAND | destination),
        _in(causes, action),
    )


@lru_cache(maxsize=1 << 10)
def _in_transfers(causes: Causes) -> Hashable:
    transfers = (each for each in by_action(causes) if each & KIND_MASK != COMMAND)
    return frozenset(filter(None, (_in(causes, each) for each in transfers)))


def _in(causes: Causes, action: int) -> Hashable:
    parts = by_action(causes).get(action, ())
    return parts and _changes(parts, tape_of(causes, action))


@lru_cache(maxsize=1 << 14)
def _changes(parts: Parts, tape: Tape) -> Hashable:
    steps = steps_in(tape, (edit for each in parts for edit in each.edits))
    is_plain = not steps and not any(each.override for each in parts)
    return () if is_plain else (tape, frozenset(steps.items()))
