"""The commands that work on stored cases."""

from pathlib import Path

import click

from gtefuzz.adapters.catalog import REFERENCE, make_target
from gtefuzz.corpora.reading import case_files, read_cases
from gtefuzz.fuzzer.cli import options
from gtefuzz.fuzzer.replay import Verdict, replay
from gtefuzz.reports.differences import one_line
from gtefuzz.reports.wording import counted, printable

_target = click.option("--target", default=REFERENCE, metavar="T", help=f"Default: {REFERENCE}.")


def _say(text: str) -> None:
    click.echo(printable(text))


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="FILE_OR_DIR...")
@_target
@options.timeout
def repro(paths: tuple[Path, ...], target: str, timeout: float | None) -> int:
    """Replay findings, traces or the console log."""
    files, cases, failures = case_files(paths), 0, 0
    device = make_target(target, timeout)
    try:
        for file in files:
            # Each file meets a fresh process, as its finding did.
            device.stop()
            for verdict in replay(device, read_cases(file)):
                cases += 1
                failures += verdict.failed
                if verdict.failed:
                    _report_failure(file, verdict)
    finally:
        device.stop()
    _say(f"{cases - failures:,} of {counted(cases, 'case')} passed on {target}")
    return 1 if failures else 0


def _report_failure(file: Path, verdict: Verdict) -> None:
    place = ": ".join(
        filter(None, (f"{file}:{verdict.line}" if verdict.line else str(file), verdict.name))
    )
    problems = [str(verdict.death)] if verdict.death else map(one_line, verdict.differences)
    _say(f"{place}: " + "\n    ".join(problems))
