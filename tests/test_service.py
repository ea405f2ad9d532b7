import contextlib
import http.client
import json
import random
import sqlite3
import time
from urllib.parse import urlsplit

import pytest
from conftest import OTZ_BUG, all_ended, build_example, descendants, need_emulator, wait_until

from gtefuzz.corpora.files import InputError
from gtefuzz.fuzzer.service.config import read_config
from gtefuzz.fuzzer.service.history import History


class Service:
    def __init__(self, cli, config):
        (cli.folder / "gtefuzz.toml").write_text(f"port = 0\n{config}")
        self.process = cli.start("serve")
        self.url = self.process.stdout.readline().split()[1]

    def request(self, path, method="GET", **headers):
        with contextlib.closing(
            http.client.HTTPConnection(urlsplit(self.url).netloc)
        ) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read()

    def status(self):
        return json.loads(self.request("/api/status")[1])

    def target(self, name):
        return next(each for each in self.status()["targets"] if each["name"] == name)

    def finished(self, name, after=0):
        def newest():
            runs = self.target(name)["runs"]
            return runs and runs[0]["id"] > after and runs[0]["outcome"] != "running" and runs[0]

        return wait_until(newest)


def test_a_changed_binary_is_run_and_old_runs_are_pruned(cli, tmp_path):
    build_example(tmp_path, OTZ_BUG)
    config = "keep_runs = 1\n[targets.gone]\ntarget = 'exec:./gone'\n"
    mine = "[targets.mine]\ntarget = 'exec:./gte'\ncases = 200\ncommands = ['avsz3']\nworkers = 1"
    service = Service(cli, config + mine)
    first = service.finished("mine")
    assert "cannot start ./gone" in service.finished("gone")["error"]
    build_example(tmp_path, name="next")
    (tmp_path / "next").replace(tmp_path / "gte")
    run = service.finished("mine", after=first["id"])
    (finding,) = service.target("mine")["findings"]
    assert (finding["state"], run["reason"]) == ("fixed", "changed")
    assert finding["first_seen"] < finding["fixed"]
    wait_until(lambda: service.request(first["report"])[0] == 404)
    assert (service.request(run["report"])[0], service.target("mine")["runs"]) == (200, [run])
    assert cli("serve").refused(2, "another gtefuzz serve")
    service.process.terminate()
    assert cli.finish(service.process).status == 0


def test_the_dashboard_in_a_browser_and_what_it_refuses(cli, fake, page):
    name = "<script>throw 1</script>"
    table = f"[targets.'{name}']\ntarget = '{fake('crash')}'\ncommands = ['op']"
    service = Service(cli, f"schedule = '1s'\n{table}\ncases = 200\nworkers = 1")
    page.goto(service.url)
    page.wait_for_selector(".live")
    page.click("summary:has-text('Case')", timeout=90_000)
    page.click("summary:has-text('run')")
    page.wait_for_selector("polyline", state="attached", timeout=90_000)
    for text in (name, "<b>outer product</b>", "<i>fake</i>", "crash-op", "schedule"):
        assert text in page.inner_text("main")
    page.click("#run-1 >> text=Report")  # the newest may have only just begun
    assert "crash-op" in page.inner_text("main")

    (cli.folder / "gtefuzz-data/runs/1/link").symlink_to(cli.folder / "gtefuzz.toml")
    assert service.request("/runs/1/findings/crash-op.gte")[0] == 200
    for path in (
        "../../history.sqlite",
        "%2e%2e/%2e%2e/lock",
        f"%2f{cli.folder}/gtefuzz.toml",
        "link",
        "%00",
    ):
        assert service.request(f"/runs/1/{path}")[0] in (308, 404)
    assert service.request("/", "POST")[0] == 405
    assert service.request("/", Host="elsewhere.example")[0] == 400
    assert service.url.startswith("http://127.0.0.1:")


def test_kills_lose_no_finding_and_leave_no_emulator(cli):
    need_emulator("beetle")
    delays, recorded = random.Random(0), []
    for kills in range(3):
        service = Service(cli, "[targets.beetle]\ntime = '1h'\nworkers = 1\ncommands = ['rtps']")
        target = service.target("beetle")
        assert [run["outcome"] for run in target["runs"]].count("cut") == kills
        assert [(each["id"], each["first_seen"]) for each in target["findings"]] == recorded
        family = wait_until(lambda: descendants(service.process, "libretro_host"))  # noqa: B023
        findings = wait_until(lambda: service.target("beetle")["findings"])  # noqa: B023
        recorded = [(each["id"], each["first_seen"]) for each in findings]
        time.sleep(delays.random() / 2)
        family += descendants(service.process)
        service.process.kill()
        assert all_ended(family)
    assert "was killed" in (cli.folder / "gtefuzz-data/runs/1/report.html").read_text()


def test_a_newer_history_is_left_alone(cli):
    (cli.folder / "gtefuzz-data").mkdir()
    with contextlib.closing(
        sqlite3.connect(cli.folder / "gtefuzz-data/history.sqlite")
    ) as database:
        database.execute("PRAGMA user_version = 2")
    assert cli("serve").refused(2, "schema 2 needs a newer gtefuzz")


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("prot = 1", "prot: there is no such setting"),
        ("port = 'x'", "port: Expected `int`"),
        ("schedule = '0 25 * * *'", "schedule: "),
        ("[targets.a]\ntarget = 'nonesuch'", "targets.a.target: there is no target"),
        ("[targets.model]", "targets.model.target: model needs a colon and its causes"),
        ("[targets.demo]\ntime = 'soon'", "targets.demo.time: "),
        ("[targets.demo]\ncases = 0", "targets.demo.cases: "),
        ("[targets.demo]\ntrace = []", "targets.demo.trace: there is no such setting"),
        ("[targets.demo]\nchecks = ['speed']", "targets.demo.checks: "),
        ("[targets.demo", "at end of document"),
    ],
)
def test_a_wrong_setting_is_named_with_its_key(tmp_path, text, key):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=key):
        read_config(tmp_path / "c.toml")


def test_with_no_file_the_service_fuzzes_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [job.settings().target for job in read_config(None).jobs.values()] == ["demo"]


def test_run_takes_a_targets_settings_from_the_file(cli, tmp_path):
    (project := tmp_path / "my project").mkdir()
    build_example(project, OTZ_BUG)
    table = "[targets.mine]\r\ntarget = 'exec:./gte'\r\ncommands = ['SQR']\r\ntime = '1h'\r\n"
    (project / "gtefuzz.toml").write_text(table, "utf-8-sig")
    run = cli.fuzz("mine", "--config", project / "gtefuzz.toml", cases=500)
    assert (run.status, run.report["cases"], set(run.report["coverage"])) == (
        0,
        500,
        {"SQR", "LZCR"},
    )


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(InputError, match=r"needs SQLite 3\.24, and this Python has 3\.22"):
        History(tmp_path / "history.sqlite")
