import json
import struct
import subprocess
from dataclasses import replace

import pytest
from conftest import CASES, SDK, compile_c, need_emulator, need_program, wait_until

from gtefuzz.adapters import launches, probe, processes
from gtefuzz.adapters.emulator import Session
from gtefuzz.corpora.reading import read_cases
from gtefuzz.models.mips import assemble

# Returns from putchar, and then goes where Mednafen hooks in its loader of EXEs.
BIOS = """
    li      t0, 0x03e00008
    li      t1, 0xa00000b0
    sw      t0, 0(t1)
    sw      zero, 4(t1)
    li      t0, 0xbfc06990
    jr      t0
    nop
"""
BLOCK_CASE = """
write SXYP 0x00020001 via memory
write IR1 3 via cpu
command sqr sf=0, lm=0 via cpu
read MAC1 9 via delay
read SXY2 0x00020001 via memory
read IR1 {} via cpu
"""


@pytest.fixture
def tty(monkeypatch):
    """Runs an EXE in an emulator's own loader, and gives what it has printed by its last line."""
    monkeypatch.setattr(processes, "STDERR_KEPT", 1 << 22)

    def run(name, exe, last="failed\n"):
        launch = getattr(launches, name)(need_emulator(name))
        program, *flags = launch.command
        if name == "mednafen":
            launch = replace(
                launch, command=["stdbuf", "-o0", program, "-psx.dbg_level", "2", *flags]
            )
        else:
            files = {
                k: v.replace("Bios = probe.rom", "Bios = HLE") for k, v in launch.files.items()
            }
            launch = replace(
                launch, command=["stdbuf", "-o0", program, *flags, "-psxout", "{exe}"], files=files
            )
        session = Session(launch, probe.boot_rom(assemble(BIOS, probe.ORIGIN)), exe.read_bytes())
        try:
            return wait_until(lambda: last in (text := session.output.text()) and text, 60)
        finally:
            session.group.kill()

    return run


def test_an_exe_passes_on_mednafen_and_fails_on_the_emulator_with_the_bug(cli, tty):
    assert cli("export", CASES, "--format", "psexe", "--out", "t.exe").status == 0
    assert "PASS pcsxr-partial-sums\n3 passed, 0 failed" in tty("mednafen", cli.folder / "t.exe")
    failure = (
        "FAIL pcsxr-partial-sums: FLAG is 0x81034000, expected 0xc9034000\n * 2 passed, 1 failed"
    )
    assert failure in tty("pcsxr", cli.folder / "t.exe")


def test_an_exe_runs_steps_as_a_block(cli, tty):
    (cli.folder / "t.gte").write_text(f"case a{BLOCK_CASE.format(9)}case b{BLOCK_CASE.format(8)}")
    assert cli("export", "t.gte", "--format", "psexe", "--out", "t.exe").status == 0
    printed = tty("mednafen", cli.folder / "t.exe")
    assert "PASS t a\nFAIL t b: IR1 is 0x00000009, expected 0x00000008\n1 passed" in printed
    assert cli("export", "t.gte", "--format", "c", "--out", "t.c").refused(2, "needs a whole CPU")


def test_more_cases_than_fit_in_ram_fill_several_exes(cli, tty):
    steps = "write IR1 3\ncommand sqr\nread MAC1 9\n" * 1000
    (cli.folder / "many.gte").write_text("".join(f"case c{n}\n{steps}" for n in range(105)))
    assert cli("export", "many.gte", "--format", "psexe", "--out", "many.exe").status == 0
    parts = list(cli.folder.glob("many*.exe"))
    assert len(parts) > 1
    assert all(
        sum(struct.unpack_from("<2I", part.read_bytes(), 0x18)) < 0x801F0000 for part in parts
    )
    assert " passed, 0 failed" in tty("mednafen", cli.folder / "many-2.exe")


def test_the_console_tests_log_is_read_by_repro(cli, tty):
    assert cli("console-test", "--out", "t.exe").status == 0
    (cli.folder / "t.log").write_text(tty("mednafen", cli.folder / "t.exe", "==== END ====\n"))
    assert "300 of 300 cases passed" in cli("repro", "t.log", "--target", "mednafen").out
    # The reference ignores reserved bits too, but does nothing on an undefined command.
    assert "132 of 300 cases passed" in cli("repro", "t.log").out


