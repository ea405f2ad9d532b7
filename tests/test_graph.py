"""The graph is the datapath, and an edit to it is a model like any other."""

import numpy as np
import pytest

from gtefuzz.corpora import edge_corpus
from gtefuzz.models.causes import _Edited, model_with
from gtefuzz.models.execution import run_batch
from gtefuzz.models.quirks import QUIRKS


def on_the_graph(quirks):
    members = {"causes": quirks, "_is_edited": lambda *_: True}
    return type("OnTheGraph", (_Edited, model_with(quirks)), members)


@pytest.mark.parametrize("quirk", ["", *QUIRKS])
def test_the_graph_computes_what_the_datapath_does(quirk):
    quirks = frozenset(filter(None, [quirk]))
    cases = edge_corpus.load().cases
    differs = (run_batch(cases, model_with(quirks)) ^ run_batch(cases)).any() | (not quirk)
    cases = cases[np.flatnonzero(differs)[: 500 if quirk else None]]
    graph, datapath = (run_batch(cases, each(quirks)) for each in (on_the_graph, model_with))
    assert len(cases) and not (graph ^ datapath).words.any()
