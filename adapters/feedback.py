"""What a target that was built for feedback tells of its own code."""

import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A site is a block of code or one outcome of a comparison, and its key's low bits say which.
BLOCK, LESS, EQUAL, GREATER = range(4)
SITE = np.dtype(
    [
        ("key", "<u4"),
        ("hits", "<u4"),
        ("case", "<u4"),  # the one in which the operands came closest
        ("varied", "<u4"),  # whether they ever lay otherwise apart
        ("left", "<i8"),
        ("right", "<i8"),
    ]
)
Sites: TypeAlias = NDArray[Any]

_HOOK = "__sanitizer_cov_trace_pc"
_SECONDS_TO_READ = 10
_OURS = re.compile(r"gtefuzz_.*|main|sancov\..*|asan\..*|_GLOBAL__.*|_sub_[ID]_.*")


Line = tuple[str, int]  # a file's name and a number


@dataclass
class Block:
    """Inlining may have put several functions in one. Lines need debug information."""

    start: Line | None = None
    owner: str = ""  # the function that it starts in
    functions: set[str] = field(default_factory=set)
    lines: set[Line] = field(default_factory=set)


def blocks_of(programs: Iterable[Path]) -> dict[int, Block]:
    """Each block of the emulator's own code, by the place that the target reports for it.

    Empty without binutils, or where the code is in a library.
    """
    for program in programs:
        command = [
            "objdump",
            "--disassemble",
            "-lC",
            "--inlines",
            "--no-show-raw-insn",
            "--",
            str(program),
        ]
        try:
            listing = subprocess.run(
                command, capture_output=True, timeout=_SECONDS_TO_READ, text=True, errors="replace"
            ).stdout
        except (OSError, subprocess.TimeoutExpired):
            continue
        if hook := re.search(rf"^(\w+) <{_HOOK}>:", listing, re.MULTILINE):
            return _blocks_in(listing, int(hook[1], 16))
    return {}


def _blocks_in(listing: str, hook: int) -> dict[int, Block]:
    """A block's place is where its call to the hook returns, counted from the hook."""
    blocks: dict[int, Block] = {}
    block, symbol, function, line, was_hook = Block(), "", "", None, False
    for text in listing.splitlines():
        if instruction := re.match(r" +([0-9a-f]+):\t(\S*)", text):
            if was_hook:
                blocks[(int(instruction[1], 16) - hook) % (1 << 32)] = block
            was_hook = text.endswith(f"<{_HOOK}>") and instruction[2].startswith(("call", "bl"))
            if was_hook:
                block = Block(line, function)
            block.functions |= {symbol, function}
            block.lines |= {line} if line else set()
        elif heading := re.fullmatch(r"[0-9a-f]+ <(.*)>:", text):
            block, line, symbol = Block(), None, (function := _plain(heading[1]))
        elif caller := re.fullmatch(r"inlined by (.*):(\d+) \((.*)\)", text):
            block.functions.add(_plain(caller[3]))
            block.lines.add((Path(caller[1]).name, int(caller[2])))
        elif source := re.fullmatch(r"(\S.*):(\d+)(?: \(discriminator \d+\))?", text):
            line = Path(source[1]).name, int(source[2])
        elif text.endswith(":") and "(" in text:  # the function, which may have been inlined
            function = _plain(text[:-1])
    return {place: each for place, each in blocks.items() if not _OURS.fullmatch(each.owner)}


def _plain(name: str) -> str:
    """Without parameters, or the suffix of a compiler's copy."""
    name = re.split(r"(?<!\boperator)\(", name.replace("(anonymous namespace)::", ""))[0]
    return re.sub(r"\.(part|isra|constprop|cold)\b.*", "", name)
