"""Which edges a batch covers: a case sat exactly there, and a fault there would have shown.

Only a case's last step counts, since a later command hides what an earlier one did.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, NOTHING
from gtefuzz.models.checks import Check
from gtefuzz.models.commands import NUMBER_MASK, Command, mode_bits
from gtefuzz.models.edges import CountEdge, Edge, ModeEdge, ReservedBitEdge, ValueEdge, all_edges
from gtefuzz.models.execution import Columns, load, read_all, run_batch
from gtefuzz.models.lanes import Lanes, Mask, Rows, Words, anywhere, only_if
from gtefuzz.models.observation import Observer, Reading, observe, sites

ALL_REGISTERS = np.ones(64, bool)


@dataclass(frozen=True)
class ValueEdges:
    """One command's value edges in arrays. A `place` numbers the zones of all its sites."""

    first_place: Rows
    index: Rows
    site: Rows
    zone: Rows
    nudge: Rows
    flag: Rows

    @property
    def place(self) -> Rows:
        return self.first_place[self.site] + self.zone

    def places(self, readings: list[Reading]) -> Rows:
        """A row a site, a column a case."""
        zones = np.array([reading.zone() for reading in readings])
        places: Rows = zones + self.first_place[:-1, np.newaxis]
        return places


@cache
def _edges_by_group() -> dict[tuple[str, type], list[tuple[int, Edge]]]:
    groups: dict[tuple[str, type], list[tuple[int, Edge]]] = {}
    for index, edge in enumerate(all_edges()):
        groups.setdefault((edge.group, type(edge)), []).append((index, edge))
    return groups


def _edges_of(group: str, kind: type[Lanes]) -> list[tuple[int, Lanes]]:
    return _edges_by_group().get((group, kind), [])


@cache
def value_edges(command: Command) -> ValueEdges:
    edges = _edges_of(command.name, ValueEdge)
    columns = np.array([(i, edge.site, edge.zone, edge.nudge, edge.flag) for i, edge in edges]).T
    return ValueEdges(np.cumsum([0, *(site.zones for site in sites(command))]), *columns)


def touched(command: Command, state: Words, words: Words) -> Rows:
    """The edges that some case sits on, seen or not. Far cheaper than `witnesses`."""
    edges = value_edges(command)
    places = edges.places(observe(command, state, words))
    return edges.index[
        np.bincount(places.ravel(), minlength=edges.first_place[-1])[edges.place] > 0
    ]


def witnesses(
    batch: Batch, wanted: Mask, compared: Mask = ALL_REGISTERS, tries: int = 16
) -> dict[int, int]:
    """For each wanted edge that the batch covers, a case that does. Early cases are preferred."""
    found: dict[int, int] = {}
    if not len(batch) or not wanted.any():
        return found
    batch = batch.padded(max(1, batch.depth))
    last, columns = np.maximum(batch.lengths() - 1, 0), np.arange(len(batch))
    ops, words = batch.ops[last, columns], batch.values[last, columns]
    earlier_ops = batch.ops.copy()
    earlier_ops[last[ops == COMMAND], columns[ops == COMMAND]] = NOTHING
    before = run_batch(Batch(batch.state, earlier_ops, batch.values)).registers
    if compared[reg.LZCR]:
        found |= _count_witnesses(before, wanted)
    for command in Command:
        cases = np.flatnonzero((ops == COMMAND) & (words & NUMBER_MASK == command))
        if len(cases):
            meter = _Meter(command, before[:, cases], words[cases], wanted, compared, tries)
            found |= {edge: int(cases[case]) for edge, case in meter.witnesses()}
    return found


def every_witness(command: Command, cases: Batch) -> dict[int, Rows]:
    """For each edge that some of these cases of one command cover, all that do."""
    before, wanted = run_batch(cases.prefix(0)).registers, np.ones(len(all_edges()), bool)
    meter = _Meter(command, before, cases.values[0], wanted, ALL_REGISTERS, 4 * len(cases), False)
    found = defaultdict[int, list[int]](list)
    for edge, case in meter.witnesses():
        found[edge].append(case)
    return {edge: np.array(each) for edge, each in found.items()}


def _count_witnesses(registers: Words, wanted: Mask) -> dict[int, int]:
    counts = registers[reg.LZCR].astype(int) * np.where(registers[reg.LZCS] >> 31, -1, 1)
    first = dict(
        zip(*(each.tolist() for each in np.unique(counts, return_index=True)), strict=True)
    )
    edges = _edges_of("LZCR", CountEdge)
    return {i: first[edge.count] for i, edge in edges if wanted[i] and edge.count in first}


