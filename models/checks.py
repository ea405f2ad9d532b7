"""Every range test in the datapath, with its limits and its bits in FLAG."""

from dataclasses import dataclass
from enum import Enum, auto


class Excess(Enum):
    """What becomes of a value that is out of range."""

    CLAMPED = auto()
    WRAPPED = auto()
    KEPT = auto()


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    low: int
    high: int
    low_flag: int
    high_flag: int
    excess: Excess


def _limiter(name: str, low: int, high: int, flag: int) -> Check:
    return Check(name, low, high, flag, flag, Excess.CLAMPED)


def _sum_44(name: str, row: int) -> Check:
    return Check(name, -(1 << 43), (1 << 43) - 1, 1 << 27 - row, 1 << 30 - row, Excess.WRAPPED)


def _sum_32(name: str) -> Check:
    return Check(name, -(1 << 31), (1 << 31) - 1, 1 << 15, 1 << 16, Excess.KEPT)


SUM = tuple(_sum_44(f"row {row + 1} sum", row) for row in range(3))
PARTIAL_SUM = tuple(
    tuple(_sum_44(f"row {row + 1} sum after product {column + 1}", row) for column in range(3))
    for row in range(3)
)
IR = tuple(_limiter(f"IR{row + 1} limit", -0x8000, 0x7FFF, 1 << 24 - row) for row in range(3))
IR3_FLAG_ONLY = Check("IR3 flag", -0x8000, 0x7FFF, 1 << 22, 1 << 22, Excess.KEPT)
IR3_VALUE_ONLY = _limiter("IR3 limit", -0x8000, 0x7FFF, 0)
COLOUR = tuple(_limiter(f"{name} limit", 0, 0xFF, 1 << 21 - row) for row, name in enumerate("RGB"))
SZ3 = _limiter("SZ3 limit", 0, 0xFFFF, 1 << 18)
OTZ = _limiter("OTZ limit", 0, 0xFFFF, 1 << 18)
DIVIDE_OVERFLOW = Check("H minus twice SZ3", -(1 << 17), -1, 0, 1 << 17, Excess.KEPT)
QUOTIENT = _limiter("quotient cap", -(1 << 43), 0x1FFFF, 0)
MAC0 = _sum_32("MAC0 sum")
SCREEN_SUM = (_sum_32("SX sum"), _sum_32("SY sum"))
SCREEN = (
    _limiter("SX limit", -0x400, 0x3FF, 1 << 14),
    _limiter("SY limit", -0x400, 0x3FF, 1 << 13),
)
IR0 = _limiter("IR0 limit", 0, 0x1000, 1 << 12)
