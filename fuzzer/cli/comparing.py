"""The commands that compare emulators, or ask a console."""

from pathlib import Path

import click

from gtefuzz.adapters.catalog import EMULATORS
from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.files import InputError, write_atomically, writing_to
from gtefuzz.fuzzer.cli import options
from gtefuzz.fuzzer.cli.fuzzing import stop_on_signals
from gtefuzz.fuzzer.generation.open_questions import open_questions
from gtefuzz.fuzzer.run.phases import Run
from gtefuzz.fuzzer.settings import Settings
from gtefuzz.reports import wording
from gtefuzz.reports.exports.console_survey import survey_exe
from gtefuzz.reports.run_folder import DEFAULT_PARENT, RunFolder, new_folder
from gtefuzz.reports.scoreboard import COLUMNS, Row, cell, scoreboard_markdown, scoreboard_page


@click.command()
@click.argument("targets", nargs=-1, metavar="[T]...")
@click.option("--cases", default=300_000, show_default=True, type=click.IntRange(1), metavar="N")
@options.settings("workers")
@options.out
def scoreboard(targets: tuple[str, ...], cases: int, workers: int | None, out: Path | None) -> int:
    """Compare targets on every check. Default: each installed emulator."""
    targets = targets or tuple(name for name, each in EMULATORS.items() if each.installed())
    if not targets:
        raise TargetError("no emulator is installed; `gtefuzz targets` tells how to get them")
    runs = [
        {
            check: Run(
                Settings(
                    target,
                    cases=cases if check in ("values", "cpu") else 1,
                    seed=0,
                    workers=workers,
                    checks=[] if check == "values" else [check],
                )
            )
            for check in COLUMNS
        }
        for target in targets
    ]
    with writing_to(out or DEFAULT_PARENT):
        folder = out or new_folder(DEFAULT_PARENT, "scoreboard")
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; give --out a new folder")
    stop, rows = stop_on_signals(), []
    for number, (target, by_check) in enumerate(zip(targets, runs, strict=True), 1):
        cells = []
        for check, run in by_check.items():
            place = Path(f"{number}-{check}")
            result = run.execute([RunFolder(folder / place, run.result)], stop)
            if stop.is_set():
                return 130
            click.echo(
                wording.printable(f"{target}, {check}: {result.error or wording.verdict(result)}"),
                err=True,
            )
            cells.append(cell(check, result, by_check["values"].result, place / "report.html"))
        rows.append(Row(target, by_check["values"].result.target_version, cells))
        write_atomically(folder / "scoreboard.html", scoreboard_page(rows))
    click.echo(wording.printable(scoreboard_markdown(rows)))
    click.echo(f"Scoreboard: {folder / 'scoreboard.html'}")
    return 3 if any(each["values"].result.outcome != "complete" for each in runs) else 0


@click.command("console-test")
@click.option("--out", required=True, type=options.PATH, metavar="FILE")
def console_test(out: Path) -> None:
    """Write an EXE that tries reserved bits and undefined commands, and prints a log for repro."""
    with writing_to(out):
        write_atomically(out, survey_exe(open_questions()))
    click.echo(f"Wrote {out}")
