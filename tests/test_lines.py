"""The text protocol, in each language that has an example."""

import re
import subprocess
import sys

import pytest
from conftest import CASES, ROOT, compile_c, example_source, need_program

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
import ctypes
gte = ctypes.CDLL({library!r})
gte.my_get.restype = ctypes.c_uint32
put, get, command = gte.my_put, gte.my_get, gte.my_command
"""
LIBRARY = """
void my_put(unsigned reg, uint32_t value) { put(reg, value); }
uint32_t my_get(unsigned reg) { return get(reg); }
void my_command(uint32_t word) { command(word); }
"""
# The manual's adapter again, for a diagnosis, whose millions of lines are slow in Python.
ADAPTER = """
#undef main
int main(void) {
    for (char line[32], *rest; fgets(line, sizeof line, stdin);) {
        unsigned reg = strtoul(line + 1, &rest, 10), value = strtoul(rest, 0, 16);
        if (*line == 'w') put(reg, value);
        else if (*line == 'c') command(value);
        else if (*line == 'r') printf("=%08X\\n", (unsigned)get(reg));
        else fflush(stdout);
    }
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    (source := tmp_path_factory.mktemp("library") / "gte.c").write_text(example_source() + LIBRARY)
    return compile_c(source, source.with_suffix(".so"), "-Og", "-shared", "-fPIC")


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


def documented(cli, library, *changes):
    """The manual's adapter, on the example GTE."""
    text = re.search(r"```python\n(.*?)```", (ROOT / "docs/protocol.md").read_text(), re.S)[1]
    assert len(text.splitlines()) <= 20
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (cli.folder / "my_gte.py").write_text(MODEL.format(library=str(library)))
    (cli.folder / "adapter.py").write_text(text)
    cli.env.pop("PYTHONUNBUFFERED", None)
    return f"lines:{sys.executable} adapter.py"


def test_the_manuals_adapter_runs_and_may_chatter(cli, library):
    chatter = ("    letter,", "    print('saw', line * 40, end='\\r\\n')\n    letter,")
    assert "3 of 3" in cli("repro", CASES, "--target", documented(cli, library, chatter)).out
    run = cli.fuzz(documented(cli, library), "--commands", "sqr", cases=100)
    assert (run.status, run.report["cases"]) == (0, 100)


def test_a_bug_in_a_register_gets_its_cause(cli):
    store = "else r[reg] = (int32_t)value;"
    source = example_source((store, f"else if (reg == DQB) r[reg] = (int16_t)value; {store}"))
    (cli.folder / "gte.c").write_text(f"#define main example_main\n{source}{ADAPTER}")
    compile_c(cli.folder / "gte.c", cli.folder / "gte", "-Og")
    run = cli.fuzz("lines:./gte", "--commands", "sqr", cases=100)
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
def test_a_mistake_in_an_adapter_is_named(cli, library, change, words):
    replayed = cli("repro", CASES, "--target", documented(cli, library, change))
    assert (replayed.status, words in replayed.err.splitlines()[-1]) == (3, True)


def test_a_target_that_only_chatters_hangs(cli, library):
    spin = ("command(value)\n", "while True: print('busy')\n")
    replayed = cli(
        "repro",
        CASES / "ares-float-product.gte",
        "--target",
        documented(cli, library, spin),
        "--timeout",
        "0.3s",
    )
    assert (replayed.status, "was silent" in replayed.out) == (1, True)
