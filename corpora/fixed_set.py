"""The cases on which fingerprints are taken. They are part of the baseline's format.

So nothing here may change, and nothing rests on a seed, on the edge corpus or on a library's
random numbers. fixed.npz holds cases on the datapath's edges; the rest come from a hash.
"""

from functools import cache
from pathlib import Path

import numpy as np

from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, NOTHING
from gtefuzz.models.commands import LM, MVMVA_OPERANDS, SF
from gtefuzz.models.lanes import Lanes, Words

_A_COMMAND, _A_TRANSFER = 4096, 512  # enough to show a bug that strikes one case in a thousand
_MVMVA = COMMAND | 0x12


def _hashed(action: int, stream: int, *shape: int) -> Lanes:
    """SplitMix64 of each place, cut to 31 bits."""
    places = np.arange(np.prod(shape), dtype=np.uint64) + np.uint64(action << 40 | stream << 32)
    mixed = places * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return (mixed >> np.uint64(33)).astype(np.int64).reshape(shape)


def _words(action: int, rows: int, count: int) -> Words:
    """Each case has a size that its numbers keep under, so that some cases saturate nothing."""
    bits, choice = (_hashed(action, stream, rows, count) for stream in (0, 1))
    size = 4 + _hashed(action, 2, count) % 20
    low, high = (
        ((bits >> at & 0xFFFF) - 0x8000) >> 16 - np.clip(size - (choice >> at & 3), 1, 16)
        for at in (0, 15)
    )
    shapes = (low, low & 0xFFFF | high << 16, low & 0xFFFF | high << 16, bits << 1 >> choice % 13)
    return np.asarray(np.choose(choice >> 8 & 3, shapes)).astype(np.uint32)


@cache
def _stored() -> Batch:
    with np.load(Path(__file__).with_name("fixed.npz")) as arrays:
        return Batch(arrays["state"], arrays["ops"], arrays["values"])


@cache
def fixed_cases(action: int) -> Batch:
    """Those that end in this action. Any first few of them are a fair sample."""
    is_command = action & KIND_MASK == COMMAND
    count = _A_COMMAND if is_command else _A_TRANSFER
    words = _words(action, 65, count)
    ops, values = np.full((1, count), COMMAND if is_command else action, np.uint32), words[64:]
    if is_command:
        modes = SF | LM | (MVMVA_OPERANDS if action == _MVMVA else 0)
        values = (_hashed(action, 3, 1, count) & modes | action & ~KIND_MASK).astype(np.uint32)
    made = Batch(words[:64], ops, values * np.uint32(action != NOTHING))
    edges = _stored()[_stored().last_actions() == action]
    turns = np.concatenate([np.arange(len(edges)), np.arange(count)])
    return Batch.join([edges, made])[np.argsort(turns, kind="stable")].trimmed()
