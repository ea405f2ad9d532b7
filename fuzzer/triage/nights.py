"""What links one run to the next: it opens with earlier entries, and ends by sealing its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from gtefuzz.corpora.fixed_set import fixed_cases
from gtefuzz.corpora.records import Finding
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.execution.comparison import in_both
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.ledger import fingerprinting, rates, standing
from gtefuzz.fuzzer.ledger.fingerprinting import Breach
from gtefuzz.fuzzer.triage import crashes, pipeline
from gtefuzz.fuzzer.triage.confirm import Shown
from gtefuzz.fuzzer.triage.minimise import without_unread
from gtefuzz.fuzzer.triage.session import Known, Session
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.causes import NO_CAUSES, Causes
from gtefuzz.models.causes.model import checked_model

_ENOUGH_FOR_A_FLAKE = 2400  # cases: one that strikes 1 in 300 is missed once in 3,000


def opened(oracle: Oracle, known: Known, earlier: Sequence[Finding], deadline: Deadline) -> Known:
    """Those that are `known` were accepted. Crashes go first, so that the others can avoid them."""
    accepted = frozenset(each.id for each in earlier if each.status == "known")
    known = replace(known, ledger=replace(known.ledger, accepted=accepted))
    with pipeline.session_of(oracle, known, deadline) as session:
        for entry in sorted(_with_sound_causes(earlier), key=lambda each: each.kind == "mismatch"):
            now = standing.replayed(oracle, entry)
            if now.kind in ("crash", "hang"):
                now = standing.of_fatal(oracle.runner, now, entry)
                if now.claim.trigger is None and now.status != "fixed":
                    now = crashes.with_trigger(oracle.runner, session.ledger, now)
            session.learn(ledger=session.ledger.restoring(now, known.ledger))
        if any(each.kind == "mismatch" for each in earlier):
            pipeline.scrub(session)
        session.learn(ledger=standing.without_idle_causes(oracle, session.ledger))
        for entry in earlier:
            _hold_to_its_claim(session, entry)
    return session.known


def _with_sound_causes(earlier: Sequence[Finding]) -> list[Finding]:
    """A cause that cannot be read, or that clashes with another, vouches for nothing."""
    causes: Causes = NO_CAUSES
    sound = []
    for entry in earlier:
        try:
            checked_model(more := causes | {*filter(None, [entry.cause])})
        except ValueError:
            entry, more = structs.replace(entry, cause=None), causes
        causes = more
        sound.append(entry)
    return sound


def _hold_to_its_claim(session: Session, stored: Finding) -> None:
    oracle, ledger = session.oracle, session.ledger
    now = next((each for each in ledger.entries if each.id == stored.id and not each.change), None)
    breach = None
    if now and now.kind == "flaky":
        now = standing.of_flake(oracle, ledger, now)
    elif now and now.kind == "mismatch" and not now.cause:
        now, breach = standing.of_symptom(oracle, ledger, now, stored)
    if now:
        now = now if stored.status == "known" else structs.replace(now, change=None)
        session.learn(ledger=ledger.entering(now))
    if breach and stored.status == "known":
        _look_into(session, stored.id, breach)


def _look_into(session: Session, name: str, breach: Breach) -> None:
    """A second bug in the same outputs may have its own cause. If not, the entry has changed."""
    before = session.ledger.causes
    pipeline.explain(session, breach.seen)
    ledger, seen = session.ledger, breach.seen.under(session.ledger.causes)
    left = ~(seen.expected ^ breach.seen.under(before).expected).any()
    if not left.any() or name not in ledger.accepted:
        return
    seen, cells = seen[left].under(NO_CAUSES), breach.cells[left]
    first = np.argsort(np.count_nonzero(seen.cases.state, axis=0), kind="stable")[:1]
    seen, cells, original = seen[first], cells[first], seen.cases.case(int(first[0]))
    # Shrinking might lead to a case that was wrong before, so only what no command reads goes.
    bare = session.oracle.compare(Batch.of([without_unread(original)]), NO_CAUSES)
    if (
        len(bare)
        and not (bare.actual.registers ^ seen.actual.registers)[cells.registers != 0].any()
    ):
        seen, cells = bare, cells.with_depth(bare.cases.depth)
    entry, blamed = ledger[name], in_both(cells, seen.wrong).words != 0
    changed = Shown(seen, blamed, original).confirmed(entry.summary, id=name)
    session.known.originals[name] = changed.original
    fields = {"case": changed.finding.case, "differences": changed.finding.differences}
    session.learn(ledger=ledger.amending(name, status="new", change=breach.change, **fields))


def surveyed(oracle: Oracle, known: Known, had: Mapping[str, int], deadline: Deadline) -> Known:
    """A run with news may be accepted. So what dies outside a new trigger, or flakes in a command
    that `had` few cases, must be met tonight, and not by another night's seed."""
    commands = known.ledger.commands
    enough = min(_ENOUGH_FOR_A_FLAKE, 2 * sum(had.values()) // max(1, len(commands)))
    with pipeline.session_of(oracle, known, deadline) as session:
        for command in commands:
            cases = fixed_cases(COMMAND | command)[: max(0, enough - had.get(command.name, 0))]
            outcome = oracle.run(cases, session.ledger.causes)
            seen = outcome.comparison.mismatches
            if len(left := seen[session.ledger.judge(oracle, seen)[0].any()][:1]):
                pipeline.take_mismatch(session, left, (cases[: left.positions[0] + 1],))
            if outcome.death:
                session.take_death(outcome.death, outcome.of_against)
        claims = (each.claim for each in session.ledger.live if each.status == "new")
        fatal = {a for e in claims if e.trigger for a in e.actions if a & KIND_MASK == COMMAND}
        for action in sorted(fatal):
            session.ask(fixed_cases(action)[: known.ledger.share_of_cases(len(fatal))])
    return session.known


def sealed(oracle: Oracle, known: Known, deadline: Deadline) -> Known:
    """With the fingerprints and rates that `accept` stores. A later bug may have changed them."""
    with pipeline.session_of(oracle, known, deadline) as session:
        if session.ledger.symptoms:
            pipeline.scrub(session)  # as the next run will; a crash may have hidden the need
        ledger = session.ledger
        has_news = any(each.status == "new" for each in ledger.entries)
        single = (each for each in ledger.symptoms if not each.claim.history)
        for entry in (each for each in single if has_news or not each.claim.fingerprint):
            fingerprint = fingerprinting.of_wrong_cells(oracle, ledger, entry.claim)
            claim = structs.replace(entry.claim, fingerprint=fingerprint)
            session.learn(ledger=session.ledger.amending(entry.id, claim=claim))
        for entry in ledger.entries[:-1]:
            if entry.kind == "flaky" and entry.status == "new" and not entry.claim.after:
                measured = standing.with_rate(entry, *rates.measure(oracle, ledger, entry.claim))
                if not oracle.runner.budget.passed:
                    session.learn(ledger=session.ledger.entering(measured))
    return session.known
