"""The service's keeper and history, with runs that are acted out."""

import os
import sqlite3
import tempfile
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.records import Finding, Finished, Found, Progressed, RunResult, Withdrawn
from gtefuzz.fuzzer.service import keeper
from gtefuzz.fuzzer.service.arrivals import arrival, landmarks
from gtefuzz.fuzzer.service.config import read_config
from gtefuzz.fuzzer.service.dashboard import create_app
from gtefuzz.fuzzer.service.history import History
from gtefuzz.fuzzer.service.overview import status


class Killed(BaseException):
    pass


def bug(name, status="new", **more):
    return Finding(id=name, kind="mismatch", status=status, summary=name, case="", **more)


class Stage:
    def __init__(self, folder, keep):
        self.folder, self.builds = folder, 0
        table = "[targets.mine]\ntarget = 'demo'\nwatch = ['gte']\ntraces = ['t.gte']"
        (folder / "gtefuzz.toml").write_text(f"keep_runs = {keep}\ndata = '.'\n{table}")
        self.rebuild()
        self.restart()
        # While one connection stays open, SQLite does not write out its log as each other closes.
        self.database = sqlite3.connect(folder / "history.sqlite")
        self.database.execute("SELECT * FROM runs")

    def rebuild(self):
        self.builds += 1
        (self.folder / "gte").touch()
        os.utime(self.folder / "gte", (self.builds, self.builds))

    def restart(self):
        config = read_config(self.folder / "gtefuzz.toml")
        self.keeper = keeper.Keeper(config, History(self.folder / "history.sqlite"))

    def run(self, *script, outcome="complete", then=lambda: None):
        """The script has findings to be found, and `(Withdrawn, finding)`."""

        def execute(listeners, _):
            (tell,), result = listeners, RunResult(target="demo", seed=0, cases=1)
            if outcome == "unstarted":
                raise InputError("it did not start")
            for each in script:
                if isinstance(each, Finding):
                    tell(Found(result := replace(result, findings=(*others(each), each)), each, ""))
                else:
                    tell(Withdrawn(result := replace(result, findings=others(each[1])), each[1]))
                found[:] = result.findings
            then()
            if outcome == "cut":
                raise Killed
            if outcome == "rebuilt":
                self.rebuild()
            tell(Progressed(result))
            tell(Finished(replace(result, outcome=outcome)))

        def others(finding):
            return tuple(each for each in found if each.id != finding.id)

        found, acted = [], mock.Mock(execute=execute, result=RunResult(target="demo", seed=0))
        with (
            mock.patch.multiple(keeper, Run=lambda *_: acted, RunFolder=lambda *_: id, say=id),
            mock.patch.object(self.keeper, "_reason_to_run", lambda *_: "schedule"),
            suppress(Killed),
        ):
            self.keeper.take_turns(threading.Event())
            return
        self.restart()

    def close(self):
        self.database.close()

    def findings(self):
        return {row["id"]: row for row in status(self.keeper)["targets"][0]["findings"]}

    def standings(self):
        return {name: row["standing"] for name, row in self.findings().items()}


@pytest.fixture
def stage(tmp_path):
    with closing(Stage(tmp_path, keep=9)) as stage:
        yield stage


SOME = st.frozensets(st.sampled_from("abc"))
OUTCOMES = st.sampled_from(["complete", "cut", "rebuilt", "incomplete", "failed", "unstarted"])
NIGHT = st.tuples(st.none() | SOME, SOME, st.sampled_from(["", "", "a"]), OUTCOMES)


