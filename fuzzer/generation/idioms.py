"""The sequences that real programs run, from the open SDKs and from traces."""

import tomllib
from collections import Counter
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from gtefuzz.models.cases import COMMAND, READ, WRITE, Case, Step
from gtefuzz.models.registers import NAMES

Shape = tuple[Step, ...]  # of which only the commands have values

_COMMANDS, _LONGEST = 3, 32  # in an idiom, and its steps
_MOST_LEARNT = 32  # a program has few inner loops, and each idiom joins the required cases


@cache
def known_idioms() -> list[Shape]:
    listed = tomllib.loads(files(__package__).joinpath("idioms.toml").read_text())

    def steps(macro: int | str) -> list[Step]:
        if isinstance(macro, int):
            return [Step(COMMAND, macro)]
        verb, *names = macro.split()
        return [Step((WRITE if verb == "write" else READ) | NAMES.index(e), 0) for e in names]

    return [
        tuple(step for name in idiom.split() for step in steps(listed["macros"][name]))
        for idiom in listed["idioms"]
    ]


def idioms_in(trace: Iterable[Case]) -> list[Shape]:
    """Its commonest runs of three commands, with the transfers between and after them."""
    runs = Counter[Shape]()
    for piece in trace:
        steps = [Step(e.op ^ e.via, e.value * (e.kind == COMMAND)) for e in piece.steps]
        starts = [at for at, step in enumerate(steps) if step.kind == COMMAND]
        spans = zip(starts, starts[_COMMANDS:], strict=False)
        runs.update(tuple(steps[start:end][:_LONGEST]) for start, end in spans)
    return [shape for shape, _ in runs.most_common(_MOST_LEARNT)]
