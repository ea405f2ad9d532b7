"""A run survives whatever its target, its workers or its user do."""

import signal

import multiprocess
import pytest
from conftest import CORPUS_CASES, all_ended, cases_so_far, descendants, need_emulator, wait_until

from gtefuzz.adapters.target import TargetError
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.run import workers
from gtefuzz.fuzzer.settings import Settings


def test_a_crash_is_minimised_and_the_other_commands_go_on(cli, fake):
    target = fake("crash", "wrong")
    run = cli.fuzz(target, "--commands", "op,nclip,sqr", cases=10_000, workers=2)
    assert (run.status, set(run.findings)) == (1, {"crash-op", "nclip-mac0"})
    assert run.report["cases"] == 10_000
    assert run.report["cases_by_command"]["OP"] > 1000
    assert run.report["excluded"] == ["OP where IR1 is at most -257"]
    crash = run.findings["crash-op"]
    assert crash["kind"] == "crash"
    assert "outer product" in crash["stderr"]
    assert "outer product" in run.out
    assert "\x1b" not in run.out
    assert [line.split()[1] for line in crash["case"].splitlines()[1:]] == ["IR1", "op"]
    assert cli("repro", run.folder / crash["file"], "--target", target).status == 1


def test_a_crash_on_a_write_is_worked_round(cli, fake):
    run = cli.fuzz(fake("write-crash"), cases=30_000)
    assert (list(run.findings), run.report["cases"]) == (["crash-write-lzcs"], 30_000)


def test_a_hang_is_minimised(cli, fake):
    run = cli.fuzz(fake("hang"), "--timeout", "0.2s", "--commands", "sqr,op", cases=3000)
    (hang,) = run.findings.values()
    assert (run.status, hang["kind"], run.report["cases"]) == (1, "hang", 3000)
    assert [line.split()[1] for line in hang["case"].splitlines()[1:]] == ["IR2", "sqr"]
    replayed = cli(
        "repro", run.folder / hang["file"], "--target", fake("hang"), "--timeout", "0.5s"
    )
    assert (replayed.status, "silent for 0.5 s" in replayed.out) == (1, True)


def test_one_slow_command_among_quick_ones_is_not_a_hang(cli, fake):
    run = cli.fuzz(fake("slow"), "--timeout", "0.5s", "--commands", "sqr,nclip", cases=8000)
    assert (run.status, run.findings) == (0, {})


def test_a_hang_behind_a_wrapper_script_is_ended(cli, fake):
    (cli.folder / "case.gte").write_text("write IR2 0x200\ncommand sqr")
    target = f"exec:sh -c 'timeout 1h {fake('hang').removeprefix('exec:')}; true'"
    assert (
        "silent for 0.5 s" in cli("repro", "case.gte", "--target", target, "--timeout", "0.5s").out
    )


def test_a_flake_does_not_hide_a_bug_with_the_same_symptom(cli, fake):
    run = cli.fuzz(fake("flaky-and-wrong"), "--commands", "nclip", cases=30_000)
    assert set(run.findings) == {"flaky-nclip-mac0", "nclip-mac0"}


def test_printing_and_flooding_disturb_nothing(cli, fake):
    run = cli.fuzz(fake("print", "flood"))
    assert (run.status, run.report["cases"]) == (0, CORPUS_CASES)


@pytest.mark.parametrize("behaviour", ["rarely", "rare-crash"])
def test_what_does_not_repeat_alone_is_kept_with_the_cases_before_it(cli, fake, behaviour):
    run = cli.fuzz(fake(behaviour), "--commands", "sqr,nclip", cases=3000)
    (finding,) = run.findings.values()
    assert (run.status, finding["kind"], run.report["cases"]) == (1, "flaky", 3000)
    assert cli("repro", run.folder / finding["file"], "--target", fake(behaviour)).status == 1


