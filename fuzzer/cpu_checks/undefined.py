"""What the 42 undefined command numbers do. No console data says what they should."""

import numpy as np

from gtefuzz.fuzzer.cpu_checks.check import Examined
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.generation.states import Style, draw, random_words
from gtefuzz.models import registers as reg
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import TRAPPED
from gtefuzz.models.commands import DEFINED, LM, SF, Command
from gtefuzz.models.lanes import Mask, Words

_STATES = 64  # enough that two different commands do not agree on all by chance


def examine(oracle: Oracle) -> Examined:
    """The target is compared with itself, so that its other bugs do not blur the description."""
    rng = np.random.default_rng(0)
    state = np.hstack(
        [draw(style, reg.STORED, _STATES // 2, rng) for style in (Style.GAME, Style.UNIFORM)]
    )
    options = random_words(rng, _STATES) & np.uint32(SF | LM)
    batches = {n: Batch.of_commands(state, options | np.uint32(n)) for n in range(64)}
    tried: dict[int | None, tuple[Mask, Answers]] = {}
    for number, batch in (*batches.items(), (None, batches[0].prefix(0))):
        sent, answers = ~oracle.skips(batch), Answers.blank(batch.depth, _STATES)
        reply = oracle.runner.ask(batch[sent])
        if reply.death:
            return Examined(death=reply.death)
        answers.words[:, sent] = reply.answers.words
        tried[number] = sent, answers

    loaded, idle = tried[None]
    cleared = idle.registers.copy()
    cleared[reg.FLAG] = 0
    behaviours: dict[str, tuple[Mask, Words]] = {
        "does nothing": (loaded, idle.registers),
        "clears FLAG": (loaded, cleared),
        **{f"acts as {each.name}": (tried[each][0], tried[each][1].registers) for each in Command},
    }

    def describe(sent: Mask, answers: Answers) -> str:
        if not sent.any():
            return "crashes or hangs"
        if (answers.steps & TRAPPED).any():
            return "traps"
        for name, (also_sent, registers) in behaviours.items():
            both = sent & also_sent
            if both.any() and (registers == answers.registers)[:, both].all():
                return name
        return "does something of its own"

    return Examined(
        undefined={f"{n:#04x}": describe(*tried[n]) for n in batches if n not in DEFINED}
    )
