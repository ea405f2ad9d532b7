"""Exit 0 means that the baseline, as it was stored, vouched for every wrong answer."""

import hashlib
import re
import shlex
import shutil
import tomllib

import numpy as np
import pytest
from conftest import HASH_BUG, OTZ_BUG, ROOT, after_commands, before_commands, build_example
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from gtefuzz.corpora import fingerprints
from gtefuzz.corpora.fixed_set import fixed_cases
from gtefuzz.corpora.records import Claim, Finding
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.ledger import rates, triggers
from gtefuzz.fuzzer.ledger.fingerprinting import check_wrong_cells, of_wrong_cells
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.ledger.spread import excused
from gtefuzz.fuzzer.triage.nights import sealed, surveyed
from gtefuzz.fuzzer.triage.session import Known
from gtefuzz.fuzzer.triage.stability import _dies_late
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, STEPS, Case, command
from gtefuzz.models.causes import model_with
from gtefuzz.models.commands import Command
from gtefuzz.models.execution import run_batch
from gtefuzz.models.outputs import names_of


def on(number, code):
    return f"if ((word & 63) == {number}) {{ {code} }}"


def aborts(number, condition):
    return before_commands(on(number, f"if ({condition}) abort();"))


def nclip_spoilt(*conditions):
    noise = "r[MAC0] ^= (int32_t)((uint32_t)r[SXY0 + 1] * 0x9e3779b1u >> 8 | 4);"
    return after_commands(on(6, " ".join(f"if ({each}) {{ {noise} }}" for each in conditions)))


def sqr_flakes(**rarities):
    strikes = (f"if (rand() % {n} == 0) {{ r[{name}] ^= 1; }}" for name, n in rarities.items())
    return after_commands(on(0x28, " ".join(strikes)))


def worn(count, code):
    return before_commands(f"static int count; if (++count == {count}) {{ {code} }}")


class Nights:
    def __init__(self, cli, commands):
        self.cli, self.options = cli, ["--commands", commands, "--timeout", "0.3s"]
        self.baseline = cli.folder / "baseline.toml"

    def run(self, bug, cases=2000):
        target = (
            bug if isinstance(bug, str) else build_example(self.cli.folder, *filter(None, [bug]))
        )
        stored = ["--baseline", self.baseline] * self.baseline.exists()
        return self.cli.fuzz(target, *self.options, *stored, cases=cases, seed=self.cli.runs)

    def accept(self, bug, **options):
        run = self.run(bug, **options)
        assert run.status == 1
        assert self.cli("accept", run.folder, "--baseline", self.baseline).status == 0
        return run


def statuses(run):
    return run.status, sorted(each["status"] for each in run.findings.values())


MX = "(word >> 17 & 3)"
OVERFLOW = "model:single-overflow-check"
SCATTERED = "(r[IR0] * 7 + r[IR1]) % 13 == 5"
# Not on an empty GTE, where three deaths at about the same count would pass for wear.
AT_RANDOM = "r[IR1] && (rand() + getpid() * 7919u)"
FEWER = 1000  # cases, for a night that needs no generated ones
RESERVED = "if (word >> 20 & 31) r[MAC0] ^= (int32_t)((uint32_t)r[IR1] * 0x9e3779b1u | 1);"
SOME, OTHERS = "r[SXY0] % 7 == 3", "r[SXY2] % 101 == 5"
# The commands, what is accepted, what then comes, and how the run says that it has changed.
WORSE = {
    "a crash spreads": ("mvmva,sqr", aborts(0x12, f"{MX} == 3"), before_commands("abort();"), None),
    "a crash in more modes": (
        "mvmva",
        aborts(0x12, f"{MX} == 3"),
        aborts(0x12, f"{MX} >= 2"),
        None,
    ),
    "a cause spreads": ("mvmva,rtps,ncs", f"{OVERFLOW}@MVMVA", OVERFLOW, "wider"),
    "a cause gives other values": (
        "avsz3",
        "model:depth-limit:high=0xfffe",
        "model:depth-limit:high=0xfff",
        "other values",
    ),
    "a second bug in one output": (
        "nclip",
        nclip_spoilt(SOME),
        nclip_spoilt(SOME, OTHERS),
        "wider",
    ),
    "other wrong values": (
        "nclip",
        HASH_BUG,
        (HASH_BUG[0], f"{HASH_BUG[1]} ^ (area > 99)"),
        "other values",
    ),
    "a second flake": ("sqr", sqr_flakes(MAC1=300), sqr_flakes(MAC1=300, **{"MAC1 + 2": 3}), None),
    "a louder flake": ("sqr", sqr_flakes(MAC1=300), sqr_flakes(MAC1=20), "louder"),
    "more scattered crashes": (
        "gpf",
        aborts(0x3D, SCATTERED),
        aborts(0x3D, f"{SCATTERED} || r[IR1 + 1] % 11 == 3"),
        None,
    ),
    "a louder crash at random": (
        "sqr",
        aborts(0x28, f"{AT_RANDOM} % 800 == 0"),
        aborts(0x28, f"{AT_RANDOM} % 15 == 0"),
        "louder",
    ),
    "reserved bits in more commands": (
        "sqr,op,gpf,avsz3",
        after_commands(on(0x28, RESERVED)),
        after_commands(on(0x28, RESERVED) + on(0x2D, RESERVED)),
        None,
    ),
    "it wears out sooner": ("sqr", worn(500, "exit(0);"), worn(100, "exit(0);"), "louder"),
}


