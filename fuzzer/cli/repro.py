"""`gtefuzz repro`. `git bisect run` starts it at every step, so it loads little."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from gtefuzz.adapters import compiler
from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.files import write_atomically, writing_to
from gtefuzz.corpora.reading import case_files, read_stretches
from gtefuzz.fuzzer.cli import options
from gtefuzz.fuzzer.execution.replay import Verdict, fatal_step, replay
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.triage.reduce_trace import reduce_trace
from gtefuzz.models.stretches import Stretch, start_of
from gtefuzz.reports.console import progress, say
from gtefuzz.reports.differences import one_line
from gtefuzz.reports.wording import counted, last_lines

_LONGEST_UNREDUCED = 16  # steps; a reader takes in a shorter case as it is
_MOST_HANGS = 5  # each costs several timeouts, and the verdict is settled by the first


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="FILE_OR_DIR...")
@options.replayed_target
@click.option("--out", type=options.PATH, metavar="DIR", help="Save each reduced trace here.")
@options.settings("timeout", "ignore")
def repro(
    paths: tuple[Path, ...],
    target: str,
    out: Path | None,
    timeout: float | None,
    ignore: frozenset[int] | None,
) -> int:
    files, counts = case_files(paths), Counter[str]()
    with Runner(target, timeout) as runner, progress(lambda: _progress(counts)):
        for verdict in _verdicts(runner, files, ignore or frozenset(), out, counts):
            counts["failed" if verdict.failed else "passed"] += 1
            counts["uncompared"] += not verdict.failed and not verdict.compared
            counts["hangs"] += bool(verdict.death and verdict.death.kind == "hang")
            if counts["hangs"] == _MOST_HANGS:
                say(f"Stopped after {_MOST_HANGS} hangs. Any later cases were not tested.")
                break
    if compiler.trouble:
        say(compiler.trouble)
    say(f"{_so_far(counts)} on {target}")
    if counts["uncompared"]:
        why = "an undefined command or --ignore left nothing to compare"
        say(f"Of those, {counts['uncompared']:,} only had to survive: {why}")
    return 1 if counts["failed"] else 0


def _so_far(counts: Counter[str]) -> str:
    return f"{counts['passed']:,} of {counted(counts['passed'] + counts['failed'], 'case')} passed"


def _progress(counts: Counter[str]) -> str:
    done = counts["passed"] + counts["failed"]
    return f"{counted(counts['steps'], 'operation')} replayed" + f", {_so_far(counts)}" * bool(done)


def _verdicts(
    runner: Runner,
    files: list[Path],
    ignore: frozenset[int],
    out: Path | None,
    counts: Counter[str],
) -> Iterator[Verdict]:
    def counting(file: Path) -> Iterator[Stretch]:
        for stretch in read_stretches(file, say):
            yield stretch
            counts["steps"] += len(stretch)

    for file in files:
        # Each file meets a fresh process, as its finding did.
        runner.restart()
        first_long = None
        for verdict in replay(runner, counting(file), ignore):
            if verdict.death and verdict.before + len(verdict.last) > _LONGEST_UNREDUCED:
                _place_death(runner, file, verdict)
            if verdict.failed:
                _report_failure(file, verdict)
            if verdict.has_wrong_read and verdict.before + verdict.at >= _LONGEST_UNREDUCED:
                first_long = first_long or verdict
            yield verdict
        if first_long:
            _reduce(runner, file, first_long, out)


def _again(file: Path, verdict: Verdict, steps: int) -> Iterator[Stretch]:
    return start_of(read_stretches(file, on_cut=lambda _: None), verdict.position, steps)


def _place_death(runner: Runner, file: Path, verdict: Verdict) -> None:
    if file.is_file() or not verdict.before:  # a pipe cannot be read again
        at = fatal_step(runner, partial(_again, file, verdict, verdict.before), verdict.last)
        verdict.at = -1 if at is None else at


def _place(verdict: Verdict) -> tuple[str, str]:
    """In lines, or else in steps. A death that could not be placed has a span of them."""
    if not len(verdict.last):
        return "line", ""
    span = [verdict.at] if verdict.at >= 0 or not verdict.death else [0, len(verdict.last) - 1]
    if verdict.last.lines.any():
        return "line", "-".join(map(str, sorted(set(verdict.last.lines[span].tolist()))))
    return "step", "-".join(str(verdict.before + at + 1) for at in span if at >= 0)


def _report_failure(file: Path, verdict: Verdict) -> None:
    unit, number = _place(verdict)
    place = f"{file}:{number}" if unit == "line" and number else str(file)
    is_long = verdict.before + len(verdict.last) > _LONGEST_UNREDUCED
    step = f"step {number}" * (unit == "step" and bool(number) and is_long)
    frames = verdict.last.frames
    frame = f"frame {frames[verdict.at]}" if verdict.at >= 0 and frames.any() else ""
    if death := verdict.death:
        problems = [f"the target {death.how}", *last_lines(death.stderr)]
    else:
        problems = list(map(one_line, verdict.differences))
    say(": ".join(filter(None, (place, verdict.last.name, step, frame, "\n    ".join(problems)))))


def _reduce(runner: Runner, file: Path, verdict: Verdict, out: Path | None) -> None:
    unit, number = _place(verdict)
    steps = _again(file, verdict, verdict.before + verdict.at + 1)
    reduced = reduce_trace(runner, steps) if file.is_file() else None
    if not reduced:
        say(f"{unit.title()} {number} could not be reduced to a case that fails alone.")
        return
    text = format_cases([reduced[0]], f"Reduced from {file.name!r}, {unit} {number}.\n{reduced[1]}")
    say(f"\n{text}")
    if out:
        saved = out / f"{file.name.partition('.')[0]}-{unit}-{number}.gte"
        with writing_to(out):
            write_atomically(saved, text)
        say(f"Saved as {saved}")
