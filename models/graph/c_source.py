"""A lean case's graph as a C function, so that the kernel is the one datapath too."""

from collections.abc import Sequence
from typing import Any

from gtefuzz.models.cases import COMMAND, KIND_MASK, REGISTER_MASK, WRITE
from gtefuzz.models.graph.nodes import CLAMPED, FIELD_TARGETS, KEPT, WHOLE, Node, Tape

PRELUDE = """\
#include <stddef.h>
#include <stdint.h>
#define SHL(a, b) ((int64_t)((uint64_t)(a) << (b)))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
"""
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
_SIGNS |= {"shr": ">>", "lt": "<", "ge": ">=", "eq": "==", "ne": "!="}
_FORMS = {
    **{op: f"{{0}} {sign} {{1}}" for op, sign in _SIGNS.items()},
    **dict.fromkeys(("constant", "named", "use", "entry", "register", "reloads"), "{0}"),
    "shl": "SHL({0}, {1})",
    "select": "{2} ^ (({1} ^ {2}) & -({0} != 0))",
    "clamp": "MIN(MAX({0}, {1}), {2})",
    "length": "63 - __builtin_clzll(2 * {0} + 1)",
    "float": "(int64_t)(float){0}",
    "flag": "{0} | ({4} & -({1} < {2})) | ({5} & -({1} > {3}))",
}


def _wrapped(value: str, width: int) -> str:
    if width < 0:
        return f"({value}) & {(1 << -width) - 1}ll"
    return f"SHL({value}, {64 - width}) >> {64 - width}"


class _Function:
    """Each node is a variable, and a register is whichever was last stored to it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[Node, str] = {}
        self._registers: dict[int, str] = {}
        self._outputs = 0

    def add(self, node: Node) -> None:
        self._names[node] = name = f"v{len(self.lines)}"
        operands = [self._names.get(e) or f"{int(e)}ll" for e in node.operands]
        if node.op == "output":
            self.lines.append(f"out[{self._outputs} * count + i] = (uint32_t){operands[0]};")
            self._outputs += 1
            return
        self.lines.append(f"int64_t {name} = {self._formula(node, operands)};")
        if node.op == "store":
            self._registers[node.operands[2]] = name

    def _formula(self, node: Node, operands: list[str]) -> str:
        own: tuple[Any, ...] = node.operands
        match node.op:
            case "input" if node.action & KIND_MASK == WRITE:
                return f"(int32_t)state[{node.action & REGISTER_MASK} * stride + i]"
            case "input":
                return "words[i]"
            case "load":
                return _wrapped(f"{self._registers.get(own[0], '0ll')} >> {own[1]}", own[2])
            case "store" if field := FIELD_TARGETS.get(own[1].operands[0]):
                kept = f"{self._registers.get(field.register, 0)} & ~{field.mask}ll"
                part = f"SHL({operands[0]}, {field.shift}) & {field.mask}ll"
                return _wrapped(f"({kept}) | ({part})", WHOLE)
            case "store":
                return _wrapped(operands[0], WHOLE)
            case "wrap":
                return _wrapped(operands[0], own[1])
            case "limit" if own[-1] not in (KEPT, CLAMPED):
                return _wrapped(operands[0], own[-1])
            case "limit":
                return _FORMS["clamp" if own[-1] == CLAMPED else "use"].format(*operands)
            case "choose":
                index, *options = operands
                return "".join(f"{index} == {at} ? {e} : " for at, e in enumerate(options)) + "0"
        return _FORMS[node.op].format(*operands)


def function(tapes: Sequence[Tape]) -> str:
    """For the writes, the command and the reads of a case. It gives a row for each read."""
    body = _Function()
    for node in (node for tape in tapes for node in tape):
        body.add(node)
    number = next(t[0].action for t in tapes if t[0].action & KIND_MASK == COMMAND) & REGISTER_MASK
    return "\n".join(
        [
            f"void command_{number}(size_t count, const uint32_t *restrict state, size_t stride,",
            "        const uint32_t *restrict words, uint32_t *restrict out) {",
            "    for (size_t i = 0; i < count; i++) {",
            *(f"        {line}" for line in body.lines),
            "    }",
            "}\n",
        ]
    )
