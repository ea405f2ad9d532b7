"""Other mistakes that give just the same answers as a cause, so that only the source can tell."""

from collections.abc import Sequence

from numpy.random import Generator

from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.diagnosis.mistakes import tried_in
from gtefuzz.fuzzer.diagnosis.search import search
from gtefuzz.models.causes import Causes, parts_of, tape_of
from gtefuzz.models.edits.edit import Edit

_MOST_RIVALS, _MOST_TRIED = 2, 6
_FEW_ACTIONS = 2  # a quirk of more commands is too particular to have a twin


def rivals_of_edits(
    evidence: Evidence, causes: Causes, cause: str, ties: Sequence[Edit]
) -> tuple[str, ...]:
    """Two edits to one formula are mostly two ways to say the same, so each has another."""
    (edit,) = parts_of(cause)
    assert isinstance(edit, Edit)
    actions = [each for each in tried_in(causes, edit) if each in evidence.actions]
    taken, rivals = {_formula_of(causes, edit)}, []
    for tie in ties:
        rival = tie.within(actions=edit.scope.actions)
        if (place := _formula_of(causes, rival)) not in taken and len(taken) <= _MOST_TRIED:
            taken.add(place)
            rivals += [str(rival)] * _is_twin(evidence, causes, cause, rival, actions)
    return tuple(rivals[:_MOST_RIVALS])


def rivals_of_quirk(
    evidence: Evidence, causes: Causes, quirk: str, actions: Sequence[int], rng: Generator
) -> tuple[str, ...]:
    if not 0 < len(actions) <= _FEW_ACTIONS:
        return ()
    seen = evidence.under(causes - {quirk}, actions[0])
    focus = evidence.effect(causes - {quirk}, causes, actions[0]).matters
    found, rivals = search(seen, actions[0], focus, rng), dict[object, str]()
    for each in (each for each in found if each.score == found[0].score):
        rival = each.edit.within(actions=each.edit.scope.actions | {*filter(None, actions)})
        if (place := _formula_of(causes - {quirk}, rival)) not in rivals:
            if not _is_twin(evidence, causes, quirk, rival, actions):
                break
            rivals[place] = str(rival)
    return tuple(rivals.values())[:_MOST_RIVALS]


def _is_twin(
    evidence: Evidence, causes: Causes, cause: str, rival: Edit, actions: Sequence[int]
) -> bool:
    swapped = causes - {cause} | {str(rival)}
    tried = {*actions, *tried_in(swapped, rival)}.intersection(evidence.actions)
    return not any(evidence.effect(causes, swapped, each).matters.any() for each in sorted(tried))


def _formula_of(causes: Causes, edit: Edit) -> object:
    for action in sorted(edit.scope.actions) or tried_in(causes, edit):
        for node in filter(edit.touches, tape_of(causes, action) if action else ()):
            return node.role
    return edit.site.partition(".")[0]
