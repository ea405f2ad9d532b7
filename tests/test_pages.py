"""Each page answers its reader's first question, in a real browser."""

import shutil
import subprocess

from conftest import GTEFUZZ, OTZ_BUG, build_example, shared, wait_until

PHONE = {"width": 390, "height": 844}
CUT_OFF = """[...document.querySelectorAll("main *:not(.line, .line *, select, svg *)")]
    .filter(e => e.getBoundingClientRect().right > innerWidth || e.scrollWidth > e.clientWidth + 1
        && getComputedStyle(e).overflowX != "visible").map(e => e.outerHTML.slice(0, 80))"""


def test_a_narrow_run_does_not_look_like_a_full_one(cli, example, page):
    colours = []
    for options in ((), ("--commands", "rtps")):
        page.goto((cli.fuzz(example, *options, cases=20_000).folder / "report.html").as_uri())
        colours.append(page.evaluate("getComputedStyle(document.querySelector('h1')).color"))
    assert colours[0] != colours[1]
    assert "The other 21 commands were not tested" in page.inner_text("header")
    assert "were not tested: cycles, cpu" in page.inner_text("header")


def test_a_filter_is_set_by_keyboard_and_kept_in_the_link(cli, page):
    run = cli.fuzz("model:signed-h+otz-from-mac0+sqr-squares-ir0+dqb-16-bit", cases=3000)
    page.set_viewport_size(PHONE)
    page.goto((run.folder / "report.html").as_uri())
    page.focus("select[name=command]")
    page.keyboard.type("RTPS")
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    assert set(page.locator("article:visible h3").all_text_contents()) == {"signed-h", "dqb-16-bit"}
    page.goto(link.partition("#")[0] + "#register=otz&state=new")
    assert page.locator("article:visible h3").all_text_contents() == ["otz-from-mac0"]
    page.click("header a")
    wait_until(lambda: page.locator("article:visible").count() == 4)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate(CUT_OFF) == []
    assert set(page.locator(".map dt").all_inner_texts()) == {
        "RTPS",
        "RTPT",
        "AVSZ3",
        "AVSZ4",
        "SQR",
        "no command",
    }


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
