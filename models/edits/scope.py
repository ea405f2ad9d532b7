"""How far a mistake reaches: the words after the `@` of a cause."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from gtefuzz.models.cases import COMMAND, READ, WRITE, step_name
from gtefuzz.models.commands import OPTIONS, Command
from gtefuzz.models.graph.nodes import Node

COMMANDS, MVMVA = frozenset(COMMAND | each for each in Command), COMMAND | Command.MVMVA
TRANSFERS = tuple(kind | each for kind in (WRITE, READ) for each in range(64))
ACTIONS = {step_name(each): each for each in (*sorted(COMMANDS), *TRANSFERS)}
ONE_VERTEX = {ACTIONS[f"{e}T"]: ACTIONS[f"{e}S"] for e in ("RTP", "NC", "NCC", "NCD", "DPC")}
# Those of commands in the order of the data, and then the classes of registers.
STAGES = """
    decode transform z divide project depth-factor dropped-far-colour main light light-colour tint
    source-colour far-colour-distance depth-cue colour flags signed-16 unsigned-16 whole halves
    bytes
    """.split()  # noqa: SIM905

_PLACES: dict[str, tuple[str, object]] = {
    **{each: ("stages", each) for each in STAGES},
    **{f"{axis}{at + 1}": (f"{axis}s", at) for axis in ("row", "column") for at in range(3)},
    **{f"vertex{at}": ("vertices", at) for at in range(3)},
    **{name: ("actions", action) for name, action in ACTIONS.items()},
}
_ORDER = {place: at for at, place in enumerate(_PLACES.values())}
_WORDS = list(_PLACES)

Mode = tuple[tuple[str, int], ...]  # options of the command word, with their values


class Scope(NamedTuple):
    """What is left empty does not narrow it."""

    stages: frozenset[str] = frozenset()
    rows: frozenset[int] = frozenset()
    columns: frozenset[int] = frozenset()
    vertices: frozenset[int] = frozenset()
    actions: frozenset[int] = frozenset()
    mode: Mode = ()

    def holds(self, node: Node) -> bool:
        return (
            (not self.actions or node.action in self.actions)
            and (not self.stages or node.stage in self.stages)
            and (not self.rows or node.row in self.rows)
            and (not self.columns or node.column in self.columns)
            and (not self.vertices or node.vertex in self.vertices)
        )

    def inside(self, other: "Scope") -> "Scope | None":
        """What lies in both, if anything does."""
        pairs: list[tuple[Any, Any]] = list(zip(self[:-1], other[:-1], strict=True))
        if any(a and b and a.isdisjoint(b) for a, b in pairs):
            return None
        return Scope._make(
            [*(a & b if a and b else a | b for a, b in pairs), self.mode + other.mode]
        )

    def __str__(self) -> str:
        places = sorted(
            _ORDER[axis, at] for axis in self._fields[:-1] for at in getattr(self, axis)
        )
        words = [_WORDS[each] for each in places]
        last = len(words) - len(self.actions)
        words[last:last] = (f"{name}={value}" for name, value in self.mode)
        return ",".join(words).replace("vertex0,vertex1", "vertex0-1")

    @classmethod
    def parse(cls, text: str) -> "Scope":
        places, mode = defaultdict[str, frozenset[Any]](frozenset), dict[str, int]()
        for word in _words(text) if text else ():
            if option := re.fullmatch(rf"({'|'.join(OPTIONS)})=(\d)", word):
                name, value = option[1], int(option[2])
                if value >> OPTIONS[name][1]:
                    raise ValueError(f"{name} cannot be {value}")
                if mode.setdefault(name, value) != value:
                    raise ValueError(
                        f"a cause cannot be kept to both {name}={mode[name]} and {word}"
                    )
            elif word in _PLACES:
                places[_PLACES[word][0]] |= {_PLACES[word][1]}
            else:
                raise ValueError(f"{word!r} is not a scope, such as NCDS, write-H, tint or row1")
        return cls(mode=tuple(mode.items()), **places)


def _words(text: str) -> Iterable[str]:
    for word in text.replace("vertex0-1", "vertex0,vertex1").split(","):
        mnemonic = word.upper().replace("DPCL", "DCPL")
        yield mnemonic if mnemonic in Command.__members__ else word
