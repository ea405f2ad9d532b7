"""Search the model for cases that lie on its edges."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.corpus.faults import modes_of
from gtefuzz.fuzzer.generation.aiming import aim
from gtefuzz.fuzzer.generation.coverage import every_witness, value_edges, witnesses
from gtefuzz.fuzzer.generation.probes import probes
from gtefuzz.fuzzer.generation.recipes import Recipe, Reserved, Write, expand
from gtefuzz.fuzzer.generation.states import Style, draw
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, WRITE
from gtefuzz.models.causes import model_with
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.commands import Command
from gtefuzz.models.edges import ValueEdge, all_edges
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Mask, Words
from gtefuzz.models.observation import inputs

BATCH = 4096  # enough to spread the cost of NumPy's calls
CASES_A_QUIRK = 12  # diagnosis wants several, to tell a quirk from its rivals
# Only candidates for the cover, which runs every fault on each: more would slow the build.
_PROBES, _MORE_EDGES = 96, 2


def simplest_first(batch: Batch) -> Batch:
    return batch[
        np.argsort(
            np.count_nonzero(batch.state.view(np.uint8).reshape(64, -1, 4), axis=(0, 2)),
            kind="stable",
        )
    ]


def search(
    command: Command,
    mode: tuple[int, int],
    wanted: Mask,
    known: Batch,
    patience: int,
    rng: Generator,
) -> Batch:
    """Add cases for wanted edges to the known ones, until `patience` rounds in a row find none.

    `mode` is a mask, and the bits that words must have under it.
    """
    mask, pattern = mode
    styles = [Style.SPARSE, Style.SPARSE, Style.SCALED, Style.BOUNDARY, Style.GAME]
    if command in (Command.RTPS, Command.RTPT):
        styles += [Style.DIVIDER] * 3
    wanted = wanted.copy()
    wanted[list(witnesses(known[known.values[0] & mask == pattern], wanted, tries=4096))] = False
    idle_rounds = 0
    while wanted.any() and idle_rounds < patience:
        recipe = Recipe(
            (command,), styles[rng.integers(len(styles))], mutations=rng.choice([0, 0, 1, 4])
        )
        batch = expand(recipe, BATCH, rng, known)
        batch.values[0] = batch.values[0] & ~np.uint32(mask) | pattern
        _shuffle_vertices(batch.state, rng)
        edges = np.flatnonzero(wanted[value_edges(command).index])
        if len(edges) and rng.random() < 0.6:
            aim(command, batch.state, batch.values[0], rng.choice(edges, BATCH), 10, rng)
        batch = simplest_first(batch)
        found = witnesses(batch, wanted, tries=256)
        wanted[list(found)] = False
        known = Batch.join([known, batch[np.unique(list(found.values())).astype(int)]])
        idle_rounds = 0 if found else idle_rounds + 1
    return known


def _shuffle_vertices(state: Words, rng: Generator) -> None:
    """What reaches an edge at one vertex of a triple command does so at the others."""
    order = rng.permutation(3)
    for first, size in ((reg.VXY0, 2), (reg.RGB0, 1)):
        vertices = state[first : first + 3 * size].reshape(3, size, -1)
        vertices[:] = vertices[order]


def cases_for(command: Command) -> Batch:
    """Emulators often have separate code for each mode, so each mode gets each of its edges."""
    rng = np.random.default_rng(command)
    own = np.array([edge.group == command.name for edge in all_edges()])
    by_value = own & [isinstance(edge, ValueEdge) for edge in all_edges()]
    by_mode = by_value & [", table:" not in edge.label for edge in all_edges()]
    cases = simplest_first(expand(Recipe((command,), Style.GAME, Reserved.ONE), 4 * BATCH, rng))
    cases = cases[np.unique(list(witnesses(cases, own & ~by_value).values()))]
    cases = search(command, (0, 0), own, cases, 150, rng)
    reachable = np.zeros_like(own)
    reachable[list(witnesses(cases, by_mode, tries=4096))] = True
    for mode in modes_of(command):
        cases = search(command, mode, reachable, cases, 12, rng)
    return cases


def with_more(command: Command, cases: Batch, rng: Generator) -> Batch:
    """And some that may show many faults at once: on several edges, or with every register set."""
    edges = value_edges(command)
    reached = np.flatnonzero(np.isin(edges.index, list(every_witness(command, cases))))
    parts, moved = [cases, probes([COMMAND | command], _PROBES, rng)], cases
    for _ in range(_MORE_EDGES):
        moved = moved[rng.integers(len(moved), size=BATCH)]
        aim(command, moved.state, moved.values[0], rng.choice(reached, BATCH), 10, rng)
        parts.append(moved)
    return Batch.join(parts)


def sequences(rng: Generator) -> Iterator[Batch]:
    """Each command amid noise and after every other, and each input rewritten between two uses."""
    for command in Command:
        yield expand(Recipe((command,), Style.SCALED, Reserved.RANDOM, noise=True), 128, rng)[::16]
    for first, second in product(Command, repeat=2):
        yield expand(Recipe((first, second), Style.GAME), 2, rng)
    for command in Command:
        for register in (*inputs(command), *reg.SIDE_EFFECTS):
            recipe = Recipe((command, Write.ANY, command), Style.GAME)
            batch = expand(recipe, BATCH, rng)[::16]
            batch.values[2] = batch.values[0]
            batch.ops[1] = WRITE | reg.RES1
            stale = run_batch(batch).registers
            batch.ops[1] = WRITE | register
            batch.values[1] = draw(Style.GAME, [register], BATCH, rng)[register, -len(batch) :]
            effects = np.count_nonzero(run_batch(batch).registers != stale, axis=0)
            yield batch[
                np.argsort(-effects, kind="stable")[: 16 if command == Command.MVMVA else 4]
            ]


def transfers(rng: Generator) -> Iterator[Batch]:
    for register in range(64):
        yield probes([WRITE | register], 6, rng)[:3]
    counts = expand(Recipe((Write.ANY,), Style.SPARSE), 128, rng)
    counts.state[:], counts.ops[0] = 0, WRITE | reg.LZCS
    ones = (1 << np.arange(32)) - 1
    counts.values[0] = np.concatenate([ones, ones + 1, ~ones, ~(ones + 1)])
    yield from (counts[case : case + 1] for case in range(len(counts)))


def quirk_witnesses(corpus: Batch, rng: Generator) -> Iterator[Batch]:
    """Diagnosis wants several cases of each quirk, and some sit on no edge."""
    for name in QUIRKS:
        model = model_with(frozenset({name}))
        shown = (run_batch(corpus, model) ^ run_batch(corpus)).any().sum()
        while shown < CASES_A_QUIRK:
            steps = tuple(Command(each) for each in rng.choice(list(Command), rng.integers(1, 3)))
            batch = simplest_first(
                expand(Recipe(steps, Style(rng.choice(list(Style)))), BATCH, rng)
            )
            batch = batch[(run_batch(batch, model) ^ run_batch(batch)).any()][:4]
            shown += len(batch)
            yield from filter(None, [batch])
