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
from gtefuzz.fuzzer.diagnosis.diagnose import diagnose
from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.execution.comparison import Comparison, in_both
from gtefuzz.fuzzer.execution.oracle import Oracle, Problem
from gtefuzz.fuzzer.execution.second_tries import steadied
from gtefuzz.fuzzer.generation.probes import probes, single_steps, tame, walking_bits
from gtefuzz.fuzzer.generation.variations import under_commands, under_modes, variations
from gtefuzz.fuzzer.triage import histories, stability
from gtefuzz.fuzzer.triage.leftovers import scrubber
from gtefuzz.fuzzer.triage.reporting import report_causes, report_symptoms
from gtefuzz.fuzzer.triage.session import Known, Session
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, NOTHING, WRITE, Case
from gtefuzz.models.causes import model_with

_VARIATIONS, _RAREST, _PROBES, _TAME = 256, 32, 192, 144
_MOST_JOINED = 4  # cases that came one after another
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
            take_mismatch(session, problem.mismatch, problem.history)
    return session.known


def take_mismatch(session: Session, seen: Comparison, history: tuple[Batch, ...]) -> None:
    oracle, first = session.oracle, seen
    if leak := scrub(session):
        again = oracle.compare(Batch.join([seen.cases, leak]), seen.causes)
        if not (seen := again[session.ledger.beyond_entries(again)[0].any()][:1]) and again:
            return  # what lingered was a known cause's, or the --against target has it too
        seen = seen or first
    steady = steadied(oracle, seen)
    if session.ledger.beyond_entries(steady)[0].any().any() and not oracle.runner.budget.passed:
        explain(session, steady)
    if not session.ledger.judge(oracle, seen)[0].any().any():
        return
    # It was answered, so a trigger that has since grown over it must not make it seem a flake.
    oracle.skips = session.ledger.unwanted
    if refuted := session.ledger.refuted_by(steady) - session.known.refuted:
        session.learn(refuted=session.known.refuted | refuted)
        take_mismatch(session, seen, history)
        return
    before = session.ledger
    idle = session.ask(seen.cases.prefix(0))  # lest a command be blamed for a register
    report_symptoms(session, idle + seen, Evidence(session.ask))
    if session.ledger is before:
        left = before.beyond_entries(seen)[0]
        gone = left.registers & ~in_both(left, before.beyond_entries(steady)[0]).registers
        wrong = gone if gone.any() else left.registers
        flake = stability.of_mismatch(oracle, before, seen.under(before.causes), wrong, history)
        if not _report_as_one_case(session, flake.finding.cases()):
            session.enter(flake)


def _report_as_one_case(session: Session, cases: list[Case]) -> bool:
    """What the last few cases bring about is no flake, but a bug that needs a history."""
    if not 1 < len(cases) <= _MOST_JOINED:
        return False
    showing = session.oracle.alone(histories.as_one_case(cases), session.ledger.causes).mismatches
    shown = histories.smallest(session, showing) if len(showing) else None
    return bool(shown and histories.report(session, shown, Batch.packed(cases)))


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
    evidence, oracle = _gather(session), session.oracle
    if session.ledger.has_model:
        with oracle.runner.within_share(_SHARE_TO_DIAGNOSE) as deadline:
            found = diagnose(
                evidence, session.ledger.causes, session.known.effort, deadline, session.tell_of
            )
        report_causes(session, [e for e in found if e.cause not in session.known.refuted], seen)
    ledger = session.ledger
    judged = (evidence.under(ledger.causes, each).seen.mismatches for each in evidence.actions)
    wrong = sum((each for each in judged if len(each)), seen.under(ledger.causes).mismatches)
    if len(left := wrong[ledger.beyond_entries(wrong)[0].any()]):
        rare = _rarest(left)
        more = session.ask(Batch.join([under_commands(rare, ledger.commands), under_modes(rare)]))
        report_symptoms(session, wrong + more.mismatches, evidence)


def _gather(session: Session) -> Evidence:
    """Cases near what was seen, an even spread, and the edge corpus, which no seed changes."""
    earlier, ledger, rng = session.known.suspects, session.ledger, np.random.default_rng(0)
    evidence, commands = Evidence(session.ask), [COMMAND | each for each in ledger.commands]
    steps = single_steps(earlier[::-1], model_with(ledger.causes))
    start = evidence.ask(Batch.join([earlier, steps])).mismatches.cases[-1:]
    near = variations(start, _VARIATIONS, rng), under_commands(start, ledger.commands)
    evidence.ask(Batch.join(near))
    writes = (WRITE | register for register in reg.SIDE_EFFECTS)
    evidence.ask(probes([NOTHING, *writes, *commands], _PROBES, rng), is_even=True)
    evidence.ask(Batch.join([walking_bits(rng), tame(commands, _TAME, rng)]))
    evidence.ask(edge_corpus.load().cases)
    return evidence


def _rarest(mismatches: Comparison) -> Batch:
    """The shortest case for each of the rarest sets of wrong registers."""
    mismatches = mismatches[np.argsort(mismatches.cases.lengths(), kind="stable")]
    patterns = np.packbits(mismatches.wrong.registers != 0, axis=0)
    _, firsts, counts = np.unique(patterns, axis=1, return_index=True, return_counts=True)
    return mismatches.cases[firsts[np.argsort(counts, kind="stable")[:_RAREST]]]
