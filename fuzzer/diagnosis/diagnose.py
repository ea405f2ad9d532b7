"""Look for causes, test each on cases that the search never saw, and keep those that hold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.diagnosis.cells import Effect
from gtefuzz.fuzzer.diagnosis.evidence import SEQUENCES, Evidence
from gtefuzz.fuzzer.diagnosis.explaining import Explainer
from gtefuzz.fuzzer.diagnosis.focus import Focus
from gtefuzz.fuzzer.diagnosis.joining import Mistakes, spelt, with_mask
from gtefuzz.fuzzer.diagnosis.theory import Suspect, Theory
from gtefuzz.fuzzer.generation.probes import probes, single_steps
from gtefuzz.fuzzer.generation.variations import variations
from gtefuzz.models.batch import Batch
from gtefuzz.models.causes import NO_CAUSES, Causes, model_with
from gtefuzz.models.graph.sites import family_of
from gtefuzz.models.lanes import anywhere
from gtefuzz.models.registers import FLAG

_ROUNDS = 4  # of searching and testing; a later one has only what the test refuted to do
_NEAR, _FAR = 768, 384  # the fresh cases that a cause is tested on, shared among its steps
_FEWEST_A_STEP = 48
_REFUTED = 0.1  # of the cases where a cause matters, which another bug may undo
_RARELY = 0.02  # of those, which another bug may spoil in the same outputs
_MOST_RIVALS, _FEW_STEPS = 2, 3  # a cause in more steps is too particular to have a twin
_FAMILIES = np.array([family_of(register) for register in range(64)])


@dataclass(frozen=True)
class Explained:
    cause: str
    rivals: tuple[str, ...]  # that no case tells from it
    effects: dict[int, Effect]  # in each action where it matters
    impact: float


def diagnose(
    evidence: Evidence,
    known: Causes = NO_CAUSES,
    deadline: Deadline | None = None,
    tell: Callable[[Focus], None] = lambda _: None,
) -> list[Explained]:
    """A `known` cause keeps its spelling for as long as it fits."""
    rng, start = np.random.default_rng(0), Theory.of(known)
    explainer = Explainer(evidence, start, deadline or Deadline(), rng, tell)
    tested = set(start.causes)
    for _ in range(_ROUNDS):
        for action in evidence.actions:
            explainer.explain(action)
        theory = explainer.theory = _pruned(evidence, explainer.theory, start)
        if not (fresh := [each for each in theory.suspects if not each.names <= tested]):
            break
        if len(evidence.ask(Batch.join([*_fresh_cases(evidence, theory, fresh, rng)]))):
            tested |= theory.causes
    theory = Theory(each for each in theory.suspects if each.parts[0].name in tested)
    while failing := next(
        (e for e in theory.suspects[::-1] if not _holds(evidence, theory, e)), None
    ):
        theory = theory.without(failing)
    theory = with_mask(evidence, theory)
    return [
        _explained(evidence, theory, each, start) for each in Mistakes(evidence, theory).grouped()
    ]


def _effects(evidence: Evidence, theory: Theory, *suspects: Suspect) -> dict[int, Effect]:
    without, tried = theory.without(*suspects).causes, {e for s in suspects for e in s.tried_in}
    found: dict[int, Effect] = {}
    # What a transfer does not show, a command that takes its register may.
    for actions in ([e for e in evidence.actions if e in tried], evidence.actions):
        effects = ((each, evidence.effect(without, theory.causes, each)) for each in actions)
        if found := {each: effect for each, effect in effects if effect.matters.any()}:
            break
    return found


def _pruned(evidence: Evidence, theory: Theory, start: Theory) -> Theory:
    """A later suspect may do the job of an earlier one."""
    for suspect in (each for each in theory.suspects if each not in start.suspects):
        effects = _effects(evidence, theory, suspect).values()
        if sum(each.before.cost - each.after.cost for each in effects) <= 0:
            theory = theory.without(suspect)
    return theory


def _fresh_cases(
    evidence: Evidence, theory: Theory, suspects: Sequence[Suspect], rng: Generator
) -> Iterator[Batch]:
    far: dict[int, int] = {}
    for suspect in suspects:
        effects = _effects(evidence, theory, suspect)
        for action, effect in effects.items():
            count = max(_FEWEST_A_STEP, _NEAR // len(effects))
            yield variations(effect.after.seen.cases[effect.matters], count, rng)
            far[action] = max(far.get(action, 0), _FAR // len(effects))
    yield from (probes([each], count, rng) for each, count in far.items() if each != SEQUENCES)
    if SEQUENCES in evidence.actions:
        wrong = evidence.under(theory.causes, SEQUENCES).seen.mismatches.cases[:_FEWEST_A_STEP]
        yield single_steps(wrong, model_with(theory.causes)) if len(wrong) else wrong


def _holds(evidence: Evidence, theory: Theory, suspect: Suspect) -> bool:
    """No step refutes it, and in one at least it leaves nothing wrong in the outputs that it has
    to do with. Anything less may be only a part of the truth."""
    effects = list(_effects(evidence, theory, suspect).values())
    if any(each.refutes.sum() > 2 + _REFUTED * each.matters.sum() for each in effects):
        return False
    # Only another bug can excuse a cell that it spoils.
    if any(
        each.after.cost and not (each.after.wrong & each.before.wrong).any() for each in effects
    ):
        return False
    if suspect.origin or (effects and suspect.parts[0].runs):
        return True
    allowed = 0 if suspect.parts[0].is_odd else _RARELY
    return any(_leftovers(each) <= allowed * each.matters.sum() for each in effects)


def _leftovers(effect: Effect) -> int:
    """The cases that are still wrong in a flag or a family that it can change."""
    changed = np.bitwise_or.reduce(effect.changed, axis=1)
    values = np.isin(_FAMILIES, _FAMILIES[:FLAG][changed[:FLAG] != 0])
    wrong = effect.after.wrong
    if values.any():
        return int(anywhere(wrong[values]).sum())
    bits = changed[FLAG] & 0x7FFFFFFF or changed[FLAG]  # the last only follows the others
    return int(np.count_nonzero((wrong[FLAG] & bits)[effect.matters | ~anywhere(wrong[:FLAG])]))


def _explained(
    evidence: Evidence, theory: Theory, suspects: list[Suspect], start: Theory
) -> Explained:
    effects = _effects(evidence, theory, *suspects)
    impact = evidence.share({action: each.matters for action, each in effects.items()})
    if suspects == [each for each in start.suspects if each.origin == suspects[0].origin]:
        return Explained(suspects[0].origin, (), effects, impact)
    return Explained(
        spelt(evidence, theory, suspects),
        tuple(_twins(evidence, theory, suspects, effects)),
        effects,
        impact,
    )


def _twins(
    evidence: Evidence, theory: Theory, suspects: list[Suspect], effects: dict[int, Effect]
) -> Iterator[str]:
    """Two edits to one formula are mostly two ways to say the same, so each is in another."""
    if len(suspects) > 1 or len(effects) > _FEW_STEPS:
        return
    (suspect,), others = suspects, theory.without(*suspects)
    roles = {suspect.parts[0].head.partition(".")[0].partition(":")[0]}
    for rival in suspect.rivals:
        role = rival.head.partition(".")[0].partition(":")[0]
        if (
            role not in roles
            and len(roles) <= _MOST_RIVALS
            and rival.length < suspect.parts[0].length + 40
        ):
            roles.add(role)
            twin = suspect.as_rival(rival)
            swapped = others.causes | twin.names
            if not any(
                evidence.effect(theory.causes, swapped, each).matters.any() for each in effects
            ):
                yield "/".join(sorted(twin.names))
