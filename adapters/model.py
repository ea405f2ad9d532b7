"""The reference model, plain or with quirks, as a target."""

import numpy as np

from gtefuzz.adapters.target import Target
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.execution import Machine, Model, run_batch


class ModelTarget(Target):
    def __init__(self, model: Model) -> None:
        self._model = model
        self._machine = Machine(model)

    def start(self) -> None:
        from importlib.metadata import version  # slow to load, and of no use to other targets

        self.version = f"gtefuzz {version('gtefuzz')}"

    def run(self, batch: Batch) -> Answers:
        if len(batch) != 1:
            return run_batch(batch, self._model)
        if not batch.continues:
            self._machine = Machine(self._model, batch.state[:, 0].tolist())
        answers = list(
            map(self._machine.step, batch.ops[:, 0].tolist(), batch.values[:, 0].tolist())
        )
        return Answers(np.array([answers + self._machine.registers()], np.uint32).T)

    def stop(self) -> None:
        self._machine = Machine(self._model)


def model_target(name: str) -> ModelTarget:
    """`demo`, or `model:` and its causes. Raises ValueError."""
    # The catalogues are slow to load, and of no use to other targets.
    from gtefuzz.models.causes.model import checked_model
    from gtefuzz.models.causes.quirks import DEMO

    named = frozenset(name.partition(":")[2].split("+")) - {"reference"}
    return ModelTarget(checked_model(DEMO if name == "demo" else named))
