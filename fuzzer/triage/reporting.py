"""Make findings of the causes that diagnosis gives, and of the symptoms that they leave."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from gtefuzz.corpora.records import Finding
from gtefuzz.fuzzer.diagnosis.diagnose import Explained
from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.execution.comparison import Comparison, in_both
from gtefuzz.fuzzer.ledger import ways
from gtefuzz.fuzzer.ledger.spread import excused
from gtefuzz.fuzzer.triage import histories, symptoms
from gtefuzz.fuzzer.triage.basis import basis_of_cause, basis_of_symptom
from gtefuzz.fuzzer.triage.circumstances import circumstances
from gtefuzz.fuzzer.triage.confirm import Shown, blaming_symptom, confirm, confirm_cause
from gtefuzz.fuzzer.triage.cpu_symptoms import what_happened
from gtefuzz.fuzzer.triage.findings import Confirmed
from gtefuzz.fuzzer.triage.session import Session
from gtefuzz.fuzzer.triage.symptoms import Symptom
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, command_names, step_name
from gtefuzz.models.causes import Causes
from gtefuzz.models.causes.sentences import id_of, tell
from gtefuzz.models.edits.scope import COMMANDS, ONE_VERTEX
from gtefuzz.models.lanes import Words, anywhere
from gtefuzz.models.outputs import bits_of
from gtefuzz.models.registers import NAMES

_SHARE_FOR_OTHERS = 0.1  # of the time that --time leaves
_MOST_HISTORIES = 8  # at one go; the run meets the rest again


def report_causes(session: Session, found: Sequence[Explained], problem: Comparison) -> None:
    causes = frozenset(each.cause for each in found)
    ledger = session.ledger
    refuted = [each for each in ledger.live if each.cause in ledger.causes - causes]
    explained = [
        each
        for each in ledger.symptoms
        if causes != ledger.causes and _passes(session, each, causes)
    ]
    for each in (*refuted, *explained):
        session.learn(ledger=session.ledger.without(each.id))
    stored = [each for each in (*refuted, *explained) if each.id in ledger.accepted or each.change]
    for new in (each for each in found if each.cause not in ledger.causes):
        if confirmed := _of_cause(session, new, causes):
            name = session.enter(confirmed, stored)
            is_beside = not explained or not _changes(problem, causes, new.cause).any().any()
            if earlier := next((e for e in explained if e.id == name and is_beside), None):
                # A bug that was accepted with no cause has been given one.
                same = structs.replace(session.ledger[name], status=earlier.status, change=None)
                session.learn(ledger=session.ledger.restoring(same, ledger))
    for each in (e for e in stored if all(e.id != entry.id for entry in session.ledger.entries)):
        gone = structs.replace(each, status="fixed", differences=()) if each.cause else each
        session.learn(ledger=session.ledger.restoring(gone, ledger))


def _passes(session: Session, entry: Finding, causes: Causes) -> bool:
    seen = session.oracle.compare(Batch.of(entry.cases()), causes)
    return bool(len(seen)) and not len(seen.mismatches)


def _changes(seen: Comparison, causes: Causes, cause: str) -> Answers:
    return seen.under(causes).expected ^ seen.under(causes - {cause}).expected


def _of_cause(session: Session, found: Explained, causes: Causes) -> Confirmed | None:
    cause, effects = found.cause, found.effects
    showing = [each.after.seen[each.matters] for each in effects.values()]
    if not showing or not (shown := confirm_cause(session.oracle, cause, causes, showing)):
        return None
    commands = _commands(shown.seen, {*effects})
    mistake, fix = tell(cause, effects.keys())
    return shown.confirmed(
        mistake,
        id=id_of(cause),
        cause=cause,
        fix=fix,
        rivals=found.rivals,
        commands=commands,
        registers=_registers(np.hstack([each.changed for each in effects.values()])),
        impact=found.impact,
        basis="target" if session.oracle.against else basis_of_cause(cause),
    )


def report_symptoms(session: Session, seen: Comparison, evidence: Evidence) -> None:
    oracle = session.oracle
    seen = seen.under(session.ledger.causes)
    left = session.ledger.judge(oracle, seen)[0]
    seen, left = seen[left.any()], left[left.any()]
    tested = {COMMAND | each for each in session.ledger.commands}
    mended, left = ways.mended(oracle, seen, left, lambda e: session.ledger.beyond_entries(e)[0])
    known = {each.claim.way for each in session.ledger.live if not each.claim.steps}
    for way in (each for each in mended if each not in known):
        _report(session, symptoms.of_way(way, seen, mended[way], tested), seen, evidence)
    histories_left = _MOST_HISTORIES
    while left.any().any():
        if histories_left and _is_in_sequences_alone(seen, left):
            showing = seen[left.any()]
            shown = histories.smallest(session, showing)
            is_entered = shown and histories.report(session, shown, showing.cases)
            left = in_both(left, session.ledger.beyond_entries(seen)[0])
            histories_left = histories_left - 1 if is_entered else 0
            continue
        claims = [each.claim for each in session.ledger.symptoms if not each.claim.history]
        symptom = symptoms.first_symptom(seen, left, tested, claims)
        _report(session, symptom, seen, evidence, left.registers[:, symptom.cases])
        left = Answers(left.words & ~excused(symptom.claim, seen.cases).words)
        left.steps[:, symptom.cases] = 0


def _is_in_sequences_alone(seen: Comparison, left: Answers) -> bool:
    kinds = seen.cases.ops & KIND_MASK
    is_sequence = (seen.cases.lengths() > 1) | anywhere(kinds == READ)
    return bool(is_sequence[left.any()].all()) and not left.steps[kinds != READ].any()


def _report(
    session: Session,
    symptom: Symptom,
    seen: Comparison,
    evidence: Evidence,
    wrong: Words | None = None,
) -> None:
    oracle, ledger, showing = session.oracle, session.ledger, seen[symptom.cases]
    if not (shown := confirm(oracle, blaming_symptom(oracle, ledger, symptom), showing)):
        return
    summary, fix = f"{symptom.title}.{circumstances(showing)}", ""
    if way := ways.CPU_SYMPTOMS.get(symptom.claim.way):
        details = what_happened(shown.seen, ledger.causes), shown.remark
        summary, fix = " ".join(filter(None, (f"{way.title}.", *details))), way.fix
    single = showing.cases[showing.cases.lengths() <= 1]
    commands = _commands(shown.seen, {*single.last_actions().tolist()} - {NOTHING})
    own = (each for each in evidence.even if each in symptom.claim.actions)
    judged = {each: evidence.under(ledger.causes, each).wrong for each in own}
    outputs = bits_of(symptom.claim.outputs)[:, np.newaxis]
    if others := _in_other_commands(session, symptom, showing, shown):
        summary += " Its file has a case for each command that may have code of its own."
    confirmed = shown.confirmed(
        summary,
        others,
        id=symptom.id,
        fix=fix,
        claim=symptom.claim,
        commands=commands,
        registers=_registers(showing.wrong.registers if wrong is None else wrong),
        impact=evidence.share({each: anywhere(cells & outputs) for each, cells in judged.items()}),
        basis=basis_of_symptom(oracle, ledger.causes, symptom.claim),
    )
    session.enter(confirmed)


def _in_other_commands(
    session: Session, symptom: Symptom, showing: Comparison, shown: Shown
) -> list[Shown]:
    """With no cause, nothing says that they have one bug. An author should not need a run each."""
    oracle, actions = session.oracle, showing.cases.last_actions() * (showing.cases.lengths() == 1)
    own = int(shown.seen.cases.last_actions()[0])
    if oracle.runner.target.has_cpu or own not in symptom.claim.actions & COMMANDS:
        return []  # a whole emulator would have to start again for each
    distinct = {ONE_VERTEX.get(e, e): e for e in sorted({*actions.tolist()} & COMMANDS)[::-1]}
    distinct.pop(ONE_VERTEX.get(own, own), None)
    found = []
    with oracle.runner.within_share(_SHARE_FOR_OTHERS):
        for action in sorted(distinct.values()):
            claim = structs.replace(symptom.claim, steps=(step_name(action),))
            blame = blaming_symptom(oracle, session.ledger, symptom._replace(claim=claim))
            found.append(confirm(oracle, blame, showing[actions == action]))
    return [each for each in found if each and each.minimised]


def _commands(smallest: Comparison, actions: set[int]) -> tuple[str, ...]:
    """In a sequence, the last command need not be the one at fault."""
    own = command_names(smallest.cases.last_actions().tolist())
    return own and (command_names(actions) or own)


def _registers(wrong: Words) -> tuple[str, ...]:
    return tuple(NAMES[each] for each in np.flatnonzero(anywhere(wrong.T)))
