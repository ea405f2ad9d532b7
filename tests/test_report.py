from pathlib import Path

import pytest
from conftest import CORPUS_CASES, ROOT
from msgspec.structs import replace

from gtefuzz.corpora.records import Finding, Finished, RunResult, read_result
from gtefuzz.reports.pages import report_page
from gtefuzz.reports.step_summary import step_summary
from gtefuzz.reports.terminal import Terminal

MARKUP = '<img src=x onerror="throw 1"> | `x` [a](b)'


def test_the_report_in_a_browser(cli, page):
    run = cli.fuzz("model:single-overflow-check")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((run.folder / "report.html").as_uri())
    assert len(requests) == 1
    assert page.inner_text("h1") == f"1 finding in {CORPUS_CASES:,} cases"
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
    for count in (0, 1, 200):
        findings = tuple(replace(finding, id=f"finding-{number}") for number in range(count))
        page.set_content(report_page(replace(result, findings=findings)))
        assert (page.locator("article").count(), page.locator("img").count()) == (count, 0)
        assert MARKUP in page.inner_text("header")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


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
