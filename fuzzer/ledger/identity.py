"""Whether a finding is one that the ledger has already, and what it is then called."""

from collections.abc import Collection
from itertools import count

import numpy as np
from msgspec.structs import replace

from gtefuzz.corpora.records import Change, Finding
from gtefuzz.fuzzer.ledger import triggers
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import READ
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.execution import Machine


def free_id(name: str, taken: Collection[str]) -> str:
    names = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(each for each in names if each not in taken)


def enter(ledger: Ledger, found: Finding, superseded: Collection[Finding] = ()) -> Ledger:
    """As new. It takes the id of the entry that it is a changed form of, if there is one.

    The `superseded` are entries that triage has taken out, since they no longer fit.
    """
    dormant = [each for each in ledger.entries if each.status == "fixed"]
    flakes = [each for each in ledger.live if each.kind == "flaky"]
    for earlier in (*superseded, *dormant, *flakes):
        is_free = all(each.id != earlier.id or each is earlier for each in ledger.entries)
        if is_free and (change := _change(earlier, found, ledger.causes)):
            was_accepted = earlier.id in ledger.accepted or earlier.change
            changed = {"change": change, "reason": earlier.reason} if was_accepted else {}
            return ledger.entering(replace(found, id=earlier.id, **changed))
    taken = {each.id for each in (*ledger.entries, *superseded)}
    return ledger.entering(replace(found, id=free_id(found.id, taken)))


def _change(earlier: Finding, found: Finding, causes: Causes) -> Change | None:
    """How it has changed, if it is the same bug."""
    if earlier.kind != found.kind:
        return None
    if found.cause:
        return _change_of_cause(earlier, found.cause, causes)
    if found.claim.trigger is not None:
        return "wider" if triggers.covers(found.claim, Batch.of(earlier.cases())).any() else None
    if found.kind == "flaky" and found.claim.after and earlier.claim.after:
        return "louder" if found.claim.outputs == earlier.claim.outputs else None
    is_alike = found.id == earlier.id or (earlier.status != "fixed" and _overlap(earlier, found))
    if found.kind == "flaky":
        return "wider" if is_alike and {*earlier.claim.outputs} <= {*found.claim.outputs} else None
    return ("other values" if earlier.cause else "wider") if is_alike else None


def _overlap(earlier: Finding, found: Finding) -> bool:
    own = found.claim.actions
    last = Batch.of(earlier.cases()[-1:]).last_actions()
    spoilt = {each.name for each in earlier.differences}
    return bool(not own or np.isin(last, list(own)).any()) and not spoilt.isdisjoint(
        found.registers
    )


def _change_of_cause(earlier: Finding, cause: str, causes: Causes) -> Change | None:
    """It is the same bug if it changes what the earlier one's case reads."""
    if earlier.cause == cause:
        return "wider"

    def reads(some: Causes) -> dict[str, int]:
        machine = Machine(model_with(some))
        answers = [(step, machine.step(*step)) for step in earlier.cases()[-1].steps]
        return {reg.NAMES[step.register]: value for step, value in answers if step.kind == READ}

    if earlier.status == "fixed" or reads(causes | {cause}) == reads(causes - {cause}):
        return None
    is_same = not earlier.cause or earlier.cause.partition("@")[0] == cause.partition("@")[0]
    return "wider" if is_same else "other values"
