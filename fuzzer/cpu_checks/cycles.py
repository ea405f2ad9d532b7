"""How long each command stalls the CPU, and which instructions wait for it.

On a console a command of N cycles, followed by MFC2, takes N more than a NOP in its place does.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from msgspec.structs import replace

from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.records import Claim, Difference, Finding
from gtefuzz.fuzzer.cpu_checks.check import Examined
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.ledger.standing import FEW_COMMANDS
from gtefuzz.fuzzer.triage.findings import Confirmed
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, Case, Step
from gtefuzz.models.commands import CYCLES, SF, Command
from gtefuzz.models.stalls import WORK, stall_of
from gtefuzz.models.ways import BRANCHES, READS, VIA_TIMER, WAITER, WRITES

_TIMINGS = 15  # of each command, since some emulators count fractions of a cycle
_LONG = 11  # cycles; after a shorter command, an error of two or three would pass for a wrong shape
_WAITERS = {"": "MFC2", "cfc2": "CFC2", "swc2": "SWC2", "command": "A second command"}
_HOLD = "Hold the CPU when it reads the GTE or issues a command before the last has finished."

Timings = dict[Command, int]


def _timed(command: int, waiter: str) -> Step:
    return Step(COMMAND | VIA_TIMER | WAITER(waiter), SF | command)


def _error(took: Timings, command: Command, waiter: str) -> int:
    return took[command] - stall_of(*_timed(command, waiter)).cycles


def examine(oracle: Oracle) -> Examined:
    is_sent = ~oracle.skips(Batch.of([Case((_timed(each, ""),)) for each in Command]))
    if not (commands := list(compress(Command, is_sent))):
        return Examined()
    long = [each for each in commands if CYCLES[each] >= _LONG]
    wanted = dict.fromkeys(_WAITERS, commands)
    if long:
        wanted |= dict.fromkeys((*WRITES, "work", *BRANCHES), long)
        wanted |= {each: [max(long, key=CYCLES.__getitem__)] for each in READS}
    timings: dict[str, Timings] = {}
    for waiter, some in wanted.items():
        # In a shuffled order, so that each command is timed at many phases.
        order = np.random.default_rng(0).permutation(np.repeat(some, _TIMINGS))
        reply = oracle.runner.ask(Batch.of([Case((_timed(each, waiter),)) for each in order]))
        if reply.death:
            return Examined(death=reply.death)
        timings[waiter] = {
            each: _usual(_timed(each, waiter), reply.answers.steps[0, order == each].tolist())
            for each in some
        }
    gap = f"What else waits for a command, which takes one of {_LONG} cycles or more"
    return Examined(list(_findings(timings)), gaps=() if long else (gap,))


def _usual(step: Step, cycles: list[int]) -> int:
    right = stall_of(*step).cycles
    return right if right in cycles else Counter(cycles).most_common(1)[0][0]


def _findings(timings: dict[str, Timings]) -> Iterator[Confirmed]:
    longest = max(timings[""], key=CYCLES.__getitem__)
    hasty = [
        each
        for each in (*_WAITERS, *READS)
        if each in timings and 2 * timings[each][longest] < CYCLES[longest]
    ]
    registers = [each for each in READS if each in hasty]
    for waiter, file in (("", READS[:32]), ("cfc2", READS[32:])):
        if set(file) <= set(registers):
            registers = [each for each in registers if each not in file]
        elif set(file) & set(registers) and waiter in hasty:
            hasty.remove(waiter)  # it is that one register, and not the instruction
    if set(_WAITERS) <= set(hasty):
        summary = "The CPU does not wait for GTE commands."
        yield _finding("no-stalls", summary, _HOLD, timings[""], list(timings[""]))
        return
    for waiter in (each for each in _WAITERS if each in hasty):
        name = f"{waiter or 'mfc2'}-no-stall"
        summary = f"{_WAITERS[waiter]} does not wait for a running command."
        yield _finding(name, summary, _HOLD, timings[waiter], list(timings[waiter]), waiter)
    if registers:
        yield _hasty_registers(timings, registers, longest)
    is_held = 2 * timings[""][longest] >= CYCLES[longest]
    if is_held:
        yield from _wrong_cycles(timings[""])
    if "work" in timings:
        yield from _wrong_shapes(timings, longest, is_held)


def _hasty_registers(
    timings: dict[str, Timings], registers: list[str], command: Command
) -> Confirmed:
    names = [each.upper() for each in registers]
    listed = ", ".join(names[:6]) + f" or {len(names) - 6} more" * (len(names) > 6)
    summary = f"A read of {listed} does not wait for a running command."
    fix = "Every register waits, whether or not the command writes it."
    stalls = {each.upper(): _error(timings[each], command, each) for each in registers}
    first = registers[0]
    found = _finding("register-no-stall", summary, fix, timings[first], [command], first)
    return Confirmed(replace(found.finding, claim=Claim(stalls=stalls)), found.original)


def _wrong_shapes(
    timings: dict[str, Timings], command: Command, is_held: bool
) -> Iterator[Confirmed]:
    """Each must depart from the CPU's own plain stall too, so a wrong length is no wrong shape."""
    plain = timings[""][command]

    def failing(waiters: Sequence[str]) -> dict[str, int]:
        return {e: timings[e][command] for e in waiters if _error(timings[e], command, e)}

    def finding(name: str, summary: str, fix: str, waiter: str) -> Confirmed:
        affected = [each for each in timings[waiter] if _error(timings[waiter], each, waiter)]
        return _finding(name, summary, fix, timings[waiter], affected, waiter)

    saved = min(CYCLES[command], WORK)
    if any(2 * (plain - took) < saved for took in failing(["work"]).values()):
        # Its writes seem to wait as well, for the same reason.
        summary = "Work between a command and its read does not shorten the stall."
        fix = "Note when the command will finish, and let a read wait only for what is left."
        yield finding("no-overlap", summary, fix, "work")
    elif writes := list(failing(WRITES)):
        summary = f"A write waits for a running command: {', '.join(writes).upper()}."
        yield finding("write-stalls", summary, "Let only reads and commands wait.", writes[0])
    lost = [each for each, took in failing(BRANCHES).items() if 4 * took < plain]
    if lost and is_held:
        summary = f"The wait for a running command is lost at a {' and at a '.join(lost)}."
        fix = "Keep the time at which the command finishes across the end of a block."
        yield finding("lost-at-branch", summary, fix, lost[0])


