"""The `.gte` format."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, READ, WHOLE, WRITE, Case, Step
from gtefuzz.models.commands import format_word, parse_word
from gtefuzz.models.stretches import Stretch
from gtefuzz.models.ways import spell

Lines = Iterable[tuple[int, str]]
NOT_UTF8 = "this is not UTF-8 text; save it as UTF-8"
MAX_LINE_LENGTH = 4096  # far above any step, so that a file with no line ends is not held whole
MOST_REPEATED = 1 << 24  # so that a few lines cannot stand for hours of replay
_TRANSFERS = {"write": WRITE, "read": READ}


class LineError(Exception):
    def __init__(self, line: int, problem: object) -> None:
        super().__init__(f"{line}: {problem}")


class Repeat(NamedTuple):
    step: Step | None  # None for the end of a frame
    times: int


@lru_cache(maxsize=4096)
def parse_line(line: bytes) -> Step | Repeat | str | None:
    """A `case` line gives its name, and one with no words None. Raises ValueError."""
    text = line.decode()
    if "\0" in text:
        raise ValueError(NOT_UTF8)
    if len(text) > MAX_LINE_LENGTH:
        raise ValueError(f"the line is longer than {MAX_LINE_LENGTH} characters")
    words = text.partition("#")[0].split()
    match [each.lower() for each in words]:
        case []:
            return None
        case ["case", *_]:
            return " ".join(words[1:])
        case ["frame"]:
            return Repeat(None, 1)
        case ["repeat", times, "frame"] if times.isdecimal() and int(times):
            return Repeat(None, int(times))
        case ["repeat", times, _, _, *_] if times.isdecimal() and int(times):
            return Repeat(parse_step(words[2:]), int(times))
        case ["repeat", *_]:
            raise ValueError("repeat takes a count and a step, as in: repeat 1000 command sqr")
        case ["frame", *_]:
            raise ValueError("frame stands alone, at the end of each frame")
    return parse_step(words)


def parse_step(words: list[str]) -> Step:
    if len(words) > 3 and "via" in (lowered := [each.lower() for each in words[:-1]])[2:]:
        at = lowered.index("via", 2)
        return parse_step(words[:at]).through(" ".join(words[at + 1 :]))
    if len(words) > 3 and words[-2].lower() == "mask":
        if "mask" in map(str.lower, words[:-2]):
            raise ValueError("mask is given twice")
        return parse_step(words[:-2]).masked(_parse_value(words[-1]))
    verb = words[0].lower()
    if verb == "command":
        return Step(COMMAND, parse_word(" ".join(words[1:])))
    if verb not in _TRANSFERS:
        raise ValueError(f"expected case, write, command or read, not {words[0][:40]!r}")
    if len(words) != 3:
        raise ValueError(f"{verb} takes a register and a value, as in: {verb} TRZ 0x00007f20")
    return Step(_TRANSFERS[verb] | reg.parse_register(words[1]), _parse_value(words[2]))


def _parse_value(text: str) -> int:
    try:
        value = int(text, 0)
    except ValueError:
        raise ValueError(
            f"{text[:40]!r} is not a value: write hexadecimal with 0x, or decimal with no leading 0"
        ) from None
    if not -(1 << 31) <= value < 1 << 32:
        raise ValueError(f"{text[:40]} does not fit in 32 bits")
    return value & 0xFFFFFFFF


@lru_cache(maxsize=4096)  # a trace repeats its commands
def format_step(step: Step) -> str:
    if step.via:
        return f"{format_step(Step(step.op ^ step.via, step.value))} via {spell(step.op)}"
    if step.kind == COMMAND:
        return f"command {format_word(step.value)}"
    verb = "write" if step.kind == WRITE else "read"
    mask = f" mask {step.mask:#010x}" if step.mask != WHOLE else ""
    return f"{verb} {reg.NAMES[step.register]} {step.value:#010x}{mask}"


def format_cases(cases: Iterable[Case], comment: str = "") -> str:
    lines = [f"# {line}".rstrip() for line in comment.splitlines()]
    for position, case in enumerate(cases):
        if not case.continues and (position or case.name or not case.steps):
            lines.append(_case_line(case.name))
        lines.extend(map(format_step, case.steps))
    return "".join(f"{line}\n" for line in lines)


def format_stretches(stretches: Iterable[Stretch]) -> Iterator[str]:
    frame = 0
    for position, stretch in enumerate(stretches):
        if not stretch.continues and (position or stretch.name or not len(stretch)):
            yield f"{_case_line(stretch.name)}\n"
        lines = []
        for step, own in zip(stretch.steps(), stretch.frames.tolist(), strict=True):
            if own > frame:
                lines.append("frame\n" if own == frame + 1 else f"repeat {own - frame} frame\n")
                frame = own
            lines.append(f"{format_step(step)}\n")
        yield "".join(lines)


def _case_line(name: str) -> str:
    return " ".join(["case", *name.replace("#", " ").split()])
