"""The dashboard says what needs attention, in a real browser."""

import json
import os
import shutil
import signal
import time
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from conftest import NCLIP_BUG, OTZ_BUG, build_example, need_emulator, wait_until
from test_cluster import cluster  # noqa: F401
from test_pages import CUT_OFF, PHONE
from test_service import Service

from gtefuzz.corpora.files import write_atomically
from gtefuzz.fuzzer.service.config import Schedule
from gtefuzz.fuzzer.service.history import History

SHORT, ENDLESS = "cases = 200", "time = '1h'"


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    for name, bugs in {"good": [], "bad": [OTZ_BUG], "other": [NCLIP_BUG]}.items():
        build_example(folder, *bugs, name=name)
    return folder


class Mine(Service):
    """A service of one target, whose builds and length of run are swapped under it."""

    def __init__(self, cli, builds, build, length=SHORT):
        self.cli, self.builds = cli, builds
        if build:
            self.install(build)
        super().__init__(cli, self._settings(length))

    def _settings(self, length):
        table = "[targets.mine]\ntarget = 'exec:./gte'\ncommands = ['avsz3', 'nclip']\nworkers = 1"
        return f"{table}\n{length}"

    def install(self, build):
        shutil.copy(self.builds / build, self.cli.folder / "next").replace(self.cli.folder / "gte")

    def run_for(self, length, top=""):
        write_atomically(self.cli.folder / "gtefuzz.toml", top + self._settings(length))

    def newest(self):
        return self.target("mine")["runs"][0]

    def complete(self, after=0):
        def newest():
            run = self.finished("mine", after)
            return run["outcome"] == "complete" and run

        return wait_until(newest)


@pytest.mark.parametrize("then", ["a kill", "a rebuild", "the night"])
def test_a_regression_is_new_whatever_runs_follow(cli, builds, page, then):
    service = Mine(cli, builds, "good")
    good = service.complete()
    page.goto(service.url)
    assert page.title() == "Nothing broke · gtefuzz"
    service.install("bad")
    service.run_for(SHORT if then == "the night" else ENDLESS)
    page.wait_for_selector(".finding.new")
    assert page.title() == "1 target broke · gtefuzz"
    assert "no longer kept" not in page.inner_text("main")
    bad = service.newest()
    page.click("text=Card")
    assert "upper limit 0xfffe" in page.inner_text("article:target")

    if then == "a kill":
        service.process.kill()
        service.process.wait()
        service = Mine(cli, builds, None)
    service.run_for(f"{SHORT}\nschedule = '1s'")
    if then == "a rebuild":
        service.install("bad")
    service.complete(after=bad["id"])
    page.goto(service.url)
    assert (page.inner_text("h1"), page.get_attribute("header", "class")) == (
        "1 target broke",
        "bad",
    )
    assert page.locator(".finding.new .facts a").all_inner_texts() == ["Run 1", f"Run {bad['id']}"]
    target = service.target("mine")
    (row,) = target["findings"]
    assert (target["health"], row["standing"], row["changed"]) == ("broken", "new", "build")
    assert (row["last_without"]["built"], row["first_with"]["built"]) == (
        good["built"],
        bad["built"],
    )
    if then == "the night":
        run = f"gtefuzz-data/runs/{bad['id']}"
        assert cli("accept", run, "--baseline", "known.toml").status == 0
        service.run_for(f"{SHORT}\nbaseline = 'known.toml'")
        page.wait_for_selector("header.good")
        assert page.inner_text(".finding .tag") == "accepted"


def test_old_bugs_stay_old_when_the_last_complete_run_is_pruned(cli, builds, page):
    service = Mine(cli, builds, "other")
    service.complete()
    (cli.folder / "gte").unlink()
    service.run_for(SHORT, top="keep_runs = 1\n")
    wait_until(lambda: not (cli.folder / "gtefuzz-data/runs/1").exists())
    page.goto(service.url)
    assert page.locator(".finding .tag").all_inner_texts() == ["old"]
    assert page.inner_text("h1") == "Nothing new, but 1 target not tested"
    service.install("bad")
    page.wait_for_selector(".finding.fixed")
    assert "Last without it\nRun 1," in page.inner_text(".finding.new")


def test_a_rebuild_during_a_run_invents_no_finding(cli, builds):
    service = Mine(cli, builds, "good", ENDLESS)
    wait_until(lambda: json.dumps(service.status()).count('"generate"'))
    service.install("good")
    runs = wait_until(lambda: service.target("mine")["runs"][1:])
    assert (runs[0]["outcome"], service.target("mine")["findings"]) == ("interrupted", [])


def test_the_page_keeps_the_readers_place_and_says_when_it_is_stale(cli, page):
    (cli.folder / "gtefuzz-data").mkdir()
    history = History(cli.folder / "gtefuzz-data/history.sqlite")
    for _ in range(30):
        history.begin_run("gone", "start", "")
    table = "keep_runs = 99\n[targets.gone]\ntarget = 'exec:./gone'\ntraces = ['none.gte']"
    service = Service(cli, f"schedule = '1s'\n{table}")
    page.goto(service.url)
    page.click("summary")
    page.evaluate("document.querySelector('#run-20').scrollIntoView()")
    place = """document.querySelector('#run-20').getBoundingClientRect().top
        - document.querySelector('.rows').getBoundingClientRect().top"""
    before = page.evaluate(place)
    page.wait_for_selector(f"#run-{service.finished('gone')['id'] + 2}", state="attached")
    assert abs(page.evaluate(place) - before) <= 2
    page.reload()
    assert page.evaluate("document.querySelector('.rows').scrollTop") > 200

    service.process.send_signal(signal.SIGSTOP)
    page.wait_for_selector("#silent")
    assert page.title().startswith("No answer")
    service.process.send_signal(signal.SIGCONT)
    page.wait_for_selector("#silent", state="hidden")


def test_the_dashboard_in_firefox(cli, builds, firefox):
    service = Mine(cli, builds, "other")
    firefox.goto(service.url)
    firefox.click(".finding.old summary")
    service.complete()
    service.install("bad")
    assert "command nclip" in firefox.inner_text(".finding.fixed details[open] pre")
    assert firefox.evaluate("document.title") == "1 target broke · gtefuzz"
    assert "UTC" not in firefox.inner_text(".finding.new time")
    assert firefox.evaluate(CUT_OFF) == []
    service.process.kill()
    firefox.wait_for_selector("#silent:not([hidden])")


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
    assert page.inner_text("h1") == "Nothing new, but 1 target not tested"
    assert "Not tested: " in page.inner_text(".tiles .plain:has-text('clean')")
    assert page.evaluate("document.querySelector('.tiles').getBoundingClientRect().bottom") < 844
    page.press(".finding.old summary", "Enter")
    assert page.evaluate(CUT_OFF) == []

    change_to(1)
    page.wait_for_selector(".finding.fixed details[open]")
    assert page.evaluate("document.activeElement.textContent") == "Case"
    assert page.locator(".tiles h2").all_inner_texts() == ["mine"]
    change_to(0)
    page.wait_for_selector(".finding.returned")
    service.finished("mine", after=4)
    page.reload()
    links = page.locator(".finding.returned:has(details[open]) .links a")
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
