"""The host's side of the probe: pack cases into the guest's RAM and collect the answers.

A record is 64 registers, then a handler's address and a value for each step, then the address
of `finish`. The probe overwrites registers and values with the answers. A lean record
is a command and the registers that it loads, and those that it reads take their place.
"""

import struct
import time
from collections import deque
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np

from gtefuzz.adapters import probe
from gtefuzz.adapters.blocks import PHASES, block_source, inline_runs
from gtefuzz.adapters.guest_memory import GuestMemory
from gtefuzz.adapters.repeats import has_block, is_interrupted, shapes_of, sharing_code
from gtefuzz.adapters.target import TargetError, Unsupported
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, REGISTER_MASK, WRITE, Step
from gtefuzz.models.commands import COP2
from gtefuzz.models.footprints import footprint_of
from gtefuzz.models.lanes import Words
from gtefuzz.models.mips import assemble
from gtefuzz.models.stalls import stalls_of
from gtefuzz.models.ways import MEANS, VIA_MASK, VIA_TIMER, WAITER

# Less than any emulator takes, so that a nap never outlasts the guest's work.
_SECONDS_A_WORD = 2e-8
# Linux's usual timer slack; and short enough to notice a guest's answer or its death soon.
_SHORTEST_NAP, _LONGEST_NAP = 5e-5, 0.02


class Mailbox:
    def __init__(self, memory: GuestMemory) -> None:
        self.memory = memory
        self._turn = 0

    def exchange(self, batch: Batch, timeout: float) -> Answers:
        """Raises TimeoutError if the guest stalls, and another OSError if it is gone."""
        records = _pack(batch)
        self._work_through(
            _turns(batch, records), "next_step" if batch.continues else "load_state", timeout
        )
        answers = _unpack(records)
        if (batch.ops & VIA_MASK).any():
            _judge_waits(batch, answers)
            self._check_landings(batch)
        return answers

    def _check_landings(self, batch: Batch) -> None:
        """Interrupts must have come on a step, or on both sides of it if they are put off."""
        if is_interrupted(batch).any():
            before, on, after = struct.unpack("<3I", self.memory.read(probe.LANDINGS, 12))
            if not (on or (before and after)):
                how = (
                    "never land near the step" if before or after else f"take over {PHASES} cycles"
                )
                raise Unsupported(f"cannot check interrupts: those of root counter 2 {how}")

    def take_landing_on_command(self) -> bool:
        """Whether the handler has stepped over a command since this was last asked."""
        has_landed = any(self.memory.read(probe.LANDINGS + probe.ON_COMMAND, 4))
        self.memory.write(probe.LANDINGS + probe.ON_COMMAND, bytes(4))
        return has_landed

    def exchange_lean(self, cases: Batch, timeout: float) -> Words:
        own = footprint_of(cases)
        records = np.empty((len(cases), 1 + max(len(own.loads), len(own.reads))), "<u4")
        records[:, 0] = cases.values[0] | COP2
        records[:, 1 : 1 + len(own.loads)] = cases.state[list(own.loads)].T
        self._work_through(_buffers(records), f"lean_{own.command}", timeout)
        return records[:, : len(own.reads)].T

    def _work_through(
        self, turns: Iterator[tuple[Words, bytes]], routine: str, timeout: float
    ) -> None:
        """Two buffers alternate, so the guest has work while we copy."""
        posted: deque[tuple[int, Words]] = deque()
        for part, code in turns:
            if len(posted) == 2:
                self._collect(*posted.popleft(), timeout)
            self._post(part, code, probe.program().labels[routine])
            posted.append((self._turn, part))
            self._turn ^= 1
        for turn, part in posted:
            self._collect(turn, part, timeout)

    def _post(self, records: Words, code: bytes, entry: int) -> None:
        header, buffer = probe.HEADERS[self._turn], probe.BUFFERS[self._turn]
        self.memory.write(buffer, records.data.cast("B"))
        code_at = buffer + records.nbytes
        self.memory.write(code_at, code)
        fields = len(records), buffer, records[0].nbytes, entry, code_at, code_at + len(code)
        self.memory.write(header + 4, struct.pack("<6I", *fields))
        # One byte, and last: a longer write is not atomic.
        self.memory.write(header, b"\1")

    def _collect(self, turn: int, records: Words, timeout: float) -> None:
        silence, last_left = 0.0, None
        while True:
            busy, left = struct.unpack("<B3xI", self.memory.read(probe.HEADERS[turn], 8))
            if not busy:
                break
            silence, last_left = silence if left == last_left else 0.0, left
            if silence > timeout:
                raise TimeoutError
            nap = min(
                max(left * records.shape[1] * _SECONDS_A_WORD, silence / 4, _SHORTEST_NAP),
                _LONGEST_NAP,
            )
            time.sleep(nap)
            silence += nap
        # A guest that was reset clears the flag too, with no case answered.
        if struct.unpack("<I", self.memory.read(probe.HEADERS[turn] + 4, 4))[0]:
            raise ConnectionResetError
        answered = self.memory.read(probe.BUFFERS[turn], records.nbytes)
        records[:] = np.frombuffer(answered, "<u4").reshape(records.shape)


