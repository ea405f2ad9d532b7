"""How wrong an answer is. A cell is a field of a register, or a bit of FLAG."""

import numpy as np

from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.lanes import Lanes, Rows, Words

_PACKED = [register for register in range(64) if len(reg.FIELDS[register]) > 1]


def cells_of(register: int, bits: Lanes) -> Lanes:
    """A bit for each cell in which some of these bits lie."""
    if register == reg.FLAG:
        return bits
    if register not in _PACKED:
        return (bits != 0).astype(np.uint8)
    fields = enumerate(reg.FIELDS[register])
    return sum((bits & field.mask != 0).astype(np.uint8) << at for at, field in fields)


def cells(bits: Words) -> Words:
    """As `cells_of`, for all 64 registers."""
    found: Words = (bits != 0).astype(np.uint32)
    for register in (*_PACKED, reg.FLAG):
        if found[register].any():
            found[register] = cells_of(register, bits[register])
    return found


def wrong_cells(seen: Comparison) -> Words:
    return cells(seen.wrong.registers)


def count(marked: Words) -> Rows:
    """For each case."""
    counts: Rows = np.bitwise_count(marked).sum(axis=0, dtype=np.intp)
    return counts


def cost(seen: Comparison) -> int:
    return int(count(wrong_cells(seen.mismatches)).sum())
