"""The `.gtb` format: a heading, then five bytes an operation. See docs/formats.md."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BufferedReader

import numpy as np

from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, REGISTER_MASK, WRITE
from gtefuzz.models.commands import WORD_MASK
from gtefuzz.models.lanes import Words
from gtefuzz.models.stretches import Part, Stretch

SUFFIX = ".gtb"
MAGIC, VERSION = b"\x89GTETRACE", 1
HEADING = MAGIC + bytes([VERSION])
MOST_FRAMES = 1 << 24  # three days of play
_RECORD = np.dtype([("tag", "u1"), ("value", "<u4")])
_FRAMES, _CASE, _END = 1, 2, 3  # the tags that are no step
_RECORDS_A_READ = 1 << 16  # which stay in a core's cache


def _tags_of(ops: Words) -> Words:
    return ((ops & KIND_MASK) >> 2 | ops & REGISTER_MASK).astype(np.uint32)


_STEP_OPS = np.array([*range(WRITE, WRITE + 64), COMMAND, *range(READ, READ + 64)], np.uint32)
_OPS = np.full(256, NOTHING, np.uint32)
_OPS[_tags_of(_STEP_OPS)] = _STEP_OPS


def parse_binary(file: BufferedReader, on_cut: Callable[[], None]) -> Iterator[Part]:
    """Raises ValueError."""
    if (version := file.read(len(MAGIC) + 1)[len(MAGIC) :]) and version[0] != VERSION:
        raise ValueError(f"a binary trace of version {version[0]} needs a newer gtefuzz")
    done, frames, has_ended = 0, 0, False
    for data in iter(partial(file.read, _RECORDS_A_READ * _RECORD.itemsize), b""):
        records = np.frombuffer(data, _RECORD, len(data) // _RECORD.itemsize)
        ops, values, start = _OPS.take(records["tag"]), records["value"].astype(np.uint32), 0
        is_odd = (ops == NOTHING) | (ops == COMMAND) & (values > WORD_MASK)
        for at in np.flatnonzero(is_odd).tolist():
            yield ops[start:at], values[start:at]
            start, (tag, value) = at + 1, records[at].item()
            frames += value * (tag == _FRAMES)
            if frames > MOST_FRAMES:
                raise ValueError(f"a trace may have at most {MOST_FRAMES:,} frames")
            if tag not in (_FRAMES, _CASE, _END):
                place = len(MAGIC) + 1 + done + at * _RECORD.itemsize
                raise ValueError(f"it is damaged: the record at byte {place:,} is no operation")
            if tag != _END:
                yield value if tag == _FRAMES else ""
        yield ops[start:], values[start:]
        done, has_ended = done + len(data), data[len(data) - _RECORD.itemsize :] == _record(_END)
    if not has_ended or done % _RECORD.itemsize:
        on_cut()


def format_binary(stretches: Iterable[Stretch]) -> Iterator[bytes]:
    """Of steps with no mask and no way."""
    yield HEADING
    frame = 0
    for position, stretch in enumerate(stretches):
        if not stretch.continues and (position or not len(stretch)):
            yield _record(_CASE)
        records = np.empty(len(stretch), _RECORD)
        records["tag"], records["value"] = _tags_of(stretch.ops), stretch.values
        ended = np.diff(stretch.frames, prepend=frame)
        marks = np.flatnonzero(ended)
        marked = np.array([(_FRAMES, each) for each in ended[marks].tolist()], _RECORD)
        yield np.insert(records, marks, marked).tobytes()
        frame += int(ended.sum())
    yield _record(_END)


def _record(tag: int) -> bytes:
    return bytes([tag, 0, 0, 0, 0])
