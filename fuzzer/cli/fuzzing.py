"""The commands that start a run."""

import signal
import threading
from pathlib import Path
from typing import Any

import click

from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.baseline import accept_into, read_baseline
from gtefuzz.corpora.files import InputError, writing_to
from gtefuzz.corpora.locks import locked
from gtefuzz.corpora.records import RunResult, read_result
from gtefuzz.fuzzer.cli import options
from gtefuzz.fuzzer.run.phases import Run, SweepRun
from gtefuzz.fuzzer.run.sweeps import SWEEPS
from gtefuzz.fuzzer.service.config import DEFAULT_FILE, read_config
from gtefuzz.fuzzer.settings import OPTIONS, Settings
from gtefuzz.reports.console import say
from gtefuzz.reports.github import tell_github
from gtefuzz.reports.run_folder import DEFAULT_PARENT, RunFolder, new_folder, refuse_if_used
from gtefuzz.reports.terminal import Terminal
from gtefuzz.reports.wording import counted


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
    if result.outcome in ("failed", "incomplete"):
        raise TargetError(result.error)
    return result.exit_status


@click.command()
@options.settings(*OPTIONS)
@options.out
@options.config
@click.option("--exit-zero", is_flag=True, help="Exit with 0 when there are findings.")
def run(config: Path | None, out: Path | None, exit_zero: bool, **given: Any) -> int:
    prepared = Run(_settings(config, options.given(given)))
    stop = stop_on_signals()
    folder = _open_folder(out, prepared.result)
    result = prepared.execute([folder, tell_github, Terminal(folder.path)], stop)
    status = _exit_status(result)
    if exit_zero and status == 1 and not result.cases:
        raise TargetError("no case was compared")
    return 0 if exit_zero and status == 1 else status


def _settings(path: Path | None, chosen: dict[str, Any]) -> Settings:
    """The options that were given, over those of the target's table in gtefuzz.toml."""
    if not path and not DEFAULT_FILE.exists():
        return Settings(**chosen)
    jobs = read_config(path).jobs
    name = chosen.get("target", next(iter(jobs)) if path and len(jobs) == 1 else "")
    if name not in jobs:
        if path:
            raise InputError(f"give --target one of the names in {path}: {', '.join(jobs)}")
        return Settings(**chosen)
    chosen.pop("target", None)
    if chosen.keys() & {"time", "cases"}:
        chosen = {"time": None, "cases": None} | chosen
    return jobs[name].settings(**chosen)


@click.command()
@click.argument("kind", type=click.Choice(list(SWEEPS)))
@click.option("--target", required=True, metavar="T", help="What to sweep; see `gtefuzz targets`.")
@options.settings("workers", "ignore", "timeout", "scheduler")
@options.out
def sweep(kind: str, out: Path | None, **given: Any) -> int:
    stop, settings = stop_on_signals(), Settings(**options.given(given))
    prepared = SweepRun(kind, settings)
    with writing_to(out or DEFAULT_PARENT):
        out = out or new_folder(DEFAULT_PARENT, settings.target)
    with locked(out, f"another gtefuzz sweep is using {out}"):
        if (out / "report.json").exists():
            prepared.resume(read_result(out))
        folder = _open_folder(out, prepared.result, prepared.resumes)
        return _exit_status(prepared.execute([folder, Terminal(out)], stop))


@click.command()
@click.argument("folder", type=options.PATH, metavar="RUN_DIR")
@click.option("--baseline", required=True, type=options.PATH, metavar="FILE")
@click.option("--reason", default="", metavar="TEXT", help="Why these findings may stay for now.")
def accept(folder: Path, baseline: Path, reason: str) -> None:
    try:
        reason.encode()
    except UnicodeEncodeError:
        raise InputError("--reason is not UTF-8 text") from None
    for verb, ids in accept_into(read_result(folder), baseline, reason).items():
        for each in ids:
            say(f"{verb} {each}")
    say(f"{baseline} lists {counted(len(read_baseline(baseline)), 'finding')}")


@click.command()
@options.config
def serve(config: Path | None) -> None:
    stop, settings = stop_on_signals(), read_config(config)
    from gtefuzz.fuzzer.service import dashboard  # Flask would slow every other command's start

    dashboard.serve(settings, stop)
