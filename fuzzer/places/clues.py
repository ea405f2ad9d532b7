"""Gather what the marked moments, the lines that ran and the text say of each line."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from gtefuzz.adapters.feedback import Line
from gtefuzz.adapters.source.tracing import Stack
from gtefuzz.corpora.records import Finding
from gtefuzz.fuzzer.places.anchors import anchor_marks, value_marks
from gtefuzz.fuzzer.places.experiment import actions_of
from gtefuzz.fuzzer.places.flow import Marks, flow_marks
from gtefuzz.fuzzer.places.moments import Moments
from gtefuzz.fuzzer.places.text import Sources, Wording
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, WRITE
from gtefuzz.models.causes.model import parts_of, reach_of
from gtefuzz.models.commands import Command
from gtefuzz.models.registers import NAMES

Reach = Mapping[Line, set[int]]  # the actions in which each line runs


@dataclass
class Suspect:
    line: Line
    function: str
    clues: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    # How much of the blame came by each.
    callers: dict[Line, float] = field(default_factory=lambda: defaultdict(float))
    user: Line | None = None  # the line that ran, if this is a macro's or a declaration


def suspects(finding: Finding, moments: Moments, reach: Reach, sources: Sources) -> list[Suspect]:
    parts = parts_of(finding.cause) if finding.cause else ()
    wording = Wording(parts, [each.name for each in finding.differences])
    marks = flow_marks(moments)
    marks |= value_marks(moments, marks["feeder"] + marks["origin"] > 0)
    marks |= anchor_marks(moments, parts, wording.wrong_numbers)
    affected = {each for part in parts for each in reach_of(part)}
    affected = affected or _actions_of(finding, moments)
    marks |= _coverage_marks(moments, affected)
    lineup = _Lineup(moments, reach, affected)
    for name, weights in marks.items():
        lineup.add(name, weights)
    ran = list(lineup.suspects.values())
    found = [*ran, *lineup.used_by(ran, sources, wording.is_of_a_type or not parts)]
    for each in found:
        text = wording.clues(sources.code(each.line))
        if each.user and each.clues.get("macro") and text["has a wrong number"]:
            # Its number is part of the line that expands it, even if a call then uses that.
            each.clues = dict(lineup.suspects[each.user].clues)
        each.clues |= text
        each.clues["is in the glue"] = each.line[0] in sources.glue
        taken = sum(
            each.clues.get(f"{name}: parameter", 0)
            for name in ("feeder", "carrier", "origin", "first")
        )
        each.clues["is a parameter of the wrong type"] = min(taken, 1) * wording.is_of_a_type
    return found


def _actions_of(finding: Finding, moments: Moments) -> set[int]:
    """Those in which a bug with no cause may lie."""
    if commands := {COMMAND | each for each in Command if each.name in finding.commands}:
        return commands
    wrong = [at for at, name in enumerate(NAMES) if name in finding.registers]
    steps = moments.experiment.cases.actions()[:, 0].tolist()
    return {*steps, *(kind | each for each in wrong for kind in (WRITE, READ))}


def _coverage_marks(moments: Moments, affected: set[int]) -> Marks:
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
    actions = np.array(actions_of(moments.experiment.cases))
    could = np.isin(actions, list(affected)) | (actions & KIND_MASK == COMMAND)
    return marks | {"ran": could[moments.steps] * 1.0}


class _Lineup:
    """A marked moment blames its own line, or else a call on the way there."""

    def __init__(self, moments: Moments, reach: Reach, affected: set[int]) -> None:
        self._moments, self._affected = moments, affected
        self.suspects: dict[Line, Suspect] = {}
        self._reach = defaultdict(set, {line: set(actions) for line, actions in reach.items()})
        actions = actions_of(moments.experiment.cases)
        _, firsts = np.unique(moments.sites << 16 | moments.steps, return_index=True)
        for moment in firsts.tolist():
            for frame in moments.stacks[moment]:
                self._reach[frame[:2]].add(actions[moments.steps[moment]])
        _, self._firsts, self._sites = np.unique(moments.sites, True, True)

    def add(self, name: str, weights: np.ndarray) -> None:
        moments, weights = self._moments, np.bincount(self._sites, weights)
        marked = {
            e: w
            for e, w in zip(self._firsts.tolist(), weights, strict=True)
            if w and moments.stacks[e]
        }
        total, purity = sum(marked.values()), self._purity(marked)
        for moment, weight in marked.items():
            stack, share = moments.stacks[moment], float(weight / total)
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

    def _purity(self, marked: Collection[int]) -> dict[Line, float]:
        """Of the calls by which a line reaches the marked events, the share that are marked."""
        stacks, kinds = self._moments.stacks, self._moments.kinds
        chosen, sought = {stacks[e] for e in marked}, {(stacks[e][-1:], kinds[e]) for e in marked}
        hits, ways = Counter[Line](), Counter[Line]()
        for stack in {
            stacks[e] for e in self._firsts.tolist() if (stacks[e][-1:], kinds[e]) in sought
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
        return {
            "reach": both / len(actions | self._affected),
            "reach is all affected": both / len(actions),
            "reach has all affected": both / len(self._affected),
        }

    def used_by(self, ran: list[Suspect], sources: Sources, with_types: bool) -> list[Suspect]:
        """Lines that have no code of their own take the clues of those that use them."""
        users: dict[Line, list[Line]] = defaultdict(list)
        macros: dict[Line, str] = {}
        silent: set[Line] = set()  # such as the copy of a struct
        for line in self._reach:
            macros |= sources.macros_of(line)
            for each in takewhile(lambda e: e not in self._reach, sources.statements_after(line)):
                users[each].append(line)
                silent.add(each)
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
            kind = "macro" if line in macros else "silent" if line in silent else "declaration"
            suspect = Suspect(line, macros.get(line, ""))
            for name in {
                name for each in suspected for name in each.clues if name.endswith("here")
            }:
                suspect.clues[name] = sum(each.clues.get(name, 0) for each in suspected)
            blame = [
                sum(v for k, v in e.clues.items() if k.endswith("here") and k != "ran: here")
                for e in suspected
            ]
            fits = [sum(v for k, v in e.clues.items() if k.endswith("best")) for e in suspected]
            suspect.user = suspected[int(np.lexsort((fits, blame))[-1])].line
            suspect.function = suspect.function or self.suspects[suspect.user].function * (
                kind == "silent"
            )
            suspect.callers |= {} if kind == "silent" else {suspect.user: 1}
            suspect.clues |= self._reach_clues(set().union(*(self._reach[each] for each in lines)))
            suspect.clues[kind] = 1
            suspect.clues[f"{kind}: users blamed"] = float(np.mean(np.array(blame) > 0.05))
            suspect.clues[f"{kind}: blame"] = min(sum(blame), 4) / 4
            found.append(suspect)
        return found
