"""Spell a mistake in its widest form that no case contradicts, which is also the shortest."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import combinations

from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.diagnosis.theory import Suspect, Theory
from gtefuzz.models.causes import NO_CAUSES, Causes, routes
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import parts_of, reach_of
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.edits.scope import COMMANDS

_FEW = 2  # commands, whose names say more than a stage's
_ANY: frozenset[int] = frozenset()


def spelt(evidence: Evidence, theory: Theory, suspects: Sequence[Suspect]) -> str:
    alike: dict[object, list[Cause]] = defaultdict(list)
    for part in (part for each in suspects for part in each.parts):
        alike[part.head, part.scope[1:4], part.scope.mode].append(part)
    causes, names = theory.causes, set[str]()
    for own in (Suspect(tuple(parts)) for parts in alike.values()):
        for form in _forms(own, theory):
            wider = Suspect(tuple(each.within(actions=reach_of(each, causes)) for each in form))
            # An edit must not speak for a command that the run left out.
            is_tested = wider.actions & COMMANDS <= {*evidence.actions} or not form[0].edit
            after = causes - own.names | {each.name for each in form}
            if (
                is_tested
                and evidence.is_no_worse(causes, after, own.tried_in | wider.tried_in - COMMANDS)
                and _may_be(evidence, causes, after, wider.tried_in)
            ):
                causes, own = after, Suspect(tuple(form))
                break
        names |= own.names
    return "/".join(sorted(names, key=_precedence))


def _precedence(name: str) -> tuple[object, ...]:
    """The first part names the finding. What a write keeps is why a command then differs."""
    (part,) = parts_of(name)
    return "@write-" not in name, -len(reach_of(part, NO_CAUSES) & COMMANDS), name


def _may_be(evidence: Evidence, before: Causes, after: Causes, actions: Container[int]) -> bool:
    tried = (each for each in evidence.actions if each in actions)
    return not any(evidence.effect(before, after, each).is_contradicted for each in tried)


def _forms(suspect: Suspect, theory: Theory) -> Iterator[list[Cause]]:
    """The last means just what its parts do."""
    first, by_stages = suspect.first, defaultdict[frozenset[str], frozenset[int]](frozenset)
    for part in suspect.parts:
        by_stages[frozenset(e.stage for e in theory.nodes(part))] |= reach_of(part, theory.causes)
    stages, actions = frozenset[str]().union(*by_stages), _ANY.union(*by_stages.values())
    bare = first.within(stages=frozenset(), actions=_ANY)
    is_of_mvmva = any(name not in ("sf", "lm") for name, _ in first.scope.mode)
    if (first.edit or first.head in QUIRKS or not first.scope.actions) and not is_of_mvmva:
        yield [bare]
    if len(actions) > _FEW and stages and "main" not in stages and actions <= COMMANDS:
        yield [bare.within(stages=stages)]
    yield [bare.within(actions=actions)]
    if len(stages) > _FEW:  # a helper's, which a stage may use and all but never show it
        others = {e.stage for e in theory.could_change(first, actions)} - stages
        for size in range(len(others), 0, -1):
            for more in combinations(sorted(others), size):
                yield [bare.within(stages=stages.union(more), actions=actions)]
    yield [bare.within(stages=stages, actions=actions)]
    yield [bare.within(stages=kept, actions=within) for kept, within in by_stages.items()]


def renamed(evidence: Evidence, theory: Theory) -> Theory:
    """Several suspects may add up to one quirk, or to one mask that is too narrow."""
    routed = [e for e in theory.suspects if not e.first.edits and e.first.head not in QUIRKS]
    wholes = {
        quirk: [e for e in theory.suspects if e.first.head in heads]
        for quirk in QUIRKS.values()
        if len(heads := {edit.head for edit in quirk.edits}) > 1 and heads <= theory.heads
    }
    for bit in range(6):
        (mask,) = parts_of(f"{routes.MASK}={NUMBER_MASK ^ 1 << bit:#x}")
        lost = [each for each in routed if each.actions <= mask.home]
        is_moved = any(each.first.head.startswith(routes.RUNS_AS) for each in lost)
        if 2 * len(lost) > len(mask.home) and (is_moved or lost == routed):
            wholes[mask] = lost
    for whole, pieces in wholes.items():
        named = Theory((*theory.suspects, Suspect((whole,))))
        for each in pieces:
            if evidence.is_no_worse(theory.causes, named.without(each).causes, each.tried_in):
                named = named.without(each)
        is_shorter = len(named.suspects) < len(theory.suspects)
        if is_shorter and evidence.is_no_worse(theory.causes, named.causes, whole.actions):
            theory = named
    return theory
