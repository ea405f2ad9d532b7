"""One step of a case, computed from its tape, as rows: each check, store and named value."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, Step
from gtefuzz.models.causes import Causes
from gtefuzz.models.causes.model import graph_of
from gtefuzz.models.commands import OPTIONS
from gtefuzz.models.graph.evaluation import Evaluation, Rewrites
from gtefuzz.models.graph.formulas import formula, noun
from gtefuzz.models.graph.nodes import CLAMPED, FIELD_TARGETS, NOWHERE, Node
from gtefuzz.models.lanes import Lanes, signed

# An author has a variable for what these checks give, so they have a row even when idle.
_VARIABLES = {"R limit": "red", "G limit": "green", "B limit": "blue"}
_VARIABLES |= {"SX limit": "SX", "SY limit": "SY"}
_PASSING = ("constant", "use", "named", "register", "reloads")


@dataclass(eq=False, slots=True)
class Term:
    """A formula with its values. A leaf is a row's result, a register's content or a constant."""

    value: int
    op: str = ""
    parts: tuple["Term", ...] = ()
    name: str = ""
    rows: tuple["Row", ...] = ()  # those that made it, in this step
    register: int | None = None  # where it was loaded from

    @property
    def taken(self) -> "Term":
        """The branch that a choice takes, and otherwise itself."""
        if self.op == "mode":
            return self.parts[1].taken
        return self.parts[1 if self.parts[0].value else 2] if self.op == "select" else self

    def branches(self) -> list[bool]:
        """What each `select` in it decides."""
        own = [bool(self.parts[0].value)] if self.op == "select" else []
        return own + [each for part in self.parts for each in part.branches()]

    def leaves(self, skip_zero_products: bool = False) -> Iterator["Term"]:
        if not self.parts:
            yield self
        elif not (skip_zero_products and self.op == "mul" and not self.value):
            for part in (self.parts[0], self.taken) if self.op == "select" else self.parts:
                yield from part.leaves(skip_zero_products)


@dataclass(eq=False, slots=True)
class Row:
    node: Node
    key: object  # the same for the row that does this job in another model's tape
    index: int
    name: str
    term: Term
    result: int
    # Of a store:
    target: int | None = None
    register: int | None = None  # that its target lies in
    # Of a check:
    tested: Term | None = None  # what its flag is set by, which a mistake may part from `term`
    limits: tuple[int, int] = (0, 0)
    floor: Term | None = None  # the lower limit, which lm may choose
    clamps: bool = False
    bits: int = 0  # those of FLAG that it can raise
    raised: int = 0
    cleared: int = 0

    @property
    def is_check(self) -> bool:
        return self.node.op == "limit"

    @property
    def acts(self) -> bool:
        """Whether it is a check that did anything."""
        return self.is_check and bool(self.raised or self.cleared or self.result != self.term.value)

    @property
    def is_idle(self) -> bool:
        """Whether it is a check whose formula is better read as part of the next."""
        return self.is_check and not self.acts and self.node.label not in _VARIABLES

    def leaf(self) -> Term:
        name = noun(self.node) if self.name == self.node.label else self.name
        return Term(self.result, name=name, rows=(self,))


@dataclass
class Sheet:
    rows: dict[object, Row] = field(default_factory=dict)  # by key, in order
    stores: dict[int, dict[int, Row]] = field(default_factory=dict)  # the last, by register, target
    flags: int = 0  # what its checks have raised

    def stores_to(self, register: int) -> tuple[Row, ...]:
        return tuple(self.stores.get(register, {}).values())


class _Recording(Evaluation):
    """Keeps what an edit's own nodes gave when they ran, since their registers change later."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.seen: dict[Node, Lanes] = {}

    def compute(self, node: Node) -> Lanes:
        self.seen[node] = value = super().compute(node)
        return value


def sheet_of(causes: Causes, step: Step, slots: Sequence[int]) -> Sheet:
    tape, rewrites, passes = graph_of(causes, step.action)
    registers = np.array([*slots, 0], np.int64)  # the last is NOWHERE
    inputs = {step.action: np.int64(signed(step.value, 32))}
    earlier: dict[Node, Lanes] = {}
    for _ in range(passes):
        recording = _Recording(registers, inputs, rewrites, earlier)
        recording.run(tape)
        earlier = recording.values
    writer = _Writer(recording, rewrites, "word" if step.kind == COMMAND else "value")
    for node in tape:
        writer.take(node)
    return writer.sheet


