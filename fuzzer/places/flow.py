"""Follow a wrong output back through the target's loads and stores, to where it went wrong."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gtefuzz.adapters.source.tracing import COMPARISON, LOAD, STEP, STORE
from gtefuzz.fuzzer.places.moments import Label, Moments
from gtefuzz.models.lanes import Lanes
from gtefuzz.models.registers import FLAG, STORED

Marks = dict[str, NDArray[np.float64]]  # for each kind of clue, how strongly each moment has it

_CASES = 8  # that are followed
_LONGEST_STATEMENT = 8  # in lines
_EVENT_BITS = 19  # enough to count those of a log
_FADING, _FAINT = 0.7, 0.05  # blame fades with each step back, and is a guess after eight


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
        for store in _Flow(moments, case, marks).stores_that_set(flag_bits):
            marks["flag"][moments.of_events[case][store]] = 1
    return marks


def _word(address: Lanes) -> Lanes:
    """Which eight bytes it lies in, with room below for the number of an event."""
    return (address >> 3 & (1 << 40) - 1) << _EVENT_BITS


class _Flow:
    """In the log of one case."""

    def __init__(self, moments: Moments, case: int, marks: Marks) -> None:
        self._moments, self._marks = moments, marks
        self._events, self._of = moments.logs[case].events, moments.of_events[case]
        self._kinds = self._events["kind"].tolist()
        self._starts = [*np.flatnonzero(self._events["kind"] == STEP).tolist(), len(self._of)]
        self._stores = np.flatnonzero(self._events["kind"] == STORE)
        self._stored = self._events[self._stores]
        self._by_word = np.sort(_word(self._stored["first"].astype(np.int64)) | self._stores)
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
        word = _word(address)
        near = self._by_word[slice(*np.searchsorted(self._by_word, [word, word | load]))]
        latest: dict[int, int] = {}  # by address
        for store in (near[:-9:-1] & (1 << _EVENT_BITS) - 1).tolist():
            at, held, _, width, _ = self._events[store].item()
            if at < address + size and address < at + width:
                is_stale = width == size and held != value
                latest.setdefault(at, -1 if is_stale else store)
        if found := [each for each in latest.values() if each >= 0]:
            return min(found, key=lambda each: self._label(each) != Label.WRONG)
        moment, values, present = self._of[load], self._moments.values, self._moments.present
        alike = self._stores[(self._stored["second"] == value) & (self._stores < load)]
        for store in alike[:-9:-1].tolist() if self._moments.varies[moment] else ():
            other = self._of[store]
            if (values[moment] == values[other])[present[moment] & present[other]].all():
                return int(store)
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
        found = self._stores[order[1:][sets]]
        return [
            each
            for each in found[
                (self._starts[len(STORED)] < found) & (found < self._starts[-65])
            ].tolist()
            if any(
                self._events["first"][e] == self._events["first"][each] for e in self._inputs(each)
            )
        ]
