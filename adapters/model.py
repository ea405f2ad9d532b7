"""The reference model, plain or with quirks, as a target."""

import numpy as np

from gtefuzz.adapters.sequential import Sequential
from gtefuzz.adapters.target import Target
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.causes import NO_CAUSES, Causes, model_with
from gtefuzz.models.execution import run_batch


class ModelTarget(Target):
    def __init__(self, causes: Causes = NO_CAUSES) -> None:
        self._causes, self._gte = causes, Sequential(causes)

    def start(self) -> None:
        from importlib.metadata import version  # slow to load, and of no use to other targets

        self.version = f"gtefuzz {version('gtefuzz')}"

    def run(self, batch: Batch) -> Answers:
        if len(batch) != 1:
            return run_batch(batch, model_with(self._causes))
        if not batch.continues:
            self._gte = Sequential(self._causes, batch.state[:, 0])
        answers = self._gte.run(batch.ops[:, 0], batch.values[:, 0])
        registers = np.array(self._gte.machine.registers(), np.uint32)
        return Answers(np.concatenate([answers, registers])[:, np.newaxis])

    def stop(self) -> None:
        self._gte = Sequential(self._causes)


def model_target(name: str) -> ModelTarget:
    """`demo`, or `model:` and its causes. Raises ValueError."""
    # The catalogues are slow to load, and of no use to other targets.
    from gtefuzz.models.causes.model import checked_model
    from gtefuzz.models.causes.quirks import DEMO

    named = frozenset(name.partition(":")[2].split("+")) - {"reference"}
    checked_model(causes := DEMO if name == "demo" else named)
    return ModelTarget(causes)
