"""Make causes of suspects: one for each mistake that an author made, in the fewest words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, product

from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.diagnosis.theory import Suspect, Theory, nodes_of
from gtefuzz.models.cases import KIND_MASK, NOTHING, READ, REGISTER_MASK, WRITE
from gtefuzz.models.causes import NO_CAUSES, Causes, routes
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import parts_of, reach_of
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.edits.scope import COMMANDS
from gtefuzz.models.graph.nodes import Node
from gtefuzz.models.graph.sites import FAMILIES, family_of
from gtefuzz.models.lanes import anywhere
from gtefuzz.models.registers import FLAG

_CHANCE = 0.1  # of the cases that an edit changes, those in which another bug may undo it
_NARROWEST = 16  # bits that a register has; two slips to a narrower type are likely one
_FEW = 2
_MANY = 0.5  # of the commands that a mask would lose


def with_mask(evidence: Evidence, theory: Theory) -> Theory:
    """Many commands that run as others are one mask that is too narrow."""
    routed = [e for e in theory.suspects if not e.parts[0].edits and e.parts[0].head not in QUIRKS]
    for bit in range(6):
        (mask,) = parts_of(f"{routes.MASK}={NUMBER_MASK ^ 1 << bit:#x}")
        lost = [each for each in routed if each.actions <= mask.home]
        is_moved = any(each.parts[0].head.startswith(routes.RUNS_AS) for each in lost)
        if len(lost) > _MANY * len(mask.home) and (is_moved or lost == routed):
            masked = Theory((*theory.suspects, Suspect((mask,))))
            for each in lost:
                if evidence.is_no_worse(theory.causes, masked.without(each).causes, each.actions):
                    masked = masked.without(each)
            return masked if len(masked.suspects) < len(theory.suspects) else theory
    return theory


def spelt(evidence: Evidence, theory: Theory, suspects: Sequence[Suspect]) -> str:
    """Those of one mistake, each in its widest form that no case contradicts."""
    alike: dict[object, list[Cause]] = defaultdict(list)
    for part in (part for each in suspects for part in each.parts):
        alike[part.head, part.scope[1:4], part.scope.mode].append(part)
    causes, names = theory.causes, set[str]()
    for parts in alike.values():
        others, own = causes - {each.name for each in parts}, Suspect(tuple(parts))
        for form in _forms(parts, theory.causes):
            wider = Suspect(tuple(e.within(actions=reach_of(e, causes)) for e in form))
            is_tested = wider.actions & {*COMMANDS} <= {*evidence.actions} or not form[0].edit
            after = others | {each.name for each in form}
            if is_tested and evidence.is_no_worse(causes, after, wider.tried_in | own.tried_in):
                causes, names = after, names | after - others
                break
        else:
            names |= own.names
    return "/".join(sorted(names))


def _forms(parts: Sequence[Cause], causes: Causes) -> Iterator[list[Cause]]:
    """The last means just what the parts do."""
    first, anywhere = parts[0], frozenset[int]()
    stages = {e: frozenset(n.stage for n in nodes_of(e, causes)) for e in parts}
    reach = {each: reach_of(each, causes) for each in parts}
    every_stage, actions = frozenset[str]().union(*stages.values()), anywhere.union(*reach.values())
    if not first.edits and first.head not in QUIRKS:
        yield [first.within(actions=actions) if first.scope.actions else first]
        return
    # Few cases of a transfer have the values that tell, so no mismatch there proves little.
    is_in_commands = actions <= {*COMMANDS}
    widest = reach_of(first.within(stages=frozenset(), actions=anywhere), causes)
    wide = (
        widest & {*COMMANDS} if is_in_commands and first.edit and widest - {*COMMANDS} else anywhere
    )
    forms = list(product((wide, actions), (frozenset[str](), every_stage)))
    if len(actions) <= _FEW or "main" in every_stage:  # then commands say more than stages do
        forms[1:3] = forms[2], forms[1]
    for within, kept in forms:
        if is_in_commands or within or first.is_in_registers or widest == actions:
            yield [first.within(stages=kept, actions=within)]
    by_stages: dict[frozenset[str], frozenset[int]] = defaultdict(frozenset)
    for each in parts:
        by_stages[stages[each]] |= reach[each]
    yield [first.within(stages=kept, actions=within) for kept, within in by_stages.items()]


class Mistakes:
    """Which suspects are one mistake, and so one finding."""

    def __init__(self, evidence: Evidence, theory: Theory) -> None:
        self._evidence, self._theory = evidence, theory
        self._nodes = {
            each: [node for part in each.parts for node in nodes_of(part, theory.causes)]
            for each in theory.suspects
        }
        self._reach = {
            e: {n.action for n in nodes} or e.actions for e, nodes in self._nodes.items()
        }

    def grouped(self) -> list[list[Suspect]]:
        mistakes = {each: [each] for each in self._theory.suspects}
        for first, second in combinations(self._theory.suspects, 2):
            if mistakes[first] is not mistakes[second] and self._are_one(first, second):
                joined = mistakes[first] + mistakes[second]
                mistakes |= dict.fromkeys(joined, joined)
        return list({id(each): each for each in mistakes.values()}.values())

    def _are_one(self, first: Suspect, second: Suspect) -> bool:
        ours, theirs = first.parts[0], second.parts[0]
        if first.origin and second.origin:
            return first.origin == second.origin
        if ours.head == theirs.head:
            return True
        reach, other = self._reach[first], self._reach[second]
        if (reach | other).isdisjoint(COMMANDS):
            is_named = ours.head in QUIRKS or theirs.head in QUIRKS
            if (
                not is_named
                and _families(reach) == _families(other)
                and (reach & other or _kind(ours) == _kind(theirs))
            ):
                return True
        if ours.head.startswith(routes.MASK) or theirs.head.startswith(routes.MASK):
            return routes.NOTHING in (ours.head, theirs.head) and (reach <= other or other <= reach)
        if ours.edit and theirs.edit:
            if ours.edit[1:3] == theirs.edit[1:3]:
                operations = {
                    each.head.partition(":")[0].partition(".")[2] for each in (ours, theirs)
                }
                is_nested = reach <= other or other <= reach
                if _is_kin(ours, theirs) or (
                    is_nested and len(operations) == 1 and operations != {""}
                ):
                    return True
            if reach == other and self._share_a_line(first, second):
                return True
        return self._needs(first, second) or self._needs(second, first)

    def _share_a_line(self, *suspects: Suspect) -> bool:
        """Of two in the same steps."""
        ours, theirs = ({(e.stage, _statement(e)) for e in self._nodes[each]} for each in suspects)
        rows = [each.parts[0].scope.rows for each in suspects]
        changes = {each.parts[0].edits[0].change for each in suspects}
        is_misplaced = bool(changes & {"to", "skipped"}) and "from-row" in changes
        is_one_row = rows[0] == rows[1] or not all(rows) or len(changes) == 1
        return ours == theirs and (is_one_row or is_misplaced)

    def _needs(self, suspect: Suspect, other: Suspect) -> bool:
        """Whether it does nothing, or spoils values, unless the other is there too."""
        is_in_registers = NOTHING in suspect.tried_in | other.tried_in
        shared = suspect.tried_in if is_in_registers else suspect.tried_in & other.tried_in
        if not shared or (
            is_in_registers
            and _families(self._reach[other], NOTHING).isdisjoint(self._registers(suspect))
        ):
            return False
        without = self._theory.without(suspect, other).causes
        changed = spoilt = 0
        for action in [each for each in self._evidence.actions if each in shared][:2]:
            effect = self._evidence.effect(without, without | suspect.names, action)
            changed += int(effect.matters.sum())
            spoilt += int((anywhere(effect.changed[:FLAG]) & ~anywhere(effect.before.wrong)).sum())
        is_idle = not changed and not self._does_anything_alone(suspect)
        return is_idle or spoilt > _CHANCE * changed

    def _does_anything_alone(self, suspect: Suspect) -> bool:
        tried = (each for each in self._evidence.actions if each in suspect.tried_in)
        return any(self._evidence.effect(NO_CAUSES, suspect.names, e).matters.any() for e in tried)

    def _registers(self, suspect: Suspect) -> set[tuple[int, str]]:
        loads = (WRITE | e.operands[0] for e in self._nodes[suspect] if e.op == "load")
        return _families({*loads, *self._reach[suspect]}, NOTHING)


def _families(actions: set[int], kind: int = KIND_MASK) -> set[tuple[int, str]]:
    transfers = (each for each in actions if each & KIND_MASK in (WRITE, READ))
    return {(each & kind, family_of(each & REGISTER_MASK)) for each in transfers}


def _kind(part: Cause) -> str:
    return part.edit.change if part.edit else part.head.partition("=")[0]


def _statement(node: Node) -> str:
    role = node.role.removesuffix("-limit").removesuffix("-fifo").removesuffix("-sum")
    return {"sum": "mac", "colour": "rgb", "screen": "sxy"}.get(role, role)


def _is_kin(first: Cause, second: Cause) -> bool:
    """Whether the same change at both sites is likelier one line than two."""
    (ours,), (theirs,) = first.edits, second.edits
    roles, size = {each.site.partition(".")[0] for each in (ours, theirs)}, abs(ours.value)
    if not FAMILIES.isdisjoint(roles):
        return True
    if ours.change in ("flag", "only", "op", "skipped") or (ours.change == "is" and size <= 0xFF):
        return len(roles) == 1 and ours.scope == theirs.scope
    if ours.change == "is" or (ours.change == "wraps" and size >= _NARROWEST):
        return len(roles) == 1
    return True
