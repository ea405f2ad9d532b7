"""What a finding's expected value rests on: console data, or the specification alone."""

from collections.abc import Callable

import numpy as np

from gtefuzz.corpora.console_log import LOGGED_BITS
from gtefuzz.corpora.records import Basis
from gtefuzz.fuzzer.generation.states import Style, draw, random_words
from gtefuzz.fuzzer.oracle import NO_CAUSES, Comparison, Oracle
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.lanes import Mask, anywhere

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

_TRIALS, _FEWEST_TRIALS, _SECONDS = 256, 32, 1
# The log has 50 cases a command, so it would miss a bug this common once in a million times.
_COMMON = 0.25


def basis_of(
    oracle: Oracle, cause: str | None, smallest: Comparison, spoilt: Callable[[Comparison], Mask]
) -> Basis:
    """For a bug with no cause the log is not at hand, so try cases made in its manner."""
    if oracle.against:
        return "target"
    if cause:
        return "specification" if cause in PASS_THE_CONSOLE_LOG else "console"
    rng, action = np.random.default_rng(0), int(smallest.cases.last_actions()[0])
    state = draw(Style.UNIFORM, reg.STORED, _TRIALS, rng)
    state[reg.IR1 : reg.IR3 + 1] &= 0xF80
    words = random_words(rng, _TRIALS) & np.uint32(LOGGED_BITS & ~NUMBER_MASK)
    batch = Batch.of_commands(state, words | np.uint32(action & NUMBER_MASK))
    with oracle.runner.within(_SECONDS):
        seen = oracle.compare(
            batch if action & KIND_MASK == COMMAND else batch.prefix(0), NO_CAUSES
        )
    with oracle.runner.within(2 * _SECONDS):
        common = anywhere(spoilt(seen)).sum() >= _COMMON * max(len(seen), _FEWEST_TRIALS)
    return "console" if common else "specification"
