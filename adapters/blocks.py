"""Compile steps into straight-line MIPS, as a game would issue them.

Each block keeps the waits that a console needs, so that one would pass it. A step's value lies at
an offset from t4, and its answer goes as far from t5. Only t0-t3 are changed.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from gtefuzz.adapters.asides import STALE, aside_source
from gtefuzz.adapters.probe import move_from, move_to
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, READ, UNTRAPPED, WRITE, Step
from gtefuzz.models.commands import CYCLES, NUMBER_MASK
from gtefuzz.models.ways import ASIDES, CPU_REGISTER, MEANS, OFFSET, PLACE

LONGEST_BLOCK = 128  # steps; enough to write all 64 registers and read them back
PHASES = 128  # cycles, which span the code before an interrupted step on any emulator
UNUSABLE = 11  # the code of the exception
_OFFSETS = {"negative": -0x8000, "large": 0x7FFC}  # the ends of a signed 16-bit offset to a word
_SR_COP2, _SR_INTERRUPTS = 0x40000000, 0x401  # the status register's CU2; its IM2 and IEc
# Each leaves in {0} what it makes of {1}. A recompiler folds them if it knows the value's range.
_ARITHMETIC = (
    "slt {0}, {1}, zero",
    "sltiu {0}, {1}, 0x7fff",
    "slti {0}, {1}, 0x1000",
    "sra {0}, {1}, 16",
    "srl {0}, {1}, 15",
    "andi {0}, {1}, 0xffff",
    "sll {0}, {1}, 16\nsra {0}, {0}, 16",
)


class _Code(NamedTuple):
    before: list[str]
    instruction: str
    after: list[str]
    answer: str | None = "zero"  # the register that then holds it; None if it is stored already


def inline_runs(steps: Sequence[Step]) -> Iterator[tuple[int, Sequence[Step]]]:
    """The steps that go into one block together, with the position of the first."""
    position = 0
    for inline, group in groupby(steps, lambda step: MEANS.of(step.op) not in ("", "timer")):
        end = position + len(list(group))
        for first in range(position, end, LONGEST_BLOCK) if inline else ():
            yield first, steps[first : min(first + LONGEST_BLOCK, end)]
        position = end


def block_source(steps: Sequence[Step], stride: int, phase: str, spare: int) -> str:
    """`phase` names a register that counts the runs of the case.

    `spare` is the address of two words, with nothing just below them or exactly 64 KiB above.
    """
    lines, busy = [], 0
    for index, step in enumerate(steps):
        # A read or a command waits for the command before it, but a write does not.
        must_wait = step.kind == WRITE
        lines += ["nop"] * busy * must_wait + _step_source(step, stride * index, phase, spare)
        busy = CYCLES.get(step.value & NUMBER_MASK, max(CYCLES.values())) * (step.kind == COMMAND)
    # Answers of zero come last, so that nothing stands between a command and the next step.
    answered = ("unusable", *ASIDES)
    silent = (i for i, e in enumerate(steps) if e.kind != READ and PLACE.of(e.op) not in answered)
    return "\n".join([*lines, *["nop"] * busy, *(f"sw zero, {stride * i}(t5)" for i in silent)])


def _step_source(step: Step, at: int, phase: str, spare: int) -> list[str]:
    chosen, place = CPU_REGISTER.of(step.op), PLACE.of(step.op)
    holder, label = chosen or "t0", f"step_{at}"
    if step.kind == COMMAND:
        code = _Code([], f"cop2 {step.value}", [])
    elif MEANS.of(step.op) == "memory":
        code = _by_memory(step, at, holder, spare)
    else:
        code = (_write if step.kind == WRITE else _read)(step, at, holder)
    store = [f"sw {code.answer}, {at}(t5)"] if step.kind == READ and code.answer else []
    # A read's branch tests the very register that the read then changes.
    tested = holder if step.kind == READ and MEANS.of(step.op) != "memory" else "t4"
    before = [f"move {holder}, t4"] * (tested == holder and place.endswith("taken")) + code.before
    if place == "taken":
        lines = [
            f"bnez {tested}, {label}",
            code.instruction,
            "nop",
            f"{label}:",
            *code.after,
            *store,
        ]
    elif place == "untaken":
        lines = [
            f"beqz {tested}, {label}",
            code.instruction,
            *code.after,
            *store,
            "nop",
            f"{label}:",
        ]
    elif place == "interrupt":
        lines = [*_interrupted(code.instruction, label, phase), *store]
    elif place == "unusable":
        lines = _unusable(code, step.kind == READ, at)
    else:
        lines = [code.instruction, *code.after, *store]
    if place in ASIDES:
        lines += aside_source(step, label, spare)
        lines += [f"lw t0, {at}(t5)", "nop", "xor t2, t2, t0"] * (step.kind == READ)
        lines += [f"sw t2, {at}(t5)"]
    return (
        [f"move t3, {chosen}", *before, *lines, f"move {chosen}, t3"] if chosen else before + lines
    )


def _settle(step: Step) -> list[str]:
    return ["nop"] * (3 if step.register in (reg.IRGB, reg.LZCS) else 2)


def _by_memory(step: Step, at: int, holder: str, spare: int) -> _Code:
    """An unusual address leads to the spare words, round which a wrong one does no harm."""
    is_write = step.kind == WRITE
    name, after = ("lwc2", _settle(step)) if is_write else ("swc2", [])
    if not step.op & (OFFSET.mask | CPU_REGISTER.mask):
        return _Code([], f"{name} {step.register}, {at}({'t4' if is_write else 't5'})", after, None)
    offset, spare = _OFFSETS.get(OFFSET.of(step.op), 0), spare + 4 * is_write
    before = [f"lw t1, {at}(t4)" if is_write else f"li t1, {STALE}", f"li t2, {spare}"]
    before += ["sw t1, 0(t2)", f"li {holder}, {spare - offset}"]
    after += [] if is_write else ["lw t1, 0(t2)", "nop", f"sw t1, {at}(t5)"]
    return _Code(before, f"{name} {step.register}, {offset}({holder})", after, None)


def _write(step: Step, at: int, holder: str) -> _Code:
    if MEANS.of(step.op) != "constant":
        before = [f"lw {holder}, {at}(t4)", "nop"]
    elif step.value:
        before = [f"li {holder}, {step.value}"]
    else:
        before, holder = [], "zero"
    return _Code(before, move_to(step.register, holder), _settle(step))


def _read(step: Step, at: int, holder: str) -> _Code:
    means, instruction = MEANS.of(step.op), move_from(step.register, holder)
    if means == "delay":
        # The delay slot must still see the old value. If it does not, that value is the answer.
        after = [f"xor t1, {holder}, t2", "nop", f"xor t1, {holder}, t1"]
        return _Code([f"li t2, {STALE}", f"move {holder}, t2"], instruction, after, "t1")
    if means != "arithmetic":
        return _Code([], instruction, ["nop"], holder)
    # A copy from memory gets the same treatment, and any difference is added to the answer.
    after, first = ["nop", f"sw {holder}, {at}(t5)"], step.register % len(_ARITHMETIC)
    for operation in _ARITHMETIC[first:] + _ARITHMETIC[:first]:
        after += [f"lw t2, {at}(t5)", operation.format("t1", holder), operation.format("t2", "t2")]
        after += [
            "xor t1, t1, t2",
            f"lw t2, {at}(t5)",
            "nop",
            "addu t2, t2, t1",
            f"sw t2, {at}(t5)",
        ]
    return _Code([], instruction, after, None)


def _interrupted(instruction: str, label: str, phase: str) -> list[str]:
    """Root counter 2 interrupts after a number of cycles. t2 tells the handler where it landed.

    The step is the target of a jump, since many emulators look for interrupts only there.
    """
    return f"""
        lui     t3, 0x1f80
        addiu   t1, zero, 1
        sw      t1, 0x1124(t3)      # the counter's mode: stop
        sw      zero, 0x1120(t3)    # since not every emulator resets it then
        andi    t1, {phase}, {PHASES - 1}
        addiu   t1, t1, 1
        sw      t1, 0x1128(t3)      # the counter's target
        sw      zero, 0x1070(t3)    # I_STAT
        addiu   t1, zero, 0x40
        sw      t1, 0x1074(t3)      # I_MASK
        move    t2, zero
        li      t1, {_SR_COP2 | _SR_INTERRUPTS}
        mtc0    t1, 12
        addiu   t1, zero, 0x18
        sw      t1, 0x1124(t3)      # the mode: start, and interrupt at the target
        addiu   t1, zero, 4
    {label}_before:
        bnez    t1, {label}_before
        addiu   t1, t1, -1
        b       {label}
        addiu   t2, zero, 4
    {label}:
        {instruction}
        nop
        addiu   t2, zero, 8
        addiu   t1, zero, {PHASES // 2}
    {label}_after:
        bnez    t1, {label}_after
        addiu   t1, t1, -1
        li      t1, {_SR_COP2}
        mtc0    t1, 12
        sw      zero, 0x1124(t3)
        sw      zero, 0x1074(t3)
    """.splitlines()


def _unusable(code: _Code, is_read: bool, at: int) -> list[str]:
    """The handler switches COP2 on, clears t2 and tries the instruction again."""
    wait = ["nop"] * 3
    lines = [f"addiu t1, zero, {4 * UNUSABLE}", f"addiu t2, zero, {UNTRAPPED}"]
    lines += ["mtc0 zero, 12", *wait, code.instruction, *wait]
    lines += [f"li t1, {_SR_COP2}", "mtc0 t1, 12", *wait]
    if is_read:
        lines += [f"lw t0, {at}(t5)", "nop"] * (code.answer is None) + ["xor t2, t2, t0"]
    return [*lines, f"sw t2, {at}(t5)"]
