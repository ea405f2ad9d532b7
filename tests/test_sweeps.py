import signal

import numpy as np
from conftest import build_example, cases_so_far, wait_until

from gtefuzz.corpora.records import SweepProgress
from gtefuzz.fuzzer.sweeps import SWEEPS, DividerShard, SweepPlan
from gtefuzz.fuzzer.triage.knowledge import Knowledge
from gtefuzz.models import registers as reg


def batches(kind):
    plan, index = SweepPlan(SweepProgress(kind, 0, SWEEPS[kind].points)), 0
    while shard := plan.shard(index):
        yield from shard.batches(Knowledge())
        index += 1


def test_the_words_sweep_has_each_word_once():
    seen = np.zeros(1 << 25, np.uint8)
    for batch in batches("words"):
        seen[batch.values[0]] += 1
    assert np.bincount(seen).tolist() == [42 << 19, 22 << 19]


def test_the_divider_sweep_never_repeats_a_pair():
    numbers = np.arange(1 << 27)[:: 1 << 13]
    batch = DividerShard(first=0, size=0).cases(np.concatenate([numbers, numbers + 1]), None)
    pairs = batch.state[reg.TRANSLATION + 2] << 16 | batch.values[::4]
    assert len(np.unique(pairs)) == pairs.size == 1 << 20


def test_the_registers_sweep_finds_one_wrong_half(cli, tmp_path):
    store = "    else r[reg] = (int32_t)value;"
    target = build_example(
        tmp_path, (store, store + "\n    r[DQB] += reg == DQB && value >> 16 == 0x1234;")
    )
    arguments = "sweep", "registers", "--target", target, "--out", "swept", "--workers", 1
    run = cli.finish(cli.start(*arguments), tmp_path / "swept")
    assert (run.status, list(run.findings), run.report["cases"]) == (1, ["register-dqb"], 64 << 17)
    assert cli(*arguments).refused(2, "another run")


def test_the_divider_sweep_finds_rare_pairs_and_resumes(cli, tmp_path):
    target = build_example(
        tmp_path, ("return limit(((h", "return (h % 4099 == 7 && sz % 101 == 5) + limit(((h")
    )
    out = tmp_path / "swept"

    def sweep_past(cases):
        process = cli.start("sweep", "divider", "--target", target, "--out", out, "--workers", 1)
        wait_until(lambda: cases_so_far(out) > cases)
        process.send_signal(signal.SIGINT)
        run = cli.finish(process, out)
        assert (run.status, "Resume: gtefuzz sweep divider" in run.out) == (130, True)
        assert run.report["cases"] == run.report["sweep"]["done"]
        return run.report

    first = sweep_past(0)
    assert "rtps-mac0" in [finding["id"] for finding in first["findings"]]
    assert sweep_past(first["cases"])["findings"][0] == first["findings"][0]
    assert cli("sweep", "divider", "--target", "demo", "--out", out).refused(2, "another run")
