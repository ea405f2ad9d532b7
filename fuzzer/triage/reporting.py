"""Make findings of the causes that diagnosis gives, and of the symptoms that they leave."""

import re

import numpy as np
from msgspec import structs

from gtefuzz.corpora.records import Finding
from gtefuzz.fuzzer.diagnosis.diagnose import Diagnosis
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.fuzzer.ledger import ways
from gtefuzz.fuzzer.ledger.spread import excused
from gtefuzz.fuzzer.triage import symptoms
from gtefuzz.fuzzer.triage.basis import basis_of
from gtefuzz.fuzzer.triage.circumstances import circumstances
from gtefuzz.fuzzer.triage.confirm import blaming_cause, blaming_symptom, confirm
from gtefuzz.fuzzer.triage.cpu_symptoms import what_happened
from gtefuzz.fuzzer.triage.findings import Confirmed
from gtefuzz.fuzzer.triage.session import Session
from gtefuzz.fuzzer.triage.symptoms import Symptom
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, NOTHING, action_name, command_names
from gtefuzz.models.causes import Causes, parts_of
from gtefuzz.models.edits.decoding import Route
from gtefuzz.models.edits.scoped_quirk import ScopedQuirk
from gtefuzz.models.edits.sentences import tell
from gtefuzz.models.lanes import Mask, Words, anywhere
from gtefuzz.models.registers import NAMES


def id_of_cause(cause: str) -> str:
    part = parts_of(cause)[-1 if "opcode-mask" in cause else 0]
    if isinstance(part, Route):
        return part.kind
    if isinstance(part, ScopedQuirk):
        return part.name
    actions = sorted(part.scope.actions)
    place = action_name(actions[0]) if len(actions) == 1 else part.scope.stage or ""
    words = f"{place} {part.site.partition('.')[0]} {part.change}".lower()
    return "-".join(dict.fromkeys(re.findall(r"[a-z0-9]+", words)))


def report_causes(
    session: Session, found: Diagnosis, seen: Comparison, even: Comparison, problem: Comparison
) -> None:
    """`seen` is the evidence, and `even` the part of it that is an even spread."""
    ledger = session.ledger
    refuted = [each for each in ledger.live if each.cause in ledger.causes - found.causes]
    explained = [
        each
        for each in ledger.symptoms
        if found.causes != ledger.causes and _passes(session, each, found.causes)
    ]
    for each in (*refuted, *explained):
        session.learn(ledger=session.ledger.without(each.id))
    stored = [each for each in (*refuted, *explained) if each.id in ledger.accepted or each.change]
    for cause in sorted(found.causes - ledger.causes):
        if confirmed := _of_cause(session, cause, found, seen, even):
            name = session.enter(confirmed, stored)
            is_beside = not _changes(problem, found.causes, cause).any().any()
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


def _of_cause(
    session: Session, cause: str, found: Diagnosis, seen: Comparison, even: Comparison
) -> Confirmed | None:
    changed = _changes(seen, found.causes, cause)
    showing, single = seen[changed.any()], changed.any() & (seen.cases.lengths() <= 1)
    if not len(showing):
        return None
    shown = confirm(session.oracle, blaming_cause(cause, found.causes), showing, cause)
    if not shown:
        return None
    actions = {*seen.cases[single].last_actions().tolist()}
    mistake, fix = tell(cause, found.causes, actions)
    commands = _commands(shown.seen, actions)
    return shown.confirmed(
        mistake,
        id=id_of_cause(cause),
        cause=cause,
        fix=fix,
        rivals=found.rivals.get(cause, ()),
        commands=commands,
        registers=_registers(changed.registers[:, single]),
        impact=_share(_changes(even, found.causes, cause).any()),
        basis=basis_of(
            session.oracle, cause, found.causes, commands, anywhere(shown.blamed[-64:].T)
        ),
    )


def report_symptoms(session: Session, seen: Comparison, even: Comparison) -> None:
    oracle = session.oracle
    seen = seen.under(session.ledger.causes)
    left = session.ledger.judge(oracle, seen)[0]
    seen, left = seen[left.any()], left[left.any()]
    tested = {*even.cases.last_actions().tolist()} or {COMMAND | e for e in session.ledger.commands}
    mended, left = ways.mended(oracle, seen, left, lambda e: session.ledger.beyond_entries(e)[0])
    known = {each.claim.way for each in session.ledger.live if not each.claim.steps}
    for way in (each for each in mended if each not in known):
        _report(session, symptoms.of_way(way, seen, mended[way], tested), seen, even)
    while left.any().any():
        symptom = symptoms.first_symptom(seen, left, tested)
        _report(session, symptom, seen, even, left.registers[:, symptom.cases])
        left = Answers(left.words & ~excused(symptom.claim, seen.cases).words)
        left.steps[:, symptom.cases] = 0


def _report(
    session: Session,
    symptom: Symptom,
    seen: Comparison,
    even: Comparison,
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
    spoilt = even.under(ledger.causes).wrong.words & excused(symptom.claim, even.cases).words
    confirmed = shown.confirmed(
        summary,
        id=symptom.id,
        fix=fix,
        claim=symptom.claim,
        commands=commands,
        registers=_registers(showing.wrong.registers if wrong is None else wrong),
        impact=_share(anywhere(spoilt)),
        basis=basis_of(oracle, None, ledger.causes, commands, anywhere(shown.blamed[-64:].T)),
    )
    session.enter(confirmed)


def _commands(smallest: Comparison, actions: set[int]) -> tuple[str, ...]:
    """In a sequence, the last command need not be the one at fault."""
    own = command_names(smallest.cases.last_actions().tolist())
    return own and (command_names(actions) or own)


def _registers(wrong: Words) -> tuple[str, ...]:
    return tuple(NAMES[each] for each in np.flatnonzero(anywhere(wrong.T)))


def _share(cases: Mask) -> float:
    return round(float(cases.sum()) / max(1, len(cases)), 4)
