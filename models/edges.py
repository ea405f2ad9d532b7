"""The edges that coverage counts, each with the smallest fault that only it can show."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from gtefuzz.models.checks import Excess
from gtefuzz.models.commands import (
    LM,
    MVMVA_OPERANDS,
    SF,
    Command,
    format_word,
    reserved_bits,
)
from gtefuzz.models.observation import RangeReading, Reading, ShiftReading, sites

LZCR = "LZCR"


@dataclass(frozen=True, slots=True)
class Edge:
    group: str  # a command's name, or LZCR
    label: str


@dataclass(frozen=True, slots=True)
class ValueEdge(Edge):
    """Covered when a reading lies in `zone` and the fault would change a register."""

    site: int
    zone: int
    nudge: int = 0  # the fault adds this to the reading's result,
    flag: int = 0  # and gets this bit of FLAG wrong


@dataclass(frozen=True, slots=True)
class ModeEdge(Edge):
    """Covered when this MVMVA mode ran, and each mode one bit away would have given otherwise."""

    word: int


@dataclass(frozen=True, slots=True)
class ReservedBitEdge(Edge):
    """Covered when the bit was set and the command changed a register."""

    bit: int


@dataclass(frozen=True, slots=True)
class CountEdge(Edge):
    """Covered when LZCR was read as this count; negative for leading ones."""

    count: int


@cache
def all_edges() -> tuple[Edge, ...]:
    """Many cannot be reached. The edge corpus tells which can."""
    edges: list[Edge] = []
    for command in Command:
        for site, reading in enumerate(sites(command)):
            label = reading.label
            edges += [
                ValueEdge(command.name, f"{label}: {what}", site, zone, nudge, flag)
                for what, zone, nudge, flag in _faults(reading)
            ]
        edges += [
            ReservedBitEdge(command.name, f"reserved bit {bit}", bit)
            for bit in range(25)
            if reserved_bits(command) >> bit & 1
        ]
    edges += [ModeEdge("MVMVA", format_word(word), word) for word in modes(Command.MVMVA)]
    for count in range(1, 33):
        edges += [
            CountEdge(LZCR, f"{count} zeros", count),
            CountEdge(LZCR, f"{count} ones", -count),
        ]
    return tuple(edges)


def modes(number: int) -> list[int]:
    """Each word of a command that has no reserved bit."""
    operands = range(0, MVMVA_OPERANDS + 1, 1 << 13) if number == Command.MVMVA else [0]
    return [number | each | sf | lm for each in operands for sf in (0, SF) for lm in (0, LM)]


def _faults(reading: Reading) -> Iterator[tuple[str, int, int, int]]:
    if isinstance(reading, RangeReading):
        yield from _range_faults(reading, "low", -1, reading.check.low_flag)
        yield from _range_faults(reading, "high", 1, reading.check.high_flag)
    elif isinstance(reading, ShiftReading):
        for sign, base in (("positive", 0), ("negative", 3)):
            yield f"{sign}, on a rounding boundary", base + 1, -1, 0
            yield f"{sign}, just under a rounding boundary", base + 2, 1, 0
    else:
        for entry in range(reading.zones):
            yield f"entry {entry} too high", entry, 1, 0
            yield f"entry {entry} too low", entry, -1, 0


def _range_faults(
    reading: RangeReading, side: str, outward: int, flag: int
) -> Iterator[tuple[str, int, int, int]]:
    nudges = {
        Excess.CLAMPED: (-outward, outward, -outward),
        Excess.WRAPPED: (0, outward << 44, outward << 44),
        Excess.KEPT: (0, 0, 0),
    }[reading.check.excess]
    for distance, (place, nudge) in enumerate(
        zip(("at", "just past", "past"), nudges, strict=True)
    ):
        zone = 3 + outward * (distance + 1)
        if flag:
            yield f"flag {place} the {side} limit", zone, 0, flag
        if nudge:
            yield f"value {place} the {side} limit", zone, nudge, 0
