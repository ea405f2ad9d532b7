"""A graph is a tape: its nodes in the order in which the datapath computes them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from gtefuzz.models import registers as reg
from gtefuzz.models.register_file import SLOTS

NOWHERE = SLOTS  # the register of a store that is dropped
WHOLE = 32  # the width of a load that takes a register as it is stored
# A `limit` node keeps or clamps what is out of range, or else wraps it to a width.
KEPT, CLAMPED = 0, 1
# How a `flag` node puts its bit into FLAG, by the operator that does so in C.
JOINS = ("or", "assign", "xor", "add", "and")

# The operands of the two nodes that make a check. Each limit has several, which may slip apart.
FLAG_OPERANDS = ("before", "value", "low", "high", "low-bit", "high-bit", "low-joins", "high-joins")
LIMIT_OPERANDS = ("value", "low", "high", "low-result", "high-result", "excess")


@dataclass(eq=False, slots=True)
class Node:
    """One that an edit makes is in no tape, has no place, and may have arrays as operands."""

    op: str
    operands: tuple[Any, ...]
    # The places in the source that it stands for, which edits name. The first is its own.
    sites: tuple[str, ...] = ()
    label: str = ""  # what an author would call its value, if anything
    action: int = 0
    stage: str = ""
    row: int | None = None
    column: int | None = None
    vertex: int | None = None

    @property
    def role(self) -> str:
        """That of the check, store or named value whose formula it is part of."""
        return self.sites[0].partition(".")[0]

    @property
    def place(self) -> object:
        """The same for the nodes of two graphs that do the same job."""
        return (
            self.sites[0],
            self.op == "flag",
            self.op == "store",
            self.stage,
            self.row,
            self.column,
            self.vertex,
        )


class Tape(tuple[Node, ...]):
    """Each is made once, so it is known by its identity, which is quick to hash."""

    __hash__, __eq__ = object.__hash__, object.__eq__


@lru_cache(maxsize=256)
def by_place(tape: Tape) -> dict[object, Node]:
    return {node.place: node for node in reversed(tape)}


class Operand(NamedTuple):
    """What a load may take. A negative width is zero-extended."""

    name: str
    register: int
    shift: int
    width: int


def _operands(register: int) -> list[Operand]:
    fields, whole = reg.FIELDS[register], Operand(reg.NAMES[register], register, 0, WHOLE)
    parts = [Operand(f.name, register, f.shift, f.bits if f.is_signed else -f.bits) for f in fields]
    return [*parts, whole] if len(fields) > 1 else [whole]


OPERANDS = tuple(each for register in reg.STORED for each in _operands(register))
OPERAND_NAMES = {each[1:]: each.name for each in OPERANDS}
FIELD_OPERANDS = tuple(
    each for each in OPERANDS if each.width != WHOLE or len(reg.FIELDS[each.register]) == 1
)
# A store's target is a register, or else one of these fields of a register that has several.
FIELD_TARGETS = dict(
    enumerate((f for r in reg.STORED for f in reg.FIELDS[r] if f.name != reg.NAMES[r]), NOWHERE + 1)
)
TARGET_NAMES = {
    NOWHERE: "nowhere",
    **{each: reg.NAMES[each] for each in reg.STORED},
    **{target: each.name for target, each in FIELD_TARGETS.items()},
}
