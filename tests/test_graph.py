"""The graph is the datapath, and an edit to it is a model like any other."""

import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.fixed_set import fixed_cases
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import STEPS
from gtefuzz.models.causes import model_with
from gtefuzz.models.causes.model import caused, graph_of, tape_of
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.commands import Command
from gtefuzz.models.edits.scope import ACTIONS
from gtefuzz.models.execution import run_batch
from gtefuzz.models.graph.formulas import formula


def on_the_graph(quirks):
    members = {"_edited": lambda _, action: graph_of(quirks, action)}
    return type("OnTheGraph", (caused(quirks),), members)


@pytest.mark.parametrize("quirk", ["", *(each.name for each in QUIRKS.values() if each.override)])
def test_the_graph_computes_what_the_datapath_does(quirk):
    quirks = frozenset(filter(None, [quirk]))
    cases = edge_corpus.load().cases
    differs = (run_batch(cases, model_with(quirks)) ^ run_batch(cases)).any() | (not quirk)
    cases = cases[np.flatnonzero(differs)[: 500 if quirk else None]]
    graph, datapath = (run_batch(cases, each(quirks)) for each in (on_the_graph, model_with))
    assert len(cases) and not (graph ^ datapath).words.any()


def test_the_causes_of_a_release_answer_as_they_did():
    """That release wrote these checksums."""
    steps = ["transfer", *(f"write-{e}" for e in ("SXYP", "IRGB", "ORGB", "LZCS", "LZCR"))]
    cases = Batch.join([fixed_cases(STEPS[e])[:1000] for e in (*steps, *Command.__members__)])
    for line in (Path(__file__).parent / "released/d60e95b/causes.txt").read_text().splitlines():
        causes, checksum = line.split()
        answers = run_batch(cases, model_with(frozenset(causes.split("+")))).words
        assert (causes, f"{zlib.crc32(answers.astype('<u4').tobytes()):08x}") == (causes, checksum)


def sites():
    """A line for each name: a checksum of all the nodes that it stands for, and the first one."""
    nodes = defaultdict(list)
    for name, action in ACTIONS.items():
        for node in tape_of(frozenset(), action):
            place = node.stage, node.row, node.column, node.vertex
            for site in node.sites:
                nodes[site].append((name, node.op, formula(node), *place))
    for site, all_of_them in sorted(nodes.items()):
        checksum = zlib.crc32("".join(sorted(map(repr, all_of_them))).encode())
        name, op, text, *_ = all_of_them[0]
        yield f"{site} {checksum:08x} {name} {op}: {text[:50]}".rstrip()


def test_every_site_keeps_its_meaning():
    """Users store these names in causes. Running this file prints the lines, to add a new name."""
    pinned = Path(__file__).with_name("sites.txt").read_text().splitlines()
    assert len(pinned) > 500
    assert sorted(set(pinned) - set(sites())) == []


if __name__ == "__main__":
    print(*sites(), sep="\n")
