import subprocess
import sys

import numpy as np
import pytest
from conftest import CASES, need_program

from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.generation.recipes import Recipe, expand
from gtefuzz.fuzzer.generation.states import Style
from gtefuzz.models.commands import Command
from gtefuzz.models.execution import run_batch
from gtefuzz.models.footprints import footprint

RUST = """
mod gtefuzz;

struct Registers([u32; 64]);

impl gtefuzz::Gte for Registers {
    fn put(&mut self, reg: u32, value: u32) { self.0[reg as usize] = value }
    fn get(&mut self, reg: u32) -> u32 { self.0[reg as usize] }
    fn command(&mut self, word: u32) { println!("command"); self.0[24] = word }
}

fn main() -> std::io::Result<()> { gtefuzz::serve("rust", &mut Registers([0; 64])) }
"""

PYTHON = """
import gtefuzz_target
from gtefuzz.models.execution import Machine
from gtefuzz.models.causes import model_with

gte = Machine(model_with(frozenset({"uncapped-quotient"})))

def command(word):
    print("command", flush=True)
    gte.step(0x200, word)

gtefuzz_target.serve(
    "python", lambda r, value: gte.step(0x100 + r, value), lambda r: gte.step(0x300 + r, 0), command
)
"""


@pytest.fixture
def sdk(cli):
    assert cli("sdk", "sdk").status == 0
    return cli.folder / "sdk"


def answers_lean_as_full(target):
    cases = expand(Recipe((Command.NCLIP,), Style.UNIFORM), 50, np.random.default_rng(0))
    with Runner(target) as runner:
        full = runner.ask(cases).answers.registers[[*footprint(Command.NCLIP).reads]]
        return runner.target.takes_lean and np.array_equal(runner.target.run_lean(cases), full)


def test_the_header_serves_cpp(cli, sdk):
    flags = ["-x", "c++", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([need_program("c++"), *flags, "example.c", "-o", "gte"], cwd=sdk, check=True)
    assert "3 of 3 cases passed" in cli("repro", CASES, "--target", "exec:sdk/gte").out


@pytest.mark.parametrize(("rustc", "edition"), [("rustc", 2021), ("/usr/bin/rustc", 2018)])
def test_the_rust_file_serves(cli, sdk, rustc, edition):
    (sdk / "main.rs").write_text(RUST)
    subprocess.run(
        [need_program(rustc), f"--edition={edition}", "-Dwarnings", "main.rs"], cwd=sdk, check=True
    )
    cases = [
        f"case\nread 0 0\nwrite 0 {n}\ncommand 0x80001\nread 0 {n}\nread 24 0x80001"
        for n in range(300)
    ]
    (cli.folder / "cases.gte").write_text("\n".join([*cases, "case\nread H 1"]))
    assert "300 of 301 cases passed" in cli("repro", "cases.gte", "--target", "exec:sdk/main").out
    assert answers_lean_as_full(f"exec:{sdk}/main")


def test_the_python_file_serves(cli, sdk):
    (sdk / "main.py").write_text(PYTHON)
    target = f"exec:{sys.executable} sdk/main.py"
    assert "2 of 3 cases passed" in cli("repro", CASES, "--target", target).out
    cases = expand(Recipe((Command.SQR, Command.OP), Style.UNIFORM), 300, np.random.default_rng(0))
    with Runner(f"exec:{sys.executable} {sdk}/main.py") as runner:
        assert np.array_equal(runner.ask(cases).answers.words, run_batch(cases).words)
    assert answers_lean_as_full(f"exec:{sys.executable} {sdk}/main.py")


def test_an_edited_example_is_kept(cli, sdk):
    (sdk / "example.c").write_text("mine")
    assert "Kept" in cli("sdk", "sdk").out
    assert (sdk / "example.c").read_text() == "mine"
