"""The one output to explain next, and the part of the graph in which its mistake must lie.

Outputs are taken in the order of the data, and each is judged only on cases whose upstream
registers are right. So a wrong MAC says nothing about IR, and a wrong IR is not looked for in MAC.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gtefuzz.fuzzer.diagnosis.cells import Judged
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, WHOLE, WRITE
from gtefuzz.models.causes import Causes
from gtefuzz.models.causes.model import tape_of
from gtefuzz.models.graph.nodes import FLAG_OPERANDS, Node, Tape
from gtefuzz.models.graph.sites import family_of
from gtefuzz.models.lanes import Mask, anywhere
from gtefuzz.models.outputs import FAMILIES, MIRRORS, bits_of
from gtefuzz.models.register_file import HIDDEN

_FLAG_BITS = [1 << bit for bit in (*range(30, -1, -1), 31)]  # the last comes from the others
ANY_COMMAND = {"main", "decode", "flags"}  # stages that say nothing of which code is shared
_OWNED = [FLAG_OPERANDS.index(name) for name in ("low-bit", "high-bit")]


Output = tuple[int, int, int]  # an action, a register and some bits of it


@dataclass(frozen=True, eq=False)
class Cone:
    """The nodes that an output comes from, back to the registers that can be read."""

    tapes: tuple[Tape, ...]  # that it lies in
    nodes: Tape
    upstream: frozenset[int]  # the registers that it stops at
    inputs: frozenset[int]  # those that it takes as the step found them


@dataclass(frozen=True, eq=False)
class Focus:
    action: int
    register: int
    bits: int
    cone: Cone
    wrong: Mask  # the cases in which it is wrong, though all that it comes from is right
    right: Mask

    @property
    def actions(self) -> frozenset[int]:
        return frozenset(tape[0].action for tape in self.cone.tapes)

    @property
    def output(self) -> Output:
        return self.action, self.register, self.bits

    @property
    def kind(self) -> str:
        return "register" if not self.is_of_command else "value" if self.bits == WHOLE else "flag"

    @property
    def family(self) -> str:
        if self.bits == WHOLE:
            return family_of(self.register)
        return next(name for name, e in FAMILIES.items() if bits_of(e.names)[reg.FLAG] & self.bits)

    @property
    def is_of_command(self) -> bool:
        return self.action & KIND_MASK == COMMAND

    @property
    def stages(self) -> set[str]:
        """Those of its values that other commands may share."""
        values = (
            e
            for e in self.cone.nodes
            if e.op != "register"
            and (e.op != "flag" or any(e.operands[at] & self.bits for at in _OWNED))
        )
        return {each.stage for each in values if self.is_of_command} - ANY_COMMAND

    def left_in(self, judged: Judged) -> int:
        """Of its own wrong cases; the evidence may have gained others since."""
        cells = judged.wrong[self.register, np.flatnonzero(self.wrong)]
        return int(np.count_nonzero(cells & self.bits))


def foci(judged: Judged, action: int) -> Iterator[Focus]:
    causes, wrong, is_command = judged.seen.causes, judged.wrong, action & KIND_MASK == COMMAND
    spoilt = np.bitwise_or.reduce(wrong, axis=1)
    stores = list(final_stores(tape_of(causes, action))) if action else []
    for register in dict.fromkeys([*(e for e in stores if e < reg.FLAG), *range(64)]):
        is_flag = is_command and register == reg.FLAG
        for bits in _FLAG_BITS if is_flag else (WHOLE,):
            if not spoilt[register] & bits:
                continue
            cone = _cone(_tapes(causes, action, register), register, bits)
            upstream = range(reg.FLAG) if is_flag else sorted(cone.upstream - {register})
            known = [each for each in upstream if each in stores or each in cone.inputs]
            is_sound = ~anywhere(wrong[[*known, *MIRRORS.get(register, ()) * is_command]])
            if bits == _FLAG_BITS[-1]:
                is_sound &= wrong[register] & reg.FLAG_ERRORS == 0
            is_wrong = wrong[register] & bits != 0
            is_own = action & KIND_MASK != WRITE or not {*stores, action ^ WRITE}.isdisjoint(
                {register, *cone.inputs}
            )
            if (is_wrong & is_sound).any() and (is_own or _is_stray(judged, is_wrong)):
                yield Focus(action, register, bits, cone, is_wrong & is_sound, ~is_wrong)


def _is_stray(judged: Judged, is_wrong: Mask) -> bool:
    """Whether the write is to blame for another register: it spoils it on an empty GTE, unless it
    is a write of zero. Any other fault of that register is judged after a write to its source."""
    cases = judged.seen.cases
    is_empty = ~anywhere(cases.state)
    return bool(is_wrong[is_empty].any() and not is_wrong[is_empty & (cases.values[0] == 0)].any())


def whole(tape: Tape) -> Cone:
    return Cone((tape,), tape, frozenset(), frozenset())


def _tapes(causes: Causes, action: int, register: int) -> tuple[Tape, ...]:
    if action & KIND_MASK == COMMAND:
        return (tape_of(causes, action),)
    read = tape_of(causes, READ | register)
    sources = {WRITE | node.operands[0] for node in read if node.op == "load"}
    writes = sorted(sources & {WRITE | each for each in reg.STORED})
    return *(tape_of(causes, each) for each in (writes if action == NOTHING else [action])), read


@lru_cache(maxsize=1024)
def final_stores(tape: Tape) -> dict[int, Node]:
    stores = {node.operands[2]: node for node in tape if node.op == "store"}
    return dict(sorted(stores.items(), key=lambda each: tape.index(each[1])))


@lru_cache(maxsize=1024)
def _cone(tapes: tuple[Tape, ...], register: int, bits: int) -> Cone:
    """A transfer is short, so all of it is suspect."""
    nodes = [node for tape in tapes for node in tape]
    if nodes[0].action & KIND_MASK != COMMAND:
        loads = frozenset(
            e.operands[0] for e in tapes[-1] if e.op == "load" and e.operands[0] < HIDDEN
        )
        return Cone(tapes, Tape(nodes), frozenset(), loads)
    finals, latest, sources = final_stores(tapes[0]), dict[int, Node](), dict[Node, Node | None]()
    for node in nodes:
        if node.op == "load":
            sources[node] = latest.get(node.operands[0])
        elif node.op == "store":
            latest[node.operands[2]] = node
    inside, upstream, inputs = set[Node](), set[int](), set[int]()
    waiting = [finals[register]] if register in finals else []
    while waiting:
        if (node := waiting.pop()) in inside:
            continue
        if node.op == "store" and finals[home := node.operands[2]] is node and home != register:
            upstream.add(home)
            continue
        inside.add(node)
        operands = [sources[node]] if node.op == "load" else node.operands
        if node.op == "load" and not sources[node] and node.operands[0] < HIDDEN:
            inputs.add(node.operands[0])
        elif node.op == "flag" and not any(node.operands[at] & bits for at in _OWNED):
            operands = operands[:1]
        waiting += (each for each in operands if isinstance(each, Node))
    # Any store may have gone astray, to this register.
    kept = (e for e in nodes if e in inside or (e.op == "register" and register != reg.FLAG))
    return Cone(tapes, Tape(kept), frozenset(upstream | inputs - {*finals}), frozenset(inputs))
