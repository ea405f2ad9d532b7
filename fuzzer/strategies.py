"""Hypothesis strategies for testing a GTE from your own pytest suite. See docs/python.md."""

from collections.abc import Callable, Iterable
from functools import cache

from hypothesis import strategies as st

from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.records import Difference
from gtefuzz.fuzzer.generation.states import boundary_values, game_range, sparse_values
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import WRITE, Case, command, write
from gtefuzz.models.commands import NUMBER_MASK, WORD_MASK, Command, parse_command
from gtefuzz.models.execution import Machine
from gtefuzz.reports.differences import one_line

__all__ = ["cases", "check_case", "states", "words"]


@cache
def _values(register: int) -> st.SearchStrategy[int]:
    fields = reg.FIELDS[register]
    parts = [
        st.sampled_from([0, *sparse_values(field.bits), *boundary_values(field.bits)])
        | st.integers(*game_range(field))
        for field in fields
    ]
    by_field = st.tuples(*parts).map(lambda each: sum(map(reg.Field.insert, fields, [0] * 4, each)))
    return by_field | st.integers(0, 0xFFFFFFFF)


@cache
def states() -> st.SearchStrategy[dict[int, int]]:
    """Values by register number, for registers that hold state. The others are zero."""
    return st.fixed_dictionaries(
        {}, optional={register: _values(register) for register in reg.STORED}
    )


def words(commands: Iterable[str] | None = None) -> st.SearchStrategy[int]:
    """25-bit words of the named commands, or of all 22, with every other bit varied."""
    numbers = list(Command) if commands is None else [parse_command(name) for name in commands]
    options = st.integers(0, WORD_MASK >> NUMBER_MASK.bit_length())
    return st.builds(
        lambda number, bits: int(number) | bits << 6, st.sampled_from(numbers), options
    )


@st.composite
def cases(draw: st.DrawFn, commands: Iterable[str] | None = None) -> Case:
    """A state, and then one to eight writes and commands."""
    loads = [write(register, value) for register, value in sorted(draw(states()).items())]
    writes = st.integers(0, 63).flatmap(lambda r: _values(r).map(lambda value: write(r, value)))
    steps = draw(st.lists(words(commands).map(command) | writes, min_size=1, max_size=8))
    return Case((*loads, *steps))


def check_case(
    case: Case,
    put: Callable[[int, int], object],
    get: Callable[[int], int],
    command: Callable[[int], object],
) -> None:
    """Run a case on your GTE, and raise AssertionError if a register differs from the reference."""
    machine = Machine()
    for step in (*(write(register, 0) for register in reg.STORED), *case.without_reads().steps):
        machine.step(*step)
        if step.kind == WRITE:
            put(step.register, step.value)
        else:
            command(step.value)
    pairs = zip(
        reg.NAMES, machine.registers(), (get(r) & 0xFFFFFFFF for r in range(64)), strict=True
    )
    if wrong := [one_line(Difference(*each)) for each in pairs if each[1] != each[2]]:
        raise AssertionError("\n".join([*wrong, format_cases([case])]))
