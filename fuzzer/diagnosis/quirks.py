"""Try the catalogue. Its names and advice are better than an edit's, so it goes first."""

from collections.abc import Iterable

import numpy as np

from gtefuzz.fuzzer.diagnosis import cells
from gtefuzz.fuzzer.diagnosis.evidence import effect_between
from gtefuzz.fuzzer.oracle import Comparison
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.causes import Causes, quirks_of
from gtefuzz.models.edits.scoped_quirk import ScopedQuirk
from gtefuzz.models.execution import run_batch
from gtefuzz.models.quirks import QUIRKS, clashes, with_quirks

_FEW = 4


def for_action(name: str, action: int) -> ScopedQuirk:
    is_narrow = action & KIND_MASK == COMMAND and QUIRKS[name].is_in_commands
    return ScopedQuirk(name, frozenset([action] if is_narrow else []))


def joined(causes: Causes, quirk: ScopedQuirk, action: int) -> Causes | None:
    """In place of those that it clashes with; None if one of them holds in other actions too."""
    ousted = {
        str(for_action(each, action)) for each in clashes(quirk.name, quirks_of(causes, action))
    }
    others = causes - ousted
    if clashes(quirk.name, quirks_of(others, action if quirk.actions else None)):
        return None
    return others | {str(quirk)}


def best_quirks(some: Comparison, action: int, names: Iterable[str]) -> list[ScopedQuirk]:
    """The few that do the most for these cases."""
    gains = {}
    for name in _relevant(some.mismatches, action, names):
        quirk = for_action(name, action)
        if causes := joined(some.causes, quirk, action):
            gains[quirk] = effect_between(some, some.under(causes)).gain
    return sorted((each for each in gains if gains[each] > 0), key=lambda each: -gains[each])[:_FEW]


def _relevant(wrong: Comparison, action: int, names: Iterable[str]) -> Iterable[str]:
    """Those that change a wrong cell. Without the edits, that is quick to find out."""
    known, marked = quirks_of(wrong.causes, action), cells.wrong_cells(wrong)
    before = run_batch(wrong.cases, with_quirks(known))
    for name in (each for each in names if each not in known):
        after = run_batch(wrong.cases, with_quirks(known - clashes(name, known) | {name}))
        if np.any(cells.cells((before ^ after).registers) & marked):
            yield name
