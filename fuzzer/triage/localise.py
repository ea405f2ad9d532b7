"""Reduce a mismatch to a symptom: the step that went wrong, and its earliest wrong output."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gtefuzz.fuzzer.oracle import Comparison, Oracle
from gtefuzz.fuzzer.triage.asking_again import steadied
from gtefuzz.fuzzer.triage.cpu_symptoms import WRONG_READ, plainer_forms
from gtefuzz.models import registers as reg
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, REGISTER_MASK, WRITE
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.commands import NUMBER_MASK, reserved_bits
from gtefuzz.models.execution import groups, run_batch
from gtefuzz.models.lanes import Mask, Rows, Words, anywhere, only_if
from gtefuzz.models.observation import inputs
from gtefuzz.models.ways import VIA_MASK


@dataclass(frozen=True)
class Output:
    title: str
    registers: tuple[int, ...]
    bits: int = 0xFFFFFFFF

    def spoilt_in(self, wrong: Words) -> Mask:
        return anywhere(wrong[list(self.registers)] & self.bits)


def _registers(title: str, pattern: str) -> Output:
    return Output(
        title, tuple(n for n, name in enumerate(reg.NAMES) if re.fullmatch(pattern, name))
    )


def _flags(title: str, highest: int, lowest: int) -> Output:
    bits = f"bit {highest}" if highest == lowest else f"bits {lowest}-{highest}"
    return Output(f"{title} (FLAG {bits})", (reg.FLAG,), (2 << highest) - (1 << lowest))


# In the order in which the datapath produces them, so that the first wrong one is nearest the bug.
OUTPUTS = {
    "sum-flags": _flags("44-bit overflow flags", 30, 25),
    "mac": _registers("MAC1-3", "MAC[123]"),
    "ir": _registers("IR1-3", "IR[123]"),
    "ir-flags": _flags("IR saturation flags", 24, 22),
    "sz": _registers("SZ FIFO", "SZ."),
    "divide-flag": _flags("divide overflow flag", 17, 17),
    "mac0-flags": _flags("MAC0 overflow flags", 16, 15),
    "sxy": _registers("screen coordinates", "SXY."),
    "sxy-flags": _flags("screen saturation flags", 14, 13),
    "mac0": _registers("MAC0", "MAC0"),
    "otz": _registers("OTZ", "OTZ"),
    "z-flag": _flags("depth saturation flag", 18, 18),
    "ir0": _registers("IR0", "IR0"),
    "ir0-flag": _flags("IR0 saturation flag", 12, 12),
    "rgb": _registers("colour FIFO", "RGB[012]"),
    "rgb-flags": _flags("colour saturation flags", 21, 19),
    "flag": _registers("FLAG", "FLAG"),
    "vectors": _registers("input vectors", "V.*"),
    "matrices": _registers("matrices", r"(RT|L[RGB]?)\d.*"),
    "translation": _registers("translation", "TR."),
    "background": _registers("background colour", ".BK"),
    "far-colour": _registers("far colour", ".FC"),
    "offset": _registers("screen offset", "OF."),
    "zsf": _registers("ZSF3 or ZSF4", "ZSF."),
    **{name.lower(): _registers(name, name) for name in ("RGBC", "RES1", "H", "DQA", "DQB")},
    "orgb": _registers("IRGB or ORGB", "[IO]RGB"),
    "lzcr": _registers("LZCS or LZCR", "LZC."),
}
# Symptoms that are about how a case was sent, whichever output shows them.
RESERVED, TRAP = "reserved-bits", "trap"
STALE_FLAG = "stale-flag"  # bits that a command keeps from before it
TRANSFER = NOTHING  # the action of loading registers and reading them back

_FIFOS = ((reg.SXY0, reg.SXY2), (reg.SZ0, reg.SZ3), (reg.RGB0, reg.RGB2))
_RESERVED_BITS = np.array([reserved_bits(number) for number in range(64)], np.uint32)


class Symptom(NamedTuple):
    action: int
    output: str


Symptoms = dict[Symptom, Rows]  # the cases that show each


def apparent_symptom(action: int, wrong: Words) -> Symptom:
    """From one case's wrong registers alone, where the target cannot be asked more."""
    shown = _first_wrong(wrong[:, np.newaxis], np.zeros(1, bool))
    output = next((name for name, here in shown if here[0]), WRONG_READ)
    is_command = action & KIND_MASK == COMMAND and output != WRONG_READ
    return Symptom(action if is_command else TRANSFER, output)


def wrong_outputs(wrong: Words) -> frozenset[str]:
    """All that one case's wrong registers touch."""
    return frozenset(name for name, each in OUTPUTS.items() if each.spoilt_in(wrong[:, None])[0])


