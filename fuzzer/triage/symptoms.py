"""Group the wrong cells that no cause explains, by the stage of the datapath that they point to.

A bug in a shared stage shows in every command that uses the stage. So the widest stage whose
commands nearly all have the same output wrong takes the blame. Values go before flags, so that an
obscure flag never stands for a command whose result is wrong.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from gtefuzz.corpora.records import Claim
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.fuzzer.ledger.spread import TRAP, spoilt_by
from gtefuzz.fuzzer.ledger.ways import CPU_SYMPTOMS, RESERVED, with_reserved_bits
from gtefuzz.models import registers as reg
from gtefuzz.models.answers import Answers
from gtefuzz.models.cases import (
    COMMAND,
    KIND_MASK,
    NOTHING,
    READ,
    REGISTER_MASK,
    WRITE,
    action_name,
    command_names,
    step_name,
)
from gtefuzz.models.lanes import Mask, anywhere
from gtefuzz.models.outputs import FAMILIES, FLAG_CELLS, STAGES, names_of

_NEARLY_ALL = 0.8  # of a stage's commands; a rare bug may not show in each
_MOSTLY = 0.5  # a bug may well spoil alone an output that it mostly spoils along with its own
_FEWEST = 8  # cases, to tell that from chance


class Symptom(NamedTuple):
    id: str
    title: str
    claim: Claim
    core: tuple[str, ...]  # the outputs that it is named after
    cases: Mask  # that show it


def first_symptom(
    seen: Comparison, left: Answers, tested: Collection[int], known: Collection[Claim]
) -> Symptom:
    """Of the cells that are `left`. `tested` are the commands that had their chance to show it."""
    actions, lengths = seen.cases.last_actions(), seen.cases.lengths()
    is_command, wrong = actions & KIND_MASK == COMMAND, anywhere(left.registers)
    is_plain = (
        ~is_command & (lengths <= 1) & np.isin(actions, [NOTHING, *(WRITE | e for e in reg.STORED)])
    )
    if (cases := wrong & (actions == NOTHING)).any() or (cases := wrong & is_plain).any():
        return _of_registers(left, cases)
    for is_single in (lengths <= 1, lengths > 1):
        if (cases := wrong & is_single & ~is_command).any():
            return _of_write(int(actions[cases][0]), left, cases & (actions == actions[cases][0]))
        if (cases := wrong & is_single).any():
            return _of_stage(actions, left, cases, tested, known)
    return _of_step(seen, left)


def of_way(way: str, seen: Comparison, cases: Mask, tested: Collection[int]) -> Symptom:
    if way != RESERVED:
        return Symptom(f"cpu-{way}", CPU_SYMPTOMS[way].title, Claim(way=way), (), cases)
    # In a sequence, a later command may only pass on what an earlier one spoilt.
    actions = with_reserved_bits(seen.cases)
    suspects = np.count_nonzero(actions, axis=0)
    cases = cases & (suspects == suspects[cases].min())
    affected = {*actions[:, cases].ravel().tolist()} - {NOTHING}
    stage = _widest(affected, tested)
    title = f"Reserved bits of the word change the result {_place(stage)}"
    return Symptom(
        f"{stage}-{way}",
        title,
        Claim(steps=_steps(stage, {*tested, *affected}), way=way),
        (),
        cases,
    )


def _of_registers(left: Answers, cases: Mask) -> Symptom:
    name, family = next(
        e for e in FAMILIES.items() if e[1].spoilt_in(left.registers[:, cases]).any()
    )
    name, names = ("flag", FLAG_CELLS) if family.is_flags else (name, family.names)
    claim = Claim(steps=(step_name(NOTHING),), outputs=names)
    title = f"Wrong read-back of {FAMILIES[name].title}"
    return Symptom(
        f"register-{name}", title, claim, names, cases & family.spoilt_in(left.registers)
    )


def _of_write(action: int, left: Answers, cases: Mask) -> Symptom:
    names, register = names_of(left.registers[:, cases]), reg.NAMES[action & REGISTER_MASK]
    claim = Claim(steps=(step_name(action),), outputs=names)
    title = f"Wrong registers after a write to {register}"
    return Symptom(f"write-{register.lower()}", title, claim, names, cases)


def _of_stage(
    actions: np.ndarray,
    left: Answers,
    cases: Mask,
    tested: Collection[int],
    known: Collection[Claim],
) -> Symptom:
    name, family = next(
        e for e in FAMILIES.items() if (e[1].spoilt_in(left.registers) & cases).any()
    )
    cases = cases & family.spoilt_in(left.registers)
    # Where a known bug already spoils that output, this one had no chance to show.
    spoilt = ((e, spoilt_by(e, claim.outputs)) for claim in known for e in claim.actions)
    hidden = {action for action, bits in spoilt if family.spoilt_in(bits[:, np.newaxis]).any()}
    stage = _widest({*actions[cases].tolist()}, {*tested}.difference(hidden))
    cases &= np.isin(actions, list(STAGES[stage]))
    wrong, outputs = left.registers[:, cases], family.names
    for other in FAMILIES.values() if cases.sum() >= _FEWEST else ():
        if other is not family and other.spoilt_in(wrong).mean() > _MOSTLY:
            outputs += tuple(each for each in names_of(wrong) if each in other.names)
    claim = Claim(steps=_steps(stage, {*tested, *actions[cases].tolist()}), outputs=outputs)
    title = f"Wrong {family.title} {_place(stage)}"
    if name == "sxy" and "MAC0" in outputs:  # the quotient alone feeds both
        return Symptom("divider-quotient", "Wrong quotient from the divider", claim, outputs, cases)
    return Symptom(f"{stage}-{name}", title, claim, family.names, cases)


def _of_step(seen: Comparison, left: Answers) -> Symptom:
    """All registers end up right, so a step's own answer is wrong: a read, or a trap."""
    case, row = np.argwhere(left.steps.T)[0]
    action, ops = int(seen.cases.actions()[row, case]), seen.cases.actions()
    cases = anywhere((left.steps != 0) & (ops == action))
    if action & KIND_MASK == READ:
        outputs = names_of(np.eye(64, dtype=np.uint32)[action & REGISTER_MASK] * 0xFFFFFFFF)
        title = "A read between steps differs from a read of all registers there"
        return Symptom(
            "cpu-read", title, Claim(steps=(step_name(NOTHING),), outputs=outputs), (), cases
        )
    claim = Claim(steps=(step_name(action),), outputs=(TRAP,))
    name = f"{step_name(action).lower()}-{TRAP}"
    return Symptom(name, f"The CPU traps on {action_name(action)}", claim, (), cases)


def _widest(affected: set[int], tested: Collection[int]) -> str:
    def rank(stage: str) -> tuple[int, int]:
        hits, chances = len(STAGES[stage] & affected), len(STAGES[stage] & {*tested, *affected})
        return hits * (hits >= _NEARLY_ALL * chances), -len(STAGES[stage])

    return max(STAGES, key=rank)


def _steps(stage: str, tested: Collection[int]) -> tuple[str, ...]:
    return tuple(map(step_name, sorted(STAGES[stage].intersection(tested))))


def _place(stage: str) -> str:
    if len(STAGES[stage]) <= 2:
        return "in " + " and ".join(command_names(STAGES[stage]))
    return f"across the {stage.replace('-', ' ')} stage's commands"
