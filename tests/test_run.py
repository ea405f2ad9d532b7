import os
import pty
import re
import shlex
import subprocess
from xml.etree import ElementTree

import pytest
from conftest import CASES, GTEFUZZ, HASH_BUG, OTZ_BUG, OTZ_CAUSE, RARE_BUG, build_example

from gtefuzz.models.causes.quirks import DEMO


def steps_of(finding):
    return re.findall(r"^(?:write|command) ", finding["case"], re.MULTILINE)


def test_demo_gives_each_of_its_bugs_once_small_and_reproducible(cli):
    run = cli.fuzz("demo")
    assert run.status == 1
    assert {each["cause"] for each in run.findings.values()} == set(run.findings) == DEMO
    commands = re.findall(r"Reproduce: gtefuzz (.*)", run.out)
    assert [cli(*shlex.split(command)).status for command in commands] == [1, 1, 1]
    assert "3 of 3 cases passed" in cli("repro", run.folder / "findings").out
    assert "0 of 3 cases passed" in cli("repro", run.folder / "originals", "--target", "demo").out
    for finding in run.findings.values():
        assert len(steps_of(finding)) <= 9
        assert (run.folder / finding["file"]).read_text() == finding["case"]
    assert len(ElementTree.parse(run.folder / "junit.xml").findall(".//failure")) == 3


def test_the_example_has_no_finding_and_covers_every_edge(cli, example):
    run = cli.fuzz(example, cases=200_001, workers=2)
    assert (run.status, run.report["cases"], run.findings) == (0, 200_001, {})
    assert all(each["covered"] == each["reachable"] for each in run.report["coverage"].values())


def test_a_bug_put_into_the_example_is_found(cli, tmp_path, example):
    buggy = build_example(tmp_path, OTZ_BUG)
    run = cli.fuzz(buggy, "--exit-zero", "--commands", "avsz3,avsz4,rtps", cases=1000)
    (finding,) = run.findings.values()
    assert (run.status, finding["cause"], finding["commands"]) == (0, OTZ_CAUSE, ["AVSZ3", "AVSZ4"])
    file = run.folder / finding["file"]
    assert [cli("repro", file, "--target", each).status for each in (buggy, example)] == [1, 0]


def test_any_number_of_workers_gives_the_same_run(cli, tmp_path):
    buggy = build_example(tmp_path, RARE_BUG, OTZ_BUG)

    def essence(workers):
        report = cli.fuzz(
            buggy, "--commands", "nclip,avsz3,sqr", cases=60_000, workers=workers
        ).report
        return [(each["id"], each["case"]) for each in report["findings"]], report["divergences"]

    findings, divergences = essence(1)
    assert len(findings) == 2
    assert essence(3) == (findings, divergences)


def test_commands_and_ignore_serve_a_half_written_gte(cli, tmp_path):
    flagless = ("case FLAG: return (uint32_t)r[FLAG] |", "case FLAG: return 0 &")
    half_written = build_example(tmp_path, HASH_BUG, flagless)
    run = cli.fuzz(half_written, "--commands", "RTPS, dpcl", "--ignore", "flag", cases=3000)
    assert (run.status, set(run.report["coverage"])) == (0, {"RTPS", "DCPL", "LZCR"})
    assert set(
        cli.fuzz(half_written, "--ignore", "63", "--commands", "nclip,sqr", cases=300).findings
    ) == {"nclip-mac0"}


def test_against_compares_two_targets(cli, tmp_path):
    yesterday = build_example(tmp_path, OTZ_BUG, name="yesterday")
    today = build_example(tmp_path, OTZ_BUG, HASH_BUG, name="today")
    run = cli.fuzz(today, "--against", yesterday, "--commands", "nclip,avsz3", cases=500)
    assert [(each["id"], each["basis"]) for each in run.report["findings"]] == [
        ("nclip-mac0", "target")
    ]


def test_a_terminal_gets_a_live_line_and_a_pipe_plain_ones(cli, example):
    arguments = ["run", "--target", example, "--time", "0.5s", "--workers", "1"]
    ours, theirs = pty.openpty()
    env = {name: value for name, value in cli.env.items() if name != "CI"} | {"TERM": "xterm"}
    with subprocess.Popen([GTEFUZZ, *arguments], stdout=theirs, cwd=cli.folder, env=env):
        screen = b""
        while b"Report:" not in screen:
            screen += os.read(ours, 4096)
    assert re.search(rb"\r\x1b\[2K.*cases/s", screen)
    piped = cli(*arguments)
    assert "\x1b" not in piped.out
    assert (cli.folder / piped.out.rpartition("Report: ")[2].strip()).exists()
    assert sorted(each.name for each in cli.folder.iterdir()) == ["gtefuzz-runs"]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("run --target nonesuch", 2, "no target 'nonesuch'"),
        ("run --target model:nonesuch", 2, "no quirk 'nonesuch'"),
        ("run --target exec:", 2, "needs a command"),
        ("run --target rom:emulator", 2, "must pass {rom}"),
        ("run --target mednafen:./nonesuch", 3, "no file ./nonesuch"),
        ("run --target exec:./nonesuch --exit-zero", 3, "cannot start ./nonesuch"),
        ("run --target=", 2, "no target ''"),
        ("export CASES --format gte --out .", 2, "cannot write to ."),
        ("run --time soon", 2, "not a length of time"),
        ("run --cases 0", 2, "--cases"),
        ("run --commands rtps,rtpx", 2, "'rtpx' is not a GTE command"),
        ("run --ignore FLAGS", 2, "'FLAGS' is not a register"),
        ("run --out /dev/null/run", 2, "cannot write to /dev/null/run"),
        ("repro nonesuch.gte", 2, "nonesuch.gte: No such file"),
        ("repro .", 2, "no case file"),
    ],
)
def test_bad_input_gets_one_clear_line(cli, arguments, status, words):
    refusal = cli(*(CASES if each == "CASES" else each for each in arguments.split()))
    assert refusal.refused(status, words), refusal


def test_an_earlier_result_is_never_overwritten(cli, example):
    first = cli.fuzz(example, cases=100)
    before = first.report
    assert cli("run", "--out", first.folder).refused(2, "holds the results of another run")
    assert first.report == before


def test_repro_fails_the_console_log_with_one_value_changed(cli, console_log):
    assert "1,150 of 1,150 cases passed" in cli("repro", console_log).out
    changed = cli.folder / "changed.log"
    changed.write_text(
        console_log.read_text().replace("< r[6] = 0x000023c6", "< r[6] = 0x000023c7", 1)
    )
    replayed = cli("repro", changed)
    assert replayed.status == 1
    assert "changed.log:75: Test 1: RGBC is 0x000023c6, expected 0x000023c7" in replayed.out
    assert "1,149 of 1,150" in replayed.out


def test_repro_holds_a_case_without_reads_to_the_reference(cli):
    text = (CASES / "beetle-quotient-cap.gte").read_text()
    (cli.folder / "case.gte").write_text(text[: text.index("read MAC0")])
    replayed = cli("repro", "case.gte", "--target", "model:uncapped-quotient")
    assert replayed.status == 1
    assert "MAC0 is 0x00020000, expected 0x0001ffff" in replayed.out
    ignoring = "--ignore", "mac0,ir0"
    assert cli("repro", "case.gte", "--target", "model:uncapped-quotient", *ignoring).status == 0


def test_a_closed_output_neither_ends_a_run_nor_fails_it(cli, example):
    process, folder = cli.start_run(example, "--cases", 100, "--workers", 1)
    process.stdout.close()
    assert (process.wait(), (folder / "report.html").exists()) == (0, True)
