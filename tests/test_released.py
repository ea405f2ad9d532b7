"""What users stored with a release opens, whole, in every later one.

The files in released/ are as that release wrote them. Never edit or regenerate them.
"""

import json
import shutil
import signal
import tomllib
from collections import Counter

import pytest
from conftest import NCLIP_BUG, OTZ_BUG, ROOT, SDK, build_example, compile_c, wait_until
from test_service import Service

COLOUR_CRASH = (
    "static void push_colour(void) {",
    "static void push_colour(void) {\n    if (r[MAC1 + 1] < -0x100) abort();",
)
QUIRKS = {"far-colour-flags-full-sum", "otz-from-mac0", "rounded-division"}
UNNAMED = {"average-otz", "nclip-mac0"}
BASELINES = ["demo", "unnamed", "crash-and-hang", "flaky", "many-crashes"]


@pytest.fixture
def old(cli):
    return shutil.copytree(ROOT / "tests/released/39fa22c", cli.folder / "old")


@pytest.fixture
def faulty(cli, fake):
    """The options that bring back the bugs of each baseline."""
    targets = {
        "demo": lambda: ["demo"],
        "unnamed": lambda: [build_example(cli.folder, OTZ_BUG, NCLIP_BUG)],
        "crash-and-hang": lambda: [fake("crash", "hang"), "--timeout", "0.5s"],
        "flaky": lambda: [fake("sticky")],
        "many-crashes": lambda: [build_example(cli.folder, COLOUR_CRASH)],
    }
    return lambda name: targets[name]()


def entries(baseline):
    return {each["id"]: each for each in tomllib.loads(baseline.read_text())["finding"]}


def statuses(run):
    return {name: finding["status"] for name, finding in run.findings.items()}


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_still_accepts_its_bugs(cli, old, faulty, name):
    baseline = old / f"baselines/{name}.toml"
    run = cli.fuzz(*faulty(name), "--baseline", baseline)
    assert (run.status, statuses(run)) == (0, dict.fromkeys(entries(baseline), "known"))
    assert {finding["reason"] for finding in run.findings.values()} == {"Accepted for now"}


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_sees_its_bugs_fixed(cli, old, example, name):
    baseline = old / f"baselines/{name}.toml"
    run = cli.fuzz(example, "--baseline", baseline, cases=2000)
    repeatable = {key for key, entry in entries(baseline).items() if entry["kind"] != "flaky"}
    assert run.status == 0
    assert {key for key, status in statuses(run).items() if status == "fixed"} >= repeatable


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("demo", QUIRKS),
        ("unnamed", UNNAMED),
        ("crash-and-hang", {"crash-op", "hang-sqr"}),
        ("flaky", {"flaky-mismatch"}),
    ],
)
def test_a_finding_still_fails_on_its_bug(cli, old, faulty, name, ids):
    files = [f"old/findings/{each}.gte" for each in sorted(ids)]
    replayed = cli("repro", *files, "--target", *faulty(name))
    assert replayed.status == 1
    assert [file for file in files if f"{file}:" in replayed.out] == files


@pytest.mark.parametrize(("path", "cases"), [("findings", 9), ("vectors.json", 7), ("corpus", 14)])
def test_every_case_passes_on_a_sound_target(cli, old, example, path, cases):
    replayed = cli("repro", old / path, "--target", example)
    assert (replayed.status, f"{cases} of {cases} cases passed" in replayed.out) == (0, True)


def test_vectors_keep_every_value(cli, old):
    assert cli("export", "old/vectors.json", "--format", "json", "--out", "again.json").status == 0
    before, after = (
        [(test["initial"], test["steps"], test["final"]) for test in json.loads(path.read_text())]
        for path in (old / "vectors.json", cli.folder / "again.json")
    )
    assert after == before
    replayed = cli("repro", "old/vectors.json", "--target", "demo")
    assert replayed.status == 1
    assert all(name in replayed.out for name in QUIRKS)


def test_a_corpus_is_listed_replayed_and_kept(cli, old, faulty, example):
    stored = {file: file.read_bytes() for file in (old / "corpus").rglob("*.gte")}
    assert Counter(file.parent.name for file in stored) == {"findings": 2, "states": 1}
    assert "In all: 14 cases" in cli("corpus", "list", "old/corpus").out
    replayed = cli("repro", "old/corpus/findings", "--target", *faulty("unnamed"))
    assert (replayed.status, "0 of 2 cases passed" in replayed.out) == (1, True)
    assert cli.fuzz(example, "--corpus", "old/corpus").status == 0
    assert {file: file.read_bytes() for file in stored} == stored


def test_a_report_is_accepted_as_it_was_then(cli, old):
    accepted = cli("accept", "old/run", "--baseline", "new.toml", "--reason", "Accepted for now")
    assert accepted.status == 0
    now, then = entries(cli.folder / "new.toml"), entries(old / "baselines/unnamed.toml")
    assert set(now) == UNNAMED
    assert all(now[name].items() >= then[name].items() for name in UNNAMED)


def test_accepting_into_a_baseline_keeps_what_it_had(cli, old):
    before = entries(baseline := old / "baselines/demo.toml")
    assert cli("accept", "old/run", "--baseline", baseline).status == 0
    after = entries(baseline)
    assert set(after) == QUIRKS | UNNAMED
    assert {name: after[name] for name in QUIRKS} == before


def test_the_service_shows_and_continues_its_history(cli, old):
    build_example(cli.folder)
    (cli.folder / "gtefuzz-data").mkdir()
    shutil.copy(old / "service/history.sqlite", cli.folder / "gtefuzz-data")
    service = Service(cli, (old / "service/gtefuzz.toml").read_text().removeprefix("port = 0\n"))
    service.finished("mine", after=1)
    target = service.target("mine")
    first = {"id": 1, "outcome": "complete", "seed": 397480168, "cases": 20000, "new": 2}
    assert target["runs"][-1].items() >= first.items()
    assert {each["id"]: (each["state"], each["first_seen"]) for each in target["findings"]} == (
        dict.fromkeys(UNNAMED, ("fixed", "2026-12-26T21:02:33+00:00"))
    )
    assert b"Wrong MAC0 in NCLIP" in service.request("/")[1]


def test_a_target_built_on_the_header_passes(cli, old):
    # A quoted include looks beside its source first.
    program = compile_c(shutil.copy(SDK / "example.c", old), old / "gte")
    run = cli.fuzz(f"exec:{program}", cases=2000)
    assert (run.status, run.findings, run.report["cases"] >= 2000) == (0, {}, True)


def test_an_interrupted_sweep_is_resumed_or_started_again(cli, old):
    build_example(cli.folder, OTZ_BUG, NCLIP_BUG)

    def done():
        return json.loads((old / "sweep/report.json").read_text())["sweep"]["done"]

    before = done()
    options = ("--target", "exec:./gte", "--out", "old/sweep", "--workers", 1)
    process = cli.start("sweep", "divider", *options)
    wait_until(lambda: done() not in (0, before) or process.poll() is not None)
    process.send_signal(signal.SIGINT)
    run = cli.finish(process, old / "sweep")
    assert (run.status, run.err, run.findings) == (130, "", {})
    assert run.report["cases"] == done() > 0
