"""One line of an emulator serves several commands, so an edit that is known is tried in others."""

from collections import defaultdict

from gtefuzz.fuzzer.diagnosis.candidates import Idea, idea_of
from gtefuzz.fuzzer.diagnosis.search import try_ideas
from gtefuzz.fuzzer.diagnosis.theory import Theory
from gtefuzz.models.causes import actions_of, tape_of
from gtefuzz.models.edits.decoding import Route
from gtefuzz.models.edits.edit import COMMANDS, Edit


def _stages(theory: Theory, edit: Edit) -> set[str]:
    nodes = (node for action in edit.scope.actions for node in tape_of(theory.causes, action))
    return {node.stage for node in nodes if edit.touches(node)}


def carry_over(theory: Theory, edit: Edit, origin: int) -> None:
    """To each action that it does good in, whole or kept to its stage."""
    stages = _stages(theory, edit)
    forms = [edit.within(stage=each) for each in stages if len(stages) == 1] + [edit]
    for action in (each for each in theory.open_actions() if each and each != origin):
        tape, here = tape_of(theory.causes, action), frozenset({action})
        edits = (each.within(actions=here) for each in forms)
        reaches = {frozenset(filter(each.touches, tape)): each for each in edits}
        effects = {each: theory.effect([each], action) for nodes, each in reaches.items() if nodes}
        if fitting := [each for each, effect in effects.items() if effect.helps]:
            theory.parts.add(max(fitting, key=lambda each: effects[each].gain))


def reuse(theory: Theory, action: int) -> bool:
    """In all the stages where it is known to hold, or else in whichever scope suits it here."""
    staged = defaultdict[Idea, set[Edit]](set)
    for edit in theory.edits if action in COMMANDS else ():
        for stage in _stages(theory, edit):
            here = edit.within(stage=stage, actions=frozenset({action}))
            staged[idea_of(edit)] |= {here} if _stages(theory, here) else set()
    several = [edits for edits in staged.values() if len(edits - theory.parts) > 1]
    best = try_ideas(theory.seen(action), action, theory.ideas, theory.rng)[:1]
    for edits in (*several, {each.edit for each in best}):
        if theory.effect(edits, action).fits:
            theory.parts |= edits
            return True
    return False


def retract(theory: Theory, action: int) -> bool:
    """What was carried over to this action may turn out to reach less far in it."""
    evidence, causes = theory.evidence, theory.causes
    for part in sorted(theory.parts, key=str):
        without = causes - {str(part)}
        if isinstance(part, Route) or action not in actions_of(part):
            continue
        if not evidence.effect(without, causes, action).spoilt:
            continue
        ideas = [idea_of(part)] if isinstance(part, Edit) else []
        found = try_ideas(evidence.under(without, action), action, ideas, theory.rng)
        for other in ({each.edit for each in found[:1]}, set[Edit]()):
            if evidence.cost(without | {*map(str, other)}, [action]) < evidence.cost(
                causes, [action]
            ):
                theory.parts = theory.parts - {part} | other
                return True
    return False
