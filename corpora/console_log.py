"""The log that ps1-tests' gte-fuzz prints on a console: 64 writes, a command, 64 reads."""

import re
from collections.abc import Iterator

from gtefuzz.corpora.case_text import NOT_UTF8, LineError, Lines
from gtefuzz.models.cases import COMMAND, READ, WRITE, Case, Step
from gtefuzz.models.commands import (
    DEFINED,
    LM,
    MVMVA_OPERANDS,
    NUMBER_MASK,
    SF,
    WORD_MASK,
    Command,
    option,
)

_REGISTER = re.compile(r"([<>])\s*r\[\s*(\d+)\s*\]\s*=\s*(.*?)\s*$", re.IGNORECASE)
_COMMAND = re.compile(r"\bGTE\s+0x([0-9a-f]{2})\s+\S+\s+\((sf.*)\)", re.IGNORECASE)
_SECTION = re.compile(r"-{4}\s+GTE\s+0x([0-9a-f]{2})\b", re.IGNORECASE)
_TEST = re.compile(r"\btest\s+(\d+)\s*$", re.IGNORECASE)
_OPTIONS = re.compile(
    r"sf=([01]),lm=([01]),tx=([0-3]),vx=([0-3]),mx=([0-3])(?:,reserved=0x([0-9a-f]{7}))?",
    re.IGNORECASE,
)
# ECMA-48 sequences, and the shift-in with which some terminals end a colour.
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[ -/]*[0-~])|\x0f")
OPTION_SHIFTS = (19, 10, 13, 15, 17)  # in the word, of sf, lm, tx, vx and mx: the log's order
LOGGED_BITS = NUMBER_MASK | SF | LM | MVMVA_OPERANDS


def is_log_line(line: str) -> bool:
    line = plain(line)
    return bool(_REGISTER.search(line) or _SECTION.search(line))


def plain(line: str) -> str:
    return _ESCAPE.sub("", line).replace("\0", " ")


def parse_log(lines: Lines) -> Iterator[Case]:
    """Lines of any other shape are the emulator's own, and are passed over."""
    steps: list[Step] = []
    numbers: list[int] = []
    name, needs_command, transfers = "", True, 0
    for number, raw in lines:
        line = plain(raw)
        if match := _REGISTER.search(line):
            if transfers == 64 == len(steps) and needs_command:
                raise LineError(number, "this test's command line is missing or damaged")
            steps.append(_transfer(number, match, transfers))
            transfers += 1
        elif match := _COMMAND.search(line):
            if len(steps) != 64:
                raise LineError(number, "a command belongs between a test's writes and its reads")
            steps.append(_command(number, match))
        else:
            if match := _SECTION.search(line):
                needs_command = int(match[1], 16) <= NUMBER_MASK
            elif match := _TEST.search(line):
                name = f"Test {match[1]}"
            elif "\0" in raw and is_log_line(raw.replace("\0", "")):
                # Tests that were appended in UTF-16 would pass for the emulator's own lines.
                raise LineError(number, NOT_UTF8)
            continue
        numbers.append(number)
        if transfers == 128:
            yield Case(tuple(steps), name, lines=numbers)
            steps, numbers, name, transfers = [], [], "", 0
    if steps:
        raise LineError(numbers[-1], "the log ends in the middle of a test")


def _transfer(number: int, match: re.Match[str], position: int) -> Step:
    arrow, kind = (">", WRITE) if position < 64 else ("<", READ)
    if (match[1], int(match[2])) != (arrow, position % 64):
        raise LineError(
            number, f"expected {arrow} r[{position % 64}], not {match[1]} r[{match[2]}]"
        )
    if not re.fullmatch(r"0x[0-9a-f]{8}", match[3].lower()):
        raise LineError(number, f"expected 0x and eight hexadecimal digits, not {match[3][:40]!r}")
    return Step(kind | position % 64, int(match[3], 16))


def _command(number: int, match: re.Match[str]) -> Step:
    options = _OPTIONS.fullmatch("".join(match[2].split()))
    if not options or int(match[1], 16) > NUMBER_MASK:
        raise LineError(number, "expected a line like GTE 0x01 RTPS (sf=0, lm=1, tx=2, vx=1, mx=0)")
    *modes, reserved = options.groups("0")
    word = sum(int(value) << shift for value, shift in zip(modes, OPTION_SHIFTS, strict=True))
    if int(reserved, 16) & (LOGGED_BITS | ~WORD_MASK):
        raise LineError(number, f"0x{reserved} has bits that are not reserved")
    return Step(COMMAND, int(match[1], 16) | word | int(reserved, 16))


def format_section(word: int | None) -> str:
    """Tests with no command stand under the number 0x40."""
    return f"{'-' * 14} {_title(0x40 if word is None else word & NUMBER_MASK)} (seed = 0x00000000)"


def format_command(word: int) -> str:
    names = {"sf": "sf", "lm": "lm", "tx": "cv", "vx": "v", "mx": "mx"}
    options = [f"{theirs}={option(word, ours)}" for theirs, ours in names.items()]
    # Our own addition to the format, for the bits that its author never varied.
    if reserved := word & ~LOGGED_BITS:
        options.append(f"reserved={reserved:#09x}")
    return f"{_title(word & NUMBER_MASK)} ({', '.join(options)})"


def _title(number: int) -> str:
    return f"GTE {number:#04x} {Command(number).name if number in DEFINED else '---'}"
