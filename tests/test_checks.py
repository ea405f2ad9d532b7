"""The GTE as the CPU sees it."""

import re
import signal
from pathlib import Path

import pytest
from conftest import build_example, cases_so_far, need_emulator, shared, wait_until

from gtefuzz.corpora.records import Finding, RunResult
from gtefuzz.models.commands import CYCLES, Command
from gtefuzz.reports.scoreboard import Row, scoreboard_markdown, scoreboard_page

# What each does on 0x00, on 0x1a, and on the other 40.
UNDEFINED = {
    "mednafen": ("acts as RTPS", "acts as DCPL", "clears FLAG"),
    "mame": ("acts as RTPS", "acts as DCPL", "clears FLAG"),
    "beetle": ("acts as RTPS", "acts as DCPL", "clears FLAG"),
    "ares": ("acts as RTPS", "acts as DCPL", "does nothing"),
    "pcsxr": ("does nothing",) * 3,
}


def test_the_cycles_are_the_specifications():
    rows = [line.split("|") for line in shared("specs/encoding.txt").read_text().splitlines()]
    table = {row[0].strip().upper(): row[2].strip() for row in rows if len(row) == 5}
    assert {each: int(table[each.name]) for each in Command} == CYCLES


def test_mednafen_stalls_too_briefly_and_on_writes(cli):
    need_emulator("mednafen")
    run = cli.fuzz("mednafen", "--check", "cycles", "--check", "interrupts", cases=1000)
    assert {name: each["differences"][0]["actual"] for name, each in run.findings.items()} == {
        "cycles-stalls": CYCLES[Command.NCDT] - 2,
        "cycles-avsz4": CYCLES[Command.AVSZ4] - 3,
        "cycles-write-stalls": CYCLES[Command.NCDT] - 2,
    }
    assert run.out.count("puts it off") == 1
    statuses = [
        cli("repro", run.folder / "findings", "--target", t).status for t in ("mednafen", "demo")
    ]
    assert statuses == [1, 0]


@pytest.mark.parametrize(
    ("accepted", "status"),
    [
        ("5 cycles for 6.", "known"),  # by 39fa22c, which counted two more for every command
        ("3 cycles for 6, where the others take 2 cycles too few.", "known"),
        ("5 cycles for 6, where the others take 2 cycles too many.", "new"),
    ],
)
def test_an_accepted_stall_stays_known_until_it_changes(cli, accepted, status):
    need_emulator("mednafen")
    (cli.folder / "old.toml").write_text(f"""format = 1
        [[finding]]
        id = "cycles-avsz4"
        summary = "AVSZ4 takes {accepted}"
        gave = {{cycles = {accepted[0]}}}
        case = "command avsz4 sf=1, lm=0 via timer"
    """)
    run = cli.fuzz("mednafen", "--check", "cycles", "--baseline", "old.toml", cases=1)
    assert run.findings["cycles-avsz4"]["status"] == status


@pytest.mark.parametrize("name", UNDEFINED)
def test_undefined_commands_are_described(cli, name):
    need_emulator(name)
    run = cli.fuzz(name, "--check", "undefined", cases=1)
    described = run.report["undefined"]
    assert (described.pop("0x00"), described.pop("0x1a"), *set(described.values())) == UNDEFINED[
        name
    ]
    assert len(described) == 40
    assert (run.status, run.findings) == (0, {})


def test_an_emulator_without_stalls_is_one_finding(cli):
    need_emulator("mame")
    assert list(cli.fuzz("mame", "--check", "cycles", cases=1).findings) == ["cycles-no-stalls"]


def test_only_a_crash_on_an_undefined_command_is_a_finding(cli, tmp_path):
    target = build_example(tmp_path, ("    case 0x01:", "    case 0x02: abort();\n    case 0x01:"))
    run = cli.fuzz(target, "--check", "undefined", cases=100)
    assert (list(run.findings), run.report["undefined"]["0x02"]) == (
        ["crash-command-0x02"],
        "crashes or hangs",
    )
    assert cli("repro", run.folder / "findings", "--target", target).status == 1
    assert "1 only had to survive" in cli("repro", run.folder / "findings").out


def test_the_cpu_check_finds_a_missing_load_delay(cli):
    need_emulator("pcsxr-dynarec")
    run = cli.fuzz("pcsxr-dynarec", "--check", "cpu", "--commands", "sqr,nclip", cases=200)
    file = run.folder / run.findings["cpu-load-delay"]["file"]
    assert cli("repro", run.folder / "originals").status == 0
    assert [line.split()[-1] for line in file.read_text().splitlines() if line[0] != "#"] == [
        "delay"
    ]
    assert [
        cli("repro", file, "--target", t).status for t in ("pcsxr-dynarec", "pcsxr", "demo")
    ] == [1, 0, 0]


@pytest.mark.parametrize("check", ["cycles", "cpu", "interrupts"])
def test_a_target_without_a_cpu_is_not_passed(cli, example, check):
    assert cli.fuzz(example, "--check", check).refused(3, f"cannot check {check}")


def test_a_recompiler_that_cannot_be_timed_is_not_passed(cli):
    need_emulator("pcsxr-dynarec")
    assert cli.fuzz("pcsxr-dynarec", "--check", "cycles").refused(3, "timer stands still")


def test_the_scoreboard_has_a_row_a_target(cli, example, page):
    need_emulator("beetle")
    assert (
        cli(
            "scoreboard", "beetle", example, "--cases", 2000, "--workers", 1, "--out", "board"
        ).status
        == 0
    )
    page.goto((cli.folder / "board/scoreboard.html").as_uri())
    cells = page.locator("td a").all_inner_texts()
    assert " ".join(text.split()[0] for text in cells) == (
        "uncapped-quotient cycles-avsz4 cycles-stalls cycles-write-stalls cpu-bc2f cpu-unusable "
        "pass 0x00 pass cannot cannot cannot each"
    )
    assert len(set(page.locator("time").evaluate_all("all => all.map(e => e.dateTime)"))) == 2
    page.click("text=cycles-avsz4")
    assert "AVSZ4 takes 3 cycles" in page.inner_text("article:target")
    assert page.inner_text("h1").startswith("3 new findings, 1 known")


def test_an_interrupted_scoreboard_says_what_it_left_out(cli):
    cli.hurry()
    process = cli.start("scoreboard", "model:reference", "demo", "--cases", 10**9, "--out", "board")
    wait_until(lambda: cases_so_far(cli.folder / "board/1-values"))
    process.send_signal(signal.SIGINT)
    board = cli.finish(process)
    assert (board.status, "| demo |  | not tested |" in board.out) == (130, True)
    assert "not finished" in (cli.folder / "board/scoreboard.html").read_text()


@pytest.mark.parametrize(
    ("ending", "why"),
    [({"outcome": "interrupted"}, "the rest not tested"), ({"error": "it died"}, "it died")],
)
def test_a_cell_that_was_cut_short_keeps_what_it_found(ending, why):
    finding = Finding(id="signed-h", kind="mismatch", summary="H is signed.", case="")
    row = Row("mine")
    row.enter("values", RunResult(target="mine", seed=0, findings=(finding,), **ending), Path("r"))
    assert f"| signed-h, {why} |" in scoreboard_markdown([row])
    assert re.search(f'href="r#signed-h".*{why}', scoreboard_page([row]), re.S)
