"""Read back the JSON vectors that `gtefuzz export` writes."""

from collections.abc import Iterator
from typing import Annotated

import msgspec

from gtefuzz.models.cases import Case, Step, command, read, write
from gtefuzz.models.commands import WORD_MASK
from gtefuzz.models.registers import parse_register

Word = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]


class _JsonStep(msgspec.Struct):
    write: str | None = None
    read: str | None = None
    command: Annotated[int, msgspec.Meta(ge=0, le=WORD_MASK)] | None = None
    value: Word | None = None
    via: str | None = None

    def step(self) -> Step:
        return self._plain().through(self.via) if self.via else self._plain()

    def _plain(self) -> Step:
        match self.write, self.read, self.command, self.value:
            case str(name), None, None, int(value):
                return write(parse_register(name), value)
            case None, str(name), None, int(value):
                return read(parse_register(name), value)
            case None, None, int(word), None:
                return command(word)
        raise ValueError("a step is a write or a read with a value, or a command")


class _JsonTest(msgspec.Struct):
    name: str
    initial: dict[str, Word]
    steps: list[_JsonStep]
    final: dict[str, Word]


def parse_vectors(text: str) -> Iterator[Case]:
    """Raises ValueError for a bad file."""
    for test in msgspec.json.decode(text, type=list[_JsonTest]):
        loads = sorted(write(parse_register(name), v) for name, v in test.initial.items() if v)
        reads = (read(parse_register(name), value) for name, value in test.final.items())
        yield from Case((*loads, *(each.step() for each in test.steps), *reads), test.name).pieces()
