"""The commands that make and keep traces and corpora."""

import re
from collections import deque
from pathlib import Path

import click

from gtefuzz.adapters import discs, recorder
from gtefuzz.corpora.binary_trace import MOST_FRAMES
from gtefuzz.corpora.buttons import read_buttons
from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.reading import case_files
from gtefuzz.fuzzer.cli import options
from gtefuzz.fuzzer.run.corpus_folder import CorpusFolder, cases_in, edges_covered
from gtefuzz.reports.console import progress, say
from gtefuzz.reports.wording import counted


def _frame_window(text: str) -> range:
    match = re.fullmatch(r"(?:(\d+)-)?(\d+)", text.strip())
    window = match and range(int(match[1] or 0), int(match[2]) + bool(match[1]))
    if not window:
        raise ValueError(f"{text!r} is neither a number of frames nor a window such as 100-160")
    if window.stop > MOST_FRAMES:
        raise ValueError(f"a trace may have at most {MOST_FRAMES:,} frames")
    return window


@click.command()
@click.argument("program", type=options.PATH)
@click.option(
    "--out",
    required=True,
    type=options.PATH,
    metavar="FILE",
    help="Binary if it ends in .gtb, and gzipped if in .gz.",
)
@click.option("--bios", type=options.PATH, metavar="FILE", help="Your own BIOS. A disc needs one.")
@click.option(
    "--buttons", type=options.PATH, metavar="FILE", help="Lines such as: 100-160 up cross"
)
@click.option(
    "--frames",
    default="300",
    show_default=True,
    metavar="N|FIRST-LAST",
    callback=options.parsed(_frame_window),
)
@click.option(
    "--limit",
    default=1_000_000,
    show_default=True,
    type=click.IntRange(1),
    metavar="N",
    help="The most operations to record.",
)
def record(
    program: Path, out: Path, bios: Path | None, buttons: Path | None, frames: range, limit: int
) -> None:
    if out.resolve() in (e.resolve() for e in (*discs.files_of(program), bios, buttons) if e):
        raise InputError(f"{out} is an input; give --out another name")
    take = recorder.Take(program, bios, read_buttons(buttons) if buttons else {}, frames, limit)
    latest = deque([recorder.Tally()], maxlen=1)

    def so_far() -> str:
        return f"{counted(latest[0].frame, 'frame')}, {counted(latest[0].operations, 'operation')}"

    with progress(so_far):
        tally = recorder.record(take, out, latest.append)
    say(f"Wrote {counted(tally.operations, 'operation')} to {out}")
    if tally.operations >= limit:
        say(f"It ends early, in frame {tally.frame:,}: raise --limit for the rest.")


corpus = click.Group("corpus")


def _existing(path: Path) -> CorpusFolder:
    if not path.is_dir():
        raise InputError(f"{path} is not a folder")
    return CorpusFolder(path)


_folder = click.argument("folder", type=options.PATH, metavar="DIR")


@corpus.command("add")
@_folder
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="FILE_OR_DIR...")
def _add(folder: Path, paths: tuple[Path, ...]) -> None:
    """Add findings as they are, and traces as their distinct states."""
    for file in case_files(paths):
        stored = CorpusFolder(folder).add(file)
        say(f"{file} -> {stored}" if stored else f"{file} has no command to add")


@corpus.command("list")
@_folder
def _list(folder: Path) -> None:
    """List each file with its cases and the edges that they cover."""
    total, edges = 0, set[int]()
    for file in _existing(folder).files():
        cases = cases_in(file)
        covered = edges_covered(cases)
        total, edges = total + len(cases), edges | covered.keys()
        counts = f"{counted(len(cases), 'case')}, {counted(len(covered), 'edge')}"
        say(f"{file.relative_to(folder)}: {counts}")
    say(f"In all: {counted(total, 'case')}, {counted(len(edges), 'edge')}")


@corpus.command("distil")
@_folder
def _distil(folder: Path) -> None:
    """Drop the states that add no coverage. Findings all stay."""
    before, after = _existing(folder).distil()
    say(f"Kept {after:,} of {counted(before, 'state')}")
