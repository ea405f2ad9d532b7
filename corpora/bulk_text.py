"""Parse `.gte` text in bulk.

A trace has few distinct lines but for their values. So `case_text` parses one line of each shape,
and NumPy does the rest.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gtefuzz.corpora.case_text import MOST_REPEATED, LineError, Repeat, parse_line
from gtefuzz.models.cases import NOTHING, Case, Step
from gtefuzz.models.lanes import Mask, Rows, Words
from gtefuzz.models.stretches import Part, rows_of, stretches_of

_SHAPE_WORDS = 3  # of eight bytes each; a longer line is parsed by itself
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_MIXER, _SLOT_BITS = np.uint64(0x9E3779B97F4A7C15), 16  # of the hash that finds lines of one shape
_TRANSFER = re.compile(rb"(?i:write|read) \w+ 0x[0-9a-fA-F]{8}")
_NO_STEP = Step(NOTHING, 0)
_Eights = NDArray[np.uint64]


def parse_cases(text: str) -> list[Case]:
    return [each.case() for each in stretches_of(parse_text([text]))]


def parse_text(chunks: Iterable[str]) -> Iterator[Part]:
    """Each chunk is whole lines."""
    lines_before = repeated = 0
    for chunk in filter(None, chunks):
        lines = _Lines(chunk)
        rows = [*lines.steps(), np.arange(len(lines), dtype=np.uint32) + (lines_before + 1)]
        start = 0
        for at in np.flatnonzero(rows[0] == NOTHING).tolist():
            if start < at:
                yield [row[start:at] for row in rows]
            start, number = at + 1, lines_before + at + 1
            try:
                meaning = parse_line(lines[at])
                repeated += meaning.times - 1 if isinstance(meaning, Repeat) else 0
                if repeated >= MOST_REPEATED:
                    raise ValueError(f"a file may repeat steps at most {MOST_REPEATED:,} times")
            except ValueError as problem:
                raise LineError(number, problem) from None
            if isinstance(meaning, str):
                yield meaning
            elif isinstance(meaning, Repeat):
                once = [*rows_of([meaning.step or _NO_STEP]), np.array([number], np.uint32)]
                steps = [np.broadcast_to(row, meaning.times) for row in once]
                yield steps if meaning.step else meaning.times
        yield [row[start:] for row in rows]
        lines_before += len(lines)


class _Lines:
    def __init__(self, chunk: str) -> None:
        text = chunk.removesuffix("\n").encode(errors="replace") + b"\n"
        self._text = text + bytes(8 * _SHAPE_WORDS)
        self._ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        self._starts = np.concatenate([[0], self._ends[:-1] + 1])
        # The eight bytes from each place on.
        self._eights: _Eights = np.ndarray(len(self._text) - 7, "<u8", self._text, strides=(1,))

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, line: int) -> bytes:
        return self._text[self._starts[line] : self._ends[line]]

    def steps(self) -> list[Words]:
        """As rows. The op is NOTHING for a line that is not just a step."""
        values, has_value = _hexadecimal(self._eights[self._ends - 8])
        has_value &= self._ends - self._starts > 8
        models, each = self._alike(self._ends - self._starts - 8 * has_value), np.arange(len(self))
        is_transfer = np.zeros(len(self), bool)
        chosen = np.flatnonzero((models == each) & has_value)
        is_transfer[chosen] = [bool(_TRANSFER.fullmatch(self[at])) for at in chosen.tolist()]
        is_like = np.where(has_value, is_transfer[models], ~has_value[models])
        models = np.where(is_like, models, each)
        chosen, parsed = np.flatnonzero(models == each), np.zeros((3, len(self)), np.uint32)
        parsed[:, chosen] = rows_of([_step_in(self[at]) for at in chosen.tolist()])
        ops, own_values, ignored = (row[models] for row in parsed)
        return [ops, np.where(is_transfer[models], values, own_values), ignored]

    def _alike(self, lengths: Rows) -> Rows:
        """For each line, one that starts with the same so many bytes."""
        shape = [
            self._eights[self._starts + at] & _FIRST_BYTES[np.clip(lengths - at, 0, 8)]
            for at in range(0, 8 * _SHAPE_WORDS, 8)
        ]
        mixed = np.zeros(len(self), np.uint64)
        for word in shape:
            mixed = (mixed ^ mixed >> np.uint64(32) ^ word) * _MIXER
        slots, each = (mixed >> np.uint64(64 - _SLOT_BITS)).view(np.int64), np.arange(len(self))
        holders = np.empty(1 << _SLOT_BITS, np.intp)
        holders[slots] = each
        models = holders[slots]
        is_same = (lengths == lengths[models]) & (lengths <= 8 * _SHAPE_WORDS)
        for word in shape:
            is_same &= word == word[models]
        return np.where(is_same, models, each)


def _step_in(line: bytes) -> Step:
    try:
        meaning = parse_line(line)
    except ValueError:  # which is raised again when the lines before it have been handed on
        return _NO_STEP
    return meaning if isinstance(meaning, Step) else _NO_STEP


@cache
def _byte_of_two_digits() -> NDArray[np.uint16]:
    """More than 0xFF where they are not digits."""
    digits = np.full(256, 0x100, np.uint16)
    digits[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]
    return (digits[np.newaxis] << 4 | digits[:, np.newaxis]).astype(np.uint16).ravel()


def _hexadecimal(eights: _Eights) -> tuple[Words, Mask]:
    pairs = _byte_of_two_digits().take(eights.view("<u2"))
    is_number = pairs.view(np.uint64) & np.uint64(0xFF00FF00FF00FF00) == 0
    return pairs.astype(np.uint8).view(">u4"), is_number
