"""How long each command stalls the CPU, and which instructions wait for it.

On a console a command of N cycles, followed by MFC2, takes N more than a NOP in its place does.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.records import Claim, Difference, Finding
from gtefuzz.fuzzer.cpu_checks.check import Examined
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.ledger.standing import FEW_COMMANDS
from gtefuzz.fuzzer.triage.findings import Confirmed
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, Case, Step
from gtefuzz.models.commands import CYCLES, SF, Command
from gtefuzz.models.ways import VIA_TIMER, WAITER

_TIMINGS = 15  # of each command, since some emulators count fractions of a cycle
_WAITERS = {"": "MFC2", "cfc2": "CFC2", "swc2": "SWC2", "command": "A second command"}
_HOLD = "Hold the CPU when it reads the GTE or issues a command before the last has finished."

Timings = dict[Command, int]


def _timed(command: int, waiter: str) -> Case:
    return Case((Step(COMMAND | VIA_TIMER | WAITER(waiter), SF | command),))


def examine(oracle: Oracle) -> Examined:
    # Some emulators count fractions of a cycle, so each command is timed at many phases.
    order = np.random.default_rng(0).permutation(np.repeat(list(Command), _TIMINGS))
    timings = {}
    for waiter in _WAITERS:
        batch = Batch.of([_timed(each, waiter) for each in order])
        sent = ~oracle.skips(batch)
        reply = oracle.runner.ask(batch[sent])
        if reply.death:
            return Examined(death=reply.death)
        timings[waiter] = {
            each: _usual(each, reply.answers.steps[0, order[sent] == each].tolist())
            for each in Command
            if each in order[sent]
        }
    return Examined(list(_findings(timings)) if timings[""] else [])


def _usual(command: Command, cycles: list[int]) -> int:
    return CYCLES[command] if CYCLES[command] in cycles else Counter(cycles).most_common(1)[0][0]


def _findings(timings: dict[str, Timings]) -> Iterator[Confirmed]:
    longest = max(timings[""], key=CYCLES.__getitem__)
    hasty = [each for each, took in timings.items() if 2 * took[longest] < CYCLES[longest]]
    if len(hasty) == len(timings):
        summary = "The CPU does not wait for GTE commands."
        yield _finding("no-stalls", summary, _HOLD, timings[""], list(timings[""]))
        return
    for waiter in hasty:
        name, summary = (
            f"{waiter or 'mfc2'}-no-stall",
            f"{_WAITERS[waiter]} does not wait for a running command.",
        )
        yield _finding(name, summary, _HOLD, timings[waiter], list(timings[waiter]), waiter)
    if "" not in hasty:
        yield from _wrong_cycles(timings[""])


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
    shown = max(affected, key=lambda each: (took[each] != CYCLES[each], CYCLES[each]))
    text = format_cases([_timed(shown, waiter)], summary)
    found = Finding(
        id=f"cycles-{name}",
        kind="mismatch",
        summary=summary,
        fix=fix,
        commands=tuple(sorted(each.name for each in affected)),
        case=text,
        differences=(Difference("cycles", CYCLES[shown], took[shown]),),
        claim=Claim(stalls={e.name: took[e] - CYCLES[e] - offset for e in affected}),
        basis="specification" if waiter else "console",
    )
    return Confirmed(found, text)
