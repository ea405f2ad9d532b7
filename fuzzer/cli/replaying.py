"""The commands that work on stored cases."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

import click

from gtefuzz.adapters.catalog import REFERENCE
from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.files import InputError, write_atomically, writing_to
from gtefuzz.corpora.reading import case_files, read_cases
from gtefuzz.corpora.records import read_result
from gtefuzz.fuzzer.cli import options
from gtefuzz.fuzzer.replay import Verdict, replay
from gtefuzz.fuzzer.runner import Runner
from gtefuzz.fuzzer.triage.reduce_trace import reduce_trace, steps_of
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import READ, Case, read
from gtefuzz.models.causes import Causes
from gtefuzz.models.execution import run_batch
from gtefuzz.models.quirks import DEMO
from gtefuzz.reports.differences import one_line
from gtefuzz.reports.exports.formats import FORMATS
from gtefuzz.reports.exports.vectors import Inexpressible, vectors
from gtefuzz.reports.terminal import progress
from gtefuzz.reports.wording import counted, last_lines, printable
from gtefuzz.reports.worked import as_text, suspects_for, work

_LONGEST_EXPLAINED = 1000
_LONGEST_UNREDUCED = 16
_MOST_HANGS = 5  # each costs several timeouts, and the verdict is settled by the first
_target = click.option("--target", default=REFERENCE, metavar="T", help=f"Default: {REFERENCE}.")


def _say(text: str) -> None:
    click.echo(printable(text))


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="FILE_OR_DIR...")
@_target
@click.option("--out", type=options.PATH, metavar="DIR", help="Save each reduced trace here.")
@options.settings("timeout", "ignore")
def repro(
    paths: tuple[Path, ...],
    target: str,
    out: Path | None,
    timeout: float | None,
    ignore: frozenset[int] | None,
) -> int:
    """Replay findings, traces or the console log."""
    files, counts = case_files(paths), Counter[str]()
    with Runner(target, timeout) as runner, progress(lambda: _so_far(counts)):
        for verdict in _verdicts(runner, files, ignore or frozenset(), out):
            counts["failed" if verdict.failed else "passed"] += 1
            counts["uncompared"] += not verdict.failed and not verdict.compared
            counts["hangs"] += bool(verdict.death and verdict.death.kind == "hang")
            if counts["hangs"] == _MOST_HANGS:
                _say(f"Stopped after {_MOST_HANGS} hangs. Any later cases were not tested.")
                break
    _say(f"{_so_far(counts)} on {target}")
    if counts["uncompared"]:
        why = "an undefined command or --ignore left nothing to compare"
        _say(f"Of those, {counts['uncompared']:,} only had to survive: {why}")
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
    _say(f"{place}: " + "\n    ".join(problems))


def _reduce(runner: Runner, file: Path, verdict: Verdict, out: Path | None) -> None:
    steps = islice(steps_of(read_cases(file), verdict.position), verdict.steps)
    reduced = reduce_trace(runner, steps) if file.is_file() else None
    if not reduced:
        _say(f"Line {verdict.line} could not be reduced to a case that fails alone.")
        return
    text = format_cases(
        [reduced[0]], f"Reduced from {file.name!r}, line {verdict.line}.\n{reduced[1]}"
    )
    _say(f"\n{text}")
    if out:
        saved = out / f"{file.name.partition('.')[0]}-line-{verdict.line}.gte"
        with writing_to(out):
            write_atomically(saved, text)
        _say(f"Saved as {saved}")


@click.command()
@click.argument("path", type=options.PATH, metavar="FILE")
@_target
@options.settings("timeout")
@click.option("--case", "only", metavar="NAME", help="Only the case of this name.")
def explain(path: Path, target: str, timeout: float | None, only: str | None) -> None:
    """Work a case step by step, and mark where the target parts from the reference."""
    cases = ((file, case) for file in case_files([path]) for case in read_cases(file))
    chosen = []
    for file, case in (each for each in cases if only in (None, each[1].name)):
        if len(case.steps) > _LONGEST_EXPLAINED:
            raise InputError(
                f"{path}: too long to explain; `gtefuzz repro` reduces a trace to a case"
            )
        chosen.append((file, case))
    if not chosen:
        raise InputError(f"{path} has no case named {only!r}")
    with Runner(target, timeout) as runner:
        for file, case in chosen:
            if case.name:
                _say(f"case {case.name}")
            _say(_explanation(case, runner, target, _suspects(file, target)))


def _suspects(file: Path, target: str) -> Iterator[Causes]:
    """What may be wrong with the target: as its name says, or as the file's own run found."""
    kind, _, names = target.partition(":")
    if kind == "model":
        yield frozenset(names.split("+")) - {"reference"}
    elif target == "demo":
        yield DEMO
    else:
        with suppress(InputError):  # most files are in no run's folder
            result = read_result(file.resolve().parent.parent)
            for finding in (e for e in result.findings if Path(e.file).name == file.name):
                yield from suspects_for(finding, result)


def _explanation(case: Case, runner: Runner, target: str, suspects: Iterable[Causes]) -> str:
    batch = Batch.of([case])
    reference = run_batch(batch).registers[:, 0]
    stored = {at: step.value for at, step in enumerate(case.steps) if step.kind == READ}
    note = f"{target} agrees with the reference.\n"
    if target == REFERENCE:
        # The file's own reads stand for the emulator that recorded them.
        answers = stored
        note = "The reference gives every value that the case reads.\n" if stored else ""
    else:
        reply = runner.ask(batch)
        if reply.death:
            return f"{as_text(work(case, {}))}\nOn this case {reply.death}\n"
        actual = reply.answers.registers[:, 0].tolist()
        answers = {at: int(reply.answers.steps[at, 0]) for at in stored}
        unread = {*range(64)} - {
            step.register for step in takewhile(lambda s: s.kind == READ, case.steps[::-1])
        }
        for register in sorted(each for each in unread if actual[each] != reference[each]):
            answers[len(case.steps)] = actual[register]
            case = Case((*case.steps, read(register, 0)))
    right = run_batch(batch).steps[:, 0].tolist()
    answers |= {at: case.steps[at].within_mask(answers[at], right[at]) for at in stored}
    lines = work(case, answers, suspects)
    return as_text(lines) + "\n" + ("" if any(line.marked for line in lines) else note)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="FILE_OR_DIR...")
@click.option(
    "--format", "form", required=True, type=click.Choice(list(FORMATS), case_sensitive=False)
)
@click.option("--out", required=True, type=options.PATH, metavar="PATH")
@click.option("--partial", is_flag=True, help="Leave out the cases that the format cannot express.")
def export(paths: tuple[Path, ...], form: str, out: Path, partial: bool) -> None:
    """Write cases as a self-checking EXE, unit tests or vectors. @edges is the edge corpus."""
    files, admitted, reasons = case_files(paths), [], Counter[str]()
    if out.resolve() in map(Path.resolve, files):
        raise InputError(f"{out} is one of the files to export; give --out another name")
    for vector in vectors(files):
        try:
            FORMATS[form].admit(vector)
        except Inexpressible as reason:
            if not partial:
                raise InputError(
                    f"cannot export {vector.name} as {form}: {reason}; see --partial"
                ) from None
            reasons[str(reason)] += 1
        else:
            admitted.append(vector)
    for why, count in reasons.items():
        _say(f"Left out {counted(count, 'case')}: {why}")
    if not admitted:
        raise InputError(f"none of these cases can be exported as {form}")
    written = FORMATS[form].write(admitted, out)
    _say(f"Wrote {counted(len(admitted), 'case')} to {', '.join(map(str, written))}")
