"""Find the trigger of a crash or a hang. Like a cause, it is given only once it has been tested:
the cases that meet it die, and thousands that do not survive."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gtefuzz.corpora.fixed_set import fixed_cases
from gtefuzz.corpora.records import Claim, Condition
from gtefuzz.fuzzer.execution.runner import Death, Runner
from gtefuzz.fuzzer.generation.probes import probes
from gtefuzz.fuzzer.generation.states import Style, draw, random_words
from gtefuzz.fuzzer.generation.variations import under_commands, under_modes, variations
from gtefuzz.fuzzer.ledger import triggers
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.ledger.triggers import READING, WRITING
from gtefuzz.fuzzer.triage.guessing import Conditions, Guess
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, WRITE, Case, command, step_name, write
from gtefuzz.models.commands import DEFINED, NUMBER_MASK, WORD_MASK
from gtefuzz.models.lanes import Mask, only_if
from gtefuzz.models.outputs import STAGES

# Every case that dies costs a restart, and every hang a silence too. One that survives is cheap.
_NOISY, _NEIGHBOURS, _FAR, _FAR_ELSEWHERE = 32, 256, 3000, 400
_ROUNDS, _DOUBTS, _MOST_STRAYS = 24, 2, 3
_STRIDES = 16  # in the climb to a fatal value


class Search:
    def __init__(self, runner: Runner, ledger: Ledger, death: Death) -> None:
        self._runner, self._ledger, self._death = runner, ledger, death
        self._rng = np.random.default_rng(0)

    def claim(self, case: Case, harmless: Sequence[Case] = ()) -> tuple[Claim, bool]:
        """Returns whether it fits, too. One that does not has its steps, and needs a fingerprint.

        The `harmless` cases are taken to survive, whatever they do.
        """
        kind = self._kind_of(case)
        if sum(step.kind == COMMAND for step in case.steps) > 1:
            return _claim({kind}, (Condition(triggers.EARLIER_COMMANDS, low=1),)), True
        step = _last_moment(Batch.of([case]), kind)
        spared = [_last_moment(Batch.of([each]), kind) for each in harmless]
        with self._runner.hurried(self._death.kind):
            fitting = self._conditions(step, kind, Batch.join([step[:0], *spared]))
            if not fitting:
                return _claim(self._stage(kind, fixed=True), ()), False
            if fitting == [()]:
                return _claim(self._stage(kind, fixed=False), ()), True
            kinds, noisy = {kind}, self._noisy(step)
            for number in self._ledger.commands if kind & KIND_MASK == COMMAND else ():
                far = self._far(COMMAND | number, _FAR_ELSEWHERE)
                pool = Batch.join([under_commands(noisy, [number]), far])
                if COMMAND | number != kind and (shared := self._shared(fitting, pool, number)):
                    fitting, kinds = shared, kinds | {COMMAND | number}
        return _claim(kinds, fitting[0]), True

    def _dies(self, case: Batch) -> bool:
        return not self._runner.budget.passed and self._death.is_like(self._runner.send(case))

    def _kind_of(self, case: Case) -> int:
        """A case that only writes dies in a read if it lives once those registers are cleared."""
        if commands := [step.action for step in case.steps if step.kind == COMMAND]:
            return commands[-1]
        cleared = Case((*case.without_reads().steps, *(write(each, 0) for each in reg.STORED)))
        return WRITING if self._dies(Batch.of([cleared])) else READING

    def _far(self, kind: int, count: int) -> Batch:
        count = min(count, self._ledger.share_of_cases(4))
        if kind & KIND_MASK == COMMAND:
            cases = fixed_cases(kind)
            return cases[cases.lengths() == 1][:count].prefix(1)
        writes = [WRITE | each for each in range(64)] if kind == WRITING else []
        return Batch.join([probes([NOTHING], count // 2, self._rng), probes(writes, 6, self._rng)])

    def _noisy(self, step: Batch) -> Batch:
        """The case with noise in all that it leaves zero, which shows what does not matter."""
        noisy = step[np.zeros(_NOISY, int)]
        for index, style in enumerate((Style.GAME, Style.SCALED, Style.SPARSE, Style.UNIFORM)):
            part = noisy.state[:, index::4]
            part[:] = np.where(part == 0, draw(style, reg.STORED, _NOISY // 4, self._rng), part)
        options = np.bitwise_and(*random_words(self._rng, 2, _NOISY)) & (WORD_MASK ^ NUMBER_MASK)
        noisy.values[0] |= only_if(noisy.ops[0] & KIND_MASK == COMMAND, options)
        return noisy

    def _conditions(self, step: Batch, kind: int, harmless: Batch) -> list[Conditions]:
        """Guess, look for a case that refutes the guess, and repeat."""
        number = only_if(step.ops & KIND_MASK == COMMAND, step.values & NUMBER_MASK)
        emptied = Batch(np.zeros_like(step.state), step.ops * (kind != WRITING), number)
        alive = Batch.join([harmless, *self._brinks(step)])
        near = [self._noisy(step), under_modes(step), variations(step, _NEIGHBOURS, self._rng)]
        pool = Batch.join([step, emptied, alive, *_next_values(step), *near, self._far(kind, _FAR)])
        guess = Guess(pool, kind)
        guess.note_survivors(2 + np.arange(len(alive)))
        guess.untried &= ~self._ledger.skips(pool)
        for _ in range(_ROUNDS):
            if not guess.fitting or self._runner.budget.passed:
                break
            if self._meets_stray(guess, pool) or not guess.fitting:
                continue
            doubted = [1] * bool(guess.untried[1] and not guess.fitting[0])
            for index in (*doubted, *guess.most_doubtful(_DOUBTS)):
                if not self._dies(pool[index : index + 1]):
                    guess.note_survivors(np.array([index]))
                    break
                guess.note_death(index)
            else:
                return guess.fitting
        return []

    def _meets_stray(self, guess: Guess, pool: Batch) -> bool:
        """Send the cases that should survive. Those of another bug may not, which ends that."""
        if guess.strays >= _MOST_STRAYS:
            return False
        outside = np.flatnonzero(guess.untried & ~triggers.holds(guess.fitting[0], guess.known))
        reply = self._runner.ask(pool[outside])
        guess.note_survivors(outside[: len(reply.answers)])
        if reply.death and reply.death.alone:
            guess.note_death(outside[len(reply.answers)])
        return bool(reply.death)

    def _brinks(self, step: Batch) -> Iterator[Batch]:
        """For each value that the case needs, the survivor nearest to it on the side of zero.

        It climbs in ever smaller strides, since a death costs far more than an answer.
        """
        for field, value in _values(step):
            safe, fatal, survivor = 0, abs(value), step[:0]
            while fatal - safe > 1 and not self._runner.budget.passed:
                stride = max(1, (fatal - safe) // _STRIDES)
                for size in range(safe + stride, fatal, stride):
                    case = _with_value(step, field, size if value > 0 else -size)
                    if isinstance(self._runner.send(case), Death):
                        fatal = size
                        break
                    safe, survivor = size, case
            yield survivor

    def _shared(self, fitting: list[Conditions], pool: Batch, number: int) -> list[Conditions]:
        """Those of the guesses that also tell which cases of another command are fatal."""
        pool = pool[~self._ledger.skips(pool)]
        known = triggers.quantities(pool, COMMAND | number)
        verdicts: dict[bytes, bool] = {}

        def separates(inside: Mask) -> bool:
            if inside.tobytes() not in verdicts:
                cases = np.flatnonzero(inside)
                ends = (pool[at : at + 1] for at in {*cases[:1], *cases[-1:]})
                verdicts[inside.tobytes()] = bool(
                    len(cases)
                    and all(map(self._dies, ends))
                    and not self._runner.ask(pool[~inside]).death
                )
            return verdicts[inside.tobytes()]

        return [each for each in fitting if separates(triggers.holds(each, known))]

    def _stage(self, kind: int, fixed: bool) -> frozenset[int]:
        """The widest all of whose commands die: on an empty GTE, or on some of the fixed set."""
        verdicts = {kind: True}

        def dies(action: int) -> bool:
            if action not in verdicts:
                empty = Batch.of([Case((command(action & NUMBER_MASK),))])
                cases = self._far(action, _FAR_ELSEWHERE) if fixed else empty
                reply = self._runner.ask(cases[~self._ledger.skips(cases)])
                verdicts[action] = self._death.is_like(reply.death)
            return verdicts[action]

        if kind & KIND_MASK == COMMAND and kind & NUMBER_MASK not in DEFINED:
            return frozenset(filter(dies, (COMMAND | n for n in range(64) if n not in DEFINED)))
        sent = {kind, *(COMMAND | each for each in self._ledger.commands)}
        stages = [actions & sent for actions in STAGES.values() if kind in actions]
        return max([frozenset({kind}), *(e for e in stages if all(map(dies, e)))], key=len)


def _claim(kinds: frozenset[int] | set[int], conditions: Conditions) -> Claim:
    return Claim(steps=tuple(map(step_name, sorted(kinds))), trigger=conditions)


def _last_moment(case: Batch, kind: int) -> Batch:
    """As one step. A write that only stores is part of the state."""
    *_, (_, _, step, _) = triggers.moments(case, [kind])
    op = int(step.ops[0, 0])
    if kind == WRITING and op and op & ~KIND_MASK in reg.STORED:
        step.state[op & ~KIND_MASK] = step.values[0]
    is_state = kind == READING or (kind == WRITING and op & ~KIND_MASK in reg.STORED)
    return Batch(step.state, step.ops * (not is_state), step.values * (not is_state))


def _values(step: Batch) -> Iterator[tuple[reg.Field, int]]:
    """Those that are not zero."""
    for field in (field for register in reg.STORED for field in reg.FIELDS[register]):
        if value := int(field.extract(int(step.state[field.register, 0]))):
            yield field, value


def _with_value(step: Batch, field: reg.Field, value: int) -> Batch:
    case = replace(step, state=step.state.copy())
    case.state[field.register] = field.insert(int(step.state[field.register, 0]), value)
    return case


def _next_values(step: Batch) -> Iterator[Batch]:
    """Beyond each value, lest a single fatal one pass for a limit."""
    for field, value in _values(step):
        yield from (_with_value(step, field, value + each) for each in (1, -1, 2, -2, value))
    if step.ops[0, 0] & KIND_MASK == WRITE:
        for change in (1, -1, 0x10000, -0x10000, *(1 << bit for bit in range(1, 32, 3))):
            yield replace(step, values=step.values + np.uint32(change & 0xFFFFFFFF))
