"""Tests whose answers no console has yet given."""

from collections.abc import Iterator

import numpy as np

from gtefuzz.fuzzer.generation.states import Style, draw
from gtefuzz.models import registers as reg
from gtefuzz.models.commands import DEFINED, LM, SF, Command

_UNTRIED_BITS = (6, 7, 8, 9, 11, 12)  # of a command word: the console log never sets them


def open_questions() -> Iterator[tuple[list[int], int]]:
    """64 values to write, and a word. Undefined commands come last, in case one hangs."""
    rng = np.random.default_rng(0)
    words = [each | SF | 1 << bit for each in Command for bit in _UNTRIED_BITS]
    words += [
        number | mode
        for number in range(64)
        if number not in DEFINED
        for mode in (0, LM, SF, SF | LM)
    ]
    for index, word in enumerate(words):
        state = draw(Style.UNIFORM if index % 4 == 0 else Style.GAME, range(64), 8, rng)[:, -1]
        state[reg.FLAG] = reg.FLAG_WRITABLE  # so that clearing it shows
        yield state.tolist(), word
