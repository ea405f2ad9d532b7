"""Edits to the decoder, which sends a command or a write to other code than its own."""

import re
from dataclasses import dataclass

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK, WRITE
from gtefuzz.models.commands import DEFINED, NUMBER_MASK, Command, parse_command
from gtefuzz.models.edits.edit import ACTIONS, Scope
from gtefuzz.models.lanes import Lanes
from gtefuzz.models.reference import Gte

NOTHING, CLEARS_FLAG = "not-implemented", "only-clears-flag"
RUNS_AS, FALLS_INTO, MASK = "runs-as", "falls-into", "opcode-mask"


@dataclass(frozen=True)
class Route:
    """Spelt `not-implemented@NCS,NCT`, `runs-as=NCS@NCT`, `falls-into=OFY@write-OFX` or
    `opcode-mask=0x1f`."""

    kind: str
    value: int = 0
    actions: frozenset[int] = frozenset()

    def __str__(self) -> str:
        if self.kind == MASK:
            return f"{MASK}={self.value:#x}"
        other = f"={self.other}" if self.kind in (RUNS_AS, FALLS_INTO) else ""
        return f"{self.kind}{other}@{','.join(Scope(self.actions).words())}"

    @property
    def is_of_writes(self) -> bool:
        return any(each & KIND_MASK == WRITE for each in self.actions)

    @property
    def other(self) -> str:
        return reg.NAMES[self.value] if self.is_of_writes else Command(self.value).name

    @property
    def commands(self) -> list[Command]:
        if self.kind == MASK:
            return [each for each in Command if each & self.value != each]
        return [each for each in Command if COMMAND | each in self.actions]

    @classmethod
    def parse(cls, text: str) -> "Route | None":
        if mask := re.fullmatch(rf"{MASK}=(0x[0-3]?[0-9a-fA-F])", text):
            return cls(MASK, int(mask[1], 16))
        pattern = rf"(?:({NOTHING}|{CLEARS_FLAG})|({RUNS_AS}|{FALLS_INTO})=(\w+))@(.+)"
        if not (found := re.fullmatch(pattern, text)):
            return None
        words = found[4].split(",")
        if found[3] and all(ACTIONS.get(each, 0) & KIND_MASK == WRITE for each in words):
            return cls(found[2], reg.parse_register(found[3]), Scope.parse(words).actions)
        actions = frozenset(COMMAND | parse_command(each) for each in words)
        return cls(found[1] or found[2], parse_command(found[3]) if found[3] else 0, actions)


class Routed(Gte):
    """What this decides is traced, as part of the action."""

    routes: tuple[Route, ...] = ()

    def write(self, register: int, value: Lanes) -> None:
        instead = route_of(self.routes, WRITE | register, RUNS_AS)
        super().write(instead.value if instead else register, value)
        if further := route_of(self.routes, WRITE | register, FALLS_INTO):
            super().write(further.value, value)

    def run(self, number: int) -> None:
        if not route_of(self.routes, COMMAND | number, CLEARS_FLAG):
            super().run(number)
        if further := route_of(self.routes, COMMAND | number, FALLS_INTO):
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


def route_of(routes: tuple[Route, ...], action: int, kind: str) -> Route | None:
    return next((r for r in routes if r.kind == kind and action in r.actions), None)


def destination_of(routes: tuple[Route, ...], number: int) -> int | None:
    """The command whose code runs. None changes nothing; an undefined one only clears FLAG."""
    if route_of(routes, COMMAND | number, NOTHING):
        return None
    if other := route_of(routes, COMMAND | number, RUNS_AS):
        number = other.value
    elif mask := next((each for each in routes if each.kind == MASK), None):
        number &= mask.value & NUMBER_MASK
    return None if route_of(routes, COMMAND | number, NOTHING) else number
