"""The 64 registers: their names, the fields inside them, and the bits of FLAG."""

import re
from typing import NamedTuple

from gtefuzz.models.lanes import Lanes, signed

NAMES = tuple(
    """
    VXY0 VZ0 VXY1 VZ1 VXY2 VZ2 RGBC OTZ IR0 IR1 IR2 IR3 SXY0 SXY1 SXY2 SXYP
    SZ0 SZ1 SZ2 SZ3 RGB0 RGB1 RGB2 RES1 MAC0 MAC1 MAC2 MAC3 IRGB ORGB LZCS LZCR
    RT11RT12 RT13RT21 RT22RT23 RT31RT32 RT33 TRX TRY TRZ L11L12 L13L21 L22L23 L31L32 L33
    RBK GBK BBK LR1LR2 LR3LG1 LG2LG3 LB1LB2 LB3 RFC GFC BFC OFX OFY H DQA DQB ZSF3 ZSF4 FLAG
    """.split()  # noqa: SIM905
)

VXY0, VZ0, VXY1, VZ1, VXY2, VZ2, RGBC, OTZ, IR0, IR1, IR2, IR3, SXY0, SXY1, SXY2, SXYP = range(16)
SZ0, SZ1, SZ2, SZ3, RGB0, RGB1, RGB2, RES1, MAC0, MAC1, MAC2, MAC3 = range(16, 28)
IRGB, ORGB, LZCS, LZCR = range(28, 32)
OFX, OFY, H, DQA, DQB, ZSF3, ZSF4, FLAG = range(56, 64)

# A matrix fills five registers and the vector after it three; each goes by its first.
ROTATION, TRANSLATION = 32, 37
LIGHT, BACKGROUND = 40, 45
LIGHT_COLOUR, FAR_COLOUR = 48, 53
MATRIX_CORNERS = (ROTATION + 4, LIGHT + 4, LIGHT_COLOUR + 4)

# Writing these changes other registers or nothing, so a state is loaded without them.
SIDE_EFFECTS = (SXYP, IRGB, ORGB, LZCR)
STORED = tuple(register for register in range(64) if register not in SIDE_EFFECTS)

SIGNED_16 = frozenset({VZ0, VZ1, VZ2, IR0, IR1, IR2, IR3, *MATRIX_CORNERS, H, DQA, ZSF3, ZSF4})
UNSIGNED_16 = frozenset({OTZ, SZ0, SZ1, SZ2, SZ3})

FLAG_WRITABLE = 0x7FFFF000
FLAG_ERRORS = 0x7F87E000
FLAG_BITS = {
    31: "error summary",
    **{30 - row: f"MAC{row + 1} positive overflow" for row in range(3)},
    **{27 - row: f"MAC{row + 1} negative overflow" for row in range(3)},
    **{24 - row: f"IR{row + 1} saturated" for row in range(3)},
    **{21 - row: f"colour {channel} saturated" for row, channel in enumerate("RGB")},
    18: "SZ3 or OTZ saturated",
    17: "divide overflow",
    16: "MAC0 positive overflow",
    15: "MAC0 negative overflow",
    14: "SX2 saturated",
    13: "SY2 saturated",
    12: "IR0 saturated",
    **dict.fromkeys(range(11, -1, -1), "unused"),
}


class Field(NamedTuple):
    """One number inside a register, as commands understand it."""

    name: str
    register: int
    shift: int
    bits: int
    is_signed: bool

    @property
    def mask(self) -> int:
        return ((1 << self.bits) - 1) << self.shift

    @property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    def extract(self, word: Lanes) -> Lanes:
        value = (word & self.mask) >> self.shift
        return signed(value, self.bits) if self.is_signed else value

    def insert(self, word: Lanes, value: Lanes) -> Lanes:
        return word & ~self.mask | (value << self.shift) & self.mask


def _fields(register: int) -> tuple[Field, ...]:
    name = NAMES[register]
    if "XY" in name:
        parts = [name.replace("XY", axis) for axis in "XY"]
    elif name.startswith("RGB"):
        parts = [channel + name[3].strip("C") for channel in ("R", "G", "B", "CODE")]
    else:
        parts = re.findall(r"(?:RT|L[RGB]?)\d+", name) or [name]
    unsigned = register in UNSIGNED_16 or register == H or len(parts) == 4
    bits = 16 if register in SIGNED_16 | UNSIGNED_16 else 32 // len(parts)
    return tuple(
        Field(part, register, position * bits, bits, not unsigned)
        for position, part in enumerate(parts)
    )


FIELDS = tuple(_fields(register) for register in range(64))

_BY_SPELLING = {
    spelling: register
    for register, name in enumerate(NAMES)
    for spelling in (name, str(register), f"{register:02}")
}


def parse_register(text: str) -> int:
    try:
        return _BY_SPELLING[text.upper()]
    except KeyError:
        raise ValueError(f"{text!r} is not a register: give a name or a number 0-63") from None
