"""Makes a GTE written in Python a gtefuzz target. No dependencies. MIT licence.

    import gtefuzz_target

    gtefuzz_target.serve("my-emulator", gte.put, gte.get, gte.command)

Then: gtefuzz run --target "exec:python my_target.py"

`put(register, value)` acts as MTC2 (0-31) or CTC2 (32-63), `get(register)` as MFC2 or CFC2,
and `command(word)` runs a 25-bit word. Your code may print freely: while serving, standard
output goes to standard error.
"""

import io
import os
import struct
from collections.abc import Callable

_SIDE_EFFECTS = (15, 28, 29, 31)
_WRITE, _COMMAND, _READ = 1, 2, 3


def serve(
    name: str,
    put: Callable[[int, int], object],
    get: Callable[[int], int],
    command: Callable[[int], object],
) -> None:
    """Answer requests until gtefuzz closes the stream."""
    with os.fdopen(os.dup(0), "rb") as requests, os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

        def send(message: bytes) -> None:
            replies.write(struct.pack("<I", len(message)) + message)
            replies.flush()

        label = name[:63].encode()
        replies.write(b"\0GTEFUZZ")
        send(b"\x83\xa8protocol\x01\xa6newest\x02\xa4name\xd9" + bytes([len(label)]) + label)
        while prefix := requests.read(4):
            request = io.BytesIO(requests.read(int.from_bytes(prefix, "little"))[1:])
            serial, count, depth = (_number(request) for _ in range(3))
            state, ops, values = (_words(request) for _ in range(3))
            loads, reads = _choice(request)
            # Every array has a row a register or step, and a column a case.
            answers = [0] * (count * (depth + len(reads)))
            for case in range(count):
                for register, value in zip(loads, state[case::count], strict=False):
                    if register not in _SIDE_EFFECTS:
                        put(register, value)
                for at in range(case, depth * count, count):
                    kind, register = divmod(ops[at], 0x100)
                    if kind == _WRITE:
                        put(register, values[at])
                    elif kind == _COMMAND:
                        command(values[at])
                    elif kind == _READ:
                        answers[at] = get(register) & 0xFFFFFFFF
                answers[depth * count + case :: count] = [get(n) & 0xFFFFFFFF for n in reads]
            head = struct.pack(">BBIBI", 0x92, 0xCE, serial, 0xC6, 4 * len(answers))
            send(head + struct.pack(f"<{len(answers)}I", *answers))


def _number(message: io.BytesIO) -> int:
    """A msgpack unsigned integer, or the length of a bin."""
    tag = message.read(1)[0]
    return tag if tag < 0x80 else int.from_bytes(message.read(1 << (tag & 3)), "big")


def _choice(message: io.BytesIO) -> list[list[int]]:
    """The registers to load and to read: all, unless the request ends in two masks."""
    masks = struct.unpack("<2x2Q", rest) if (rest := message.read()) else (-1, -1)
    return [[register for register in range(64) if mask >> register & 1] for mask in masks]


def _words(message: io.BytesIO) -> tuple[int, ...]:
    size = _number(message)
    return struct.unpack(f"<{size // 4}I", message.read(size))
