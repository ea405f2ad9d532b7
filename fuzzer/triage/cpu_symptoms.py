"""Symptoms that are about how the CPU took a step, whichever register shows them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gtefuzz.fuzzer.oracle import Comparison
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, TRAPPED, UNTRAPPED, WRITE, Case, Step
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.execution import run_batch
from gtefuzz.models.ways import CPU_REGISTER, MEANS, OFFSET, PLACE, VIA_CPU, VIA_MASK, Aspect

WRONG_READ = "read"  # of a register that is right when all are read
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
TITLES = {name: each.title for name, each in CPU_SYMPTOMS.items()}
TITLES[WRONG_READ] = "A read between steps differs from a read of all registers there"


def plainer_forms(batch: Batch) -> Iterator[tuple[str, Batch]]:
    """The batch with one way after another taken off its steps."""
    ops = batch.ops
    for name, (aspect, word, kinds, _, _) in CPU_SYMPTOMS.items() if (ops & VIA_MASK).any() else ():
        has_it = ops & aspect.mask == aspect(word) if word else ops & aspect.mask != 0
        plain = ops & ~np.uint32(aspect.mask) | (VIA_CPU if aspect is MEANS and word else 0)
        ops = np.where(has_it & np.isin(ops & KIND_MASK, kinds), plain, ops)
        yield name, Batch(batch.state, ops, batch.values)


def _instruction(step: Step) -> str:
    if step.kind == COMMAND:
        return "A command"
    if MEANS.of(step.op) == "memory":
        return "LWC2" if step.kind == WRITE else "SWC2"
    return f"{'M' if step.register < 32 else 'C'}{'T' if step.kind == WRITE else 'F'}C2"


def what_happened(seen: Comparison, causes: Causes) -> str:
    """Whether one case answers as if a step with a way were left out, or taken twice."""
    steps = seen.cases.case(0).steps
    rows = seen.cases.lengths()[0]
    wrong, gave = seen.wrong.steps[:rows, 0], seen.actual.steps[:rows, 0]
    for step, bits, answer in zip(steps[::-1], wrong[::-1], gave[::-1], strict=False):
        if bits and PLACE.of(step.op) == "unusable" and answer >> 5 == TRAPPED >> 5:
            return f"{_instruction(step)} raises exception {answer ^ TRAPPED}, for 11."
        if PLACE.of(step.op) == "unusable" and bits == UNTRAPPED:
            return f"{_instruction(step)} raises none, which flips {UNTRAPPED:#x} in its answer."

    def fits(index: int, times: int) -> bool:
        changed = Case((*steps[:index], *[steps[index]] * times, *steps[index + 1 :]))
        batch = Batch.of([changed])
        differs = run_batch(batch, model_with(causes)).registers != seen.actual.registers
        return not differs[seen.compared].any()

    for index, step in enumerate(steps):
        if step.via and step.kind != READ and not fits(index, 1):
            noun = "command" if step.kind == COMMAND else "write"
            for times, verb in ((0, "is lost"), (2, "happens twice")):
                if fits(index, times):
                    return f"The {noun} {verb}."
    return ""
