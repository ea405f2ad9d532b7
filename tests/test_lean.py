"""Lean cases load and read only what their command uses, and must lose no bug by it."""

from itertools import islice

import numpy as np
import pytest
from conftest import ROOT, SDK, build_example, compile_c, need_emulator, need_program
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gtefuzz.adapters import compiler
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.execution import kernel
from gtefuzz.fuzzer.execution.lean import bystanders, in_full
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.generation.recipes import Recipe, Reserved, expand
from gtefuzz.fuzzer.generation.states import Style
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.fuzzer.run.shards import RecipeShard, run_shard
from gtefuzz.fuzzer.triage.pipeline import triage
from gtefuzz.fuzzer.triage.session import Known
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.causes import NO_CAUSES, model_with
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import tape_of
from gtefuzz.models.causes.quirks import DEMO
from gtefuzz.models.commands import Command
from gtefuzz.models.edits.change import Spot
from gtefuzz.models.edits.edit import CHANGES, Edit
from gtefuzz.models.edits.scope import Scope
from gtefuzz.models.execution import run_batch
from gtefuzz.models.footprints import footprint, run_lean
from gtefuzz.models.reference import Gte


def lean(command, count=300, style=Style.SCALED, seed=0):
    recipe = Recipe((command,), style, Reserved.RANDOM)
    return expand(recipe, count, np.random.default_rng(seed), lean=True)


def in_full_cases(command, cases):
    return run_batch(in_full(cases)).registers[list(footprint(command).reads)]


@given(st.sampled_from(Command), st.sampled_from(Style), st.integers(0, 99))
def test_a_footprint_holds_all_that_a_command_reads(command, style, seed):
    cases = lean(command, style=style, seed=seed)
    assert np.array_equal(run_lean(cases, Gte), in_full_cases(command, cases))


@pytest.mark.parametrize("name", ["example", "mednafen", "mame", "pcsxr-dynarec", "beetle"])
def test_a_target_answers_lean_cases_as_it_does_full_ones(name, example):
    if name != "example":
        need_emulator(name)
    with Runner(example if name == "example" else name) as runner:
        for command in Command:
            full = runner.ask(in_full(cases := lean(command))).answers.registers
            assert np.array_equal(runner.target.run_lean(cases), full[[*footprint(command).reads]])


@pytest.mark.parametrize("causes", [NO_CAUSES, DEMO], ids=["sound", "demo"])
def test_the_kernel_agrees_with_numpy(causes):
    need_program("cc")
    for command in Command:
        compiled = kernel.kernel_for(causes, command)
        assert compiled, compiler.trouble
        for style in Style:
            cases = lean(command, 4000, style)
            expected = run_lean(cases, model_with(causes))
            assert np.array_equal(kernel.run_kernel(compiled, cases), expected)


@st.composite
def edited(draw):
    """A command, and causes of up to three edits to it."""
    command, causes = draw(st.sampled_from(Command)), set()
    tape, scope = tape_of(NO_CAUSES, COMMAND | command), Scope.parse(command.name)
    for _ in range(draw(st.integers(1, 3))):
        change = draw(st.sampled_from(list(CHANGES.values())))
        if nodes := [each for each in tape if each.sites and change.applies(each)]:
            node = draw(st.sampled_from(nodes))
            if values := sorted(change.values(Spot(node, tape, node))):
                site, value = (draw(st.sampled_from(each)) for each in (node.sites, values))
                causes.add(Cause.of(Edit(site, change.name, value, scope)).name)
    assume(causes)
    return command, frozenset(causes)


@settings(max_examples=25)
@given(edited(), st.sampled_from(Style))
def test_the_kernel_agrees_with_numpy_on_edits(drawn, style):
    need_program("cc")
    command, causes = drawn
    compiled, cases = kernel.kernel_for(causes, command), lean(command, 2000, style)
    assert not compiler.trouble
    assume(compiled)
    assert np.array_equal(kernel.run_kernel(compiled, cases), run_lean(cases, model_with(causes)))


@pytest.mark.parametrize(
    ("compiler", "why"),
    [
        ("sound", None),
        ("missing", "No such file"),
        ("broken", "cc failed; it last printed: 'no ld'"),
    ],
)
def test_a_long_run_compiles_its_model_or_says_once_why_not(cli, example, compiler, why):
    cli.env["XDG_CACHE_HOME"] = str(cli.folder / "cache")
    if why:
        cli.env["PATH"] = str(cli.folder)
    if compiler == "broken":
        (cli.folder / "cc").write_text("#!/bin/sh\necho no ld >&2; exit 1")
        (cli.folder / "cc").chmod(0o755)
    run = cli.fuzz(example, "--commands", "sqr", cases=2_700_000, workers=2)
    assert (run.status, run.report["cases"]) == (0, 2_700_000)
    assert len(list(cli.folder.glob("cache/**/*.so"))) == (not why)
    assert run.out.count(why or "NumPy") == bool(why)


def test_a_steady_share_of_cases_is_full():
    every = Plan(0, guided=False, lean=True).generated()
    shards = list(islice((each for each in every if type(each) is RecipeShard), 30, 30 + 26))
    assert sum(map(len, shards)) == 49 * sum(len(each) for each in shards if not each.lean)


def test_the_first_header_gets_only_full_cases(cli, tmp_path):
    (tmp_path / "gtefuzz.h").write_bytes((ROOT / "tests/released/39fa22c/gtefuzz.h").read_bytes())
    (tmp_path / "old.c").write_bytes((SDK / "example.c").read_bytes())
    target = f"exec:{compile_c(tmp_path / 'old.c', tmp_path / 'old')}"
    run = cli.fuzz(target, "--commands", "sqr", cases=150_000)
    assert (run.status, run.report["cases"]) == (0, 150_000)


SQR = "case 0x28: /* SQR   */"
RARELY = "if (r[IR1] % 997 == 5)"


@pytest.mark.parametrize(
    ("bug", "kind"),
    [
        (f"{RARELY} r[OTZ] = 7;", "mismatch"),
        (f"{RARELY} r[IR1 + 1] += r[ZSF4] != 0;", "mismatch"),
        (f"{RARELY} abort();", "crash"),
        ("if (r[MAC1] % 997 == 5) r[IR1 + 1] ^= 1;", "mismatch"),
    ],
    ids=["stray write", "stale read", "crash", "the last case's result"],
)
def test_lean_cases_alone_find_what_lies_outside_the_footprint(tmp_path, bug, kind):
    with Runner(build_example(tmp_path, (SQR, f"{SQR} {bug}"))) as runner:
        oracle, ledger = Oracle(runner), Ledger((Command.SQR,))
        recipes = (Recipe((Command.SQR,), Style.GAME),)
        shard = RecipeShard(stop=8000, recipes=recipes, seed=(1,), lean=True)
        runner.start()
        problem = run_shard(oracle, ledger, shard, Deadline()).problem
        found = triage(oracle, Known(ledger), problem, Deadline()).ledger.entries
    assert [each.kind for each in found] == [kind]


def test_lean_cases_are_not_judged_where_one_depends_on_the_last():
    assert bystanders(NO_CAUSES, Command.SQR)
    assert bystanders(frozenset({"IR1:reads=MAC3@SQR"}), Command.SQR) is None
    assert (Ledger().is_modelled, Ledger(scrub=lean(Command.SQR)).is_modelled) == (True, False)
