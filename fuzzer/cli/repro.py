"""`gtefuzz repro`. `git bisect run` starts it at every step, so it loads little."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import click

from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.files import write_atomically, writing_to
from gtefuzz.corpora.reading import case_files, read_cases
from gtefuzz.fuzzer.cli import options
from gtefuzz.fuzzer.execution.replay import Verdict, replay
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.triage.reduce_trace import reduce_trace, steps_of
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
    with Runner(target, timeout) as runner, progress(lambda: _so_far(counts)):
        for verdict in _verdicts(runner, files, ignore or frozenset(), out):
            counts["failed" if verdict.failed else "passed"] += 1
            counts["uncompared"] += not verdict.failed and not verdict.compared
            counts["hangs"] += bool(verdict.death and verdict.death.kind == "hang")
            if counts["hangs"] == _MOST_HANGS:
                say(f"Stopped after {_MOST_HANGS} hangs. Any later cases were not tested.")
                break
    say(f"{_so_far(counts)} on {target}")
    if counts["uncompared"]:
        why = "an undefined command or --ignore left nothing to compare"
        say(f"Of those, {counts['uncompared']:,} only had to survive: {why}")
    return 1 if counts["failed"] else 0


def _so_far(counts: Counter[str]) -> str:
    return f"{counts['passed']:,} of {counted(counts['passed'] + counts['failed'], 'case')} passed"


def _verdicts(
    runner: Runner, files: list[Path], ignore: frozenset[int], out: Path | None
) -> Iterator[Verdict]:
    for file in files:
        # Each file meets a fresh process, as its finding did.
        runner.restart()
        first_long = None
        for verdict in replay(runner, read_cases(file), ignore):
            if verdict.failed:
                _report_failure(file, verdict)
            if verdict.wrong_read and verdict.steps > _LONGEST_UNREDUCED:
                first_long = first_long or verdict
            yield verdict
        if first_long:
            _reduce(runner, file, first_long, out)


def _report_failure(file: Path, verdict: Verdict) -> None:
    lines = "-".join(map(str, sorted({verdict.line, verdict.last_line} - {0})))
    place = ": ".join(filter(None, (f"{file}:{lines}" if lines else str(file), verdict.name)))
    if death := verdict.death:
        problems = [f"the target {death.how}", *last_lines(death.stderr)]
    else:
        problems = list(map(one_line, verdict.differences))
    say(f"{place}: " + "\n    ".join(problems))


def _reduce(runner: Runner, file: Path, verdict: Verdict, out: Path | None) -> None:
    steps = islice(steps_of(read_cases(file), verdict.position), verdict.steps)
    reduced = reduce_trace(runner, steps) if file.is_file() else None
    if not reduced:
        say(f"Line {verdict.line} could not be reduced to a case that fails alone.")
        return
    text = format_cases(
        [reduced[0]], f"Reduced from {file.name!r}, line {verdict.line}.\n{reduced[1]}"
    )
    say(f"\n{text}")
    if out:
        saved = out / f"{file.name.partition('.')[0]}-line-{verdict.line}.gte"
        with writing_to(out):
            write_atomically(saved, text)
        say(f"Saved as {saved}")
