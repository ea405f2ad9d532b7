"""A case as plain data: steps that start from a GTE whose registers are all zero."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gtefuzz.models.commands import NUMBER_MASK, command_name
from gtefuzz.models.lanes import Lanes, only_if
from gtefuzz.models.registers import NAMES

# An op is a step without its value: a kind, plus the register that a write or read names.
NOTHING, WRITE, COMMAND, READ = 0x000, 0x100, 0x200, 0x300
KIND_MASK, REGISTER_MASK = 0x300, 0x3F
# Inside a whole emulator, an op may also say how the CPU is to take the step.
VIA_CPU = 0x1000  # in one straight-line block with its neighbours
VIA_MEMORY = 0x2000  # likewise, by LWC2 or SWC2
VIA_DELAY = 0x3000  # likewise, for a read whose delay slot uses the old value
VIA_TIMER = 0x4000  # for a command, which then answers with its cycles
VIA_MASK = 0x7000
VIAS = {VIA_CPU: "cpu", VIA_MEMORY: "memory", VIA_DELAY: "delay", VIA_TIMER: "timer"}
# The answer of a step that raised a CPU exception: this, plus the exception's code.
TRAPPED = 0x8000
# A longer case is handed on in pieces, so that a trace of any length streams.
PIECE_STEPS = 4096


def action_of(op: Lanes, value: Lanes) -> Lanes:
    """What a step does: its kind, plus its register or its command's number."""
    number = only_if(op & KIND_MASK == COMMAND, value & NUMBER_MASK)
    return op & (KIND_MASK | REGISTER_MASK) | number


def action_name(action: int) -> str:
    if action & KIND_MASK == COMMAND:
        return command_name(action & NUMBER_MASK)
    verb = "write" if action & KIND_MASK == WRITE else "read"
    return f"{verb} {NAMES[action & REGISTER_MASK]}" if action else "transfer"


def command_names(actions: Iterable[int]) -> tuple[str, ...]:
    return tuple(sorted({action_name(each) for each in actions if each & KIND_MASK == COMMAND}))


def answer_name(op: int) -> str:
    if op & KIND_MASK == READ:
        return NAMES[op & REGISTER_MASK]
    return "cycles" if op & VIA_MASK == VIA_TIMER else "trap"


class Step(NamedTuple):
    """`value` is what a write stores, a command's word, or what a read must give."""

    op: int
    value: int

    @property
    def kind(self) -> int:
        return self.op & KIND_MASK

    @property
    def register(self) -> int:
        return self.op & REGISTER_MASK

    @property
    def via(self) -> int:
        return self.op & VIA_MASK

    def through(self, via: str) -> "Step":
        """Raises ValueError for a way that this step cannot take."""
        ways = [VIA_CPU, *{COMMAND: [VIA_TIMER], READ: [VIA_DELAY]}.get(self.kind, [])]
        if self.kind != COMMAND and self.register < 32:
            ways.append(VIA_MEMORY)
        for way in ways:
            if VIAS[way] == via.lower():
                return Step(self.op | way, self.value)
        raise ValueError(f"this step can only go via {' or '.join(VIAS[way] for way in ways)}")

    @property
    def action(self) -> int:
        return int(action_of(self.op, self.value))


def write(register: int, value: int) -> Step:
    return Step(WRITE | register, value & 0xFFFFFFFF)


def command(word: int) -> Step:
    return Step(COMMAND, int(word))


def read(register: int, value: int) -> Step:
    return Step(READ | register, value & 0xFFFFFFFF)


@dataclass(frozen=True)
class Case:
    steps: tuple[Step, ...]
    name: str = ""
    # A long trace comes in pieces, each of which goes on from the registers that the last left.
    continues: bool = False
    # The line of each step, for a case that was read from a file.
    lines: Sequence[int] = field(default=(), compare=False)

    @property
    def has_reads(self) -> bool:
        return any(op & KIND_MASK == READ for op, _ in self.steps)

    def pieces(self) -> Iterator["Case"]:
        for start in range(0, len(self.steps) or 1, PIECE_STEPS):
            yield Case(self.steps[start : start + PIECE_STEPS], self.name, continues=start > 0)

    def without_reads(self) -> "Case":
        return Case(tuple(step for step in self.steps if step.kind != READ), self.name)