def _wrong_cycles(took: Timings) -> Iterator[Confirmed]:
    errors = {each: took[each] - CYCLES[each] for each in took}
    usual, count = Counter(errors.values()).most_common(1)[0]
    offset = usual if count > FEW_COMMANDS else 0
    odd = [each for each in took if errors[each] not in (0, offset)]

    def told(command: Command) -> str:
        return f"{command.name} takes {took[command]} cycles for {CYCLES[command]}"

    if len(odd) > FEW_COMMANDS:
        wrong = [each for each in took if errors[each]]
        summary = (
            f"{len(wrong)} commands stall for the wrong time: {', '.join(map(told, odd[:3]))}."
        )
        yield _finding(
            "stalls", summary, "Take each one's cycles from the specification.", took, wrong
        )
        return
    error = f"{abs(offset)} cycle{'s' * (abs(offset) > 1)} too {'few' if offset < 0 else 'many'}"
    if offset:
        fix = "A command of N cycles and an MFC2 must take N more than a NOP and an MFC2."
        alike = [each for each in took if errors[each] == offset]
        yield _finding("stalls", f"Commands stall for {error}.", fix, took, alike)
    for each in odd:
        summary = f"{told(each)}, where the others take {error}." if offset else f"{told(each)}."
        yield _finding(
            each.name.lower(),
            summary,
            f"Stall for {CYCLES[each]} cycles.",
            took,
            [each],
            offset=offset,
        )


def _finding(
    name: str,
    summary: str,
    fix: str,
    took: Timings,
    affected: Sequence[Command],
    waiter: str = "",
    offset: int = 0,
) -> Confirmed:
    shown = max(affected, key=lambda each: (_error(took, each, waiter) != 0, CYCLES[each]))
    step = _timed(shown, waiter)
    text = format_cases([Case((step,))], summary)
    found = Finding(
        id=f"cycles-{name}",
        kind="mismatch",
        summary=summary,
        fix=fix,
        commands=tuple(sorted(each.name for each in affected)),
        case=text,
        differences=(Difference("cycles", stall_of(*step).cycles, took[shown]),),
        claim=Claim(stalls={e.name: _error(took, e, waiter) - offset for e in affected}),
        basis="specification" if waiter not in ("", "work", "mtc2", "ctc2") else "console",
    )
    return Confirmed(found, text)
