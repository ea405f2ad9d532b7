"""What a run has learnt about its target. Every shard is run with it."""

from dataclasses import dataclass

import numpy as np

from gtefuzz.fuzzer.triage.grouping import Group
from gtefuzz.fuzzer.triage.symptoms import Symptom
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import KIND_MASK, REGISTER_MASK, WRITE
from gtefuzz.models.lanes import anywhere


@dataclass(frozen=True)
class Knowledge:
    excluded: frozenset[int] = frozenset()  # actions not asked for, or that kill the target
    quirks: frozenset[str] = frozenset()  # the target is compared with a model that has these
    groups: tuple[Group, ...] = ()
    familiar: frozenset[str] = frozenset()  # the ids of earlier runs' findings
    flaky: frozenset[Symptom] = frozenset()
    flaky_deaths: frozenset[str] = frozenset()

    def group_of(self, symptom: Symptom) -> Group | None:
        return next((group for group in self.groups if symptom in group.absorbs), None)

    def permitted(self, batch: Batch) -> Batch:
        """The cases with no excluded step, and with nothing to load into an excluded register."""
        if not self.excluded:
            return batch
        barred = anywhere(np.isin(batch.actions(), list(self.excluded)))
        writes = [each & REGISTER_MASK for each in self.excluded if each & KIND_MASK == WRITE]
        if writes or barred.any():
            batch = batch[np.flatnonzero(~barred)]
            batch.state[writes] = 0
        return batch
