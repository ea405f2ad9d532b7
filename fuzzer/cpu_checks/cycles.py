"""How long each command stalls the CPU."""

from collections import Counter

import numpy as np

from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.records import Difference, Finding
from gtefuzz.fuzzer.cpu_checks.check import Examined
from gtefuzz.fuzzer.oracle import Oracle
from gtefuzz.fuzzer.triage.findings import Confirmed
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, VIA_TIMER, Case, Step
from gtefuzz.models.commands import CYCLES, SF, Command
from gtefuzz.models.lanes import Rows, Words

_TIMINGS = 15
_MOST_LISTED_APART = 4


def _timed(command: int) -> Case:
    return Case((Step(COMMAND | VIA_TIMER, SF | command),))


def examine(oracle: Oracle) -> Examined:
    # Some emulators count fractions of a cycle, so each command is timed at many phases.
    order = np.random.default_rng(0).permutation(np.repeat(list(Command), _TIMINGS))
    batch = Batch.of(list(map(_timed, order)))
    sent = ~oracle.skips(batch)
    reply = oracle.runner.ask(batch[sent])
    if reply.death:
        return Examined(death=reply.death)
    return Examined(_findings(order[sent], reply.answers.steps[0]))


def _findings(order: Rows, timings: Words) -> list[Confirmed]:
    commands = [each for each in Command if each in order]
    measured = {}
    for command in commands:
        seen = Counter(timings[order == command].tolist())
        measured[command] = (
            CYCLES[command] if CYCLES[command] in seen else seen.most_common(1)[0][0]
        )
    wrong = [each for each in commands if measured[each] != CYCLES[each]]

    def finding(name: str, summary: str, fix: str, affected: list[Command]) -> Confirmed:
        shown = max(affected, key=CYCLES.__getitem__)
        text = format_cases([_timed(shown)], summary)
        found = Finding(
            id=f"cycles-{name}",
            kind="mismatch",
            summary=summary,
            fix=fix,
            commands=tuple(sorted(each.name for each in affected)),
            case=text,
            differences=(Difference("cycles", CYCLES[shown], measured[shown]),),
            basis="specification",
        )
        return Confirmed(found, text)

    def took(command: Command) -> str:
        return f"{command.name} takes {measured[command]} cycles for {CYCLES[command]}"

    if wrong and max(measured.values()) < min(CYCLES.values()) - 1:
        fix = "Hold the CPU when it reads the GTE or issues a command before the last has finished."
        return [finding("no-stalls", "The CPU does not wait for GTE commands.", fix, wrong)]
    if len(wrong) > _MOST_LISTED_APART:
        summary = (
            f"{len(wrong)} commands stall for the wrong time: {', '.join(map(took, wrong[:3]))}."
        )
        return [
            finding("stalls", summary, "Take each command's cycles from the specification.", wrong)
        ]
    return [
        finding(each.name.lower(), f"{took(each)}.", f"Stall for {CYCLES[each]} cycles.", [each])
        for each in wrong
    ]
