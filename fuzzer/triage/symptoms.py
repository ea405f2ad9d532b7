"""Reduce a divergence to a symptom: the step that went wrong, and its earliest wrong output."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gtefuzz.fuzzer.bench import Bench
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import (
    COMMAND,
    KIND_MASK,
    NOTHING,
    READ,
    REGISTER_MASK,
    VIA_CPU,
    VIA_DELAY,
    VIA_MASK,
    VIA_MEMORY,
    WRITE,
)
from gtefuzz.models.commands import NUMBER_MASK, reserved_bits
from gtefuzz.models.execution import groups
from gtefuzz.models.lanes import Mask, Rows, Words, anywhere
from gtefuzz.models.observation import inputs


@dataclass(frozen=True)
class Output:
    title: str
    registers: tuple[int, ...]
    bits: int = 0xFFFFFFFF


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
RESERVED, TRAP, UNSTABLE = "reserved-bits", "trap", "unstable"
STALE_FLAG = "stale-flag"  # bits that a command keeps from before it
WRONG_READ = "read"  # of a register that is right when all are read
LOAD_DELAY, LWC2, SWC2, BLOCK = "load-delay", "lwc2", "swc2", "block"
TRANSFER = NOTHING  # the action of loading registers and reading them back

_RESERVED_BITS = np.array([reserved_bits(number) for number in range(64)], np.uint32)


class Symptom(NamedTuple):
    action: int
    output: str


def symptoms(
    bench: Bench, batch: Batch, actual: Words, quirks: frozenset[str]
) -> dict[Symptom, Rows]:
    """The cases that show each symptom. `actual` is what the target answered before."""
    found: dict[Symptom, list[Rows]] = {}

    def note(shown: Mask, actions: Words, output: str) -> None:
        for action, cases in groups(actions[shown]) if shown.any() else ():
            found.setdefault(Symptom(action, output), []).append(np.flatnonzero(shown)[cases])

    unstable = anywhere(bench.wrong_bits(batch, bench.ask(batch), actual))
    note(unstable, np.zeros(len(batch), np.uint32), UNSTABLE)
    wrong = bench.wrong_bits(batch, actual, bench.expected(batch, quirks))
    plain, answers = batch, actual
    for output, simpler in _plainer_forms(batch):
        if not (
            np.array_equal(simpler.ops, plain.ops) and np.array_equal(simpler.values, plain.values)
        ):
            plain, before, answers = simpler, answers, bench.ask(simpler)
            mattered = anywhere(bench.wrong_bits(batch, answers, before) * (wrong != 0)) & ~unstable
            note(mattered, batch.last_actions() * (output == RESERVED), output)
            wrong = bench.wrong_bits(plain, answers, bench.expected(plain, quirks))

    live = anywhere(wrong) & ~unstable
    tainted = np.zeros((64, len(batch)), bool)
    for depth, actions in _milestones(plain):
        after = wrong if depth == plain.depth else _wrong_bits(bench, plain.prefix(depth), quirks)
        live &= ~_reads_tainted(actions, tainted)
        if depth:
            is_read = actions & KIND_MASK == READ
            excused = is_read & tainted[actions & REGISTER_MASK, np.arange(len(batch))]
            spoke = live & (after[depth - 1] != 0) & ~excused
            note(spoke & is_read, np.zeros_like(actions), WRONG_READ)
            note(spoke & ~is_read, actions, TRAP)
            live &= ~spoke
        blamed = after[-64:] * ~tainted
        only_flag = live & (actions & KIND_MASK == COMMAND) & ~anywhere(blamed[: reg.FLAG])
        stale = _kept_flag(bench, plain.prefix(depth), blamed[reg.FLAG] * only_flag, quirks)
        note(stale, actions, STALE_FLAG)
        for output, shown in _first_wrong(blamed, actions == TRANSFER):
            note(shown & live & ~stale, actions, output)
        tainted = after[-64:] != 0
    return {symptom: np.unique(np.concatenate(parts)) for symptom, parts in found.items()}


def _wrong_bits(bench: Bench, cases: Batch, quirks: frozenset[str]) -> Words:
    return bench.wrong_bits(cases, bench.ask(cases), bench.expected(cases, quirks))


def _kept_flag(bench: Bench, batch: Batch, wrong: Words, quirks: frozenset[str]) -> Mask:
    """Where the `wrong` bits are all those that the last step should have cleared from FLAG."""
    kept: Mask = wrong != 0
    if kept.any():
        before, after = (bench.expected(each, quirks)[-1] for each in (batch.prefix(-1), batch))
        kept &= wrong == before & ~after
    if kept.any():
        # Another bug may set the same bits by chance, but it does so in a cleared FLAG too.
        cases = batch[kept]
        ops = np.insert(cases.ops, -1, WRITE | reg.FLAG, axis=0)
        cleared = Batch(cases.state, ops, np.insert(cases.values, -1, 0, axis=0))
        kept[kept] = _wrong_bits(bench, cleared, quirks)[-1] == 0
    return kept


def _plainer_forms(batch: Batch) -> Iterator[tuple[str, Batch]]:
    """The batch with ever fewer things that should make no difference."""
    ops, kinds = batch.ops, batch.ops & KIND_MASK
    for output, via, kind in (
        (LOAD_DELAY, VIA_DELAY, READ),
        (LWC2, VIA_MEMORY, WRITE),
        (SWC2, VIA_MEMORY, READ),
    ):
        ops = np.where((ops & VIA_MASK == via) & (kinds == kind), ops ^ via ^ VIA_CPU, ops)
        yield output, Batch(batch.state, ops, batch.values)
    ops = ops & ~np.uint32(VIA_MASK)
    yield BLOCK, Batch(batch.state, ops, batch.values)
    reserved = _RESERVED_BITS[batch.values & NUMBER_MASK] * (kinds == COMMAND)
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
        here = anywhere(wrong[list(output.registers)] & output.bits)
        alone = independent & (output.bits == 0xFFFFFFFF) & ~(bad_ir & (name == "orgb"))
        shown.append((name, here & (alone | (~independent & ~earlier))))
        earlier |= here
    return shown
