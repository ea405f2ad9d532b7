"""How the CPU of a whole emulator is to take a step: the words after `via`, as bits of its op.

No way changes what a step does on a console.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gtefuzz.models.registers import NAMES


class Aspect(NamedTuple):
    shift: int
    words: Sequence[str]  # by value; the first is for a step that does not have the aspect

    @property
    def mask(self) -> int:
        return (1 << (len(self.words) - 1).bit_length()) - 1 << self.shift

    def __call__(self, word: str) -> int:
        return self.words.index(word) << self.shift

    def of(self, op: int) -> str:
        return self.words[(op & self.mask) >> self.shift]


# What the CPU does straight after a transfer. None of it may change anything.
ASIDES = ("misaligned", "bc2f", "bc2t", "r0", "overwritten")
# What may follow a timed command in place of MFC2: a write, a later read, or a register's read.
WRITES, BRANCHES = ("mtc2", "ctc2", "lwc2"), ("branch", "jump")
READS = tuple(name.lower() for name in NAMES)

# Each aspect's bits follow the last one's, above a step's kind and register.
MEANS = Aspect(10, ("", "cpu", "memory", "delay", "timer", "constant", "arithmetic"))
PLACE = Aspect(13, ("", "taken", "untaken", "interrupt", "unusable", *ASIDES))
CPU_REGISTER = Aspect(17, ("", *(f"r{number}" for number in range(1, 32))))
OFFSET = Aspect(22, ("", "negative", "large"))
WAITER = Aspect(24, ("", "cfc2", "swc2", "command", *WRITES, "work", *BRANCHES, *READS))
ASPECTS = (MEANS, PLACE, CPU_REGISTER, OFFSET, WAITER)

VIA_CPU, VIA_TIMER, VIA_CONSTANT = MEANS("cpu"), MEANS("timer"), MEANS("constant")
VIA_MASK = sum(aspect.mask for aspect in ASPECTS)
OWN_REGISTERS = ("r8", "r9", "r10", "r11", "r12", "r13")  # which every block uses already
_MEANS_OF = {
    "write": ("cpu", "memory", "constant"),
    "command": ("cpu", "timer"),
    "read": ("cpu", "memory", "delay", "arithmetic"),
}


def spell(op: int) -> str:
    words = [word for aspect in ASPECTS if (word := aspect.of(op))]
    return " ".join(words[1:] if words[:1] == ["cpu"] and len(words) > 1 else words)


def parse_way(text: str) -> int:
    way = 0
    for word in text.lower().split():
        if not (aspect := next((each for each in ASPECTS if word in each.words), None)):
            words = (w for e in (MEANS, PLACE, OFFSET, WAITER) for w in e.words[1:])
            known = ", ".join(each for each in words if each not in READS)
            raise ValueError(
                f"{word[:40]!r} is not a way: write {known}, a GTE register, or r1 to r31"
            )
        if way & aspect.mask:
            raise ValueError(f"a step cannot go via both {aspect.of(way)} and {word}")
        way |= aspect(word)
    return way if way & MEANS.mask else way | VIA_CPU


def objection(verb: str, register: int, way: int) -> str:
    """Why a step cannot go this way, if it cannot."""
    means, place, cpu_register, offset, waiter = (aspect.of(way) for aspect in ASPECTS)
    allowed = [each for each in _MEANS_OF[verb] if each != "memory" or register < 32]
    if means not in allowed:
        return f"this step can only go via {' or '.join(allowed)}"
    if offset and means != "memory":
        return f"only a step via memory has a {offset} offset"
    if waiter and means != "timer":
        return f"only a command via timer is followed by {waiter}"
    if means == "timer" and place:
        return f"a command via timer cannot also go via {place}"
    if cpu_register and (verb == "command" or cpu_register in OWN_REGISTERS):
        return "only a write or a read takes a CPU register, and none of r8 to r13"
    if place == "misaligned" and means != "memory":
        return "only a step via memory can be misaligned"
    if place in ("r0", "overwritten") and (verb, means) != ("read", "cpu"):
        return f"only a read by MFC2 or CFC2 can go via {place}"
    if place in ASIDES and verb == "command":
        return f"only a write or a read can go via {place}"
    is_plain = place in ("interrupt", "unusable", *ASIDES)
    if is_plain and (other := cpu_register or offset or means in ("delay", "arithmetic")):
        return f"a step via {place} cannot also go via {means if other is True else other}"
    return ""


def plainer(way: int) -> Iterator[int]:
    """Each way that has one thing less."""
    yield 0
    yield from (way & ~aspect.mask for aspect in ASPECTS[1:] if way & aspect.mask)
    if way & MEANS.mask != VIA_CPU and PLACE.of(way) != "misaligned":
        yield way & (PLACE.mask | CPU_REGISTER.mask) | VIA_CPU
