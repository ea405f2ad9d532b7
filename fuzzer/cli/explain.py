"""`gtefuzz explain`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, takewhile
from pathlib import Path

import click

from gtefuzz.adapters.catalog import REFERENCE
from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.reading import case_files, read_stretches
from gtefuzz.corpora.records import Finding, RunResult, read_result
from gtefuzz.fuzzer.cli import options
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import READ, Case, read
from gtefuzz.models.causes import Causes
from gtefuzz.models.causes.quirks import DEMO
from gtefuzz.models.execution import run_batch
from gtefuzz.reports.console import say, warn
from gtefuzz.reports.places import as_lines
from gtefuzz.reports.worked import as_text, suspects_for, work

_LONGEST_EXPLAINED = 1000  # steps; nobody reads a longer working


@click.command()
@click.argument("path", type=options.PATH, metavar="FILE")
@options.replayed_target
@options.settings("timeout")
@click.option("--case", "only", metavar="NAME", help="Only the case of this name.")
def explain(path: Path, target: str, timeout: float | None, only: str | None) -> None:
    cases = _chosen(path, only)
    first = next(cases)  # so that a bad file is refused before the target starts
    with Runner(target, timeout) as runner:
        for file, case in chain([first], cases):
            if case.name:
                say(f"case {case.name}")
            say(_explanation(case, runner, target, _suspects(file, target)))
            if target.startswith("source:"):
                say("\n".join(_places(file, case, runner)))


def _chosen(path: Path, only: str | None) -> Iterator[tuple[Path, Case]]:
    is_missing = True
    for file in case_files([path]):
        for stretch in (each for each in read_stretches(file, warn) if only in (None, each.name)):
            if len(stretch) > _LONGEST_EXPLAINED:
                why = "too long to explain; `gtefuzz repro` reduces a trace to a case"
                raise InputError(f"{path}: {why}")
            is_missing = False
            yield file, stretch.case()
    if is_missing:
        raise InputError(f"{path} has no case named {only!r}")


def _stored(file: Path) -> Iterator[tuple[Finding, RunResult]]:
    with suppress(InputError):  # most files are in no run's folder
        result = read_result(file.resolve().parent.parent)
        yield from ((e, result) for e in result.findings if Path(e.file).name == file.name)


def _places(file: Path, case: Case, runner: Runner) -> list[str]:
    """In the source as it is now. The causes of the file's own run help, if they still hold."""
    from gtefuzz.fuzzer.places.placing import place_case

    findings = next(((own, *result.findings) for own, result in _stored(file)), ())
    places, advice = place_case(Oracle(runner), case, findings)
    return [*as_lines(places), *advice]


def _suspects(file: Path, target: str) -> Iterator[Causes]:
    """What may be wrong with the target: as its name says, or as the file's own run found."""
    kind, _, names = target.partition(":")
    if kind == "model":
        yield frozenset(names.split("+")) - {"reference"}
    elif target == "demo":
        yield DEMO
    else:
        for finding, result in _stored(file):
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
