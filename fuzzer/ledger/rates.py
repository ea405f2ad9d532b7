"""How often a flake strikes on the fixed set, and whether that is more than it was."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gtefuzz.corpora.fixed_set import fixed_cases
from gtefuzz.corpora.records import Claim
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.second_tries import steadied
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.ledger.spread import excused
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.lanes import Rows, Words, anywhere

_FIRST_ROUND = 127  # cases a command: small, since each of a loud flake's deaths costs a restart
# Enough to see a rate double. A death costs a restart, so fewer must do.
_STRIKES, _DEATHS = 200, 12
_MOST_CASES = 1 << 17  # a third of a second of a compiled target
_TURNS_TO_CLEAR = 10  # missed in a row, which luck does once in 20,000
_USUAL_RARITY = 1000  # cases to a strike, for a flake whose entry does not say
_CHANCE, _DRIFT = 1e-6, 1.25  # a false alarm in a million nights; other cases come before it


class Strikes(NamedTuple):
    """In one message, all of whose cases have one command."""

    cases: Batch
    turns: int  # the cases that were answered
    wrong: Words  # a column for each case that came right at another try
    deaths: int


def trial(
    oracle: Oracle, ledger: Ledger, actions: frozenset[int], most: int
) -> Iterator[dict[int, Strikes]]:
    """Round after round, in each of which every command gets as many cases."""
    wanted = [COMMAND | e for e in ledger.commands if not actions or COMMAND | e in actions]
    sent = 0
    while sent * len(wanted) < most and wanted and not oracle.runner.budget.passed:
        size = min(max(_FIRST_ROUND, 3 * sent), -(-most // len(wanted)) - sent)
        places, deaths = np.arange(sent, sent + size), _DEATHS // len(wanted)
        yield {e: _strikes(oracle, ledger, e, places, deaths) for e in wanted}
        sent += size


def _strikes(oracle: Oracle, ledger: Ledger, action: int, places: Rows, enough: int) -> Strikes:
    """Only what no other entry accounts for counts. It goes on until `enough` deaths."""
    every, before = fixed_cases(action), oracle.runner.deaths
    every = every[np.flatnonzero(every.lengths() == 1).take(places, mode="wrap")].prefix(1)
    cases = every[~ledger.skips(every)]  # which triage may have told the oracle to send
    outcome = oracle.run(cases, ledger.causes)
    answered, done = outcome.comparison, outcome.taken
    # A loud flake ends each message early, and would have too few strikes to show it.
    while outcome.death and done < len(cases) and oracle.runner.deaths < before + enough:
        outcome = oracle.run(cases[done:], ledger.causes)
        answered += replace(outcome.comparison, positions=outcome.comparison.positions + done)
        done += outcome.taken
    deaths, left = oracle.runner.deaths - before, ledger.beyond_entries(answered.mismatches)[0]
    steady = steadied(oracle, answered.mismatches[left.any()])
    gone = left[left.any()].registers & ~steady.wrong.registers
    return Strikes(every, len(answered), gone[:, anywhere(gone)], deaths)


def measure(oracle: Oracle, ledger: Ledger, claim: Claim) -> tuple[int, int]:
    """Its strikes, and the cases that they took. A command that is not sent counts as quiet."""
    is_fatal = claim.is_fatal
    most = min(_MOST_CASES, max(ledger.share_of_cases(), claim.turns, turns_to_clear(claim)))
    strikes = turns = 0
    for round_ in trial(oracle, ledger, claim.actions, most):
        for each in round_.values():
            reach = excused(claim, each.cases[:1]).registers
            strikes += each.deaths if is_fatal else int(anywhere(each.wrong & reach).sum())
            turns += each.turns * len(claim.actions or round_) // len(round_)
        if strikes >= (_DEATHS if is_fatal else _STRIKES):
            break
    return strikes, turns


def turns_to_clear(claim: Claim) -> int:
    return _TURNS_TO_CLEAR * (claim.turns // max(1, claim.strikes) or _USUAL_RARITY)


def is_louder(claim: Claim, strikes: int, turns: int) -> bool:
    """At one rate, each strike of the two trials fell in this one by its share of the cases."""
    if not claim.turns or not strikes:
        return False
    share, total = _DRIFT * turns / (_DRIFT * turns + claim.turns), strikes + max(1, claim.strikes)
    logs = (
        math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)
        + count * math.log(share) + (total - count) * math.log1p(-share)
        for count in range(strikes, total + 1)
    )  # fmt: skip
    return sum(map(math.exp, logs)) < _CHANCE
