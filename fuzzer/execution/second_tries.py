"""Tell what a target gets wrong every time from what it got wrong once."""

from dataclasses import replace

import numpy as np

from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Death, Runner
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.lanes import Mask

TRIES = 16  # a flake that strikes every other time passes one, all but once in 65,536
_MORE_TRIES = 6  # with the two before, a flake of every other time spoils all once in 256


def asked_again(oracle: Oracle, seen: Comparison, wanted: Mask | None = None) -> Comparison:
    """Each case follows its own steps on an empty GTE, which resets most state that leaks.

    A case that is not wanted, or gets no answer, keeps the one that it has.
    """
    chosen = np.arange(len(seen)) if wanted is None else np.flatnonzero(wanted)
    pairs = seen.cases[chosen.repeat(2)]
    pairs.state[:, ::2] = 0
    again = oracle.compare(pairs, seen.causes)
    again = again[again.positions % 2 == 1]
    # An `--against` target may expect something else this time.
    actual, expected = seen.actual.words.copy(), seen.expected.words.copy()
    answered = chosen[again.positions // 2]
    actual[:, answered], expected[:, answered] = again.actual.words, again.expected.words
    return replace(seen, actual=Answers(actual), expected=Answers(expected))


def as_met(runner: Runner, fatal: Batch) -> Batch:
    """The step on which a case dies, alone, from the registers that the target then has. Another
    of its bugs may have made them differ from the model's."""
    met = Batch.none()
    with runner.hurried("hang"):
        for at in range(int(fatal.lengths()[0])):
            if runner.budget.passed or isinstance(answers := runner.send(fatal.prefix(at)), Death):
                break
            met = Batch(answers.registers, fatal.ops[at : at + 1], fatal.values[at : at + 1])
    return met


def steadied(oracle: Oracle, seen: Comparison) -> Comparison:
    """With each mismatch's least wrong answer of several. Itself, if a second try is the same."""
    wanted = seen.wrong.any()
    tries = [seen, asked_again(oracle, seen, wanted)]
    if np.array_equal(seen.wrong.words, tries[1].wrong.words):
        return seen
    tries += (asked_again(oracle, seen, wanted) for _ in range(_MORE_TRIES))
    best = np.argmin([np.count_nonzero(each.wrong.words, axis=0) for each in tries], axis=0)
    actual = np.choose(best, [each.actual.words for each in tries])
    expected = np.choose(best, [each.expected.words for each in tries])
    return replace(seen, actual=Answers(actual), expected=Answers(expected))
