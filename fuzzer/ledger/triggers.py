"""Which cases kill a target, so that a run skips those and no others.

A trigger is some steps and some conditions. A condition bounds a quantity that the model knows
without the target: an option, a register before or after the step, or a value at a stage. The
names of the quantities are part of the baseline's format.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from gtefuzz.corpora import fingerprints
from gtefuzz.corpora.fixed_set import fixed_cases
from gtefuzz.corpora.records import Claim, Condition
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, REGISTER_MASK, WRITE, step_name
from gtefuzz.models.commands import DEFINED, OPTIONS, option, reserved_bits
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Lanes, Mask
from gtefuzz.models.observation import observe

# Besides the commands, the steps of a trigger: a state is written, and read back at the end.
WRITING, READING = NOTHING, READ | 64
EARLIER_COMMANDS = "the number of commands before it"
WRITTEN = "the register written"
_STAGE, _AFTER = "the value at ", " afterwards"
CHOICES = (*OPTIONS, WRITTEN)  # where the next value is no nearer than any other

# A row for each time that a step has the quantity, and a column a case.
Quantities = dict[str, NDArray[np.int64]]


def holds(conditions: Iterable[Condition], known: Quantities) -> Mask:
    held = np.ones(known[EARLIER_COMMANDS].shape[1], bool)
    for each in conditions:
        values = known.get(each.quantity, known[EARLIER_COMMANDS][:0])
        held &= ((values >= each.lowest) & (values <= each.highest)).any(axis=0)
    return held


def covers(claim: Claim, batch: Batch) -> Mask:
    """Where no trigger fits, that is all but the cases of the fixed set that survive."""
    covered = np.zeros(len(batch), bool)
    wanted = {each.quantity for each in claim.trigger or ()}
    for kind, cases, steps, earlier in moments(batch, claim.actions):
        known = quantities(steps, kind, wanted) | {EARLIER_COMMANDS: earlier[np.newaxis]}
        covered[cases] |= holds(claim.trigger or (), known)
    if claim.fingerprint and covered.any():
        covered &= ~np.isin(_keys(batch), _keys(marked(claim.fingerprint)))
    return covered


@lru_cache(maxsize=16)
def marked(fingerprint: str, mark: int = fingerprints.RIGHT) -> Batch:
    """The cases of the fixed set that survived, or those with another mark."""
    rows = fingerprints.parse(fingerprint).items()
    parts = (fixed_cases(action)[np.flatnonzero(marks[0] == mark)] for action, marks in rows)
    return Batch.join([Batch.none(), *parts])


def _keys(batch: Batch) -> Lanes:
    """The same for the same case, in a batch of any depth."""
    steps = np.stack([batch.ops, batch.values], axis=1).reshape(-1, len(batch))
    rows = np.vstack([batch.state, steps])
    return np.cumprod(np.full(len(rows), 0x9E3779B97F4A7C15, np.uint64)) @ rows


def moments(batch: Batch, kinds: Iterable[int]) -> Iterator[tuple[int, Lanes, Batch, Lanes]]:
    """Each time that some cases take such a step: those cases, the step alone, and the number of
    commands before it."""
    actions = np.pad(batch.actions(), ((1, 1), (0, 0)))
    is_command = actions & KIND_MASK == COMMAND
    found = np.where(is_command, actions, np.where(actions & KIND_MASK == READ, READING, -1))
    found[actions & KIND_MASK == WRITE], found[0], found[-1] = WRITING, WRITING, READING
    for kind in sorted(kinds):
        for row in np.flatnonzero((found == kind).any(axis=1)).tolist():
            cases = np.flatnonzero(found[row] == kind)
            some = batch[cases].padded(batch.depth + 1)
            is_loaded = row > 1 or kind == READING
            state = run_batch(some.prefix(max(0, row - 1))).registers if is_loaded else some.state
            step = slice(row - 1, row) if row else slice(-1, None)
            steps = Batch(state, some.ops[step], some.values[step])
            yield kind, cases, steps, is_command[:row, cases].sum(axis=0)


def quantities(steps: Batch, kind: int, wanted: set[str] | None = None) -> Quantities:
    """Of one-step cases, all of one kind. Those that say the most about a bug come first."""
    found: dict[str, list[Lanes]] = defaultdict(list)
    ops, values = steps.ops[0].astype(np.int64), steps.values[0].astype(np.int64)
    before, number = steps.state.astype(np.int64), kind & REGISTER_MASK
    if kind == WRITING:
        cases = np.flatnonzero(ops)
        before[list(reg.SIDE_EFFECTS)] = 0
        before[ops[cases] & REGISTER_MASK, cases] = values[cases]
        found[WRITTEN].append(np.where(ops == NOTHING, -1, ops & REGISTER_MASK))
    elif kind != READING:
        found |= {name: [option(values, name)] for name in OPTIONS}
        found["the reserved bits"].append(values & reserved_bits(number))
    found["the way that the CPU takes it"].append(ops >> 12)
    found[EARLIER_COMMANDS].append(np.zeros_like(values))
    is_run = kind & KIND_MASK == COMMAND and number in DEFINED
    # Each costs a run of the model, so only what is wanted is computed.
    staged = {each for each in wanted or () if each.startswith(_STAGE)}
    is_observed = is_run and (wanted is None or staged)
    for reading in observe(number, steps.state, steps.values[0]) if is_observed else ():
        rowless = re.sub(r"^(row \d|[RGB]\b)", "any", re.sub(r"(MAC|IR)[123]", r"\1", reading.name))
        for name in {f"{reading.stage} {reading.name}".strip(): 0, reading.name: 0, rowless: 0}:
            found[_STAGE + name].append(reading.value + np.zeros_like(values))
    states = {"": before} if wanted is None or wanted - staged - found.keys() else {}
    if is_run and (wanted is None or any(each.endswith(_AFTER) for each in wanted)):
        states[_AFTER] = run_batch(steps).registers.astype(np.int64)
    for register, (when, state) in product(range(64), states.items()):
        for field in reg.FIELDS[register]:
            family = re.sub(r"^(MAC|IR)[123]", r"any of \g<1>1-3", field.name)
            for name in {field.name: 0, family: 0}:
                found[name + when].append(field.extract(state[register]))
        if reg.FIELDS[register][0].bits < 32:
            found[f"the whole of {reg.NAMES[register]}{when}"].append(state[register])
    return {name: np.array(rows) for name, rows in found.items() if not wanted or name in wanted}


def describe(claim: Claim) -> str:
    words = {WRITING: "a write", READING: "a read"}
    names = sorted(words.get(each) or step_name(each).replace("-", " ") for each in claim.actions)
    steps = ", ".join(names)
    if len(names) > 3 and not any(each & REGISTER_MASK in DEFINED for each in claim.actions):
        steps = f"{len(names)} undefined commands"
    if claim.fingerprint:
        steps += f", but for {len(marked(claim.fingerprint)):,} cases that are known to survive"
    return f"{steps} where {in_words(claim.trigger)}" if claim.trigger else steps


def in_words(conditions: Iterable[Condition]) -> str:
    def words(each: Condition) -> str:
        if each.low is not None and each.low == each.high:
            return f"is {reg.NAMES[each.low] if each.quantity == WRITTEN else each.low}"
        if each.low is None or each.high is None:
            return f"is at most {each.high}" if each.low is None else f"is at least {each.low}"
        return f"is from {each.low} to {each.high}"

    return " and ".join(f"{each.quantity} {words(each)}" for each in conditions)
