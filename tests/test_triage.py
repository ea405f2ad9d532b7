import subprocess

import pytest
from conftest import CASES, GTEFUZZ, NCLIP_BUG, OTZ_BUG, SDK, build_example, need_program
from hypothesis import given, settings

from gtefuzz.corpora.all_tests_log import logged_inputs
from gtefuzz.fuzzer import strategies
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.triage.basis import basis_of_cause
from gtefuzz.fuzzer.triage.minimise import complexity, minimise
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.execution import run_batch


def test_a_loud_known_bug_does_not_hide_a_quiet_new_one(cli, tmp_path):
    loud = ("saturate(sum >> 12, 0, 0x1000, 12)", "saturate(sum >> 12, 0, 0xfff, 12)")
    quiet = ("saturate(sum >> 16, -0x400,", "saturate(sum >> 16, -0x3ff,")
    run = cli.fuzz(build_example(tmp_path, loud, quiet))
    assert {name: each["cause"] for name, each in run.findings.items()} == {
        "ir0-stops-at-fff": "ir0-stops-at-fff",
        "rtps-screen-min-minus-0x3ff": "screen-limit:low=-0x3ff",
    }
    # Each file shows its own bug alone, so fixing that one makes it pass.
    for fixed, remaining in (("ir0-stops-at-fff", quiet), ("rtps-screen-min-minus-0x3ff", loud)):
        file = run.folder / run.findings[fixed]["file"]
        assert cli("repro", file, "--target", build_example(tmp_path, remaining)).status == 0


def test_a_bug_with_no_cause_in_a_shared_stage_is_one_finding_under_any_seed(cli, tmp_path):
    hashed = "push(RGB0, RGB2, rgb ^ (rgb * 0x9e3779b1u >> 29));"
    target = build_example(tmp_path, ("push(RGB0, RGB2, rgb);", hashed))
    for seed in (1, 2):
        (finding,) = cli.fuzz(target, seed=seed, cases=2000).findings.values()
        assert (finding["id"], len(finding["commands"]), finding["basis"]) == (
            "colour-rgb",
            14,
            "console",
        )


@pytest.mark.parametrize(
    ("kept", "cause"),
    [
        ("-1", "flag-never-cleared"),
        ("-((word & 0x3f) == 6)", "flag-never-cleared@NCLIP"),
        ("0x1000", None),
    ],
)
def test_a_flag_that_is_not_cleared_is_one_finding(cli, tmp_path, kept, cause):
    target = build_example(tmp_path, ("r[FLAG] = 0;", f"r[FLAG] &= {kept};"))
    assert [
        each["cause"]
        for each in cli.fuzz(target, "--commands", "nclip,sqr,gpf", cases=1000).findings.values()
    ] == [cause]


def test_the_inputs_that_a_basis_is_judged_on_are_the_console_logs(console_cases):
    logged = Batch.of([case.without_reads() for case in console_cases])
    assert {*logged_inputs()[0].cases()} == {*logged.cases()}


@pytest.mark.parametrize(
    ("cause", "basis"),
    [
        ("rounded-division", "console"),
        ("sxyp-stale", "console"),
        ("uncapped-quotient", "specification"),
        ("ir-limit:high=0x7ffe", "console"),
        ("mac0-sum:high=0x80000000", "specification"),
    ],
)
def test_a_cause_rests_on_a_console_only_if_one_refutes_it(cause, basis):
    assert basis_of_cause(cause) == basis


@settings(max_examples=15)
@given(strategies.cases())
def test_minimising_keeps_what_the_test_asks_for(case):
    wanted = run_batch(Batch.of([case])).registers[reg.FLAG, 0]

    def first_alike(cases):
        flags = run_batch(Batch.of(cases)).registers[reg.FLAG]
        return next((each for each, flag in zip(cases, flags, strict=True) if flag == wanted), None)

    smaller = minimise(case, first_alike, Deadline())
    assert first_alike([smaller])
    assert complexity(smaller.steps) <= complexity(case.steps)
    assert wanted or not smaller.steps


def test_the_documented_bisection_finds_the_commit_and_skips_broken_builds(cli, tmp_path):
    run = cli.fuzz(build_example(tmp_path, OTZ_BUG), "--commands", "avsz3", cases=200)
    page = (CASES.parent.parent / "docs" / "findings.md").read_text()
    script = page.partition("```sh\n#!/bin/sh\n")[2].partition("```")[0]
    (tmp_path / "bisect.sh").write_text(script)
    (repository := tmp_path / "repository").mkdir()
    environment = cli.env | {"PATH": f"{GTEFUZZ.rpartition('/')[0]}:{cli.env['PATH']}"}

    def git(*words):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
        options = {"cwd": repository, "env": environment, "capture_output": True, "text": True}
        return subprocess.run(
            [need_program("git"), *identity, *words], check=True, **options
        ).stdout

    git("init")
    (repository / "Makefile").write_text(f"gte: gte.c\n\tcc -I{SDK} gte.c -o gte\n")
    never_starts = ("int main(void) { return", "int main(void) { exit(1); return")
    history = {
        "good": [],
        "broken": [never_starts],
        "still good": [NCLIP_BUG],
        "culprit": [OTZ_BUG],
        "last": [OTZ_BUG, NCLIP_BUG],
    }
    for message, bugs in history.items():
        build_example(repository, *bugs)
        git("add", "gte.c", "Makefile")
        git("commit", "-m", message)
    git("bisect", "start", "HEAD", "HEAD~4")
    git("checkout", "-q", git("log", "--format=%H", "--grep=broken", "--all").strip())
    git("bisect", "run", "sh", tmp_path / "bisect.sh", run.folder / "findings")
    assert "skip" in git("bisect", "log")
    assert git("log", "-1", "--format=%s", "refs/bisect/bad").strip() == "culprit"
