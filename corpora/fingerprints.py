"""What a target got wrong on the fixed set, small enough for a baseline.

For each step there is a row an output and a column a case. A mark is RIGHT, UNKNOWN, or else a
few bits of the wrong value. So fewer wrong cells can be told from other ones, as no hash could.
"""

import base64
import zlib

import msgspec
import numpy as np
from numpy.typing import NDArray

from gtefuzz.corpora.files import MAX_WHOLE_BYTES
from gtefuzz.models.cases import STEPS, step_name
from gtefuzz.models.outputs import CELLS

RIGHT, UNKNOWN = 0, 16  # the marks between them stand for wrong values
FATAL = 1  # in the first row, of a crash's fingerprint
ROWS = len(CELLS)

Marks = NDArray[np.uint8]
Fingerprint = dict[int, Marks]  # by action
# For each step, its number of cases and the rows that have a mark.
_Packed = dict[str, tuple[int, dict[int, bytes]]]
_MOST_CASES = 1 << 13  # more than the fixed set has for a step


def spell(fingerprint: Fingerprint) -> str:
    packed = {
        step_name(action): (
            marks.shape[1],
            {row: marks[row].tobytes() for row in np.flatnonzero(marks.any(axis=1)).tolist()},
        )
        for action, marks in fingerprint.items()
    }
    return base64.b64encode(zlib.compress(msgspec.msgpack.encode(packed), 9)).decode()


def parse(text: str) -> Fingerprint:
    """Raises ValueError."""
    fingerprint = {}
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(text), MAX_WHOLE_BYTES)
        for step, (count, rows) in msgspec.msgpack.decode(data, type=_Packed).items():
            marks = fingerprint[STEPS[step]] = np.zeros((ROWS, min(count, _MOST_CASES)), np.uint8)
            for row, stored in rows.items():
                marks[row] = np.frombuffer(stored, np.uint8)
    except (ValueError, LookupError, zlib.error):
        raise ValueError("the fingerprint is damaged") from None
    return fingerprint
