"""Lean cases can only pass. Any doubt goes to full cases, which say what is wrong.

A message of them starts from a known state, and all registers are read after it. So a command
that reads or writes a register which is not its own still shows.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from gtefuzz.fuzzer.generation.states import random_words
from gtefuzz.fuzzer.kernel import lean_answers
from gtefuzz.fuzzer.oracle import NO_CAUSES, Comparison, Oracle
from gtefuzz.fuzzer.runner import Death
from gtefuzz.fuzzer.triage.bugs import Bugs
from gtefuzz.fuzzer.triage.session import Problem
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import Case, command, write
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.execution import run_batch
from gtefuzz.models.footprints import footprint, footprint_of
from gtefuzz.models.lanes import Mask, Words, anywhere
from gtefuzz.models.observation import Uses

# A value in every register, so that a stale read or a stray write shows.
_BACKGROUND = random_words(np.random.default_rng(0), 64, 1)


@dataclass(frozen=True)
class Screened:
    passed: int  # the first cases, which answered as the known causes say
    differing: Mask  # of those, the reads that differ from the reference all the same
    suspects: Batch | None = None  # the rest of the message, to be sent in full
    doubt: Problem | None = None  # what was seen, in case they then pass


@lru_cache(maxsize=512)
def bystanders(causes: Causes, command: int) -> tuple[int, ...] | None:
    """The registers that lean cases leave alone.

    None if, with these causes, their answers would depend on what earlier cases left behind.
    """
    own, uses, model = footprint(command), Uses(), model_with(causes)
    gte = model(uses)
    for register in own.loads:
        gte.write(register, 0)
    gte.execute(command, command)
    for register in own.reads:
        gte.read(register)
    if uses.read_first:
        return None

    def is_alone(register: int) -> bool:
        model(sources := Uses()).read(register)
        return sources.read_first.isdisjoint(uses.written)

    return tuple(filter(is_alone, range(64)))


def can_screen(oracle: Oracle, bugs: Bugs, cases: Batch) -> bool:
    """A bug with no cause is told from a new one by all 64 registers."""
    is_modelled = not (bugs.groups or bugs.flakes or bugs.crashes or bugs.scrub or oracle.against)
    if not is_modelled or not oracle.runner.target.takes_lean:
        return False
    return bystanders(bugs.causes, footprint_of(cases).command) is not None


def screen(oracle: Oracle, causes: Causes, cases: Batch) -> Screened:
    """As many of the cases as one message holds."""
    own, history = footprint_of(cases), oracle.runner.history
    cases, nothing = cases[: oracle.runner.room(cases)], np.zeros((len(own.reads), 0), bool)
    reply = oracle.runner.send_lean(_BACKGROUND, cases)
    if isinstance(reply, Death):
        return Screened(
            0, nothing, full := in_full(cases), Problem(death=replace(reply, cases=full))
        )
    before, actual, after = reply
    compared = oracle.compared[list(own.reads)]
    expected = lean_answers(cases, causes)
    wrong = np.flatnonzero(anywhere((actual != expected)[compared]))
    alone = list(bystanders(causes, own.command) or ())
    strays = [each for each in alone if before[each] != after[each] and oracle.compared[each]]
    passed = 0 if strays else int(wrong[0]) if len(wrong) else len(cases)
    differing = nothing
    if causes and passed:
        differing = actual[:, :passed] != lean_answers(cases[:passed], NO_CAUSES)
        differing[~compared] = False
    if passed == len(cases):
        return Screened(passed, differing)
    last = len(cases) - 1 if strays else passed
    given = dict(zip(own.reads, actual[:, last], strict=True)) | {e: after[e] for e in strays}
    seen = _as_sent(oracle, causes, cases[max(0, last - 1) : last + 1], given)
    doubt = Problem(seen, (*history, seen.cases)) if len(seen.mismatches) else None
    return Screened(passed, differing, in_full(cases[passed:]), doubt)


def in_full(cases: Batch) -> Batch:
    loads, state = list(footprint_of(cases).loads), _BACKGROUND.repeat(len(cases), axis=1)
    state[loads] = cases.state[loads]
    return replace(cases, state=state)


def _as_sent(oracle: Oracle, causes: Causes, cases: Batch, given: dict[int, Words]) -> Comparison:
    """Lean cases spelt out as the steps of one full case, with what the last of them gave."""
    steps = []
    for state, word in zip(cases.state.T.tolist(), cases.values[0].tolist(), strict=True):
        steps += [*(write(each, state[each]) for each in footprint_of(cases).loads), command(word)]
    spelt = replace(Batch.of([Case(tuple(steps))]), state=_BACKGROUND)
    expected = run_batch(spelt, model_with(causes))
    actual = Answers(expected.words.copy())
    actual.registers[list(given), 0] = list(given.values())
    return Comparison(spelt, np.arange(1), actual, expected, causes, oracle.compared)
