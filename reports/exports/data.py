"""Formats that other test harnesses read: JSON vectors, the console log, and our own."""

import json
from collections.abc import Sequence
from typing import Any

from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.console_log import LOGGED_BITS, format_command, format_section
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, READ, WHOLE, WRITE, Case, Step, write
from gtefuzz.models.commands import NUMBER_MASK, Command, format_word, option
from gtefuzz.models.execution import Machine
from gtefuzz.models.observation import inputs
from gtefuzz.models.ways import spell
from gtefuzz.reports.exports.vectors import Inexpressible, Vector, refuse_cpu_steps

_IR = (reg.IR1, reg.IR2, reg.IR3)


def as_gte(vectors: Sequence[Vector]) -> str:
    return format_cases(Case(each.checked_steps(), each.name) for each in vectors)


def as_json(vectors: Sequence[Vector]) -> str:
    return "[\n" + ",\n".join(json.dumps(_json_test(each)) for each in vectors) + "\n]\n"


def _json_test(vector: Vector) -> dict[str, Any]:
    steps, initial = list(vector.steps), dict.fromkeys(reg.STORED, 0)
    # Only writes in register order are a state; any other order may be what shows the bug.
    last = -1
    while steps and steps[0].op - WRITE in reg.STORED and steps[0].register > last:
        last = steps[0].register
        initial[last] = steps.pop(0).value
    final = dict(enumerate(vector.final or ()))
    while steps and steps[-1].op - READ in range(64):
        final[steps[-1].register] = steps[-1].value
        steps.pop()
    return {
        "name": vector.name,
        "initial": {reg.NAMES[register]: value for register, value in initial.items()},
        "steps": list(map(_json_step, steps)),
        "final": {reg.NAMES[register]: value for register, value in sorted(final.items())},
    }


def _json_step(step: Step) -> dict[str, Any]:
    if step.via:
        return _json_step(Step(step.op ^ step.via, step.value)) | {"via": spell(step.op)}
    if step.kind == COMMAND:
        return {"command": step.value, "text": format_word(step.value)}
    return {
        "write" if step.kind == WRITE else "read": reg.NAMES[step.register],
        "value": step.value,
    } | ({"mask": step.mask} if step.mask != WHOLE else {})


def as_log(vectors: Sequence[Vector]) -> str:
    lines, section = ["==== VALID CMD FUZZ (seed = 0x00000000) ===="], ""
    for number, vector in enumerate(vectors, 1):
        written, word, final = logged_form(vector)
        if section != format_section(word):
            lines.append(section := format_section(word))
        lines.append(f"Test {number}")
        lines += [f"> r[{register}] = {value:#010x}" for register, value in enumerate(written)]
        lines += [] if word is None else [format_command(word)]
        lines += [f"< r[{register}] = {value:#010x}" for register, value in enumerate(final)]
        lines.append("")
    return "\n".join([*lines, "==== END ====", ""])


def logged_form(vector: Vector) -> tuple[list[int], int | None, list[int]]:
    """A logged test writes all 64 registers in order, runs at most one command and reads them."""
    refuse_cpu_steps(vector)
    kinds = [step.kind for step in vector.steps]
    if kinds != sorted(kinds) or kinds.count(COMMAND) > 1:
        raise Inexpressible("a logged test has only writes, then one command, then reads")
    writes = [step for step in vector.steps if step.kind == WRITE]
    word = next((step.value for step in vector.steps if step.kind == COMMAND), None)
    if word is not None and word & ~LOGGED_BITS:
        raise Inexpressible("the log has no place for a word's reserved bits")
    reads = {s.register: s.value for s in vector.steps if s.kind == READ and s.mask == WHOLE}
    masked = [step for step in vector.steps if step.mask != WHOLE]
    if [step.register for step in writes] == list(range(64)):
        written = [step.value for step in writes]
        if len(reads) == 64 and not masked:
            return written, word, [reads[register] for register in range(64)]
    else:
        written = _as_full_load(writes, word)
    machine = Machine()
    for register, value in enumerate(written):
        machine.step(*write(register, value))
    if word is not None:
        machine.step(COMMAND, word)
    final = machine.registers()
    wrong = (e for e in vector.steps if e.kind == READ and (final[e.register] ^ e.value) & e.mask)
    if vector.final is None or any(wrong):
        raise Inexpressible(
            "a logged test needs all 64 results, and the reference cannot give them"
        )
    return written, word, final


def _as_full_load(writes: list[Step], word: int | None) -> list[int]:
    values = {step.register: step.value for step in writes}
    if len(values) < len(writes) or values.keys() & set(reg.SIDE_EFFECTS):
        raise Inexpressible("a logged test writes each register once, in order")
    written = [values.get(register, 0) for register in range(64)]
    # The write to SXYP pushes the FIFO, so each point goes in one place up.
    written[reg.SXY1 : reg.SXYP + 1] = written[reg.SXY0 : reg.SXYP]
    channels = [written[register] & 0xFFFF for register in _IR]
    if _needs_ir(word) and any(channel & ~0xF80 for channel in channels):
        raise Inexpressible("the log's write to IRGB leaves IR1-3 a multiple of 0x80 below 0x1000")
    written[reg.IRGB] = sum(
        (channel >> 7 & 0x1F) << 5 * row for row, channel in enumerate(channels)
    )
    return written


def _needs_ir(word: int | None) -> bool:
    if word is None:
        return True
    if word & NUMBER_MASK == Command.MVMVA:
        return bool(option(word, "v") == 3)
    return reg.IR1 in inputs(word & NUMBER_MASK)
