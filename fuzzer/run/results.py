"""Keeps a run's result up to date, and tells its listeners."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from gtefuzz.corpora.records import (
    Changes,
    Event,
    Finding,
    Found,
    Moment,
    Place,
    Progressed,
    Reach,
    RunResult,
    Share,
    Withdrawn,
)
from gtefuzz.fuzzer import clock
from gtefuzz.fuzzer.ledger.bearing import with_bearing
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.ledger.ways import RESERVED
from gtefuzz.fuzzer.run.shards import Tally
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK, action_name, command_names
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import parts_of
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.commands import OPTIONS
from gtefuzz.models.edges import all_edges
from gtefuzz.models.edits.scope import COMMANDS
from gtefuzz.models.lanes import Mask
from gtefuzz.models.outputs import FAMILIES

Listener = Callable[[Event], None]
_MOMENTS = 200  # enough for a chart, and report.json stays small however long the run
_DECODED = (*OPTIONS, "shift", "floor")
_NO_COMMAND = "no command"


def _name(action: int) -> str:
    return action_name(action) if action & KIND_MASK == COMMAND else _NO_COMMAND


def _added(by_command: dict[str, int], by_action: Counter[int]) -> dict[str, int]:
    total = Counter(by_command)
    for action, cases in by_action.items():
        total[_name(action)] += cases
    return dict(total)


def _urgency(finding: Finding) -> tuple[object, ...]:
    """The order in which to fix them: what a program meets, and then from the inputs inward."""
    statuses, kinds = ("new", "known", "fixed"), ("crash", "hang", "mismatch", "flaky")
    ranks = statuses.index(finding.status), kinds.index(finding.kind)
    changed = finding.changes.operations if finding.changes else 0
    return *ranks, -changed, _depth(finding), -finding.impact, finding.id


def _depth(finding: Finding) -> int:
    """A register or the decoder misleads about every command, and a value about its flags."""
    parts = parts_of(finding.cause) if finding.cause else ()
    if not (finding.commands or parts) or any(each.actions.isdisjoint(COMMANDS) for each in parts):
        return -2
    if finding.claim.way == RESERVED or any(map(_is_in_decoder, parts)):
        return -1
    spoilt = set(finding.registers)
    families = enumerate(FAMILIES.values())
    return next((at for at, e in families if not spoilt.isdisjoint(e.names)), len(FAMILIES))


def _is_in_decoder(part: Cause) -> bool:
    if part.edits:
        return all(each.site.partition(".")[0] in _DECODED for each in part.edits)
    return part.head not in QUIRKS  # a route


class Results:
    """`result` is replaced and never changed, so an event keeps the one that it was sent with."""

    def __init__(self, result: RunResult, listeners: Sequence[Listener]) -> None:
        self.result, self._listeners = result, listeners
        self._began = clock.now() - result.seconds
        self._moment_gap = 0.05
        self._entries: dict[str, Finding] = {}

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

    def follow(self, ledger: Ledger, originals: Mapping[str, str]) -> None:
        """The findings are the ledger's entries, with what the run has seen of each."""
        entries, before = {each.id: each for each in ledger.entries}, self._entries
        self._entries = entries
        self.update(pauses=ledger.pauses, excluded=ledger.excluded())
        for finding in [each for each in self.result.findings if each.id not in entries]:
            self.update(findings=tuple(e for e in self.result.findings if e is not finding))
            self.emit(Withdrawn, finding)
        for name, entry in entries.items():
            if entry != before.get(name):
                self._record(entry, originals.get(name, ""))

    def _record(self, finding: Finding, original: str) -> None:
        finding = replace(finding, file=f"findings/{finding.id}.gte")
        if original:
            finding = replace(finding, seconds=round(clock.now() - self._began, 3))
        elif seen := self._finding(finding.id):
            commands = tuple(sorted({*finding.commands, *seen.commands}))
            facts = {each: getattr(seen, each) for each in ("seconds", "reach", "changes")}
            finding = replace(finding, commands=commands, **facts)
        finding = with_bearing(finding)
        others = (each for each in self.result.findings if each.id != finding.id)
        self.update(findings=tuple(sorted((*others, finding), key=_urgency)))
        self.emit(Found, finding, original)

    def saw(self, name: str, action: int, reach: Reach | None) -> None:
        if finding := self._finding(name):
            nearest = "recorded" if "recorded" in (reach, finding.reach) else reach or finding.reach
            is_own = finding.cause or action in finding.claim.actions
            commands = {
                *finding.commands,
                *command_names([action] if is_own and finding.commands else []),
            }
            affects = tuple(sorted({*finding.affects, *commands}))
            self._amend(name, reach=nearest, commands=tuple(sorted(commands)), affects=affects)

    def place(self, places: Mapping[str, tuple[Place, ...]], advice: Sequence[str]) -> None:
        for name, some in places.items():
            self._amend(name, places=some)
        self.update(advice=(*self.result.advice, *advice))

    def changes(self, name: str, changes: Changes) -> None:
        """A recorded state shows a bug even in a register that the program never looks at."""
        if finding := self._finding(name):
            is_whole = changes.of == sum(each.operations for each in self.result.traces)
            unseen = "near" if finding.reach and is_whole else finding.reach
            self._amend(name, changes=changes, reach="recorded" if changes.operations else unseen)
            self.update(findings=tuple(sorted(self.result.findings, key=_urgency)))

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
            slowed=result.slowed or tally.slowed,
        )
        for name, action in sorted(tally.shown):
            self.saw(name, action, reach)

    def cover(self, covered: Mask, reachable: Mask) -> None:
        edges = all_edges()
        have, could = (
            Counter(edges[i].group for i in np.flatnonzero(m)) for m in (covered, reachable)
        )
        self.update(coverage={group: Share(have[group], count) for group, count in could.items()})
