"""Look for causes, test each on fresh cases, and keep those that hold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.diagnosis.cells import Effect
from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.diagnosis.explaining import Effort, Explainer
from gtefuzz.fuzzer.diagnosis.focus import Focus
from gtefuzz.fuzzer.diagnosis.joining import idea, mistakes
from gtefuzz.fuzzer.diagnosis.proof import (
    after_commands,
    fresh_cases,
    holds,
    on_sound_registers,
    unrefuted,
)
from gtefuzz.fuzzer.diagnosis.spelling import renamed, spelt
from gtefuzz.fuzzer.diagnosis.theory import Suspect, Theory
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import NOTHING
from gtefuzz.models.causes import NO_CAUSES, Causes
from gtefuzz.models.edits.scope import COMMANDS
from gtefuzz.models.graph.sites import FAMILIES, STATEMENTS

_ROUNDS = 4  # of searching and testing; a later one has only what the test refuted to do
_AS_PLAIN = 30  # in length, for a twin to be worth an author's time
_MOST_RIVALS, _FEW_STEPS = 2, 3  # a cause in more steps is too particular to have a twin


@dataclass(frozen=True)
class Explained:
    cause: str
    rivals: tuple[str, ...]  # that no case tells from it
    effects: dict[int, Effect]  # in each action where it matters
    impact: float


def diagnose(
    evidence: Evidence,
    known: Causes = NO_CAUSES,
    effort: Effort | None = None,
    deadline: Deadline | None = None,
    tell: Callable[[Focus], None] = lambda _: None,
) -> list[Explained]:
    """A `known` cause keeps its spelling for as long as it fits. The `effort` is added to."""
    rng, start = np.random.default_rng(0), Theory.of(known)
    effort, tested = effort or Effort(), start.causes
    explainer = Explainer(evidence, start, deadline or Deadline(), rng, tell, effort)
    for round_ in range(_ROUNDS):
        for action in evidence.actions:
            explainer.explain(action)
            if action == NOTHING and not round_:  # every command will be judged through these
                found = [each for each in explainer.theory.suspects if not each.origin]
                explainer.redo([e for e in found if not holds(evidence, explainer.theory, e)])
        theory = explainer.theory = _pruned(evidence, explainer.theory, start)
        if not (fresh := [each for each in theory.suspects if not each.names <= tested]):
            break
        if evidence.ask(Batch.join([*fresh_cases(evidence, theory, fresh, rng)])):
            tested |= theory.causes
    effort.hopeless.update(each.output for each in explainer.failures)
    theory = Theory([unrefuted(evidence, theory, each) for each in theory.suspects])
    proven = (e for e in theory.suspects if e.first.name in tested and holds(evidence, theory, e))
    # What is not proven is given no name, but may well be right enough to test the others by.
    unproven = theory.without(*on_sound_registers(evidence, Theory(proven))).suspects
    for _ in range(2):  # one may only get its plain form once another has left a command
        for suspect in (e for e in theory.suspects if e not in (*unproven, *start.suspects)):
            theory = _plainest(evidence, theory, suspect, rng)
    theory = renamed(evidence, theory)
    return [
        _explained(evidence, theory, each, start) for each in mistakes(evidence, theory, unproven)
    ]


def _pruned(evidence: Evidence, theory: Theory, start: Theory) -> Theory:
    """Another suspect may do the job of one as it is, or if it takes in that one's commands."""
    for suspect in (each for each in theory.suspects if each not in start.suspects):
        tried = evidence.actions if suspect.first.is_in_registers else suspect.tried_in
        for without in _stand_ins(theory, suspect) if suspect in theory.suspects else ():
            if evidence.is_no_worse(theory.causes, without.causes, tried):
                theory = without
                break
    return theory