@pytest.mark.parametrize(("commands", "first", "then", "change"), WORSE.values(), ids=WORSE)
def test_an_accepted_bug_passes_until_it_grows(cli, commands, first, then, change):
    nights = Nights(cli, commands)
    # A rare crash takes many cases to meet, and to measure so well that a louder one stands out.
    cases = 12_000 if AT_RANDOM in str(first) else 2000
    assert len(nights.accept(first, cases=cases).findings) == 1
    assert statuses(nights.run(first)) == (0, ["known"])
    worse = nights.run(then, cases=FEWER)
    assert worse.status == 1
    if change:
        assert [each["change"] for each in worse.findings.values()] == [change]
        assert f"Changed:   {change}" in worse.out
        (accept,) = re.findall(r"To accept what has changed: gtefuzz (.*)", worse.out)
        assert cli(*shlex.split(accept)).status == 0
        assert statuses(nights.run(then, cases=FEWER)) == (0, ["known"])


def test_a_loud_crash_at_random_is_measured_until_it_stands_out(tmp_path):
    quiet = Claim(steps=("SQR",), outputs=("crash",), strikes=12, turns=1872)
    with Runner(build_example(tmp_path, aborts(0x28, f"{AT_RANDOM} % 4 == 0"))) as runner:
        for _ in range(5):
            strikes, turns = rates.measure(Oracle(runner), Ledger(cases=2000), quiet)
            assert (strikes >= 12, rates.is_louder(quiet, strikes, turns)) == (True, True)


def test_a_death_that_comes_well_before_its_count_is_no_wear(tmp_path):
    with Runner(build_example(tmp_path, worn(100, "exit(0);"))) as runner:
        counts = (50, 120, 400)
        assert [_dies_late(runner, command(0x28), e) for e in counts] == [False, True, False]


def test_a_flake_on_the_output_of_an_accepted_bug_stays_out_of_its_fingerprint(cli):
    flake = after_commands(on(6, f"if ({AT_RANDOM} % 16 == 0) r[MAC0] ^= 2;"))
    nights, target = Nights(cli, "nclip"), build_example(cli.folder, HASH_BUG, flake)
    nights.accept(target)
    assert nights.run(target).status == 0


def test_shrinking_does_not_slip_from_a_bug_into_a_flake_on_its_output(cli):
    flake = on(6, "if ((rand() + getpid() * 7919u) % 3 == 0) r[MAC0] ^= 2;")
    noise = on(
        6, "if (r[SXY0] > 0x4000) r[MAC0] ^= (int32_t)((uint32_t)r[SXY2] * 0x9e3779b1u | 4);"
    )
    run = Nights(cli, "nclip").run(after_commands(noise + flake))
    assert run.findings["nclip-mac0"]["minimised"]


