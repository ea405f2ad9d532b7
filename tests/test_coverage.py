import numpy as np
import pytest
from conftest import build_example

from gtefuzz.corpora import edge_corpus
from gtefuzz.fuzzer.generation.aiming import aim
from gtefuzz.fuzzer.generation.coverage import value_edges, witnesses
from gtefuzz.fuzzer.generation.guidance import draw_recipes
from gtefuzz.fuzzer.generation.recipes import Recipe, expand
from gtefuzz.fuzzer.generation.states import Style
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, Case, command, write
from gtefuzz.models.causes import model_with
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.commands import Command
from gtefuzz.models.edges import ModeEdge, all_edges
from gtefuzz.models.execution import run_batch

EVERY_EDGE = np.ones(len(all_edges()), bool)
AT_LIMIT = "GPF: IR1 limit: flag at the high limit"


def covered(batch, **options):
    edges = [all_edges()[index] for index in witnesses(batch, EVERY_EDGE, **options)]
    return {f"{edge.group}: {edge.label}" for edge in edges}


def one_case(*steps):
    return Batch.of([Case(steps)])


def test_an_edge_counts_only_where_its_results_are_read():
    steps = write(reg.IR0, 1), write(reg.IR1, 0x7FFF), command(Command.GPF)
    assert AT_LIMIT in covered(one_case(*steps))
    assert AT_LIMIT not in covered(one_case(*steps, command(Command.NCLIP)))
    assert AT_LIMIT not in covered(one_case(*steps), compared=np.arange(64) != reg.FLAG)


def test_another_check_that_sets_the_same_flag_hides_an_edge():
    edge = "RTPT: vertex 0, transform, IR1 limit: flag at the high limit"
    at_limit = write(reg.ROTATION, 0x10001), write(reg.VXY0, 0x7FFF)
    assert edge in covered(one_case(*at_limit, command(Command.RTPT)))
    assert edge not in covered(
        one_case(*at_limit, write(reg.VXY1, 0x7FFF7FFF), command(Command.RTPT))
    )


def test_the_corpus_is_small_and_covers_what_it_claims():
    corpus = edge_corpus.load()
    assert edge_corpus.PATH.stat().st_size < 2_000_000
    found = witnesses(corpus.cases, EVERY_EDGE, tries=len(corpus.cases))
    assert sorted(found) == np.flatnonzero(corpus.reachable).tolist()
    assert sum(isinstance(all_edges()[index], ModeEdge) for index in found) == 256


def test_the_corpus_exposes_every_quirk():
    cases = edge_corpus.load().cases
    hidden = list(QUIRKS)
    for some in (cases[::32], cases):  # most show in a few cases
        right = run_batch(some)
        answers = ((each, run_batch(some, model_with(frozenset({each})))) for each in hidden)
        hidden = [each for each, gave in answers if not (gave ^ right).words.any()]
    assert hidden == []


def test_aiming_lands_on_an_edge_that_chance_misses():
    label = "transform, row 2 sum after product 2: flag just past the low limit"
    indices = value_edges(Command.RTPS).index
    (edge,) = [n for n, index in enumerate(indices) if all_edges()[index].label == label]
    rng = np.random.default_rng(0)
    batch = expand(Recipe((Command.RTPS,), Style.SCALED), 2000, rng)
    assert f"RTPS: {label}" not in covered(batch)
    aim(Command.RTPS, batch.state, batch.values[0], np.full(2000, edge), 12, rng)
    assert f"RTPS: {label}" in covered(batch)


def test_target_steers_hypothesis_toward_higher_scores():
    def share(score):
        drawn = (
            recipe for seed in range(4) for recipe in draw_recipes(list(Command), seed, 64, score)
        )
        return np.mean([recipe.mutations for recipe in drawn])

    # The scores go to Hypothesis alone, so without `target` both would draw the same recipes.
    assert share(lambda recipe: recipe.mutations) > 1.3 * share(lambda recipe: -recipe.mutations)


@pytest.mark.parametrize(
    ("commands", "bug"),
    [
        # A matrix that is cached until any of its registers but the last is written.
        (
            "ncs",
            [
                ("static int shift; ", "static int32_t corner; static int shift; "),
                (
                    "    if (SIGNED_16 >> reg & 1)",
                    "    if (reg == FLAG) corner = r[44];\n    if (SIGNED_16 >> reg & 1)",
                ),
                (
                    "    return m;",
                    "    if (first == LIGHT) m.row[2].at[2] = corner;\n    return m;",
                ),
            ],
        ),
        ("sqr,nclip", [("switch (word & 0x3f)", "switch (word & 0x103f)")]),
        ("rtps", [("entry < 0 ? 0 : entry", "entry < 0 ? 0 : entry + (index == 200)")]),
        (
            "mvmva",
            [("if (cv == 2) {", "if (cv == 2 && (mx != 1 || index != 3 || shift || !ir_low)) {")],
        ),
    ],
    ids=["stale cache", "reserved bit", "table entry", "one MVMVA mode"],
)
def test_each_kind_of_fault_is_found_at_once_and_told_briefly(cli, tmp_path, commands, bug):
    last = edge_corpus.load().cases.last_actions()
    of_others = [COMMAND | each for each in Command if each.name.lower() not in commands.split(",")]
    cases = np.count_nonzero(~np.isin(last, of_others))  # so that none is generated
    run = cli.fuzz(build_example(tmp_path, *bug), "--commands", commands, cases=cases)
    assert 1 <= len(run.findings) <= 3
    assert {finding["kind"] for finding in run.findings.values()} == {"mismatch"}
