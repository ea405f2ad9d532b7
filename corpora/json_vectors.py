"""Read back the JSON vectors that `gtefuzz export` writes."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import IO, Annotated, TypeVar

import msgspec

from gtefuzz.corpora.case_text import LineError
from gtefuzz.models.cases import PIECE_STEPS, Case, Step, command, read, write
from gtefuzz.models.commands import WORD_MASK
from gtefuzz.models.registers import parse_register

MAX_VALUE_LENGTH = 1 << 20
MAX_STEPS_HELD = 1_000_000  # while the state that they start from is still to come
Word = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]
Value = TypeVar("Value")
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_DECODER = json.JSONDecoder()


class _JsonStep(msgspec.Struct):
    write: str | None = None
    read: str | None = None
    command: Annotated[int, msgspec.Meta(ge=0, le=WORD_MASK)] | None = None
    value: Word | None = None
    mask: Word | None = None
    via: str | None = None

    def step(self) -> Step:
        step = self._plain() if self.mask is None else self._plain().masked(self.mask)
        return step.through(self.via) if self.via else step

    def _plain(self) -> Step:
        match self.write, self.read, self.command, self.value:
            case str(name), None, None, int(value):
                return write(parse_register(name), value)
            case None, str(name), None, int(value):
                return read(parse_register(name), value)
            case None, None, int(word), None:
                return command(word)
        raise ValueError("a step is a write or a read with a value, or a command")


class _Scanner:
    """Walks the arrays and objects of a JSON text, and holds only a window of it."""

    def __init__(self, text: IO[str]) -> None:
        self._text, self._window, self._at, self._lines_before = text, "", 0, 0

    @property
    def line(self) -> int:
        return self._lines_before + self._window.count("\n", 0, self._at) + 1

    def peek(self) -> str:
        """The next character that is not a space, with room after it for a whole value."""
        while True:
            found = _NOT_SPACE.search(self._window, self._at)
            self._at = found.start() if found else len(self._window)
            enough = len(self._window) - self._at > MAX_VALUE_LENGTH
            if enough or not (more := self._text.read(MAX_VALUE_LENGTH)):
                return self._window[self._at : self._at + 1]
            self._lines_before = self.line - 1
            self._window, self._at = self._window[self._at :] + more, 0

    def take(self, choices: str) -> str:
        if not (found := self.peek()) or found not in choices:
            instead = repr(found) if found else "the end of the file"
            raise ValueError(f"expected {' or '.join(map(repr, choices))}, not {instead}")
        self._at += 1
        return found

    def members(self, opening: str, closing: str) -> Iterator[int]:
        """Stops before each member of an array or object, for the caller to take it."""
        self.take(opening)
        if self.peek() == closing:
            self.take(closing)
            return
        for number in count(1):
            yield number
            if self.take("," + closing) == closing:
                return

    def value(self, kind: type[Value], what: str) -> Value:
        self.peek()
        try:
            # Only json can tell where a value ends, and only msgspec checks its type.
            _, end = _DECODER.raw_decode(self._window, self._at)
            value = msgspec.json.decode(self._window[self._at : end], type=kind)
        except json.JSONDecodeError:
            limit = f"{MAX_VALUE_LENGTH:,} characters"
            raise ValueError(f"{what} is not valid JSON, or is longer than {limit}") from None
        except ValueError as problem:
            raise ValueError(f"{what}: {problem}") from None
        self._at = end
        return value


def parse_vectors(text: IO[str]) -> Iterator[Case]:
    """One test may be a whole trace, so even its steps are streamed."""
    scanner = _Scanner(text)
    try:
        for _ in scanner.members("[", "]"):
            yield from _pieces(scanner)
        if scanner.peek():
            raise ValueError("there is more text after the list of tests")
    except ValueError as problem:
        raise LineError(scanner.line, problem) from None


def _pieces(scanner: _Scanner) -> Iterator[Case]:
    missing = ["name", "initial", "steps", "final"]
    steps: list[Step] = []
    reads: list[Step] = []
    name, continues = "", False
    for _ in scanner.members("{", "}"):
        key = scanner.value(str, "a key")
        scanner.take(":")
        match key:
            case "name":
                name = scanner.value(str, key)
            case "initial":
                state = scanner.value(dict[str, Word], key)
                steps[:0] = sorted(write(parse_register(n), v) for n, v in state.items() if v)
            case "final":
                state = scanner.value(dict[str, Word], key)
                reads = [read(parse_register(n), v) for n, v in state.items()]
            case "steps":
                for number in scanner.members("[", "]"):
                    steps.append(scanner.value(_JsonStep, f"step {number}").step())
                    if "name" in missing or "initial" in missing:
                        if number > MAX_STEPS_HELD:
                            raise ValueError("in a test this long, put name and initial first")
                    elif len(steps) > PIECE_STEPS:
                        yield Case(tuple(steps[:PIECE_STEPS]), name, continues)
                        steps, continues = steps[PIECE_STEPS:], True
            case _:
                scanner.value(object, repr(key[:40]))
                continue
        if key not in missing:
            raise ValueError(f"this test has {key} twice")
        missing.remove(key)
    if missing:
        raise ValueError(f"this test has no {missing[0]}")
    for piece in Case((*steps, *reads), name).pieces():
        yield replace(piece, continues=continues or piece.continues)
