"""What kinds of change have in common, and how each is declared."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from gtefuzz.models.graph.formulas import number
from gtefuzz.models.graph.nodes import Node, Tape
from gtefuzz.models.lanes import Lanes

Contrast = tuple[str, str]  # what your code does, and what the console does
NEIGHBOURS = tuple(step for step in range(-9, 10) if step)  # as far as a matrix is long


class Layer(IntEnum):
    """The order in which several changes to one node are made."""

    PARTS = 0  # its op or operands
    WHOLE = 1  # of several, the last one counts
    AROUND = 2


@dataclass(frozen=True)
class Spot:
    """A node, in its tape, and the formula that earlier changes have left it with."""

    node: Node
    tape: Tape
    formula: Node

    def with_operands(self, changed: Mapping[int, Lanes]) -> Node:
        operands = tuple(changed.get(at, each) for at, each in enumerate(self.formula.operands))
        return Node(self.formula.op, operands)


@dataclass(frozen=True, eq=False)
class Change:
    name: str
    applies: Callable[[Node], bool]
    # The value may be an array, so that a search tries many at once.
    rewrite: Callable[[Spot, Lanes], Node]
    values: Callable[[Spot], Sequence[int]] = lambda _: (0,)  # those that are worth trying
    words: Mapping[int, str] = field(default_factory=lambda: {0: ""})  # empty, for any number
    layer: Layer = Layer.PARTS
    looks_ahead: bool = False  # whether it may take a value that is computed later
    # Given its value and what a check tests. Without this, the two formulas are set side by side.
    says: Callable[[Spot, int, str], Contrast] | None = None
    bounds: range = range(-(1 << 62), 1 << 62)  # of a number that a user may type
    is_odd: Callable[[int], bool] = lambda _: False  # whether hardly anyone would write this value

    def spell(self, value: int) -> str:
        word = self.words[value] if self.words else number(value)
        return f"{self.name}={word}" if word else self.name

    def parse(self, word: str) -> int:
        for value, spelling in self.words.items():
            if spelling == word:
                return value
        with suppress(ValueError):
            if not self.words and int(word, 0) in self.bounds:
                return int(word, 0)
        raise ValueError(f"{self.name} cannot be {word!r}")


def one_of(which: Lanes, options: Sequence[Node]) -> Node:
    return Node("choose", (which, *options)) if np.ndim(which) else options[int(which)]


def near(value: int) -> list[int]:
    """What a constant becomes when a digit is mistyped, dropped or doubled."""
    size, sign = abs(value), -1 if value < 0 else 1
    if size < 64:
        return [*range(-1, 65), -value, value << 1, 0xFF, 0x100, value << 4, value << 4 | 0xF]
    digits = f"{size:x}"
    digits = digits if size < 1 << 31 else "1"  # nobody types these in full
    typos = [digits[:at] + new + digits[at + 1 :] for at in range(len(digits)) for new in ("", "0")]
    typos += [digits[:at] + digits[at] + digits[at:] for at in range(len(digits))]
    sizes = [
        size << 1,
        size >> 1,
        size << 1 | 1,
        size << 4,
        size >> 4,
        size << 8,
        size >> 8,
        size << 4 | 0xF,
    ]
    sizes += [int(each, 16) for each in typos if each] + [
        size ^ 1 << n for n in range(4 * len(digits)) if size < 1 << 31
    ]
    nearby = [value + step for step in (1, -1, 2, -2)]
    nearby += [1 << bit for bit in range(31) if size == 1 << 31]
    return [*nearby, 0, -value, ~value, *(sign * each for each in sizes if each < 1 << 60)]
