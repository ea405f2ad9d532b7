"""A case as plain data: steps that start from a GTE whose registers are all zero."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gtefuzz.models.commands import NUMBER_MASK, command_name
from gtefuzz.models.lanes import Lanes, only_if
from gtefuzz.models.registers import NAMES
from gtefuzz.models.ways import MEANS, VIA_MASK, VIA_TIMER, objection, parse_way

# An op is a step without its value: a kind, plus the register that a write or read names,
# and its way. A batch holds those 32 bits. Above them lie the bits that a read ignores.
WHOLE = 0xFFFFFFFF
NOTHING, WRITE, COMMAND, READ = 0x000, 0x100, 0x200, 0x300
KIND_MASK, REGISTER_MASK = 0x300, 0x3F
_VERBS = {WRITE: "write", COMMAND: "command", READ: "read"}
# The answer of a step that raised a CPU exception: this, plus the exception's code.
TRAPPED = 0x8000
UNTRAPPED = 0x7E00  # the answer of one that should have, and did not
ASTRAY = 0x7D00  # the answer of one after which a BC2F or BC2T went the wrong way
PIECE_STEPS = 4096  # of a long case that is made, or parsed, a step at a time


def action_of(op: Lanes, value: Lanes) -> Lanes:
    """What a step does: its kind, plus its register or its command's number."""
    number = only_if(op & KIND_MASK == COMMAND, value & NUMBER_MASK)
    return op & (KIND_MASK | REGISTER_MASK) | number


def action_name(action: int) -> str:
    if action & KIND_MASK == COMMAND:
        return command_name(action & NUMBER_MASK)
    verb = "write" if action & KIND_MASK == WRITE else "read"
    return f"{verb} {NAMES[action & REGISTER_MASK]}" if action else "transfer"


def step_name(action: int) -> str:
    """As one word, for a file."""
    return action_name(action).replace(" ", "-") if action != READ | 64 else "read"


# Every action by that word. A `transfer` is the writing of a state, and a `read` that of all 64.
STEPS = {
    step_name(action): action
    for action in (
        NOTHING,
        *range(WRITE, WRITE + 64),
        *range(COMMAND, COMMAND + 64),
        *range(READ, READ + 65),
    )
}


def command_names(actions: Iterable[int]) -> tuple[str, ...]:
    return tuple(sorted({action_name(each) for each in actions if each & KIND_MASK == COMMAND}))


def answer_name(op: int) -> str:
    if op & KIND_MASK == READ:
        return NAMES[op & REGISTER_MASK]
    return "cycles" if op & MEANS.mask == VIA_TIMER else "trap"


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

    @property
    def mask(self) -> int:
        """The bits of a read that are compared."""
        return ~self.op >> 32 & WHOLE

    def masked(self, mask: int) -> "Step":
        """Raises ValueError."""
        if self.kind != READ or not mask:
            raise ValueError("only a read has a mask, and that must have a bit set")
        return Step(self.op | (mask ^ WHOLE) << 32, self.value)

    def within_mask(self, value: int, elsewhere: int) -> int:
        return value & self.mask | elsewhere & ~self.mask

    def through(self, via: str) -> "Step":
        """Raises ValueError for a way that this step cannot take."""
        way = parse_way(via)
        if problem := objection(_VERBS[self.kind], self.register, way):
            raise ValueError(problem)
        return Step(self.op | way, self.value)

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

    def without_reads(self) -> "Case":
        return Case(tuple(step for step in self.steps if step.kind != READ), self.name)
