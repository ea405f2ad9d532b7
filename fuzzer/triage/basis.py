"""What a finding's expected value rests on: console data, or the specification alone."""

import numpy as np

from gtefuzz.corpora.console_log import LOGGED_BITS
from gtefuzz.corpora.records import Basis
from gtefuzz.fuzzer.bench import Bench, Breakdown
from gtefuzz.fuzzer.generation.states import Style, draw, random_words
from gtefuzz.fuzzer.triage.leads import Lead
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.lanes import anywhere

# Each other quirk fails some case of the console log.
PASS_THE_CONSOLE_LOG = frozenset(
    {
        "gpl-unchecked",
        "mac-keeps-high-bits",
        "uncapped-quotient",
        "quotient-cap-flags",
        "screen-x-through-float",
    }
)

_TRIALS = 256
# The log has 50 cases a command, so it would miss a bug this common once in a million times.
_COMMON = 0.25


def basis_of(bench: Bench, lead: Lead, action: int) -> Basis:
    """For a new bug the log is not at hand, so try cases made in its manner."""
    if bench.rival:
        return "target"
    if lead.bug.cause:
        return "specification" if lead.bug.cause in PASS_THE_CONSOLE_LOG else "console"
    rng = np.random.default_rng(0)
    state = draw(Style.UNIFORM, reg.STORED, _TRIALS, rng)
    state[reg.IR1 : reg.IR3 + 1] &= 0xF80
    words = random_words(rng, _TRIALS) & np.uint32(LOGGED_BITS & ~NUMBER_MASK)
    batch = Batch.of_commands(state, words | np.uint32(action & NUMBER_MASK))
    if action & KIND_MASK != COMMAND:
        batch = batch.prefix(0)
    try:
        spoilt = lead.bug.spoilt(bench, batch, bench.ask(batch), alone=False)
    except Breakdown:
        return "specification"
    return "console" if anywhere(spoilt).mean() >= _COMMON else "specification"