@given(st.lists(NIGHT, min_size=2, max_size=7), st.integers(1, 3))
def test_no_unfixed_regression_stands_under_a_green_heading(nights, keep):
    """A night has the bugs of a new build, if there is one; those that the run misses, unless it
    has their cases; those in the baseline; and how the run ends."""
    present, shown, regressions, old = frozenset(), set(), set(), set()
    first_build, has_ended, lacked = None, False, {}

    def check():
        now = status(stage.keeper)
        rows = {row["id"]: row for row in now["targets"][0]["findings"]}
        for name in regressions & present - known:
            assert rows[name]["standing"] in ("new", "returned")
            assert (rows[name]["last_without"] or {}).get("id") == lacked[name]
            assert (now["headline"], now["tone"]) == ("1 target broke", "bad")
        assert all(rows[name]["standing"] == "old" for name in old - known)
        assert now["tone"] != "good" or not shown - known

    with tempfile.TemporaryDirectory() as folder, closing(Stage(Path(folder), keep)) as stage:
        complete, known = None, set()
        for number, (bugs, missed, accepted, outcome) in enumerate(nights, 1):
            if bugs is not None:
                present = bugs
                stage.rebuild()
            met = present - (missed - shown) if outcome != "unstarted" else frozenset()
            if outcome != "unstarted":
                first_build = first_build or stage.builds
                has_ended |= stage.builds != first_build
            (regressions if has_ended else old).update(met - shown)
            lacked |= dict.fromkeys(met - shown, complete)
            known = known - met | met & set(accepted)
            script = [bug(each, "known" if each in known else "new") for each in sorted(met)]
            script += [bug(each, "fixed") for each in sorted(shown - present)]
            shown |= met
            stage.run(*script, outcome=outcome, then=check)
            has_ended |= outcome in ("complete", "incomplete", "failed")
            if outcome == "complete":
                complete = number
                for each in (shown, regressions, old):
                    each &= present
            check()


def test_an_accepted_bug_that_grows_is_new_until_another_build_clears_it(stage):
    stage.run(bug("a", "known"))
    stage.rebuild()
    stage.run(bug("a", "known"), bug("a", change="wider"))
    stage.run(bug("a", "known"))
    stage.rebuild()
    stage.run(bug("a", "known"), outcome="cut")
    row = stage.findings()["a"]
    assert (row["standing"], row["last_without"]["id"], row["first_with"]["id"]) == ("new", 1, 2)
    stage.run(bug("a", "known"))
    assert stage.standings() == {"a": "accepted"}


def test_a_finding_that_is_explained_otherwise_is_never_lost(stage):
    stage.run(bug("a"), (Withdrawn, bug("a")), bug("b"))
    assert stage.standings() == {"a": "superseded", "b": "old"}
    stage.run(bug("a"), (Withdrawn, bug("a")), outcome="cut")
    assert stage.standings() == {"a": "new", "b": "old"}


@pytest.mark.parametrize("pruned", [0, 1, 2, 3])
def test_a_history_with_no_arrivals_gets_them_from_its_runs(stage, pruned):
    for names in ("a", "ab", "ab"):
        stage.run(*map(bug, names))
    stage.database.executescript(f"DROP TABLE arrivals; DELETE FROM runs WHERE id <= {pruned}")
    stage.restart()
    assert stage.standings() == {"a": "old", "b": "new"}


def test_an_overdue_run_and_a_stuck_service_are_named(stage):
    stage.run()
    assert status(stage.keeper)["tone"] == "good"
    stage.database.executescript("UPDATE runs SET started = '2020-01-01T00:00:00+00:00'")
    stage.keeper.stirred = datetime.now(UTC) - timedelta(hours=1)
    page = create_app(stage.keeper, None).test_client().get("/").text
    assert "Next run: as soon as its turn comes; due since" in page
    assert "has made no progress since" in page
    now = status(stage.keeper)
    assert (now["tone"], now["targets"][0]["next_run"]) == ("warn", None)


def test_a_trace_that_was_missing_starts_a_run(stage):
    for _ in range(2):
        stage.keeper.take_turns(threading.Event())
    (stage.folder / "t.gte").write_text("write 0 0")
    for _ in range(2):
        stage.keeper.take_turns(threading.Event())
    run = stage.keeper.history.runs("mine")[0]
    assert (run["id"], run["reason"], "no command" in run["error"]) == (2, "changed", True)


@pytest.mark.parametrize("text", ["", "data = '.'"])
def test_emptied_settings_do_not_swap_in_demo(stage, text):
    stage.run()
    (stage.folder / "gtefuzz.toml").write_text(text)
    stage.keeper.take_turns(threading.Event())
    now = status(stage.keeper)
    assert ([each["name"] for each in now["targets"]], now["tone"]) == (["mine"], "warn")
    assert "names no target" in now["config_error"]
    with pytest.raises(InputError, match="names no target"):
        stage.restart()


def test_a_rebuild_between_cut_runs_is_remembered_through_pruning():
    builds = zip((4, 3, 2, 1), "aaba", strict=True)
    runs = [
        {"id": n, "build": b, "outcome": "cut", "started": "", "version": ""} for n, b in builds
    ]
    kept = [each for each in runs if each["id"] in {4, *landmarks(runs[1:])}]
    assert arrival(kept, 4, "", may_be_old=True).is_regression
