"""How many of a traced program's operations each bug changes."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from gtefuzz.corpora.distilling import Distilled
from gtefuzz.corpora.records import Changes
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.ledger.triggers import covers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, NOTHING, READ, Case
from gtefuzz.models.causes import model_with
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.execution import Machine
from gtefuzz.models.observation import Uses, outputs
from gtefuzz.models.registers import STORED


def count_changes(
    oracle: Oracle, ledger: Ledger, traces: Sequence[Distilled], deadline: Deadline
) -> dict[str, Changes]:
    """By finding. A flake has no such figure."""
    ledger.prepare(oracle)
    explained = [each for each in ledger.live if each.cause in ledger.causes]
    counted, shares = {}, len(explained) + bool(ledger.symptoms)
    pieces = list(chain.from_iterable(each.start for each in traces))
    for done, entry in enumerate(explained):
        share = Deadline(deadline.left / (shares - done))
        counted[entry.id] = _replayed(pieces, entry.cause or "", share)
    states = Batch.join([each.cases for each in traces])
    uses = np.concatenate([each.uses for each in traces])
    operations = sum(each.operations for each in traces)
    for crash in (each for each in ledger.live if each.claim.trigger is not None):
        if not crash.claim.fingerprint:
            counted[crash.id] = Changes(round(uses[covers(crash.claim, states)].sum()), operations)
    if not ledger.symptoms:
        return counted
    with oracle.runner.within(deadline.left):
        outcome = oracle.run(states, ledger.causes)
    wrong = outcome.comparison.mismatches
    for name, cases in ledger.beyond_entries(wrong)[1] if outcome.taken == len(states) else ():
        # A register that is only read back wrongly says nothing of the commands.
        if NOTHING not in ledger[name].claim.actions and not ledger[name].cause:
            counted[name] = Changes(round(uses[wrong.positions[cases]].sum()), operations)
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
