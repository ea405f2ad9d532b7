"""Build the edge corpus: python -m gtefuzz.fuzzer.corpus FILE"""

import sys
from pathlib import Path

import multiprocess
import numpy as np

from gtefuzz.corpora.edge_corpus import EdgeCorpus
from gtefuzz.fuzzer.corpus import search
from gtefuzz.fuzzer.corpus.cover import Ranked, best_first, in_turn, merged
from gtefuzz.fuzzer.corpus.faults import faults_of
from gtefuzz.fuzzer.generation.coverage import witnesses
from gtefuzz.models.batch import Batch
from gtefuzz.models.commands import Command
from gtefuzz.models.edges import all_edges


def _ranked(command: Command) -> Ranked:
    rng = np.random.default_rng(command)
    cases = search.with_more(command, search.cases_for(command), rng)
    ranked = best_first(cases, faults_of(command, cases, rng))
    print(f"{command.name}: {len(ranked.cases)} cases", flush=True)
    return ranked


def build() -> EdgeCorpus:
    with multiprocess.Pool() as pool:
        commands = pool.map(_ranked, list(Command), chunksize=1)
    rng = np.random.default_rng(0)
    even, sequences = [in_turn(search.transfers(rng)), *commands], list(search.sequences(rng))
    so_far = Batch.join([*(each.cases for each in even), *sequences])
    cases = merged(even, in_turn([*sequences, *search.quirk_witnesses(so_far, rng)]))
    reachable = np.zeros(len(all_edges()), bool)
    reachable[list(witnesses(cases, ~reachable, tries=len(cases)))] = True
    return EdgeCorpus(cases, reachable)


if __name__ == "__main__":
    corpus = build()
    corpus.save(Path(sys.argv[1]))
    print(f"{len(corpus.cases)} cases cover {corpus.reachable.sum()} edges")
