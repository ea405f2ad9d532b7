"""Compare a target's answers with the model's, and sort what differs into known and new."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from gtefuzz.fuzzer.bench import Bench
from gtefuzz.fuzzer.triage.knowledge import Knowledge
from gtefuzz.fuzzer.triage.leads import QuirkBug, Sighting
from gtefuzz.fuzzer.triage.symptoms import UNSTABLE, Symptom, symptoms
from gtefuzz.models.batch import Batch
from gtefuzz.models.execution import groups
from gtefuzz.models.lanes import Words, anywhere

_SUSPECTS_A_SYMPTOM = 8


@dataclass(frozen=True)
class Suspicion:
    """Divergences that nothing known accounts for."""

    batch: Batch
    actual: Words
    cases: dict[Symptom, list[int]]

    def sighting(self, case: int) -> Sighting:
        return Sighting(self.batch[: case + 1], self.actual[:, case : case + 1])


@dataclass
class Tally:
    by_quirk: bool = False  # whether to tell which known quirks show, which takes more runs
    cases: int = 0
    covered: list[int] = field(default_factory=list)
    # Cases that differ from the reference, by action and register.
    divergences: Counter[tuple[int, int]] = field(default_factory=Counter)
    shown: set[tuple[str, int]] = field(default_factory=set)  # a finding's id, and an action
    suspicion: Suspicion | None = None

    def compare(self, bench: Bench, knowledge: Knowledge, batch: Batch, actual: Words) -> bool:
        """Whether any case differs from the model with the known quirks."""
        self.cases += len(batch)
        reference, quirks = bench.expected(batch), knowledge.quirks
        if not quirks and np.array_equal(actual, reference):
            return False
        wrong = bench.wrong_bits(batch, actual, reference)
        actions = batch.last_actions()
        for action, cases in groups(actions):
            for register in np.flatnonzero(wrong[-64:].any(axis=1)).tolist():
                if count := np.count_nonzero(wrong[register - 64][cases]):
                    self.divergences[action, register] += int(count)
        for name in quirks if self.by_quirk else ():
            spoilt = QuirkBug(quirks, name).spoilt(bench, batch, actual, alone=False)
            self.shown |= {(name, action) for action in set(actions[anywhere(spoilt)].tolist())}

        if quirks:
            wrong = bench.wrong_bits(batch, actual, bench.expected(batch, quirks))
        diverging = np.flatnonzero(anywhere(wrong))
        if not len(diverging):
            return False
        new = {}
        for symptom, rows in symptoms(
            bench, batch[diverging], actual[:, diverging], quirks
        ).items():
            if group := knowledge.group_of(symptom):
                self.shown.add((group.id, symptom.action))
            elif symptom not in knowledge.flaky:
                new[symptom] = diverging[rows[:: -(-len(rows) // _SUSPECTS_A_SYMPTOM)]].tolist()
        if new:
            self.suspicion = Suspicion(batch, actual, new)
        return True


def repeating_cases(bench: Bench, knowledge: Knowledge, suspicion: Suspicion) -> set[int]:
    """The suspects that a fresh process gets wrong again."""
    stable = (cases for symptom, cases in suspicion.cases.items() if symptom.output != UNSTABLE)
    suspects = np.array(sorted({case for cases in stable for case in cases}))
    if not len(suspects):
        return set()
    bench.restart()
    batch = suspicion.batch[suspects]
    differs = bench.wrong_bits(batch, bench.ask(batch), bench.expected(batch, knowledge.quirks))
    return set(suspects[anywhere(differs)].tolist())
