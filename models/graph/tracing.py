"""Run a model on symbols, and keep what it did as a tape."""

from collections.abc import Callable
from typing import Any

from gtefuzz.models import checks
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK, REGISTER_MASK, WRITE
from gtefuzz.models.checks import Check, Excess
from gtefuzz.models.commands import Command
from gtefuzz.models.datapath import ZERO, Matrix, Vector, reciprocal_entry
from gtefuzz.models.graph.nodes import CLAMPED, FIELD_TARGETS, KEPT, WHOLE, Node, Tape
from gtefuzz.models.graph.sites import STATEMENTS, family_of, with_sites
from gtefuzz.models.lanes import Lanes, Symbolic, signed
from gtefuzz.models.reference import Gte

_EXCESS = {Excess.KEPT: KEPT, Excess.CLAMPED: CLAMPED, Excess.WRAPPED: 44}
_FAMILIES = {"mac": (reg.MAC1, reg.MAC3), "ir": (reg.IR1, reg.IR3)}
_PARTS = {16: ("low", "high"), 8: ("red", "green", "blue", "code")}
_FIFOS = {"sz": (reg.SZ0, reg.SZ3), "sxy": (reg.SXY0, reg.SXY2), "rgb": (reg.RGB0, reg.RGB2)}


def _operator(op: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    if reflected:
        return lambda self, other: self.apply(op, other, self)
    return lambda self, other: self.apply(op, self, other)


class Symbol(Symbolic):
    def __init__(self, tracer: "Tracer", node: Node) -> None:
        self._tracer, self.node = tracer, node

    def apply(self, op: str, *operands: Lanes) -> Lanes:
        return self._tracer.emit(op, *operands)

    __add__, __sub__, __mul__, __floordiv__ = map(_operator, ("add", "sub", "mul", "div"))
    __and__, __or__, __xor__ = map(_operator, ("and", "or", "xor"))
    __lshift__, __rshift__ = map(_operator, ("shl", "shr"))
    __lt__, __ge__, __eq__, __ne__ = map(_operator, ("lt", "ge", "eq", "ne"))
    __rsub__, __rmul__, __rfloordiv__ = (_operator(op, True) for op in ("sub", "mul", "div"))

    def __radd__(self, other: int) -> Lanes:
        return self.apply("add", other, self) if other else self

    def __ror__(self, other: int) -> Lanes:
        return self.apply("or", other, self) if other else self

    def __neg__(self) -> Lanes:
        return self.apply("sub", 0, self)


class Tracer(Gte):
    """Is its own storage. It has the checks that the reference skips as idle, since they are not
    idle in an emulator that gets one wrong."""

    def __init__(self, action: int) -> None:
        super().__init__(self)
        self.nodes: list[Node] = []
        self.stage, self.vertex, self._action = "", None, action
        self._flags: Lanes = 0
        self._channels, self._in_sz3 = 0, False

    def emit(self, op: str, *operands: Lanes, **place: Any) -> Symbol:
        """A load is not on the tape until it is used, and then once for each use."""
        nodes = tuple(each.node if isinstance(each, Symbol) else each for each in operands)
        stage = self.stage.replace(" ", "-") or "main"
        node = Node(op, nodes, action=self._action, stage=stage, vertex=self.vertex, **place)
        if op != "load":
            self.nodes.append(node)
        return Symbol(self, node)

    def named(self, role: str, value: Lanes, row: int | None = None) -> Lanes:
        return self.emit("named", value, sites=(role,), label=role, row=row)

    def __getitem__(self, register: int) -> Lanes:
        return self.emit("load", register, 0, WHOLE)

    def __setitem__(self, register: int, value: Lanes) -> None:
        if self._is_transferred_whole(register, value, "input"):
            self._store_fields(register, value)
        else:
            self._store(register, value)

    def _is_transferred_whole(self, register: int, value: Lanes, op: str) -> bool:
        """An emulator keeps the fields of such a register apart, and may slip on each."""
        is_plain = isinstance(value, Symbol) and value.node.op == op
        return is_plain and register in reg.STORED and len(reg.FIELDS[register]) > 1

    def _store_fields(self, register: int, value: Lanes) -> None:
        self.stage = _class_of(register)
        for column, field in enumerate(reg.FIELDS[register]):
            part = value >> field.shift if field.shift else value
            part = signed(part, field.bits) if field.is_signed else part & (1 << field.bits) - 1
            target = next(number for number, each in FIELD_TARGETS.items() if each == field)
            role = f"write-{_PARTS[field.bits][column]}"
            operands = part, self.emit("register", target, sites=(role, "stage")), register, 1
            self.emit("store", *operands, sites=(role,), label=field.name)

    def packed(self, value: Lanes) -> Lanes:
        """What a read gives, from the fields that it is made of."""
        register = (
            value.node.operands[0] if isinstance(value, Symbol) and value.node.operands else 0
        )
        if not isinstance(register, int) or not self._is_transferred_whole(register, value, "load"):
            return value
        self.stage, word = _class_of(register), 0
        for column, field in enumerate(reg.FIELDS[register]):
            part = self.emit("load", register, field.shift, 16 if field.is_signed else -8)
            if field.is_signed and not field.shift:
                part = self.emit("wrap", part, -field.bits)
            role = f"read-{_PARTS[field.bits][column]}"
            word = word | self.emit(
                "named", part << field.shift if field.shift else part, sites=(role,)
            )
        return word

    def _store(self, register: int, value: Lanes) -> Symbol:
        name = reg.NAMES[register] if register < 64 else "hidden"
        role, row, column = name.lower(), None, None
        for family, (first, last) in _FAMILIES.items():
            role, row = (family, register - first) if first <= register <= last else (role, row)
        for fifo, (first, last) in _FIFOS.items():
            if first <= register <= last:
                role, column = (
                    (fifo, None) if register == last else (f"{fifo}-fifo", register - first)
                )
        sites = role, *_statements(role)
        if self._action == WRITE | register:
            role, row, column = "write", None, None
            sites = role, *_statements(role), family_of(register)
        place = {"row": row, "column": column}
        target = self.emit("register", register, sites=sites, **place)
        reloads = self.emit("reloads", 1, sites=(role,), **place)
        operands = value, target, register, reloads
        return self.emit("store", *operands, sites=(role,), label=name, **place)

    def halves(self, register: int) -> Vector:
        return [self.emit("load", register, shift, 16) for shift in (0, 16)]

    def colour(self, register: int) -> Vector:
        return [self.emit("load", register, shift, -8) for shift in (0, 8, 16)]

    def check(self, check: Check, value: Lanes, low: Lanes = None) -> Lanes:
        low, high = check.low if low is None else low, check.high
        # Most emulators write this limiter apart from the others.
        stage, self.stage = self.stage, "z" if check is checks.IR3_VALUE_ONLY else self.stage
        low = low.node if isinstance(low, Symbol) else low
        sites = (check.role, *["limiter"] * (check.excess is Excess.CLAMPED), "check")
        place = {"row": check.row, "column": check.column}
        value = self.emit("named", value, sites=(f"{check.role}.in",), **place)
        bits = (check.low_flag, check.high_flag)
        self._flags = self.emit(
            "flag",
            self._flags,
            value,
            low,
            high,
            *bits,
            0,
            0,
            sites=(*sites, *_statements(check.role)),
            **place,
        )
        excess = _EXCESS[check.excess]
        limits = low, high, low, high, excess
        limited = self.emit("limit", value, *limits, sites=sites, label=check.name, **place)
        self.stage = stage
        return limited

    def collect_flags(self) -> Lanes:
        self.stage, self.vertex = "flags", None
        return self._flags

    def error_bit(self, flag: Lanes) -> Lanes:
        return self.named("bit31", super().error_bit(flag))

    def option(self, name: str) -> Lanes:
        return self.named(name, super().option(name))

    def decode(self) -> None:
        self.stage = "decode"
        super().decode()
        self.shift, self.ir_low = self.named("shift", self.shift), self.named("floor", self.ir_low)
        self._flags = self.named("flags-at-start", 0)
        self.stage = ""

    def rotate(self, matrix: Matrix, vector: Vector) -> Vector:
        return self.multiply(matrix, vector, ZERO)

    def store_mac(self, row: int, total: Lanes) -> Lanes:
        # GPL's sum can overflow, so a check of it would not be idle.
        if total.node.op != "limit" and self.number != Command.GPL:
            total = self.check(checks.SUM[row], total)
        stored = self._store(reg.MAC1 + row, self.narrow(row, total))
        return self.emit("use", stored, sites=("mac.out", family_of(reg.MAC1)), row=row)

    def reciprocal_guess(self, index: Lanes) -> Lanes:
        return self.emit("entry", reciprocal_entry(index), index, sites=("table",), label="table")

    def divide(self, sz: Lanes) -> Lanes:
        return self.named("quotient", super().divide(self.r[reg.SZ3] if self._in_sz3 else sz))

    def push_depth(self, sz: Lanes) -> None:
        super().push_depth(sz)
        self._in_sz3 = self.nodes[-1].label == "SZ3"

    def five_bit_channel(self, ir: Lanes) -> Lanes:
        self._channels += 1
        return self.named("channel", super().five_bit_channel(ir), self._channels - 1)


def _statements(role: str) -> tuple[str, ...]:
    """The sites that take a store or a flag along when they are left out."""
    return STATEMENTS if role in ("mac", "sum") else STATEMENTS[:1]


def _class_of(register: int) -> str:
    """Emulators treat the registers of a class in one line."""
    if register in (*reg.SIDE_EFFECTS, reg.FLAG):
        return ""
    if register in reg.SIGNED_16:
        return "signed-16"
    if register in reg.UNSIGNED_16:
        return "unsigned-16"
    return {1: "whole", 2: "halves", 4: "bytes"}[len(reg.FIELDS[register])]


def trace(model: type[Gte], action: int) -> Tape:
    """The `input` is a command's word or a written value, and a read ends in an `output`."""
    tracer: Tracer = type("Traced", (Tracer,) if model is Gte else (model, Tracer), {})(action)
    number, kind = action & REGISTER_MASK, action & KIND_MASK
    if kind == COMMAND:
        tracer.execute(number, tracer.emit("input"))
    elif kind == WRITE:
        tracer.stage = _class_of(number)
        tracer.write(number, tracer.emit("input"))
    else:
        tracer.stage = _class_of(number)
        tracer.emit(
            "output", tracer.packed(tracer.read(number)), sites=("read",), label=reg.NAMES[number]
        )
    return with_sites(tracer.nodes)
