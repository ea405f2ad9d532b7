"""A file of button presses by frame. See docs/record.md."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from gtefuzz.corpora.files import InputError, reading

_SENT = "select - - start up right down left l2 r2 l1 r1 triangle circle cross square"  # by a pad
_BITS = {name: bit for bit, name in enumerate(_SENT.split()) if name != "-"}
_ALIASES = {"x": "cross", "o": "circle"}
_TAP_FRAMES = 6  # a game that draws 15 pictures a second would miss a single frame
_LINE = re.compile(r"(\d{1,9})(?:\s*[-\u2013]\s*(\d{1,9}))?(?:[\s,;:]+|$)(.*)")


def read_buttons(path: Path) -> dict[int, int]:
    """The buttons held from each frame on in which they change, a bit each."""
    with reading(path):
        text = path.read_text("utf-8-sig", errors="replace")
    changes = defaultdict[int, Counter[int]](Counter)
    for number, line in enumerate(text.split("\n"), 1):
        if press := line.partition("#")[0].strip():
            try:
                frames, bits = _parse_press(press)
            except ValueError as problem:
                raise InputError(f"{path}:{number}: {problem}") from None
            changes[frames.start].update(bits)
            changes[frames.stop].subtract(bits)
    if not changes:
        raise InputError(f"{path}: this file presses no button")
    held, pad = Counter[int](), {}
    for frame in sorted(changes):
        held.update(changes[frame])
        pad[frame] = sum(1 << bit for bit in +held)
    return pad


def _parse_press(line: str) -> tuple[range, list[int]]:
    if "\0" in line:
        raise ValueError("this is not UTF-8 text; save the file as UTF-8")
    if not (match := _LINE.fullmatch(line)):
        raise ValueError(
            f"expected frames and buttons, as in '100-160 up cross', not {line[:40]!r}"
        )
    first = int(match[1])
    frames = range(first, int(match[2]) + 1 if match[2] else first + _TAP_FRAMES)
    if not frames:
        raise ValueError(f"frames {first}-{match[2]} end before they start")
    if not (names := re.findall(r"[^\s,;+]+", match[3].lower())):
        raise ValueError(f"no button follows {line[:40]!r}")
    try:
        return frames, [_BITS[_ALIASES.get(name, name)] for name in names]
    except KeyError as name:
        raise ValueError(f"{name.args[0][:40]!r} is no button; use {', '.join(_BITS)}") from None
