"""Lean cases can only pass. Any doubt goes to full cases, which say what is wrong.

A message of them starts from a known state, and all registers are read after it. So a command
that reads or writes a register which is not its own still shows.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from gtefuzz.fuzzer.execution.comparison import Comparison, wrong_bits
from gtefuzz.fuzzer.execution.kernel import lean_answers
from gtefuzz.fuzzer.execution.oracle import Oracle, Problem
from gtefuzz.fuzzer.execution.runner import Death
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import Case, command, write
from gtefuzz.models.causes import NO_CAUSES, Causes, model_with
from gtefuzz.models.execution import run_batch
from gtefuzz.models.footprints import BACKGROUND, footprint, footprint_of
from gtefuzz.models.lanes import Mask, Words, anywhere
from gtefuzz.models.observation import Uses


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
    if uses.read_first & uses.written:
        return None

    def is_alone(register: int) -> bool:
        model(sources := Uses()).read(register)
        return sources.read_first.isdisjoint(uses.written)

    return tuple(filter(is_alone, range(64)))


def can_screen(oracle: Oracle, causes: Causes, cases: Batch) -> bool:
    command = footprint_of(cases).command
    return oracle.runner.target.takes_lean and bystanders(causes, command) is not None


def screen(oracle: Oracle, causes: Causes, cases: Batch) -> Screened:
    """As many of the cases as one message holds."""
    own, history = footprint_of(cases), oracle.runner.history
    cases, nothing = cases[: oracle.runner.room(cases)], np.zeros((len(own.reads), 0), bool)
    reply = oracle.runner.send_lean(BACKGROUND, cases)
    if isinstance(reply, Death):
        return Screened(
            0, nothing, full := in_full(cases), Problem(death=replace(reply, cases=full))
        )
    before, actual, after = reply

    def wrong_under(causes: Causes, count: int) -> Words:
        expected = lean_answers(cases[:count], causes)
        return wrong_bits(actual[:, :count], expected, list(own.reads), oracle.compared)

    wrong = np.flatnonzero(anywhere(wrong_under(causes, len(cases))))
    moved = wrong_bits(after, before, np.arange(64), oracle.compared)
    strays = [each for each in bystanders(causes, own.command) or () if moved[each]]
    passed = 0 if strays else int(wrong[0]) if len(wrong) else len(cases)
    differing = wrong_under(NO_CAUSES, passed) != 0 if causes and passed else nothing
    if passed == len(cases):
        return Screened(passed, differing)
    last = len(cases) - 1 if strays else passed
    given = dict(zip(own.reads, actual[:, last], strict=True)) | {e: after[e] for e in strays}
    seen = _as_sent(oracle, causes, cases[max(0, last - 1) : last + 1], given)
    doubt = Problem(seen, (*history, seen.cases)) if len(seen.mismatches) else None
    return Screened(passed, differing, in_full(cases[passed:]), doubt)


def in_full(cases: Batch) -> Batch:
    loads, state = list(footprint_of(cases).loads), BACKGROUND.repeat(len(cases), axis=1)
    state[loads] = cases.state[loads]
    return replace(cases, state=state)


def _as_sent(oracle: Oracle, causes: Causes, cases: Batch, given: dict[int, Words]) -> Comparison:
    """Lean cases spelt out as the steps of one full case, with what the last of them gave."""
    steps = []
    for state, word in zip(cases.state.T.tolist(), cases.values[0].tolist(), strict=True):
        steps += [*(write(each, state[each]) for each in footprint_of(cases).loads), command(word)]
    spelt = replace(Batch.of([Case(tuple(steps))]), state=BACKGROUND)
    expected = run_batch(spelt, model_with(causes))
    actual = Answers(expected.words.copy())
    actual.registers[list(given), 0] = list(given.values())
    return Comparison(spelt, np.arange(1), actual, expected, causes, oracle.compared)
