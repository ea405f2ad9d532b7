"""The scripts of action.yml, on a runner whose Python only lays out a venv as its system does."""

import re
import shutil
import subprocess

import pytest
import yaml
from conftest import ROOT, need_program

PYTHON = """#!/bin/sh
mkdir -p "$3/{scripts}"
for program in pip gtefuzz; do ln -s "{echo}" "$3/{scripts}/$program"; done
"""


@pytest.mark.parametrize(
    ("system", "python", "scripts"), [("Linux", "python3", "bin"), ("Windows", "python", "Scripts")]
)
def test_the_action_installs_and_fuzzes(tmp_path, system, python, scripts):
    (tools := tmp_path / "tools").mkdir()
    for name in ("mkdir", "ln"):
        (tools / name).symlink_to(shutil.which(name))
    (tools / "echo").write_text('#!/bin/sh\nprintf "%s|" "${0##*/}" "$@"')
    (tools / python).write_text(PYTHON.format(scripts=scripts, echo=tools / "echo"))
    for name in ("echo", python):
        (tools / name).chmod(0o755)
    runner = {"PATH": tools, "RUNNER_OS": system, "RUNNER_TEMP": tmp_path / "a temp"}
    runner |= {"GITHUB_ACTION_PATH": "source", "GITHUB_OUTPUT": tmp_path / "output"}

    action = yaml.safe_load((ROOT / "action.yml").read_text())
    known = {f"inputs.{name}": each.get("default") for name, each in action["inputs"].items()}
    known |= {"inputs.target": "exec:./gte fast", "inputs.checks": "cpu cycles"}
    printed = []
    for step in (each for each in action["runs"]["steps"] if "run" in each):
        own = {name: known[value.strip("${ }")] for name, value in step.get("env", {}).items()}
        (tmp_path / "output").write_text("")
        bash = [need_program("bash"), "-eo", "pipefail", "-c", step["run"]]
        printed.append(subprocess.check_output(bash, env=runner | own, text=True))
        for name, value in re.findall("(.*?)=(.*)", (tmp_path / "output").read_text()):
            known[f"steps.{step['id']}.outputs.{name}"] = value
    assert printed == [
        "pip|install|--quiet|source|",
        "gtefuzz|run|--target|exec:./gte fast|--time|10m|--out|gtefuzz-report|"
        "--corpus|gtefuzz-corpus|--check|cpu|--check|cycles|",
    ]
