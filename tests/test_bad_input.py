import gzip
import io
import os
import tracemalloc
import zipfile

import numpy as np
import pytest
from conftest import ROOT, all_ended, descendants, need_emulator, wait_until

from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.reading import read_cases
from gtefuzz.models.mips import assemble

DEEP = "[" * 50_000 + "]" * 50_000
REPORT = """{"target": "demo", "seed": 1, "findings":
    [{"id": "a", "kind": "crash", "summary": "", "case": "command sqr\\n"}]}"""
BASELINE = "format = 1\n"
NOT_UTF8 = os.fsdecode(b"caf\xe9")
ACCEPT = ("accept", ".", "--baseline", "baseline.toml")


@pytest.fixture
def stored(cli):
    """A run to accept, and a baseline to accept it into."""
    (cli.folder / "report.json").write_text(REPORT)
    (cli.folder / "baseline.toml").write_text(BASELINE)
    return cli.folder / "baseline.toml"


@pytest.fixture
def idle(cli):
    (cli.folder / "idle.exe").write_bytes(assemble("top: b top\nnop", 0x80010000).as_exe())
    return "idle.exe"


@pytest.mark.parametrize(
    ("start", "filler", "complaint"),
    [
        ('[{"name": "', "a", ":1: a value is longer"),
        ('[{"other": [', "0,", ":1: 'other': a value is longer"),
        ("[{", " ", ":1: a value is longer"),
        ("", "x", "the line is longer"),
    ],
)
def test_a_small_file_that_unpacks_to_a_vast_one_is_not_held(tmp_path, start, filler, complaint):
    path = tmp_path / "vast.gz"
    path.write_bytes(gzip.compress(start.encode()) + gzip.compress(filler.encode() * 2**20) * 128)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=complaint):
            list(read_cases(path))
        assert tracemalloc.get_traced_memory()[1] < 48 << 20
    finally:
        tracemalloc.stop()


def test_the_steps_of_one_vector_are_streamed(tmp_path):
    steps = '{"command": 40},' * 40_000
    (tmp_path / "cut").write_text(f'[{{"name": "a", "initial": {{}}, "steps": [{steps}')
    cases = read_cases(tmp_path / "cut")
    assert [next(cases).continues, next(cases).continues] == [False, True]
    with pytest.raises(InputError, match=r":1: not valid JSON: .*premature EOF"):
        next(cases)


def npy(shape, size):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<u4", "fortran_order": False, "shape": shape}
    )
    return header.getvalue() + bytes(size)


@pytest.mark.parametrize(
    ("names", "shape", "size", "complaint"),
    [
        ("state", (64, 1 << 17), 32 << 20, "unpacks to more than 16 MiB"),
        ("state", (64, 1 << 50), 0, "not an edge corpus"),
        ("other", (1,), 4, "not an edge corpus"),
        ("state ops values reachable", (1,), 4, "not an edge corpus"),
    ],
)
def test_other_arrays_under_the_edge_corpus_name(tmp_path, names, shape, size, complaint):
    path = tmp_path / edge_corpus.PATH.name
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names.split():
            archive.writestr(f"{name}.npy", npy(shape, size))
    with pytest.raises(InputError, match=complaint):
        list(read_cases(path))


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("report.json", ACCEPT, "larger than 16 MiB"),
        ("baseline.toml", ACCEPT, "larger than 16 MiB"),
        ("gtefuzz.toml", ("run",), "larger than 16 MiB"),
        ("bios", ("record", "idle.exe", "--bios", "bios", "--out", "t"), "not a PlayStation BIOS"),
    ],
)
def test_a_vast_file_is_not_read_whole(cli, stored, idle, name, arguments, complaint):
    with (cli.folder / name).open("wb") as sparse:
        sparse.truncate(1 << 28)
    assert cli(*arguments).refused(2, name, complaint)


@pytest.mark.parametrize(
    ("name", "text", "arguments"),
    [
        ("v.json", f'[{{"other": {DEEP}}}]', ("repro", "v.json")),
        ("report.json", f'{{"other": {DEEP}}}', ACCEPT),
        ("baseline.toml", f"other = {DEEP}", ACCEPT),
        ("gtefuzz.toml", f"other = {DEEP}", ("run",)),
    ],
    ids=["vectors", "report", "baseline", "config"],
)
def test_deep_nesting_is_bad_input(cli, stored, name, text, arguments):
    (cli.folder / name).write_text(text)
    before = stored.read_bytes()
    assert cli(*arguments).refused(2, name, "nested")
    assert stored.read_bytes() == before


def test_deeply_nested_tables_are_no_baseline(cli, stored):
    stored.write_text(f"[{'a.' * 2000}a]")
    assert cli(*ACCEPT).refused(2, "baseline.toml", "unknown field `a`")


def test_a_key_given_twice_in_a_baselines_entry(cli, stored):
    stored.write_text(f"{BASELINE}[[finding]]\nreason = 'a'\nreason = 'b'\n")
    assert cli(*ACCEPT).refused(2, "baseline.toml", "line 4")


def test_a_reason_that_is_not_utf8_leaves_the_baseline_alone(cli, stored):
    assert cli(*ACCEPT, "--reason", NOT_UTF8).refused(2, "--reason is not UTF-8")
    assert stored.read_text() == BASELINE
    assert cli(*ACCEPT, "--reason", "café").status == 0


def test_any_other_argument_that_is_not_utf8_and_must_be_stored(cli):
    (cli.folder / NOT_UTF8).write_text("command sqr\n")
    assert cli.fuzz("demo", "--trace", NOT_UTF8).refused(2, "not UTF-8", "caf")
    assert cli("export", NOT_UTF8, "--format", "gte", "--out", "o").status == 0
    assert "case caf" in (cli.folder / "o").read_text("utf-8")


@pytest.mark.parametrize("command", ["record", "repro"])
def test_sigterm_is_an_interrupt_and_leaves_nothing_behind(cli, idle, command):
    need_emulator("mame")
    (scratch := cli.folder / "scratch").mkdir()
    cli.env["TMPDIR"] = str(scratch)
    arguments = {
        "record": (idle, "--frames", 1_000_000, "--out", "scratch/t.gte"),
        "repro": (*[ROOT / "tests/cases"] * 100, "--target", "mame"),
    }
    process = cli.start(command, *arguments[command])
    family = wait_until(lambda: descendants(process, "-rompath"))
    process.terminate()
    ended = cli.finish(process)
    assert (ended.status, ended.err, list(scratch.iterdir())) == (130, "", [])
    assert all_ended(family)


def test_an_unwritable_step_summary_is_only_a_warning(cli):
    cli.env["GITHUB_STEP_SUMMARY"] = "missing/summary.md"
    run = cli.fuzz("model:reference", cases=10)
    assert run.refused(0, "warning", "GITHUB_STEP_SUMMARY", "missing/summary.md")
    assert "report.html" in run.out
