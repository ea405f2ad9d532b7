"""Make chances of the clues. benchmarks/fit_places.py fits the weights."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from gtefuzz.fuzzer.places.clues import Suspect

NO_SUSPECT = "none of them"  # a weight for the case that the bug is on another line
_MOST = 3  # a reader looks at no more
_LEAST_EACH, _LEAST_IN_ALL = 0.02, 0.2  # below these a place is a guess


@cache
def weights_for(has_values: bool) -> dict[str, float]:
    tables = tomllib.loads(files(__package__).joinpath("weights.toml").read_text())
    return dict(tables["values" if has_values else "lines"])


def likeliest(
    suspects: Sequence[Suspect], weights: Mapping[str, float]
) -> list[tuple[Suspect, float]]:
    scores = [
        sum(weights.get(k, 0) * v for k, v in sorted(each.clues.items())) for each in suspects
    ]
    chances = softmax(np.array([*scores, weights.get(NO_SUSPECT, 0)]))[:-1].round(2).tolist()
    ranked = sorted(zip(suspects, chances, strict=True), key=lambda e: (-e[1], e[0].line))
    best = [each for each in ranked[:_MOST] if each[1] >= _LEAST_EACH]
    return best if sum(chance for _, chance in best) >= _LEAST_IN_ALL else []


def softmax(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    odds = np.exp(scores - scores.max())
    return np.asarray(odds / odds.sum())
