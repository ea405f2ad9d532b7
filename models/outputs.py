"""The outputs of a step and the stages that commands share, by the names that findings use.

A set of outputs is 64 words: all ones for a register, and single bits for FLAG.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, WHOLE
from gtefuzz.models.commands import Command
from gtefuzz.models.lanes import Mask, Words, anywhere

CELLS = {name: (register, WHOLE) for register, name in enumerate(reg.NAMES[: reg.FLAG])}
CELLS |= {f"FLAG{bit}": (reg.FLAG, 1 << bit) for bit in reversed(range(32))}
# Registers that are computed from others as they are read.
MIRRORS: dict[int, tuple[int, ...]] = {reg.SXYP: (reg.SXY2,), reg.LZCR: (reg.LZCS,)}
MIRRORS |= dict.fromkeys((reg.IRGB, reg.ORGB), (reg.IR1, reg.IR2, reg.IR3))


FLAG_CELLS = tuple(CELLS)[reg.FLAG :]


def bits_of(names: Iterable[str]) -> Words:
    bits = np.zeros(64, np.uint32)
    for register, mask in (CELLS[name] for name in names if name in CELLS):
        bits[register] |= mask
    return bits


def names_of(wrong: Words) -> tuple[str, ...]:
    """The outputs in which any of these cases has a bit."""
    bits = np.bitwise_or.reduce(wrong.reshape(64, -1), axis=1)
    return tuple(name for name, (register, mask) in CELLS.items() if bits[register] & mask)


@dataclass(frozen=True)
class Family:
    title: str
    names: tuple[str, ...]

    @property
    def is_flags(self) -> bool:
        return self.names[0].startswith("FLAG")

    def spoilt_in(self, wrong: Words) -> Mask:
        bits = bits_of(self.names)
        return anywhere(wrong[bits != 0] & bits[bits != 0, np.newaxis])


def _registers(title: str, pattern: str) -> Family:
    return Family(title, tuple(name for name in CELLS if re.fullmatch(pattern, name)))


def _flags(title: str, highest: int, lowest: int) -> Family:
    bits = f"bit {highest}" if highest == lowest else f"bits {lowest}-{highest}"
    names = tuple(f"FLAG{bit}" for bit in range(highest, lowest - 1, -1))
    return Family(f"{title} (FLAG {bits})", names)


# Values in the order of the data, and then flags: the first that is wrong is nearest the bug.
FAMILIES = {
    "mac": _registers("MAC1-3", "MAC[123]"),
    "ir": _registers("IR1-3", "IR[123]"),
    "sz": _registers("SZ FIFO", "SZ."),
    "sxy": _registers("screen coordinates", "SXY."),
    "mac0": _registers("MAC0", "MAC0"),
    "otz": _registers("OTZ", "OTZ"),
    "ir0": _registers("IR0", "IR0"),
    "rgb": _registers("colour FIFO", "RGB[012]"),
    "vectors": _registers("input vectors", "V.*"),
    "matrices": _registers("matrices", r"(RT|L[RGB]?)\d.*"),
    "translation": _registers("translation", "TR."),
    "background": _registers("background colour", ".BK"),
    "far-colour": _registers("far colour", ".FC"),
    "offset": _registers("screen offset", "OF."),
    "zsf": _registers("ZSF3 or ZSF4", "ZSF."),
    **{name.lower(): _registers(name, name) for name in ("RGBC", "RES1", "H", "DQA", "DQB")},
    "orgb": _registers("IRGB or ORGB", "[IO]RGB"),
    "lzcr": _registers("LZCS or LZCR", "LZC."),
    "sum-flags": _flags("44-bit overflow flags", 30, 25),
    "ir-flags": _flags("IR saturation flags", 24, 22),
    "z-flag": _flags("depth saturation flag", 18, 18),
    "divide-flag": _flags("divide overflow flag", 17, 17),
    "mac0-flags": _flags("MAC0 overflow flags", 16, 15),
    "sxy-flags": _flags("screen saturation flags", 14, 13),
    "ir0-flag": _flags("IR0 saturation flag", 12, 12),
    "rgb-flags": _flags("colour saturation flags", 21, 19),
    "flag": _registers("FLAG", r"FLAG(31|1[01]|\d)"),
}


def _actions(names: str) -> frozenset[int]:
    return frozenset(COMMAND | Command[name] for name in names.split())


_LIGHT = _actions("NCS NCT NCCS NCCT NCDS NCDT")
_LIGHT_COLOUR = _LIGHT | _actions("CC CDP")
_PERSPECTIVE = _actions("RTPS RTPT")
_MATRIX = _LIGHT_COLOUR | _PERSPECTIVE | _actions("MVMVA")
_DEPTH_CUE = _actions("NCDS NCDT CDP DCPL DPCS DPCT INTPL")
_COLOUR = _LIGHT_COLOUR | _DEPTH_CUE | _actions("GPF GPL")

# The commands that share some code in most emulators.
STAGES = {
    "decoder": frozenset(COMMAND | command for command in Command),
    "limiter": _MATRIX | _COLOUR | _actions("OP SQR"),
    "accumulator": _MATRIX | _DEPTH_CUE | _actions("GPL"),
    "colour": _COLOUR,
    "matrix": _MATRIX,
    "light-colour": _LIGHT_COLOUR,
    "tint": _actions("NCCS NCCT NCDS NCDT CC CDP DCPL"),
    "depth-cue": _DEPTH_CUE,
    "light": _LIGHT,
    "scalar-sum": _PERSPECTIVE | _actions("NCLIP AVSZ3 AVSZ4"),
    "perspective": _PERSPECTIVE,
    "average": _actions("AVSZ3 AVSZ4"),
    "interpolation": _actions("GPF GPL"),
    **{
        f"{single}-{triple}".lower(): _actions(f"{single} {triple}")
        for single, triple in (("NCS", "NCT"), ("NCCS", "NCCT"), ("NCDS", "NCDT"), ("DPCS", "DPCT"))
    },
    **{command.name.lower(): frozenset({COMMAND | command}) for command in Command},
}
