"""The cases that ship, which between them cover every edge known to be reachable.

They are kept as arrays because every run starts with them, and text would take a second to read.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from gtefuzz.corpora.files import replacing
from gtefuzz.models.batch import Batch
from gtefuzz.models.lanes import Mask

PATH = Path(__file__).with_name("edges.npz")


@dataclass(frozen=True)
class EdgeCorpus:
    cases: Batch
    reachable: Mask  # over `all_edges()`

    def save(self, path: Path) -> None:
        with replacing(path) as scratch, scratch.open("wb") as file:
            state, ops, values = self.cases.state, self.cases.ops, self.cases.values
            np.savez_compressed(file, state=state, ops=ops, values=values, reachable=self.reachable)


@cache
def load(path: Path = PATH) -> EdgeCorpus:
    with np.load(path) as arrays:
        return EdgeCorpus(
            Batch(arrays["state"], arrays["ops"], arrays["values"]), arrays["reachable"]
        )