def test_a_strike_that_got_into_a_fingerprint_is_no_change(cli):
    flake = after_commands(on(6, f"if ({AT_RANDOM} % 5 < 2) r[MAC0] ^= 2;"))
    target = build_example(cli.folder, HASH_BUG, flake)
    claim = Claim(steps=("NCLIP",), outputs=("MAC0",))
    with Runner(target) as runner:
        oracle, ledger = Oracle(runner), Ledger((Command.NCLIP,))
        stored = structs.replace(claim, fingerprint=of_wrong_cells(oracle, ledger, claim))
        assert [check_wrong_cells(oracle, ledger, stored) for _ in range(8)] == [(True, None)] * 8


def test_a_run_with_news_gives_a_neglected_command_enough_cases_for_a_rare_flake(tmp_path):
    flake = after_commands(on(0x28, "static int n; if (++n % 900 == 0) r[MAC1] ^= 1;"))
    known = Known(Ledger((Command.NCLIP, Command.SQR)))
    with Runner(build_example(tmp_path, flake)) as runner:
        known = surveyed(Oracle(runner), known, {"NCLIP": 3000, "SQR": 100}, Deadline())
    assert [each.id for each in known.ledger.entries] == ["flaky-sqr-mac"]


def test_a_cause_is_refuted_by_one_bit_of_flag_though_another_is_wrong():
    cause, overflow = "read:masks=0x7ffff000@read-FLAG", "sum:high-flag-by=1"
    entries = (
        Finding(id=e, kind="mismatch", summary="", case="", cause=e) for e in (cause, overflow)
    )
    ledger, oracle = Ledger(entries=tuple(entries)), Oracle(Runner(f"model:{overflow}"))
    seen = oracle.compare(fixed_cases(COMMAND | Command.MVMVA)[:500], frozenset()).mismatches
    assert ledger.refuted_by(seen) == {cause}


def test_a_symptom_of_two_commands_has_a_case_for_each_and_keeps_the_one_that_still_fails(cli):
    noise = "r[MAC0] ^= (int32_t)((uint32_t)r[SZ0 + 3] * 0x9e3779b1u >> 8 | 4);"
    nights = Nights(cli, "avsz3,avsz4")
    (both,) = nights.accept(after_commands(on(0x2D, noise) + on(0x2E, noise))).findings.values()
    *_, first, last = re.findall("^case (.+)", both["case"], re.MULTILINE)
    assert {first, last} == {"avsz3", "avsz4"}
    later = nights.run(after_commands(on(Command[first.upper()], noise)))
    assert statuses(later) == (0, ["known"])
    assert re.findall("^case (.+)", later.findings[both["id"]]["case"], re.MULTILINE) == [first]


def test_a_flake_vouches_for_a_strike_that_its_stored_outputs_happen_to_lack(tmp_path):
    claim = Claim(steps=("NCT",), outputs=("RGB2",))
    ledger = Ledger(entries=(Finding(id="a", kind="flaky", summary="", case="", claim=claim),))
    flake = after_commands(on(0x20, "r[RGB0] ^= rand() % 4 == 0;"))
    with Runner(build_example(tmp_path, flake)) as runner:
        oracle, cases = Oracle(runner), Batch.of([Case((command(0x20),))] * 50)
        seen = oracle.compare(cases, frozenset()).mismatches
        assert len(seen) and not ledger.judge(oracle, seen)[0].any().any()


def test_a_crash_so_rare_that_survivors_refute_every_trigger_is_a_finding(cli):
    mixed = "(uint32_t)r[TRANSLATION] * 0x9e3779b1u + (uint32_t)r[MAC1] * 77u"
    mixed += " + (uint32_t)r[MAC1 + 1] * 131u"
    target = build_example(cli.folder, OTZ_BUG, aborts(0x28, f"(({mixed}) >> 7) % 2003 == 77"))
    run = cli.fuzz(target, "--commands", "avsz3,sqr", cases=3000, seed=1)
    assert (run.status, list(run.findings)) == (1, ["crash-sqr", "avsz3-otz-max-0xfffe"])


def test_a_flake_is_stored_with_the_rate_that_it_has_once_every_bug_is_known(tmp_path):
    claim = Claim(steps=("SQR",), outputs=("MAC1",), turns=2000)
    flake = Finding(id="a", kind="flaky", summary="", case="", claim=claim)
    later = Finding(id="b", kind="mismatch", summary="", case="", cause="nclip-32-bit")
    known = Known(Ledger((Command.SQR,), 2000, (flake, later)))
    with Runner(build_example(tmp_path, sqr_flakes(MAC1=20))) as runner:
        assert 10 < sealed(Oracle(runner), known, Deadline()).ledger["a"].one_in < 40


