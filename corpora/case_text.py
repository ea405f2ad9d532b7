"""The `.gte` format."""

from collections.abc import Iterable, Iterator

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, PIECE_STEPS, READ, WHOLE, WRITE, Case, Step
from gtefuzz.models.commands import format_word, parse_word
from gtefuzz.models.ways import spell

Lines = Iterable[tuple[int, str]]
NOT_UTF8 = "this is not UTF-8 text; save it as UTF-8"
MOST_REPEATED = 1 << 24  # a few minutes of replay, and a few hundred megabytes where it is held
_TRANSFERS = {"write": WRITE, "read": READ}


class LineError(Exception):
    def __init__(self, line: int, problem: object) -> None:
        super().__init__(f"{line}: {problem}")


def parse_cases(lines: Lines) -> Iterator[Case]:
    steps: list[Step] = []
    numbers: list[int] = []
    name: str | None = None
    continues, repeated = False, 0
    for number, line in lines:
        words = line.partition("#")[0].split()
        if not words:
            continue
        if words[0].lower() == "case":
            if steps or name is not None:
                yield Case(tuple(steps), name or "", continues, numbers)
            steps, numbers, continues, name = [], [], False, " ".join(words[1:])
            continue
        try:
            step, times = _repeat(words) if words[0].lower() == "repeat" else (parse_step(words), 1)
            if (repeated := repeated + times - 1) >= MOST_REPEATED:
                raise ValueError(f"a file may repeat steps at most {MOST_REPEATED:,} times")
        except ValueError as problem:
            raise LineError(number, problem) from None
        while times:
            if len(steps) == PIECE_STEPS:
                yield Case(tuple(steps), name or "", continues, numbers)
                steps, numbers, continues = [], [], True
            room = min(times, PIECE_STEPS - len(steps))
            steps += [step] * room
            numbers += [number] * room
            times -= room
    if steps or name is not None:
        yield Case(tuple(steps), name or "", continues, numbers)


def _repeat(words: list[str]) -> tuple[Step, int]:
    if len(words) < 4 or not words[1].isdecimal() or not int(words[1]):
        raise ValueError("repeat takes a count and a step, as in: repeat 1000 command sqr")
    return parse_step(words[2:]), int(words[1])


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
            lines.append(" ".join(["case", *case.name.replace("#", " ").split()]))
        lines.extend(map(format_step, case.steps))
    return "".join(f"{line}\n" for line in lines)
