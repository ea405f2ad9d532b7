"""A cause is given only once it has held on cases that the search never saw."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.diagnosis.cells import Effect
from gtefuzz.fuzzer.diagnosis.evidence import SEQUENCES, Evidence
from gtefuzz.fuzzer.diagnosis.focus import final_stores
from gtefuzz.fuzzer.diagnosis.theory import Suspect, Theory
from gtefuzz.fuzzer.generation.probes import probes, single_steps
from gtefuzz.fuzzer.generation.sequences import of_actions
from gtefuzz.fuzzer.generation.variations import variations
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import KIND_MASK, NOTHING, WRITE
from gtefuzz.models.causes import model_with
from gtefuzz.models.causes.model import tape_of
from gtefuzz.models.edits.scope import COMMANDS
from gtefuzz.models.graph.nodes import FIELD_TARGETS
from gtefuzz.models.graph.sites import family_of
from gtefuzz.models.lanes import anywhere
from gtefuzz.models.outputs import FAMILIES, bits_of
from gtefuzz.models.registers import FLAG

_NEAR, _FAR, _FEWEST_A_STEP = 768, 384, 48  # fresh cases, which the steps of a cause share
_STEPS_TESTED = 3  # the run goes on to test it in all
_REFUTED = 0.1  # of the cases where a cause matters, which another bug may undo
_RARELY = 0.02  # of those, which another bug may spoil in the same outputs
_GARBAGE = 0.75  # of those, in which FLAG stays wrong
_TELLING = 24  # cases on each side of a cause, for a leftover's keeping to one side to be no chance
_A_WRITE = 16  # cases
_FAMILIES = np.array([family_of(register) for register in range(64)])


def fresh_cases(
    evidence: Evidence, theory: Theory, suspects: Sequence[Suspect], rng: Generator
) -> Iterator[Batch]:
    """Near those in which they matter, and far from them; and the steps of wrong sequences."""
    far: dict[int, int] = {}
    for effects in (theory.effects(evidence, each, most=_STEPS_TESTED) for each in suspects):
        for action, effect in effects.items():
            count = max(_FEWEST_A_STEP, _NEAR // len(effects))
            yield variations(effect.after.seen.cases[effect.matters], count, rng)
            far[action] = max(far.get(action, 0), _FAR // len(effects))
    yield from (probes([each], count, rng) for each, count in far.items() if each != SEQUENCES)
    if SEQUENCES in evidence.actions:
        wrong = evidence.under(theory.causes, SEQUENCES).seen.mismatches.cases[:_FEWEST_A_STEP]
        yield single_steps(wrong, model_with(theory.causes)) if len(wrong) else wrong


def after_commands(
    evidence: Evidence, theory: Theory, suspect: Suspect, rng: Generator
) -> Callable[[Theory], bool]:
    """A test of its writes. On an empty GTE, one that stores nothing passes for one of zero."""
    written = [each ^ WRITE for each in sorted(suspect.actions) if each & KIND_MASK == WRITE]
    commands = [each for each in evidence.actions if each in COMMANDS]
    pairs = []
    for register in written:
        storing = (e for e in commands if register in final_stores(tape_of(theory.causes, e)))
        if command := next(storing, None):
            pairs.append((command, WRITE | register))
    if not pairs:
        return lambda _: True
    seen = evidence.ask(of_actions(np.array(pairs, np.uint32).T.repeat(_A_WRITE, axis=1), rng))
    return lambda tried: not seen.under(tried.causes).wrong.registers[written].any()


def unrefuted(evidence: Evidence, theory: Theory, suspect: Suspect) -> Suspect:
    """Without the commands that refute it, unless one is where it has just been found."""
    effects = theory.effects(evidence, suspect) if suspect.actions <= COMMANDS else {}
    home = frozenset() if suspect.origin else suspect.first.actions
    for action, effect in effects.items():
        if action not in home and _refutes(effect):
            suspect = suspect.placed(frozenset({action}), None)
    return suspect


def holds(evidence: Evidence, theory: Theory, suspect: Suspect) -> bool:
    """No step refutes it, and in one at least it leaves nothing wrong that has to do with it.
    Anything less may be only a part of the truth."""
    effects = theory.effects(evidence, suspect).values()
    if any(map(_refutes, effects)):
        return False
    if suspect.origin or (effects and suspect.first.runs):
        return True
    allowed = 0 if suspect.first.is_odd else _RARELY
    is_whole = any(
        _leftovers(each) <= allowed * each.matters.sum() and not _is_among_garbage(each)
        for each in effects
    )
    return is_whole and 2 * sum(map(_has_shadow, effects)) < len(effects)


def on_sound_registers(evidence: Evidence, theory: Theory) -> Iterator[Suspect]:
    """A register that stays wrong with no command may be why a command seems to take another."""
    judged = [evidence.under(theory.causes, each) for each in evidence.actions if each == NOTHING]
    unsound = {family for each in judged for family in _FAMILIES[each.wrong.any(axis=1)]}
    for each in theory.suspects:
        loads = (e for e in theory.nodes(*each.parts) if e.op == "load" and e.action in COMMANDS)
        taken = [node.operands[0] for node in loads]
        taken += (
            FIELD_TARGETS[e.value].register if e.value in FIELD_TARGETS else e.value
            for e in each.first.edits
            if e.change == "to"
        )
        if each.origin or unsound.isdisjoint(map(family_of, taken)):
            yield each


def _refutes(effect: Effect) -> bool:
    """Only another bug can excuse a cell that it spoils."""
    is_alone = effect.after.cost and not (effect.after.wrong & effect.before.wrong).any()
    return bool(is_alone or effect.refutes.sum() > 2 + _REFUTED * effect.matters.sum())


def _leftovers(effect: Effect) -> int:
    """The cases that are still wrong in the first family of values that it can change, or else in
    a flag. What is computed from those may have bugs of its own."""
    changed, wrong = np.bitwise_or.reduce(effect.changed, axis=1), effect.after.wrong
    for family in (each for each in FAMILIES.values() if not each.is_flags):
        if changed[registers := bits_of(family.names) != 0].any():
            return int(anywhere(wrong[registers]).sum())
    bits = changed[FLAG] & 0x7FFFFFFF or changed[FLAG]  # the last only follows the others
    return int(np.count_nonzero((wrong[FLAG] & bits)[effect.matters | ~anywhere(wrong[:FLAG])]))


def _is_among_garbage(effect: Effect) -> bool:
    """Some edit gets a few bits right of a FLAG that is all wrong."""
    is_wrong = effect.after.wrong[FLAG, effect.matters] != 0
    return bool(not effect.changed[:FLAG].any() and is_wrong.mean() > _GARBAGE)


def _has_shadow(effect: Effect) -> bool:
    """Whether some other output is wrong mostly where it matters, and nowhere else."""
    inside, wrong = effect.matters, effect.after.wrong
    if min(inside.sum(), (~inside).sum()) < _TELLING or not wrong.any():
        return False
    outputs = np.vstack([wrong[:FLAG] != 0, wrong[FLAG] >> np.arange(31)[:, np.newaxis] & 1])
    return bool(
        (
            (outputs[:, inside].mean(axis=1) > 0.5) & (outputs[:, ~inside].mean(axis=1) < _RARELY)
        ).any()
    )
