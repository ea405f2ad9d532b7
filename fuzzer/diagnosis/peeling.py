"""Explain the mismatches one edit at a time, starting with the simplest action that is wrong."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.diagnosis import cells
from gtefuzz.fuzzer.diagnosis.candidates import Idea, idea_of
from gtefuzz.fuzzer.diagnosis.choosing import NEARLY, adopt_edit
from gtefuzz.fuzzer.diagnosis.evidence import Effect, is_complete
from gtefuzz.fuzzer.diagnosis.mistakes import tried_in
from gtefuzz.fuzzer.diagnosis.quirks import adopt_quirk, best_quirks, name_in_sequences
from gtefuzz.fuzzer.diagnosis.routes import route_commands, route_write
from gtefuzz.fuzzer.diagnosis.search import Scored, holds, search
from gtefuzz.fuzzer.diagnosis.spreading import retract, reuse
from gtefuzz.fuzzer.diagnosis.theory import Theory
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, NOTHING, WRITE
from gtefuzz.models.causes import quirks_of, tape_of
from gtefuzz.models.commands import reserved_bits
from gtefuzz.models.edits.edit import ACTIONS, COMMANDS, Edit
from gtefuzz.models.lanes import Mask, Words, anywhere

_SEARCHES_AN_ACTION, _FRUITLESS, _MOST_REPLACED, _EQUALS_TRIED = 12, 2, 3, 4
_WRITES = frozenset(WRITE | each for each in reg.STORED)
_ONE_VERTEX = {ACTIONS[f"{e}T"]: ACTIONS[f"{e}S"] for e in ("RTP", "NC", "NCC", "NCD", "DPC")}


def peel(theory: Theory, has_unnamed_bug: bool, deadline: Deadline) -> None:
    peeling = _Peeling(theory, deadline)
    peeling.explain(NOTHING)
    route_commands(theory)
    _set_aside_transfers(theory)
    while not deadline.passed and (actions := theory.open_actions()):
        peeling.explain(actions[0])
    name_in_sequences(theory)
    while theory.hopeless and _drop_a_doubtful_edit(theory, has_unnamed_bug):
        pass
    routed = (each for each in theory.evidence.actions if not theory.runs_its_own_code(each))
    theory.hopeless |= {each for each in routed if len(theory.seen(each).mismatches)}


def _set_aside_transfers(theory: Theory) -> None:
    """A command that takes a register which is wrong anyway cannot be judged."""
    wrong = anywhere(theory.seen(NOTHING).wrong.registers.T)
    theory.evidence.set_aside(wrong)
    registers = set(np.flatnonzero(wrong).tolist())
    for action in filter(None, theory.evidence.actions if registers else ()):
        loads = (node for node in tape_of(theory.causes, action) if node.op == "load")
        if any(node.operands[0] in registers for node in loads):
            theory.hopeless.add(action)


def _spoils_a_command(theory: Theory, edit: Edit) -> bool:
    """A register that reads back wrongly was written well, if a command that takes it is right."""
    others = ~anywhere(theory.seen(NOTHING).wrong.registers.T)
    effects = (theory.effect([edit], each) for each in theory.evidence.actions if each in COMMANDS)
    return any(e.wrong_after[others].any() and not e.wrong_before[others].any() for e in effects)


def _drop_a_doubtful_edit(theory: Theory, has_unnamed_bug: bool) -> bool:
    """One that always leaves its cells wrong is at best a part of something else."""
    causes, evidence = theory.causes, theory.evidence
    for idea in reversed(theory.ideas):
        edits = {each for each in theory.edits if idea_of(each) == idea}
        actions = {a for edit in edits for a in tried_in(causes, edit)} & {*evidence.actions}
        effects = [evidence.effect(causes - {*map(str, edits)}, causes, each) for each in actions]
        if not is_complete(effects, has_unnamed_bug):
            theory.parts -= edits
            theory.hopeless |= actions
            return True
    return False


class _Peeling:
    def __init__(self, theory: Theory, deadline: Deadline) -> None:
        self._theory, self._deadline = theory, deadline
        self._searches, self._doubted = Counter[int](), set[frozenset[Idea]]()
        self._unexplained: list[Words] = []  # the wrong cells of each action that was given up

    def explain(self, action: int) -> None:
        while self._theory.is_open(action) and not self._deadline.passed:
            if not self._improve(action) and not self._start_again(action):
                self._theory.hopeless.add(action)
        if self._searches[action] > 1 and not self._deadline.passed:
            self._start_again(action)

    def _improve(self, action: int) -> bool:
        """The cheap ways first. A quirk that explains only a part must stand up to the edits."""
        theory = self._theory
        if retract(theory, action):
            return True
        quirks, familiar = best_quirks(theory, action), quirks_of(theory.causes, None)
        sure = [name for name, effect in quirks.items() if effect.ends or name in familiar]
        to_beat = max((each.gain for each in quirks.values()), default=0)
        if not sure and (
            route_write(theory, action) or reuse(theory, action) or self._search(action, to_beat)
        ):
            return True
        if quirks:
            adopt_quirk(theory, sure or list(quirks), action)
        return bool(quirks)

    def _search(self, action: int, to_beat: int) -> bool:
        theory, seen = self._theory, self._theory.seen(action)
        wrong = np.bitwise_or.reduce(cells.wrong_cells(seen.mismatches), axis=1)
        if action in COMMANDS and np.all(
            seen.mismatches.cases.values & reserved_bits(action ^ COMMAND)
        ):
            wrong[:] = 0  # it is the decoder's, whichever cells it spoils
        # A bug that no edit expresses would otherwise be searched for in every command that has it.
        failures = sum(not (wrong & ~each).any() for each in self._unexplained)
        is_futile = failures >= _FRUITLESS or _ONE_VERTEX.get(action) in theory.hopeless
        for focus in _foci(seen, action):
            self._searches[action] += 1
            if is_futile or self._searches[action] > _SEARCHES_AN_ACTION or self._deadline.passed:
                break
            found = search(seen, action, focus, theory.rng)
            if action == NOTHING and found and _spoils_a_command(theory, found[0].edit):
                found = search(seen, action, focus, theory.rng, sound=_WRITES) or found
            effect = self._best_effect(found, action)
            if effect.helps and (effect.ends or effect.gain * NEARLY > to_beat):
                adopt_edit(theory, found, action)
                return True
            if to_beat:
                return False
        self._unexplained.append(wrong)
        return False

    def _best_effect(self, found: Sequence[Scored], action: int) -> Effect:
        """The search saw a sample, so the first may spoil cases that one of its equals does not."""
        effect = self._theory.effect((each.edit for each in found[:1]), action)
        for each in found[1:_EQUALS_TRIED]:
            if not effect.helps and each.score == found[0].score:
                effect = self._theory.effect([each.edit], action)
        return effect

    def _start_again(self, action: int) -> bool:
        """An edit may only have come close, or have been half of a single one that is better."""
        theory = self._theory
        own = {each for each in theory.edits if each.scope.actions == {action}}
        ideas = frozenset(map(idea_of, own))
        if not 0 < len(own) <= _MOST_REPLACED or ideas in self._doubted:
            return False
        self._doubted.add(ideas)
        left, without = theory.seen(action), theory.causes - {*map(str, own)}
        seen = theory.evidence.under(without, action)
        focus = seen.wrong.any() & left.wrong.any()
        found = search(seen, action, focus if focus.any() else seen.wrong.any(), theory.rng)
        cost = theory.evidence.cost(without | {str(each.edit) for each in found[:1]}, [action])
        if not found or (cost, 1) >= (cells.cost(left), len(own)) or cost > cells.cost(left) / 2:
            return False
        replaced = [each for each in theory.edits if idea_of(each) in ideas]
        theory.parts -= {*replaced}
        theory.hopeless -= {action for each in replaced for action in each.scope.actions}
        adopt_edit(theory, found, action)
        return True


def _foci(seen: Comparison, action: int) -> Iterator[Mask]:
    """All mismatches; and then, if no edit is found, some that may show one bug alone."""
    yield (wrong := seen.wrong.any())
    values = np.count_nonzero(seen.wrong.registers[: reg.FLAG], axis=0)
    if not np.array_equal(least := wrong & (values == values[wrong].min()), wrong):
        yield least
    halves = [wrong & holds((("sf", sf),), seen) for sf in (0, 1)]
    if action in COMMANDS and all(each.any() for each in halves):
        yield from sorted(halves, key=np.count_nonzero, reverse=True)
