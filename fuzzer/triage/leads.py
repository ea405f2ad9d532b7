"""A lead is a bug that is told apart from the others, but not yet minimised or confirmed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gtefuzz.fuzzer.bench import Bench
from gtefuzz.fuzzer.triage.grouping import Group
from gtefuzz.fuzzer.triage.symptoms import OUTPUTS, symptoms
from gtefuzz.models.batch import Batch
from gtefuzz.models.lanes import Mask, Words
from gtefuzz.models.quirks import QUIRKS


@dataclass(frozen=True)
class Bug(ABC):
    quirks: frozenset[str]  # all that the target is known to have

    @property
    @abstractmethod
    def id(self) -> str: ...

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def cause(self) -> str | None:
        return None

    @abstractmethod
    def _blame(self, bench: Bench, batch: Batch, actual: Words) -> tuple[Mask, Words]:
        """The answers that this bug spoils, and all answers as they would be without it."""

    def spoilt(self, bench: Bench, batch: Batch, actual: Words, alone: bool) -> Mask:
        """The wrong answers that show this bug. If `alone`, those that its fix would mend."""
        reference = bench.expected(batch)
        blamed, mended = self._blame(bench, batch, actual)
        blamed &= bench.wrong_bits(batch, actual, reference) != 0
        return blamed & (mended == reference) if alone else blamed


@dataclass(frozen=True)
class QuirkBug(Bug):
    name: str

    @property
    def id(self) -> str:
        return self.name

    @property
    def title(self) -> str:
        return QUIRKS[self.name].mistake

    @property
    def cause(self) -> str:
        return self.name

    def _blame(self, bench: Bench, batch: Batch, actual: Words) -> tuple[Mask, Words]:
        mended = bench.expected(batch, self.quirks - {self.name})
        return (actual == bench.expected(batch, self.quirks)) & (actual != mended), mended


@dataclass(frozen=True)
class NewBug(Bug):
    group: Group

    @property
    def id(self) -> str:
        return self.group.id

    @property
    def title(self) -> str:
        return self.group.title + "."

    def _blame(self, bench: Bench, batch: Batch, actual: Words) -> tuple[Mask, Words]:
        mended = bench.expected(batch, self.quirks)
        wrong = bench.wrong_bits(batch, actual, mended)
        blamed = np.zeros(wrong.shape, bool)
        for symptom, cases in symptoms(bench, batch, actual, self.quirks).items():
            if symptom not in self.group.core:
                continue
            if output := OUTPUTS.get(symptom.output):
                cells = np.ix_(batch.depth + np.array(output.registers), cases)
                blamed[cells] |= wrong[cells] & output.bits != 0
            else:
                blamed[:, cases] |= wrong[:, cases] != 0
        return blamed, mended


@dataclass(frozen=True)
class Sighting:
    """A divergence as it was seen: in the last of these cases, with these answers."""

    cases: Batch
    actual: Words


@dataclass(frozen=True)
class Lead:
    bug: Bug
    alone: bool  # whether its cases show it apart from the target's other bugs
    cases: Batch  # simplest first
    sighting: Sighting
    actions: frozenset[int]
