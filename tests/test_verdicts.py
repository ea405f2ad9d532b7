"""Exit 0 means that the target passed, exit 1 that it has a bug, and each bug is one finding."""

import re
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from conftest import (
    HASH_BUG,
    after_commands,
    before_commands,
    build_example,
    cases_so_far,
    descendants,
    need_emulator,
    wait_until,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from gtefuzz.corpora.records import RunResult
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.fuzzer.run.untested import Gaps, concluded
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.commands import Command
from gtefuzz.reports.wording import last_lines


def slow(milliseconds):
    wait = f"poll(0, 0, {milliseconds});"
    return [
        ('#include "gtefuzz.h"', '#include <poll.h>\n#include "gtefuzz.h"'),
        before_commands(wait),
    ]


def flake(number, register):
    return f"if ((word & 63) == {number} && rand() % 50 == 0) r[{register}] ^= 1;"


def accept(cli, run):
    assert cli("accept", run.folder, "--baseline", "baseline.toml").status == 0
    return "--baseline", "baseline.toml"


def statuses(run):
    return run.status, {name: each["status"] for name, each in run.findings.items()}


GPL_BUG = "r[MAC1 + i] * BIT(shift) +", "r[MAC1 + i] * BIT(shift) -"
SQR_BUG = "(int64_t)r[IR1 + i] * r[IR1 + i]", "(int64_t)r[IR1 + i] * r[IR1 + i] + (i == 1)"
COLOUR_CRASH = "    push(RGB0,", "    if (r[MAC1 + 1] < -0x100) abort();\n    push(RGB0,"


# False passes


def test_any_prefix_of_a_run_covers_every_command_evenly():
    plan = Plan(0)
    shards = [*plan.required(), *islice(plan.generated(), 6)]
    cases = Batch.join([batch for shard in shards for batch in shard.batches()])
    for count in (23, 230):
        by_command = Counter(cases[:count].last_actions().tolist())
        assert {by_command[COMMAND | each] for each in Command} <= {count // 23, count // 23 + 1}
    assert np.count_nonzero(cases[:23].state.any(axis=1)) >= 60
    generated = Counter(cases[len(plan.corpus()) :].last_actions().tolist())
    assert min(generated[COMMAND | each] for each in Command) > 0.7 * generated.total() / 22


@pytest.fixture(scope="module")
def whole():
    return next(Plan(3, (Command.SQR, Command.NCLIP), guided=False).generated())


@settings(max_examples=20)
@given(cuts=st.lists(st.integers(1, 600), max_size=4))
def test_a_shard_has_the_same_cases_wherever_it_is_cut(whole, cuts):
    rest, batches = whole, []
    for cut in (*cuts, len(whole)):
        part, rest = rest.split(cut)
        batches += part.batches()
    cut, uncut = (Batch.join(each).trimmed() for each in (batches, list(whole.batches())))
    for part in ("state", "ops", "values"):
        assert np.array_equal(getattr(cut, part), getattr(uncut, part))


def test_a_short_run_on_a_slow_target_reaches_the_last_command(cli, tmp_path):
    cli.hurry(4)
    target = build_example(tmp_path, *slow(1), GPL_BUG)
    run = cli.finish(*cli.start_run(target, "--time", "1s"))
    assert (run.status, [each["commands"] for each in run.findings.values()]) == (1, [["GPL"]])


def test_a_run_that_the_time_cuts_short_is_incomplete(cli, tmp_path):
    cli.hurry(5)
    target = build_example(tmp_path, *slow(2))
    run = cli.finish(*cli.start_run(target, "--time", "1s", "--exit-zero"))
    assert run.refused(3, "A full run would take about")
    assert (run.report["outcome"], run.report["ended"]) == ("incomplete", "time")
    assert "cases of the edge corpus" in run.report["not_tested"][0]

    few = cli.fuzz(target, "--commands", "sqr,op", "--ignore", "flag", cases=20)
    assert (few.status, few.report["commands"], few.report["ended"]) == (0, ["OP", "SQR"], "cases")
    for gap in ("20 commands that --commands", "edge corpus", "FLAG", "off: cycles"):
        for text in (few.out, (few.folder / "report.html").read_text()):
            assert gap in text.partition("Not tested")[2]


def test_a_run_that_compared_nothing_is_never_green():
    result = RunResult(target="demo", seed=0, ended="exhausted")
    assert concluded(result, Gaps([], [], [], 0, 0, None)).exit_status == 3


def test_a_cpu_check_does_not_take_the_place_of_the_corpus(cli):
    need_emulator("beetle")
    options = "--check", "cpu", "--commands", "rtps", "--time", "0.1s", "--workers", 1
    run = cli.finish(*cli.start_run("beetle", *options))
    assert run.status == 1
    assert sorted(run.findings) == ["cpu-bc2f", "cpu-unusable", "uncapped-quotient"]


def test_a_finding_outlives_a_later_crash_in_its_command(cli, tmp_path):
    code = "if ((word & 63) == 6) { if (r[MAC0] % 499 == 77) { abort(); } r[MAC0] ^= 1; }"
    run = cli.fuzz(
        build_example(tmp_path, after_commands(code)), "--commands", "nclip", cases=4000, seed=2
    )
    assert sorted(each["kind"] for each in run.findings.values()) == ["crash", "mismatch"]


def test_an_accepted_flake_hides_no_other_and_clears(cli, tmp_path):
    def night(*flakes, options=()):
        target = build_example(tmp_path, after_commands(f"(void)word; {' '.join(flakes)}"))
        return cli.fuzz(target, *options, "--commands", "avsz3,avsz4,sqr", cases=3000)

    avsz3, sqr = flake(0x2D, "MAC0"), flake(0x28, "MAC0")
    first = night(avsz3)
    assert statuses(first) == (1, {"flaky-avsz3-mac0": "new"})
    options = accept(cli, first)
    both = {"flaky-avsz3-mac0": "known", "flaky-sqr-mac0": "new"}
    assert statuses(second := night(avsz3, sqr, options=options)) == (1, both)
    assert second.findings["flaky-sqr-mac0"]["case"].count("\ncase") < 256
    assert statuses(night(options=options)) == (0, {"flaky-avsz3-mac0": "fixed"})


# False and repeated findings


@pytest.mark.parametrize(
    ("when", "seed"), [("n % 50 == 0", 2), ("n % 50 == 0", 4), ("n * 0x9e3779b1u < 0x32c80000", 13)]
)
def test_a_flake_beside_a_bug_with_no_cause_is_one_flake(cli, tmp_path, when, seed):
    skipped = f"case 0x28: {{ static unsigned n; if (++n, {when}) break; }}"
    target = build_example(tmp_path, HASH_BUG, ("case 0x28: /* SQR   */", skipped))
    run = cli.fuzz(target, "--commands", "nclip,sqr", cases=3000, seed=seed)
    assert run.findings.keys() == {"nclip-mac0", "flaky-sqr-mac"}


def test_a_case_keeps_the_read_that_spoils_the_register_that_it_shows(cli, tmp_path):
    target = build_example(
        tmp_path, ("    case ORGB:\n", "    case ORGB:\n r[FLAG] |= r[IR1] * 77;")
    )
    run = cli.fuzz(target, "--commands", "nclip", cases=1500)
    assert "read IRGB" in run.findings["register-flag"]["case"]
    assert cli("repro", run.folder / "findings/register-flag.gte", "--target", target).status == 1


def test_a_pause_is_no_hang(cli, tmp_path):
    target = build_example(tmp_path, before_commands("static int n; if (++n == 100) sleep(1);"))
    run = cli.fuzz(target, "--timeout", "0.4s", "--commands", "sqr", cases=600)
    assert (run.status, run.report["pauses"], "a pause is no hang" in run.out) == (0, 1, True)


@pytest.mark.parametrize(
    ("bug", "commands", "trigger"),
    [
        (COLOUR_CRASH, 14, "where the value at colour G"),
        (
            ("    if (cv == 2) {", "    if (mx >= 2) abort();\n    if (cv == 2) {"),
            1,
            "where mx is from 2 to 3",
        ),
        (("    uint32_t point = 0;", "    uint32_t point = 0;\n    abort();"), 2, "RTPS, RTPT"),
    ],
    ids=["shared stage", "two modes", "always"],
)
def test_one_crash_is_one_finding_and_costs_only_its_own_cases(
    cli, tmp_path, bug, commands, trigger
):
    target = build_example(tmp_path, bug, SQR_BUG)
    run = cli.fuzz(target, cases=1000)
    crash, mismatch = sorted(run.findings.values(), key=lambda each: each["kind"])
    assert (crash["kind"], len(crash["commands"]), mismatch["commands"]) == (
        "crash",
        commands,
        ["SQR"],
    )
    assert trigger in " ".join(run.report["excluded"])
    assert len(run.report["cases_by_command"]) >= 20
    assert cli("repro", run.folder / crash["file"], "--target", target).status == 1


def test_a_crash_is_explored_with_no_backtrace_and_reported_with_one(cli, tmp_path):
    cli.env["RUST_BACKTRACE"] = "1"
    note = 'FILE *log = fopen("log", "a"); fputs(getenv("RUST_BACKTRACE"), log); fclose(log);'
    dying = f'if (r[IR1] < 0) {{ {note} fputs(getenv("RUST_BACKTRACE"), stderr); abort(); }}'
    run = cli.fuzz(build_example(tmp_path, before_commands(dying)), "--commands", "sqr", cases=100)
    assert run.findings["crash-sqr"]["stderr"] == "1"
    assert (tmp_path / "log").read_text().count("1") <= 4


def test_a_crash_that_dies_slowly_is_not_taken_for_a_hang(cli, tmp_path):
    """As one does that prints a backtrace or dumps its core."""
    dying = 'if ((word & 63) == 0x28 && r[IR1] < 0) { if (!system("sleep 0.3")) abort(); }'
    run = cli.fuzz(build_example(tmp_path, before_commands(dying)), "--commands", "sqr", cases=2000)
    (finding,) = run.findings.values()
    assert (finding["id"], finding["case"].count("write")) == ("crash-sqr", 1)
    assert run.report["excluded"] == ["SQR where IR1 is at most -1"]


@pytest.mark.parametrize(
    "code",
    [
        "if ((word & 63) == 6) r[MAC0] += 1 + rand() % 1000;",
        "static int used; if ((word & 63) == 6 && !used++) r[MAC0] ^= 1;",
    ],
    ids=["other garbage each time", "only on a fresh process"],
)
def test_what_fails_every_time_alone_is_not_called_flaky(cli, tmp_path, code):
    target = build_example(tmp_path, after_commands(code))
    run = cli.fuzz(target, "--commands", "nclip,sqr", cases=600)
    assert [each["kind"] for each in run.findings.values()] == ["mismatch"]
    assert cli("repro", run.folder / "findings", "--target", target).status == 1


# Slow targets


def test_a_bug_of_a_slow_target_is_minimised_and_then_accepted(cli, tmp_path):
    cli.hurry(2)
    target = build_example(tmp_path, *slow(10), SQR_BUG)
    run = cli.finish(*cli.start_run(target, "--time", "1s"))
    (finding,) = run.findings.values()
    assert (run.status, finding["minimised"], len(finding["case"].splitlines()) <= 2 + 4) == (
        1,
        True,
        True,
    )
    later = cli.fuzz(target, *accept(cli, run), "--time", "1s", cases=50)
    assert statuses(later) == (0, {finding["id"]: "known"})


def test_repro_on_a_target_that_always_hangs_speaks_and_stops(cli, tmp_path, console_log):
    target = build_example(tmp_path, before_commands('fputs("one\\ntwo\\n", stderr); sleep(999);'))
    replayed = cli("repro", console_log, "--target", target, "--timeout", "0.5s")
    assert (replayed.status, replayed.out.count("silent for 0.5 s\n    one\n    two")) == (1, 5)
    assert "later cases were not tested" in replayed.out
    assert re.search(
        r"\d s  [\d,]+ operations replayed, 0 of \d cases? passed so far", replayed.err
    )


def test_the_against_target_is_restarted(cli, tmp_path, fake):
    options = "--against", fake("crash", "rare-crash"), "--commands", "sqr,op"
    run = cli.fuzz(build_example(tmp_path, SQR_BUG), *options, cases=6000)
    assert (list(run.findings), run.report["cases"]) == (["sqr-mac"], 6000)
    assert "(on the --against target)" in run.report["excluded"][0]


def test_a_target_that_is_rebuilt_during_a_run_gives_no_verdict(cli, tmp_path):
    cli.hurry(25)
    process, folder = cli.start_run(build_example(tmp_path), "--time", "1h", "--workers", 1)
    wait_until(lambda: cases_so_far(folder))
    (target,) = (each for each in descendants(process) if each.name() == "gte")
    build_example(tmp_path, SQR_BUG)
    target.kill()
    assert cli.finish(process).refused(3, "was rebuilt")


def test_a_mismatch_beside_a_crash_of_its_command_is_no_flake(cli, tmp_path):
    crash = "if ((word & 63) == 0x12 && (0x9 >> (word >> 17 & 3) & 1)) abort();"
    wrong = "if ((word & 63) == 0x12 && (word >> 17 & 3) == 1) r[IR1] = 0;"
    target = build_example(tmp_path, before_commands(crash), after_commands(wrong))
    findings = cli.fuzz(target, "--commands", "mvmva,sqr", cases=3000).findings.values()
    assert {each["kind"] for each in findings} == {"crash", "mismatch"}
    assert {name for each in findings for name in each["commands"]} == {"MVMVA"}


def test_a_panics_message_is_not_lost_behind_its_backtrace():
    frames = "".join(f"   {n}: main::serve\n      at main.rs:1:1\n" for n in range(9))
    assert (
        last_lines(f"panicked: no CDP\nstack backtrace:\n{frames}note: more")[0]
        == "panicked: no CDP"
    )


def test_a_flake_of_the_second_target_is_a_flake(cli, tmp_path, example):
    other = build_example(tmp_path, after_commands(flake(0x2D, "MAC0")))
    run = cli.fuzz(example, "--against", other, "--commands", "avsz3,sqr", cases=5000)
    assert list(run.findings) == ["flaky-avsz3-mac0"]
