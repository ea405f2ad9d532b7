"""Follow a wrong output back through the target's loads and stores, to where it went wrong."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gtefuzz.adapters.source.tracing import COMPARISON, LOAD, STEP, STORE
from gtefuzz.fuzzer.places.moments import Label, Moments
from gtefuzz.models.registers import FLAG, STORED

Marks = dict[str, NDArray[np.float64]]  # for each kind of clue, how strongly each moment has it

_CASES = 8  # that are followed
_LONGEST_STATEMENT = 8  # in lines
_FADING, _FAINT = 0.7, 0.05


def flow_marks(moments: Moments) -> Marks:
    """
    - `origin` makes a wrong value of none, and `carrier` hands one on.
    - Before an origin, `unknown` is a value that the model lacks, `feeder` a right one, and
      `constant` one that never changes. `guard` is the comparison on which a store depends.
    - `flag` sets a bit that is wrong in FLAG.
    """
    marks: Marks = defaultdict(lambda: np.zeros(len(moments)))
    wrong = moments.experiment.wrong
    flag_bits = int(np.bitwise_or.reduce(wrong.registers[FLAG])) & ~(1 << 31)
    for case in np.flatnonzero(moments.experiment.failing)[:_CASES].tolist():
        flow = _Flow(moments, case, marks)
        rows = np.flatnonzero(wrong.words[:, case]) - len(wrong.steps)
        for row in rows.tolist():
            # A wrong flag is as a rule the work of a wrong value, or else of one store among many.
            if row != FLAG or (len(rows) == 1 and not flag_bits):
                flow.blame_read(len(STORED) + len(wrong.steps) + row, 1 / len(rows))
        for store in flow.stores_that_set(int(wrong.registers[FLAG, case]) & flag_bits):
            flow.blame(store, "origin", 1 / len(rows))
        flow.settle()
    for case in range(len(moments.logs)) if flag_bits else ():
        flow = _Flow(moments, case, marks)
        for store in flow.stores_that_set(flag_bits):
            marks["flag"][moments.of_events[case][store]] = 1
    return marks


class _Flow:
    """In the log of one case."""

    def __init__(self, moments: Moments, case: int, marks: Marks) -> None:
        self._moments, self._marks = moments, marks
        self._events, self._of = moments.logs[case].events, moments.of_events[case]
        self._kinds = self._events["kind"].tolist()
        self._starts = [*np.flatnonzero(self._events["kind"] == STEP).tolist(), len(self._of)]
        self._stores = np.flatnonzero(self._events["kind"] == STORE)
        self._stored = self._events[self._stores]
        self._blamed: dict[tuple[int, str], float] = defaultdict(float)

    def blame(self, event: int, role: str, weight: float) -> None:
        if weight > _FAINT / 4:
            self._blamed[event, role] += weight

    def blame_read(self, step: int, weight: float) -> None:
        """Its last loads made the answer."""
        inputs: list[int] = []
        for event in range(self._starts[step + 1] - 1, self._starts[step], -1):
            if self._kinds[event] == STORE and inputs:
                break
            inputs += [event] * (self._kinds[event] == LOAD)
        wrong = [each for each in inputs if self._label(each) == Label.WRONG]
        for event in wrong or [e for e in inputs if self._label(e) != Label.CONSTANT] or inputs[:1]:
            self.blame(event, "origin", weight)

    def settle(self) -> None:
        while self._blamed:
            event, role = max(self._blamed)
            weight = self._blamed.pop((event, role))
            if self._kinds[event] != LOAD:
                self._through_store(event, role, weight)
            elif (store := self._store_before(event)) is not None:
                is_read = self._moments.steps[self._of[event]] >= len(self._starts) - 65
                self._marks["reader"][self._of[event]] += weight * (is_read and role == "origin")
                self.blame(store, role, weight)
            else:
                self._marks[role][self._of[event]] += weight

    def _through_store(self, store: int, role: str, weight: float) -> None:
        moment, inputs = self._of[store], list(self._inputs(store))
        values, present = self._moments.values, self._moments.present[moment]
        copied = [
            each
            for each in inputs
            if ((values[self._of[each]] ^ values[moment]) & self._narrower(each, store))[
                present
            ].max()
            == 0
        ]
        if role in ("origin", "unknown"):
            if wrong := [each for each in inputs if self._label(each) == Label.WRONG]:
                self._marks["carrier"][moment] += weight
                for each in wrong:
                    self.blame(each, "origin", weight / len(wrong))
                return
            if not present.all() and (guard := self._guard(store)) is not None:
                self._marks["guard"][self._of[guard]] += weight
                self._spread(list(self._inputs(guard)), weight * _FADING)
            self._spread(inputs, weight * _FADING)
        elif weight > _FAINT:
            for each in copied[:1] if role == "feeder" else inputs:
                self.blame(each, role, weight * _FADING)
        self._marks[role][moment] += weight

    def _spread(self, inputs: list[int], weight: float) -> None:
        roles = ("unknown", "constant", "feeder", "origin")  # by label
        for each in inputs:
            self.blame(each, roles[self._label(each)], weight)

    def _narrower(self, *events: int) -> np.uint64:
        return np.uint64(min(self._moments.masks[self._of[each]] for each in events))

    def _label(self, event: int) -> int:
        return int(self._moments.labels[self._of[event]])

    def _store_before(self, load: int) -> int | None:
        """By its address, or else by its value, since the copy of a whole struct is not logged."""
        address, value, _, size, _ = self._events[load].item()
        stored = self._stored[: np.searchsorted(self._stores, load)]
        overlaps = (stored["first"] < address + size) & (stored["first"] + stored["size"] > address)
        latest = np.flatnonzero(overlaps)[::-1].tolist()
        fresh = [
            e
            for k, e in enumerate(latest[:4])
            if stored["first"][e] not in stored["first"][latest[:k]]
        ]
        for each in sorted(fresh, key=lambda e: self._label(int(self._stores[e])) != Label.WRONG):
            if stored["size"][each] != size or stored["second"][each] == value:
                return int(self._stores[each])
        moment = self._of[load]
        for each in self._stores[np.flatnonzero(stored["second"] == value)[::-1][:8]].tolist():
            both = self._moments.present[moment] & self._moments.present[self._of[each]]
            values = self._moments.values[[moment, self._of[each]]][:, both]
            if self._moments.varies[moment] and (values[0] == values[1]).all():
                return int(each)
        return None

    def _inputs(self, store: int) -> Iterator[int]:
        """The loads of its statement, and the last ones of each function that this called."""
        stacks, moment = self._moments.stacks, self._of[store]
        own, start = stacks[moment], store - 1
        if self._moments.is_parameter[moment]:
            while start and stacks[self._of[start]] == own:
                start -= 1
            own = own[:-1]
        depth, deepest = len(own), np.inf
        for event in range(start, 0, -1) if own else ():
            stack, kind = stacks[self._of[event]], self._kinds[event]
            if len(stack) > deepest:
                continue
            if len(stack) < depth or stack[: depth - 1] != own[:-1]:
                return
            below = stack[depth - 1].line - own[-1].line
            if not 0 <= below < _LONGEST_STATEMENT or (kind == STORE and len(stack) == depth):
                return
            deepest = len(stack) - 1 if kind == STORE else np.inf
            if kind == LOAD:
                yield event

    def _guard(self, store: int) -> int | None:
        """The last comparison that every case with the store also made, and some case without."""
        present = self._moments.present
        for event in range(store - 1, max(store - 40, 0), -1):
            has = present[self._of[event]]
            if self._kinds[event] == COMPARISON and (has & ~present[self._of[store]]).any():
                return event
        return None

    def stores_that_set(self, bits: int) -> list[int]:
        """In a command, those that add one of these bits to the word that was there."""
        stored, order = self._stored, np.argsort(self._stored["first"], kind="stable")
        before, after = stored[order[:-1]], stored[order[1:]]
        added = (after["second"] ^ before["second"]) & np.uint64(0x7FFFFFFF)
        sets = (before["first"] == after["first"]) & (added & after["second"] == added)
        sets &= (added & np.uint64(bits) != 0) & (np.bitwise_count(added) == 1)
        found = self._stores[order[1:][sets]].tolist()
        return [
            each
            for each in found
            if self._starts[len(STORED)] < each < self._starts[-65]
            and any(
                self._events["first"][e] == self._events["first"][each] for e in self._inputs(each)
            )
        ]
