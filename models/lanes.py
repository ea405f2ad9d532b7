"""Arithmetic that works alike on one integer and on a column of them, one lane a case."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# An int or an int64 array. NumPy's stubs cannot follow that union through arithmetic.
Lanes: TypeAlias = Any
Words: TypeAlias = NDArray[np.uint32]
Mask: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = NDArray[np.intp]

_NARROW = {16: np.int16, 32: np.int32}


class Symbolic:
    """A value that records what is done to it, which is how the datapath becomes a graph."""

    def apply(self, op: str, *operands: Lanes) -> Lanes:
        raise NotImplementedError


def signed(value: Lanes, bits: int) -> Lanes:
    """The low bits of a value, sign-extended."""
    if type(value) is np.ndarray and bits in _NARROW:
        return value.astype(_NARROW[bits]).astype(value.dtype)
    if isinstance(value, Symbolic):
        return value.apply("wrap", value, bits)
    half = 1 << bits - 1
    return ((value + half) & (2 * half - 1)) - half


def select(condition: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    if isinstance(condition, int):
        return chosen if condition else otherwise
    if isinstance(condition, Symbolic):
        return condition.apply("select", condition, chosen, otherwise)
    return np.where(condition, chosen, otherwise)


def only_if(condition: Lanes, value: Lanes) -> Lanes:
    """The value, or else zero. On columns, a product is far quicker than `select`."""
    return condition * value


def choose(index: Lanes, options: tuple[Lanes, ...]) -> Lanes:
    if isinstance(index, int):
        return options[index]
    if isinstance(index, Symbolic):
        return index.apply("choose", index, *options)
    chosen = options[0]
    for position, option in enumerate(options[1:], 1):
        chosen = np.where(index == position, option, chosen)
    return chosen


def clamp(value: Lanes, low: Lanes, high: Lanes) -> Lanes:
    if isinstance(value, int):
        return low if value < low else high if value > high else value
    if isinstance(value, Symbolic):
        return value.apply("clamp", value, low, high)
    return value.clip(np.int64(low), np.int64(high))


def in_any_lane(condition: Lanes) -> Lanes:
    return condition if isinstance(condition, int) else np.count_nonzero(condition)


def bit_length(value: Lanes) -> Lanes:
    """Of a value that is not negative and has at most 53 bits."""
    if isinstance(value, int):
        return value.bit_length()
    if isinstance(value, Symbolic):
        return value.apply("length", value)
    return np.frexp(value)[1].astype(np.int64)


def through_float(value: Lanes) -> Lanes:
    """Rounded to the 24 bits of a single-precision float."""
    if isinstance(value, Symbolic):
        return value.apply("float", value)
    rounded = np.float32(value)
    return int(rounded) if isinstance(value, int) else rounded.astype(np.int64)


def look_up(table: NDArray[np.int64], index: Lanes) -> Lanes:
    return table.item(index) if isinstance(index, int) else table.take(index, mode="clip")


def anywhere(matrix: NDArray[Any]) -> Mask:
    """The columns that hold anything but zero."""
    return np.asarray(matrix.any(axis=0))


def columns(matrix: Words, chosen: slice | Rows | Mask) -> Words:
    if isinstance(chosen, slice):
        return matrix[:, chosen]
    # Unlike indexing, `take` keeps each row contiguous.
    return matrix.take(np.flatnonzero(chosen) if chosen.dtype == bool else chosen, axis=1)
