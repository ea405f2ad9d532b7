"""A bug that no step shows alone: find the steps that it needs, and what may stand in for each."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np
from numpy.random import Generator

from gtefuzz.corpora.records import Claim, Finding
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.fuzzer.generation.sequences import of_actions, with_values
from gtefuzz.fuzzer.triage.basis import basis_of_symptom
from gtefuzz.fuzzer.triage.confirm import Shown, blaming_symptom, confirm
from gtefuzz.fuzzer.triage.session import Session
from gtefuzz.fuzzer.triage.symptoms import Symptom
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import (
    COMMAND,
    KIND_MASK,
    READ,
    REGISTER_MASK,
    WRITE,
    Case,
    Step,
    action_name,
    command_names,
    step_name,
)
from gtefuzz.models.commands import DEFINED, NUMBER_MASK
from gtefuzz.models.execution import Machine
from gtefuzz.models.lanes import Words, anywhere
from gtefuzz.models.outputs import FAMILIES

Pattern = list[set[int]]  # for each step in turn, the actions that will do

_TRIALS = 12  # of each action in each place
_REPEATS = 8  # a flake of every other time passes, all but once in 256
_NEARLY_ANY = 120  # of the 128 reads and writes
_FEW = 3  # that are named one by one
_FIX = "Look for a result that is kept or put off, and for what should bring it up to date."
_KINDS = {COMMAND: "command", WRITE: "write", READ: "read"}


def smallest(session: Session, showing: Comparison) -> Shown | None:
    """Of whatever these cases show that nothing vouches for."""
    anything = Symptom("", "", Claim(), (), np.ones(len(showing), bool))
    return confirm(
        session.oracle, blaming_symptom(session.oracle, session.ledger, anything), showing
    )


def as_one_case(cases: Sequence[Case]) -> Batch:
    """With the loads and the reads that come between cases spelt out."""
    between = [Step(READ | each, 0) for each in range(64)] + [
        Step(WRITE | e, 0) for e in reg.STORED
    ]
    steps = [step for case in cases for step in (*between, *case.steps)]
    return Batch.of([Case(tuple(steps[len(between) :]))])


def report(session: Session, shown: Shown, seen: Batch) -> bool:
    """Whether it needs a history, and so was entered. `seen` are cases that showed it."""
    shown = _as_one_read(session, shown) or shown
    trial = _Trial(session, shown)
    is_one_step = trial.case.depth <= 1 and not (trial.case.ops & KIND_MASK == READ).any()
    if is_one_step or not trial.is_sure():
        return False
    pattern, wrong = trial.stand_ins(seen)
    outputs = {
        e for family in FAMILIES.values() if family.spoilt_in(wrong).any() for e in family.names
    }
    # Where a load of all registers does not end the history, any earlier case may supply it.
    needed, pattern = _telling(pattern[trial.steps_that_linger() :]), _telling(pattern)
    history = tuple("|".join(map(step_name, sorted(each))) for each in needed)
    claim = Claim(history=history, outputs=tuple(sorted(outputs)))
    if len(needed) == 1 and all(each & KIND_MASK != READ for each in needed[0]):
        claim = Claim(steps=tuple(history[0].split("|")), outputs=claim.outputs)
    before = pattern if trial.ends_in_a_sound_read or len(pattern) == 1 else pattern[:-1]
    name = "-".join(["after", *(_word(each) for each in before[-_FEW:])]).lower()
    summary = _summary(shown, pattern, before)
    if mending := trial.mending_reads():
        name = f"stale-{_word(pattern[0])}".lower()
        summary = f"{_wrong_registers(shown)}, unless {_spoken(mending)} comes first."
    same = [each for each in session.ledger.live if each.id == name and not each.cause]
    confirmed = shown.confirmed(
        summary,
        id=name,
        fix=_FIX,
        claim=_widened(claim, same[0]) if same else claim,
        commands=command_names(pattern[-1]),
        registers=tuple(reg.NAMES[each] for each in np.flatnonzero(anywhere(wrong.T))),
        basis=basis_of_symptom(session.oracle, session.ledger.causes, claim),
    )
    session.enter(confirmed, [e for e in same if len(e.claim.history) == len(claim.history)])
    return True


def _as_one_read(session: Session, shown: Shown) -> Shown | None:
    """A last read may need none of the steps before it, but only other values."""
    last, rng = shown.seen.cases.case(0).steps[-1], np.random.default_rng(0)
    if last.kind != READ or not shown.blamed[int(shown.seen.cases.lengths()[0]) - 1, 0]:
        return None
    ledger = session.ledger
    reads = of_actions(np.full((1, _TRIALS), READ | last.register, np.uint32), rng)
    seen = session.oracle.compare(reads, ledger.causes)
    left = ledger.beyond_entries(seen)[0]
    if not (cases := anywhere(left.steps) & ~anywhere(left.registers)).any():
        return None
    return smallest(session, seen[cases])


def _telling(pattern: Pattern) -> Pattern:
    """Without steps between for which nearly any will do: they only bring the case its values."""
    ends = (0, len(pattern) - 1)
    return [each for at, each in enumerate(pattern) if at in ends or len(each) < _NEARLY_ANY]


def _widened(claim: Claim, earlier: Finding) -> Claim:
    if len(earlier.claim.history) != len(claim.history):
        return claim
    pairs = zip(earlier.claim.history, claim.history, strict=True)
    return Claim(
        history=tuple("|".join(sorted({*a.split("|"), *b.split("|")})) for a, b in pairs),
        steps=tuple(sorted({*earlier.claim.steps, *claim.steps})),
        outputs=tuple(sorted({*earlier.claim.outputs, *claim.outputs})),
    )


class _Trial:
    """Experiments on a minimal case, whose first writes are a state as far as they can be."""

    def __init__(self, session: Session, shown: Shown) -> None:
        self._session = session
        steps = shown.seen.cases.case(0).steps
        loads = len(list(takewhile(lambda e: e.kind == WRITE and e.register in reg.STORED, steps)))
        forms = Batch.join([_loaded(steps, count) for count in range(loads, -1, -1)])
        best = int(anywhere(self._wrong(forms)).argmax())
        self.case = forms[best : best + 1].trimmed()
        self.outputs = self._wrong(self.case)[:, 0] != 0
        # Such a read is part of the history. One that is itself wrong is only where it shows.
        self.ends_in_a_sound_read = (
            steps[-1].kind == READ and not shown.blamed[int(shown.seen.cases.lengths()[0]) - 1, 0]
        )

    def _wrong(self, cases: Batch) -> Words:
        """A row a register, with the wrong bits of every read of it."""
        oracle, ledger = self._session.oracle, self._session.ledger
        seen = oracle.compare(cases, ledger.causes)
        left, wrong = ledger.beyond_entries(seen)[0], np.zeros((64, len(cases)), np.uint32)
        wrong[:, seen.positions] = left.registers
        steps, some = np.nonzero(left.steps)
        registers = seen.cases.ops[steps, some] & REGISTER_MASK
        np.bitwise_or.at(wrong, (registers, seen.positions[some]), left.steps[steps, some])
        return wrong

    def is_sure(self) -> bool:
        """Whatever came before it, and however much. A count or a random number would not be."""
        spacers = (self.case.prefix(min(turn % 3, self.case.depth)) for turn in range(_REPEATS))
        cases = Batch.join([each for spacer in spacers for each in (_unlike(spacer), self.case)])
        return bool(anywhere(self._wrong(cases))[1::2].all())

    def stand_ins(self, seen: Batch) -> tuple[Pattern, Words]:
        """And what goes wrong with them."""
        rng, depth = np.random.default_rng(0), self.case.depth
        commands = (COMMAND | each for each in self._session.ledger.commands)
        actions = np.array(
            [*commands, *range(WRITE, WRITE + 64), *range(READ, READ + 64)], np.uint32
        )
        pattern, spoilt = [], [self._wrong(self.case)]
        for place, own in enumerate(self.case.actions()[:, 0].tolist()):
            cases = self._with(place, actions.repeat(_TRIALS), seen, rng)
            wrong = self._wrong(self._apart(cases))[:, 1::2]
            shows = anywhere(wrong if place == depth - 1 else wrong[self.outputs])
            if place in (0, depth - 1) and depth > 1:  # it might go wrong for a reason of its own
                shows &= ~anywhere(self._wrong(self._apart(_without_first(cases)))[:, 1::2])
            pattern.append({own, *actions.repeat(_TRIALS)[shows].tolist()})
            spoilt.append(wrong[:, shows])
        for places, cases in self._with_other_registers(rng):
            wrong = self._wrong(self._apart(cases))[:, 1::2]
            shows = anywhere(wrong) & ~anywhere(
                self._wrong(self._apart(_without_first(cases)))[:, 1::2]
            )
            spoilt.append(wrong[:, shows])
            for place in places:
                pattern[place] |= set(cases.ops[place, shows].tolist())
        return pattern, np.hstack(spoilt)

    def mending_reads(self) -> set[int]:
        """Those that put it right when they come first, if it is one read that is wrong."""
        is_one_read = self.case.depth == 1 and self.case.ops[0, 0] & KIND_MASK == READ
        if not is_one_read or self.ends_in_a_sound_read:
            return set()
        reads = np.arange(READ, READ + 64, dtype=np.uint32).repeat(_TRIALS)
        cases = self.case[np.zeros(len(reads), int)]
        both = Batch(cases.state, np.vstack([reads, cases.ops]), cases.values.repeat(2, axis=0))
        pairs = self._apart(both)
        pairs.state[:, ::2] = _unlike(both).state
        return {*reads.tolist()} - {*reads[anywhere(self._wrong(pairs)[:, 1::2])].tolist()}

    def _with_other_registers(self, rng: Generator) -> Iterator[tuple[list[int], Batch]]:
        """Where steps share a register, any other may do, as long as they share that."""
        ops, others = self.case.ops[:, 0], np.arange(64, dtype=np.uint32).repeat(_TRIALS)
        registers = np.where(ops == COMMAND, -1, ops.astype(int) & REGISTER_MASK)
        for register in set(registers.tolist()) - {-1}:
            if len(places := np.flatnonzero(registers == register)) > 1:
                cases = self.case[np.zeros(len(others), int)]
                cases.ops[places] = ops[places, np.newaxis] & KIND_MASK | others
                yield (
                    places.tolist(),
                    with_values(cases.ops, cases.values * (cases.ops == COMMAND), rng),
                )

    def _with(self, place: int, actions: Words, seen: Batch, rng: Generator) -> Batch:
        """With each of these in that place: on its own state, on others that failed, and on any."""
        other, cases = of_actions(actions[np.newaxis], rng), self.case[np.zeros(len(actions), int)]
        cases.state[:, 1::3] = seen.state[:, rng.integers(len(seen), size=len(actions))][:, 1::3]
        cases.state[:, 2::3] = other.state[:, 2::3]
        is_alike = (other.ops[0] == COMMAND) & (cases.ops[place] == COMMAND)
        words = cases.values[place] & ~np.uint32(NUMBER_MASK) | actions & NUMBER_MASK
        keeps_options = is_alike & (np.arange(len(actions)) % 2 == 0)
        cases.ops[place], cases.values[place] = (
            other.ops[0],
            np.where(keeps_options, words, other.values[0]),
        )
        return cases

    def _apart(self, cases: Batch) -> Batch:
        """Each after a case of one other command, lest its neighbour give it a history."""
        pairs = cases[np.arange(len(cases)).repeat(2)]
        pairs.ops[:, ::2], pairs.values[:, ::2] = 0, 0
        pairs.ops[0, ::2], pairs.values[0, ::2] = COMMAND, self._bystander()
        return pairs

    def _bystander(self) -> int:
        own = self.case.actions()[:, 0].tolist()
        commands = self._session.ledger.commands or sorted(DEFINED)
        return int(min(commands[::-1], key=lambda each: COMMAND | each in own))

    def steps_that_linger(self) -> int:
        """The most of its first steps that may as well be in the case before."""
        whole = self.case.case(0).steps
        loads, machine, halves = len(whole) - self.case.depth, Machine(), []
        for done, step in enumerate(whole[:-1], 1 - loads):
            machine.step(*step)
            if done > 0:
                state = np.array(machine.registers(), np.uint32)[:, np.newaxis]
                rest = Batch(state, self.case.ops[done:], self.case.values[done:])
                halves += [self.case.prefix(done), rest]
        lingers = anywhere(self._wrong(Batch.join(halves)))[1::2] if halves else np.zeros(0)
        return int(np.flatnonzero(lingers).max(initial=-1)) + 1


def _loaded(steps: Sequence[Step], count: int) -> Batch:
    state = Batch.packed([Case(tuple(steps[:count]))]).state
    rest = Batch.of([Case(tuple(steps[count:]))])
    return Batch(state, rest.ops, rest.values)


def _unlike(cases: Batch) -> Batch:
    """On other states, since a value that is left over from the same one would be right."""
    noise = np.random.default_rng(0).integers(1 << 32, size=cases.state.shape, dtype=np.uint32)
    return Batch(noise, cases.ops, cases.values)


def _without_first(cases: Batch) -> Batch:
    return Batch(cases.state, cases.ops[1:], cases.values[1:])


def _wrong_registers(shown: Shown) -> str:
    rows = np.flatnonzero(shown.blamed[:, 0]) - shown.seen.cases.depth
    registers = (
        row if row >= 0 else int(shown.seen.cases.ops[row, 0]) & REGISTER_MASK
        for row in rows.tolist()
    )
    names = list(dict.fromkeys(reg.NAMES[each] for each in registers))
    return "Wrong " + ", ".join(names[:_FEW]) + " and more" * (len(names) > _FEW)


def _summary(shown: Shown, pattern: Pattern, before: Pattern) -> str:
    acts = {each for each in pattern[-1] if each & KIND_MASK != READ and before is not pattern}
    last = f" from {_spoken(acts)}" if acts else ""
    return (
        f"{_wrong_registers(shown)}{last}, but only after {', then '.join(map(_spoken, before))}."
    )


def _by_kind(actions: set[int]) -> dict[int, list[int]]:
    return {
        kind: some
        for kind in _KINDS
        if (some := sorted(e for e in actions if e & KIND_MASK == kind))
    }


def _spoken(actions: set[int]) -> str:
    parts = []
    for kind, some in _by_kind(actions).items():
        names = [action_name(each).split()[-1] for each in some]
        listed = (
            " or ".join(filter(None, (", ".join(names[:-1]), names[-1])))
            if len(some) <= _FEW
            else f"{names[0]} or one of {len(some) - 1} others"
        )
        if len(some) == (len(DEFINED) if kind == COMMAND else 64):
            parts.append(f"any {_KINDS[kind]}")
        else:
            parts.append({COMMAND: "", WRITE: "a write to ", READ: "a read of "}[kind] + listed)
    return ", or ".join(parts)


def _word(actions: set[int]) -> str:
    return (
        step_name(min(actions)) if len(actions) <= _FEW else _KINDS[next(iter(_by_kind(actions)))]
    )
