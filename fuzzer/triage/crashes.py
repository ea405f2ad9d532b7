"""A crash or a hang that repeats alone: its smallest case, and the trigger of all its cases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gtefuzz.corpora import edge_corpus
from gtefuzz.fuzzer.generation.states import Style, draw, random_words
from gtefuzz.fuzzer.generation.variations import under_commands, variations
from gtefuzz.fuzzer.runner import Death, Runner
from gtefuzz.fuzzer.triage import triggers
from gtefuzz.fuzzer.triage.group import STAGES
from gtefuzz.fuzzer.triage.minimise import minimise
from gtefuzz.fuzzer.triage.triggers import TRANSFER, Condition, Conditions, Guess, Trigger, all_hold
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, WRITE, Case
from gtefuzz.models.commands import DEFINED, NUMBER_MASK, WORD_MASK, Command, option
from gtefuzz.models.execution import Machine
from gtefuzz.models.lanes import Mask, Rows, only_if

# Every case that dies costs a restart, and every hang a silence too.
_MINIMISING_SECONDS, _FITTING_SECONDS, _SPREADING_SECONDS = 5, 8, 8
_NEIGHBOURS, _NOISY, _ROUNDS, _PROBES = 256, 32, 24, 3
_MOST_SURVIVORS = 64
_BRINK_SECONDS, _STRIDES = 2, 16


@dataclass(frozen=True)
class Crash:
    """One bug that crashes or hangs a target."""

    id: str
    death: Death
    case: Case
    trigger: Trigger
    minimised: bool
    of_against: bool = False
    was_widened: bool = False

    def __str__(self) -> str:
        return f"{self.trigger} (on the --against target)" if self.of_against else str(self.trigger)

    def is_like(self, death: Death) -> bool:
        return _signature(death) == _signature(self.death)

    @property
    def shape(self) -> list[object]:
        """Its case without the values. Two crashes with one shape are taken for one bug."""
        return [step if step.kind == COMMAND else step.op for step in self.case.steps]

    @property
    def eludes(self) -> bool:
        """Whether a death outside its trigger says nothing of a second bug.

        Fatal values may be scattered, as those of a hash are, and a trigger then fits just one.
        """
        conditions = self.trigger.conditions
        has_no_fit = conditions == _from_shape(self.case)
        return self.was_widened or has_no_fit or any(each.pins_a_value for each in conditions)

    def widened(self, case: Case, original: Batch) -> "Crash":
        """So that it covers another case of the same bug, which its trigger missed."""
        kinds = self.trigger.kinds | {_kind_of(case)}
        cases = Batch.join([Batch.of([self.case, case]), original])
        for conditions in (self.trigger.conditions, _from_shape(self.case), _from_shape(case), ()):
            if (wider := Trigger(kinds, conditions)).covers(cases).all():
                break
        return replace(self, trigger=wider, was_widened=True)


def same_bug(crash: Crash, alike: Sequence[Crash], most_a_command: int) -> Crash | None:
    """Which of the crashes that die alike, if any, this is another case of."""
    case, kinds = Batch.of([crash.case]), crash.trigger.kinds
    for each in alike:
        conditions = each.trigger.conditions
        applies = conditions or kinds <= each.trigger.kinds
        if each.shape == crash.shape or (applies and Trigger(kinds, conditions).covers(case).all()):
            return each
        # Only in minimal cases do the options tell two bugs apart.
        ends_alike = each.shape[-1:] == crash.shape[-1:] or (
            kinds <= each.trigger.kinds and not (each.minimised and crash.minimised)
        )
        if each.eludes and ends_alike:
            return each
    here = [each for each in alike if kinds <= each.trigger.kinds]
    return here[-1] if len(here) >= most_a_command else None


def trigger_of_shape(case: Case) -> Trigger:
    return Trigger(frozenset({_kind_of(case)}), _from_shape(case))


def _signature(death: Death) -> object:
    """A hang's description has its timeout, which varies."""
    return death.how if death.kind == "crash" else death.kind


def _kind_of(case: Case) -> int:
    return case.steps[-1].action if case.steps and case.steps[-1].kind == COMMAND else TRANSFER


def smallest_fatal(runner: Runner, death: Death) -> tuple[Case, Death, bool] | None:
    """Returns the case, its death and whether it is minimal; or None if it does not repeat."""
    original = death.cases.case(0)

    def fatal(case: Case) -> Death | None:
        outcome = runner.send(Batch.of([case]))
        alike = isinstance(outcome, Death) and _signature(outcome) == _signature(death)
        return outcome if isinstance(outcome, Death) and alike else None

    def first_fatal(cases: Sequence[Case]) -> Case | None:
        return next((each for each in cases if not runner.budget.spent and fatal(each)), None)

    with runner.within(_MINIMISING_SECONDS) as budget, runner.hurried(death):
        smallest = minimise(original, first_fatal, budget.deadline)
        finished = not budget.spent
    if runner.budget.spent:
        return original, death, False
    for case in dict.fromkeys((smallest, original)):
        runner.restart()
        if again := fatal(case):
            return case, again, finished and case == smallest
    return None


