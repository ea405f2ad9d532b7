"""`exec:COMMAND`: a program that speaks the protocol of docs/protocol.md."""

import contextlib
import struct
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import msgpack
import numpy as np

from gtefuzz.adapters.child import START_SECONDS, Child, empty_case_error, refuse_cpu_steps
from gtefuzz.adapters.feedback import SITE
from gtefuzz.adapters.target import Target, TargetDied, TargetError
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import KIND_MASK, READ, Case, command, write
from gtefuzz.models.commands import Command
from gtefuzz.models.footprints import footprint_of
from gtefuzz.models.lanes import Words

PROTOCOL, LEAN_PROTOCOL = 1, 2  # the versions of docs/protocol.md
MAGIC = b"\0GTEFUZZ"
_MAX_BANNER = 1 << 18  # room for a chatty start, but an end to a program that only prints
# Well above what the SDK can send; a greater length is garbage, and is not allocated.
_MAX_GREETING, _MAX_FEEDBACK = 4096, 1 << 22
_ENVELOPE = 32  # the most that msgpack adds to the answers
_COPIED_BYTES = 1 << 15  # below this, a copy costs less than a write of its own
_Part = bytes | memoryview


class _Connection(Child):
    def greeting(self, patience: float) -> Any:
        self.expect(patience)
        banner = bytearray()
        while not banner.endswith(MAGIC):
            byte = self.output.read(1)
            if not byte or len(banner) > _MAX_BANNER:
                how = "never sent the protocol's greeting" if byte else f"{self.death().how}"
                printed = f", and its output starts {bytes(banner[:40])!r}" if banner else ""
                self.refuse(f"the target did not start: it {how}{printed}")
            banner += byte
        self.group.adopt_descendants()
        return self.receive(_MAX_GREETING, patience)

    def exchange(self, parts: Sequence[_Part], limit: int, patience: float) -> Any:
        self.expect(patience)
        # If it has stopped reading, what it wrote or how it ended tells why.
        with contextlib.suppress(OSError):
            for part in (sum(map(len, parts)).to_bytes(4, "little"), *parts):
                self.send(part)
        return self.receive(limit, patience)

    def receive(self, limit: int, patience: float) -> Any:
        self.expect(patience)
        prefix = self._read(4)
        if not prefix or self.hung:
            raise self.death()
        size = int.from_bytes(prefix, "little")
        if len(prefix) == 4 and size > limit:
            self.refuse(
                f"the target sent garbage or an oversized message: it starts {bytes(prefix)!r}, "
                f"which announces {size} bytes where at most {limit} are due"
            )
        message = self._read(size)
        if self.hung:  # a pause may come in the middle of a message
            raise self.death()
        if len(prefix) < 4 or len(message) < size:
            self.refuse(
                f"the target sent a short message, {len(message)} of {size} bytes, "
                f"and then {self.death().how}"
            )
        self.expect(None)
        try:
            return msgpack.unpackb(message)
        except (ValueError, TypeError):
            self.refuse(f"the target sent garbage that is not msgpack: {bytes(message[:40])!r}")

    def _read(self, size: int) -> memoryview:
        buffer, filled = np.empty(size, np.uint8).data, 0
        while filled < size and (count := self.output.readinto(buffer[filled:])):
            filled += count
            self.heard()
        return buffer[:filled]


