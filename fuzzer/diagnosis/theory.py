"""What is supposed of the target so far."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice

from gtefuzz.fuzzer.diagnosis.cells import Effect
from gtefuzz.fuzzer.diagnosis.evidence import SEQUENCES, Evidence
from gtefuzz.fuzzer.diagnosis.focus import ANY_COMMAND
from gtefuzz.models.cases import KIND_MASK, NOTHING, READ, REGISTER_MASK, WRITE
from gtefuzz.models.causes import Causes
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import parts_of, reach_of, tape_of
from gtefuzz.models.edits.scope import COMMANDS, MVMVA
from gtefuzz.models.graph.nodes import Node, Tape
from gtefuzz.models.graph.sites import STATEMENTS
from gtefuzz.models.registers import SXY2, SXYP


@dataclass(frozen=True, eq=False)
class Suspect:
    """One mistake, with a part for each command or register that has it."""

    parts: tuple[Cause, ...]  # the first is where it was found
    rivals: tuple[Cause, ...] = ()  # that fitted as well there
    origin: str = ""  # the known cause that it is a piece of, as that was spelt

    @property
    def first(self) -> Cause:
        return self.parts[0]

    @cached_property
    def names(self) -> Causes:
        return frozenset(each.name for each in self.parts)

    @cached_property
    def actions(self) -> set[int]:
        return {action for part in self.parts for action in part.actions}

    @property
    def is_local(self) -> bool:
        """A statement that is left out, or an index that is off, says nothing of other code."""
        return self.first.head.endswith("skipped") or "-by=" in self.first.head

    @property
    def tried_in(self) -> set[int]:
        """The actions whose cases show it."""
        own = {WRITE | e & REGISTER_MASK if e & KIND_MASK == READ else e for e in self.actions}
        return own if own <= COMMANDS else own | {NOTHING}

    def placed(self, here: frozenset[int], stages: Iterable[str] | None = ()) -> "Suspect":
        """In these stages of those actions, or by default in all. With None, in no stage."""
        # Outside MVMVA, its options are reserved bits.
        mode = tuple(e for e in self.first.scope.mode if e[0] in ("sf", "lm") or MVMVA in here)
        scope = {"actions": here, "stages": frozenset(stages or ()), "mode": mode}
        part = None if stages is None else self.first.within(**scope)
        parts = [part if each.scope.actions == here else each for each in self.parts]
        return replace(self, parts=tuple(dict.fromkeys(filter(None, (*parts, part)))))

    @cached_property
    def as_rivals(self) -> list["Suspect"]:
        forms = []
        is_on_sxyp = READ | SXY2 in self.actions and READ | SXYP not in self.actions
        for rival in self.rivals:
            others = [
                rival.within(
                    actions=e.actions, stages=e.scope.stages if rival.edits else frozenset()
                )
                for e in self.parts[1:]
                if not rival.is_in_registers
            ]
            # What a write does to SXY2 shows in SXYP, so a read that does the same must too.
            others += [rival.within(actions=frozenset({READ | SXYP}))] * (
                is_on_sxyp and bool(rival.edit)
            )
            rivals = (self.first, *(each for each in self.rivals if each is not rival))
            forms.append(Suspect((rival, *others), rivals))
        return forms


class Theory:
    def __init__(self, suspects: Iterable[Suspect] = ()) -> None:
        self.suspects = tuple(each for each in suspects if each.parts)
        self.causes: Causes = frozenset().union(*(each.names for each in self.suspects))
        self.heads = {each.first.head for each in self.suspects}

    @classmethod
    def of(cls, causes: Causes) -> "Theory":
        suspects = []
        for cause, part in ((each, e) for each in sorted(causes) for e in parts_of(each)):
            reach = reach_of(part, causes)
            places = [frozenset({each}) for each in sorted(reach.intersection(COMMANDS))]
            places += filter(None, [reach.difference(COMMANDS)])
            is_whole = part.is_in_registers or part.runs
            parts = (part,) if is_whole else tuple(part.within(actions=each) for each in places)
            suspects.append(Suspect(parts, origin=cause))
        return cls(suspects)

    def without(self, *suspects: Suspect) -> "Theory":
        return Theory(each for each in self.suspects if each not in suspects)

    def effects(
        self, evidence: Evidence, *suspects: Suspect, most: int | None = None
    ) -> dict[int, Effect]:
        """In the first steps where they matter. A write that the read undoes only does so later."""
        without, tried = self.without(*suspects).causes, {e for s in suspects for e in s.tried_in}
        for actions in (tried, COMMANDS, [SEQUENCES]):
            own = (each for each in evidence.actions if each in actions)
            effects = ((each, evidence.effect(without, self.causes, each)) for each in own)
            if found := dict(islice((each for each in effects if each[1].matters.any()), most)):
                break
        return found

    def nodes(self, *parts: Cause) -> list[Node]:
        tapes = ((part, tape_of(self.causes, each)) for part in parts for each in part.actions)
        return [node for part, tape in tapes for edit in part.edits for node in edit.nodes(tape)]

    def could_change(self, part: Cause, here: Iterable[int]) -> list[Node]:
        """If it were in every stage of those actions."""
        tapes = (tape_of(self.causes, each) for each in here if each in part.home)
        return [node for tape in tapes for node in _anywhere(part, tape)]

    def expected_in(self, command: int, is_bold: bool) -> "Theory":
        """Code is shared, so a mistake in a named stage is likely in that stage here too. A bold
        guess takes a quirk, or a mistake of two commands, to be in every stage."""
        suspects, here = [], frozenset({command})
        for each in self.suspects:
            commands = each.actions.intersection(COMMANDS)
            stages = {node.stage for node in self.could_change(each.first, here)}
            if commands and command not in commands and stages:
                is_common = len(commands) > 1 or not each.first.edit
                known = {node.stage for node in self.nodes(*each.parts)}
                if is_bold and is_common and not each.first.head.startswith(STATEMENTS):
                    each = each.placed(here)
                elif stages := stages & (
                    known - ANY_COMMAND | known & {"main"} if is_common else known - ANY_COMMAND
                ):
                    each = each.placed(here, stages)
            suspects.append(each)
        return Theory(suspects)


@lru_cache(maxsize=1 << 14)
def _anywhere(part: Cause, tape: Tape) -> list[Node]:
    edits = part.within(stages=frozenset(), actions=frozenset()).edits
    return [node for edit in edits for node in edit.nodes(tape)]
