"""Graphs as C, edits and all, so that compiled code is the one datapath too."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from gtefuzz.models.cases import KIND_MASK, READ, REGISTER_MASK, WRITE
from gtefuzz.models.graph.evaluation import Graph
from gtefuzz.models.graph.formulas import SIGNS
from gtefuzz.models.graph.nodes import CLAMPED, FIELD_TARGETS, KEPT, WHOLE, Node
from gtefuzz.models.register_file import SLOTS

# Shifts and division go as in NumPy, even where an edit makes their operands wild.
_PRELUDE = """\
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#define SHL(a, b) ((uint64_t)(b) < 64 ? (int64_t)((uint64_t)(a) << (b)) : 0)
#define SHR(a, b) ((a) >> ((uint64_t)(b) < 64 ? (b) : 63))
#define DIV(a, b) (!(b) ? 0 : (b) == -1 ? -(a) : (a) / (b) - ((a) % (b) && ((a) ^ (b)) < 0))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define IF(c, a, b) ((b) ^ (((a) ^ (b)) & -(int64_t)((c) != 0)))
"""
_LEAN = """\
void run(size_t count, const uint32_t *restrict state, size_t stride,
         const uint32_t *restrict words, uint32_t *restrict out) {
    for (size_t i = 0; i < count; i++) {
"""
# From the step and the row of states in `place`, until the end or an action with no function.
_REPLAY = """\
typedef uint32_t (*action)(int32_t *, uint32_t);
void replay(const action *table, size_t count, size_t rows, size_t after, size_t *place,
            int32_t *r, const uint32_t *ops, const uint32_t *values, uint32_t *answers,
            int32_t (*states)[64]) {
    size_t at = place[0], row = place[1];
    for (; at < count; at++) {
        uint32_t is_command = (ops[at] & 0x300) == 0x200, is_kept = rows && is_command;
        action take = table[(ops[at] & 0x33f) | (values[at] & 0x3f & -is_command)];
        if (!take) break;
        if (is_kept && !after) memcpy(states[row++], r, sizeof *states);
        answers[at] = take(r, values[at]);
        if (is_kept && after) memcpy(states[row++], r, sizeof *states);
    }
    place[0] = at, place[1] = row;
}
"""
_FORMS = {
    **{op: f"{{0}} {sign} {{1}}" for op, sign in SIGNS.items()},
    **dict.fromkeys(("constant", "named", "use", "entry", "register", "reloads", "output"), "{0}"),
    **{op: op.upper() + "({0}, {1})" for op in ("shl", "shr", "div")},
    "select": "IF({0}, {1}, {2})",
    "clamp": "MIN(MAX({0}, {1}), {2})",
    "length": "63 - __builtin_clzll(2 * MAX({0}, -{0}) + 1)",
    "float": "(int64_t)(float){0}",
}
_JOINS = ("{0} | {1}", "{1}", "{0} ^ {1}", "{0} + {1}", "{0} & {1}")


class Inexpressible(Exception):
    """The graph chooses a store's register as it runs."""


def _wrapped(value: str, width: int) -> str:
    if width < 0:
        return f"({value}) & {(1 << -width) - 1}ll"
    return f"SHL({value}, {64 - width}) >> {64 - width}"


class _Function:
    """Each node is a variable, and a register is whichever was last stored to it."""

    def __init__(self, slots: Sequence[str], given: Callable[[int], str]) -> None:
        """`given` names the word that an action takes."""
        self.lines: list[str] = []
        self.registers, self._given = dict(enumerate(slots)), given
        self._names: dict[Node, str] = {}

    def add(self, graph: Graph) -> str:
        """Returns the name of its last value."""
        tape, self._rewrites, passes = graph
        self._initial = self.registers
        for _ in range(passes):
            self._earlier, self._names, self.registers = self._names, {}, dict(self._initial)
            for node in tape:
                self._names[node] = self._compute(self._rewrites.get(node, node))
        return self._names[tape[-1]]

    def _let(self, formula: str) -> str:
        self.lines.append(f"int64_t v{len(self.lines)} = {formula};")
        return f"v{len(self.lines) - 1}"

    def _value(self, operand: Any) -> str:
        if not isinstance(operand, Node):
            return f"((int64_t){int(operand) % (1 << 64)}ull)"
        return self._names.get(operand) or self._compute(operand)

    def _constant(self, node: Node) -> int:
        node = self._rewrites.get(node, node)
        if node.op not in ("register", "reloads"):
            raise Inexpressible
        return int(node.operands[0])

    def _compute(self, node: Node) -> str:
        own: tuple[Any, ...] = node.operands
        match node.op:
            case "input":
                signed = "(int32_t)" * (node.action & KIND_MASK == WRITE)
                return self._let(signed + self._given(node.action))
            case "load":
                return self._let(_wrapped(f"{self._register(own[0])} >> {own[1]}", int(own[2])))
            case "initially":
                return self._initial.get(int(own[0]), "0ll")
            case "peek":
                seen = own[1][int(own[0])]
                return self._names.get(seen) or self._earlier.get(seen, "0ll")
            case "store":
                return self._store(*own)
        operands = list(map(self._value, own))
        match node.op:
            case "wrap":
                return self._let(_wrapped(operands[0], int(own[1])))
            case "limit" if own[-1] not in (KEPT, CLAMPED):
                return self._let(_wrapped(operands[0], int(own[-1])))
            case "limit":
                clamped = "IF({0} < {1}, {3}, IF({0} > {2}, {4}, {0}))"
                if own[1] is own[3] and own[2] is own[4] and node.sites:
                    clamped = _FORMS["clamp"]
                return self._let((clamped if own[-1] == CLAMPED else "{0}").format(*operands))
            case "flag":
                return self._flag(operands, own[-2:])
            case "choose":
                index, first, *others = operands
                options = (f"{index} == {at} ? {each} : " for at, each in enumerate(others, 1))
                return self._let("".join(options) + first)
        return self._let(_FORMS[node.op].format(*operands))

    def _register(self, number: int) -> str:
        return self.registers.get(int(number), "0ll")

    def _flag(self, operands: Sequence[str], joins: Sequence[int]) -> str:
        flags, value, low, high, *bits = operands
        for test, bit, join in zip(
            (f"{value} < {low}", f"{value} > {high}"), bits, joins, strict=False
        ):
            joined = f"IF({test} && {bit}, {_JOINS[join].format(flags, bit)}, {flags})"
            flags = self._let(joined if join else f"{flags} | ({bit} & -({test}))")
        return flags

    def _store(self, value: Node, target: Node, home: int, reloads: Any) -> str:
        word = stored = self._let(_wrapped(self._value(value), WHOLE))
        register = self._constant(target)
        if field := FIELD_TARGETS.get(register):
            register, kept = field.register, f"{self._register(field.register)} & ~{field.mask}ll"
            part = f"SHL({word}, {field.shift}) & {field.mask}ll"
            stored = self._let(_wrapped(f"({kept}) | ({part})", WHOLE))
        self.registers[register] = stored
        is_reloaded = self._constant(reloads) if isinstance(reloads, Node) else reloads
        return self._register(home) if is_reloaded else word


def lean(slots: Sequence[int], steps: Sequence[Graph], reads: Sequence[Graph]) -> str:
    """From a GTE that holds `slots`: the writes and the command, and a row for each read."""

    def given(action: int) -> str:
        is_write = action & KIND_MASK == WRITE
        return f"state[{action & REGISTER_MASK} * stride + i]" if is_write else "words[i]"

    body = _Function([f"({value}ll)" for value in slots], given)
    for graph in steps:
        body.add(graph)
    for row, graph in enumerate(reads):
        body.lines.append(f"out[{row} * count + i] = (uint32_t){body.add(graph)};")
    return "\n".join([_PRELUDE, _LEAN, *body.lines, "}}"])


def sequential(graphs: Mapping[int, Graph]) -> tuple[str, dict[int, str]]:
    """`replay`, and a function for each action that can have one. Returns their names too."""
    parts, names = [_PRELUDE, _REPLAY], {}
    slots = [f"(int64_t)r[{each}]" for each in range(SLOTS)]
    for action, graph in graphs.items():
        with suppress(Inexpressible):
            body = _Function(slots, lambda _: "word")
            last = body.add(graph) if graph.tape else "0"
            stores = [
                f"r[{e}] = {body.registers[e]};"
                for e in range(SLOTS)
                if body.registers[e] != slots[e]
            ]
            names[action] = f"take_{action:x}"
            parts += [f"uint32_t {names[action]}(int32_t *r, uint32_t word) {{", *body.lines]
            parts += [*stores, f"return {last if action & KIND_MASK == READ else 0}; }}"]
    return "\n".join(parts), names
