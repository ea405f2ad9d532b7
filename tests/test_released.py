"""What users stored with a release opens, whole, in every later one.

The files in released/ are as that release wrote them. Never edit or regenerate them.
"""

import json
import shutil
import signal
import tomllib

import pytest
from conftest import (
    HASH_BUG,
    NCLIP_BUG,
    OTZ_BUG,
    ROOT,
    SDK,
    build_example,
    compile_c,
    need_emulator,
    wait_until,
)
from test_service import Service

RELEASED = ROOT / "tests/released"
REASON = "Accepted for now"
FEEDBACK = ("-g", "-DGTEFUZZ_FEEDBACK", "-fsanitize-coverage=trace-pc,trace-cmp")
CASES_TO_GO_LEAN = 150_000

COLOUR_CRASH = (
    "static void push_colour(void) {",
    "static void push_colour(void) {\n    if (r[MAC1 + 1] < -0x100) abort();",
)
EDITS = (
    OTZ_BUG,
    ("store(i, (int64_t)r[IR1 + i] * r[IR1 + i])", "r[MAC1 + i] = narrow(r[IR1 + i] * r[IR1 + i])"),
    ("    r[FLAG] = 0;", "    if ((word & 0x3f) == 0x0c) return;\n    r[FLAG] = 0;"),
    ("case SXYP: return (uint32_t)r[SXY2];", "case SXYP: return (uint32_t)r[SXY0];"),
)
GPF = "case 0x3d: /* GPF   */ EACH(i) store(i, (int64_t)r[IR0] * r[IR1 + i]);"
TWO_SYMPTOMS = (
    GPF,
    f"{GPF} if (r[IR0] % 7 == 3) store(1, r[MAC1] ^ r[IR0]);"
    " if (r[IR0] % 7 == 1) r[OTZ] ^= (r[IR0] * 2531 & 0xff0) | 1;",
)
STICKY_CRASH = (
    "    int64_t sum = 0;",
    "    int64_t sum = 0;\n    static int32_t last;\n"
    "    if (last < 0 && r[scale] > 0) abort();\n    last = r[scale];",
)
DEEP = (
    "static void nclip(void) {",
    "static volatile int deep;\nstatic void deepest(void) { deep++; }\nstatic void nclip(void) {\n"
    "    if (r[SXY0] == 0x13572468 && r[SXY2] == 0x7e57ab1e) deepest();",
)
# For each baseline: a target's name, the fake one's behaviours or the example's bugs; and the
# commands and cases that a run needs to meet them.
BASELINES = {
    "39fa22c/demo": ("demo", "rtps,avsz3,mvmva", 500),
    "39fa22c/unnamed": ((OTZ_BUG, NCLIP_BUG), "avsz3,avsz4,nclip", 300),
    "39fa22c/crash-and-hang": (["crash", "hang"], "op,sqr", 150),
    "39fa22c/flaky": (["sticky"], "avsz3", 300),
    "39fa22c/many-crashes": ((COLOUR_CRASH,), "gpf,dpcs,ncs", 100),
    "d60e95b/demo": ("demo", "rtps,avsz3,mvmva", 500),
    "d60e95b/edits": (EDITS, "avsz3,avsz4,sqr,op", 400),
    "d60e95b/unnamed": ((HASH_BUG, TWO_SYMPTOMS), "nclip,gpf", 500),
    "d60e95b/crash-and-hang": (["crash", "hang"], "op,sqr", 150),
    "d60e95b/flaky": (["sticky"], "avsz3", 300),
    "d60e95b/flaky-death": ((STICKY_CRASH,), "avsz3", 100),
    "d60e95b/cycles": ("mednafen", "avsz4,ncdt,rtps,nclip,op,sqr", 20),
}


@pytest.fixture(params=["39fa22c", "d60e95b"])
def release(request):
    return request.param


@pytest.fixture
def old(cli, release):
    return shutil.copytree(RELEASED / release, cli.folder / "old")


def only(release):
    return pytest.mark.parametrize("release", [release])


def entries(baseline):
    return {each["id"]: each for each in tomllib.loads(baseline.read_text())["finding"]}


def statuses(run):
    return {name: finding["status"] for name, finding in run.findings.items()}


