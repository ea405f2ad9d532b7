"""What each bug does to the traced programs."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from gtefuzz.adapters.sequential import Sequential
from gtefuzz.corpora.records import Changes
from gtefuzz.corpora.trace_records import TraceSummary
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.ledger.triggers import covers
from gtefuzz.fuzzer.traces.distilling import Distilled
from gtefuzz.fuzzer.traces.frames import compared_bits, frames_of, tell_progress
from gtefuzz.fuzzer.traces.sights import Watcher
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, NOTHING
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.commands import NUMBER_MASK
from gtefuzz.models.lanes import Mask
from gtefuzz.models.observation import Uses, outputs
from gtefuzz.models.registers import STORED


class Trace(NamedTuple):
    path: Path
    summary: TraceSummary
    distilled: Distilled


def blame(
    oracle: Oracle, ledger: Ledger, traces: Sequence[Trace], deadline: Deadline
) -> tuple[dict[str, Changes], list[TraceSummary]]:
    """By finding, of which a flake has no such figure; and each summary, with their effects."""
    ledger.prepare(oracle)
    causes = {
        e.id: frozenset({e.cause}) for e in ledger.live if e.cause and e.cause in ledger.causes
    }
    counted = _from_states(oracle, ledger, [each.distilled for each in traces], deadline)
    operations, commands, reads, summaries = 0, Counter[Causes](), Counter[Causes](), []
    for trace in traces:
        models = {*causes.values(), ledger.causes} if causes else set()
        watchers = {each: Watcher() for each in models}
        done = _side_by_side(oracle, trace, watchers, commands, deadline) if models else 0
        reads.update({each: watcher.effect.reads for each, watcher in watchers.items()})
        operations, summary = operations + done, trace.summary
        if done == summary.operations:
            effects = {name: watchers[each].effect for name, each in causes.items()}
            is_same = summary.replay and summary.replay.effect == watchers[ledger.causes].effect
            summary = replace(summary, effects=effects, is_explained=bool(is_same))
        summaries.append(summary)
    for name, each in causes.items() if operations else ():
        counted[name] = Changes(commands[each] + reads[each], operations, reads[each])
    return counted, summaries


def _side_by_side(
    oracle: Oracle,
    trace: Trace,
    watchers: dict[Causes, Watcher],
    commands: Counter[Causes],
    deadline: Deadline,
) -> int:
    """The reference and a model for each watcher. Returns the operations that they took."""
    done = 0
    for frame in takewhile(lambda _: not deadline.passed, frames_of(trace.path, trace.summary)):
        steps = frame.steps
        if not steps.continues:
            reference, models = Sequential(), {each: Sequential(each) for each in watchers}
        right, states = reference.watch(steps.ops, steps.values)
        compared = compared_bits(steps, oracle.ignored)
        words, places = np.unique(steps.values[steps.are(COMMAND)], return_inverse=True)
        for causes, model in models.items():
            wrong, others = model.watch(steps.ops, steps.values)
            watchers[causes].take(frame, right, right ^ (right ^ wrong) & compared)
            if len(causes) == 1 and (differs := states != others).any():
                stored = np.array([_stored(causes, word) for word in words.tolist()])
                commands[causes] += int((differs & stored[places]).any(axis=1).sum())
        done += len(steps)
        tell_progress(oracle, "counting what each bug changes", frame, trace.summary)
    return done


@lru_cache(maxsize=4096)
def _stored(causes: Causes, word: int) -> Mask:
    """What a word stores on a console, or with these causes."""
    model_with(causes)(uses := Uses()).execute(word & NUMBER_MASK, word)
    return np.isin(np.arange(64), [*(uses.written | outputs(word & NUMBER_MASK)) & {*STORED}])


def _from_states(
    oracle: Oracle, ledger: Ledger, traces: Sequence[Distilled], deadline: Deadline
) -> dict[str, Changes]:
    """For bugs with no cause: the commands that go wrong on the target, each taken alone."""
    states = Batch.join([each.cases for each in traces])
    uses = np.concatenate([each.uses for each in traces])
    operations, is_sample = sum(e.operations for e in traces), any(e.is_sample for e in traces)
    counts = {
        crash.id: uses[covers(crash.claim, states)].sum()
        for crash in ledger.live
        if crash.claim.trigger is not None and not crash.claim.fingerprint
    }
    if ledger.symptoms:
        with oracle.runner.within(deadline.left / 2):
            outcome = oracle.run(states, ledger.causes)
        wrong = outcome.comparison.mismatches
        for name, cases in ledger.beyond_entries(wrong)[1] if outcome.taken == len(states) else ():
            # A register that is only read back wrongly says nothing of the commands.
            if NOTHING not in ledger[name].claim.actions and not ledger[name].cause:
                counts[name] = uses[wrong.positions[cases]].sum()
    return {
        name: Changes(round(each), operations, None, is_sample) for name, each in counts.items()
    }