def test_state_that_leaks_between_cases_is_one_case_with_a_history(cli, fake):
    run = cli.fuzz(fake("sticky"), "--commands", "avsz3", cases=300)
    (finding,) = run.findings.values()
    assert finding["summary"].endswith("only after AVSZ3, then a write to ZSF3.")
    file = run.folder / finding["file"]
    assert file.read_text().count("command") == 2
    assert cli("repro", file, "--target", fake("sticky")).status == 1


def test_a_target_that_is_wrong_everywhere_still_ends(cli, fake):
    run = cli.fuzz(fake("zeros"), "--commands", "sqr", cases=3000)
    assert (run.status, run.report["cases"]) == (1, 3000)
    assert len(run.findings) < 10
    # Its reads are at fault. A quirk of a command would only agree because FLAG is always zero.
    assert not any(each["commands"] for each in run.findings.values())


def test_a_target_that_never_greets_is_given_up(fake, monkeypatch):
    monkeypatch.setattr("gtefuzz.adapters.pipe.START_SECONDS", 0.2)
    with Runner(fake("silent"), timeout=0.2) as runner, pytest.raises(TargetError) as refusal:
        runner.start()
    assert "did not start: it was silent" in str(refusal.value)


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        ("exit", "exited with status 7; it last printed: 'no BIOS found'"),
        ("babble", "never sent the protocol's greeting"),
        ("garbage", "it starts b'Hell'"),
        ("oversized", "oversized message"),
        ("truncate", "short message, 2 of 267 bytes"),
        ("short", "answered with 4 bytes, not 256"),
        ("not-msgpack", "not msgpack"),
        ("stale", "not the answer to its request"),
    ],
)
def test_a_target_that_breaks_the_protocol_ends_the_run(cli, fake, behaviour, cause):
    run = cli.fuzz(fake(behaviour), "--exit-zero")
    assert run.refused(3, cause), run
    assert run.report["outcome"] == "failed"


def test_a_killed_worker_is_replaced_and_its_shard_rerun(cli, fake):
    options = ("--cases", 100_000, "--seed", 1, "--workers", 2, "--commands", "nclip,sqr")
    undisturbed = cli.finish(*cli.start_run(fake("wrong"), *options))
    process, folder = cli.start_run(fake("wrong"), *options)
    wait_until(lambda: (folder / "findings").exists())
    descendants(process)[0].kill()
    run = cli.finish(process, folder)
    assert (run.status, run.report["cases"]) == (1, 100_000)
    assert run.report["divergences"] == undisturbed.report["divergences"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_writes_its_report(cli, fake, number):
    process, folder = cli.start_run(
        fake("wrong"), "--time", "10m", "--workers", 1, "--commands", "nclip"
    )
    wait_until(lambda: (folder / "findings").exists())
    family = descendants(process)
    process.send_signal(number)
    run = cli.finish(process, folder)
    assert (run.status, run.err, list(run.findings)) == (130, "", ["nclip-mac0"])
    assert "Interrupted: 1 finding" in (folder / "report.html").read_text()
    assert all_ended(family)


def test_no_emulator_or_display_outlives_a_killed_run(cli, tmp_path):
    need_emulator("pcsxr")
    (scratch := tmp_path / "scratch").mkdir()
    cli.env["TMPDIR"] = str(scratch)
    cli.hurry()
    process, folder = cli.start_run("pcsxr", "--time", "1h", "--workers", 1, "--commands", "sqr")
    wait_until(lambda: cases_so_far(folder))
    family = descendants(process)
    assert {"Xvfb", "pcsxr"} <= {each.name() for each in family}
    process.kill()
    assert all_ended(family)
    assert not list(scratch.iterdir())


def test_no_worker_is_left_when_a_later_one_cannot_start(monkeypatch):
    started = []

    def start(settings):
        if started:
            raise BlockingIOError
        started.append(real(settings))
        return started[0]

    real, before = workers._Worker, set(multiprocess.active_children())
    monkeypatch.setattr(workers, "_Worker", start)
    with pytest.raises(BlockingIOError):
        workers.LocalPool(Settings("model:reference"), 2)
    assert (len(started), set(multiprocess.active_children())) == (1, before)
