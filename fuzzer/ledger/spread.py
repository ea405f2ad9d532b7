"""How far a bug with no cause reaches: its outputs, and all that is computed from them."""

from functools import lru_cache

import numpy as np

from gtefuzz.corpora.records import Claim
from gtefuzz.models import registers as reg
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, REGISTER_MASK, WHOLE, WRITE
from gtefuzz.models.causes import NO_CAUSES
from gtefuzz.models.causes.model import tape_of
from gtefuzz.models.commands import DEFINED
from gtefuzz.models.execution import groups
from gtefuzz.models.graph.nodes import FLAG_OPERANDS, Node, Tape
from gtefuzz.models.lanes import Words
from gtefuzz.models.outputs import MIRRORS, bits_of

TRAP = "trap"  # an output of a step, which is in no register
_FLAG_BITS = [FLAG_OPERANDS.index(name) for name in ("low-bit", "high-bit")]


def excused(claim: Claim, cases: Batch) -> Answers:
    """The bits of the answers that the bug may spoil."""
    own, reach = claim.actions, Answers.blank(cases.depth, len(cases))
    spoilt = reach.registers
    if NOTHING in own:
        spoilt |= spoilt_by(NOTHING, claim.outputs)[:, np.newaxis]
    *before, last = claim.pattern or [list(own)]
    met = np.zeros(len(cases), np.intp)  # how much of the history each has had
    for step, actions in enumerate(cases.actions()):
        for action, members in groups(actions):
            is_read = action & KIND_MASK == READ
            for register in (
                () if is_read else np.flatnonzero(spoilt[:, members].any(axis=1)).tolist()
            ):
                is_spoilt = spoilt[register, members] != 0
                spoilt[:, members] |= np.outer(_computed_from(action, register), is_spoilt)
            if action in last:
                is_due = met[members] == len(before)
                spoilt[:, members] |= np.outer(spoilt_by(action, claim.outputs), is_due)
                reach.steps[step, members] = WHOLE * (TRAP in claim.outputs)
            if is_read:
                reach.steps[step, members] = spoilt[action & REGISTER_MASK, members]
            if before:
                met[members] += np.array([*(action in each for each in before), False])[
                    met[members]
                ]
    return reach


def _tape(action: int) -> Tape:
    is_command = action & KIND_MASK == COMMAND and action & REGISTER_MASK in DEFINED
    return tape_of(NO_CAUSES, action) if is_command or action & KIND_MASK == WRITE else Tape()


@lru_cache(maxsize=1024)
def spoilt_by(action: int, outputs: tuple[str, ...]) -> Words:
    """The mistake may be anywhere in their formulas, back to the registers that they take."""
    bits, tape = bits_of(outputs), _tape(action)
    stores = (node for node in tape if node.op == "store" and node.operands[2] < reg.FLAG)
    waiting, suspects = [node for node in stores if bits[node.operands[2]]], set[Node]()
    while waiting:
        suspects.add(node := waiting.pop())
        waiting += (
            each
            for each in node.operands
            if isinstance(each, Node)
            and each not in suspects
            and each.op not in ("store", "input")
            and each.stage != "decode"
        )
    return _with_mirrors(bits | _downstream(tape, suspects, set()))


@lru_cache(maxsize=4096)
def _computed_from(action: int, register: int) -> Words:
    return _with_mirrors(_downstream(_tape(action), set(), {register}))


def _downstream(tape: Tape, suspects: set[Node], registers: set[int]) -> Words:
    bits = np.zeros(64, np.uint32)
    for node in tape:
        is_loaded = node.op == "load" and node.operands[0] in registers
        if not (is_loaded or node in suspects or not suspects.isdisjoint(node.operands)):
            continue
        if node.op == "flag":
            bits[reg.FLAG] |= node.operands[_FLAG_BITS[0]] | node.operands[_FLAG_BITS[1]]
            continue
        suspects.add(node)
        if node.op == "store":
            registers.add(node.operands[2])
            bits[node.operands[2]] = WHOLE
    return bits


def _with_mirrors(bits: Words) -> Words:
    for mirror, sources in MIRRORS.items():
        bits[mirror] |= WHOLE * bool(bits[list(sources)].any())
    bits[reg.FLAG] |= bool(bits[reg.FLAG] & reg.FLAG_ERRORS) << 31
    return bits
