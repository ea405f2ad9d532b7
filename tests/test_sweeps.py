import json
import signal

import numpy as np
from conftest import build_example, cases_so_far, wait_until

from gtefuzz.fuzzer.run.sweeps import SWEEPS
from gtefuzz.models import registers as reg


def test_the_words_sweep_has_each_word_once():
    seen = np.zeros(1 << 25, np.uint8)
    for batch in SWEEPS["words"].rest(0).batches():
        seen[batch.values[0]] += 1
    assert np.bincount(seen).tolist() == [42 << 19, 22 << 19]


def test_the_divider_sweep_never_repeats_a_pair():
    numbers = np.arange(1 << 27)[:: 1 << 13]
    batch = SWEEPS["divider"].rest(0).cases(np.concatenate([numbers, numbers + 1]), None)
    pairs = batch.state[reg.TRANSLATION + 2] << 16 | batch.values[::4]
    assert len(np.unique(pairs)) == pairs.size == 1 << 20


def test_the_divider_sweep_finds_rare_pairs_and_resumes(cli, tmp_path):
    target = build_example(
        tmp_path, ("return limit(((h", "return (h % 4099 == 7 && sz % 101 == 5) + limit(((h")
    )
    out = tmp_path / "swept"
    cli.hurry()

    def is_past(cases):
        report = out / "report.json"
        return report.exists() and json.loads(report.read_text())["sweep"]["done"] > cases

    def sweep_past(cases):
        process = cli.start("sweep", "divider", "--target", target, "--out", out, "--workers", 1)
        wait_until(lambda: is_past(cases) and (out / "findings").exists())
        process.send_signal(signal.SIGINT)
        run = cli.finish(process, out)
        assert (run.status, "Resume: gtefuzz sweep divider" in run.out) == (130, True)
        assert run.report["cases"] == run.report["sweep"]["done"]
        return run.report

    first = sweep_past(0)
    for report in (first, sweep_past(first["cases"])):
        assert [finding["summary"] for finding in report["findings"]] == ["Wrong MAC0 in RTPS."]
    assert cli("sweep", "divider", "--target", "demo", "--out", out).refused(2, "another run")


def test_a_sweep_starts_again_on_another_build_and_keeps_others_out(cli, tmp_path):
    out, store = tmp_path / "swept", "    else r[reg] = (int32_t)value;"
    arguments = "sweep", "registers", "--target", "exec:./gte", "--out", out, "--workers", 1
    stalls_later = store + "\n    if (reg == DQB && value >> 16 == 0x1234) sleep(1);"
    build_example(tmp_path, (store, stalls_later))
    cli.hurry()
    process = cli.start(*arguments)
    wait_until(lambda: cases_so_far(out) > 2 << 17)
    assert cli(*arguments).refused(2, "another gtefuzz sweep is using")
    process.send_signal(signal.SIGINT)
    assert cli.finish(process).status == 130

    # One wrong half in a register that was already swept, and one in a register near the end.
    wrong = "\n    r[reg] += (!reg || reg == DQB) && value >> 16 == 0x1234;"
    build_example(tmp_path, (store, store + wrong), optimise="-O2")
    cli.hurry(1)
    run = cli.finish(cli.start(*arguments), out)
    assert (run.status, "starts again" in run.out, run.report["cases"]) == (1, True, 64 << 17)
    wrong = {each["name"] for finding in run.findings.values() for each in finding["differences"]}
    assert wrong == {"VXY0", "DQB"}
    assert cli(*arguments).refused(2, "another run")
