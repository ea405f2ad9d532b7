"""What a finding's expected value rests on: console data, or the specification alone."""

import numpy as np

from gtefuzz.corpora.all_tests_log import logged_inputs
from gtefuzz.corpora.records import Basis, Claim
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.ledger.spread import excused
from gtefuzz.models.cases import NOTHING
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.causes.model import parts_of
from gtefuzz.models.execution import run_batch

# PCSX-Redux's tests, which were run on a console, refute these though the console log does not.
REFUTED_ELSEWHERE = frozenset({"quotient-cap-flags", "sxyp-stale"})


def basis_of_cause(cause: str) -> Basis:
    """The reference gives the console's answer to each case of the log."""
    (cases, right), heads = logged_inputs(), {each.head for each in parts_of(cause)}
    is_refuted = (run_batch(cases, model_with(frozenset({cause}))) ^ right).words.any()
    return "console" if is_refuted or heads & REFUTED_ELSEWHERE else "specification"


def basis_of_symptom(oracle: Oracle, causes: Causes, claim: Claim) -> Basis:
    if oracle.against:
        return "target"
    if claim.way == "interrupted-command":  # PSoXide's measurements; see docs/checks.md
        return "console"
    cases, _ = logged_inputs()
    last = cases.last_actions()
    own = [each in claim.actions or (NOTHING in claim.actions and each == last[0]) for each in last]
    with oracle.runner.within_share(0.05):
        seen = oracle.compare(cases[np.array(own)], causes).mismatches
    return (
        "console"
        if (seen.wrong.words & excused(claim, seen.cases).words).any()
        else "specification"
    )
