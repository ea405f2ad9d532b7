from pathlib import Path

import pytest
from msgspec.structs import replace

from gtefuzz.corpora.records import RunResult, read_result
from gtefuzz.reports.pages import report_page
from gtefuzz.reports.step_summary import step_summary

MARKUP = '<img src=x onerror="throw 1"> | `x` [a](b)'


def test_the_report_in_a_browser(cli, page):
    run = cli.fuzz("model:single-overflow-check")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((run.folder / "report.html").as_uri())
    assert len(requests) == 1
    assert page.inner_text("h1") == "1 finding in 30,000 cases"
    text = page.inner_text("main")
    for words in (
        "after each of its three additions",
        "overflow",
        "RTPS",
        "console data",
        "Edge coverage",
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
        page.set_content(report_page(replace(result, findings=findings), Path(MARKUP)))
        assert (page.locator("article").count(), page.locator("img").count()) == (count, 0)
        assert MARKUP in page.inner_text("header")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("character", "<>|`[]*_")
def test_the_step_summary_keeps_text_as_text(character):
    assert character not in step_summary(
        RunResult(target=f"a{character}b", seed=1, error=character)
    )