def find_trigger(runner: Runner, case: Case, death: Death, commands: Sequence[Command]) -> Trigger:
    kind, rng = _kind_of(case), np.random.default_rng(0)
    if not case.steps or sum(step.kind == COMMAND for step in case.steps) > 1:
        return trigger_of_shape(case)
    probe, step = _Probe(runner, death), _as_one_step(case)
    near = _neighbours(step, rng)
    corpus = edge_corpus.load().cases
    pools = triggers.by_kind(
        Batch.join(
            [near, under_commands(near[:_NOISY], commands), corpus[corpus.lengths() == 1].prefix(1)]
        )
    )
    with runner.hurried(death):
        with runner.within(_FITTING_SECONDS):
            brink = probe.brink(step)
            pool = Batch.join([step, _emptied(step), pools[kind], brink])
            fitting = probe.conditions(pool, kind, np.arange(len(pool) - len(brink), len(pool)))
        fitting = fitting or [_from_shape(case)]
        with runner.within(_SPREADING_SECONDS):
            if fitting == [()]:
                return Trigger(probe.always_fatal(step, kind, commands), ())
            kinds = {kind}
            for other in sorted(
                pools.keys() & {TRANSFER, *(COMMAND | c for c in commands)} - kinds
            ):
                if shared := probe.shared(fitting, pools[other], other):
                    fitting, kinds = shared, kinds | {other}
    return Trigger(frozenset(kinds), fitting[0])


def _as_one_step(case: Case) -> Batch:
    machine = Machine()
    for step in case.steps[:-1]:
        machine.step(*step)
    state = np.array([machine.registers()], np.uint32).T
    return replace(Batch.of([Case(case.steps[-1:])]), state=state)


def _emptied(step: Batch) -> Batch:
    number = only_if(step.ops & KIND_MASK == COMMAND, step.values & NUMBER_MASK)
    return Batch(np.zeros_like(step.state), step.ops, number)


