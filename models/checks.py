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
    role: str  # the same for all the checks that one line of an emulator would make
    low: int
    high: int
    low_flag: int
    high_flag: int
    excess: Excess
    row: int | None = None
    column: int | None = None


def _limiter(name: str, role: str, low: int, high: int, flag: int, row: int | None = None) -> Check:
    return Check(name, role, low, high, flag, flag, Excess.CLAMPED, row)


def _sum_44(name: str, row: int, column: int | None = None) -> Check:
    flags = 1 << 27 - row, 1 << 30 - row
    return Check(name, "sum", -(1 << 43), (1 << 43) - 1, *flags, Excess.WRAPPED, row, column)


def _sum_32(name: str, row: int | None = None) -> Check:
    return Check(name, "mac0-sum", -(1 << 31), (1 << 31) - 1, 1 << 15, 1 << 16, Excess.KEPT, row)


SUM = tuple(_sum_44(f"row {row + 1} sum", row) for row in range(3))
PARTIAL_SUM = tuple(
    tuple(_sum_44(f"row {row + 1} sum after product {each + 1}", row, each) for each in range(3))
    for row in range(3)
)
IR = tuple(
    _limiter(f"IR{row + 1} limit", "ir-limit", -0x8000, 0x7FFF, 1 << 24 - row, row)
    for row in range(3)
)
IR3_FLAG_ONLY = Check("IR3 flag", "ir3-flag", -0x8000, 0x7FFF, 1 << 22, 1 << 22, Excess.KEPT, 2)
IR3_VALUE_ONLY = _limiter("IR3 limit", "ir-limit", -0x8000, 0x7FFF, 0, 2)
COLOUR = tuple(
    _limiter(f"{name} limit", "colour-limit", 0, 0xFF, 1 << 21 - row, row)
    for row, name in enumerate("RGB")
)
SZ3 = _limiter("SZ3 limit", "depth-limit", 0, 0xFFFF, 1 << 18)
OTZ = _limiter("OTZ limit", "depth-limit", 0, 0xFFFF, 1 << 18)
DIVIDE_OVERFLOW = Check("H minus twice SZ3", "overflow", -(1 << 17), -1, 0, 1 << 17, Excess.KEPT)
QUOTIENT = _limiter("quotient cap", "quotient-cap", -(1 << 43), 0x1FFFF, 0)
MAC0 = _sum_32("MAC0 sum")
SCREEN_SUM = (_sum_32("SX sum", 0), _sum_32("SY sum", 1))
SCREEN = (
    _limiter("SX limit", "screen-limit", -0x400, 0x3FF, 1 << 14, 0),
    _limiter("SY limit", "screen-limit", -0x400, 0x3FF, 1 << 13, 1),
)
IR0 = _limiter("IR0 limit", "ir0-limit", 0, 0x1000, 1 << 12)
