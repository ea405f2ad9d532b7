"""Which row of a worked case to mark, given the reads that a target got wrong."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, Step
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import by_action, tape_of
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.execution import Machine
from gtefuzz.reports.worksheet import Row, Sheet, Term, sheet_of

BEFORE_ALL = -1  # the position of the writes that load a case's state of zeros
_COMPUTED_WHEN_READ = (reg.IRGB, reg.ORGB, reg.LZCR)


class Working:
    """A case on one model. A tape is slow, so a step has a sheet only once it is asked for."""

    def __init__(self, steps: Sequence[Step], causes: Causes = frozenset()) -> None:
        self.steps, self.causes = steps, causes
        machine = Machine(model_with(causes))
        self.states, self.answers = [tuple(machine.slots)], []
        for step in steps:
            self.answers.append(machine.step(*step))
            self.states.append(tuple(machine.slots))
        self._sheets: dict[int, Sheet] = {}

    def sheet(self, position: int) -> Sheet:
        if position not in self._sheets:
            step, slots = self.steps[position], self.states[position]
            self._sheets[position] = sheet_of(self.causes, step, slots)
        return self._sheets[position]

    def route(self, position: int) -> Cause | None:
        """What sends a command to other code than its own."""
        step = self.steps[position]
        parts = by_action(self.causes).get(step.action, ()) if step.kind == COMMAND else ()
        return next((each for each in parts if not each.edits and each.head not in QUIRKS), None)


class Mark(NamedTuple):
    """With neither row, it is on the step as a whole."""

    position: int
    ours: Row | None = None
    theirs: Row | None = None


def sources(reference: Working, read: int, actual: int) -> list[Mark]:
    """The rows behind a wrong read. The first is the earliest whose output it contradicts."""
    register = reference.steps[read].register
    register = reg.SXY2 if register == reg.SXYP else register
    bits = reference.answers[read] ^ actual
    if register in _COMPUTED_WHEN_READ or (register == reg.FLAG and not bits & reg.FLAG_WRITABLE):
        return [Mark(read, [*reference.sheet(read).rows.values()][-1])]
    for position in reversed(range(read)):
        step = reference.steps[position]
        tape = tape_of(reference.causes, step.action)
        if not any(node.op == "store" and node.operands[2] == register for node in tape):
            continue
        if step.kind != COMMAND:
            return [Mark(position)]
        sheet = reference.sheet(position)
        owners = [row for row in sheet.rows.values() if register == reg.FLAG and row.bits & bits]
        raisers = (row for row in owners if row.raised & bits)
        # Any check that owns a bit too many may have set it, so none is contradicted for sure.
        others = (row for row in owners if row.bits & bits & actual and row.term.value)
        return [Mark(position, row) for row in (*raisers, *sheet.stores_to(register), *others)]
    return [Mark(read)]


class Parting:
    """Follows a wrong read back, through rows that differ, to those whose operands do not.

    Such a row is wrong by itself, and matters to the read.
    """

    def __init__(self, reference: Working, target: Working) -> None:
        self._sides = reference, target
        self._found: dict[tuple[int, object, bool], bool] = {}
        self._waiting: list[tuple[int, int]] = []  # registers that differ before a step
        self._marks: list[Mark] = []

    def first(self, reads: Sequence[int]) -> Mark | None:
        for read in reads:
            self._differs(read, [*self._sides[0].sheet(read).rows][-1])
        # Steps are taken from a list, since a chain of them would be too deep to recurse into.
        while self._waiting:
            self._follow_register(*self._waiting.pop())
        if not self._marks:
            return None
        first = min(self._marks, key=self._order)
        if first.ours and not first.theirs:
            # A quirk may do the same job in a row of another name.
            others = (e for e in self._marks if e.position == first.position and not e.ours)
            return first._replace(theirs=min(others, key=self._order, default=first).theirs)
        return first

    def _order(self, mark: Mark) -> tuple[int, bool, int]:
        row = mark.ours or mark.theirs
        return mark.position, not mark.ours, row.index if row else 0

    def _follow_register(self, before: int, register: int) -> None:
        for position in reversed(range(before)):
            states = (side.states[position : position + 2] for side in self._sides)
            if all(old[register] == new[register] for old, new in states):
                continue
            if self._sides[1].route(position):
                self._marks.append(Mark(position))
            else:
                for row in (r for s in self._sides for r in s.sheet(position).stores_to(register)):
                    self._differs(position, row.key)
            return
        self._marks.append(Mark(BEFORE_ALL))

    def _differs(self, position: int, key: object, by_flag: bool = False) -> bool:
        """Whether the two sides disagree there: in the result, or else in the bits it raises."""
        if (position, key, by_flag) not in self._found:
            self._found[position, key, by_flag] = False  # a row may take its own register
            self._found[position, key, by_flag] = self._follow(position, key, by_flag)
        return self._found[position, key, by_flag]

    def _follow(self, position: int, key: object, by_flag: bool) -> bool:
        sheets = [side.sheet(position) for side in self._sides]
        ours, theirs = (sheet.rows.get(key) for sheet in sheets)
        rows = [row for row in (ours, theirs) if row]
        if by_flag:
            bits = sheets[0].flags ^ sheets[1].flags
            if _flag_effect(ours, bits) == _flag_effect(theirs, bits):
                return False
        elif ours and theirs and _outcome(ours) == _outcome(theirs):
            return False
        terms = [(by_flag and row.tested) or row.term for row in rows]
        terms += [row.floor for row in rows if row.floor]
        fed_wrongly = [each for term in terms for each in self._operands_differ(position, term)]
        if any(fed_wrongly):
            return True
        if not by_flag and all(_only_hands_on(row, len(rows) == 2) for row in rows):
            return False
        self._marks.append(Mark(position, ours, theirs))
        return True

    def _operands_differ(self, position: int, term: Term) -> Iterator[bool]:
        for leaf in term.leaves():
            for row in leaf.rows:
                yield self._differs(position, row.key, leaf.op == "flag" and row.is_check)
            if leaf.register is not None and leaf.register < len(reg.NAMES) and not leaf.rows:
                ours, theirs = (side.states[position][leaf.register] for side in self._sides)
                if ours != theirs:
                    self._waiting.append((position, leaf.register))
                    yield True


def _flag_effect(row: Row | None, bits: int) -> tuple[int, int]:
    return (row.raised & bits, row.cleared & bits) if row else (0, 0)


def _outcome(row: Row) -> tuple[int, int | None, int]:
    return row.result, row.target, row.term.value & 0xFFFFFFFF if row.node.op == "store" else 0


def _only_hands_on(row: Row, paired: bool) -> bool:
    """Such a row is part of the formula of the next, which is the one to mark."""
    if row.is_check:
        return row.is_idle if paired else row.result == row.term.value
    return not paired and row.node.op != "store"
