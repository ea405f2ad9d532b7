"""The commands and registers that a finding bears on, whether or not this run saw it spoil them."""

from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.records import Finding
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, WRITE
from gtefuzz.models.causes import model_with
from gtefuzz.models.causes.model import by_action
from gtefuzz.models.commands import Command
from gtefuzz.models.execution import Columns, Model, load
from gtefuzz.models.lanes import Words, anywhere
from gtefuzz.models.observation import inputs, outputs
from gtefuzz.models.reference import Gte

_RANDOM_STATES = 64  # whose upper halves show what a write keeps and a console does not


def with_bearing(finding: Finding) -> Finding:
    """An entry of a baseline has only its claim and its case."""
    named = {*finding.registers, *(each.name for each in finding.differences)}
    affected = set(finding.commands)
    if finding.cause:
        spoilt = _spoilt(finding.cause, is_seen=bool(finding.registers))
        affected |= spoilt.keys()
        named = named if finding.registers else named.union(*spoilt.values())
    if not named and finding.kind == "mismatch":
        named = {reg.NAMES[e.register] for e in finding.cases()[-1].steps if e.kind == READ}
    if not finding.cause and not affected and finding.kind == "mismatch":
        affected = {e.name for e in Command if named & {reg.NAMES[each] for each in inputs(e)}}
    registers = tuple(name for name in reg.NAMES if name in named)
    return replace(finding, affects=tuple(sorted(affected)), registers=registers)


@lru_cache(maxsize=512)
def _spoilt(cause: str, is_seen: bool) -> dict[str, set[str]]:
    """The outputs that it changes, by command. A run has seen those that it changes directly."""
    causes, corpus = frozenset({cause}), edge_corpus.load().cases
    actions, spoilt = by_action(causes), {}
    is_in_writes = any(each & KIND_MASK == WRITE for each in actions)
    noise = np.random.default_rng(0).integers(1 << 32, size=(64, _RANDOM_STATES), dtype=np.uint32)
    for command in Command:
        if is_in_writes or (COMMAND | command in actions and not is_seen):
            own = corpus[(corpus.actions()[0] == COMMAND | command) & (corpus.lengths() == 1)]
            state = np.hstack([own.state, noise])
            words = np.resize(own.values[0], state.shape[1])
            right, wrong = (_after(e, command, state, words) for e in (Gte, model_with(causes)))
            differs = anywhere((right != wrong).T)
            if names := {reg.NAMES[each] for each in outputs(command) if differs[each]}:
                spoilt[command.name] = names
    return spoilt


def _after(model: Model, command: Command, state: Words, words: Words) -> Words:
    """What the registers hold, however they are read."""
    slots = load(state, model)
    model(Columns(slots)).execute(command, words.astype(np.int64))
    return slots.view(np.uint32)
