"""Keeps a run's result up to date, and tells its listeners."""

import time
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from gtefuzz.corpora.records import (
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
from gtefuzz.fuzzer.comparing import Tally
from gtefuzz.fuzzer.triage.confirm import Confirmed, command_names
from gtefuzz.fuzzer.triage.grouping import action_name
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.edges import all_edges
from gtefuzz.models.lanes import Mask

Listener = Callable[[Event], None]
_MOMENTS = 200


class Ledger:
    def __init__(self, result: RunResult, listeners: Sequence[Listener]) -> None:
        self.result, self._listeners = result, listeners
        self._began = time.monotonic() - result.seconds
        self._moment_gap = 0.05
        self._added = {finding.id for finding in result.findings}
        self._recalled: dict[str, Finding] = {}
        self.reach: Reach | None = None  # of the shard in hand

    def emit(self, event: Event) -> None:
        self.result.seconds = round(time.monotonic() - self._began, 3)
        for listener in self._listeners:
            listener(event)

    def tick(self) -> None:
        self.emit(Progressed(self.result))
        timeline = self.result.timeline
        if not timeline or self.result.seconds - timeline[-1].seconds >= self._moment_gap:
            self.mark_moment()

    def mark_moment(self) -> None:
        result = self.result
        findings = len(result.findings) - result.count("fixed")
        result.timeline.append(Moment(result.seconds, result.cases, result.edges.covered, findings))
        if len(result.timeline) > _MOMENTS:
            del result.timeline[1::2]
            self._moment_gap = 2 * result.seconds / _MOMENTS

    def _position(self, finding_id: str) -> int | None:
        return next(
            (i for i, each in enumerate(self.result.findings) if each.id == finding_id), None
        )

    def recall(self, finding: Finding) -> None:
        """Enter a finding of an earlier run, with the status that its replay gave it."""
        self._recalled[finding.id] = finding
        self._record(finding, "")

    def add(self, confirmed: Confirmed) -> None:
        finding = replace(confirmed.finding, seconds=round(time.monotonic() - self._began, 3))
        if finding.kind != "mismatch":
            finding = replace(finding, reach=self.reach)
        recalled = self._recalled.get(finding.id)
        # If the accepted case passes and the bug still shows, it is not the bug that was accepted.
        if recalled and recalled.status == "known":
            finding = replace(finding, status="known", reason=recalled.reason)
        if finding.id not in self._added:
            self._added.add(finding.id)
            self._record(finding, confirmed.original)

    def _record(self, finding: Finding, original: str) -> None:
        finding = replace(finding, file=f"findings/{finding.id}.gte")
        others = [each for each in self.result.findings if each.id != finding.id]
        self.result.findings = [*others, finding]
        self.emit(Found(self.result, finding, original))

    def withdraw(self, finding_id: str) -> None:
        self._added.discard(finding_id)
        if finding_id in self._recalled:
            self._record(self._recalled[finding_id], "")
        elif (position := self._position(finding_id)) is not None:
            self.emit(Withdrawn(self.result, self.result.findings.pop(position)))

    def exclude(self, action: int) -> None:
        self.result.excluded.append(action_name(action))

    def count(self, tally: Tally) -> None:
        self.result.cases += tally.cases
        for (action, register), cases in tally.divergences.items():
            name = action_name(action) if action & KIND_MASK == COMMAND else "no command"
            row = self.result.divergences.setdefault(name, {})
            row[reg.NAMES[register]] = row.get(reg.NAMES[register], 0) + cases
        for finding_id, action in tally.shown:
            if (position := self._position(finding_id)) is not None:
                finding = self.result.findings[position]
                commands = tuple(sorted({*finding.commands, *command_names(frozenset({action}))}))
                reach = finding.reach or self.reach
                self.result.findings[position] = replace(finding, commands=commands, reach=reach)

    def cover(self, covered: Mask, reachable: Mask) -> None:
        edges = all_edges()
        have, could = (
            Counter(edges[i].group for i in np.flatnonzero(m)) for m in (covered, reachable)
        )
        self.result.coverage = {group: Share(have[group], count) for group, count in could.items()}
