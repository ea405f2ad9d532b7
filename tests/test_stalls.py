"""Stalls that only a recompiler gets wrong."""

from conftest import ROOT, compile_c


def test_timing_reaches_a_recompiler_that_gives_up_on_patched_code(cli):
    cpu = compile_c(ROOT / "tests/cpu.c", cli.folder / "cpu")
    target = f"rom:{cpu} {{rom}} compiled_cost_is_charged_at_once"
    run = cli.fuzz(target, "--check", "cycles", cases=1)
    assert list(run.findings) == ["cycles-no-overlap"]
    assert cli("repro", run.folder / "findings", "--target", target).status == 1
