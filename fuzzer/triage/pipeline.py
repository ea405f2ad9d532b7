"""Take what nothing vouches for, and enter it in the ledger as new.

A problem goes one way: is it a crash, is it stable, diagnose, minimise, confirm. The work is
counted in cases and candidates. Only a run with --time has a deadline, and what that cuts short is
reported as it was seen.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from gtefuzz.corpora import edge_corpus
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.diagnosis.diagnose import Accepted, diagnose
from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.execution.comparison import Comparison, in_both
from gtefuzz.fuzzer.execution.oracle import Oracle, Problem
from gtefuzz.fuzzer.execution.second_tries import steadied
from gtefuzz.fuzzer.generation.probes import probes, single_steps
from gtefuzz.fuzzer.generation.variations import under_commands, under_modes, variations
from gtefuzz.fuzzer.triage import stability
from gtefuzz.fuzzer.triage.leftovers import scrubber
from gtefuzz.fuzzer.triage.reporting import report_causes, report_symptoms
from gtefuzz.fuzzer.triage.session import Known, Session
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, NOTHING, WRITE
from gtefuzz.models.causes import model_with

_VARIATIONS, _RAREST, _PROBES, _PROBES_A_WRITE = 1024, 64, 192, 12
_SHARE_TO_DIAGNOSE = 0.6  # of the time that --time leaves


@contextmanager
def session_of(oracle: Oracle, known: Known, deadline: Deadline) -> Iterator[Session]:
    with oracle.runner.within(deadline.left), oracle.runners[-1].within(deadline.left):
        yield Session(oracle, known)


def triage(oracle: Oracle, known: Known, problem: Problem, deadline: Deadline) -> Known:
    with session_of(oracle, known, deadline) as session:
        if problem.death:
            session.take_death(problem.death, problem.of_against)
        elif problem.mismatch:
            _take_mismatch(session, problem.mismatch, problem.history)
    return session.known


def _take_mismatch(session: Session, seen: Comparison, history: tuple[Batch, ...]) -> None:
    oracle = session.oracle
    if leak := scrub(session):
        again = oracle.compare(Batch.join([seen.cases, leak]), seen.causes)
        unvouched = again[session.ledger.beyond_entries(again)[0].any()]
        seen = unvouched[:1] or seen
    steady = steadied(oracle, seen)
    if session.ledger.beyond_entries(steady)[0].any().any() and not oracle.runner.budget.passed:
        explain(session, steady)
    if not session.ledger.judge(oracle, seen)[0].any().any():
        return
    # It was answered, so a trigger that has since grown over it must not make it seem a flake.
    oracle.skips = session.ledger.unwanted
    before = session.ledger
    report_symptoms(session, seen, seen[:0])
    if session.ledger is before:
        left = before.beyond_entries(seen)[0]
        gone = left.registers & ~in_both(left, before.beyond_entries(steady)[0]).registers
        wrong = gone if gone.any() else left.registers
        session.enter(
            stability.of_mismatch(oracle, before, seen.under(before.causes), wrong, history)
        )


def scrub(session: Session) -> Batch | None:
    """Returns the cases that show the leak, if the target turns out to need a scrub."""
    ledger = session.ledger
    if ledger.scrub or not (leak := scrubber(session.oracle.runner, ledger.skips)):
        return None
    session.learn(ledger=replace(ledger, scrub=leak[0]))
    return leak[1]


def explain(session: Session, seen: Comparison) -> None:
    """Enter each bug that the evidence round these mismatches shows, with its cause if it can."""
    session.learn(suspects=Batch.join([session.known.suspects, seen.cases[:8].trimmed()]))
    evidence, even = _gather(session, seen)
    if session.ledger.has_model:
        known = replace(session.known.diagnosis, causes=session.ledger.causes)
        hopeless = known.hopeless - {*seen.cases.actions().ravel().tolist()}
        with session.oracle.runner.within_share(_SHARE_TO_DIAGNOSE) as deadline:
            found = diagnose(
                evidence,
                replace(known, hopeless=hopeless),
                Accepted(),
                deadline,
                np.random.default_rng(0),
            )
        session.learn(diagnosis=found)
        report_causes(session, found, evidence.all_under(found.causes), even, seen)
    ledger = session.ledger
    wrong = evidence.all_under(ledger.causes).mismatches
    if len(left := wrong[ledger.beyond_entries(wrong)[0].any()]):
        evidence.ask(under_commands(rare := _rarest(left), ledger.commands))
        evidence.ask(under_modes(rare))
        report_symptoms(session, evidence.all_under(ledger.causes).mismatches, even)


def _gather(session: Session, seen: Comparison) -> tuple[Evidence, Comparison]:
    """Cases near what was seen, an even spread, and the edge corpus, which no seed changes."""
    earlier, ledger, rng = session.known.suspects, session.ledger, np.random.default_rng(0)
    evidence = Evidence(seen, session.ask)
    evidence.ask(earlier)
    steps = evidence.ask(single_steps(earlier[::-1], model_with(ledger.causes))).mismatches
    start = steps.cases[:1] if len(steps) else seen.cases[:1]
    evidence.ask(variations(start, _VARIATIONS, rng))
    writes = (WRITE | register for register in reg.SIDE_EFFECTS)
    even = evidence.ask(
        probes([NOTHING, *writes, *(COMMAND | e for e in ledger.commands)], _PROBES, rng)
    )
    evidence.ask(under_commands(start, ledger.commands))
    evidence.ask(probes((WRITE | each for each in reg.STORED), _PROBES_A_WRITE, rng))
    evidence.ask(edge_corpus.load().cases)
    return evidence, even


def _rarest(mismatches: Comparison) -> Batch:
    """The shortest case for each of the rarest sets of wrong registers."""
    mismatches = mismatches[np.argsort(mismatches.cases.lengths(), kind="stable")]
    patterns = np.packbits(mismatches.wrong.registers != 0, axis=0)
    _, firsts, counts = np.unique(patterns, axis=1, return_index=True, return_counts=True)
    return mismatches.cases[firsts[np.argsort(counts, kind="stable")[:_RAREST]]]
