"""Formats that other test harnesses read: JSON vectors, the console log, and our own."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from gtefuzz.corpora.binary_trace import format_binary
from gtefuzz.corpora.case_text import format_stretches
from gtefuzz.corpora.console_log import LOGGED_BITS, format_command, format_section
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, READ, WHOLE, WRITE, Step, write
from gtefuzz.models.commands import NUMBER_MASK, Command, format_word, option
from gtefuzz.models.execution import Machine
from gtefuzz.models.observation import inputs
from gtefuzz.models.ways import spell
from gtefuzz.reports.exports.vectors import Inexpressible, Vector, refuse_cpu_steps

_IR = (reg.IR1, reg.IR2, reg.IR3)


def as_gte(vectors: Iterable[Vector]) -> Iterator[str]:
    return format_stretches(each for vector in vectors for each in vector.checked())


def as_binary(vectors: Iterable[Vector]) -> Iterator[bytes]:
    return format_binary(each for vector in vectors for each in vector.checked())


def refuse_all_but_plain_steps(vector: Vector) -> None:
    refuse_cpu_steps(vector)
    if vector.has_masks:
        raise Inexpressible("a binary trace has no place for a mask")


def as_json(vectors: Iterable[Vector]) -> Iterator[str]:
    for position, vector in enumerate(vectors):
        yield ",\n" if position else "[\n"
        yield from _json_test(vector)
    yield "\n]\n"


def _json_test(vector: Vector) -> Iterator[str]:
    initial, final, comma = dict.fromkeys(reg.STORED, 0), dict(enumerate(vector.final or ())), ""
    for stretch in vector.stretches():
        steps, last = deque(stretch.steps()), -1
        if not stretch.continues:
            # Only writes in register order are a state; any other order may be what shows the bug.
            while steps and steps[0].op - WRITE in reg.STORED and steps[0].register > last:
                last = steps[0].register
                initial[last] = steps.popleft().value
            yield f'{{"name": {json.dumps(vector.name)}, "initial": {_named(initial)}, "steps": ['
        while stretch.is_last and steps and steps[-1].op - READ in range(64):
            final[steps[-1].register] = steps[-1].value
            steps.pop()
        if steps:
            yield comma + json.dumps(list(map(_json_step, steps)))[1:-1]
            comma = ", "
    yield f'], "final": {_named(final)}}}'


def _named(registers: dict[int, int]) -> str:
    return json.dumps({reg.NAMES[each]: value for each, value in sorted(registers.items())})


def _json_step(step: Step) -> dict[str, Any]:
    if step.via:
        return _json_step(Step(step.op ^ step.via, step.value)) | {"via": spell(step.op)}
    if step.kind == COMMAND:
        return {"command": step.value, "text": format_word(step.value)}
    return {
        "write" if step.kind == WRITE else "read": reg.NAMES[step.register],
        "value": step.value,
    } | ({"mask": step.mask} if step.mask != WHOLE else {})


def as_log(vectors: Iterable[Vector]) -> Iterator[str]:
    yield "==== VALID CMD FUZZ (seed = 0x00000000) ====\n"
    section = ""
    for number, vector in enumerate(vectors, 1):
        (written, word, final), lines = logged_form(vector), []
        if section != format_section(word):
            lines.append(section := format_section(word))
        lines.append(f"Test {number}")
        lines += [f"> r[{register}] = {value:#010x}" for register, value in enumerate(written)]
        lines += [] if word is None else [format_command(word)]
        lines += [f"< r[{register}] = {value:#010x}" for register, value in enumerate(final)]
        yield "\n".join(lines) + "\n\n"
    yield "==== END ====\n"


def logged_form(vector: Vector) -> tuple[list[int], int | None, list[int]]:
    """A logged test writes all 64 registers in order, runs at most one command and reads them."""
    refuse_cpu_steps(vector)
    steps = next(vector.stretches()).steps()
    kinds = [step.kind for step in steps]
    if kinds != sorted(kinds) or kinds.count(COMMAND) > 1 or len(steps) < vector.length:
        raise Inexpressible("a logged test has only writes, then one command, then reads")
    writes = [step for step in steps if step.kind == WRITE]
    word = next((step.value for step in steps if step.kind == COMMAND), None)
    if word is not None and word & ~LOGGED_BITS:
        raise Inexpressible("the log has no place for a word's reserved bits")
    reads = {s.register: s.value for s in steps if s.kind == READ and s.mask == WHOLE}
    masked = [step for step in steps if step.mask != WHOLE]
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
    wrong = (e for e in steps if e.kind == READ and (final[e.register] ^ e.value) & e.mask)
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
