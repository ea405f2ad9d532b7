"""Try the catalogue. Its names and advice are better than an edit's, so it goes first."""

from collections.abc import Iterator, Sequence

import numpy as np

from gtefuzz.fuzzer.diagnosis import cells
from gtefuzz.fuzzer.diagnosis.evidence import Effect, effect_between
from gtefuzz.fuzzer.diagnosis.search import sample
from gtefuzz.fuzzer.diagnosis.theory import Theory
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING
from gtefuzz.models.causes import Causes, quirks_of
from gtefuzz.models.edits.edit import COMMANDS
from gtefuzz.models.edits.scoped_quirk import ScopedQuirk
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import anywhere
from gtefuzz.models.quirks import QUIRKS, clashes, with_quirks

_SAMPLE, _FEW = 128, 4


def best_quirks(theory: Theory, action: int) -> dict[str, Effect]:
    """Those that do the most for an action, if any does it good."""
    seen = theory.seen(action)
    some = seen[sample(seen, seen.wrong.any(), _SAMPLE, _SAMPLE, theory.rng)]
    effects = {name: _effect(theory, name, action) for name in _promising(some, action)}
    most = max((each.gain for each in effects.values()), default=0)
    return {name: effect for name, effect in effects.items() if 0 < effect.gain == most}


def adopt_quirk(theory: Theory, ties: Sequence[str], action: int) -> None:
    """Of those that fit alike here, the true one does the most good elsewhere."""
    others = {*COMMANDS}.intersection(theory.evidence.actions) if action in COMMANDS else set()
    effects = {name: {each: _effect(theory, name, each) for each in others} for name in ties}
    chosen = max(ties, key=lambda name: sum(each.gain for each in effects[name].values()))
    for each in (action, *(other for other, effect in effects[chosen].items() if effect.helps)):
        causes, quirk = _joined(theory.causes, chosen, each), ScopedQuirk.within(chosen, each)
        theory.parts = {part for part in (*theory.parts, quirk) if str(part) in causes}


def name_in_sequences(theory: Theory) -> None:
    """A quirk may hide state, which only a later step shows."""
    seen = theory.evidence.all_under(theory.causes)
    elsewhere = anywhere(np.isin(seen.cases.actions(), list(theory.hopeless - {NOTHING})))
    wrong = seen[seen.wrong.any() & (seen.cases.lengths() > 1) & ~elsewhere][:_SAMPLE]
    for name in _promising(wrong, NOTHING)[:1] if len(wrong) else ():
        if effect_between(seen, seen.under(_joined(seen.causes, name, NOTHING))).fits:
            adopt_quirk(theory, [name], NOTHING)


def _joined(causes: Causes, name: str, action: int) -> Causes:
    """In place of those that it clashes with, unless one of them holds in other actions too."""
    quirk, rivals = ScopedQuirk.within(name, action), clashes(name, quirks_of(causes, action))
    others = causes - {str(ScopedQuirk.within(each, action)) for each in rivals}
    is_blocked = clashes(name, quirks_of(others, action if quirk.actions else None))
    return causes if is_blocked else others | {str(quirk)}


def _effect(theory: Theory, name: str, action: int) -> Effect:
    return theory.evidence.effect(theory.causes, _joined(theory.causes, name, action), action)


def _promising(some: Comparison, action: int) -> list[str]:
    gains = {
        name: effect_between(some, some.under(_joined(some.causes, name, action))).gain
        for name in _relevant(some.mismatches, action)
    }
    return sorted((name for name in gains if gains[name] > 0), key=lambda name: -gains[name])[:_FEW]


def _relevant(wrong: Comparison, action: int) -> Iterator[str]:
    """Those that change a wrong cell. Without the edits, that is quick to find out."""
    known, marked = quirks_of(wrong.causes, action), cells.wrong_cells(wrong)
    before = run_batch(wrong.cases, with_quirks(known))
    for name, quirk in QUIRKS.items():
        if name not in known and quirk.is_in_commands == (action & KIND_MASK == COMMAND):
            after = run_batch(wrong.cases, with_quirks(known - clashes(name, known) | {name}))
            if np.any(cells.cells((before ^ after).registers) & marked):
                yield name
