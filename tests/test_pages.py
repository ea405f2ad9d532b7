"""Each page answers its reader's first question, in a real browser."""

import json
import os
import shutil
import subprocess
import time
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from conftest import GTEFUZZ, OTZ_BUG, build_example, need_emulator, shared, wait_until
from test_cluster import cluster  # noqa: F401
from test_service import Service

from gtefuzz.fuzzer.service.config import Schedule

PHONE = {"width": 390, "height": 844}
CUT_OFF = """[...document.querySelectorAll("main *:not(.line, .line *, select, svg *)")]
    .filter(e => e.getBoundingClientRect().right > innerWidth || e.scrollWidth > e.clientWidth + 1
        && getComputedStyle(e).overflowX != "visible").map(e => e.outerHTML.slice(0, 80))"""


def test_a_narrow_run_does_not_look_like_a_full_one(cli, example, page):
    colours = []
    for options in ((), ("--commands", "rtps")):
        page.goto((cli.fuzz(example, *options).folder / "report.html").as_uri())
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
    assert "sqr-squares-ir0: Changes 15 of the trace's 30 operations, of which 5 are reads" in top
    assert "lzcr-plain: Changes none of" in top
    assert [run.findings[each]["reach"] for each in causes] == ["recorded", "near"]


def test_a_bug_with_no_cause_is_counted_in_a_trace_too(cli, fake):
    trace = shared("traces/showcase-fog.gte")
    run = cli.fuzz(fake("wrong"), "--trace", trace, "--commands", "nclip", cases=500)
    (finding,) = run.findings.values()
    assert finding["changes"]["operations"] == run.report["traces"][0]["commands"]["NCLIP"]


@pytest.mark.parametrize("where", ["an emulator", "a cluster"])
def test_the_dashboard_follows_a_bug_through_new_fixed_and_returned(cli, page, request, where):
    if where == "an emulator":
        builds, target = [need_emulator(each) for each in ("beetle", "mednafen")], ""
        targets = [f"libretro:{builds[0]}", f"mednafen:{builds[1]}"]
    else:
        target = f"scheduler = '{request.getfixturevalue('cluster')[0]}'\n"
        targets = ["model:uncapped-quotient", "model:reference"]

    def settings(which, more=""):
        table = f"[targets.mine]\ntarget = '{targets[which]}'\n{target}"
        return f"{table}commands = ['rtps']\ncases = 700\nworkers = 1\n{more}"

    def change_to(*arguments):
        (cli.folder / "gtefuzz.toml").write_text(f"port = 0\n{settings(*arguments)}")

    gone = "[targets.gone]\ntarget = 'exec:./gone'\n[targets.'model:reference']\ncases = 9"
    service = Service(cli, settings(0, gone))
    page.set_viewport_size(PHONE)
    page.set_default_timeout(60_000)
    page.goto(service.url)
    page.wait_for_selector(".tiles :text('clean')")
    assert page.inner_text("h1") == "1 target broke"
    assert "Not tested: " in page.inner_text(".tiles .plain:has-text('clean')")
    assert page.evaluate("document.querySelector('.tiles').getBoundingClientRect().bottom") < 844
    page.press(".finding.new summary", "Enter")
    assert page.evaluate(CUT_OFF) == []

    change_to(1)
    page.wait_for_selector(".finding.fixed details[open]")
    assert page.evaluate("document.activeElement.textContent") == "Case"
    assert page.locator(".tiles h2").all_inner_texts() == ["mine"]
    change_to(0)
    page.wait_for_selector(".finding.returned")
    service.finished("mine", after=4)
    page.reload()
    links = page.locator(".finding.returned:has(details[open]) a")
    card, case, first = links.evaluate_all("all => all.map(each => each.getAttribute('href'))")
    assert (card, first) == tuple(f"/runs/{n}/report.html#uncapped-quotient" for n in (5, 1))
    assert b"command rtps" in service.request(case)[1]
    service.process.kill()
    page.wait_for_selector("#silent")


def test_a_partial_fix_is_not_a_fix_and_a_flake_clears(cli, tmp_path):
    line = "r[MAC0] = (int32_t)sum32(area)"
    noise = "(int32_t)((uint32_t)area * 0x9e3779b1u >> 8 | 4)"
    flake = ("case 0x28: /* SQR   */", "case 0x28: { static int n; if (++n % 50 == 0) break; }")

    def build(*bugs):
        build_example(tmp_path, *bugs, name="next")
        (tmp_path / "next").replace(tmp_path / "gte")

    build((line, f"{line} ^ {noise}"), flake)
    table = "[targets.mine]\ntarget = 'exec:./gte'\ncommands = ['nclip', 'sqr']\ncases = 3000"
    service = Service(cli, f"{table}\nworkers = 1")
    run = service.finished("mine")
    build((line, f"{line} ^ (area > 99 ? {noise} : 0)"))
    service.finished("mine", after=run["id"])
    rows = service.target("mine")["findings"]
    assert {(e["finding"]["kind"], e["standing"], e["came_back"]) for e in rows} == {
        ("mismatch", "old", None),
        ("flaky", "fixed", None),
    }


def test_a_rebuild_during_a_run_invents_no_finding(cli, tmp_path):
    build_example(tmp_path)
    service = Service(cli, "[targets.mine]\ntarget = 'exec:./gte'\ntime = '1h'\nworkers = 1")
    wait_until(lambda: json.dumps(service.status()).count('"generate"'))
    build_example(tmp_path, name="next", optimise="-O0")
    (tmp_path / "next").replace(tmp_path / "gte")
    runs = wait_until(lambda: service.target("mine")["runs"][1:])
    assert (runs[0]["outcome"], service.target("mine")["findings"]) == ("interrupted", [])


@pytest.fixture
def in_berlin():
    before = os.environ.copy()
    os.environ["TZ"] = "CET-1CEST,M3.5.0,M10.5.0/3"
    time.tzset()
    yield
    os.environ.clear()
    os.environ.update(before)
    time.tzset()


@pytest.mark.parametrize("start", ["2026-10-23T12:00", "2026-10-25T01:10", "2026-03-27T12:00"])
def test_a_nightly_job_runs_once_when_the_clocks_change(in_berlin, start):
    times = [datetime.fromisoformat(start).replace(tzinfo=UTC)]
    for _ in range(4):
        times.append(Schedule("30 2 * * *").after(times[-1]))
    assert times[1] > times[0]
    assert all(22 < (b - a).total_seconds() / 3600 <= 25 for a, b in pairwise(times[1:]))