def test_a_flake_in_a_command_that_also_crashes_has_its_rate(cli):
    flake = after_commands(on(0x28, "r[MAC1] ^= rand() % 20 == 0;"))
    target = build_example(cli.folder, aborts(0x28, "r[IR1] < 0"), flake)
    found = cli.fuzz(target, "--commands", "sqr,op", cases=3000).findings
    assert 10 < found["flaky-sqr-mac"]["one_in"] < 40


def test_a_fingerprint_is_taken_with_the_scrub_that_the_next_run_will_use(tmp_path):
    claim = Claim(steps=("transfer",), outputs=("OTZ",))
    entry = Finding(id="register-otz", kind="mismatch", summary="", case="", claim=claim)
    line = "    if (SIGNED_16 >> reg & 1)"
    with Runner(build_example(tmp_path, (line, f"    if (reg == OTZ) return;\n{line}"))) as runner:
        known = Known(Ledger((Command.AVSZ3,), 2000, (entry,)))
        assert sealed(Oracle(runner), known, Deadline()).ledger.scrub


def test_a_crash_that_only_the_survey_meets_is_a_finding(tmp_path):
    known = Known(Ledger((Command.NCLIP, Command.SQR)))
    with Runner(build_example(tmp_path, aborts(0x28, "r[IR1] < 0"))) as runner:
        known = surveyed(Oracle(runner), known, {"NCLIP": 300}, Deadline())
    assert [each.id for each in known.ledger.entries] == ["crash-sqr"]


def test_two_accepted_flakes_may_strike_in_one_case(tmp_path):
    strikes = {"SQR": (0x28, "MAC1"), "NCLIP": (6, "MAC0")}
    code = " ".join(on(n, f"r[{name}] ^= rand() % 4 == 0;") for n, name in strikes.values())
    flakes = tuple(
        Finding(
            id=step, kind="flaky", summary="", case="", claim=Claim(steps=(step,), outputs=(e,))
        )
        for step, (_, e) in strikes.items()
    )
    with Runner(build_example(tmp_path, after_commands(code))) as runner:
        oracle, cases = Oracle(runner), Batch.of([Case((command(0x28), command(6)))] * 200)
        seen = oracle.compare(cases, frozenset()).mismatches
        left, shown = Ledger(entries=flakes).judge(oracle, seen)
    assert not left.any().any()
    assert (shown[0][1] & shown[1][1]).any()


SHRUNK = {
    "a cause": ("mvmva,rtps,ncs", OVERFLOW, f"{OVERFLOW}@NCS"),
    "a bug with no cause": ("nclip", nclip_spoilt(f"{SOME} || {OTHERS}"), nclip_spoilt(OTHERS)),
    "a crash": ("mvmva", aborts(0x12, f"{MX} >= 2"), aborts(0x12, f"{MX} == 3")),
    "a flake": ("sqr", sqr_flakes(MAC1=20), sqr_flakes(MAC1=200)),
}


@pytest.mark.parametrize(("commands", "first", "then"), SHRUNK.values(), ids=SHRUNK)
def test_a_bug_that_has_only_shrunk_stays_known(cli, commands, first, then):
    nights = Nights(cli, commands)
    nights.accept(first)
    assert statuses(nights.run(then)) == (0, ["known"])
    assert statuses(nights.run(None, cases=FEWER)) == (0, ["fixed"])


SEVENTEEN = """signed-h otz-from-mac0 sqr-squares-ir0 dqb-16-bit lzcr-plain colour-divided
    mx3-zero-matrix ir0-stops-at-fff op-flags-in-ir1 nclip-32-bit gpl-unchecked orgb-masked
    screen-rounds-to-zero IR2:reads=IR1@tint colour-limit:high=0xfe@row2 sum:high-flag-by=1
    sz-fifo:skipped@column1"""


