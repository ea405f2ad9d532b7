"""Faults at the seam between the CPU and the GTE, planted in tests/cpu.c."""

import subprocess

import pytest
from click.testing import CliRunner
from conftest import ROOT, build_example, compile_c
from hypothesis import given
from hypothesis import strategies as st

from gtefuzz.corpora.case_text import format_step, parse_step
from gtefuzz.fuzzer.cli.export import export
from gtefuzz.fuzzer.cli.repro import repro
from gtefuzz.models.cases import Step, command, read, write
from gtefuzz.models.ways import ASPECTS, objection, plainer
from gtefuzz.reports.exports.font import glyphs

FAULTS = {
    "interrupt_loses_command": "interrupt lands on it. The command is lost",
    "interrupt_repeats_command": "interrupt lands on it. The command happens twice",
    "interrupt_skips_transfer": "A transfer goes wrong when an interrupt",
    "interrupt_repeats_transfer": "The write happens twice",
    "interrupt_drops_load": "A transfer goes wrong when an interrupt",
    "hasty_mfc2": "MFC2 does not wait",
    "hasty_cfc2": "CFC2 does not wait",
    "hasty_swc2": "SWC2 does not wait",
    "hasty_command": "A second command does not wait",
    "short_stalls": "Commands stall for 1 cycle too few",
    "taken_slot_loses_command": "of a taken branch. The command is lost",
    "untaken_slot_loses_transfer": "a branch that is not taken",
    "branch_ends_load_delay": "The branch's target already sees",
    "no_load_delay": "does not see the register's old value",
    "constant_is_stored_raw": "A write of a constant",
    "r0_is_not_written": "a loaded value. The write is lost",
    "high_register_is_low": "with one CPU register",
    "offset_is_unsigned": "negative or large offset",
    "result_is_unsigned": "A compare or shift",
    "hot_lwc2_is_plain": "only once the code has run a while",
    "cold_swc2_is_raw": "only while the code is new",
    "cop2_is_always_on": "raises none",
    "unusable_is_reserved": "raises exception 10",
    "write_waits": "A write waits for a running command: MTC2, CTC2, LWC2",
    "cost_is_charged_at_once": "does not shorten the stall",
    "branch_ends_wait": "is lost at a branch.",
    "jump_ends_wait": "is lost at a jump.",
    "hasty_mac0": "A read of MAC0 does not wait",
    "hasty_flag": "A read of FLAG does not wait",
    "misaligned_is_allowed": "WC2 raises none",
    "misaligned_lwc2_loads": "A misaligned LWC2 or SWC2",
    "misaligned_swc2_stores": "A misaligned LWC2 or SWC2",
    "misaligned_swc2_is_adel": "SWC2 raises exception 4, for 5",
    "bc2f_falls_through": "BC2F does not just jump. It goes the other way",
    "bc2t_jumps": "BC2T does not just fall through. It goes the other way",
    "bc2_is_reserved": "It raises exception 10",
    "r0_takes_read": "into r0 has an effect",
    "load_beats_write": "its result is lost",
}


@pytest.fixture(scope="session")
def cpu(tmp_path_factory):
    return compile_c(ROOT / "tests/cpu.c", tmp_path_factory.mktemp("cpu") / "cpu")


def here(command, *arguments):
    """In this process, which assembles the probe only once."""
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).output


def run_exe(cpu, exe, *faults):
    return subprocess.run([cpu, exe, *faults], capture_output=True, text=True, timeout=20).stdout


@pytest.mark.parametrize("manner", ["", "defers_interrupts"])
def test_a_sound_cpu_has_no_finding(cli, cpu, manner):
    run = cli.fuzz(f"rom:{cpu} {{rom}} {manner}", "--check", "all", cases=2500)
    assert (run.status, run.findings) == (0, {})
    assert len(run.report["remarks"]) == run.out.count("puts it off") == bool(manner)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_reproduced_and_exported(cli, cpu, fault):
    target = f"rom:{cpu} {{rom}} {fault}"
    is_timed = any(word in fault for word in ("hasty", "stalls", "wait", "cost"))
    check = "cycles" if is_timed else "interrupts" if fault.startswith("interrupt") else "cpu"
    commands, cases = ("rtps,sqr", 800) if check == "cpu" else ("rtps,ncdt,sqr,op,gpf", 100)
    run = cli.fuzz(target, "--check", check, "--commands", commands, cases=cases)
    findings = list(run.findings.values())
    assert [each["kind"] for each in findings] in (["mismatch"] * count for count in (1, 2, 3))
    assert any(FAULTS[fault] in each["summary"] for each in findings), run.out
    assert len(findings) == 1 or not is_timed
    assert ("It happens only" in run.out) == fault.startswith(("hot", "cold"))
    folder, count = run.folder / "findings", len(findings)
    assert f"\n0 of {count} case" in here(repro, folder, "--target", target)
    here(export, folder, "--format", "psexe", "--out", cli.folder / "t.exe")
    assert f"0 passed, {count} failed" in run_exe(cpu, cli.folder / "t.exe", fault)
    assert f"{count} passed, 0 failed" in run_exe(cpu, cli.folder / "t.exe")