def _stand_ins(theory: Theory, suspect: Suspect) -> Iterator[Theory]:
    yield (others := theory.without(suspect))
    roles = _roles(theory, suspect)
    for other in others.suspects:
        is_stage = other.first.head.startswith(STATEMENTS)
        is_alike = bool(suspect.first.runs) if is_stage else roles & _roles(theory, other)
        if is_alike and other.first.edits and suspect.actions | other.actions <= COMMANDS:
            wider = other
            for part in suspect.parts:
                wider = wider.placed(part.actions, other.first.scope.stages if is_stage else ())
            yield Theory((*others.without(other).suspects, wider))


def _plainest(evidence: Evidence, theory: Theory, suspect: Suspect, rng: Generator) -> Theory:
    """In its shortest form that fits, and only in the commands where it was seen to hold."""
    shown = {
        action for action, each in theory.effects(evidence, suspect).items() if each.is_precise
    }
    parts = tuple(
        e for e in suspect.parts if e.actions & shown or not shown or not e.actions <= COMMANDS
    )
    ideas = {idea(e.first) for e in theory.without(suspect).suspects if e.actions & suspect.actions}

    def rank(form: Suspect) -> tuple[int, ...]:
        """The same edit as another suspect, or the same type, may well be the same line."""
        is_shared, is_type = idea(form.first) in ideas, form.first.head.split(":")[0] in FAMILIES
        is_known = form.first.head in theory.without(suspect).heads and not form.is_local
        return not is_known, not (is_shared and is_type), form.first.length

    fits, others = after_commands(evidence, theory, suspect, rng), theory.without(suspect).suspects
    does_fit = fits(theory)
    forms = (each for each in suspect.as_rivals if rank(each) < rank(suspect) or not does_fit)
    forms = (each for each in sorted(forms, key=rank) if fits(Theory((*others, each))))
    for form in (*islice(forms, _MOST_RIVALS), suspect):
        kept = tuple(
            e
            for e in form.parts
            if e.is_in_registers or any(e.actions & own.actions for own in parts)
        )
        plain = Theory((*others, replace(form, parts=kept)))
        tried = suspect.tried_in if form is suspect else _telling(evidence, suspect, form)
        if evidence.is_no_worse(theory.causes, plain.causes, tried):
            return plain
    return theory


def _explained(
    evidence: Evidence, theory: Theory, parts: list[Suspect], start: Theory
) -> Explained:
    effects = theory.effects(evidence, *parts)
    effects = {action: each for action, each in effects.items() if each.is_precise} or effects
    impact = evidence.share({action: each.matters for action, each in effects.items()})
    if {*parts} == {each for each in start.suspects if each.origin == parts[0].origin}:
        return Explained(parts[0].origin, (), effects, impact)
    twins = (
        _twins(evidence, theory, *parts) if len(parts) == 1 and len(effects) <= _FEW_STEPS else ()
    )
    return Explained(spelt(evidence, theory, parts), tuple(twins), effects, impact)


def _telling(evidence: Evidence, *forms: Suspect) -> list[int]:
    """The actions that may tell them apart. Any command may, where a register is at fault."""
    tried = {action for each in forms for action in each.tried_in}
    return [e for e in evidence.actions if e in tried or (e in COMMANDS and NOTHING in tried)]


def _roles(theory: Theory, suspect: Suspect) -> set[tuple[str, bool]]:
    return {(node.role, node.op == "flag") for node in theory.nodes(suspect.first)}


def _twins(evidence: Evidence, theory: Theory, suspect: Suspect) -> Iterator[str]:
    """Two edits to one formula are mostly two ways to say the same, so each is in another."""
    roles, others = _roles(theory, suspect), theory.without(suspect)
    for twin in suspect.as_rivals[: 2 * _MOST_RIVALS]:
        if twin.first.length < suspect.first.length + _AS_PLAIN and (
            own := _roles(theory, twin) - roles
        ):
            roles |= own
            swapped, steps = others.causes | twin.names, _telling(evidence, suspect, twin)
            if not any(evidence.effect(theory.causes, swapped, e).matters.any() for e in steps):
                yield spelt(evidence, Theory((*others.suspects, twin)), [twin])
