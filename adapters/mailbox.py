"""The host's side of the probe: pack cases into the guest's RAM and collect the answers.

A record is 64 registers, then a handler's address and a value for each step, then the address
of `finish`. The probe overwrites registers and values with the answers.
"""

import struct
import time
from collections import deque
from functools import cache

import numpy as np

from gtefuzz.adapters import probe
from gtefuzz.adapters.guest_memory import GuestMemory
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, WRITE
from gtefuzz.models.commands import COP2
from gtefuzz.models.lanes import Words

# Less than any emulator takes, so that a nap never outlasts the guest's work.
_SECONDS_A_CASE = 2e-6
_SHORTEST_NAP, _LONGEST_NAP = 5e-5, 0.02


class Mailbox:
    def __init__(self, memory: GuestMemory) -> None:
        self.memory = memory
        self._turn = 0

    def exchange(self, batch: Batch, timeout: float) -> Words:
        """Raises TimeoutError if the guest stalls, and another OSError if it is gone."""
        records = _pack(batch)
        capacity = probe.BUFFER_BYTES // records[0].nbytes
        # Two buffers alternate, so the guest has work while we copy.
        posted: deque[tuple[int, Words]] = deque()
        for part in np.array_split(records, -(-len(records) // capacity)):
            if len(posted) == 2:
                self._collect(*posted.popleft(), timeout)
            self._post(part, batch.continues)
            posted.append((self._turn, part))
            self._turn ^= 1
        for turn, part in posted:
            self._collect(turn, part, timeout)
        return _unpack(records)

    def _post(self, records: Words, continues: bool) -> None:
        header, buffer = probe.HEADERS[self._turn], probe.BUFFERS[self._turn]
        entry = probe.program().labels["next_step" if continues else "load_state"]
        self.memory.write(buffer, records.data.cast("B"))
        fields = struct.pack("<4I", len(records), buffer, records[0].nbytes, entry)
        self.memory.write(header + 4, fields)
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
            nap = min(max(left * _SECONDS_A_CASE, silence / 4, _SHORTEST_NAP), _LONGEST_NAP)
            time.sleep(nap)
            silence += nap
        # A guest that was reset clears the flag too, with no case answered.
        if struct.unpack("<I", self.memory.read(probe.HEADERS[turn] + 4, 4))[0]:
            raise ConnectionResetError
        answered = self.memory.read(probe.BUFFERS[turn], records.nbytes)
        records[:] = np.frombuffer(answered, "<u4").reshape(records.shape)


@cache
def _handlers() -> Words:
    labels = probe.program().labels
    table = np.zeros(READ + 64, np.uint32)
    table[NOTHING], table[COMMAND] = labels["finish"], labels["command"]
    for register in range(64):
        table[WRITE | register] = labels[f"write_{register}"]
        table[READ | register] = labels[f"read_{register}"]
    return table


def _pack(batch: Batch) -> Words:
    records = np.empty((len(batch), 64 + 2 * batch.depth + 1), "<u4")
    records[:, :64] = batch.state.T
    records[:, 64:-1:2] = _handlers()[batch.ops].T
    is_command = batch.ops & KIND_MASK == COMMAND
    records[:, 65::2] = np.where(is_command, batch.values | COP2, batch.values).T
    records[:, -1] = _handlers()[NOTHING]
    return records


def _unpack(records: Words) -> Words:
    return np.ascontiguousarray(np.vstack([records[:, 65::2].T, records[:, :64].T]))