@pytest.mark.parametrize(
    ("cap", "last_line"), [("0x1ffff", "4 passed, 0"), ("0x20000", "2 passed, 2")]
)
def test_exported_c_compiles_and_runs(cli, cap, last_line):
    text = (CASES / "beetle-quotient-cap.gte").read_text()
    (cli.folder / 'no "reads".gte').write_text(text[: text.index("read MAC0")])
    assert cli("export", CASES, ".", "--format", "c", "--out", "tests.c").status == 0
    gte = (
        (SDK / "example.c")
        .read_text()
        .replace("0x1ffff, 0, 0", f"{cap}, 0, 0")
        .partition("int main")[0]
    )
    (cli.folder / "gte.c").write_text(
        gte + "void gte_put(unsigned reg, uint32_t value) { put(reg, value); }\n"
        "uint32_t gte_get(unsigned reg) { return get(reg); }\n"
        "void gte_command(uint32_t word) { command(word); }\n"
    )
    program = compile_c(cli.folder / "gte.c", cli.folder / "tests", cli.folder / "tests.c")
    ran = subprocess.run(program, capture_output=True, text=True, check=False)
    assert (ran.returncode, last_line in ran.stdout) == (cap != "0x1ffff", True)


@pytest.mark.parametrize(("expected", "passes"), [(5, True), (6, False)])
def test_exported_rust_compiles_and_runs(cli, expected, passes):
    (cli.folder / "t.gte").write_text(
        f"write TRX 5\ncommand nclip\nread TRX {expected}\ncase\nwrite LZCS 0"
    )
    assert cli("export", "t.gte", "--format", "rust", "--out", "exported.rs").status == 0
    (cli.folder / "lib.rs").write_text("""
        struct Gte([u32; 64]);
        impl Gte {
            fn put(&mut self, reg: u32, value: u32) { self.0[reg as usize] = value }
            fn get(&mut self, reg: u32) -> u32 { if reg == 31 { 32 } else { self.0[reg as usize] } }
            fn command(&mut self, _: u32) {}
        }
        fn new_gte() -> Gte { Gte([0; 64]) }
        #[cfg(test)] mod exported;
    """)
    subprocess.run(
        [need_program("rustc"), "--edition=2021", "-Dwarnings", "--test", "lib.rs"],
        cwd=cli.folder,
        check=True,
    )
    ran = subprocess.run(cli.folder / "lib", capture_output=True, text=True, check=False)
    assert (ran.returncode == 0, "t 1: TRX is 0x00000005" in ran.stdout) == (passes, not passes)


@pytest.mark.parametrize("form", ["json", "log", "gte"])
def test_an_export_reads_back_and_still_shows_its_bugs(cli, form):
    assert cli("export", CASES, "--format", form, "--out", "out").status == 0
    assert "3 of 3" in cli("repro", "out").out
    assert (
        "1 of 3"
        in cli("repro", "out", "--target", "model:uncapped-quotient+single-overflow-check").out
    )


def test_json_has_whole_states_and_keeps_the_order_of_writes(cli):
    (cli.folder / "t.gte").write_text("write IR1 2\nwrite VZ0 1\ncommand sqr")
    cli("export", "t.gte", "--format", "json", "--out", "t.json")
    (test,) = json.loads((cli.folder / "t.json").read_text())
    assert (
        len(test["initial"]),
        test["initial"]["IR1"],
        len(test["final"]),
        test["final"]["MAC1"],
    ) == (60, 2, 64, 4)
    assert test["steps"][0] == {"write": "VZ0", "value": 1}


def test_the_console_log_survives_a_round_trip(cli, console_log, console_cases):
    cli("export", console_log, "--format", "log", "--out", "again.log")
    assert list(read_cases(cli.folder / "again.log")) == console_cases


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("command sqr\ncommand sqr", "one command"),
        ("write IR1 1\ncommand sqr", "IRGB"),
        ("write SXYP 1\ncommand nclip", "each register once"),
        ("command 0x1000006", "reserved bits"),
    ],
)
def test_the_log_refuses_what_it_cannot_express(cli, case, reason):
    (cli.folder / "t.gte").write_text(
        f"{case}\ncase\nwrite SXY1 0x10001\nwrite IR1 0x80\ncommand sqr"
    )
    arguments = "export", "t.gte", "--format", "log", "--out", "t.log"
    assert cli(*arguments).refused(2, reason)
    assert not (cli.folder / "t.log").exists()
    assert "Wrote 1 case" in cli(*arguments, "--partial").out
    assert "< r[13] = 0x00010001" in (cli.folder / "t.log").read_text()
