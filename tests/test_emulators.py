import shlex
import shutil

import pytest
from conftest import CASES, compile_c, need_emulator, shared

from gtefuzz.adapters import launches
from gtefuzz.adapters.installed import EMULATORS
from gtefuzz.corpora.reading import read_stretches
from gtefuzz.fuzzer.execution.replay import replay
from gtefuzz.fuzzer.execution.runner import Runner

CAUSES = {
    "pcsxr": "single-overflow-check",
    "beetle": "uncapped-quotient",
    "ares": "screen-x-through-float",
}


@pytest.mark.parametrize("name", EMULATORS)
def test_each_emulator_fails_its_own_cases_and_no_others(name, console_stretches):
    need_emulator(name)
    family = name.partition("-")[0]
    with Runner(name) as target:
        passed = sum(not each.failed for each in replay(target, console_stretches))
        failed = [
            f.name
            for f in CASES.iterdir()
            if any(v.failed for v in replay(target, read_stretches(f)))
        ]
    assert passed == (1132 if family == "pcsxr" else 1150)
    assert [file.partition("-")[0] for file in failed] == [family] * (family in CAUSES)


@pytest.mark.parametrize("name", ["mednafen", "mame"])
def test_a_sound_emulator_has_no_finding(cli, name):
    need_emulator(name)
    run = cli.fuzz(name, cases=15_000)
    assert (run.status, run.report["cases"]) == (0, 15_000)


@pytest.mark.parametrize("name", ["pcsxr", "beetle"])
def test_a_real_bug_is_one_finding_with_its_cause(cli, name):
    need_emulator(name)
    run = cli.fuzz(name)
    assert [finding["cause"] for finding in run.report["findings"]] == [CAUSES[name]]


def test_a_portable_ares_shows_its_bug_and_keeps_its_settings(cli, tmp_path):
    (portable := tmp_path / "portable").mkdir()
    (tmp_path / "link").symlink_to(shutil.copy(need_emulator("ares"), portable))
    (settings := portable / "settings.bml").write_text(mine := "Video\n  Driver: XShm\n")
    run = cli.fuzz(f"ares:{tmp_path / 'link'}", "--commands", "rtps,rtpt", cases=3000)
    assert settings.read_text() == mine
    assert [finding["cause"] for finding in run.report["findings"]] == [CAUSES["ares"]]


def test_both_traces_replay_on_mednafen(cli):
    need_emulator("mednafen")
    assert "2 of 2 cases passed" in cli("repro", shared("traces"), "--target", "mednafen").out


def test_rom_drives_an_emulator_from_its_command_line_behind_a_wrapper(cli):
    command = launches.mednafen(need_emulator("mednafen")).command
    target = f"rom:timeout 600 {shlex.join(command)}"
    assert "3 of 3 cases passed" in cli("repro", CASES, "--target", target).out


def test_a_build_or_a_core_is_chosen_by_its_path(cli):
    case = CASES / "beetle-quotient-cap.gte"
    assert cli("repro", case, "--target", f"mednafen:{need_emulator('mednafen')}").status == 0
    core = f"libretro:{need_emulator('beetle')}"
    assert cli("repro", case, "--target", f"{core},beetle_psx_analog_toggle=enabled").status == 1
    assert cli("repro", case, "--target", f"{core},turbo=on").refused(3, "no option turbo")


def test_an_emulator_that_ends_at_once_is_quoted(cli):
    target = "rom:sh -c 'echo bad ROM; exit 4' {rom}"
    assert cli("repro", CASES, "--target", target).refused(3, "status 4", "bad ROM")


def test_the_users_home_is_left_alone(cli, tmp_path):
    need_emulator("mednafen")
    (home := tmp_path / "home").mkdir()
    cli.env |= {"HOME": str(home), "MEDNAFEN_HOME": str(home)}
    assert cli("repro", CASES / "ares-float-product.gte", "--target", "mednafen").status == 0
    assert not list(home.iterdir())


def test_targets_lists_versions_and_how_to_install(cli):
    need_emulator("mednafen")
    lines = {line.split()[0]: line for line in cli("targets").out.splitlines()}
    assert {*EMULATORS, "demo", "exec:COMMAND", "rom:COMMAND"} <= lines.keys()
    assert "installed, 1." in lines["mednafen"]
    assert lines["ares"].endswith("apt-get install ares xvfb")


def test_a_cores_complaint_comes_with_its_arguments(cli, tmp_path):
    (tmp_path / "core.c").write_text("""#include <stdlib.h>
        void retro_set_environment(int (*environment)(unsigned, void *)) {
            void (*log)(int, const char *, ...);
            environment(27, &log);
            log(3, "no %s: %d %d %d %d %.1f %#x", "scph5501.bin", 1, 2, 3, -4, 0.5, 255);
            exit(1);
        }""")
    core = compile_c(tmp_path / "core.c", tmp_path / "core.so", "-shared", "-fPIC")
    replayed = cli("repro", CASES, "--target", f"libretro:{core}")
    assert replayed.refused(3, "no scph5501.bin: 1 2 3 -4 0.5 0xff")
