"""How an entry of an earlier run stands with today's target: gone, as it was, or changed."""

import numpy as np
from msgspec.structs import replace

from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.fingerprints import FATAL
from gtefuzz.corpora.records import Claim, Finding
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.replay import replay
from gtefuzz.fuzzer.execution.runner import Death, Runner
from gtefuzz.fuzzer.ledger import fingerprinting, rates, triggers
from gtefuzz.fuzzer.ledger.fingerprinting import Breach
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import READ
from gtefuzz.models.stretches import stretches_in
from gtefuzz.models.ways import VIA_MASK

FEW_COMMANDS = 4  # no more can be wrong alike by accident


def replayed(oracle: Oracle, entry: Finding) -> Finding:
    """Fixed if a fresh target passes its case; but not a flake, which may pass by luck."""
    oracle.restart()
    cases = entry.cases()
    # Ignoring the very register that a case reads must not pass for a fix.
    ignore = oracle.ignored - {step.register for step in cases[-1].steps if step.kind == READ}
    # A wrong register does not keep a crash alive.
    is_fatal = entry.kind in ("crash", "hang") or bool(entry.claim.after)
    verdicts = replay(oracle.runner, stretches_in(cases), ignore)
    failures = [each for each in verdicts if each.death or (each.failed and not is_fatal)]
    if not failures:
        is_sure = not oracle.runner.budget.passed and (entry.kind != "flaky" or is_fatal)
        return replace(entry, status="fixed" if is_sure else entry.status, differences=())
    differences, death = tuple(failures[-1].differences), failures[-1].death
    if death and entry.kind not in (death.kind, "flaky"):
        return replace(entry, status="fixed", differences=())  # the run meets it as another bug
    if entry.kind == "mismatch" and len(failures) < len(cases):  # it is fixed in some commands
        entry = replace(entry, case=format_cases(cases[each.position] for each in failures))
    return replace(entry, differences=differences, stderr=death.stderr if death else "")


def of_fatal(runner: Runner, entry: Finding, stored: Finding) -> Finding:
    """One that no trigger fits lives while any case of its fingerprint dies."""
    if entry.status != "fixed" or not entry.claim.fingerprint:
        return entry
    fatal = triggers.marked(entry.claim.fingerprint, FATAL)
    is_alive = any(isinstance(runner.send(fatal[at : at + 1]), Death) for at in range(len(fatal)))
    return replace(entry, status=stored.status) if is_alive else entry


def without_idle_causes(oracle: Oracle, ledger: Ledger) -> Ledger:
    """A case may fail by another bug, when its own is gone."""
    for entry in [each for each in ledger.live if each.cause in ledger.causes]:
        case = Batch.of(entry.cases()[:1])
        case.ops[:] &= ~np.uint32(VIA_MASK)
        seen = oracle.compare(case, ledger.causes)
        if len(seen.mismatches) and not len(seen.under(ledger.causes - {entry.cause}).mismatches):
            ledger = ledger.amending(entry.id, status="fixed", differences=())
    return ledger


def of_symptom(
    oracle: Oracle, ledger: Ledger, now: Finding, stored: Finding
) -> tuple[Finding, Breach | None]:
    """For a bug with no cause. The entry keeps its status where there is a breach to look into."""
    if now.claim.fingerprint:
        shows, breach = fingerprinting.check_wrong_cells(oracle, ledger, now.claim)
        return replace(now, status=stored.status) if shows else now, breach
    # All that it has is its case. FLAG is left out, since any bug may change some bit of it.
    gave = {e.name: e.actual for e in stored.differences if e.name not in ("FLAG", "cycles")}
    if any(gave.get(each.name, each.actual) != each.actual for each in now.differences):
        return replace(now, status="new", change="other values"), None
    return now, None


def of_flake(oracle: Oracle, ledger: Ledger, entry: Finding) -> Finding:
    if (claim := entry.claim).after:
        return entry
    strikes, turns = rates.measure(oracle, ledger, claim)
    if not strikes:
        # Its stored case may also fail by another bug.
        is_seen = not {*claim.outputs}.isdisjoint(each.name for each in entry.differences)
        is_gone = turns >= rates.turns_to_clear(claim) and not is_seen
        return replace(entry, status="fixed") if is_gone and not entry.stderr else entry
    entry = with_rate(entry, strikes, turns)
    if rates.is_louder(claim, strikes, turns):
        return replace(entry, status="new", change="louder")
    return entry if claim.strikes < 2 else replace(entry, claim=claim)


def with_rate(entry: Finding, strikes: int, turns: int) -> Finding:
    claim = replace(entry.claim, strikes=strikes, turns=turns)
    return replace(entry, claim=claim, one_in=max(1, turns // max(1, strikes)))


def with_stall(ledger: Ledger, found: Finding) -> Ledger:
    """The check of cycles measures them all anew, so its finding is held to the stored errors."""
    stored = [each.claim.stalls for each in ledger.live if each.id in ledger.accepted]
    if found.id not in ledger.accepted:
        # Among a few commands, an error that all have looks like each one's own.
        is_own = found.id in (f"cycles-{name.lower()}" for name in found.commands)
        is_shared = is_own and any(found.claim.stalls.items() <= each.items() for each in stored)
        return ledger if is_shared else ledger.entering(found)
    earlier = ledger[found.id]
    now, then = found.claim.stalls, earlier.claim.stalls or found.claim.stalls
    found = replace(found, reason=earlier.reason)
    shared = {0, *(error for each in stored if len(each) > 1 for error in each.values())}
    is_alone = len(ledger.commands) <= FEW_COMMANDS
    if all(
        name in then and error - then[name] in (shared if is_alone else {0})
        for name, error in now.items()
    ):
        return ledger.entering(replace(found, status="known", claim=Claim(stalls=then)))
    change = "other values" if now.keys() <= then.keys() else "wider"
    return ledger.entering(replace(found, change=change))
