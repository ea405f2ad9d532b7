"""A cause is a quirk or an edit, or a few joined by `/`. A model may have any set of causes."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, WRITE
from gtefuzz.models.commands import DEFINED
from gtefuzz.models.edits.decoding import Redirected, Route, Routed
from gtefuzz.models.edits.edit import ACTIONS, CHANGES, COMMANDS, Edit, rewrites
from gtefuzz.models.edits.scoped_quirk import ScopedQuirk
from gtefuzz.models.execution import Model
from gtefuzz.models.graph.evaluation import Evaluation
from gtefuzz.models.graph.nodes import NOWHERE, Node, Tape
from gtefuzz.models.graph.tracing import trace
from gtefuzz.models.lanes import Lanes
from gtefuzz.models.quirks import QUIRKS, with_quirks
from gtefuzz.models.reference import Gte
from gtefuzz.models.register_file import Storage

Causes = frozenset[str]
NO_CAUSES: Causes = frozenset()
Part = Edit | Route | ScopedQuirk
_PASSES_AHEAD = 3  # enough for each row to take what the row before it stored


@lru_cache(maxsize=4096)
def parts_of(cause: str) -> tuple[Part, ...]:
    return tuple(_part(each.strip()) for each in cause.split("/"))


def _part(text: str) -> Part:
    if part := ScopedQuirk.parse(text) or Route.parse(text):
        return part
    if not {*text} & {*":="}:
        raise ValueError(
            f"there is no quirk {text.partition('@')[0]!r}; `gtefuzz quirks` lists them"
        )
    return Edit.parse(text)


def actions_of(part: Part) -> frozenset[int]:
    """Those that it is kept to. None means any."""
    return part.scope.actions if isinstance(part, Edit) else part.actions


def cause_of(parts: Iterable[Part]) -> str:
    return "/".join(sorted(map(str, parts)))


@lru_cache(maxsize=512)
def _parts(causes: Causes) -> list[Part]:
    return sorted((part for cause in causes for part in parts_of(cause)), key=str)


def edits_of(causes: Causes, action: int) -> tuple[Edit, ...]:
    return tuple(e for e in _parts(causes) if isinstance(e, Edit) and e.scope.reaches(action))


def quirks_of(causes: Causes, action: int | None) -> frozenset[str]:
    """Those that hold in an action, or with None, in any."""
    quirks = (each for each in _parts(causes) if isinstance(each, ScopedQuirk))
    return frozenset(each.name for each in quirks if action is None or each.reaches(action))


@lru_cache(maxsize=512)
def routes_of(causes: Causes) -> tuple[Route, ...]:
    return tuple(each for each in _parts(causes) if isinstance(each, Route))


@lru_cache(maxsize=8192)
def tape_of(causes: Causes, action: int) -> Tape:
    """With the quirks and routes, and before the edits."""
    return _traced(*_structure(causes, action), action)


def _structure(causes: Causes, action: int) -> tuple[frozenset[str], tuple[Route, ...]]:
    """A transfer is the same whatever quirks the commands have."""
    quirks = quirks_of(causes, action)
    if action & KIND_MASK != COMMAND:
        quirks = frozenset(each for each in quirks if not QUIRKS[each].is_in_commands)
    return quirks, tuple(each for each in routes_of(causes) if action in each.actions)


@lru_cache(maxsize=8192)
def _unedited(causes: Causes, action: int) -> Model:
    return _routed(*_structure(causes, action))


@lru_cache(maxsize=2048)
def _traced(quirks: frozenset[str], routes: tuple[Route, ...], action: int) -> Tape:
    return trace(_routed(quirks, routes), action)


@lru_cache(maxsize=512)
def _routed(quirks: frozenset[str], routes: tuple[Route, ...]) -> Model:
    model = with_quirks(quirks)
    return type("RoutedGte", (Routed, model), {"routes": routes}) if routes else model


class _Widened:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def __getitem__(self, register: int) -> Lanes:
        return np.asarray(0 if register == NOWHERE else self._storage[register], np.int64)


def evaluate(causes: Causes, action: int, registers: Storage, given: Lanes = 0) -> Evaluation:
    """One action on a GTE with these causes. It leaves the registers as they are."""
    tape, changed, passes = graph_of(causes, action)
    earlier: dict[Node, Lanes] = {}
    for _ in range(passes):
        inputs = {action: np.asarray(given, np.int64)}
        evaluation = Evaluation(_Widened(registers), inputs, changed, earlier)
        evaluation.run(tape)
        earlier = evaluation.values
    return evaluation


@lru_cache(maxsize=8192)
def graph_of(causes: Causes, action: int) -> tuple[Tape, dict[Node, Node], int]:
    """The tape, what the edits make of its nodes, and the passes that it then takes."""
    if not (edits := edits_of(causes, action)):
        return tape_of(causes, action), {}, 1
    tape = tape_of(causes, action)
    ahead = (e for e in edits if CHANGES[e.change].looks_ahead and any(map(e.touches, tape)))
    return tape, rewrites(tape, edits), _PASSES_AHEAD if any(ahead) else 1


class _Edited(Gte):
    """An action that an edit touches is computed from its graph. Any other runs as it is."""

    causes: Causes
    _touched: dict[int, bool]

    def _is_edited(self, action: int) -> bool:
        if action not in self._touched:
            edits = edits_of(self.causes, action)
            self._touched[action] = bool(edits and graph_of(self.causes, action)[1])
        return self._touched[action]

    def _plain(self, action: int) -> Gte:
        return _unedited(self.causes, action)(self.r)

    def _take(self, action: int, given: Lanes = 0) -> Lanes:
        evaluation = evaluate(self.causes, action, self.r, given)
        plain = isinstance(self.r, list)
        for register, value in evaluation.stored.items():
            if register != NOWHERE:
                self.r[register] = int(value) if plain else value
        last = next(reversed(evaluation.values.values()))
        return int(last) if plain else last

    def write(self, register: int, value: Lanes) -> None:
        if self._is_edited(WRITE | register):
            self._take(WRITE | register, value)
        else:
            self._plain(WRITE | register).write(register, value)

    def read(self, register: int) -> Lanes:
        edited = self._is_edited(READ | register)
        return self._take(READ | register) if edited else super().read(register)

    def execute(self, number: int, word: Lanes) -> None:
        if number in DEFINED and self._is_edited(COMMAND | number):
            self._take(COMMAND | number, word)
        else:
            self._plain(COMMAND | number).execute(number, word)


@lru_cache(maxsize=512)
def model_with(causes: Causes) -> Model:
    """Raises ValueError for a cause that it cannot read."""
    model = with_quirks(quirks_of(causes, NOTHING))
    if causes <= QUIRKS.keys():
        return model
    members = {"causes": causes, "routes": routes_of(causes), "_touched": {}}
    return type("EditedGte", (Redirected, _Edited, model), members)


@lru_cache(maxsize=4096)
def reach_of(causes: Causes, edit: Edit) -> frozenset[int]:
    """The actions that an edit changes."""
    within = edit.scope.actions or ACTIONS.values()
    return frozenset(each for each in within if any(map(edit.touches, tape_of(causes, each))))


def checked_model(causes: Causes) -> Model:
    """For causes that a user typed: an edit that changes nothing must not pass for one."""
    model = model_with(causes)
    for action in COMMANDS:
        with_quirks(quirks_of(causes, action))
    for edit in _parts(causes):
        if isinstance(edit, Edit) and not reach_of(causes, edit):
            raise ValueError(f"{edit} names no part of the datapath that it could change")
    return model
