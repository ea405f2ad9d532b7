"""The commands that work on stored cases."""

from collections import Counter
from itertools import islice, takewhile
from pathlib import Path

import click

from gtefuzz.adapters.catalog import REFERENCE, make_target
from gtefuzz.adapters.target import Target, TargetDied
from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.files import InputError, write_atomically, writing_to
from gtefuzz.corpora.reading import case_files, read_cases
from gtefuzz.fuzzer.cli import options
from gtefuzz.fuzzer.replay import Verdict, replay
from gtefuzz.fuzzer.triage.reduce_trace import reduce_trace, steps_of
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import READ, Case, read
from gtefuzz.models.execution import run_batch
from gtefuzz.reports.differences import one_line
from gtefuzz.reports.exports.formats import FORMATS
from gtefuzz.reports.exports.vectors import Inexpressible, vectors
from gtefuzz.reports.wording import counted, printable
from gtefuzz.reports.worked import as_text, work

_LONGEST_EXPLAINED = 1000
_LONGEST_UNREDUCED = 16
_target = click.option("--target", default=REFERENCE, metavar="T", help=f"Default: {REFERENCE}.")


def _say(text: str) -> None:
    click.echo(printable(text))


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="FILE_OR_DIR...")
@_target
@options.timeout
@click.option("--out", type=options.PATH, metavar="DIR", help="Save each reduced trace here.")
@options.ignore
def repro(
    paths: tuple[Path, ...],
    target: str,
    timeout: float | None,
    out: Path | None,
    ignore: frozenset[int],
) -> int:
    """Replay findings, traces or the console log."""
    if len(ignore) == 64:
        raise InputError("every register is ignored, so there is nothing to compare")
    files, cases, failures, uncompared = case_files(paths), 0, 0, 0
    device = make_target(target, timeout)
    try:
        for file in files:
            # Each file meets a fresh process, as its finding did.
            device.stop()
            first_long = None
            for verdict in replay(device, read_cases(file), ignore):
                cases += 1
                failures += verdict.failed
                uncompared += not verdict.failed and not verdict.compared
                if verdict.failed:
                    _report_failure(file, verdict)
                if verdict.wrong_read and verdict.steps > _LONGEST_UNREDUCED:
                    first_long = first_long or verdict
            if first_long:
                _reduce(device, file, first_long, out)
    finally:
        device.stop()
    _say(f"{cases - failures:,} of {counted(cases, 'case')} passed on {target}")
    if uncompared:
        why = "an undefined command or --ignore left nothing to compare"
        _say(f"Of those, {uncompared:,} only had to survive: {why}")
    return 1 if failures else 0


def _report_failure(file: Path, verdict: Verdict) -> None:
    lines = "-".join(map(str, sorted({verdict.line, verdict.last_line} - {0})))
    place = ": ".join(filter(None, (f"{file}:{lines}" if lines else str(file), verdict.name)))
    problems = [str(verdict.death)] if verdict.death else map(one_line, verdict.differences)
    _say(f"{place}: " + "\n    ".join(problems))


def _reduce(device: Target, file: Path, verdict: Verdict, out: Path | None) -> None:
    steps = islice(steps_of(read_cases(file), verdict.position), verdict.steps)
    reduced = reduce_trace(device, steps) if file.is_file() else None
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
@options.timeout
@click.option("--case", "only", metavar="NAME", help="Only the case of this name.")
def explain(path: Path, target: str, timeout: float | None, only: str | None) -> None:
    """Work a case step by step, and mark where the target parts from the reference."""
    cases = (case for file in case_files([path]) for case in read_cases(file))
    chosen = []
    for case in (each for each in cases if only in (None, each.name)):
        if len(case.steps) > _LONGEST_EXPLAINED:
            raise InputError(
                f"{path}: too long to explain; `gtefuzz repro` reduces a trace to a case"
            )
        chosen.append(case)
    if not chosen:
        raise InputError(f"{path} has no case named {only!r}")
    with make_target(target, timeout) as device:
        for case in chosen:
            _say(f"case {case.name}\n" * bool(case.name) + _explanation(case, device, target))


def _explanation(case: Case, device: Target, target: str) -> str:
    batch = Batch.of([case])
    reference = run_batch(batch)[:, 0].tolist()
    stored = {at: step.value for at, step in enumerate(case.steps) if step.kind == READ}
    note = f"{target} agrees with the reference.\n"
    if target == REFERENCE:
        # The file's own reads stand for the emulator that recorded them.
        answers, note = (
            stored,
            "The reference gives every value that the case reads.\n" * bool(stored),
        )
    else:
        try:
            actual = device.run(batch)[:, 0].tolist()
        except TargetDied as death:
            return f"{as_text(work(case, {}))}\nOn this case {death}\n"
        answers = {at: actual[at] for at in stored}
        unread = {*range(64)} - {
            step.register for step in takewhile(lambda s: s.kind == READ, case.steps[::-1])
        }
        for register in sorted(
            each for each in unread if actual[each - 64] != reference[each - 64]
        ):
            answers[len(case.steps)] = actual[register - 64]
            case = Case((*case.steps, read(register, 0)))
    lines = work(case, answers)
    return as_text(lines) + "\n" + note * (not any(line.disagreement for line in lines))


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
