"""The bugs that can be planted in slips_gte.c: one-token slips, and mistakes of understanding.

A third of each kind is held out, so that diagnosis is also measured on bugs it was not tuned on.
"""

import random
import tomllib
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

from slipping import all_slips

SOURCE = Path(__file__).with_name("slips_gte.c").read_text()
MISTAKE = "mistake"
# The declarations of the registers, and the code that writes and reads them.
_REGISTER_CODE = (
    range(SOURCE.index("} gte;")),
    range(SOURCE.index("/* Registers */"), len(SOURCE)),
)


class Patch(NamedTuple):
    start: int  # `text` replaces SOURCE[start:stop]
    stop: int
    text: str


class Sort(NamedTuple):
    is_slip: bool
    in_registers: bool


# Dealt in turn: half are slips, and a third of either half is in registers.
SORTS = tuple(Sort(turn % 2 == 0, turn % 3 == 0) for turn in range(6))


@dataclass(frozen=True)
class Bug:
    name: str
    kind: str  # MISTAKE, or the kind of slip
    in_registers: bool
    patches: tuple[Patch, ...]

    @property
    def sort(self) -> Sort:
        return Sort(self.kind != MISTAKE, self.in_registers)

    def lines(self, among: Sequence["Bug"] = ()) -> list[int]:
        """Those that it makes wrong in a source with these bugs, or that it patches if none."""
        lines = set()
        for start, stop, text in self.patches:
            earlier = (each for bug in among for each in bug.patches if each.start < start)
            first = 1 + _patched(SOURCE[:start], list(earlier)).count("\n")
            own = text if among else SOURCE[start:stop]
            lines.update(range(first, first + own.rstrip().count("\n") + 1))
        return sorted(lines)

    def overlaps(self, others: Sequence["Bug"]) -> bool:
        return not set(self.lines()).isdisjoint(chain.from_iterable(map(Bug.lines, others)))


def source_with(bugs: Sequence[Bug]) -> str:
    return _patched(SOURCE, [patch for bug in bugs for patch in bug.patches])


def _patched(text: str, patches: Sequence[Patch]) -> str:
    for start, stop, new in sorted(patches, reverse=True):
        text = text[:start] + new + text[stop:]
    return text


def _in_common(first: str, second: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second)))


def _patch(right: str, wrong: str) -> Patch:
    """Without the text at either end that only served to find the place."""
    if SOURCE.count(right) != 1:
        raise ValueError(f"{right!r} must occur once in the source")
    head = _in_common(right, wrong)
    tail = _in_common(right[head:][::-1], wrong[head:][::-1])
    start = SOURCE.index(right)
    if head == len(right) and wrong[head:].startswith("\n"):  # new lines, after one that is right
        return Patch(start + head + 1, start + head + 1, wrong[head + 1 :] + "\n")
    return Patch(start + head, start + len(right) - tail, wrong[head : len(wrong) - tail])


def mistakes(held_out: bool) -> list[Bug]:
    file = Path(__file__).with_name("mistakes_held_out.toml" if held_out else "mistakes.toml")
    return [
        Bug(name, MISTAKE, part == "registers", tuple(_patch(*pair) for pair in pairs))
        for part, named in tomllib.loads(file.read_text()).items()
        for name, pairs in named.items()
    ]


def slips(held_out: bool) -> Iterator[Bug]:
    """All the slips of one token are on the same side, since they are much alike."""
    for slip in all_slips(SOURCE):
        if (zlib.crc32(str(slip.start).encode()) % 3 == 0) == held_out:
            in_registers = any(slip.start in code for code in _REGISTER_CODE)
            name = f"{slip.kind}: `{SOURCE[slip.start : slip.stop]}` became `{slip.text}`"
            yield Bug(name, slip.kind, in_registers, (Patch(slip.start, slip.stop, slip.text),))


@cache
def _pool(held_out: bool, sort: Sort) -> list[Bug]:
    return [bug for bug in (slips if sort.is_slip else mistakes)(held_out) if bug.sort == sort]


def draw(held_out: bool, sort: Sort, rng: random.Random) -> Bug:
    """Each kind of slip is as likely as another, and then each place."""
    bugs = _pool(held_out, sort)
    if sort.is_slip:
        kind = rng.choice(sorted({bug.kind for bug in bugs}))
        bugs = [bug for bug in bugs if bug.kind == kind]
        place = rng.choice(sorted({bug.patches[0].start for bug in bugs}))
        bugs = [bug for bug in bugs if bug.patches[0].start == place]
    return rng.choice(bugs)
