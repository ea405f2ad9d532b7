"""The main job, with nothing that only Linux has. `make test-wine` runs this file alone."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
import time
from importlib.resources import files
from pathlib import Path

import pytest

SCRIPTS = sysconfig.get_path("scripts")
PROGRAM = Path("my build", "gte.exe")
WRAPPER = "cmd /c" if os.name == "nt" else "sh -c '\"$0\" $1; true'"


@pytest.fixture
def folder(tmp_path):
    (program := tmp_path / "a project" / PROGRAM).parent.mkdir(parents=True)
    if built := os.getenv("GTEFUZZ_FAKE_TARGET"):  # where the compiler is on another system
        shutil.copy(built, program)
    else:
        sdk = files("gtefuzz.adapters.sdk").joinpath("gtefuzz.h").parent
        source = Path(__file__).with_name("fake_target.c")
        subprocess.run(["gcc", "-O1", f"-I{sdk}", source, "-o", program], check=True)
    return tmp_path / "a project"


def shell(command, folder):
    path = {"PATH": SCRIPTS + os.pathsep + os.environ["PATH"]}
    options = {"cwd": folder, "env": os.environ | path, "capture_output": True, "text": True}
    return subprocess.run(command, shell=True, timeout=200, **options)


def fuzz(folder, target, more):
    """By a file of settings in another folder, whose paths are relative to itself."""
    table = f"[targets.mine]\ntarget = '''{target}'''\ncases = 300\nworkers = 1\n{more}"
    (folder / "gtefuzz.toml").write_text(table)
    run = shell('gtefuzz run --config "a project/gtefuzz.toml" --out "a run"', folder.parent)
    assert run.returncode == 1, run.stderr
    return run.stdout, json.loads((folder.parent / "a run/report.json").read_text())["findings"]


def test_a_bug_is_found_and_the_printed_command_reproduces_it(folder):
    target = f'exec:".{os.sep}{PROGRAM}" short-otz'
    printed, findings = fuzz(folder, target, "commands = ['avsz3']")
    assert ["high=0xfffe" in each["cause"] for each in findings] == [True]
    replayed = shell(re.search(r"Reproduce: (.*)", printed)[1], folder.parent)
    assert (replayed.returncode, "OTZ is 0x0000fffe" in replayed.stdout) == (1, True)


def test_a_hang_behind_a_wrapper_leaves_no_process(folder):
    target = f'exec:{WRAPPER} "{PROGRAM}" hang'
    _, findings = fuzz(folder, target, "commands = ['sqr']\ntimeout = '0.3s'")
    assert [each["kind"] for each in findings] == ["hang"]
    time.sleep(1)
    (folder / PROGRAM).open("r+b").close()  # Linux and Windows refuse this while it runs