@pytest.mark.parametrize(("release", "name"), [each.split("/") for each in BASELINES])
def test_a_baseline_accepts_its_bugs_and_their_cases_still_fail(cli, fake, release, old, name):
    faults, commands, cases = BASELINES[f"{release}/{name}"]
    baseline = old / f"baselines/{name}.toml"
    options = ["--baseline", baseline, "--commands", commands]
    if isinstance(faults, tuple):
        target = [build_example(cli.folder, *faults)]
    elif isinstance(faults, list):
        target = [fake(*faults), "--timeout", "0.2s"]
    else:
        target = [faults]
    new = {}
    if name == "cycles":
        need_emulator(faults)
        options += ["--check", "cycles"]
        new = {"cycles-write-stalls": "new"}  # which that release did not look for
    run, accepted = cli.fuzz(*target, *options, cases=cases), entries(baseline)
    assert (run.status, statuses(run)) == (len(new), dict.fromkeys(accepted, "known") | new)
    for key, entry in accepted.items():
        kept = {field: entry[field] for field in entry.keys() & {"kind", "cause", "also"}}
        assert run.findings[key].items() >= {"reason": REASON, **kept}.items()
    if name != "many-crashes":  # whose cases are in the baseline alone
        files = [f"old/findings/{each}.gte" for each in accepted]
        replayed = cli("repro", *files, "--target", *target)
        assert replayed.status == 1
        assert [file for file in files if f"{file}:" in replayed.out] == files


def test_baselines_see_their_bugs_fixed(cli, old):
    """All in one run. A model stands for a sound target, since it takes `via` steps too."""
    texts = [each.read_text().partition("format = 1\n")[2] for each in old.glob("baselines/*")]
    (baseline := old / "all.toml").write_text("\n".join(["format = 1", *texts]))
    run = cli.fuzz("model:reference", "--baseline", baseline, cases=100)
    assert (run.status, statuses(run)) == (0, dict.fromkeys(entries(baseline), "fixed"))


@only("d60e95b")
def test_edit_causes_still_describe_their_target(cli, old):
    causes = "+".join(each["cause"] for each in entries(old / "baselines/edits.toml").values())
    options = "--against", f"model:{causes}", "--commands", "avsz3,avsz4,sqr,op,rtps"
    run = cli.fuzz(build_example(cli.folder, *EDITS), *options, cases=2000)
    assert (run.status, run.findings) == (0, {})


def test_every_case_passes_on_a_sound_target(cli, release, old):
    cases = {"39fa22c": 9 + 7 + 14, "d60e95b": 27 + 5 + 27}[release]
    replayed = cli("repro", "old/findings", "old/vectors.json", "old/corpus")
    assert (replayed.status, f"{cases} of {cases} cases passed" in replayed.out) == (0, True)


@only("d60e95b")
def test_a_mask_compares_only_its_bits(cli, old):
    targets = "model:overflow:flag=none", "model:bit31:is=0"
    file = "old/findings/masked-line-35.gte"
    assert [cli("repro", file, "--target", each).status for each in targets] == [1, 0]


@only("d60e95b")
def test_a_step_still_goes_its_way(cli, old):
    """With COP2 off, Mednafen raises the exception for MTC2 but not for LWC2."""
    need_emulator("mednafen")
    replayed = cli("repro", "old/findings/cpu-unusable.gte", "--target", "mednafen")
    assert (replayed.status, "7e00" in replayed.out) == (1, True)


def test_vectors_keep_every_value(cli, old):
    assert cli("export", "old/vectors.json", "--format", "json", "--out", "again.json").status == 0
    before, after = (
        [(test["initial"], test["steps"], test["final"]) for test in json.loads(path.read_text())]
        for path in (old / "vectors.json", cli.folder / "again.json")
    )
    assert after == before
    replayed = cli("repro", "old/vectors.json", "--target", "demo")
    assert replayed.status == 1
    assert all(name in replayed.out for name in entries(old / "baselines/demo.toml"))


