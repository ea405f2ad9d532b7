"""How fast a trace of a game's size is recorded and replayed, and in how much memory."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import click
from common import GTEFUZZ, SDK, compile_c, print_table

from gtefuzz.adapters.catalog import make_target
from gtefuzz.corpora.reading import read_stretches
from gtefuzz.models.stretches import batch_of

# It records a binary trace's steps again and again, as frames that start from cleared registers.
_RECORDER = """
#include "gtefuzz.h"
int main(int count, char **words) {
    static unsigned char trace[1 << 22];
    size_t size = fread(trace, 1, sizeof trace, stdin);
    for (long left = atol(words[1]); left > 0; left -= (size - 15) / 5 + 64) {
        for (unsigned char *at = trace + 10; at < trace + size - 5; at += 5) {
            uint32_t value;
            memcpy(&value, at + 1, 4);
            if (*at >= 0xc0) gtefuzz_record_read(*at & 63, value);
            else if (*at == 0x80) gtefuzz_record_command(value);
            else if (*at >= 0x40) gtefuzz_record_write(*at & 63, value);
        }
        for (unsigned reg = 0; reg < 64; reg++) gtefuzz_record_write(reg, 0);
        gtefuzz_record_frame();
    }
}
"""


def timed(*command: object, **how: object) -> tuple[float, int]:
    """Seconds, and the peak memory of its largest process in MB."""
    began = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **how)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} ended with {status}"
    return time.monotonic() - began, usage.ru_maxrss >> 10


def bare_seconds(name: str, trace: Path, operations: int) -> float:
    """On ready-made messages, with nothing read or compared."""
    messages = [batch_of([each]) for each in read_stretches(trace)]
    with make_target(name) as target:
        began, done = time.monotonic(), 0
        while done < operations:
            done += sum(len(target.run(each).steps) for each in messages)
        return (time.monotonic() - began) * operations / done


@click.command()
@click.argument("source", type=Path, default="../shared/traces/showcase-fog.gte")
@click.option("--operations", default=50_000_000)
def main(source: Path, operations: int) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "recorder.c").write_text(_RECORDER)
        recorder, gte = (compile_c(e, folder) for e in (folder / "recorder.c", SDK / "example.c"))
        timed(GTEFUZZ, "export", source, "--format", "gtb", "--out", once := folder / "once.gtb")
        target, buggy = f"exec:{gte}", "model:rounded-division"
        for count in (operations // 10, operations):
            text, binary, costs = folder / "t.gte", folder / "t.gtb", {}
            for trace in (text, binary):
                trace.unlink(missing_ok=True)
                with once.open("rb") as steps:
                    variables = {"GTEFUZZ_TRACE": str(trace)}
                    seconds = timed(recorder, count, stdin=steps, env=variables)[0]
                costs[f"Recording `{trace.suffix}`"] = seconds, "-"
                costs[f"`repro` of `{trace.suffix}`"] = timed(GTEFUZZ, "repro", trace)
            costs["The same on `example.c`"] = timed(GTEFUZZ, "repro", binary, "--target", target)
            costs["Its bare adapter"] = bare_seconds(target, once, count), "-"
            costs["`export` to `.gtb`"] = timed(
                GTEFUZZ, "export", text, "--format", "gtb", "--out", binary
            )
            run = (
                "--cases",
                20_000,
                "--seed",
                0,
                "--workers",
                1,
                "--out",
                folder / str(count),
                "--exit-zero",
            )
            costs["`run --trace` with a bug"] = timed(
                GTEFUZZ, "run", "--target", buggy, "--trace", binary, *run
            )
            for name, (seconds, megabytes) in costs.items():
                rows.append(
                    [name, count, f"{seconds:.2f}", f"{1e9 * seconds / count:.0f}", megabytes]
                )
    print_table(["", "Operations", "Seconds", "ns an operation", "Peak MB"], rows)


if __name__ == "__main__":
    main()
