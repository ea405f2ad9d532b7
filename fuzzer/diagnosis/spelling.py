"""Spell a mistake in its widest form that no case contradicts, which is also the shortest."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.diagnosis.theory import Suspect, Theory
from gtefuzz.models.causes import routes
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
            is_tested = wider.actions & {*COMMANDS} <= {*evidence.actions} or not form[0].edit
            after = causes - own.names | {each.name for each in form}
            if is_tested and evidence.is_no_worse(causes, after, wider.tried_in | own.tried_in):
                causes, own = after, Suspect(tuple(form))
                break
        names |= own.names
    return "/".join(sorted(names))


def _forms(suspect: Suspect, theory: Theory) -> Iterator[list[Cause]]:
    """The last means just what its parts do."""
    first, by_stages = suspect.first, defaultdict[frozenset[str], frozenset[int]](frozenset)
    for part in suspect.parts:
        by_stages[frozenset(e.stage for e in theory.nodes(part))] |= reach_of(part, theory.causes)
    stages, actions = frozenset[str]().union(*by_stages), _ANY.union(*by_stages.values())
    bare = first.within(stages=frozenset(), actions=_ANY)
    widest = reach_of(bare, theory.causes)
    # Few cases of a transfer have the values that tell, so no mismatch there proves little.
    if actions <= {*COMMANDS} and (first.edit or first.head in QUIRKS):
        wide = bare.within(actions=_ANY if widest <= {*COMMANDS} else widest & {*COMMANDS})
        named = [[bare.within(actions=actions)], [wide.within(stages=stages)]]
        yield [wide]
        yield from named if len(actions) <= _FEW or "main" in stages else reversed(named)
    elif first.head in QUIRKS or not first.scope.actions or (first.edit and widest == actions):
        yield [bare]
    yield [bare.within(actions=actions)]
    yield [bare.within(stages=stages, actions=actions)]
    yield [bare.within(stages=kept, actions=within) for kept, within in by_stages.items()]


def with_mask(evidence: Evidence, theory: Theory) -> Theory:
    """Many commands that run as others are one mask that is too narrow."""
    routed = [e for e in theory.suspects if not e.first.edits and e.first.head not in QUIRKS]
    for bit in range(6):
        (mask,) = parts_of(f"{routes.MASK}={NUMBER_MASK ^ 1 << bit:#x}")
        lost = [each for each in routed if each.actions <= mask.home]
        is_moved = any(each.first.head.startswith(routes.RUNS_AS) for each in lost)
        if 2 * len(lost) > len(mask.home) and (is_moved or lost == routed):
            masked = Theory((*theory.suspects, Suspect((mask,))))
            for each in lost:
                if evidence.is_no_worse(theory.causes, masked.without(each).causes, each.actions):
                    masked = masked.without(each)
            return masked if len(masked.suspects) < len(theory.suspects) else theory
    return theory
