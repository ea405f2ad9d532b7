"""Compile steps into straight-line MIPS, as a game would issue them.

Each block keeps the waits that the specification asks for, so that a console would pass it.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from gtefuzz.adapters.probe import move_from, move_to
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, VIA_DELAY, VIA_MEMORY, VIA_TIMER, WRITE, Step
from gtefuzz.models.commands import CYCLES, NUMBER_MASK

LONGEST_BLOCK = 128
_STALE = 0x5EED5EED


def inline_runs(steps: Sequence[Step]) -> Iterator[tuple[int, Sequence[Step]]]:
    """The steps that go into one block together, with the position of the first."""
    position = 0
    for inline, group in groupby(steps, lambda step: step.via not in (0, VIA_TIMER)):
        end = position + len(list(group))
        for first in range(position, end, LONGEST_BLOCK) if inline else ():
            yield first, steps[first : min(first + LONGEST_BLOCK, end)]
        position = end


def block_source(steps: Sequence[Step], value: str, answer: str, stride: int) -> str:
    """A step's value lies `stride` bytes after the last one's, from the register named `value`.
    Reads answer likewise from `answer`. Only t0-t3 are changed."""
    lines, busy = [], 0
    for index, step in enumerate(steps):
        source, destination = f"{stride * index}({value})", f"{stride * index}({answer})"
        if step.kind == COMMAND:
            lines.append(f"cop2 {step.value}")
            busy = CYCLES.get(step.value & NUMBER_MASK, max(CYCLES.values()))
            continue
        # A read or a command waits for the command before it; a write would overtake it.
        lines += (
            ["nop"] * busy + _write(step, source)
            if step.kind == WRITE
            else _read(step, destination)
        )
        busy = 0
    return "\n".join([*lines, *["nop"] * busy])


def _write(step: Step, source: str) -> list[str]:
    settle = ["nop"] * (3 if step.register in (reg.IRGB, reg.LZCS) else 2)
    if step.via == VIA_MEMORY:
        return [f"lwc2 {step.register}, {source}", *settle]
    return [f"lw t0, {source}", "nop", move_to(step.register, "t0"), *settle]


def _read(step: Step, destination: str) -> list[str]:
    if step.via == VIA_MEMORY:
        return [f"swc2 {step.register}, {destination}"]
    if step.via != VIA_DELAY:
        return [move_from(step.register, "t0"), "nop", f"sw t0, {destination}"]
    # The delay slot must still see the old value. If it does not, that value is the answer.
    return [
        f"li t2, {_STALE}",
        "move t0, t2",
        move_from(step.register, "t0"),
        "xor t1, t0, t2",
        "nop",
        "xor t0, t0, t1",
        f"sw t0, {destination}",
    ]
