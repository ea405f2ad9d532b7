"""Bugs that no cause can explain, to add to a C GTE: noise, crashes and flakes."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

KINDS = ("noise", "simple crash", "scattered crash", "flake")

_MACS, _IRS = [f"gte.mac[{i}]" for i in range(3)], [f"gte.ir[{i}]" for i in range(3)]
_VECTOR = [f"gte.v[0].{axis}" for axis in "xyz"]
_COLOUR = [*_MACS, *_IRS, "gte.rgb[2].r", "gte.rgb[2].b"]
_SCREEN = ["gte.mac0", *_MACS, *_IRS, "gte.sxy[2].x", "gte.sz[3]"]
_DEPTHS = [f"gte.sz[{i}]" for i in (1, 2, 3)]
# By command: some of its 16-bit inputs, and some of its outputs.
_COMMANDS = {
    **dict.fromkeys((0x01, 0x30), ([*_VECTOR, "gte.h", "gte.dqa"], _SCREEN)),
    **dict.fromkeys((0x13, 0x16, 0x1B, 0x1E, 0x20, 0x3F), (_VECTOR, _COLOUR)),
    **dict.fromkeys((0x11, 0x14, 0x29, 0x3D, 0x3E), (["gte.ir0", *_IRS], _COLOUR)),
    **dict.fromkeys((0x0C, 0x28), (_IRS, _MACS + _IRS)),
    **dict.fromkeys((0x2D, 0x2E), (_DEPTHS, ["gte.mac0", "gte.otz"])),
    0x06: ([f"gte.sxy[{i}].{axis}" for i in range(3) for axis in "xy"], ["gte.mac0"]),
    0x12: (_VECTOR + _IRS, _MACS + _IRS),
    0x1C: (_IRS, _COLOUR),
}

_REAL = """#include <time.h>
#define DIE() abort()
static int strikes(int one_in) {
    static int seeded;
    if (!seeded++) srand(time(NULL) * 65599 + getpid());
    return rand() % one_in == 0;
}
static uint32_t troubled_get(unsigned reg) { return get(reg); }
"""
_TAME = """#define DIE() (gte.dead = 1)
static int strikes(int one_in) { return 1; }
static uint32_t troubled_get(unsigned reg) { return gte.dead ? 0xdeadbeef : get(reg); }
"""
_HASH = """static uint32_t hash(uint32_t a, uint32_t b) {
    a = (a * 0x9e3779b1u ^ b) * 0x85ebca6bu + 0x27d4eb2fu;
    return (a ^ a >> 15) * 0xc2b2ae35u >> 8;
}
"""


@dataclass(frozen=True)
class Trouble:
    kind: str
    before: str  # C that runs before the command
    after: str = ""

    def __str__(self) -> str:
        return f"{self.kind}: {self.before} {self.after}".strip()


def draw(kind: str, rng: random.Random) -> Trouble:
    number = rng.choice(list(_COMMANDS))
    inputs, outputs = _COMMANDS[number]
    (a, b), output = rng.sample(inputs, 2), rng.choice(outputs)
    here, name = f"(word & 0x3f) == {number:#04x}", f"noise_{rng.getrandbits(24):06x}"
    simple = [f"(uint16_t){a} == 0x8000", f"(int16_t){a} < 0", f"(int16_t){a} > 0x4000"]
    simple += ["(word & 0x80400) == 0x400", *["(word >> 17 & 3) == 3"] * (number == 0x12)]
    scattered = f"((uint16_t){a} * 7 + (uint16_t){b}) % {rng.choice((13, 31, 101))} == 5"
    if kind.endswith("crash"):
        trigger = scattered if kind == "scattered crash" else rng.choice(simple)
        return Trouble(kind, f"if ({here} && {trigger}) DIE();")
    if kind == "noise":
        when, bits = rng.choice([*simple, scattered]), f"hash({a}, {b} + {rng.getrandbits(16)})"
    else:
        when, bits = f"strikes({rng.choice((3, 30, 300))})", rng.randrange(1, 256)
    return Trouble(kind, f"int {name} = {here} && {when} ? {bits} : 0;", f"{output} ^= {name};")


def troubled(source: str, troubles: Sequence[Trouble], tame: bool = False) -> str:
    """A tame one can be compared with another: each flake strikes, and a death is an answer."""
    steps = [*(t.before for t in troubles), "command(word);", *(t.after for t in troubles)]
    body = "".join(f"    {step}\n" for step in steps if step)
    code = f"{_TAME if tame else _REAL}{_HASH}static void troubled(uint32_t word) {{\n{body}}}\n"
    source = source.replace("} gte;", "int dead; } gte;") if tame else source
    source = source.replace("put, get, command)", "put, troubled_get, troubled)")
    return source.replace("int main(", f"{code}\nint main(")