def test_seventeen_bugs_pass_their_own_baseline_with_no_triage(cli, monkeypatch):
    from gtefuzz.fuzzer.run.phases import Run
    from gtefuzz.fuzzer.settings import Settings

    target = f"model:{'+'.join(SEVENTEEN.split())}"
    first = cli.fuzz(target)
    cli("accept", first.folder, "--baseline", "baseline.toml")
    phases = set()
    settings = Settings(
        target, cases=16_000, seed=2, workers=1, baseline=cli.folder / "baseline.toml"
    )
    result = Run(settings).execute([lambda event: phases.add(event.result.phase)])
    assert (result.exit_status, result.count("known")) == (0, len(first.findings))
    assert "triage" not in phases


def test_a_crash_stays_known_where_another_bug_leads_to_its_trigger(cli):
    bugs = after_commands(on(0x28, "r[IR1] = -r[IR1];")), aborts(0x0C, "r[IR1] < 0")
    nights = Nights(cli, "sqr,op")
    nights.accept(target := build_example(cli.folder, *bugs), cases=300)
    (corpus := cli.folder / "corpus/states").mkdir(parents=True)
    (corpus / "led.gte").write_text("write IR1 5\ncommand sqr\ncommand op")
    nights.options += ["--corpus", "corpus"]
    assert statuses(nights.run(target)) == (0, ["known", "known"])


def test_a_flake_is_no_louder_when_its_command_runs_alone():
    claim = Claim(steps=("OP", "SQR"), outputs=("MAC1",))
    with Runner("model:reference") as runner:
        assert rates.measure(Oracle(runner), Ledger((Command.SQR,), 10_000), claim) == (0, 20_000)


def test_a_command_that_never_answers_keeps_a_run_from_green(cli):
    nights = Nights(cli, "sqr,op,gpf")
    nights.accept(bug := aborts(0x28, "1"))
    assert nights.run(bug).refused(3, "SQR got no compared case", "--commands op,gpf")
    nights.options[1] = "op,gpf"
    assert statuses(nights.run(bug)) == (0, ["known"])


@pytest.mark.parametrize(
    ("count", "code", "how"),
    [(100_000, "for (;;) sleep(1);", "was silent"), (7000, "exit(0);", "exited with status 0")],
)
def test_a_target_that_wears_out_is_one_finding_with_its_count(cli, count, code, how):
    target = build_example(cli.folder, worn(count, code))
    run = cli.fuzz(target, "--commands", "sqr,op,nclip", "--timeout", "0.2s", cases=count + 15_000)
    (finding,) = run.findings.values()
    assert re.search(f"{how} .*after {count:,} commands, each time", finding["summary"])
    assert len(finding["case"]) < 200
    replayed = cli("repro", run.folder / finding["file"], "--target", target, "--timeout", "0.2s")
    assert replayed.status == 1


def in_put(code):
    return "    if (SIGNED_16 >> reg & 1)", f"    {code}\n    if (SIGNED_16 >> reg & 1)"


def in_get(code):
    return "uint32_t get(unsigned reg) {", f"uint32_t get(unsigned reg) {{ {code}"


@pytest.mark.parametrize(
    ("bug", "trigger"),
    [
        (aborts(1, "(r[H] & 0xffff) == 0x8000"), "RTPS where H is 32768"),
        (in_put("if (reg == SXYP) abort();"), "a write where the register written is SXYP"),
        (in_get("if (reg == LZCR && r[LZCS] == -1) abort();"), "a read where LZCS is -1"),
        (in_get("if (reg == ORGB && r[IR1] < -300) abort();"), "a read where IR1 is at most -301"),
    ],
    ids=["one value", "a write", "a read of one value", "a read past a limit"],
)
def test_a_trigger_is_tight(cli, bug, trigger):
    run = cli.fuzz(build_example(cli.folder, bug), "--commands", "rtps,sqr", cases=4000)
    assert (len(run.findings), run.report["excluded"]) == (1, [trigger])


@pytest.mark.parametrize(
    ("bug", "words"),
    [
        (in_put("if (reg == DQB) abort();"), "write of 0 to DQB"),
        (in_get("if (reg == OTZ) abort();"), "read of OTZ"),
    ],
)
def test_a_transfer_that_always_aborts_names_its_register(cli, bug, words):
    assert cli.fuzz(build_example(cli.folder, bug)).refused(3, words)


