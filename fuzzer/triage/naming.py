"""The id of a finding: that of the earlier finding which it explains, or else a new one."""

import re
from collections.abc import Collection, Sequence
from itertools import count

from gtefuzz.corpora.records import Finding
from gtefuzz.fuzzer.diagnosis.diagnose import Accepted
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import READ, action_name
from gtefuzz.models.causes import Causes, checked_model, model_with, parts_of
from gtefuzz.models.edits.decoding import Route
from gtefuzz.models.edits.scoped_quirk import ScopedQuirk
from gtefuzz.models.execution import Machine


def free_id(name: str, taken: Collection[str]) -> str:
    names = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(each for each in names if each not in taken)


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


def open_mismatches(earlier: Sequence[Finding]) -> list[Finding]:
    return [each for each in earlier if each.kind == "mismatch" and each.status != "fixed"]


def accepted_in(earlier: Sequence[Finding]) -> Accepted:
    """A cause that this release cannot read, or that clashes with another, is found anew."""
    causes: Causes = frozenset()
    for cause in filter(None, (each.cause for each in open_mismatches(earlier))):
        try:
            checked_model(causes | {cause})
        except ValueError:
            continue
        causes |= {cause}
    return Accepted(causes, any(each.cause not in causes for each in open_mismatches(earlier)))


def explains(cause: str, causes: Causes, finding: Finding) -> bool:
    """Whether it gives the finding's case the very values that were accepted."""
    if finding.cause in causes:
        return finding.cause == cause
    gave = {each.name: each.actual for each in finding.differences}

    def reads(some: Causes) -> dict[str, int]:
        machine = Machine(model_with(some))
        answers = [(step, machine.step(*step)) for step in finding.cases()[-1].steps]
        return {reg.NAMES[step.register]: value for step, value in answers if step.kind == READ}

    for some in (frozenset({cause}), causes):
        if reads(some).items() >= gave.items() and reads(some) != reads(some - {cause}):
            return True
    return False
