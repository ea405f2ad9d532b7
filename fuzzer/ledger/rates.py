"""How often a flake strikes on the fixed set, and whether that is more than it was."""

import math
from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np

from gtefuzz.corpora.fixed_set import fixed_cases
from gtefuzz.corpora.records import Claim
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Death
from gtefuzz.fuzzer.execution.second_tries import steadied
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.ledger.spread import excused
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.lanes import Words, anywhere

_A_MESSAGE = 509  # a prime, lest a flake that counts commands always meet the same one
# Enough to see a rate double. A death costs a restart, so fewer must do.
_STRIKES, _DEATHS = 200, 12
_MOST_CASES = 1 << 17  # a third of a second of a compiled target
TURNS_TO_CLEAR = 10  # missed in a row, which luck does once in 20,000
_CHANCE, _DRIFT = 1e-6, 1.25  # a false alarm in a million nights; other cases come before it


class Strikes(NamedTuple):
    """In one message, all of whose cases have one command."""

    action: int
    cases: int
    wrong: Words  # a column for each case that came right at another try
    death: Death | None


def trial(oracle: Oracle, ledger: Ledger, actions: frozenset[int], most: int) -> Iterator[Strikes]:
    """The commands take turns. Only what no other entry accounts for counts."""
    wanted = [
        COMMAND | each for each in ledger.commands if not actions or COMMAND | each in actions
    ]
    sent = 0
    for turn, action in enumerate(cycle(wanted)):
        if sent >= most or oracle.runner.budget.passed:
            return
        message = _message(action, turn // len(wanted))
        outcome = oracle.run(message, ledger.causes)
        seen, sent = outcome.comparison.mismatches, sent + len(message)
        seen = seen[ledger.beyond_entries(seen)[0].any()]
        gone = seen.wrong.registers & ~steadied(oracle, seen).wrong.registers
        gone &= ledger.beyond_entries(seen)[0].registers
        death = outcome.death if outcome.death and not outcome.death.alone else None
        yield Strikes(action, len(outcome.comparison), gone[:, anywhere(gone)], death)


def _message(action: int, turn: int) -> Batch:
    cases = fixed_cases(action)
    cases = cases[cases.lengths() == 1].prefix(1)
    return cases[np.arange(turn * _A_MESSAGE, (turn + 1) * _A_MESSAGE) % len(cases)]


def measure(oracle: Oracle, ledger: Ledger, claim: Claim) -> tuple[int, int]:
    """Its strikes, and the cases that they took."""
    is_fatal = not {"crash", "hang"}.isdisjoint(claim.outputs)
    most = max(min(_MOST_CASES, ledger.share_of_cases()), min(2 * claim.turns, _MOST_CASES))
    strikes = turns = 0
    for each in trial(oracle, ledger, claim.actions, most):
        reach = excused(claim, _message(each.action, 0)[:1]).registers
        strikes += bool(each.death) if is_fatal else int(anywhere(each.wrong & reach).sum())
        turns += each.cases
        if strikes >= (_DEATHS if is_fatal else _STRIKES):
            break
    return strikes, turns


def is_louder(claim: Claim, strikes: int, turns: int) -> bool:
    """At one rate, each strike of the two trials fell in this one by its share of the cases."""
    if not claim.turns:
        return False
    share, total = _DRIFT * turns / (_DRIFT * turns + claim.turns), strikes + max(1, claim.strikes)
    if not strikes:
        return False
    logs = (
        math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)
        + count * math.log(share) + (total - count) * math.log1p(-share)
        for count in range(strikes, total + 1)
    )  # fmt: skip
    return sum(map(math.exp, logs)) < _CHANCE
