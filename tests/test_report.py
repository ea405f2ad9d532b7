from pathlib import Path

import pytest
from conftest import CORPUS_CASES, ROOT
from msgspec.structs import replace

from gtefuzz.corpora.records import (
    Changes,
    Finding,
    Finished,
    Noted,
    Progressed,
    RunResult,
    Started,
    read_result,
)
from gtefuzz.fuzzer.run.results import _urgency
from gtefuzz.reports.github import step_summary
from gtefuzz.reports.pages import report_page
from gtefuzz.reports.terminal import Terminal

MARKUP = '<img src=x onerror="throw 1"> | `x` [a](b)'


def test_the_report_in_a_browser(cli, page):
    run = cli.fuzz("model:single-overflow-check", "--commands", "rtps", cases=1000)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((run.folder / "report.html").as_uri())
    assert len(requests) == 1
    assert page.inner_text("h1") == f"1 finding in {run.report['cases']:,} cases"
    text = page.inner_text("main")
    for words in (
        "after each of its three additions",
        "overflow",
        "RTPS",
        "console data",
        "Edge coverage",
        "Pass rates",
        "--against model:single-overflow-check",
    ):
        assert words in text
    page.click("summary")
    assert "sum after product" in page.inner_text("tr.blamed >> nth=0")
    page.click("button")
    assert page.evaluate("navigator.clipboard.readText()").startswith("gtefuzz repro ")

    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2

    result = replace(read_result(run.folder), target=MARKUP, target_version=MARKUP)
    finding = replace(result.findings[0], stderr=MARKUP, summary=MARKUP, reason=MARKUP)
    page.set_viewport_size({"width": 360, "height": 700})
    for count in (0, 1, 20):
        findings = tuple(replace(finding, id=f"finding-{number}") for number in range(count))
        page.set_content(report_page(replace(result, findings=findings)))
        assert (page.locator("article").count(), page.locator("img").count()) == (count, 0)
        assert MARKUP in page.inner_text("header")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_symptom_is_shown_before_its_cause(cli):
    out = cli.fuzz("model:mac:skipped@row3,SQR", "--commands", "sqr", cases=300).out
    assert out.index("seen: MAC3 is wrong after SQR") < out.index("new: sqr-mac3-not-stored")


@pytest.mark.parametrize("is_live", [False, True])
def test_triage_says_what_it_is_doing_without_flooding(is_live, capsys, monkeypatch):
    monkeypatch.setenv("CI", "" if is_live else "true")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    terminal, result = Terminal(Path("run")), RunResult(target="demo", seed=1, phase="triage")
    terminal(Started(result))
    for number in (*range(100), 99):
        terminal(Noted(result, f"[bold]\a##[ {number} is wrong", "looking for the cause"))
    terminal(Progressed(replace(result, seconds=60)))
    terminal(Finished(result))
    out = capsys.readouterr().out
    assert out.count("seen: [bold]") == 12
    assert "100 outputs wrong so far" in out and "0 findings" not in out
    assert "\a" not in out and "##[" not in out


def test_findings_are_in_the_order_in_which_to_fix_them():
    def finding(name, cause=None, registers=(), kind="mismatch", case="command sqr", **more):
        more |= {"commands": ("SQR",) * ("command" in case)}
        more |= {"cause": cause, "registers": registers, "kind": kind, "case": case}
        return Finding(id=name, summary="", **more)

    right = [
        finding("crash", kind="crash"),
        finding("traced", registers=("FLAG",), changes=Changes(5, 100)),
        finding("register", case="write H 1"),
        finding("seen-by-a-command", "input:halves-swapped@write-VXY0", ("MAC1",)),
        finding("route", "runs-as=NCS@NCT", ("RGB0",), impact=0.1),
        finding("option", "lm:is=0@GPF", ("IR1",)),
        finding("mac-often", "mac:skipped@SQR", ("IR1", "MAC1"), impact=0.2),
        finding("mac-at-times", registers=("MAC2", "FLAG"), impact=0.1),
        finding("ir", "ir:skipped", ("IR1",), impact=0.5),
        finding("colour", registers=("RGB2",), impact=0.6),
        finding("flag", "ir-limit:flag=24", ("FLAG",), impact=0.9),
    ]
    by_name = sorted(right, key=lambda each: each.id)
    assert [each.id for each in sorted(by_name, key=_urgency)] == [each.id for each in right]


def shown(result, capsys):
    Terminal(Path("run"))(Finished(result))
    return capsys.readouterr().out, report_page(result)


def test_a_cause_comes_with_its_rivals_and_a_command_that_looks_past_it(capsys):
    causes = {"cause": "IR2:reads=IR1@SQR", "rivals": ("IR2:reads=IR3@SQR",)}
    finding = Finding(id="sqr-mac2", kind="mismatch", summary="", case="", **causes)
    fixed = replace(finding, id="signed-h", cause="signed-h", rivals=(), status="fixed")
    for text in shown(RunResult(target="mame", seed=1, findings=(finding, fixed)), capsys):
        assert "gtefuzz run --against model:IR2:reads=IR1@SQR --target mame" in text
        assert "your code reads IR3 where the console reads IR2" in text


def test_a_pass_rate_is_never_rounded_to_all_or_none(capsys):
    failed = {"OP": 1, "SQR": 99_999, "GPF": 100_000, "GPL": 50_000}
    cases = dict.fromkeys([*failed, "NCS"], 100_000)
    result = RunResult(target="demo", seed=1, single_cases=cases, single_failures=failed)
    terminal, page = shown(result, capsys)
    assert "Pass rates: GPF 0%, SQR <0.1%, GPL 50%, OP 99.9%\n" in terminal
    assert (page.count(">100%<"), page.count(">99.9%<")) == (1, 1)


def test_a_pass_rate_blames_no_command_that_only_followed_the_wrong_one(cli):
    run = cli.fuzz("model:otz-from-mac0", cases=CORPUS_CASES + 20_000)
    assert run.report["single_failures"].keys() == {"AVSZ3", "AVSZ4"}


def test_a_released_report_claims_no_pass_rate(capsys):
    result = read_result(ROOT / "tests" / "released" / "39fa22c" / "run")
    for text in shown(result, capsys):
        assert result.findings[0].id in text
        assert "Pass rates" not in text


@pytest.mark.parametrize("character", "<>|`[]*_")
def test_the_step_summary_keeps_text_as_text(character):
    assert character not in step_summary(
        RunResult(target=f"a{character}b", seed=1, error=character)
    )
