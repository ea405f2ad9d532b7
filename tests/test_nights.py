import tomllib
from xml.etree import ElementTree

import pytest
from conftest import HASH_BUG, OTZ_BUG, OTZ_ID, build_example

from gtefuzz.corpora.baseline import read_baseline
from gtefuzz.corpora.files import InputError

OTZ, NCLIP = OTZ_ID, "nclip-mac0"
FEW = "--commands", "avsz3,avsz4,nclip"


def test_successive_nights(cli, tmp_path):
    baseline = tmp_path / "baseline.toml"
    baseline.write_text("# Ours, with a comment.\r\nformat = 1\r\n", "utf-8-sig")
    cli.env["GITHUB_STEP_SUMMARY"] = str(tmp_path / "summary.md")

    def night(*bugs):
        options = "--baseline", baseline, "--corpus", "corpus", *FEW
        run = cli.fuzz(build_example(tmp_path, *bugs), *options, seed=cli.runs, cases=300)
        return run, (run.status, {name: each["status"] for name, each in run.findings.items()})

    def accept(run, reason):
        assert cli("accept", run.folder, "--baseline", baseline, "--reason", reason).status == 0

    run, verdict = night(OTZ_BUG)
    assert verdict == (1, {OTZ: "new"})
    accept(run, reason := "it's \"harmless\"\n'''")
    run, verdict = night(OTZ_BUG)
    assert (verdict, run.findings[OTZ]["reason"]) == ((0, {OTZ: "known"}), reason)
    assert ElementTree.parse(run.folder / "junit.xml").find("testsuite").get("failures") == "0"
    run, verdict = night(OTZ_BUG, HASH_BUG)
    assert verdict == (1, {OTZ: "known", NCLIP: "new"})
    accept(run, "later")
    marked = baseline.read_text().replace(
        '[[finding]]\nid = "nclip', '# Keep me.\n[[finding]]\nid = "nclip'
    )
    baseline.write_text(marked)
    run, verdict = night(HASH_BUG)
    assert verdict == (0, {OTZ: "fixed", NCLIP: "known"})
    accept(run, "")
    assert [each["id"] for each in tomllib.loads(baseline.read_text())["finding"]] == [NCLIP]
    assert night(OTZ_BUG, HASH_BUG)[1] == (1, {OTZ: "new", NCLIP: "known"})

    assert "# Ours, with a comment." in baseline.read_text()
    assert "# Keep me.\n[[finding]]" in baseline.read_text()
    assert (tmp_path / "summary.md").read_text().count("### gtefuzz on") == 5
    assert len(list((tmp_path / "corpus/findings").iterdir())) == 2


def test_a_bug_that_the_run_does_not_reach_is_not_fixed(cli, fake):
    run = cli.fuzz(fake("crash", "wrong"), "--commands", "op,nclip", cases=100)
    cli("accept", run.folder, "--baseline", "baseline.toml")
    later = cli.fuzz(
        fake("crash", "wrong"), "--baseline", "baseline.toml", "--commands", "sqr", cases=100
    )
    assert (later.status, [each["status"] for each in later.findings.values()]) == (
        0,
        ["known"] * 2,
    )


def test_an_accepted_bug_keeps_its_id_when_fewer_commands_are_run(cli, tmp_path):
    target = build_example(tmp_path, OTZ_BUG)
    cli("accept", cli.fuzz(target, *FEW, cases=200).folder, "--baseline", "baseline.toml")
    later = cli.fuzz(target, "--baseline", "baseline.toml", "--commands", "avsz3", cases=200)
    assert (later.status, list(later.findings)) == (0, [OTZ])


def test_a_crash_is_fixed_even_if_its_case_shows_another_bug(cli, fake):
    entry = "[[finding]]\nid = 'crash-nclip'\nkind = 'crash'\ncase = 'command nclip'"
    (cli.folder / "b.toml").write_text(f"format = 1\n{entry}")
    run = cli.fuzz(fake("wrong"), "--baseline", "b.toml", "--commands", "sqr", cases=100)
    assert run.findings["crash-nclip"]["status"] == "fixed"


def test_a_bug_that_outlives_its_accepted_case_is_new(cli, fake):
    (cli.folder / "b.toml").write_text(
        "format = 1\n[[finding]]\nid = 'nclip-mac0'\ncase = 'command sqr'"
    )
    run = cli.fuzz(fake("wrong"), "--baseline", "b.toml", "--commands", "sqr,nclip", cases=100)
    assert (run.status, run.findings[NCLIP]["status"]) == (1, "new")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("format = 2", "needs a newer gtefuzz"),
        ("format = 1\n[[finding]\n", "line 2"),
        ("format = 1\n[[finding]]\nid = '../x'\ncase = 'command sqr'", r"finding\[0\].id"),
        ("format = 1\n[[finding]]\nid = 'x'\ncase = 'comand sqr'", "in the case of x, line 1"),
        ("format = 1\n[[finding]]\nid = 'x'\ncase = ''", "is empty"),
    ],
)
def test_a_bad_baseline_is_refused(tmp_path, text, complaint):
    (tmp_path / "b.toml").write_text(text)
    with pytest.raises(InputError, match=complaint):
        read_baseline(tmp_path / "b.toml")
