"""`accept` loses nothing, and a target's words stay text."""

import json
import tomllib

import pytest
from conftest import before_commands, build_example

ENTRY = "[[finding]]\nid = 'old'\ncase = 'command sqr'"


def report(cli, folder, **statuses):
    findings = [
        {"id": name, "kind": "crash", "status": status, "summary": "", "case": "command sqr\n"}
        for name, status in statuses.items()
    ]
    (cli.folder / folder).mkdir()
    (cli.folder / folder / "report.json").write_text(
        json.dumps({"target": "demo", "seed": 1, "findings": findings})
    )
    return "accept", folder, "--baseline", "baseline.toml"


def ids(cli):
    stored = tomllib.loads((cli.folder / "baseline.toml").read_text())
    return [each["id"] for each in stored.get("finding", [])]


@pytest.mark.parametrize("ending", ["", "\n# The end.", "\n\n# The end.\n"])
@pytest.mark.parametrize(
    ("statuses", "left"),
    [({"a": "new"}, ["old", "a"]), ({"old": "fixed"}, []), ({"a": "new", "old": "fixed"}, ["a"])],
)
def test_the_end_of_a_baseline_survives(cli, ending, statuses, left):
    (path := cli.folder / "baseline.toml").write_text(f"# Ours.\nformat = 1\n{ENTRY}{ending}")
    path.chmod(0o640)
    assert cli(*report(cli, "run", **statuses)).status == 0
    assert (ids(cli), path.stat().st_mode & 0o777) == (left, 0o640)
    assert [e for e in path.read_text().splitlines() if "#" in e] == [
        "# Ours.",
        *filter(None, [ending.strip()]),
    ]


def test_a_flakes_long_history_stays_out_of_the_baseline(cli):
    command, path = report(cli, "run", a="new"), cli.folder / "run/report.json"
    stored = json.loads(path.read_text())
    stored["findings"][0] |= {"kind": "flaky", "case": "case\ncommand sqr\n" * 1000}
    path.write_text(json.dumps(stored))
    assert cli(*command).status == 0
    assert (cli.folder / "baseline.toml").read_text().count("command sqr") == 32


def test_many_at_once_lose_no_entry(cli):
    names = [f"bug{number}" for number in range(8)]
    commands = [report(cli, name, **{name: "new"}) for name in names]
    assert [cli.finish(each).status for each in [cli.start(*e) for e in commands]] == [0] * 8
    assert sorted(ids(cli)) == names


def test_a_target_cannot_command_the_log_or_the_terminal(cli):
    words = r"\n::error::x\n  ::stop-commands::y\r::warning::z ##[error]w \033[2J"
    dies = before_commands(f'if (r[IR1] < 0) fputs("{words}", stderr), abort();')
    target = build_example(cli.folder, dies, ('gtefuzz_serve("', f'gtefuzz_serve("{words}'))
    run = cli.fuzz(target, "--commands", "sqr", cases=100)
    (cli.folder / "named.gte").write_text("case \x1b[2J\ncommand sqr")
    for form in ("gte", "json", "log"):
        assert cli("export", "named.gte", "--format", form, "--out", run.folder / form).status == 0
    for log in (run.out, cli("repro", run.folder / "findings", "--target", target).out):
        assert "stop-commands" in log and "##[" not in log and "\x1b" not in log
        assert not [line for line in log.splitlines() if line.lstrip().startswith("::")]
    for file in filter(lambda each: each.is_file(), run.folder.rglob("*")):
        assert not any(each in file.read_text() for each in ("\x1b", "\\u001b")), file
