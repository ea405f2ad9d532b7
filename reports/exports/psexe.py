"""A PS-X EXE that checks itself, for any emulator or a real console."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from gtefuzz.adapters.blocks import PHASES, block_source, inline_runs
from gtefuzz.adapters.probe import assemble_template
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, READ, WHOLE, WRITE, Step
from gtefuzz.models.commands import COP2
from gtefuzz.models.mips import Program, assemble
from gtefuzz.models.stalls import stall_of
from gtefuzz.models.ways import MEANS, VIA_MASK, VIA_TIMER, WAITER
from gtefuzz.reports.exports.font import glyphs
from gtefuzz.reports.exports.source import plain_name
from gtefuzz.reports.exports.vectors import Inexpressible, Vector

_ORIGIN = 0x80010000  # the first RAM above the BIOS's 64 KB
_ROOM = 0x1C0000  # what RAM has between the runner and the stack
# A register holds the first, and must not pass for zero where a CPU takes the wrong register.
_ANSWERS, _LANDINGS, _RUNS = 0x801F0104, 0x801F1000, 0x801F2000
_SPARE = 0x801EF000  # a block's scratch words, with nothing just below or 64 KiB above
# A step is a 16-bit handler and a 32-bit value. One with a way has code too, of at most the second.
_BYTES_A_STEP, _MOST_BYTES_INLINE = 6, 600
_OTHER_ANSWERS = ("trap", "cycles")  # whose names follow those of the registers


@cache
def _runner() -> Program:
    return assemble_template(
        Path(__file__).with_name("selfcheck.s"),
        _ORIGIN,
        NAMES=(*reg.NAMES, *_OTHER_ANSWERS),
        ANSWERS=_ANSWERS,
        LANDINGS=_LANDINGS,
        RUNS=_RUNS,
        GLYPHS=glyphs(),
    )


class Script:
    """What the runner is to do. Its data starts with the addresses of its two lists."""

    def __init__(self) -> None:
        self._handlers: list[int] = []
        self._values: list[int] = []
        self._data = bytearray(8)

    def add(self, handler: str, value: int = 0) -> None:
        self._handlers.append(_runner().labels[handler] - _ORIGIN)
        self._values.append(value)

    def store(self, data: bytes) -> int:
        """Returns the address that the data will have."""
        address = _runner().labels["script"] + len(self._data)
        self._data += data + bytes(4 - len(data) % 4)
        return address

    def add_step(self, step: Step) -> None:
        if step.op & MEANS.mask == VIA_TIMER:
            self.add(f"timed_{WAITER.of(step.op)}", COP2 | step.value)
            stall = stall_of(step.op, step.value)
            self.add("took", stall.most << 16 | stall.least << 8 | stall.cycles)
        elif step.kind == COMMAND:
            self.add("command", COP2 | step.value)
        else:
            self._add_mask(step)
            self.add(f"{'write' if step.kind == WRITE else 'read'}_{step.register}", step.value)

    def _add_mask(self, step: Step) -> None:
        if step.mask != WHOLE:
            self.add("ignore", step.mask ^ WHOLE)

    def add_steps(self, steps: Sequence[Step]) -> None:
        done = 0
        for first, run in (*inline_runs(steps), (len(steps), ())):
            for step in steps[done:first]:
                self.add_step(step)
            if run:
                self._add_block(run)
            done = first + len(run)

    def _add_block(self, run: Sequence[Step]) -> None:
        source = block_source(run, 4, "t6", _SPARE)
        values = self.store(struct.pack(f"<{len(run)}I", *(step.value for step in run)))
        self.add("swap_vector")
        self.add("block", self.store(assemble(f"li t4, {values}\n{source}\njr ra\nnop", 0).code))
        self.add("swap_vector")
        for step in run:
            self.add("block_register", step.register if step.kind == READ else len(reg.NAMES))
            self._add_mask(step)
            self.add("block_read", step.value if step.kind == READ else 0)

    def as_exe(self) -> bytes:
        handlers = self.store(struct.pack(f"<{len(self._handlers)}H", *self._handlers))
        values = self.store(struct.pack(f"<{len(self._values)}I", *self._values))
        struct.pack_into("<2I", self._data, 0, handlers, values)
        return Program(_ORIGIN, _runner().code + self._data, {}).as_exe()


def size_in_exe(vector: Vector) -> int:
    size = _BYTES_A_STEP * 3 + len(plain_name(vector.name)) + 4
    for each in vector.checked():
        size += _BYTES_A_STEP * (len(each) + int((each.ignored != 0).sum()))
        size += _MOST_BYTES_INLINE * int((each.ops & VIA_MASK != 0).sum())
    if size > _ROOM:
        raise Inexpressible("it does not fit in a console's 2 MB of RAM")
    return size


def as_exes(vectors: Iterable[Vector]) -> Iterator[bytes]:
    """As many programs as it takes to hold them all."""
    script, used = Script(), 0
    for vector in vectors:
        size = size_in_exe(vector)
        if used + size > _ROOM:
            script.add("finish")
            yield script.as_exe()
            script, used = Script(), 0
        used += size
        steps = vector.checked_steps()
        script.add("runs", PHASES if any(inline_runs(steps)) else 1)  # and so it gets hot
        script.add("begin_case", script.store(plain_name(vector.name).encode()))
        script.add_steps(steps)
        script.add("end_case")
    script.add("finish")
    yield script.as_exe()
