"""The dashboard says what needs attention, in a real browser."""

import json
import os
import time
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from conftest import build_example, need_emulator, wait_until
from test_cluster import cluster  # noqa: F401
from test_pages import CUT_OFF, PHONE
from test_service import Service

from gtefuzz.fuzzer.service.config import Schedule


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