@dataclass
class _Meter:
    command: Command
    state: Words
    words: Words
    wanted: Mask
    compared: Mask
    tries: int
    one_will_do: bool = True

    def witnesses(self) -> Iterator[tuple[int, int]]:
        self._after = self._run(np.arange(len(self.words)), 0)
        yield from self._value_witnesses()
        changed = anywhere((self._after != self.state)[self.compared])
        for index, edge in _edges_of(self.command.name, ReservedBitEdge):
            if self.wanted[index]:
                cases = np.flatnonzero(changed & (self.words >> edge.bit & 1 == 1))
                yield from ((index, case) for case in cases[: 1 if self.one_will_do else None])
        yield from self._mode_witnesses()

    def _run(self, cases: Rows, flip: int) -> Words:
        return run_batch(
            Batch.of_commands(self.state[:, cases], self.words[cases] ^ np.uint32(flip))
        ).registers

    def _differs(self, cases: Rows, registers: Words) -> Mask:
        differs: Mask = anywhere((registers != self._after[:, cases])[self.compared])
        return differs

    def _mode_witnesses(self) -> Iterator[tuple[int, int]]:
        edges = {e.word: i for i, e in _edges_of(self.command.name, ModeEdge) if self.wanted[i]}
        modes = self.words & (mode_bits(self.command) | NUMBER_MASK)
        cases = np.flatnonzero(np.isin(modes, list(edges)))
        for bit in range(25):
            if len(cases) and mode_bits(self.command) >> bit & 1:
                cases = cases[self._differs(cases, self._run(cases, 1 << bit))]
        for case in cases[::-1]:
            yield edges[int(modes[case])], case

    def _value_witnesses(self) -> Iterator[tuple[int, int]]:
        edges = value_edges(self.command)
        chosen = np.flatnonzero(self.wanted[edges.index])
        if not len(chosen):
            return
        places = edges.places(observe(self.command, self.state, self.words))
        sought = np.zeros(edges.first_place[-1], bool)
        sought[edges.place[chosen]] = True
        hit = sought[places]
        hit_places, hit_cases = places[hit], np.nonzero(hit)[1]
        order = np.argsort(hit_places.astype(np.uint16), kind="stable")
        hit_places, hit_cases = hit_places[order], hit_cases[order]
        starts, ends = (np.searchsorted(hit_places, edges.place[chosen], side) for side in _SIDES)
        # A fault is often hidden, so try ever more cases for the edges that are still unseen.
        counts = np.ones(len(chosen), int)
        while (left := starts < ends).any() and counts.max() <= self.tries:
            chosen, starts, ends = chosen[left], starts[left], ends[left]
            counts = np.minimum(counts[left], ends - starts)
            trial = np.repeat(np.arange(len(chosen)), counts)
            rank = np.arange(len(trial)) - np.repeat(np.cumsum(counts) - counts, counts)
            cases = hit_cases[starts[trial] + rank]
            shown = self._fault_shows(edges, chosen[trial], cases)
            pairs = zip(
                edges.index[chosen[trial[shown]]].tolist(), cases[shown].tolist(), strict=True
            )
            yield from reversed(list(pairs))
            starts = starts + counts
            if self.one_will_do:
                starts[trial[shown]] = ends[trial[shown]]
            counts = counts * 4

    def _fault_shows(self, edges: ValueEdges, faults: Rows, cases: Rows) -> Mask:
        shown = []
        for start in range(0, len(cases), _TRIALS_AT_ONCE):
            part, own = (each[start : start + _TRIALS_AT_ONCE] for each in (cases, faults))
            gte = _Faulty(Columns(load(self.state[:, part])))
            gte.site, gte.nudge, gte.wrong_flag = edges.site[own], edges.nudge[own], edges.flag[own]
            gte.execute(self.command, self.words[part].astype(int))
            registers = np.empty((64, len(part)), np.uint32)
            read_all(gte, registers)
            shown.append(self._differs(part, registers))
        return np.concatenate(shown)


_SIDES: tuple[Lanes, ...] = ("left", "right")
_TRIALS_AT_ONCE = 8192  # bounds the memory, since each trial copies all registers


class _Faulty(Observer):
    """Each case has one fault of its own."""

    site: NDArray[np.intp]
    nudge: NDArray[np.intp]
    wrong_flag: NDArray[np.intp]
    _site_now = -1
    _flag: Lanes = 0

    def observe(self, reading: Reading) -> Lanes:
        self._site_now += 1
        self._here = self.site == self._site_now
        return reading.result + only_if(self._here, self.nudge)

    def check(self, check: Check, value: Lanes, low: Lanes = None) -> Lanes:
        result = super().check(check, value, low)
        self._flag = self._flag | (self.collect_flags() ^ only_if(self._here, self.wrong_flag))
        return result

    def kept_flags(self) -> Lanes:
        return self._flag
