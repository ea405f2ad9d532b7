"""The commands that compare emulators, or ask a console."""

from itertools import product
from pathlib import Path

import click

from gtefuzz.adapters.catalog import make_target
from gtefuzz.adapters.installed import EMULATORS
from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.files import InputError, write_atomically, writing_to
from gtefuzz.fuzzer.cli import options
from gtefuzz.fuzzer.cli.fuzzing import stop_on_signals
from gtefuzz.fuzzer.cpu_checks import CPU_CHECKS
from gtefuzz.fuzzer.generation.open_questions import open_questions
from gtefuzz.fuzzer.run.phases import Run
from gtefuzz.fuzzer.settings import Settings
from gtefuzz.reports import wording
from gtefuzz.reports.console import say
from gtefuzz.reports.exports.console_survey import survey_exe
from gtefuzz.reports.run_folder import DEFAULT_PARENT, RunFolder, new_folder
from gtefuzz.reports.scoreboard import COLUMNS, Row, scoreboard_markdown, scoreboard_page


@click.command()
@click.argument("targets", nargs=-1, metavar="[T]...")
@click.option("--cases", default=300_000, show_default=True, type=click.IntRange(1), metavar="N")
@options.settings("workers")
@options.out
def scoreboard(targets: tuple[str, ...], cases: int, workers: int | None, out: Path | None) -> int:
    targets = targets or tuple(name for name, each in EMULATORS.items() if each.installed())
    if not targets:
        raise TargetError("no emulator is installed; `gtefuzz targets` tells how to get them")
    for target in targets:
        make_target(target)  # so that a mistyped one is refused before any has run
    with writing_to(out or DEFAULT_PARENT):
        folder = out or new_folder(DEFAULT_PARENT, "scoreboard")
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; give --out a new folder")
    stop, rows = stop_on_signals(), [Row(target) for target in targets]
    for (number, row), check in product(enumerate(rows, 1), COLUMNS):
        if stop.is_set():
            break
        checks = [] if check == "values" else [check]
        share = cases // CPU_CHECKS[check].runs_a_case if checks else cases
        is_examined = checks and not CPU_CHECKS[check].generate
        settings = Settings(
            row.target,
            cases=1 if is_examined else max(1, share),
            seed=0,
            workers=workers,
            checks=checks,
        )
        run, place = Run(settings, known=row.known), Path(f"{number}-{check}")
        result = run.execute([RunFolder(folder / place, run.result)], stop)
        line = f"{row.target}, {check}: {result.error or wording.verdict(result)}"
        say(line, err=True)
        row.enter(check, result, place / "report.html")
        write_atomically(folder / "scoreboard.html", scoreboard_page(rows))
    say(scoreboard_markdown(rows))
    say(f"Scoreboard: {folder / 'scoreboard.html'}")
    return 130 if stop.is_set() else 3 if any(row.cells[0].tone == "warn" for row in rows) else 0


@click.command("console-test")
@click.option("--out", required=True, type=options.PATH, metavar="FILE")
def console_test(out: Path) -> None:
    with writing_to(out):
        write_atomically(out, survey_exe(open_questions()))
    say(f"Wrote {out}")
