"""How many of a traced program's operations each bug changes."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from gtefuzz.corpora.distilling import Distilled
from gtefuzz.corpora.records import Changes
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.oracle import Oracle
from gtefuzz.fuzzer.triage.bugs import Bugs
from gtefuzz.fuzzer.triage.localise import localise
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, READ, Case
from gtefuzz.models.causes import model_with
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.execution import Machine
from gtefuzz.models.observation import Uses, outputs
from gtefuzz.models.registers import STORED


def count_changes(
    oracle: Oracle, bugs: Bugs, traces: Sequence[Distilled], deadline: Deadline
) -> dict[str, Changes]:
    """By finding. A flake has no such figure."""
    bugs.prepare(oracle)
    counted, shares = {}, len(bugs.ids) + bool(bugs.groups)
    for done, (cause, name) in enumerate(bugs.ids.items()):
        pieces = list(chain.from_iterable(each.start for each in traces))
        counted[name] = _replayed(pieces, cause, Deadline(deadline.left / (shares - done)))
    states = Batch.join([each.cases for each in traces])
    uses = np.concatenate([each.uses for each in traces])
    operations = sum(each.operations for each in traces)
    for crash in bugs.crashes:
        counted[crash.id] = Changes(round(uses[crash.trigger.covers(states)].sum()), operations)
    if not bugs.groups:
        return counted
    with oracle.runner.within(deadline.left) as budget:
        outcome = oracle.run(states, bugs.causes)
        wrong = outcome.comparison.mismatches
        shown = localise(oracle, wrong)
    # A register that is only read back wrongly says nothing of the commands.
    for group in bugs.groups if outcome.taken == len(states) and not budget.spent else ():
        if all(each.action & COMMAND for each in group.core):
            cases = [np.arange(0), *(shown[each] for each in group.absorbs & shown.keys())]
            spoilt = wrong.positions[np.unique(np.concatenate(cases))]
            counted[group.id] = Changes(round(uses[spoilt].sum()), operations)
    return counted


@lru_cache(maxsize=256)
def _stored(cause: str, word: int) -> set[int]:
    """What a word stores on a console, or with this cause."""
    model_with(frozenset({cause}))(uses := Uses()).execute(word & NUMBER_MASK, word)
    return (uses.written | outputs(word & NUMBER_MASK)).intersection(STORED)


def _replayed(pieces: Sequence[Case], cause: str, deadline: Deadline) -> Changes:
    """The trace on the reference and on a model with just this cause, side by side."""
    commands = reads = operations = 0
    for piece in pieces:
        if not piece.continues:
            right, wrong = Machine(), Machine(model_with(frozenset({cause})))
        for step in piece.steps:
            if deadline.passed:
                return Changes(commands + reads, operations, reads)
            operations += 1
            reads += (right.step(*step) != wrong.step(*step)) and step.kind == READ
            if step.kind == COMMAND:
                stored = _stored(cause, step.value)
                commands += any(right.slots[each] != wrong.slots[each] for each in stored)
    return Changes(commands + reads, operations, reads)