def test_an_old_crash_vouches_for_no_more_than_its_case_shows(cli):
    nights = Nights(cli, "op,sqr")
    old = (ROOT / "tests/released/d60e95b/baselines/crash-and-hang.toml").read_text()
    nights.baseline.write_text(old.rpartition("[[finding]]")[0])
    assert nights.run(aborts(0x0C, "r[IR1] <= 0")).status == 1
    assert (
        nights.run(before_commands("if (r[IR1] < -0x100 || (word & 63) != 12) abort();")).status
        == 1
    )


def test_an_old_entry_says_what_it_cannot_vouch_for_until_it_is_accepted_again(cli):
    nights = Nights(cli, "nclip")
    shutil.copy(ROOT / "tests/released/d60e95b/baselines/unnamed.toml", nights.baseline)
    run = nights.run(HASH_BUG)
    assert (run.status, "second bug hides behind nclip-mac0" in run.out) == (0, True)
    assert "Updated nclip-mac0" in cli("accept", run.folder, "--baseline", nights.baseline).out
    assert "fingerprint" in tomllib.loads(nights.baseline.read_text())["finding"][0]
    assert nights.run((HASH_BUG[0], f"{HASH_BUG[1]} ^ (area > 99)")).status == 1


def test_the_fixed_set_and_the_quantities_of_triggers_never_change():
    digest = hashlib.sha256()
    for name in ("transfer", "write-SXYP", "write-LZCS", "RTPS", "MVMVA", "NCDT"):
        cases = fixed_cases(STEPS[name])
        digest.update(np.vstack([cases.state, cases.ops, cases.values]).astype("<u4").tobytes())
    assert digest.hexdigest()[:16] == "02621853c463ec1e"
    kinds = (triggers.WRITING, triggers.READING, STEPS["RTPT"], STEPS["NCDT"], STEPS["MVMVA"])
    step = fixed_cases(STEPS["RTPT"])[1:2]
    names = {name for kind in kinds for name in triggers.quantities(step, kind)}
    assert hashlib.sha256(repr(sorted(names)).encode()).hexdigest()[:16] == "e5d043c3fef64f3a"


@given(
    st.lists(
        st.tuples(st.integers(0, fingerprints.ROWS - 1), st.integers(0, 9), st.integers(1, 16))
    )
)
def test_a_fingerprint_reads_back(cells):
    marks = np.zeros((fingerprints.ROWS, 10), np.uint8)
    for row, case, mark in cells:
        marks[row, case] = mark
    (again,) = fingerprints.parse(fingerprints.spell({STEPS["OP"]: marks})).values()
    assert np.array_equal(again, marks)


@pytest.mark.parametrize(
    ("edit", "step", "output"),
    [
        ("mac.shr:plus=1@light,row2,NCDS", "NCDS", "MAC2"),
        ("quotient:plus=1@RTPT", "RTPT", "SXY2"),
        ("sum.mul:negated@row1,SQR", "SQR", "MAC1"),
    ],
)
def test_an_output_stands_for_all_that_its_bug_can_spoil_and_no_other_command(edit, step, output):
    claim, model = Claim(steps=(step,), outputs=(output,)), model_with(frozenset({edit}))
    cases = fixed_cases(STEPS[step])
    wrong = run_batch(cases, model) ^ run_batch(cases)
    assert wrong.words.any() and not (wrong.words & ~excused(claim, cases).words).any()
    others = fixed_cases(STEPS["OP"])
    assert not excused(claim, others[others.lengths() == 1]).words.any()


def test_a_wrong_mac1_excuses_no_other_row():
    reach = excused(Claim(steps=("SQR",), outputs=("MAC1",)), fixed_cases(STEPS["SQR"])[1:2])
    assert not {"MAC2", "MAC3", "IR2", "FLAG23", "MAC0"} & {*names_of(reach.registers)}


@given(st.integers(0, 1 << 32), st.sampled_from([3, 300, 30_000]))
def test_chance_is_not_louder_but_four_times_the_rate_is(seed, rarity):
    turns = 200 * rarity
    then, now, worse = np.random.default_rng(seed).poisson([200, 200, 800]).tolist()
    claim = Claim(strikes=then, turns=turns)
    assert [rates.is_louder(claim, each, turns) for each in (now, worse)] == [False, True]
