"""Edits to the decoder, which sends a command to other code than its own, or to none."""

import re
from dataclasses import dataclass

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.commands import DEFINED, NUMBER_MASK, Command, parse_command
from gtefuzz.models.lanes import Lanes
from gtefuzz.models.reference import Gte

NOTHING, CLEARS_FLAG = "not-implemented", "only-clears-flag"
RUNS_AS, FALLS_INTO, MASK = "runs-as", "falls-into", "opcode-mask"


@dataclass(frozen=True)
class Route:
    """Spelt `not-implemented@NCS,NCT`, `runs-as=NCS@NCT` or `opcode-mask=0x1f`."""

    kind: str
    value: int = 0
    actions: frozenset[int] = frozenset()

    def __str__(self) -> str:
        if self.kind == MASK:
            return f"{MASK}={self.value:#x}"
        other = f"={Command(self.value).name}" if self.kind in (RUNS_AS, FALLS_INTO) else ""
        return f"{self.kind}{other}@{','.join(each.name for each in self.commands)}"

    @property
    def commands(self) -> list[Command]:
        if self.kind == MASK:
            return [each for each in Command if each & self.value != each]
        return [each for each in Command if COMMAND | each in self.actions]

    @classmethod
    def parse(cls, text: str) -> "Route | None":
        if mask := re.fullmatch(rf"{MASK}=(0x[0-3]?[0-9a-f])", text):
            return cls(MASK, int(mask[1], 16))
        pattern = rf"(?:({NOTHING}|{CLEARS_FLAG})|({RUNS_AS}|{FALLS_INTO})=(\w+))@(.+)"
        if not (found := re.fullmatch(pattern, text)):
            return None
        actions = frozenset(COMMAND | parse_command(each) for each in found[4].split(","))
        return cls(found[1] or found[2], parse_command(found[3]) if found[3] else 0, actions)


class Routed(Gte):
    """What this decides is traced, as part of the command."""

    routes: tuple[Route, ...] = ()

    def run(self, number: int) -> None:
        if not route_of(self.routes, number, CLEARS_FLAG):
            super().run(number)
        if further := route_of(self.routes, number, FALLS_INTO):
            self.stage, self.vertex = "", None
            super().run(further.value)


class Redirected(Gte):
    """A command that runs as another has that one's edits too."""

    routes: tuple[Route, ...] = ()

    def execute(self, number: int, word: Lanes) -> None:
        destination = destination_of(self.routes, number)
        if destination is not None:
            super().execute(destination, word)
        if number in DEFINED and destination is not None and destination not in DEFINED:
            self.r[reg.FLAG] = self.kept_flags()


def route_of(routes: tuple[Route, ...], number: int, kind: str) -> Route | None:
    return next((r for r in routes if r.kind == kind and COMMAND | number in r.actions), None)


def destination_of(routes: tuple[Route, ...], number: int) -> int | None:
    """The command whose code runs. None changes nothing; an undefined one only clears FLAG."""
    if route_of(routes, number, NOTHING):
        return None
    if other := route_of(routes, number, RUNS_AS):
        number = other.value
    elif mask := next((each for each in routes if each.kind == MASK), None):
        number &= mask.value & NUMBER_MASK
    return None if route_of(routes, number, NOTHING) else number