def _neighbours(step: Batch, rng: np.random.Generator) -> Batch:
    """First the case with noise in all that it leaves zero, which shows what does not matter."""
    noisy = step[np.zeros(_NOISY, int)]
    for index, style in enumerate((Style.GAME, Style.SCALED, Style.SPARSE, Style.UNIFORM)):
        part = noisy.state[:, index::4]
        part[:] = np.where(part == 0, draw(style, reg.STORED, _NOISY // 4, rng), part)
    near = variations(step, _NEIGHBOURS, rng)
    if step.ops[0, 0] & KIND_MASK == COMMAND:
        noisy.values[0] |= (
            random_words(rng, _NOISY)
            & np.uint32(WORD_MASK ^ NUMBER_MASK)
            & (random_words(rng, _NOISY))
        )
        near.values[0, ::4] ^= np.uint32(1) << rng.integers(6, 25, _NEIGHBOURS // 4, np.uint32)
    else:
        near.values[0] += rng.choice([-1, 1], _NEIGHBOURS).astype(np.uint32) << rng.integers(
            0, 32, _NEIGHBOURS, np.uint32
        )
    return Batch.join([noisy, near])


def _from_shape(case: Case) -> Conditions:
    """Where no bound fits: a minimal case needs all that it has, so skip the cases that have it."""
    if sum(step.kind == COMMAND for step in case.steps) > 1:
        return (Condition(triggers.EARLIER_COMMANDS, low=1),)
    conditions = []
    for step in case.steps:
        if step.kind == COMMAND:
            chosen = {name: option(step.value, name) for name in triggers.OPTIONS}
            conditions += [Condition(name, value, value) for name, value in chosen.items() if value]
        elif step.kind == WRITE and step.register in reg.STORED and step.value:
            conditions.append(Condition(triggers.unsigned(step.register), low=1))
        elif step is case.steps[-1]:
            conditions.append(Condition(triggers.REGISTER_NUMBER, step.register, step.register))
    return tuple(conditions)


class _Probe:
    """Tries guesses at a trigger on the target."""

    def __init__(self, runner: Runner, death: Death) -> None:
        self._runner, self._signature = runner, _signature(death)

    def _dies(self, case: Batch) -> bool:
        outcome = self._runner.send(case)
        return isinstance(outcome, Death) and _signature(outcome) == self._signature

    def brink(self, step: Batch) -> Batch:
        """For each value that the case needs, the survivor nearest to it on the side of zero.

        Bounds move out to the nearest survivor, so without these they would take in sound cases.
        """
        fields = (field for register in reg.STORED for field in reg.FIELDS[register])
        with self._runner.within(_BRINK_SECONDS):
            return Batch.join([step[:0], *(self._last_survivor(step, each) for each in fields)])

    def _last_survivor(self, step: Batch, field: reg.Field) -> Batch:
        """It climbs in ever smaller strides, since a death costs far more than an answer."""
        word, survivor = int(step.state[field.register, 0]), step[:0]
        value = int(field.extract(word))
        safe, fatal = 0, abs(value)
        while fatal - safe > 1:
            stride = max(1, (fatal - safe) // _STRIDES)
            for size in range(safe + stride, fatal, stride):
                if self._runner.budget.spent:
                    return survivor
                case = replace(step, state=step.state.copy())
                case.state[field.register] = field.insert(word, size if value > 0 else -size)
                if isinstance(self._runner.send(case), Death):
                    fatal = size
                    break
                safe, survivor = size, case
        return survivor

    def conditions(self, pool: Batch, kind: int, survivors: Rows) -> list[Conditions]:
        """Guess, look for a case that refutes the guess, and repeat."""
        guess, rng = Guess(pool, kind), np.random.default_rng(0)
        guess.note_survivors(survivors)

        def meet_deaths(cases: Mask, deaths: int) -> None:
            """A case at a time, since a death in a message takes more deaths to isolate."""
            for index in np.flatnonzero(cases & guess.untried)[: deaths + _MOST_SURVIVORS]:
                if not deaths or self._runner.budget.spent:
                    return
                if self._dies(pool[index : index + 1]):
                    guess.note_death(index)
                    deaths -= 1
                else:
                    guess.note_survivors(index)

        meet_deaths(np.arange(len(pool)) <= _NOISY, 2 * _PROBES)
        for _ in range(_ROUNDS):
            if not guess.fitting or self._runner.budget.spent:
                break
            inside = all_hold(guess.fitting[0], guess.known)
            outside = np.flatnonzero(guess.untried & ~inside)
            reply = self._runner.ask(pool[outside[: _NEIGHBOURS if guess.strays else None]])
            guess.note_survivors(outside[: len(reply.answers)])
            if reply.death and reply.death.alone:
                guess.note_death(outside[len(reply.answers)])
                if guess.strays < _PROBES:
                    continue
            alive, left = guess.alive.sum(), guess.untried & inside
            meet_deaths(_most_disputed(guess, left), 1)
            if guess.alive.sum() > alive:
                continue
            meet_deaths(left & (rng.random(len(pool)) * left.sum() < 4 * _PROBES), 2 * _PROBES)
            for conditions in guess.fitting[:1]:
                meet_deaths(_on_the_margin(conditions, guess.known, left), _PROBES)
            if guess.alive.sum() == alive:
                break
        return guess.fitting

    def shared(self, fitting: list[Conditions], pool: Batch, kind: int) -> list[Conditions]:
        """Those of the guesses that also tell which cases of another command are fatal."""
        known, shared = triggers.quantities(pool, kind), []
        verdicts: dict[bytes, bool] = {}
        for conditions in fitting:
            inside = all_hold(conditions, known)
            if inside.tobytes() not in verdicts:
                verdicts[inside.tobytes()] = self._separates(pool, inside)
            if verdicts[inside.tobytes()]:
                shared.append(conditions)
        return shared

    def _separates(self, pool: Batch, inside: Mask) -> bool:
        cases = np.flatnonzero(inside)
        if not len(cases) or self._runner.budget.spent:
            return False
        probes = {cases[0], cases[-1]}
        if not all(self._dies(pool[index : index + 1]) for index in probes):
            return False
        return not self._runner.ask(pool[~inside][:_NEIGHBOURS]).death

    def always_fatal(self, step: Batch, kind: int, commands: Sequence[Command]) -> frozenset[int]:
        """The widest stage all of whose commands die, or the undefined numbers that do."""
        verdicts = {kind: True}

        def dies(action: int) -> bool:
            if action not in verdicts and not self._runner.budget.spent:
                word = step.values[0] & ~np.uint32(NUMBER_MASK) | action & NUMBER_MASK
                verdicts[action] = self._dies(Batch.of_commands(step.state, word))
            return verdicts.get(action, False)

        if kind != TRANSFER and kind & NUMBER_MASK not in DEFINED:
            return frozenset(filter(dies, (COMMAND | n for n in range(64) if n not in DEFINED)))
        sent = {COMMAND | command for command in commands}
        stages = [actions & sent for actions in STAGES.values() if kind in actions]
        fatal = [each for each in stages if all(map(dies, each))]
        return max([frozenset({kind}), *fatal], key=len)


def _most_disputed(guess: Guess, cases: Mask) -> Mask:
    """Those that the most other guesses take for harmless."""
    doubts = np.zeros(len(cases), int)
    for conditions in guess.fitting:
        doubts += cases & ~all_hold(conditions, guess.known)
    disputed: Mask = doubts >= max(1, doubts.max())
    return disputed


def _on_the_margin(conditions: Conditions, known: triggers.Quantities, cases: Mask) -> Mask:
    """Those that meet a condition most narrowly."""
    narrow = np.zeros(len(cases), bool)
    for each in conditions:
        values = known[each.quantity]
        room = np.minimum(values - each.low, each.high - values).max(axis=0)
        narrow[np.argsort(np.where(cases, room, np.inf), kind="stable")[:_PROBES]] = True
    return narrow & cases
