"""A small assembler for the PlayStation's R3000A. It never fills a delay slot."""

import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from gtefuzz.models.commands import COP2

_REGISTER_NAMES = """
    zero at v0 v1 a0 a1 a2 a3 t0 t1 t2 t3 t4 t5 t6 t7
    s0 s1 s2 s3 s4 s5 s6 s7 t8 t9 k0 k1 gp sp fp ra
"""
_REGISTERS = {name: number for number, name in enumerate(_REGISTER_NAMES.split())}
_REGISTERS |= {f"r{number}": number for number in range(32)}

# Operand letters: registers s, t and d; coprocessor registers c (as rd) and g (as rt);
# shift h, immediate i, branch target b, jump target j, command word w, whole word x.
_FORMS = {
    "": {"nop": 0, "rfe": 0x42000010},
    "dth": {"sll": 0x00, "srl": 0x02, "sra": 0x03},
    "dst": {"addu": 0x21, "subu": 0x23, "and": 0x24, "or": 0x25, "xor": 0x26}
    | {"slt": 0x2A, "sltu": 0x2B},
    "ds": {"move": 0x21},
    "st": {"divu": 0x1B},
    "d": {"mfhi": 0x10, "mflo": 0x12},
    "s": {"jr": 0x08, "jalr": 0xF809},
    "j": {"j": 0x02 << 26, "jal": 0x03 << 26},
    "b": {"b": 0x04 << 26, "bc2f": 0x49000000, "bc2t": 0x49010000},
    "sb": {"beqz": 0x04 << 26, "bnez": 0x05 << 26},
    "stb": {"beq": 0x04 << 26, "bne": 0x05 << 26},
    "tsi": {"addiu": 0x09 << 26, "sltiu": 0x0B << 26, "andi": 0x0C << 26, "ori": 0x0D << 26}
    | {"slti": 0x0A << 26},
    "ti": {"lui": 0x0F << 26},
    "tis": {"lw": 0x23 << 26, "lbu": 0x24 << 26, "lhu": 0x25 << 26}
    | {"sb": 0x28 << 26, "sh": 0x29 << 26, "sw": 0x2B << 26},
    "gis": {"lwc2": 0x32 << 26, "swc2": 0x3A << 26},
    "tc": {"mfc0": 0x40000000, "mtc0": 0x40800000, "mfc2": 0x48000000, "cfc2": 0x48400000}
    | {"mtc2": 0x48800000, "ctc2": 0x48C00000},
    "w": {"cop2": COP2},
    "x": {".word": 0},
}
_INSTRUCTIONS = {name: (form, bits) for form, each in _FORMS.items() for name, bits in each.items()}
_POSITIONS = {"s": 21, "t": 16, "g": 16, "d": 11, "c": 11, "h": 6}

_Statement = tuple[str, list[str]]  # an instruction and its operands


@dataclass(frozen=True)
class Program:
    origin: int
    code: bytes
    labels: dict[str, int]

    def as_exe(self) -> bytes:
        """A PS-X EXE that starts at the program's first instruction."""
        body = self.code + bytes(-len(self.code) % 2048)
        header = struct.pack(
            "<8s8x4I16xI", b"PS-X EXE", self.origin, 0, self.origin, len(body), 0x801FFF00
        )
        return header.ljust(2048, b"\0") + body


def assemble(source: str, origin: int) -> Program:
    """Besides instructions there are labels, `li`, `.word`, `.string` and `.align`."""
    labels: dict[str, int] = {}
    statements: list[_Statement | int] = []
    for line in source.splitlines():
        label, alignment, some = _parse(line)
        address = origin + 4 * len(statements)
        if label:
            labels[label] = address
        statements += [0] * (-address % alignment // 4) if alignment else some
    words = [
        each if isinstance(each, int) else _encode(*each, origin + 4 * index, labels)
        for index, each in enumerate(statements)
    ]
    return Program(origin, struct.pack(f"<{len(words)}I", *words), labels)


@lru_cache(maxsize=1 << 14)
def _parse(line: str) -> tuple[str, int, tuple[_Statement | int, ...]]:
    """A line's label, alignment and statements, each as its word unless that needs an address."""
    text, name = re.sub(r'#[^"]*$', "", line).strip(), ""
    if label := re.match(r"(\w+):\s*", text):
        text, name = text[label.end() :], label[1]
    if text.startswith(".align"):
        return name, int(text.split()[1]), ()
    return name, 0, tuple(map(_settled, _expand(*text.partition(" ")[::2]) if text else ()))


def _settled(statement: _Statement) -> _Statement | int:
    if "b" not in _INSTRUCTIONS[statement[0]][0]:
        with suppress(ValueError):  # it names a label
            return _encode(*statement, 0, {})
    return statement


def _expand(name: str, rest: str) -> list[_Statement]:
    if name == ".string":
        text = rest.strip()[1:-1].replace("\\n", "\n").encode("ascii")
        text += bytes(4 - len(text) % 4)
        return [(".word", [str(word)]) for (word,) in struct.iter_unpack("<I", text)]
    operands = re.findall(r"[^\s,()]+", rest)
    if name == "li":
        register, value = operands
        return [("lui", [register, f"high:{value}"]), ("ori", [register, register, f"low:{value}"])]
    return [(name, operands)]


def _encode(name: str, operands: list[str], address: int, labels: dict[str, int]) -> int:
    form, word = _INSTRUCTIONS[name]
    for letter, operand in zip(form, operands, strict=True):
        value = _REGISTERS[operand] if letter in "std" else _number(operand, labels)
        if letter == "b":
            value = (value - address - 4) >> 2
        if letter in "bi":
            if not -0x8000 <= value <= (0xFFFF if name in ("lui", "andi", "ori") else 0x7FFF):
                raise ValueError(f"{operand} is out of range for {name}")
            word |= value & 0xFFFF
        elif letter == "j":
            word |= value >> 2 & 0x3FFFFFF
        else:
            word |= value << _POSITIONS.get(letter, 0) & 0xFFFFFFFF
    return word


def _number(text: str, labels: dict[str, int]) -> int:
    half, _, text = text.rpartition(":")
    value = labels[text] if text in labels else int(text, 0)
    return {"high": value >> 16 & 0xFFFF, "low": value & 0xFFFF, "": value}[half]