def localise(oracle: Oracle, seen: Comparison) -> Symptoms:
    """A mismatch has no symptom if the budget ends, or the target dies, before it is placed.

    What is wrong in a lingering register was so from the start, even if a second try hides that.
    """
    found: dict[Symptom, list[Rows]] = {}
    live, lingering = seen.wrong.any(), list(oracle.lingering)

    def note(shown: Mask, actions: Words, output: str) -> None:
        for action, cases in groups(actions[shown]):
            found.setdefault(Symptom(action, output), []).append(np.flatnonzero(shown)[cases])

    def wrong_in(batch: Batch, wanted: Mask) -> Answers:
        """Zero for a case that is not wanted. One that gets no answer is given up."""
        asked = np.flatnonzero(wanted)
        compared = oracle.compare(batch[asked], seen.causes, cached=True)
        compared = steadied(oracle, compared) if oracle.wavers else compared
        live[np.delete(asked, compared.positions)] = False
        wrong = Answers.blank(batch.depth, len(batch))
        wrong.words[:, asked[compared.positions]] = compared.wrong.words
        return wrong

    plain, wrong = seen.cases, seen.wrong
    for output, simpler in _plainer_forms(plain):
        changed = live & anywhere((simpler.ops != plain.ops) | (simpler.values != plain.values))
        if changed.any():
            after = np.where(changed, wrong_in(simpler, changed).words, wrong.words)
            mended = live & anywhere((wrong.words != 0) & (after == 0))
            mended &= ~anywhere(wrong.registers[lingering])
            note(mended, only_if(output == RESERVED, plain.last_actions()), output)
            wrong = Answers(after)
            live &= wrong.any()
        plain = simpler

    tainted = np.zeros((64, len(plain)), bool)
    for depth, actions in _milestones(plain):
        steps = plain.prefix(depth)
        ended = plain.lengths() <= depth
        early = wrong_in(steps, live & ~ended)
        now = Answers(np.where(ended, wrong.with_depth(depth).words, early.words))
        if not depth:
            now.registers[lingering] |= wrong.registers[lingering]
        live &= ~_reads_tainted(actions, tainted)
        if depth:
            is_read = actions & KIND_MASK == READ
            excused = is_read & tainted[actions & REGISTER_MASK, np.arange(len(plain))]
            spoke = live & (now.steps[-1] != 0) & ~excused
            note(spoke & is_read, np.zeros_like(actions), WRONG_READ)
            note(spoke & ~is_read, actions, TRAP)
            live &= ~spoke
        blamed = only_if(~tainted, now.registers)
        only_flag = live & (actions & KIND_MASK == COMMAND) & ~anywhere(blamed[: reg.FLAG])
        stale = only_flag & (blamed[reg.FLAG] != 0)
        if stale.any() and not oracle.against:
            stale &= blamed[reg.FLAG] == _flags_cleared(steps, seen.causes)
        if stale.any():
            # Another bug may set the same bits by chance, but it does so in a cleared FLAG too.
            stale &= wrong_in(_with_flag_cleared(steps), stale).registers[reg.FLAG] == 0
        note(stale & live, actions, STALE_FLAG)
        for output, shown in _first_wrong(blamed, actions == TRANSFER):
            note(shown & live & ~stale, actions, output)
        tainted = now.registers != 0
        for oldest, newest in _FIFOS:  # a later push moves a wrong entry down
            tainted[oldest:newest] |= anywhere(tainted[oldest + 1 : newest + 1])
        live &= ~ended
    return {symptom: np.unique(np.concatenate(parts)) for symptom, parts in found.items()}


def _flags_cleared(steps: Batch, causes: Causes) -> Words:
    """The bits of FLAG that the last step clears."""
    model = model_with(causes)
    before, after = (
        run_batch(each, model).registers[reg.FLAG] for each in (steps.prefix(-1), steps)
    )
    cleared: Words = before & ~after
    return cleared


def _with_flag_cleared(steps: Batch) -> Batch:
    ops = np.insert(steps.ops, -1, WRITE | reg.FLAG, axis=0)
    return Batch(steps.state, ops, np.insert(steps.values, -1, 0, axis=0))


def _plainer_forms(batch: Batch) -> Iterator[tuple[str, Batch]]:
    """The batch with ever fewer things that should make no difference."""
    yield from plainer_forms(batch)
    ops, kinds = batch.ops & ~np.uint32(VIA_MASK), batch.ops & KIND_MASK
    reserved = only_if(kinds == COMMAND, _RESERVED_BITS[batch.values & NUMBER_MASK])
    yield RESERVED, Batch(batch.state, ops, batch.values & ~reserved)


def _milestones(batch: Batch) -> list[tuple[int, Words]]:
    """The depths worth reading registers at, each with the actions that led there."""
    actions = batch.actions()
    stores = (actions & KIND_MASK == WRITE) & np.isin(actions & REGISTER_MASK, reg.STORED)
    actions = np.pad(np.where(stores, TRANSFER, actions), ((1, 1), (0, 0)))
    return [
        (depth, actions[depth])
        for depth in range(batch.depth + 1)
        if depth == batch.depth or actions[depth : depth + 2].any()
    ]


def _reads_tainted(actions: Words, tainted: Mask) -> Mask:
    """A step that starts from a wrong value cannot be blamed for its result."""
    reads = np.zeros(len(actions), bool)
    for action, cases in groups(actions):
        if action & KIND_MASK == COMMAND:
            reads[cases] = anywhere(tainted[list(inputs(action & NUMBER_MASK))])[cases]
        elif action == WRITE | reg.SXYP:
            reads[cases] = anywhere(tainted[reg.SXY0 : reg.SXYP])[cases]
    return reads


def _first_wrong(wrong: Words, independent: Mask) -> list[tuple[str, Mask]]:
    """After a transfer each register stands alone, so there every wrong one counts."""
    shown, earlier = [], np.zeros(len(independent), bool)
    bad_ir = anywhere(wrong[reg.IR1 : reg.IR3 + 1])
    for name, output in OUTPUTS.items():
        here = output.spoilt_in(wrong)
        alone = independent & (output.bits == 0xFFFFFFFF) & ~(bad_ir & (name == "orgb"))
        shown.append((name, here & (alone | (~independent & ~earlier))))
        earlier |= here
    return shown
