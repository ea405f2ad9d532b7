"""The 22 commands and the 25-bit words that issue them."""

import re
from enum import IntEnum
from functools import lru_cache

from gtefuzz.models.lanes import Lanes


class Command(IntEnum):
    RTPS = 0x01
    NCLIP = 0x06
    OP = 0x0C
    DPCS = 0x10
    INTPL = 0x11
    MVMVA = 0x12
    NCDS = 0x13
    CDP = 0x14
    NCDT = 0x16
    NCCS = 0x1B
    CC = 0x1C
    NCS = 0x1E
    NCT = 0x20
    SQR = 0x28
    DCPL = 0x29
    DPCT = 0x2A
    AVSZ3 = 0x2D
    AVSZ4 = 0x2E
    RTPT = 0x30
    GPF = 0x3D
    GPL = 0x3E
    NCCT = 0x3F


DEFINED = frozenset(Command)
_CYCLES = (15, 8, 6, 8, 8, 8, 19, 13, 44, 17, 11, 14, 30, 5, 8, 17, 5, 6, 23, 5, 5, 39)
CYCLES: dict[int, int] = dict(zip(Command, _CYCLES, strict=True))
COP2 = 0x4A000000
WORD_MASK = 0x1FFFFFF
NUMBER_MASK = 0x3F
SF, LM = 1 << 19, 1 << 10
MVMVA_OPERANDS = 0x7E000

# Option name: its lowest bit and its width.
OPTIONS = {"sf": (19, 1), "mx": (17, 2), "v": (15, 2), "cv": (13, 2), "lm": (10, 1)}


def option(word: Lanes, name: str) -> Lanes:
    shift, bits = OPTIONS[name]
    return (word >> shift) & ((1 << bits) - 1)


def mode_bits(number: int) -> int:
    """The bits of a word that choose how this command works."""
    return SF | LM | (MVMVA_OPERANDS if number == Command.MVMVA else 0)


def reserved_bits(number: int) -> int:
    """The bits of a word that this command ignores."""
    return WORD_MASK & ~NUMBER_MASK & ~mode_bits(number)


def command_name(number: int) -> str:
    return Command(number).name if number in DEFINED else f"command {number:#04x}"


def format_word(word: int) -> str:
    number = word & NUMBER_MASK
    if number not in DEFINED:
        return f"{word:#09x}"
    names = OPTIONS if number == Command.MVMVA else ("sf", "lm")
    options = [f"{name}={option(word, name)}" for name in names]
    if reserved := word & reserved_bits(number):
        options.append(f"reserved={reserved:#09x}")
    return f"{Command(number).name.lower()} {', '.join(options)}"


def parse_command(text: str) -> Command:
    try:
        return Command[text.upper().replace("DPCL", "DCPL")]
    except KeyError:
        raise ValueError(f"{text!r} is not a GTE command") from None


@lru_cache(maxsize=1024)  # a trace repeats a few words millions of times
def parse_word(text: str) -> int:
    """Read a 25-bit word, a whole COP2 instruction, or what `format_word` prints."""
    text = text.strip().lower()
    if re.fullmatch(r"0x[0-9a-f]+", text):
        word = int(text, 16)
        if word & ~WORD_MASK not in (0, COP2):
            raise ValueError(f"{text} is neither a 25-bit word nor a COP2 command instruction")
        return word & WORD_MASK
    mnemonic, *settings = re.split(r"[\s,]+", re.sub(r"\s*=\s*", "=", text).rstrip(","))
    if not mnemonic[:1].isalpha():
        raise ValueError(f"{text!r} is not a command: write it as 0x0080001 or as rtps sf=1, lm=0")
    command = parse_command(mnemonic)
    word, seen = int(command), set()
    for setting in settings:
        name, _, value = setting.partition("=")
        if name in seen:
            raise ValueError(f"{name} is given twice")
        seen.add(name)
        word |= _option_bits(command, name, value)
    return word


def _option_bits(command: Command, name: str, value: str) -> int:
    if name == "reserved" and re.fullmatch(r"0x[0-9a-f]+|0", value):
        if int(value, 16) & ~reserved_bits(command):
            raise ValueError(f"{value} has bits that are not reserved in {command.name}")
        return int(value, 16)
    if name not in OPTIONS:
        raise ValueError(f"{name!r} is not an option: write sf=, lm=, mx=, v=, cv= or reserved=0x")
    shift, bits = OPTIONS[name]
    if not re.fullmatch(r"[0-3]", value) or int(value) >> bits:
        raise ValueError(f"{name} must be a number from 0 to {(1 << bits) - 1}, not {value!r}")
    return int(value) << shift
