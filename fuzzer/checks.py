"""The checks that need no search: how long each command stalls, and what undefined ones do."""

from collections import Counter

import numpy as np

from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.records import Difference, Finding
from gtefuzz.fuzzer.bench import Bench
from gtefuzz.fuzzer.generation.states import Style, draw, random_words
from gtefuzz.fuzzer.triage.confirm import Confirmed
from gtefuzz.fuzzer.triage.knowledge import Knowledge
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, TRAPPED, VIA_TIMER, Case, Step
from gtefuzz.models.commands import CYCLES, DEFINED, LM, SF, Command

_TIMINGS = 15
_MOST_LISTED_APART = 4
_STATES = 64


def check_cycles(bench: Bench, knowledge: Knowledge) -> list[Confirmed]:
    commands = [each for each in Command if COMMAND | each not in knowledge.excluded]
    cases = {each: Case((Step(COMMAND | VIA_TIMER, SF | each),)) for each in commands}
    # Some emulators count fractions of a cycle, so each command is timed at many phases.
    order = np.random.default_rng(0).permutation(np.repeat(commands, _TIMINGS))
    timings = bench.ask(Batch.of([cases[each] for each in order]))[0] if commands else order
    measured = {}
    for command in commands:
        seen = Counter(timings[order == command].tolist())
        measured[command] = (
            CYCLES[command] if CYCLES[command] in seen else seen.most_common(1)[0][0]
        )
    wrong = [each for each in commands if measured[each] != CYCLES[each]]

    def finding(name: str, summary: str, fix: str, affected: list[Command]) -> Confirmed:
        shown = max(affected, key=CYCLES.__getitem__)
        text = format_cases([cases[shown]], summary)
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


def describe_undefined(bench: Bench, knowledge: Knowledge) -> dict[str, str]:
    """The target is compared with itself, so that its other bugs do not blur the description."""
    rng = np.random.default_rng(0)
    state = np.hstack(
        [draw(style, reg.STORED, _STATES // 2, rng) for style in (Style.GAME, Style.UNIFORM)]
    )
    state = knowledge.permitted(
        Batch.of_commands(state, np.zeros(_STATES, np.uint32)).prefix(0)
    ).state
    options = random_words(rng, _STATES) & np.uint32(SF | LM)

    def run(number: int) -> Batch:
        return Batch.of_commands(state, options | np.uint32(number))

    idle = bench.ask(run(0).prefix(0))
    cleared = idle.copy()
    cleared[reg.FLAG] = 0
    behaviours = {"does nothing": idle, "clears FLAG": cleared}
    for command in (each for each in Command if COMMAND | each not in knowledge.excluded):
        behaviours[f"acts as {command.name}"] = bench.ask(run(command))[-64:]
    described = {}
    for number in sorted(set(range(64)) - DEFINED):
        if COMMAND | number in knowledge.excluded:
            behaviour = "crashes or hangs"
        elif ((answers := bench.ask(run(number)))[0] & TRAPPED).any():
            behaviour = "traps"
        else:
            alike = (
                name for name, each in behaviours.items() if np.array_equal(each, answers[-64:])
            )
            behaviour = next(alike, "does something of its own")
        described[f"{number:#04x}"] = behaviour
    return described
