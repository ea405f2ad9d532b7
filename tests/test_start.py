"""The installed command, as a process of its own."""

import os
import re
import shlex
import signal
import subprocess
import sys

import pytest
from conftest import CASES, GTEFUZZ, ROOT

from gtefuzz.fuzzer.cli.dispatching import COMMANDS

SLOW_TO_LOAD = {"hypothesis", "jinja2", "rich", "tomlkit", "gtefuzz.models.edits"}


def loaded_by(*arguments):
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    ran = subprocess.run([GTEFUZZ, *arguments], env=env, capture_output=True, text=True, check=True)
    return ran.stdout, set(re.findall(r"\| +([\w.]+)$", ran.stderr, re.MULTILINE))


def test_help_lists_every_command_and_loads_none():
    text, modules = loaded_by("--help")
    assert all(f"\n  {name} " in text for name in COMMANDS)
    assert modules & {*SLOW_TO_LOAD, "numpy", "click"} == {"click"}


def test_repro_loads_only_what_it_uses(example):
    _, modules = loaded_by("repro", CASES / "beetle-quotient-cap.gte", "--target", example)
    assert modules & {*SLOW_TO_LOAD, "numpy"} == {"numpy"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_its_help(cli, name):
    assert COMMANDS[name][1] in " ".join(cli(name, "--help").out.split())


@pytest.mark.parametrize("module", ["click", "numpy"])
def test_ctrl_c_while_a_module_loads_is_an_interrupt(tmp_path, module):
    (tmp_path / f"{module}.py").write_text("import time; print(flush=True); time.sleep(60)")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    with subprocess.Popen([GTEFUZZ, "run"], env=env, cwd=tmp_path, **pipes) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", 130)


def test_the_repro_command_runs_when_the_folder_looks_like_an_option(cli):
    run = cli("run", "--out=-odd", "--commands", "avsz3", "--cases", 200, "--workers", 1)
    (command,) = re.findall(r"Reproduce: gtefuzz (.*)", run.out)
    assert cli(*shlex.split(command)).status == 1


def test_every_benchmark_still_loads():
    scripts = ", ".join(each.stem for each in (ROOT / "benchmarks").glob("*.py"))
    subprocess.run([sys.executable, "-c", f"import {scripts}"], cwd=ROOT / "benchmarks", check=True)
