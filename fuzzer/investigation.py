"""The coordinator's side of triage: hand its steps to workers, and keep what they learn."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from gtefuzz.adapters.target import TargetError
from gtefuzz.fuzzer.bench import Bench, Breakdown
from gtefuzz.fuzzer.comparing import Suspicion, repeating_cases
from gtefuzz.fuzzer.ledger import Ledger
from gtefuzz.fuzzer.pool import Pool
from gtefuzz.fuzzer.triage.confirm import confirm_breakdown, confirm_flaky, confirm_lead
from gtefuzz.fuzzer.triage.knowledge import Knowledge
from gtefuzz.fuzzer.triage.survey import survey
from gtefuzz.models.batch import Batch

Result = TypeVar("Result")
_SUSPECTS_KEPT = 4096


def _knowing(
    bench: Bench, knowledge: Knowledge, task: Callable[..., Result], *arguments: Any
) -> Result:
    bench.tolerated = knowledge.flaky_deaths
    return task(bench, *arguments)


class Investigation:
    def __init__(
        self,
        pool: Pool,
        ledger: Ledger,
        wait: Callable[[Future[Any]], Any],
        knowledge: Knowledge,
        candidates: tuple[str, ...],
    ) -> None:
        self._pool, self._ledger, self._wait = pool, ledger, wait
        self.knowledge, self._candidates = knowledge, candidates
        self._suspects = Batch.none()
        self._followed: set[str] = set()
        self._has_flaky_finding = False

    def submit(self, task: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self._pool.submit(_knowing, self.knowledge, task, *arguments)

    def insist(self, task: Callable[[Bench, Knowledge], Result]) -> Result:
        """Run a task until it gets past each crash and hang that it meets."""
        while True:
            try:
                result: Result = self._wait(self.submit(task, self.knowledge))
            except Breakdown as breakdown:
                self.bury(breakdown)
            else:
                return result

    def examine(self, suspicion: Suspicion) -> None:
        """Learn enough that the same batch raises no suspicion again, or else a Breakdown."""
        before = self.knowledge
        repeating = self._wait(self.submit(repeating_cases, before, suspicion))
        suspects = {case for cases in suspicion.cases.values() for case in cases}
        self._keep_as_flaky(suspicion, suspects - repeating)
        if repeating:
            cases = suspicion.batch[np.array(sorted(repeating))]
            self._suspects = Batch.join([self._suspects, cases])[-_SUSPECTS_KEPT:]
            self._survey()
        if self.knowledge == before:
            self._keep_as_flaky(suspicion, suspects)
            self.knowledge = replace(before, flaky=before.flaky | suspicion.cases.keys())

    def _keep_as_flaky(self, suspicion: Suspicion, strays: set[int]) -> None:
        if strays and not self._has_flaky_finding:
            self._ledger.add(
                self._wait(self.submit(confirm_flaky, suspicion.sighting(min(strays))))
            )
            self._has_flaky_finding = True

    def doubt_flakes(self) -> bool:
        """Look again at symptoms that did not repeat, lest one hide a bug that does."""
        had_any = bool(self.knowledge.flaky)
        self.knowledge = replace(self.knowledge, flaky=frozenset())
        return had_any

    def _survey(self) -> None:
        surveyed = self._wait(self.submit(survey, self.knowledge, self._suspects, self._candidates))
        current = {lead.bug.id for lead in surveyed.leads}
        for stale in sorted(self._followed - current):
            self._ledger.withdraw(stale)
        self._followed &= current
        leads = [lead for lead in surveyed.leads if lead.bug.id not in self._followed]
        for lead, future in [(lead, self.submit(confirm_lead, lead)) for lead in leads]:
            self._ledger.add(self._wait(future))
            self._followed.add(lead.bug.id)
        self.knowledge = surveyed.knowledge

    def bury(self, breakdown: Breakdown) -> None:
        """Report a crash or a hang, and see to it that the run does not meet it again."""
        confirmed = self._wait(self.submit(confirm_breakdown, breakdown))
        self._ledger.add(confirmed)
        known = self.knowledge
        if confirmed.action:
            self._ledger.exclude(confirmed.action)
            self.knowledge = replace(known, excluded=known.excluded | {confirmed.action})
        else:
            self.knowledge = replace(
                known, flaky_deaths=known.flaky_deaths | {breakdown.death.kind}
            )
        if self.knowledge == known:
            raise TargetError(
                f"cannot find a way round a {breakdown.death.kind}: {breakdown.death}"
            )
