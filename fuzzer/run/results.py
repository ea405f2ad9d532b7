"""Keeps a run's result up to date, and tells its listeners."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from gtefuzz.corpora.records import (
    Changes,
    Event,
    Finding,
    Found,
    Moment,
    Progressed,
    Reach,
    RunResult,
    Share,
    Withdrawn,
)
from gtefuzz.fuzzer import clock
from gtefuzz.fuzzer.run.shards import Tally
from gtefuzz.fuzzer.triage.findings import Confirmed
from gtefuzz.fuzzer.triage.flakes import TURNS_TO_CLEAR
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK, action_name, command_names
from gtefuzz.models.edges import all_edges
from gtefuzz.models.lanes import Mask

Listener = Callable[[Event], None]
_MOMENTS = 200  # enough for a chart, and report.json stays small however long the run
_NO_COMMAND = "no command"


def _name(action: int) -> str:
    return action_name(action) if action & KIND_MASK == COMMAND else _NO_COMMAND


def _added(by_command: dict[str, int], by_action: Counter[int]) -> dict[str, int]:
    total = Counter(by_command)
    for action, cases in by_action.items():
        total[_name(action)] += cases
    return dict(total)


def _urgency(finding: Finding) -> tuple[object, ...]:
    """A register that reads back wrongly misleads about every command, so it is fixed first,
    after whatever changes a traced program."""
    statuses, kinds = ("new", "known", "fixed"), ("crash", "hang", "mismatch", "flaky")
    ranks = statuses.index(finding.status), kinds.index(finding.kind)
    changed = finding.changes.operations if finding.changes else 0
    return *ranks, -changed, "\ncommand " in finding.case, -finding.impact, finding.id


class Results:
    """`result` is replaced and never changed, so an event keeps the one that it was sent with."""

    def __init__(self, result: RunResult, listeners: Sequence[Listener]) -> None:
        self.result, self._listeners = result, listeners
        self._began = clock.now() - result.seconds
        self._moment_gap = 0.05
        self._recalled: dict[str, Finding] = {}
        self._times_seen = Counter[str]()
        self._retried: dict[str, int] = {}

    def update(self, **changes: Any) -> None:
        self.result = replace(self.result, **changes)

    def emit(self, kind: type[Event], *details: Any) -> None:
        self.update(seconds=round(clock.now() - self._began, 3))
        event = kind(self.result, *details)
        for listener in self._listeners:
            listener(event)

    def tick(self) -> None:
        self.emit(Progressed)
        timeline = self.result.timeline
        if not timeline or self.result.seconds - timeline[-1].seconds >= self._moment_gap:
            self.mark_moment()

    def mark_moment(self) -> None:
        result = self.result
        findings = len(result.findings) - result.count("fixed")
        moment = Moment(result.seconds, result.cases, result.edges.covered, findings)
        timeline = result.timeline
        if len(timeline) >= _MOMENTS:
            timeline, self._moment_gap = timeline[::2], 2 * result.seconds / _MOMENTS
        self.update(timeline=(*timeline, moment))

    # Findings

    def _finding(self, name: str) -> Finding | None:
        return next((each for each in self.result.findings if each.id == name), None)

    def _amend(self, name: str, **changes: Any) -> None:
        findings = self.result.findings
        self.update(findings=tuple(replace(f, **changes) if f.id == name else f for f in findings))

    def _record(self, finding: Finding, original: str = "") -> None:
        finding = replace(finding, file=f"findings/{finding.id}.gte")
        others = (each for each in self.result.findings if each.id != finding.id)
        self.update(findings=tuple(sorted((*others, finding), key=_urgency)))
        self.emit(Found, finding, original)

    def recall(self, finding: Finding) -> None:
        """Enter a finding of an earlier run, with the status that its replay gave it."""
        self._recalled[finding.id] = finding
        self._record(finding)

    def add(self, confirmed: Confirmed) -> None:
        finding = replace(confirmed.finding, seconds=round(clock.now() - self._began, 3))
        recalled = self._recalled.get(finding.id)
        # If the accepted case passes and the bug still shows, it is not the bug that was accepted.
        stalls = recalled.stalls if recalled and recalled.stalls else finding.stalls
        if recalled and recalled.status == "known" and finding.stalls.items() <= stalls.items():
            finding = replace(finding, status="known", reason=recalled.reason)
        self._retried.pop(finding.id, None)
        self._record(finding, confirmed.original)

    def withdraw(self, name: str) -> None:
        if name in self._recalled:
            self._record(self._recalled[name])
        elif finding := self._finding(name):
            self.update(findings=tuple(each for each in self.result.findings if each.id != name))
            self.emit(Withdrawn, finding)

    def saw(self, name: str, action: int, reach: Reach | None, times: int = 1) -> None:
        self._times_seen[name] += times
        self.affects(name, [action])
        if finding := self._finding(name):
            nearest = "recorded" if "recorded" in (reach, finding.reach) else reach or finding.reach
            self._amend(name, reach=nearest)

    def affects(self, name: str, actions: Iterable[int]) -> None:
        if finding := self._finding(name):
            self._amend(name, commands=tuple(sorted({*finding.commands, *command_names(actions)})))

    def changes(self, name: str, changes: Changes) -> None:
        """A recorded state shows a bug even in a register that the program never looks at."""
        if finding := self._finding(name):
            is_whole = changes.of == sum(each.operations for each in self.result.traces)
            unseen = "near" if finding.reach and is_whole else finding.reach
            self._amend(name, changes=changes, reach="recorded" if changes.operations else unseen)
            self.update(findings=tuple(sorted(self.result.findings, key=_urgency)))

    def fold(self, name: str, symptom: str) -> None:
        if finding := self._finding(name):
            self._amend(name, also=tuple(sorted({*finding.also, symptom})))

    def retried(self, name: str, cases: int) -> None:
        """An earlier flake did not strike in so many cases of its commands."""
        self._retried[name] = cases

    def settle_flakes(self) -> None:
        """Note how often each flake struck, and clear those that have missed their turns."""
        by_command = self.result.cases_by_command
        for flake in (each for each in self.result.findings if each.kind == "flaky"):
            turns = sum(by_command.get(name, 0) for name in flake.commands or by_command)
            if self._times_seen[flake.id]:
                self._amend(flake.id, one_in=math.ceil(max(1, turns) / self._times_seen[flake.id]))
            elif turns + self._retried.get(flake.id, -math.inf) >= TURNS_TO_CLEAR * (
                flake.one_in or 1
            ):
                self._record(replace(flake, status="fixed", differences=()))

    # Cases

    def count(self, tally: Tally, reach: Reach | None) -> None:
        result = self.result
        divergences = {name: dict(row) for name, row in result.divergences.items()}
        for (action, register), cases in tally.divergences.items():
            row = divergences.setdefault(_name(action), {})
            row[reg.NAMES[register]] = row.get(reg.NAMES[register], 0) + cases
        self.update(
            cases=result.cases + tally.cases.total(),
            cases_by_command=_added(result.cases_by_command, tally.cases),
            single_cases=_added(result.single_cases, tally.singles),
            single_failures=_added(result.single_failures, tally.failed),
            divergences=divergences,
            pauses=result.pauses + tally.pauses,
            slowed=result.slowed or tally.slowed,
        )
        for (name, action), times in tally.shown.items():
            self.saw(name, action, reach, times)

    def cover(self, covered: Mask, reachable: Mask) -> None:
        edges = all_edges()
        have, could = (
            Counter(edges[i].group for i in np.flatnonzero(m)) for m in (covered, reachable)
        )
        self.update(coverage={group: Share(have[group], count) for group, count in could.items()})
