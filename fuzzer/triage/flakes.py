"""A mismatch, crash or hang that does not repeat alone: what it strikes, and what leads to it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from gtefuzz.corpora.records import Finding
from gtefuzz.fuzzer.generation.recipes import Recipe, expand
from gtefuzz.fuzzer.generation.states import Style
from gtefuzz.fuzzer.oracle import Comparison, Oracle
from gtefuzz.fuzzer.runner import Death
from gtefuzz.fuzzer.triage.asking_again import asked_again, flaked
from gtefuzz.fuzzer.triage.group import STAGES
from gtefuzz.fuzzer.triage.localise import apparent_symptom, wrong_outputs
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, WHOLE, Case
from gtefuzz.models.causes import Causes
from gtefuzz.models.commands import NUMBER_MASK, Command
from gtefuzz.models.lanes import Mask, Words, anywhere
from gtefuzz.models.observation import outputs

_TRIALS, _TRIAL_SECONDS, _TRIMMING_SECONDS, _RETRY_SECONDS = 4, 2, 10, 3
_CASES_A_MESSAGE = 256
_HISTORY_KEPT = 32
# A flake is gone once it has missed this many of its turns, which luck does once in 20,000.
TURNS_TO_CLEAR = 10


@dataclass(frozen=True)
class Flake:
    """Its identity is where it strikes and what goes wrong first."""

    actions: frozenset[int]  # none, for a flake that strikes whatever the command
    output: str  # or "crash" or "hang"
    id: str
    companions: frozenset[str] = frozenset()  # these come first where `output` is right by luck

    @classmethod
    def striking(cls, own: int, seen: set[int], output: str) -> "Flake":
        """Two commands that share no stage are two flakes; three or more are one, anywhere."""
        seen = seen | {own}
        stage = min((name for name in STAGES if seen <= STAGES[name]), key=_size, default="")
        if len(seen) == 2 and _size(stage) > 2:
            return cls.striking(own, set(), output)
        if not stage or len(seen) > 2:
            return cls(frozenset(), output, f"flaky-{output}")
        return cls(STAGES[stage], output, f"flaky-{stage}-{output}")

    def _strikes(self, cases: Batch) -> Mask:
        if not self.actions:
            return np.ones(len(cases), bool)
        return anywhere(np.isin(cases.actions(), list(self.actions)))

    def _spoils(self, wrong: Words) -> bool:
        return first_output(wrong) in (self.output, *self.companions)

    def accounts_for(self, death: Death) -> bool:
        return death.kind == self.output and bool(self._strikes(death.cases).any())

    def could_spoil(self, mismatches: Comparison) -> Mask:
        """A later command carries a wrong value on, into any output."""
        suspects = self._strikes(mismatches.cases)
        for case in np.flatnonzero(suspects & (mismatches.cases.lengths() <= 1)).tolist():
            suspects[case] = self._spoils(mismatches.wrong.registers[:, case])
        return suspects & (self.output not in ("crash", "hang"))

    def is_entry(self, finding: Finding) -> bool:
        """Whether an earlier flake strikes here too, and spoils the same registers."""
        wrong = np.zeros(64, np.uint32)
        for each in (each for each in finding.differences if each.name in reg.NAMES):
            wrong[reg.NAMES.index(each.name)] = WHOLE
        is_alike = self._spoils(wrong) if wrong.any() else finding.id.endswith(self.output)
        return is_alike and bool(self._strikes(Batch.of(finding.cases()[-1:])).any())


def _size(stage: str) -> int:
    return len(STAGES.get(stage, Command))


def first_output(wrong: Words) -> str:
    return apparent_symptom(COMMAND, wrong).output


def _messages(commands: Sequence[Command], rng: np.random.Generator) -> Iterator[tuple[int, Batch]]:
    """Each holds one command, so that a death in it needs no search."""
    for style in (Style.GAME, Style.SCALED):
        for command in map(Command, rng.permutation(commands)):
            yield (
                COMMAND | command,
                expand(Recipe((command,), style, noise=True), _CASES_A_MESSAGE, rng),
            )


class _Strike(NamedTuple):
    first: str
    outputs: frozenset[str]


def _struck(oracle: Oracle, causes: Causes, message: Batch) -> tuple[int, list[_Strike]]:
    """The cases compared, and what went wrong in them that would not again."""
    outcome = oracle.run(message, causes)
    if death := outcome.death:
        return 0, [] if death.alone else [_Strike(death.kind, frozenset({death.kind}))]
    wrong = outcome.comparison.mismatches
    flaky = flaked(wrong, asked_again(oracle, wrong)).mismatches.wrong.registers.T
    return len(outcome.comparison), [_Strike(first_output(e), wrong_outputs(e)) for e in flaky]


def identify(
    oracle: Oracle, causes: Causes, commands: Sequence[Command], cases: Batch, output: str
) -> Flake:
    """`cases` hold the step that was struck. Each trial deals the commands in another order, so a
    flake that strikes at some count of commands is seen to strike any."""
    strikes: list[tuple[int, _Strike]] = []
    rng = np.random.default_rng(0)
    for _ in range(_TRIALS):
        with oracle.runner.within(_TRIAL_SECONDS) as budget:
            oracle.restart()
            for action, message in _messages(commands, rng):
                if not budget.spent:
                    strikes += ((action, each) for each in _struck(oracle, causes, message)[1])
    seen = {action for action, strike in strikes if output in strike.outputs}
    sent = [each for each in cases.actions().ravel().tolist() if each & KIND_MASK == COMMAND]
    own = max(reversed(sent), key=lambda each: (each in seen, _writes(each, output)), default=0)
    if len(cases) > 1 and own not in seen and len(set(sent)) > 1:
        own = min(seen, default=0)
    alike = [strike for action, strike in strikes if action == own and output in strike.outputs]
    usual, _ = Counter([*(each.first for each in alike), output]).most_common(1)[0]
    seen = {action for action, strike in strikes if strike.first == usual}
    companions = frozenset[str]().union(*(each.outputs for each in alike))
    return replace(Flake.striking(own, seen, usual), companions=companions)


@cache
def _writes(action: int, output: str) -> bool:
    wrong = np.zeros((64, 64), np.uint32)
    written = sorted(outputs(action & NUMBER_MASK))
    wrong[written, written] = 0xFFFFFFFF
    return output in map(first_output, wrong[written])


def with_history(
    oracle: Oracle, cases: list[Case], repeats: Callable[[Batch], bool]
) -> tuple[list[Case], str]:
    """The last case, after as few of those before it as make it repeat on a fresh process."""

    def repeats_afresh(some: list[Case]) -> bool:
        oracle.restart()
        return not oracle.runner.budget.spent and repeats(Batch.of(some))

    with oracle.runner.within(_TRIMMING_SECONDS):
        if not repeats_afresh(cases):
            return cases[-_HISTORY_KEPT:], "which did not happen again"
        length = 2
        while length < len(cases) and not repeats_afresh(cases[-length:]):
            length *= 2
    return cases[-length:], "but only after other cases"


def retry(
    oracle: Oracle, finding: Finding, causes: Causes, commands: Sequence[Command]
) -> int | None:
    """Give an earlier flake its turns. Returns the cases that passed, or None if it struck."""
    names, rng, passed = finding.commands, np.random.default_rng(0), 0
    commands = [each for each in commands if not names or each.name in names]
    with oracle.runner.within(_RETRY_SECONDS) as budget:
        while commands and not budget.spent and passed < TURNS_TO_CLEAR * (finding.one_in or 1):
            for _, message in _messages(commands, rng):
                if not budget.spent:
                    cases, struck = _struck(oracle, causes, message)
                    if struck:
                        return None
                    passed += cases
    return passed
