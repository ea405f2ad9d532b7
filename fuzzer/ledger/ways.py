"""Bugs that are about how a step was sent, whichever register shows them.

Such a bug goes away when the case is sent more plainly, and that is how its entry knows it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, WRITE
from gtefuzz.models.commands import NUMBER_MASK, reserved_bits
from gtefuzz.models.lanes import Mask, Words, anywhere, only_if
from gtefuzz.models.ways import CPU_REGISTER, MEANS, OFFSET, PLACE, VIA_CPU, VIA_MASK, Aspect

RESERVED = "reserved-bits"
_RESERVED_BITS = np.array([reserved_bits(number) for number in range(64)], np.uint32)
_ANY = (WRITE, COMMAND, READ)


class CpuSymptom(NamedTuple):
    """It goes away when steps of these kinds lose this word of an aspect, or any of its words."""

    aspect: Aspect
    word: str | None
    kinds: tuple[int, ...]
    title: str
    fix: str


# The rarest ways first, since a case keeps the others when it loses one.
CPU_SYMPTOMS = {
    "misaligned": CpuSymptom(
        PLACE, "misaligned", _ANY,
        "A misaligned LWC2 or SWC2 does not just raise its exception",
        "Raise exception 4 for LWC2 and 5 for SWC2, and change neither the GTE nor memory.",
    ),
    "bc2f": CpuSymptom(
        PLACE, "bc2f", _ANY,
        "BC2F does not just jump",
        "The GTE's condition is always false. So run the delay slot and jump, with no exception.",
    ),
    "bc2t": CpuSymptom(
        PLACE, "bc2t", _ANY,
        "BC2T does not just fall through",
        "The GTE's condition is always false. So never jump, and raise no exception.",
    ),
    "read-into-r0": CpuSymptom(
        PLACE, "r0", _ANY,
        "An MFC2 or CFC2 into r0 has an effect",
        "Drop the value: r0 stays zero.",
    ),
    "overwritten-load": CpuSymptom(
        PLACE, "overwritten", _ANY,
        "The instruction after MFC2 or CFC2 writes the same register, and its result is lost",
        "A write to a register cancels the load that is on its way there.",
    ),
    "unusable": CpuSymptom(
        PLACE, "unusable", _ANY,
        "With COP2 off, a GTE instruction does not just raise its exception",
        "Raise exception 11, and do nothing else, while bit 30 of SR is clear.",
    ),
    "interrupted-command": CpuSymptom(
        PLACE, "interrupt", (COMMAND,),
        "A command goes wrong when an interrupt lands on it",
        "The BIOS steps over a command at EPC. So run it once first, or let the interrupt wait.",
    ),
    "interrupted-transfer": CpuSymptom(
        PLACE, "interrupt", (WRITE, READ),
        "A transfer goes wrong when an interrupt lands on it or just after it",
        "The instruction at EPC must not have run, and a load before it must have finished.",
    ),
    "taken-branch": CpuSymptom(
        PLACE, "taken", _ANY,
        "A GTE instruction goes wrong in the delay slot of a taken branch",
        "Run it there as anywhere else; a read's delay slot is then the branch's target.",
    ),
    "untaken-branch": CpuSymptom(
        PLACE, "untaken", _ANY,
        "A GTE instruction goes wrong in the delay slot of a branch that is not taken",
        "A delay slot runs whether or not its branch is taken.",
    ),
    "register": CpuSymptom(
        CPU_REGISTER, None, _ANY,
        "A transfer goes wrong with one CPU register and not with another",
        "Look at how the instruction's register is decoded, and how a recompiler allocates it.",
    ),
    "memory-offset": CpuSymptom(
        OFFSET, None, _ANY,
        "LWC2 or SWC2 goes wrong with a negative or large offset",
        "The offset has 16 bits, and is signed.",
    ),
    "arithmetic": CpuSymptom(
        MEANS, "arithmetic", (READ,),
        "A compare or shift of what MFC2 or CFC2 gave differs from that of a copy in memory",
        "Look for what a recompiler supposes of the value's sign or width.",
    ),
    "constant": CpuSymptom(
        MEANS, "constant", (WRITE,),
        "A write of a constant, or from r0, gives other results than one of a loaded value",
        "A value that is known at compile time needs the same extension and side effects.",
    ),
    "load-delay": CpuSymptom(
        MEANS, "delay", (READ,),
        "The instruction after MFC2 or CFC2 does not see the register's old value",
        "Give both the load delay of LW.",
    ),
    "lwc2": CpuSymptom(
        MEANS, "memory", (WRITE,),
        "A write by LWC2 gives other results than one by MTC2",
        "Let it take MTC2's path, with its extension and side effects.",
    ),
    "swc2": CpuSymptom(
        MEANS, "memory", (READ,),
        "A read by SWC2 gives other results than one by MFC2",
        "Let it take MFC2's path, and wait for a running command.",
    ),
    "block": CpuSymptom(
        MEANS, None, _ANY,
        "Steps give other results in one straight-line block than apart",
        "Look for results that a recompiler drops, or a read that does not wait for its command.",
    ),
}  # fmt: skip


def _plainer_forms(batch: Batch) -> Iterator[tuple[str, Batch]]:
    """The batch with ever fewer things that should make no difference."""
    ops = batch.ops
    for name, (aspect, word, kinds, _, _) in CPU_SYMPTOMS.items() if (ops & VIA_MASK).any() else ():
        has_it = ops & aspect.mask == aspect(word) if word else ops & aspect.mask != 0
        plain = ops & ~np.uint32(aspect.mask) | (VIA_CPU if aspect is MEANS and word else 0)
        if word == "taken":
            # Recompilers have code of their own for a load delay that spans a branch, so a CPU
            # that lacks the plain delay may still get that one right.
            is_delayed = plain & MEANS.mask == MEANS("delay")
            plain = np.where(is_delayed, plain & ~np.uint32(MEANS.mask) | VIA_CPU, plain)
        ops = np.where(has_it & np.isin(ops & KIND_MASK, kinds), plain, ops)
        yield name, Batch(batch.state, ops, batch.values)
    yield RESERVED, Batch(batch.state, ops & ~np.uint32(VIA_MASK), batch.values ^ _reserved(batch))


def _reserved(batch: Batch) -> Words:
    bits = only_if(batch.ops & KIND_MASK == COMMAND, _RESERVED_BITS[batch.values & NUMBER_MASK])
    reserved: Words = batch.values & bits
    return reserved


def with_reserved_bits(batch: Batch) -> Words:
    """The actions of the commands that have some, and 0 for any other step."""
    return np.where(_reserved(batch), batch.actions(), 0).astype(np.uint32)


def mended(
    oracle: Oracle, seen: Comparison, wrong: Answers, judge: Callable[[Comparison], Answers]
) -> tuple[dict[str, Mask], Answers]:
    """The cases in which the loss of each way mends a cell, and the cells that then stay wrong."""
    found, plain, words = {}, seen.cases, wrong.words.copy()
    for name, plainer in _plainer_forms(plain):
        changed = anywhere((plainer.ops != plain.ops) | (plainer.values != plain.values))
        if len(asked := np.flatnonzero(anywhere(words) & changed)):
            again, before = oracle.compare(plainer[asked], seen.causes), words != 0
            words[:, asked[again.positions]] = judge(again).words
            if (cases := anywhere(before & (words == 0))).any():
                found[name] = cases
        plain = plainer
    return found, Answers(words)