def test_a_bug_of_hot_code_reproduces(cli, cpu):
    case = ROOT / "tests/inputs/lwc2-sxyp-twice.gte"
    targets = (f"rom:{cpu} {{rom}} {fault}" for fault in ("hot_lwc2_is_plain", ""))
    assert [cli("repro", case, "--target", each).status for each in targets] == [1, 0]


def test_a_cpu_with_no_interrupts_is_not_passed(cli, cpu):
    run = cli.fuzz(f"rom:{cpu} {{rom}} no_interrupts", "--check", "interrupts", cases=500)
    assert run.refused(3, "cannot check interrupts")


def test_a_check_that_cannot_be_made_leaves_the_others_their_results(cli, cpu):
    checks = ("--check", "interrupts", "--check", "cycles")
    run = cli.fuzz(f"rom:{cpu} {{rom}} no_interrupts", *checks, cases=50)
    assert (run.status, run.report["outcome"]) == (3, "incomplete")
    run = cli.fuzz(f"rom:{cpu} {{rom}} no_interrupts write_waits", *checks, cases=50)
    assert (run.status, list(run.findings)) == (1, ["cycles-write-stalls"])
    assert "Not tested: --check interrupts: those of root counter 2" in run.out


def test_all_checks_are_those_that_the_target_supports(cli, example):
    run = cli.fuzz(example, "--check", "all", cases=50)
    assert (run.status, len(run.report["undefined"])) == (0, 42)
    assert sum("needs a whole emulator" in each for each in run.report["not_tested"]) == 3
    assert cli.fuzz(example, "--check", "all", "--check", "cpu", cases=50).status == 3


def test_a_missing_load_delay_does_not_hide_one_across_a_branch(cli, cpu):
    target = f"rom:{cpu} {{rom}} no_load_delay"
    run = cli.fuzz(target, "--check", "cpu", "--commands", "rtps,sqr", cases=800)
    assert sorted(run.findings) == ["cpu-load-delay", "cpu-taken-branch"]


def test_an_accepted_stall_hides_no_other(cli, cpu):
    options = ("--check", "cycles", "--commands", "rtpt")
    first = cli.fuzz(f"rom:{cpu} {{rom}} hasty_swc2 hasty_mac0", *options, cases=1)
    assert cli("accept", first.folder, "--baseline", "b.toml").status == 0
    target = f"rom:{cpu} {{rom}} hasty_swc2 hasty_mac0 hasty_command"
    run = cli.fuzz(target, *options, "--baseline", "b.toml", cases=1)
    assert [name for name, each in run.findings.items() if each["status"] == "new"] == [
        "cycles-command-no-stall"
    ]


def test_an_exe_writes_its_verdict_on_the_screen(cli, cpu):
    (cli.folder / "t.gte").write_text("case\nread H 0\ncase\nread H 1")
    cli("export", "t.gte", "--format", "psexe", "--out", "t.exe")
    words = [int(e[4:], 16) for e in run_exe(cpu, cli.folder / "t.exe").split("\n") if "GP0" in e]
    dots = {words[at + 1] for at, word in enumerate(words) if word == 0x60FFFFFF}
    letters = {shape: chr(code) for code, shape in enumerate(glyphs()[:96])} | {0: " "}

    def letter(row, column):
        corner = 12 * (row + 1) << 16 | 8 * (column + 1)
        return letters[sum((corner + (n // 3 << 17) + n % 3 * 2 in dots) << n for n in range(15))]

    lines = ["".join(letter(row, column) for column in range(38)).strip() for row in (0, 2)]
    assert lines == ["1 PASSED, 1 FAILED", "FAIL T 2: H IS 0X00000000, EXPECTED 0X"]


def test_a_gte_that_never_sets_flag_is_one_finding(cli, tmp_path):
    never = ("r[FLAG] |= (int32_t)(", "r[FLAG] |= 0 * (int32_t)(")
    assert len(cli.fuzz(build_example(tmp_path, never)).findings) == 1


@given(
    st.sampled_from([write(9, 1), write(40, 1), read(9, 1), read(63, 1), command(0x28)]),
    st.tuples(*(st.sampled_from([*[""] * len(each.words), *each.words]) for each in ASPECTS)),
)
def test_a_way_is_refused_or_reads_back_and_simplifies(step, words):
    try:
        step = step.through(" ".join(words))
    except ValueError:
        return
    assert parse_step(format_step(step).upper().split()) == step
    for way in filter(None, plainer(step.via)):
        verb = format_step(Step(step.op ^ step.via, step.value)).split()[0]
        assert not objection(verb, step.register, way)
