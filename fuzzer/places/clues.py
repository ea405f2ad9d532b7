"""Gather what the marked moments, the lines that ran and the text say of each line."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gtefuzz.adapters.feedback import Line
from gtefuzz.adapters.source.tracing import Stack
from gtefuzz.corpora.records import Finding
from gtefuzz.fuzzer.places.anchors import anchor_marks, value_marks
from gtefuzz.fuzzer.places.experiment import actions_of
from gtefuzz.fuzzer.places.flow import Marks, flow_marks
from gtefuzz.fuzzer.places.moments import Moments
from gtefuzz.fuzzer.places.text import Sources, Wording
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.causes.model import parts_of, reach_of
from gtefuzz.models.commands import Command

Reach = Mapping[Line, set[int]]  # the actions in which each line runs


@dataclass
class Suspect:
    line: Line
    function: str
    clues: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    callers: Counter[Line] = field(
        default_factory=Counter
    )  # by how much of the blame came that way
    user: Line | None = None  # the line that ran, if this is a macro's or a declaration


def suspects(finding: Finding, moments: Moments, reach: Reach, sources: Sources) -> list[Suspect]:
    parts = parts_of(finding.cause) if finding.cause else ()
    wording = Wording(parts, [each.name for each in finding.differences])
    marks = flow_marks(moments) | value_marks(moments) | _coverage_marks(moments)
    marks |= anchor_marks(moments, parts, wording.wrong_numbers)
    affected = {each for part in parts for each in reach_of(part)}
    affected = affected or {
        COMMAND | Command[e] for e in finding.commands if e in Command.__members__
    }
    lineup = _Lineup(moments, reach, affected)
    for name, weights in marks.items():
        lineup.add(name, weights)
    ran = list(lineup.suspects.values())
    found = [*ran, *lineup.used_by(ran, sources, wording.is_of_a_type or not parts)]
    for each in found:
        each.clues |= wording.clues(sources.code(each.line))
    return found


def _coverage_marks(moments: Moments) -> Marks:
    """
    - `taken` comes in the cases that fail and not in the others, and `missed` the other way round.
    - `ran` is in a step that could hold the bug.
    """
    failing = moments.experiment.failing
    _, sites = np.unique(moments.sites * 1024 + moments.steps, return_inverse=True)
    ran = np.zeros((sites.max() + 1, len(failing)), bool)
    np.logical_or.at(ran, sites, moments.present)
    passing = ran[:, ~failing].mean(axis=1) if not failing.all() else np.ones(len(ran))
    gap = (ran[:, failing].mean(axis=1) - passing)[sites] * ~failing.all()
    marks = {"taken": gap.clip(0) ** 2, "missed": (-gap).clip(0) ** 2}
    marks = {name: each * (each > max(0.2, 0.8 * each.max())) for name, each in marks.items()}
    kinds = np.array(actions_of(moments.experiment.cases)) & KIND_MASK
    return marks | {"ran": (kinds == COMMAND)[moments.steps] * 1.0}


class _Lineup:
    """A marked moment blames its own line, or else a call on the way there."""

    def __init__(self, moments: Moments, reach: Reach, affected: set[int]) -> None:
        self._moments, self._affected = moments, affected
        self.suspects: dict[Line, Suspect] = {}
        self._reach = defaultdict(set, {line: set(actions) for line, actions in reach.items()})
        actions = actions_of(moments.experiment.cases)
        for moment, stack in enumerate(moments.stacks):
            for frame in stack:
                self._reach[frame[:2]].add(actions[moments.steps[moment]])
        self._events = [
            (stack[-1][:2] if stack else None, kind)
            for stack, kind in zip(moments.stacks, moments.kinds.tolist(), strict=True)
        ]

    def add(self, name: str, weights: np.ndarray) -> None:
        moments, marked = self._moments, np.flatnonzero(weights).tolist()
        marked = [each for each in marked if moments.stacks[each]]
        total, purity = weights[marked].sum(), self._purity(marked)
        for moment in marked:
            stack, share = moments.stacks[moment], weights[moment] / total
            if moments.is_parameter[moment] and len(stack) > 1:
                self._suspect(stack).clues[f"{name}: parameter"] += share
                stack = stack[:-1]
            callers = [self._suspect(stack[: depth + 1]) for depth in range(len(stack))]
            fits = [purity[each.line] * each.clues["reach"] for each in callers]
            best = max(range(len(stack)), key=lambda depth: round(fits[depth], 1) + depth / 100)
            callers[-1].clues[f"{name}: here"] += share
            callers[best].clues[f"{name}: fits best"] += share
            for depth, each in enumerate(callers):
                each.clues[f"{name}: on the way"] += share * purity[each.line]
                if depth and name != "ran":
                    each.callers[callers[depth - 1].line] += share

    def _purity(self, marked: list[int]) -> dict[Line, float]:
        """Of the calls by which a line reaches the marked events, the share that are marked."""
        stacks, events = self._moments.stacks, self._events
        chosen, sought = {stacks[each] for each in marked}, {events[each] for each in marked}
        hits, ways = Counter[Line](), Counter[Line]()
        for stack in {
            stack for stack, event in zip(stacks, events, strict=True) if event in sought
        }:
            lines = {frame[:2] for frame in stack}
            ways.update(lines)
            hits.update(lines if stack in chosen else ())
        return {line: hits[line] / ways[line] for line in ways}

    def _suspect(self, stack: Stack) -> Suspect:
        line = stack[-1][:2]
        if line not in self.suspects:
            self.suspects[line] = Suspect(line, stack[-1].function)
            self.suspects[line].clues |= self._reach_clues(self._reach[line])
        return self.suspects[line]

    def _reach_clues(self, actions: set[int]) -> dict[str, float]:
        """A line that many commands share would spoil them all."""
        both = len(actions & self._affected)
        if not self._affected:
            return {
                "reach": 1 / len(actions) ** 0.5,
                "reach is all affected": 0,
                "reach has all affected": 0,
            }
        return {
            "reach": both / len(actions | self._affected),
            "reach is all affected": both / len(actions),
            "reach has all affected": both / len(self._affected),
        }

    def used_by(self, ran: list[Suspect], sources: Sources, with_types: bool) -> list[Suspect]:
        """Lines that have no code of their own take the clues of those that use them."""
        users: dict[Line, list[Line]] = defaultdict(list)
        macros: dict[Line, str] = {}
        for line in self._reach:
            macros |= sources.macros_of(line)
            for each in (
                *sources.macros_of(line),
                *(sources.declarations_of(line) if with_types else ()),
            ):
                users[each].append(line)
        found = []
        for line, lines in users.items():
            suspected = [self.suspects[each] for each in lines if each in self.suspects]
            if line in self._reach or not suspected:
                continue
            kind = "macro" if line in macros else "declaration"
            suspect = Suspect(line, macros.get(line, ""))
            for name in {
                name for each in suspected for name in each.clues if name.endswith("here")
            }:
                suspect.clues[name] = sum(each.clues.get(name, 0) for each in suspected)
            blame = [
                sum(v for k, v in e.clues.items() if k.endswith("here") and k != "ran: here")
                for e in suspected
            ]
            suspect.user = suspected[int(np.argmax(blame))].line
            suspect.callers[suspect.user] = 1
            suspect.clues |= self._reach_clues(set().union(*(self._reach[each] for each in lines)))
            suspect.clues[kind] = 1
            suspect.clues[f"{kind}: users blamed"] = float(np.mean(np.array(blame) > 0.05))
            suspect.clues[f"{kind}: blame"] = min(sum(blame), 4) / 4
            found.append(suspect)
        return found
