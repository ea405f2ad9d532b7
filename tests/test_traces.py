import gzip
from collections import Counter
from itertools import islice

import pytest
from conftest import CASES, ROOT, need_emulator, shared

from gtefuzz.adapters.recorder import stub_bios
from gtefuzz.corpora.reading import read_cases, read_stretches
from gtefuzz.fuzzer.run.corpus_folder import cases_in
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.fuzzer.traces.distilling import distil
from gtefuzz.models.mips import assemble
from gtefuzz.models.ways import MEANS


@pytest.fixture
def fog():
    return shared("traces/showcase-fog.gte")


@pytest.fixture
def cube(cli):
    need_emulator("mame")
    (cli.folder / "cube.exe").write_bytes(
        assemble((ROOT / "tests/cube.s").read_text(), 0x80010000).as_exe()
    )


def test_a_program_is_recorded_replayed_and_fuzzed_from(cli, cube):
    assert (
        "Wrote 30,000 operations"
        in cli("record", "cube.exe", "--out", "cube.gte.gz", "--limit", 30_000).out
    )
    lines = gzip.decompress((cli.folder / "cube.gte.gz").read_bytes()).decode().splitlines()
    # However the interrupts fell, each step of the loop is there once.
    loop = [
        "write 0",
        "write 1",
        "command 0x0180001",
        "read 14",
        "read 19",
        "read 63",
        "command 0x1400006",
        "read 24",
    ]
    steps = [" ".join(line.split()[:2]) for line in lines[9:]]
    assert steps == (["write 39", *loop * 4] * 1000)[: len(steps)]
    assert cli("repro", "cube.gte.gz").status == 0

    run = cli.fuzz(
        "model:exact-division+ir0-from-mac0+sqr-squares-ir0",
        "--trace",
        "cube.gte.gz",
        "--commands",
        "rtps,nclip,sqr",
        cases=100_000,
    )
    assert run.findings["exact-division"]["reach"] == "recorded"
    assert run.findings["ir0-from-mac0"]["reach"] == "near"
    assert run.findings["sqr-squares-ir0"]["reach"] is None
    assert set(run.report["traces"][0]["commands"]) == {"RTPS", "NCLIP"}
    assert "Near the traced program" in (run.folder / "report.html").read_text()


def test_a_window_of_frames_starts_from_a_snapshot(cli, cube):
    (cli.folder / "bios.bin").write_bytes(stub_bios())
    cli(
        "record",
        "cube.exe",
        "--out",
        "late.gte",
        "--frames",
        "2-3",
        "--limit",
        500,
        "--bios",
        "bios.bin",
    )
    assert "write 39 0x000005dc" not in (cli.folder / "late.gte").read_text()
    assert cli("repro", "late.gte").status == 0


def test_recording_refuses_what_it_cannot_run_and_keeps_an_earlier_trace(cli):
    need_emulator("mame")
    (cli.folder / "t.gte").write_text("earlier")
    (cli.folder / "idle.exe").write_bytes(
        assemble("mtc2 sp, 0\ntop: b top\nnop", 0x80010000).as_exe()
    )
    assert cli("record", "idle.exe", "--out", "t.gte", "--frames", 2).refused(
        3, "ran no GTE command"
    )
    assert (cli.folder / "t.gte").read_text() == "earlier"


def test_one_changed_read_is_reported_at_its_line_and_reduced(cli, fog):
    assert cli("repro", shared("traces")).status == 0
    lines = fog.read_text().splitlines()
    number = next(n for n in range(15_000, 16_000) if lines[n - 1].startswith("read 7 "))
    lines[number - 1] = "read 7 0x00001234"
    (cli.folder / "t.gte").write_text("\n".join(lines))
    replayed = cli("repro", "t.gte", "--out", "reduced")
    assert (replayed.status, replayed.out.startswith(f"t.gte:{number}: OTZ")) == (1, True)
    (case,) = read_cases(cli.folder / "reduced" / f"t-line-{number}.gte")
    assert len(case.steps) == 6
    assert cli("explain", "reduced").out.partition("\n>>")[2].split()[0] == "OTZ"


def test_a_targets_first_wrong_read_becomes_a_small_case(cli, fog):
    assert cli("repro", fog, "--target", "model:dqb-16-bit", "--out", "reduced").status == 1
    (case,) = read_cases(next((cli.folder / "reduced").iterdir()))
    assert len(case.steps) <= 8
    assert [
        cli("repro", "reduced", "--target", t).status for t in ("model:dqb-16-bit", "demo")
    ] == [1, 0]


def test_distilling_keeps_each_state_once_and_no_more_than_it_may(fog):
    once, twice = distil(read_stretches(fog)), distil([*read_stretches(fog), *read_stretches(fog)])
    assert (twice.operations, len(twice.cases)) == (40_000, len(once.cases))
    assert len(distil(read_stretches(fog), most=50).cases) == 50


def test_a_corpus_is_distilled_keeping_its_coverage_and_findings(cli, fog):
    for _ in range(2):
        assert cli("corpus", "add", "corpus", fog, CASES).status == 0
    findings = {path: path.read_text() for path in (cli.folder / "corpus/findings").iterdir()}
    before = cli("corpus", "list", "corpus").out.splitlines()
    assert (len(findings), len(before)) == (3, 5)
    assert cli("corpus", "distil", "corpus").status == 0
    after = cli("corpus", "list", "corpus").out.splitlines()
    cases, edges = zip(
        *(lines[-1].replace(",", "").split()[2::2] for lines in (before, after)), strict=True
    )
    assert edges[0] == edges[1]
    assert int(cases[1]) < int(cases[0]) / 2
    assert {path: path.read_text() for path in findings} == findings
    (mine := cli.folder / "corpus/states/mine.gte").write_text("command sqr")
    assert (cli("corpus", "distil", "corpus").status, mine.exists()) == (0, True)


def test_a_corpus_keeps_its_reads_and_their_ways(tmp_path):
    (file := tmp_path / "t.gte").write_text("write SZ0 1\nread SZ0 1 via delay\nread SZ1 0")
    assert [step.via for step in cases_in(file).case(0).steps] == [0, MEANS("delay"), 0]


def test_a_trace_and_the_cpu_check_share_a_run_with_the_recipes(fog):
    plan = Plan(0, checks=["cpu"], traced=distil(read_stretches(fog)).cases)
    assert len({shard.source for shard in plan.required()[:3]}) == 3
    kinds = Counter(
        (hasattr(shard, "check"), shard.reach) for shard in islice(plan.generated(), 30)
    )
    assert kinds == {(False, None): 10, (False, "near"): 10, (True, None): 10}
