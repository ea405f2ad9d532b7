"""From the names of causes to the graphs and the model that have them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from gtefuzz.models.cases import COMMAND, READ, WRITE
from gtefuzz.models.causes import Causes
from gtefuzz.models.causes.cause import IDLE, Cause
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.causes.routes import parse_route
from gtefuzz.models.commands import DEFINED
from gtefuzz.models.edits.edit import CHANGES, Edit, rewrites
from gtefuzz.models.edits.scope import Scope
from gtefuzz.models.execution import Model
from gtefuzz.models.graph.evaluation import Evaluation, Graph
from gtefuzz.models.graph.nodes import NOWHERE, Node, Tape
from gtefuzz.models.graph.tracing import trace
from gtefuzz.models.lanes import Lanes
from gtefuzz.models.reference import Gte
from gtefuzz.models.register_file import Storage
from gtefuzz.models.registers import FLAG

Parts = tuple[Cause, ...]
Overrides = tuple[type, ...]
_PASSES_AHEAD = 3  # enough for each row to take what the row before it stored
_DECLARED = {name: at for at, name in enumerate(QUIRKS)}


def parts_of(cause: str) -> Parts:
    """Raises ValueError."""
    return tuple(_part(each.strip()) for each in cause.split("/"))


@lru_cache(maxsize=1 << 14)
def _part(text: str) -> Cause:
    head, at, words = text.partition("@")
    if ":" in head:
        return Cause.of(Edit.parse(text))
    scope = Scope.parse(words or "," * bool(at))
    if not (quirk := QUIRKS.get(head)):
        if route := parse_route(head, scope):
            return route
        raise ValueError(f"there is no quirk {head!r}; `gtefuzz quirks` lists them")
    if at and quirk.is_in_registers:
        raise ValueError(f"{head} is in the registers, so it cannot be kept to some commands")
    if quirk.override and scope != Scope(actions=scope.actions):
        raise ValueError(f"{head} can only be kept to whole commands")
    return quirk.within(**scope._asdict())


@lru_cache(maxsize=1024)
def by_action(causes: Causes) -> dict[int, Parts]:
    """The parts that have to do with each. A later one wraps an earlier."""
    parts, found = {part for each in causes for part in parts_of(each)}, defaultdict(list)
    for part in sorted(parts, key=lambda e: (_DECLARED.get(e.head, len(QUIRKS)), e.name)):
        for action in part.actions:
            found[action].append(part)
    return {action: tuple(some) for action, some in found.items()}


def clash(parts: Sequence[Cause]) -> str:
    """Of those in one action."""
    pairs = (e for e in combinations(parts, 2) if e[0].replaces & e[1].replaces)
    heads = next((sorted((a.head, b.head)) for a, b in pairs if a.head != b.head), None)
    return f"the quirks {heads[0]} and {heads[1]} cannot be combined" if heads else ""


def destination_of(causes: Causes, number: int) -> int:
    """The command whose code runs. IDLE changes nothing, and an undefined one only clears FLAG."""

    def step(number: int) -> int:
        routes = (each for each in by_action(causes).get(COMMAND | number, ()) if each.runs)
        first = min(routes, key=lambda e: (e.runs[0] != IDLE, not e.scope.actions), default=None)
        return first.runs[number] if first else number

    return IDLE if IDLE in (step(number), step(step(number))) else step(number)


def _overrides(parts: Parts) -> Overrides:
    return tuple(dict.fromkeys(each.override for each in reversed(parts) if each.override))


@lru_cache(maxsize=1024)
def _overridden(overrides: Overrides) -> Model:
    return type("Overridden", (*overrides, Gte), {}) if overrides else Gte


@lru_cache(maxsize=4096)
def _traced(overrides: Overrides, action: int) -> Tape:
    return trace(_overridden(overrides), action)


def tape_of(causes: Causes, action: int) -> Tape:
    """With the stages that they override, and before their edits."""
    return _traced(_overrides(by_action(causes).get(action, ())), action)


def edits_of(causes: Causes, action: int) -> list[Edit]:
    return [edit for each in by_action(causes).get(action, ()) for edit in each.edits]


def graph_of(causes: Causes, action: int) -> Graph:
    return _graph(by_action(causes).get(action, ()), action)


@lru_cache(maxsize=8192)
def _graph(parts: Parts, action: int) -> Graph:
    tape = _traced(_overrides(parts), action)
    edits = [edit for each in parts for edit in each.edits]
    looks_ahead = any(CHANGES[each.change].looks_ahead and each.nodes(tape) for each in edits)
    return Graph(tape, rewrites(tape, edits), _PASSES_AHEAD if looks_ahead else 1)


class _Widened:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def __getitem__(self, register: int) -> Lanes:
        return np.asarray(0 if register == NOWHERE else self._storage[register], np.int64)


class Caused(Gte):
    """An action that an edit touches is computed from its graph. Any other runs as it is."""

    causes: Causes
    _parts: dict[int, Parts]

    def _edited(self, action: int) -> Graph | None:
        parts = self._parts.get(action, ())
        is_edited = parts and any(each.edits for each in parts) and _graph(parts, action).rewrites
        return _graph(parts, action) if is_edited else None

    def _plain(self, action: int) -> Gte:
        parts = self._parts.get(action)
        return (_overridden(_overrides(parts)) if parts else Gte)(self.r)

    def _take(self, graph: Graph, action: int, given: Lanes = 0) -> Lanes:
        earlier: dict[Node, Lanes] = {}
        for _ in range(graph.passes):
            inputs = {action: np.asarray(given, np.int64)}
            evaluation = Evaluation(_Widened(self.r), inputs, graph.rewrites, earlier)
            evaluation.run(graph.tape)
            earlier = evaluation.values
        is_plain = isinstance(self.r, list)
        for register, value in evaluation.stored.items():
            if register != NOWHERE:
                self.r[register] = int(value) if is_plain else value
        return int(earlier[graph.tape[-1]]) if is_plain else earlier[graph.tape[-1]]

    def write(self, register: int, value: Lanes) -> None:
        if graph := self._edited(WRITE | register):
            self._take(graph, WRITE | register, value)
        else:
            self._plain(WRITE | register).write(register, value)

    def read(self, register: int) -> Lanes:
        if graph := self._edited(READ | register):
            return self._take(graph, READ | register)
        return self._plain(READ | register).read(register)

    def execute(self, number: int, word: Lanes) -> None:
        """A command that runs as another has that one's causes too."""
        if number not in DEFINED or (other := destination_of(self.causes, number)) == IDLE:
            return
        if other not in DEFINED:
            self.r[FLAG] = self._plain(COMMAND | number).kept_flags()
        elif graph := self._edited(COMMAND | other):
            self._take(graph, COMMAND | other, word)
        else:
            self._plain(COMMAND | other).execute(other, word)


@lru_cache(maxsize=1024)
def caused(causes: Causes) -> Model:
    return type("CausedGte", (Caused,), {"causes": causes, "_parts": by_action(causes)})


def reach_of(part: Cause, causes: Causes = frozenset()) -> frozenset[int]:
    """The actions that it changes, on a GTE that has the others."""
    return frozenset(
        action
        for action in part.actions
        if not part.whole_edits or any(e.nodes(tape_of(causes, action)) for e in part.edits)
    )


def checked_model(causes: Causes) -> Model:
    """For causes that a user typed: an edit that changes nothing must not pass for one."""
    for problem in filter(None, map(clash, by_action(causes).values())):
        raise ValueError(problem)
    for part in (part for cause in sorted(causes) for part in parts_of(cause)):
        if part.edit and not reach_of(part, causes):
            raise ValueError(f"{part.name} names no part of the datapath that it could change")
    return caused(causes) if causes else Gte
