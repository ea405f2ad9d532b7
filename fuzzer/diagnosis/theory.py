"""What is supposed of the target so far, and the moves that lead from there to a better theory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from gtefuzz.fuzzer.diagnosis.focus import ANY_COMMAND, Focus
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING, READ, REGISTER_MASK, WRITE
from gtefuzz.models.causes import Causes
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import parts_of, reach_of, tape_of
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.edits.edit import Edit
from gtefuzz.models.edits.scope import COMMANDS
from gtefuzz.models.graph.nodes import Node, Tape
from gtefuzz.models.graph.sites import FAMILIES, family_of


@dataclass(frozen=True, eq=False)
class Suspect:
    """One mistake, with a part for each command or transfer that has it."""

    parts: tuple[Cause, ...]  # the first is where it was found
    rivals: tuple[Cause, ...] = ()  # that fitted as well there
    origin: str = ""  # the known cause that it is a piece of, as that was spelt

    @cached_property
    def names(self) -> Causes:
        return frozenset(each.name for each in self.parts)

    @cached_property
    def actions(self) -> set[int]:
        return {action for part in self.parts for action in part.actions}

    @property
    def tried_in(self) -> set[int]:
        """The actions whose cases show it."""
        own = {WRITE | e & REGISTER_MASK if e & KIND_MASK == READ else e for e in self.actions}
        return own if own <= {*COMMANDS} else own | {NOTHING}

    def placed(self, actions: frozenset[int], part: Cause | None) -> "Suspect":
        """With this in the place of what it has in those actions."""
        parts = [part if each.scope.actions == actions else each for each in self.parts]
        return replace(self, parts=tuple(dict.fromkeys(filter(None, (*parts, part)))))

    def as_rival(self, rival: Cause) -> "Suspect":
        others = (
            rival.within(
                actions=each.actions, stages=frozenset() if rival.override else each.scope.stages
            )
            for each in self.parts[1:]
        )
        rivals = tuple(each for each in self.rivals if each is not rival)
        return Suspect((rival, *(() if rival.is_in_registers else others)), rivals)


@dataclass(frozen=True)
class Move:
    dropped: tuple[Suspect, ...]
    added: Suspect


class Theory:
    def __init__(self, suspects: Iterable[Suspect] = ()) -> None:
        self.suspects = tuple(each for each in suspects if each.parts)
        self.causes: Causes = frozenset().union(*(each.names for each in self.suspects))

    @classmethod
    def of(cls, causes: Causes) -> "Theory":
        suspects = []
        for cause, part in ((each, e) for each in sorted(causes) for e in parts_of(each)):
            reach = reach_of(part, causes)
            places = [frozenset({each}) for each in sorted(reach.intersection(COMMANDS))]
            places += filter(None, [reach.difference(COMMANDS)])
            is_whole = part.is_in_registers or part.head.startswith("opcode")
            parts = (part,) if is_whole else tuple(part.within(actions=each) for each in places)
            suspects.append(Suspect(parts, origin=cause))
        return cls(suspects)

    def after(self, move: Move) -> "Theory":
        return Theory((*self.without(*move.dropped).suspects, move.added))

    def without(self, *suspects: Suspect) -> "Theory":
        return Theory(each for each in self.suspects if each not in suspects)

    def _nodes(self, part: Cause, actions: Iterable[int]) -> list[Node]:
        tapes = [tape_of(self.causes, each) for each in actions if each in part.home]
        return [
            node
            for edit in part.whole_edits
            for tape in tapes
            for node in _anywhere(part, edit, tape)
        ]

    def expected_in(self, action: int, is_bold: bool) -> "Theory":
        """Code is shared, so a mistake in a named stage is likely in that stage here too. A bold
        guess takes a quirk, or a mistake of two commands, to be in every stage."""
        suspects, here = [], frozenset({action})
        for each in self.suspects:
            first, commands = each.parts[0], each.actions.intersection(COMMANDS)
            if commands and action not in commands and (nodes := self._nodes(first, here)):
                is_common = len(commands) > 1 or not first.edit
                known = {e.stage for part in each.parts for e in nodes_of(part, self.causes)}
                stages = {node.stage for node in nodes} & (
                    known if is_common else known - ANY_COMMAND
                )
                if stages or (is_bold and is_common):
                    kept = frozenset(() if is_bold and is_common else stages)
                    each = each.placed(here, first.within(actions=here, stages=kept))
            suspects.append(each)
        return Theory(suspects)

    def refits(self, focus: Focus) -> Iterator[Move]:
        """Each suspect in other stages of this step, or in none, or in the form of a rival."""
        here, cone = focus.actions, {*focus.cone.nodes}
        registers = {focus.register, *focus.cone.inputs}
        for each in self.suspects:
            is_here = any(part.scope.actions == here for part in each.parts)
            is_near = is_here or any(
                e & KIND_MASK != COMMAND and e & REGISTER_MASK in registers for e in each.actions
            )
            # A rival that happens to fit another register too is no reason to call two bugs one.
            is_kin = (
                is_near
                or focus.is_of_command
                or family_of(focus.register) in {family_of(e & REGISTER_MASK) for e in each.actions}
            )
            forms = [each, *map(each.as_rival, each.rivals if is_kin else ())]
            found = [each.placed(here, None)] * is_here
            for form in forms:
                first = form.parts[0]
                nodes = self._nodes(first, here) if _may_reach(first, focus.action) else []
                if first.is_in_registers:
                    found += [form] * (is_near and form is not each)
                    continue
                if first.override and here <= first.home:
                    found.append(form.placed(here, first.within(actions=here)))
                elif not cone.isdisjoint(nodes) or (is_here and nodes):
                    stages = _subsets({node.stage for node in nodes}, form is each)
                    found += (
                        form.placed(here, first.within(actions=here, stages=e)) for e in stages
                    )
                if is_near and form is not each:
                    found.append(form.placed(here, None))
            if is_here and each.parts[0].scope.mode:
                found.append(replace(each, parts=tuple(e.within(mode=()) for e in each.parts)))
            yield from (Move((each,), other) for other in found if other.names != each.names)

    def quirks(self, focus: Focus) -> Iterator[Move]:
        """In the place of any that they cannot be combined with. A wrong write that the read
        undoes shows only in a command."""
        here, heads = focus.actions, {each.parts[0].head for each in self.suspects}
        registers = {focus.register, *focus.cone.inputs}
        for quirk in (each for each in QUIRKS.values() if each.head not in heads):
            is_undone = any({WRITE | each, READ | each} <= quirk.home for each in registers)
            if quirk.is_in_registers and not (is_undone or quirk.home & here - {*COMMANDS}):
                continue
            part = quirk if quirk.is_in_registers else quirk.within(actions=here)
            if part.actions and (
                part.override or part is quirk or {*self._nodes(part, here)} & {*focus.cone.nodes}
            ):
                clashing = (
                    e
                    for e in self.suspects
                    if e.parts[0].replaces & quirk.replaces and e.actions & part.actions
                )
                yield Move(tuple(clashing), Suspect((part,)))


def nodes_of(part: Cause, causes: Causes) -> list[Node]:
    tapes = (tape_of(causes, each) for each in sorted(part.actions))
    return [node for tape in tapes for edit in part.edits for node in edit.nodes(tape)]


def _may_reach(part: Cause, action: int) -> bool:
    """Commands and transfers share only the types of registers, and FLAG's last bit."""
    is_alike = (part.actions <= {*COMMANDS}) == (action in COMMANDS)
    return is_alike or part.head.partition(":")[0].partition(".")[0] in (*FAMILIES, "bit31")


def _anywhere(part: Cause, edit: Edit, tape: Tape) -> list[Node]:
    """What a part would change in any stage of any action."""
    scope = edit.scope.inside(part.scope._replace(stages=frozenset(), actions=frozenset()))
    return edit._replace(scope=scope).nodes(tape) if scope else []


def _subsets(stages: set[str], is_thorough: bool) -> Iterator[frozenset[str]]:
    """All of them first, which needs no name."""
    yield frozenset()
    for size in range(1, len(stages) if is_thorough else min(2, len(stages))):
        yield from map(frozenset, combinations(sorted(stages), size))
