"""The bugs that a run has found so far. Every shard is run with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gtefuzz.corpora.records import Finding
from gtefuzz.fuzzer.diagnosis.diagnose import Diagnosis
from gtefuzz.fuzzer.oracle import NO_CAUSES, Comparison, Oracle
from gtefuzz.fuzzer.runner import Death
from gtefuzz.fuzzer.triage.asking_again import asked_again
from gtefuzz.fuzzer.triage.crashes import Crash
from gtefuzz.fuzzer.triage.flakes import Flake
from gtefuzz.fuzzer.triage.group import Group
from gtefuzz.fuzzer.triage.localise import Symptom, apparent_symptom, localise
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, Case
from gtefuzz.models.causes import Causes
from gtefuzz.models.commands import Command
from gtefuzz.models.lanes import Mask, anywhere

# A flake that strikes every other time passes one of these, all but once in 65,536.
_TRIES_OF_A_FLAKE = 16

Shown = list[tuple[str, int, int]]  # a finding's id, the action that showed it, and the case


@dataclass(frozen=True)
class Bugs:
    commands: tuple[Command, ...] = tuple(Command)  # those that the run may send
    earlier: tuple[Finding, ...] = ()  # of a baseline or of other runs, whose ids are kept
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    ids: Mapping[str, str] = field(default_factory=dict)  # of the findings, by their causes
    groups: tuple[Group, ...] = ()  # of the symptoms that no cause explains
    crashes: tuple[Crash, ...] = ()
    flakes: tuple[Flake, ...] = ()
    examples: Mapping[str, Case] = field(default_factory=dict)  # of causes and groups, by id
    scrub: Batch | None = None  # for a target with registers that a write does not reach
    wavers: bool = False  # whether a case has been given two different answers
    lingering: frozenset[int] = frozenset()  # the inputs that keep some of what others left
    evidence: Batch = field(default_factory=Batch.none)  # each mismatch that triage has been given

    @property
    def causes(self) -> Causes:
        """The target is compared with a model that has these."""
        return self.diagnosis.causes

    def prepare(self, oracle: Oracle) -> None:
        oracle.skips, oracle.wavers = self.skips, self.wavers or bool(self.flakes)
        oracle.lingering = self.lingering
        oracle.runner.scrub_with(self.scrub)

    def skips(self, batch: Batch) -> Mask:
        """The cases with a command that was not asked for, or that would kill the target."""
        skipped = self.unwanted(batch)
        for crash in self.crashes:
            skipped |= crash.trigger.covers(batch)
        return skipped

    def unwanted(self, batch: Batch) -> Mask:
        others = [COMMAND | each for each in Command if each not in self.commands]
        return anywhere(np.isin(batch.actions(), others)) if others else np.zeros(len(batch), bool)

    def group_of(self, symptom: Symptom) -> Group | None:
        return next((group for group in self.groups if symptom in group.absorbs), None)

    def flake_behind(self, death: Death) -> Flake | None:
        return next((each for each in self.flakes if each.accounts_for(death)), None)

    def sort(self, oracle: Oracle, mismatches: Comparison) -> tuple[Shown, Mask]:
        """Which of these bugs each mismatch shows, and the mismatches that none accounts for."""
        shown, new = self._sort_into_groups(oracle, mismatches)
        for flake in self.flakes:
            suspects = np.flatnonzero(new & flake.could_spoil(mismatches))
            for _ in range(_TRIES_OF_A_FLAKE):
                if not len(suspects):
                    break
                again = self.ungrouped(oracle, asked_again(oracle, mismatches[suspects]))
                shown += [(flake.id, 0, case) for case in suspects[~again].tolist()]
                new[suspects[~again]], suspects = False, suspects[again]
        return shown, new

    def ungrouped(self, oracle: Oracle, seen: Comparison) -> Mask:
        """The mismatches that no group accounts for, judged with no help from the cache."""
        new = seen.wrong.any()
        with oracle.runner.afresh():
            new[new] = self._sort_into_groups(oracle, seen.mismatches)[1]
        return new

    def _sort_into_groups(self, oracle: Oracle, mismatches: Comparison) -> tuple[Shown, Mask]:
        shown: Shown = []
        if not self.groups or not len(mismatches):
            return shown, np.ones(len(mismatches), bool)
        placed, strange = np.zeros((2, len(mismatches)), bool)
        for symptom, cases in localise(oracle, mismatches).items():
            placed[cases] = True
            if group := self.group_of(symptom):
                shown.append((group.id, symptom.action, int(cases[0])))
            else:
                strange[cases] = True
        for case in np.flatnonzero(~placed).tolist():
            strange[case] = not self.group_of(symptom_of(mismatches, case))
        return shown, strange

    def behind(self, seen: Comparison, batch: Batch) -> set[tuple[str, int]]:
        """Each cause and crash that these cases meet, with the actions that do."""
        shown = {(each.id, 0) for each in self.crashes if each.trigger.covers(batch).any()}
        seen = seen.under(self.causes)
        differs = seen.under(NO_CAUSES).wrong.words != 0
        for cause in self.causes:
            needed = seen.under(self.causes - {cause}).wrong.words != 0
            actions = seen.cases[
                anywhere(differs & needed & (seen.wrong.words == 0))
            ].last_actions()
            shown |= {(self.ids[cause], action) for action in actions.tolist()}
        return shown


def symptom_of(mismatches: Comparison, case: int) -> Symptom:
    action = mismatches.cases[case : case + 1].last_actions()[0]
    return apparent_symptom(int(action), mismatches.wrong.registers[:, case])
