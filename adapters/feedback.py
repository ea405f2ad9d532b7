"""What a target that was built for feedback tells of its own code."""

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

Line = tuple[str, int]  # a file's name and a number


@dataclass
class Block:
    """`functions` and `lines` are all that may have run if it did."""

    start: Line | None = None
    owner: str = ""  # the function that it starts in, if that is known
    functions: set[str] = field(default_factory=set)
    lines: set[Line] = field(default_factory=set)


def blocks_of(programs: Iterable[Path]) -> dict[int, Block]:
    """Each block of the emulator's own code, by the place that the target reports for it.

    Empty unless the code is in an ELF program with symbols, for x86 or AArch64.
    """
    from gtefuzz.adapters.elf_blocks import blocks_in  # pyelftools is slow to import

    return next(filter(None, map(blocks_in, programs)), {})
