"""The commands that start a run."""

import signal
import threading
from pathlib import Path
from typing import Any

import click

from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.files import writing_to
from gtefuzz.corpora.records import RunResult, read_result
from gtefuzz.fuzzer.bench import Setup
from gtefuzz.fuzzer.cli import options
from gtefuzz.fuzzer.cli.options import parsed
from gtefuzz.fuzzer.durations import parse_duration
from gtefuzz.fuzzer.runs import Run, Settings, SweepRun
from gtefuzz.fuzzer.sweeps import SWEEPS
from gtefuzz.reports.run_folder import DEFAULT_PARENT, RunFolder, new_folder, refuse_if_used
from gtefuzz.reports.terminal import Terminal


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def _open_folder(out: Path | None, result: RunResult, resumed: bool = False) -> RunFolder:
    with writing_to(out or DEFAULT_PARENT):
        if out and not resumed:
            refuse_if_used(out)
        return RunFolder(out or new_folder(DEFAULT_PARENT, result.target), result)


def _exit_status(result: RunResult) -> int:
    if result.outcome == "failed":
        raise TargetError(result.error)
    return result.exit_status


@click.command()
@click.option("--target", default="demo", metavar="T", help="What to fuzz; see `gtefuzz targets`.")
@click.option("--against", metavar="T", help="Compare with this target, not the reference.")
@click.option(
    "--time", "seconds", metavar="30s|10m|8h", callback=parsed(parse_duration), help="Default: 10s."
)
@click.option("--cases", type=click.IntRange(1), metavar="N", help="Stop after this many cases.")
@click.option(
    "--seed", type=click.IntRange(0, (1 << 63) - 1), metavar="N", help="Default: a fresh one."
)
@options.workers
@options.out
@click.option(
    "--trace",
    "traces",
    multiple=True,
    type=options.PATH,
    metavar="FILE",
    help="Fuzz around this trace's values too.",
)
@click.option(
    "--corpus", type=options.PATH, metavar="DIR", help="Replay this folder, and add findings to it."
)
@click.option(
    "--commands", metavar="rtps,nclip", callback=parsed(options.command_list), help="Only these."
)
@options.ignore
@options.timeout
@click.option("--exit-zero", is_flag=True, help="Exit with 0 when there are findings.")
def run(
    target: str,
    against: str | None,
    timeout: float | None,
    ignore: frozenset[int],
    out: Path | None,
    exit_zero: bool,
    **given: Any,
) -> int:
    """Fuzz a target and report each bug once."""
    chosen = {name: value for name, value in given.items() if value is not None}
    prepared = Run(Settings(Setup(target, against, timeout, ignore), **chosen))
    stop = stop_on_signals()
    folder = _open_folder(out, prepared.result)
    status = _exit_status(prepared.execute([folder, Terminal(folder.path, given["cases"])], stop))
    return 0 if exit_zero and status == 1 else status


@click.command()
@click.argument("kind", type=click.Choice(list(SWEEPS)))
@click.option("--target", required=True, metavar="T", help="What to sweep; see `gtefuzz targets`.")
@options.workers
@options.out
@options.ignore
@options.timeout
def sweep(
    kind: str,
    target: str,
    timeout: float | None,
    ignore: frozenset[int],
    out: Path | None,
    **given: Any,
) -> int:
    """Try every value. The same --out resumes a sweep that was cut short."""
    stop = stop_on_signals()
    prepared = SweepRun(kind, Settings(Setup(target, None, timeout, ignore), **given))
    resumed = bool(out and (out / "report.json").exists() and prepared.resume(read_result(out)))
    folder = _open_folder(out, prepared.result, resumed)
    return _exit_status(prepared.execute([folder, Terminal(folder.path)], stop))
