"""The text protocol, in each language that has an example."""

import re
import subprocess
import sys

import pytest
from conftest import CASES, ROOT, need_program

# A file, its tool, how to build and run it, and a slip.
EXAMPLES = {
    "go": ("gte.go", "go", "go build gte.go", "./gte", ("0x7fff)", "0x7ffe)")),
    "java": ("Gte.java", "javac", "javac Gte.java", "java Gte", ("0x7fff)", "0x7ffe)")),
    "vhdl": (
        *("bench.vhd", "ghdl", "ghdl -a --std=08 bench.vhd && ghdl -e --std=08 bench"),
        *("ghdl -r --std=08 bench", ("(square, 12)", "(square, 11)")),
    ),
}
MODEL = """
from gtefuzz.models.causes import model_with
from gtefuzz.models.execution import Machine
machine = Machine(model_with(frozenset({causes})))
put = lambda reg, value: machine.step(0x100 + reg, value)
get = lambda reg: machine.step(0x300 + reg, 0)
command = lambda word: machine.step(0x200, word)
"""


@pytest.mark.parametrize("language", EXAMPLES)
def test_an_example_passes_and_a_slip_in_it_is_caught(cli, language):
    name, tool, build, command, slip = EXAMPLES[language]
    need_program(tool)
    cli("sdk", ".")
    source, target = (cli.folder / "lines" / name).read_text(), f"lines:{command}"

    def compile_from(text):
        (cli.folder / name).write_text(text)
        subprocess.run(build, shell=True, cwd=cli.folder, check=True)

    compile_from(source)
    assert cli.fuzz(target, "--commands", "sqr", cases=200).status == 0
    compile_from(source.replace(*slip))
    (cli.folder / "sqr.gte").write_text("write IR1 0x7000\ncommand sqr sf=1\n")
    assert cli("repro", "sqr.gte", "--target", target).status == 1
    if language == "go":  # the others are slow, and a cause is found alike for all
        run = cli.fuzz(target, "--commands", "sqr", cases=200)
        assert [bool(each["cause"]) for each in run.findings.values()] == [True]


def documented(cli, *changes, causes=()):
    """The manual's adapter, on the reference model."""
    text = re.search(r"```python\n(.*?)```", (ROOT / "docs/protocol.md").read_text(), re.S)[1]
    assert len(text.splitlines()) <= 20
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (cli.folder / "my_gte.py").write_text(MODEL.format(causes=causes))
    (cli.folder / "adapter.py").write_text(text)
    cli.env.pop("PYTHONUNBUFFERED", None)
    return f"lines:{sys.executable} adapter.py"


def test_the_manuals_adapter_runs_and_may_chatter(cli):
    chatter = ("    letter,", "    print('saw', line * 40, end='\\r\\n')\n    letter,")
    assert "3 of 3" in cli("repro", CASES, "--target", documented(cli, chatter)).out
    run = cli.fuzz(documented(cli, causes=["dqb-16-bit"]), "--commands", "sqr", cases=100)
    assert [each["cause"] for each in run.findings.values()] == ["dqb-16-bit"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("sys.stdout.flush()", "pass"), "it must flush its output"),
        ((":08X}", ":X}"), "printed '=0'"),
        (("put(reg, value)\n", "print('=00000000')\n"), "more answers"),
        (("command(value)\n", "print('=00000001', flush=True)\n"), "more answers"),
        (("put(reg, value)\n", "sys.exit('no register file')\n"), "no register file"),
        (("put(reg, value)\n", "print('no BIOS'); sys.exit(1)\n"), "no BIOS"),
        (("command(value)\n", "command(value); print('ran', end='')\n"), "in front of an answer"),
    ],
    ids=[
        "no flush",
        "short answer",
        "too many answers",
        "one stray answer",
        "exit",
        "last words",
        "no line end",
    ],
)
def test_a_mistake_in_an_adapter_is_named(cli, change, words):
    replayed = cli("repro", CASES, "--target", documented(cli, change))
    assert (replayed.status, words in replayed.err.splitlines()[-1]) == (3, True)


def test_a_target_that_only_chatters_hangs(cli):
    spin = ("command(value)\n", "while True: print('busy')\n")
    replayed = cli(
        "repro",
        CASES / "ares-float-product.gte",
        "--target",
        documented(cli, spin),
        "--timeout",
        "0.3s",
    )
    assert (replayed.status, "was silent" in replayed.out) == (1, True)
