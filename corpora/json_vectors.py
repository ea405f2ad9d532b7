"""Read back the JSON vectors that `gtefuzz export` writes."""

from collections.abc import Iterator
from typing import IO, Annotated, Any, TypeVar

import msgspec

from gtefuzz.corpora.case_text import LineError
from gtefuzz.models.cases import PIECE_STEPS, Case, Step, command, read, write
from gtefuzz.models.commands import WORD_MASK
from gtefuzz.models.registers import parse_register

MAX_VALUE_LENGTH = 1 << 20  # a value is held whole, and a small gzip may unpack to a vast one
MAX_STEPS_HELD = 1_000_000  # while the state that they start from is still to come
Word = Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]
Value = TypeVar("Value")
_Event = tuple[str, Any]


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


class _Source:
    """ijson tells no position and limits no value, so it gets its text from here, by the line."""

    def __init__(self, text: IO[str]) -> None:
        self._text, self._has_ended_line = text, False
        self.line, self.held = 1, 0

    def read(self, size: int) -> bytes:
        if self.held > MAX_VALUE_LENGTH:
            raise ValueError(f"a value is longer than {MAX_VALUE_LENGTH:,} characters")
        if part := self._text.readline(size):
            self.line += self._has_ended_line
            self._has_ended_line = part.endswith("\n")
            self.held += len(part)
        return part.encode()


class _Events:
    """Takes arrays and objects a member at a time, or whole."""

    def __init__(self, source: _Source, events: Iterator[_Event]) -> None:
        self._source, self._events = source, events

    def __iter__(self) -> Iterator[_Event]:
        """The start of each member, up to the end of the array or object that is open."""
        for event in self._events:
            if event[0] in ("end_array", "end_map"):
                return
            self._source.held = 0
            yield event

    def next(self) -> _Event:
        return next(self._events)

    def value(self, start: _Event, kind: type[Value], what: str) -> Value:
        try:
            return msgspec.convert(self._whole(*start), kind)
        except ValueError as problem:
            raise ValueError(f"{what}: {problem}") from None

    def _whole(self, event: str, value: object) -> object:
        if event == "start_map":
            keys = iter(self._events.__next__, ("end_map", None))
            return {key: self._whole(*next(self._events)) for _, key in keys}
        if event == "start_array":
            return [self._whole(*each) for each in iter(self._events.__next__, ("end_array", None))]
        return value


def parse_vectors(text: IO[str]) -> Iterator[Case]:
    """The text starts a list. One test may be a whole trace, so even its steps are streamed."""
    import ijson

    source = _Source(text)
    # Without use_float, a number of thousands of digits is a SystemError in ijson.
    events = _Events(source, ijson.basic_parse(source, use_float=True))
    try:
        events.next()
        for event, _ in events:
            if event != "start_map":
                raise ValueError("a test must be an object")
            yield from _pieces(events)
        list(events)  # so that ijson sees any text after the list
    except ijson.JSONError as problem:
        # Its lines are the reason, the text round the place, and an arrow.
        words = problem.args[0]
        words = words.decode(errors="replace") if isinstance(words, bytes) else words
        reason, near, *_ = map(str.strip, f"{words}\n".split("\n"))
        where = f", near {near!r}" if near else ""
        raise LineError(source.line, f"not valid JSON: {reason.rstrip('.')}{where}") from None
    except ValueError as problem:
        raise LineError(source.line, problem) from None


def _pieces(events: _Events) -> Iterator[Case]:
    missing = ["name", "initial", "steps", "final"]
    steps: list[Step] = []
    reads: list[Step] = []
    name, continues = "", False
    for _, key in events:
        start = events.next()
        match key:
            case "name":
                name = events.value(start, str, key)
            case "initial":
                state = events.value(start, dict[str, Word], key)
                steps[:0] = sorted(write(parse_register(n), v) for n, v in state.items() if v)
            case "final":
                state = events.value(start, dict[str, Word], key)
                reads = [read(parse_register(n), v) for n, v in state.items()]
            case "steps":
                if start[0] != "start_array":
                    raise ValueError("steps must be a list")
                for number, step in enumerate(events, 1):
                    steps.append(events.value(step, _JsonStep, f"step {number}").step())
                    if "name" in missing or "initial" in missing:
                        if number > MAX_STEPS_HELD:
                            raise ValueError("in a test this long, put name and initial first")
                    elif len(steps) > PIECE_STEPS:
                        yield Case(tuple(steps[:PIECE_STEPS]), name, continues)
                        steps, continues = steps[PIECE_STEPS:], True
            case _:
                events.value(start, object, repr(key[:40]))
                continue
        if key not in missing:
            raise ValueError(f"this test has {key} twice")
        missing.remove(key)
    if missing:
        raise ValueError(f"this test has no {missing[0]}")
    yield Case((*steps, *reads), name, continues)
