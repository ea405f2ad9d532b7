"""Each page answers its reader's first question, in a real browser."""

import re
import shutil
import subprocess

import pytest
from conftest import (
    GTEFUZZ,
    OTZ_BUG,
    Cli,
    before_commands,
    build_example,
    need_emulator,
    shared,
    wait_until,
)

PHONE = {"width": 320, "height": 640}
CUT_OFF = """[...document.querySelectorAll("main *:not(.line, .line *, select, svg *)")]
    .filter(e => e.getBoundingClientRect().right > innerWidth || e.scrollWidth > e.clientWidth + 1
        && getComputedStyle(e).overflowX != "visible").map(e => e.outerHTML.slice(0, 80))"""

# Letters on two lines with nothing between them at which a reader expects a break.
BROKEN_WORDS = """() => {
    const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    const range = new Range(), broken = [];
    for (let text; text = walker.nextNode();)
        for (const word of text.data.matchAll(/[A-Za-z]{2,20}/g)) {
            range.setStart(text, word.index), range.setEnd(text, word.index + word[0].length);
            if (new Set([...range.getClientRects()].map(e => e.top)).size > 1) broken.push(word[0]);
        }
    return broken;
}"""
IN_RTPS = {"signed-h", "dqb-16-bit", "vx-vy-swapped"}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Of bugs in commands and in registers, and of two that are fixed."""
    cli = Cli(tmp_path_factory.mktemp("pages"))
    before = cli.fuzz("model:uncapped-quotient+gpl-unchecked", "--commands", "rtps,gpl", cases=1500)
    assert cli("accept", before.folder, "--baseline", "known.toml").status == 0
    target = f"model:{'+'.join(sorted(IN_RTPS))}+otz-from-mac0+sqr-squares-ir0"
    return (
        cli.fuzz(target, "--baseline", "known.toml", cases=4000).folder / "report.html"
    ).as_uri()


def shown(page):
    return set(page.locator("article:visible h3").all_text_contents())


def test_a_narrow_run_does_not_look_like_a_full_one(cli, example, page):
    colours = []
    for options in ((), ("--commands", "rtps")):
        page.goto((cli.fuzz(example, *options, cases=15_000).folder / "report.html").as_uri())
        colours.append(page.evaluate("getComputedStyle(document.querySelector('h1')).color"))
    assert colours[0] != colours[1]
    assert "the other 21 commands were not tested" in page.inner_text("header")
    assert "were not tested: cycles, cpu" in page.inner_text("header")


def test_a_filter_is_set_by_keyboard_and_kept_in_the_link(report, page):
    page.goto(report)
    page.focus("select[name=command]")
    page.keyboard.type("RTPS")
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    assert shown(page) == {*IN_RTPS, "uncapped-quotient"}
    page.goto(f"{report}#register=otz&state=new")
    assert shown(page) == {"otz-from-mac0"}
    page.goto(f"{report}#command=GPF")
    assert (shown(page), page.locator(".group h2:visible").count()) == (set(), 0)
    page.goto(f"{report}#command=GPL&state=fixed")
    assert shown(page) == {"gpl-unchecked"}
    page.click("header a")
    wait_until(lambda: len(shown(page)) == 7)


def test_a_card_names_its_commands_and_links_to_itself_within_a_filter(report, page):
    page.goto(f"{report}#command=RTPS")
    page.click(".rows a:text('dqb-16-bit')")
    page.click("#signed-h h3 a")
    assert (page.url, shown(page)) == (f"{report}#signed-h", {*IN_RTPS, "uncapped-quotient"})
    assert page.inner_text("#dqb-16-bit dt:text('Commands affected') + dd") == "RTPS, RTPT"


def test_a_phone_shows_every_word_whole_and_no_empty_section(report, page):
    page.set_viewport_size(PHONE)
    page.goto(report)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate(CUT_OFF) == page.evaluate(BROKEN_WORDS) == []
    bare = """all => all.filter(e => !e.nextElementSibling?.textContent.trim()
        || e.nextElementSibling.tagName == e.tagName).map(e => e.textContent)"""
    assert page.locator("h2, h4").evaluate_all(bare) == []
    assert {"RTPS", "AVSZ4", "SQR", "no command"} <= set(page.locator(".map dt").all_inner_texts())


def test_the_filter_works_in_firefox(report, firefox):
    firefox.goto(f"{report}#command=RTPS&state=new")
    script = "[...document.querySelectorAll('article:not([hidden])')].map(e => e.id).join()"
    assert set(firefox.evaluate(script).split(",")) == IN_RTPS


def test_a_crash_fails_its_cases_and_look_past_keeps_the_narrowing(cli, page):
    target = build_example(
        cli.folder, OTZ_BUG, before_commands("if ((word & 0x8003f) == 0x80028) abort();")
    )
    page.goto(
        (cli.fuzz(target, "--commands", "sqr,avsz3", cases=1400).folder / "report.html").as_uri()
    )
    rate = re.search(r"SQR\s+([\d.]+)%", page.inner_text(".rates"))
    assert 30 < float(rate[1]) < 70
    assert "--commands sqr,avsz3" in page.inner_text("h2:text('Look past') ~ .copy pre").lower()


def test_the_report_of_a_check_says_what_it_tested(cli, page):
    need_emulator("mame")
    for check, words in (("cycles", "timed"), ("undefined", "for crashes and hangs alone")):
        page.goto((cli.fuzz("mame", "--check", check, cases=1).folder / "report.html").as_uri())
        answer = page.locator(".answer").first.inner_text()
        assert answer.startswith(f"The {check} check") or "does not match" in answer
        assert words in answer
        assert check not in answer.partition("that were off")[2]
        assert "This GTE matched" not in answer


def test_a_downloaded_report_reproduces_its_finding(cli, tmp_path, page):
    build_example(tmp_path, OTZ_BUG)
    run = cli.fuzz("exec:./gte", "--commands", "avsz3", cases=200)
    (downloads := tmp_path / "my downloads").mkdir()
    shutil.move(run.folder / "report.html", downloads)
    shutil.rmtree(run.folder)
    page.goto((downloads / "report.html").as_uri())
    with page.expect_download() as saved:
        page.press("text=Save case", "Enter")
    saved.value.save_as(downloads / saved.value.suggested_filename)
    page.press("article button", "Enter")
    page.wait_for_selector("text=Copied")
    command = page.evaluate("navigator.clipboard.readText()").replace("gtefuzz", GTEFUZZ, 1)
    assert subprocess.run(command, shell=True, cwd=downloads).returncode == 1
    page.wait_for_selector("text=Copied", state="detached")


def test_the_top_says_how_much_of_a_trace_each_bug_changes(cli, tmp_path, page):
    steps = "write IR0 3\nwrite IR1 0x7000\ncommand sqr\nread MAC0 0\ncommand sqr\ncommand nclip\n"
    (tmp_path / "t.gte").write_text(steps * 5)
    causes = "sqr-squares-ir0", "lzcr-plain"
    run = cli.fuzz(f"model:{'+'.join(causes)}", "--trace", "t.gte", cases=500)
    page.goto((run.folder / "report.html").as_uri())
    top = page.inner_text("header")
    assert "sqr-squares-ir0: 5 other reads differ, from line 4 on" in top
    assert "lzcr-plain: Nothing visible changes" in top
    card = page.inner_text("#sqr-squares-ir0")
    assert "Changes 15 of the trace's 30 operations, of which 5 are reads" in card
    assert [run.findings[each]["reach"] for each in causes] == ["recorded", "near"]


def test_a_bug_with_no_cause_is_counted_in_a_trace_too(cli, fake):
    trace = shared("traces/showcase-fog.gte")
    run = cli.fuzz(fake("wrong"), "--trace", trace, "--commands", "nclip", cases=500)
    (finding,) = run.findings.values()
    assert finding["changes"]["operations"] == run.report["traces"][0]["commands"]["NCLIP"]