class PipeTarget(Target):
    def __init__(self, command: Sequence[str], timeout: float | None) -> None:
        self._command = command
        self.timeout = timeout or 2.0
        self._connection: _Connection | None = None
        self._serial = 0

    def start(self) -> None:
        if self._connection:
            return
        patience = max(START_SECONDS, self.timeout)
        self._connection = _Connection(self._command, self.is_terse)
        try:
            greeting = self._connection.greeting(patience)
            protocol = greeting.get("protocol") if isinstance(greeting, dict) else None
            if protocol != PROTOCOL:
                raise TargetError(
                    f"the target speaks protocol {protocol!r}, and we speak {PROTOCOL}"
                )
            self.version = str(greeting.get("name", ""))
            newest = greeting.get("newest")
            self.takes_lean = isinstance(newest, int) and newest >= LEAN_PROTOCOL
            self.has_feedback = self.takes_lean and greeting.get("feedback") is True
            empty = Batch.of([Case(())])
            self._exchange(empty, [empty.state], 64, patience)
        except (TargetDied, TargetError) as problem:
            self.stop()
            if isinstance(problem, TargetDied):
                raise TargetError(empty_case_error(problem, self._dies)) from None
            raise

    def _dies(self, loads: Sequence[int], reads: Sequence[int]) -> bool:
        """Only a lean case can leave registers unread, and that must have a command."""
        self._connection = _Connection(self._command)
        try:
            self._connection.greeting(START_SECONDS)
            if self.takes_lean:
                case = Batch.of([Case((command(Command.SQR),))])
                state = [case.state[each] for each in loads]
                self._exchange(case, state, len(reads), START_SECONDS, _choice(loads, reads))
            else:
                case = Batch.of([Case(tuple(write(each, 0) for each in loads))])
                self._exchange(case, [], 64, START_SECONDS)
        except TargetDied:
            return True
        finally:
            self.stop()
        return False

    def run(self, batch: Batch) -> Answers:
        refuse_cpu_steps(batch)
        answers = Answers(self._ask(batch, [] if batch.continues else [batch.state], 64))
        if answers.steps[batch.ops & KIND_MASK != READ].any():
            self.stop()
            raise TargetError("the target answered a step that is not a read with a value")
        return answers

    def run_lean(self, cases: Batch) -> Words:
        own = footprint_of(cases)
        state = [cases.state[each] for each in own.loads]
        return self._ask(cases, state, len(own.reads), _choice(own.loads, own.reads))[1:]

    def _ask(self, batch: Batch, state: list[Words], reads: int, *choice: bytes) -> Words:
        self.start()
        try:
            return self._exchange(batch, state, reads, self.timeout, *choice)
        except (TargetDied, TargetError):
            self.stop()
            raise

    def _exchange(
        self, batch: Batch, state: list[Words], reads: int, patience: float, *choice: bytes
    ) -> Words:
        assert self._connection
        self._serial = (self._serial + 1) % (1 << 32)
        more = (b"".join(choice), int(self.traces)) if self.has_feedback else choice
        request = _packed(
            self._serial, len(batch), batch.depth, state, [batch.ops], [batch.values], *more
        )
        size = 4 * (batch.depth + reads) * len(batch)
        match self._connection.exchange(request, size + _ENVELOPE, patience):
            case [self._serial, bytes(data)] if len(data) == size:
                if self.has_feedback:
                    self._take_feedback(self._connection.receive(_MAX_FEEDBACK, patience))
                return np.frombuffer(data, "<u4").reshape(-1, len(batch))
            case [self._serial, bytes(data)]:
                raise TargetError(f"the target answered with {len(data)} bytes, not {size}")
            case _:
                raise TargetError("the target sent a message that is not the answer to its request")

    def _take_feedback(self, message: object) -> None:
        match message:
            case [bytes(places), bytes(sites)] if not len(places) % 4 + len(sites) % SITE.itemsize:
                self.blocks_run |= set(np.frombuffer(places, "<u4").tolist()) if places else set()
                self.sites = np.frombuffer(sites, SITE)
            case _:
                raise TargetError("the target offered feedback, but sent something else")

    def stop(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def _choice(*registers: Sequence[int]) -> bytes:
    return struct.pack("<2Q", *(sum(1 << each for each in some) for some in registers))


def _packed(*items: object) -> list[_Part]:
    """A msgpack array, in which a list of arrays is one bin. Large arrays are not copied."""
    parts: list[_Part] = [msgpack.Packer().pack_array_header(len(items))]
    for item in items:
        if not isinstance(item, list):
            parts.append(msgpack.packb(item))
            continue
        rows = list(map(_bytes, item))
        parts += [struct.pack(">BI", 0xC6, sum(map(len, rows))), *rows]
    runs = groupby(parts, lambda part: len(part) < _COPIED_BYTES)
    return [part for is_small, run in runs for part in ([b"".join(run)] if is_small else run)]


def _bytes(words: Words) -> memoryview:
    return np.ascontiguousarray(words, "<u4").ravel().view(np.uint8).data
