"""A read that compares only some bits, wherever a case can go."""

import subprocess

import pytest
from conftest import ROOT, SDK, compile_c, need_program
from test_cpu_side import cpu, run_exe  # noqa: F401

from gtefuzz.corpora.reading import read_cases

MASKED = ROOT / "tests/inputs/masked-read.gte"
NO_BIT_17, NO_BIT_12 = "model:overflow:flag=none", "model:ir0-limit:flag=none"


@pytest.fixture
def both(cli):
    """A case that the reference passes, and one that it fails."""
    text = MASKED.read_text()
    wrong = text.replace("FLAG 0x00020000", "FLAG 0")
    (cli.folder / "t.gte").write_text(f"case right\n{text}case wrong\n{wrong}")
    return "t.gte"


def test_only_the_masks_bits_are_compared(cli):
    (cli.folder / "t.gte").write_text(f"write DQB -1\n{MASKED.read_text()}")
    targets = ("model:reference", NO_BIT_12, NO_BIT_17)
    assert [cli("repro", "t.gte", "--target", each).status for each in targets] == [0, 0, 1]
    assert ["\n>>" in cli("explain", "t.gte", "--target", e).out for e in targets] == [0, 0, 1]
    assert "mask 0x00020000" in cli("repro", "t.gte", "--target", NO_BIT_17).out.splitlines()[0]


def test_a_reduced_trace_keeps_its_mask(cli):
    (cli.folder / "t.gte").write_text("write DQB -1\n" * 30 + MASKED.read_text())
    assert cli("repro", "t.gte", "--target", f"{NO_BIT_17}+{NO_BIT_12[6:]}", "--out", "o").status
    (case,) = read_cases(next((cli.folder / "o").iterdir()))
    assert (len(case.steps), case.steps[-1].mask) == (2, 0x20000)


@pytest.mark.parametrize("form", ["json", "gte"])
def test_a_mask_reads_back(cli, both, form):
    cli("export", both, "--format", form, "--out", "again")
    before, after = ([e.steps for e in read_cases(cli.folder / f)] for f in (both, "again"))
    assert [each[:3] for each in after] == before


def test_a_log_takes_the_other_bits_from_the_reference(cli, both):
    assert (
        "Left out 1 case" in cli("export", both, "--format", "log", "--out", "l", "--partial").out
    )
    assert "1 of 1" in cli("repro", "l").out


def test_exported_programs_heed_a_mask(cli, both, cpu):  # noqa: F811
    for form in ("psexe", "c", "rust"):
        cli("export", both, "--format", form, "--out", f"tests.{form.replace('rust', 'rs')}")
    failure = "t wrong: FLAG is 0x80020000, expected 0x80000000"
    assert f"{failure}\n1 passed" in run_exe(cpu, cli.folder / "tests.psexe")

    gte = (SDK / "example.c").read_text().partition("int main")[0]
    (cli.folder / "gte.c").write_text(f"""{gte}
        void gte_put(unsigned reg, uint32_t value) {{ put(reg, value); }}
        uint32_t gte_get(unsigned reg) {{ return get(reg); }}
        void gte_command(uint32_t word) {{ command(word); }}
    """)
    program = compile_c(cli.folder / "tests.c", cli.folder / "c", cli.folder / "gte.c", "-O0")
    assert f"{failure}\n1 passed" in subprocess.run(program, capture_output=True, text=True).stdout

    (cli.folder / "lib.rs").write_text("""mod tests; struct Gte; fn new_gte() -> Gte { Gte }
        impl Gte { fn put(&mut self, _: u32, _: u32) {} fn command(&mut self, _: u32) {}
                   fn get(&mut self, _: u32) -> u32 { 0x80020000 } }""")
    build = f"{need_program('rustc')} --edition=2021 --test lib.rs && ./lib 2>&1"
    printed = subprocess.run(build, shell=True, cwd=cli.folder, capture_output=True, text=True)
    assert (failure in printed.stdout, "t right" in printed.stdout) == (True, False)


@pytest.mark.parametrize("line", ["write H 1 mask 1", "read H 1 mask 0", "read H 1 mask 1 mask 2"])
def test_a_senseless_mask_is_refused(cli, line):
    (cli.folder / "t.gte").write_text(line)
    assert cli("repro", "t.gte").refused(2, "t.gte:1", "mask")
