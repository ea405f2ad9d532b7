"""What a finding's expected value rests on: console data, or the specification alone."""

import numpy as np

from gtefuzz.corpora.console_log import LOGGED_BITS
from gtefuzz.corpora.records import Basis
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.generation.states import Style, draw, random_words
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, WRITE
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.commands import NUMBER_MASK, Command
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Mask, anywhere
from gtefuzz.models.quirks import QUIRKS

# Each other quirk fails some case of the console log.
PASS_THE_CONSOLE_LOG = frozenset(
    {
        "sxyp-stale",
        "gpl-unchecked",
        "mac-keeps-high-bits",
        "uncapped-quotient",
        "quotient-cap-flags",
        "screen-x-through-float",
    }
)
# PCSX-Redux's tests, which were run on a console, divide 0xf015 by 0x780b and read FLAG.
_FAIL_OTHER_CONSOLE_TESTS = frozenset({"quotient-cap-flags"})

_TRIALS, _FEWEST_TRIALS, _SECONDS = 256, 32, 1
# The log has 50 states, so it would miss a bug this common once in 200 times.
_COMMON = 0.1


def basis_of(
    oracle: Oracle, cause: str | None, causes: Causes, commands: tuple[str, ...], blamed: Mask
) -> Basis:
    """The log is not at hand, so try cases made in its manner. `blamed` marks registers."""
    if oracle.against:
        return "target"
    if cause in QUIRKS:
        untested = PASS_THE_CONSOLE_LOG - _FAIL_OTHER_CONSOLE_TESTS
        return "specification" if cause in untested else "console"
    batch = _like_the_log([Command[name] for name in commands])
    if cause:
        wrong = (run_batch(batch, model_with(frozenset({cause}))) ^ run_batch(batch)).any()
        spoilt = anywhere(wrong.reshape(-1, _TRIALS))
    else:
        with oracle.runner.within(_SECONDS):
            seen: Comparison = oracle.compare(batch[:_TRIALS], causes)
        spoilt = anywhere(seen.wrong.registers[blamed])
    common = spoilt.sum() >= _COMMON * max(len(spoilt), _FEWEST_TRIALS)
    return "console" if common else "specification"


def _like_the_log(commands: list[Command]) -> Batch:
    """It writes registers 0 to 63 in order, and gives the same states to every command."""
    rng = np.random.default_rng(0)
    values = draw(Style.UNIFORM, range(64), _TRIALS, rng)
    order = [*reg.SIDE_EFFECTS]
    ops = np.repeat(
        np.array([[WRITE | each] for each in order] + [[0]], np.uint32), _TRIALS, axis=1
    )
    options = random_words(rng, _TRIALS) & np.uint32(LOGGED_BITS & ~NUMBER_MASK)
    batches = []
    for command in [*map(int, commands)] or [0]:
        ops[-1] = COMMAND if command else 0
        batches.append(Batch(values, ops.copy(), np.vstack([values[order], options | command])))
    return Batch.join(batches)