class _Writer:
    def __init__(self, recording: _Recording, rewrites: Rewrites, input_name: str) -> None:
        self.sheet = Sheet()
        self._recording, self._rewrites, self._input_name = recording, rewrites, input_name
        self._terms: dict[Node, Term] = {}
        self._places = Counter[object]()
        self._flagging: dict[str, Any] = {}  # a flag node's part in the check that follows it
        self._raisers: tuple[Row, ...] = ()  # the checks so far, and FLAG's clearing

    def take(self, node: Node) -> None:
        own = self._in_this_mode(self._rewrites.get(node, node))
        if node.op == "flag":
            self._terms[node] = self._flag(node, own)
        elif node.op == "limit":
            term, low, high, _, _, excess = map(self._term, _legible(node, own, 0))
            row = self._row(node, term, floor=low, **self._flagging)
            row.clamps = excess.value == CLAMPED
            # A mistake may give the flag other limits than the value has.
            if not row.tested or (not row.raised and row.result != row.term.value):
                row.limits = low.value, high.value
            self._raisers += (row,)
        elif node.op == "store":
            self._store(node, own)
        elif node.label == "flags":
            self._terms[node] = term = self._build(own)
            for leaf in (each for each in term.leaves() if each.op == "flag"):
                leaf.rows = self._raisers
        elif node.label and node.op != "load":
            term = self._term(own.operands[0]) if own.op == node.op else self._build(own)
            row = self._row(node, term)
            if node.role == "flags-at-start":
                self._raisers += (row,)
        else:
            self._terms[node] = self._build(own)

    def _row(self, node: Node, term: Term, **details: Any) -> Row:
        self._places[place := node.place] += 1
        key, result = (place, self._places[place]), int(self._recording.values[node])
        row = Row(node, key, len(self.sheet.rows), _name(node), term, result, **details)
        self.sheet.rows[key] = row
        self._terms[node] = row.leaf()
        return row

    def _store(self, node: Node, own: Node) -> None:
        term, target = self._term(own.operands[0]), self._term(own.operands[1]).value
        register = FIELD_TARGETS[target].register if target in FIELD_TARGETS else target
        # What a quirk hides beside the registers is no row of the hardware's.
        if node.operands[2] >= len(reg.NAMES):
            self._terms[node] = term
            return
        row = self._row(node, term, target=target, register=register)
        if register != NOWHERE:
            self.sheet.stores.setdefault(register, {})[target] = row

    def _flag(self, node: Node, own: Node) -> Term:
        self.sheet.flags = after = int(self._recording.values[node])
        before = self._term(node.operands[0]).value
        self._flagging = {"cleared": before & ~after}
        if own.op == "flag":
            value, low, high, low_bit, high_bit = (self._term(e).value for e in own.operands[1:6])
            raised = low_bit * (value < low) | high_bit * (value > high)
            tested, *limits = map(self._term, _legible(node, own, 1)[1:4])
            self._flagging |= {
                "tested": tested,
                "limits": tuple(each.value for each in limits),
                "bits": low_bit | high_bit,
                "raised": (raised | ~before) & after,
            }
        return Term(after, "flag", name="bits set above")

    def _in_this_mode(self, node: Node) -> Node:
        """An edit for some modes only is a `select` around the whole of its node."""
        while node.op == "select" and _is_mode(test := self._term(node.operands[0])):
            branch = node.operands[1 if test.value else 2]
            if not isinstance(branch, Node) or branch.sites:
                break
            node = branch
        return node

    def _term(self, operand: Any) -> Term:
        if not isinstance(operand, Node):
            return Term(int(operand))
        return self._terms.get(operand) or self._build(operand)

    def _build(self, node: Node) -> Term:
        values = self._recording.seen if node in self._recording.seen else self._recording.values
        op, operands, value = node.op, node.operands, int(values[node])
        if op in (*_PASSING, "entry"):
            return self._term(operands[0])
        if op == "input":
            return Term(value, op, name=self._input_name)
        if op == "load":
            register = self._term(operands[0]).value
            rows = self.sheet.stores_to(register)
            return Term(value, name=node.label or formula(node), rows=rows, register=register)
        if op == "peek" and (seen := self._terms.get(operands[1][int(operands[0])])):
            return seen
        if op in ("peek", "initially"):
            name = formula(node)
            return Term(value, name=name if name.startswith("the ") else f"({name})")
        parts = tuple(map(self._term, operands))
        # Of a choice by the command's word, only the test and the branch taken are kept.
        if op == "choose":
            options = dict(enumerate(parts[1:]))
            return Term(value, "mode", (parts[0], options.get(parts[0].value, options[0])))
        if op == "select" and _is_mode(parts[0]):
            return Term(value, "mode", (parts[0], parts[1 if parts[0].value else 2]))
        return Term(value, op, parts)


def _legible(check: Node, own: Node, value_at: int) -> tuple[Any, ...]:
    """A check's operands as edited, unless the edit recodes them to compare in another way."""
    plain = own.op == check.op and own.operands[value_at] is check.operands[value_at]
    return own.operands if plain else check.operands


def _name(node: Node) -> str:
    if node.op == "named" and node.row is not None:
        return f"{node.label}{node.row + 1}"
    names = {"entry": noun(node), "output": "result"}
    return names.get(node.op) or _VARIABLES.get(node.label, node.label)


def _is_mode(test: Term) -> bool:
    """Whether the command's word alone decides it."""
    return all(
        leaf.op == "input" or not leaf.name or (leaf.rows and is_option(leaf.rows[0]))
        for leaf in test.leaves()
    )


def is_option(row: Row) -> bool:
    """Whether it only restates the command's word, or that FLAG starts clear."""
    return row.node.stage == "decode" or row.node.role in OPTIONS