def _judge_waits(batch: Batch, answers: Answers) -> None:
    """A stall that is near enough counts as the right one."""
    timed = batch.ops & MEANS.mask == VIA_TIMER
    cycles = np.maximum(answers.steps[timed].view(np.int32), 0)
    if (cycles == probe.UNTIMED).any():
        raise Unsupported("cannot check cycles: this CPU's timer stands still inside a block")
    right, least, most = stalls_of(batch.ops[timed], batch.values[timed])
    answers.steps[timed] = np.where((least <= cycles) & (cycles <= most), right, cycles)


def _handlers_of(ops: Words) -> Words:
    handlers: Words = _handlers()[ops & (MEANS.mask | KIND_MASK | REGISTER_MASK)]
    for op in np.unique(ops[ops & MEANS.mask == VIA_TIMER]).tolist():
        handlers[ops == op] = probe.program().labels[f"timed_{WAITER.of(op)}"]
    return handlers


@cache
def _handlers() -> Words:
    labels = probe.program().labels
    table = np.full(2 * MEANS.mask, labels["next_step"], np.uint32)  # for the rest of a block
    table[NOTHING], table[COMMAND] = labels["finish"], labels["command"]
    for register in range(64):
        table[WRITE | register] = labels[f"write_{register}"]
        table[READ | register] = labels[f"read_{register}"]
    return table


def _capacity(records: Words) -> int:
    return (probe.BUFFER_BYTES - probe.BLOCK_BYTES) // int(records[0].nbytes)


def _buffers(records: Words) -> Iterator[tuple[Words, bytes]]:
    return ((part, b"") for part in np.array_split(records, -(-len(records) // _capacity(records))))


def _turns(batch: Batch, records: Words) -> Iterator[tuple[Words, bytes]]:
    """Split the records into buffers' worth, each with the blocks of code that it jumps to."""
    capacity = _capacity(records)
    if not has_block(batch).any():
        yield from _buffers(records)
        return
    shapes, first, code = shapes_of(batch), 0, b""
    starts = [each for start, end in sharing_code(batch) for each in range(start, end, capacity)]
    for start, end in pairwise([*starts, len(batch)]):
        blocks = _blocks(tuple(map(Step, *shapes[:, start].reshape(2, -1).tolist())))
        size = sum(map(len, blocks.values()))
        if size > probe.BLOCK_BYTES:
            raise TargetError("a case has too many steps with `via` for the probe's memory")
        if len(code) + size > probe.BLOCK_BYTES or end - first > capacity:
            yield records[first:start], code
            first, code = start, b""
        for step, block in blocks.items():
            records[start:end, 64 + 2 * step] = probe.BLOCKS + len(code)
            code += block
    yield records[first:], code


@lru_cache(maxsize=256)
def _blocks(steps: tuple[Step, ...]) -> dict[int, bytes]:
    """The code for each run of inline steps, by its first step."""
    blocks = {}
    for first, run in inline_runs(steps):
        leave = (
            f"li t0, {probe.program().labels['next_step']}\njr t0\naddiu s5, s5, {8 * len(run) - 8}"
        )
        source = "\n".join(
            ["addiu t4, s5, -4", "move t5, t4", block_source(run, 8, "s3", probe.SPARE), leave]
        )
        blocks[first] = assemble(source, 0).code
    return blocks


def _pack(batch: Batch) -> Words:
    records = np.empty((len(batch), 64 + 2 * batch.depth + 1), "<u4")
    records[:, :64] = batch.state.T
    records[:, 64:-1:2] = _handlers_of(batch.ops).T
    is_command = batch.ops & KIND_MASK == COMMAND
    records[:, 65::2] = np.where(is_command, batch.values | COP2, batch.values).T
    records[:, -1] = _handlers()[NOTHING]
    return records


def _unpack(records: Words) -> Answers:
    return Answers(np.ascontiguousarray(np.vstack([records[:, 65::2].T, records[:, :64].T])))
