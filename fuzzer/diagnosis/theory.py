"""What is supposed of the target so far, while its mistakes are peeled off."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from numpy.random import Generator

from gtefuzz.fuzzer.diagnosis.candidates import Idea, idea_of
from gtefuzz.fuzzer.diagnosis.evidence import Effect, Evidence
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models.cases import COMMAND, KIND_MASK, REGISTER_MASK
from gtefuzz.models.causes import Causes, Part, reach_of, routes_of
from gtefuzz.models.commands import CYCLES
from gtefuzz.models.edits.decoding import Route, destination_of
from gtefuzz.models.edits.edit import COMMANDS, Edit
from gtefuzz.models.edits.scoped_quirk import ScopedQuirk


@dataclass
class Theory:
    """`parts` each hold for one command, or for some transfers; merging comes afterwards."""

    evidence: Evidence
    settled: Causes  # those that stay as they are
    hopeless: set[int]  # the actions in which the search has given up
    rng: Generator
    parts: set[Part] = field(default_factory=set)
    ties: dict[Idea, list[Edit]] = field(default_factory=dict)  # that no case tells from each

    @property
    def causes(self) -> Causes:
        return self.settled | {*map(str, self.parts)}

    @property
    def edits(self) -> list[Edit]:
        return sorted((each for each in self.parts if isinstance(each, Edit)), key=str)

    @property
    def ideas(self) -> list[Idea]:
        return sorted(set(map(idea_of, self.edits)))

    def start_from(self, parts: Collection[Part]) -> None:
        causes = self.settled | {*map(str, parts)}
        for part in parts:
            if isinstance(part, Route):
                actions = (frozenset({action}) for action in part.actions)
                self.parts |= {replace(part, actions=each) for each in actions} or {part}
            elif isinstance(part, ScopedQuirk):
                self.parts |= {ScopedQuirk.within(part.name, a) for a in part.actions or COMMANDS}
            else:
                reach = reach_of(causes, part)
                alone = {frozenset({each}) for each in reach.intersection(COMMANDS)}
                together = reach.difference(COMMANDS)
                self.parts |= {part.within(actions=each) for each in (*alone, together) if each}

    def seen(self, action: int) -> Comparison:
        return self.evidence.under(self.causes, action)

    def effect(self, parts: Iterable[Part], action: int) -> Effect:
        """Of adding these."""
        return self.evidence.effect(self.causes, self.causes | {*map(str, parts)}, action)

    def runs_its_own_code(self, action: int) -> bool:
        number = action & REGISTER_MASK
        is_command = action & KIND_MASK == COMMAND
        return not is_command or destination_of(routes_of(self.causes), number) == number

    def is_open(self, action: int) -> bool:
        if action in self.hopeless or not self.runs_its_own_code(action):
            return False
        return action in self.evidence.actions and bool(len(self.seen(action).mismatches))

    def open_actions(self) -> list[int]:
        """The simplest first, which are those that take the console the fewest cycles."""
        actions = filter(self.is_open, self.evidence.actions)
        return sorted(actions, key=lambda action: CYCLES.get(action ^ COMMAND, 0))
