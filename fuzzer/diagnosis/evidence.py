"""What the target has answered, sorted by the one step that each case takes."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

import numpy as np
from cachetools import LRUCache

from gtefuzz.fuzzer.diagnosis.cells import Effect, Judged
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, REGISTER_MASK, WRITE
from gtefuzz.models.causes import NO_CAUSES, Causes
from gtefuzz.models.causes.model import by_action, destination_of
from gtefuzz.models.commands import CYCLES
from gtefuzz.models.edits.scope import COMMANDS
from gtefuzz.models.execution import groups
from gtefuzz.models.lanes import Mask, anywhere
from gtefuzz.models.ways import VIA_MASK

SEQUENCES = 0x3FF  # stands for the action of a case that has several
# From the inputs inward: each write, a whole state, and the commands from the quickest.
ORDER = (
    *range(WRITE, WRITE + 64),
    NOTHING,
    *sorted(COMMANDS, key=lambda each: CYCLES[each ^ COMMAND]),
    SEQUENCES,
)
_REMEMBERED = 512  # verdicts on an action, each of a few hundred kB


class Evidence:
    def __init__(self, ask: Callable[[Batch], Comparison]) -> None:
        self._ask = ask
        self._seen: dict[int, Comparison] = {}
        self.even: dict[int, slice] = {}
        self._judged = LRUCache[tuple[int, int, Causes], Judged](_REMEMBERED)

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
            self._judged[key] = Judged(seen.under(key[-1]))
        return self._judged[key]

    def effect(self, before: Causes, after: Causes, action: int) -> Effect:
        return Effect(self.under(before, action), self.under(after, action))

    def is_no_worse(self, before: Causes, after: Causes, actions: Iterable[int]) -> bool:
        tried = sorted({*actions}.intersection(self._seen), key=ORDER.index)
        return all(self.under(after, e).cost <= self.under(before, e).cost for e in tried)


@lru_cache(maxsize=1 << 12)
def _bearing_on(causes: Causes, action: int) -> Causes:
    """Without the parts that are only in other commands, so that a verdict can be used again."""
    if action == SEQUENCES:
        return causes
    own = {action}
    if action & KIND_MASK == COMMAND:
        own.add(COMMAND | destination_of(causes, action & REGISTER_MASK))
    return frozenset(
        part.name
        for each, parts in by_action(causes).items()
        if each in own or each & KIND_MASK != COMMAND
        for part in parts
    )