def test_a_corpus_is_listed_replayed_and_kept(cli, release, old):
    stored = {file: file.read_bytes() for file in (old / "corpus").rglob("*.gte")}
    cases = {"39fa22c": 14, "d60e95b": 27}[release]
    assert f"In all: {cases} cases" in cli("corpus", "list", "old/corpus").out
    faulty = build_example(cli.folder, OTZ_BUG, NCLIP_BUG)
    replayed = cli("repro", "old/corpus/findings", "--target", faulty)
    assert (replayed.status, "0 of 2 cases passed" in replayed.out) == (1, True)
    assert cli.fuzz("model:reference", "--corpus", "old/corpus", cases=300).status == 0
    assert {file: file.read_bytes() for file in stored} == stored


@only("d60e95b")
def test_feedback_goes_on_from_the_cases_that_it_kept(cli, old):
    """Without them, it takes tens of thousands of cases to get so deep."""
    source = (SDK / "example.c").read_text().replace(*DEEP)
    (cli.folder / "gte.c").write_text(source)
    compile_c(cli.folder / "gte.c", cli.folder / "gte", *FEEDBACK)
    run = cli.fuzz("exec:./gte", "--corpus", "old/corpus", "--commands", "nclip", cases=300)
    idle = run.report["target_coverage"]["functions"]
    assert ("outer_product" in idle, "deepest" in idle) == (True, False)
    assert len(list(old.glob("corpus/reached/*"))) == 1


def test_a_report_is_accepted_as_it_was_then_and_the_baseline_keeps_what_it_had(cli, old):
    before = entries(baseline := old / "baselines/demo.toml")
    assert cli("accept", "old/run", "--baseline", baseline, "--reason", REASON).status == 0
    after, then = entries(baseline), entries(old / "baselines/unnamed.toml")
    assert set(after) == {*before, *then}
    assert {name: after[name] for name in before} == before
    assert all(after[name].items() >= then[name].items() for name in then)


def test_the_service_shows_and_continues_its_history(cli, release, old):
    seed, cases, otz, first_seen = {
        "39fa22c": (397480168, 20000, "average-otz", "2026-12-26T21:02:33+00:00"),
        "d60e95b": (157904132, 500, "depth-limit-high", "2026-12-29T20:05:26+00:00"),
    }[release]
    build_example(cli.folder)
    (cli.folder / "gtefuzz-data").mkdir()
    shutil.copy(old / "service/history.sqlite", cli.folder / "gtefuzz-data")
    service = Service(cli, (old / "service/gtefuzz.toml").read_text().removeprefix("port = 0\n"))
    service.finished("mine", after=1)
    target = service.target("mine")
    first = {"id": 1, "outcome": "complete", "seed": seed, "cases": cases, "new": 2}
    assert target["runs"][-1].items() >= first.items()
    assert {each["id"]: (each["state"], each["first_seen"]) for each in target["findings"]} == (
        dict.fromkeys([otz, "nclip-mac0"], ("fixed", first_seen))
    )
    assert b"Wrong MAC0 in NCLIP" in service.request("/")[1]


def test_a_target_built_on_the_header_passes(cli, release, old):
    """The second header has feedback too."""
    flags = FEEDBACK if release == "d60e95b" else ()
    # A quoted include looks beside its source first.
    program = compile_c(shutil.copy(SDK / "example.c", old), old / "gte", "-Og", *flags)
    run = cli.fuzz(f"exec:{program}", "--commands", "nclip,sqr", cases=CASES_TO_GO_LEAN)
    assert (run.status, run.findings, run.report["cases"]) == (0, {}, CASES_TO_GO_LEAN)
    assert bool(run.report["target_coverage"]) == bool(flags)


@only("39fa22c")
def test_an_interrupted_sweep_is_resumed_or_started_again(cli, old):
    build_example(cli.folder, OTZ_BUG, NCLIP_BUG)

    def done():
        return json.loads((old / "sweep/report.json").read_text())["sweep"]["done"]

    before = done()
    cli.hurry()
    options = ("--target", "exec:./gte", "--out", "old/sweep", "--workers", 1)
    process = cli.start("sweep", "divider", *options)
    wait_until(lambda: done() not in (0, before) or process.poll() is not None)
    process.send_signal(signal.SIGINT)
    run = cli.finish(process, old / "sweep")
    assert (run.status, run.err, run.findings) == (130, "", {})
    assert run.report["cases"] == done() > 0
