"""A run as it happens: one live line on a terminal, and plain lines anywhere else."""

import os
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.text import Text

from gtefuzz.corpora.records import (
    Event,
    Finding,
    Finished,
    Found,
    Noted,
    RunResult,
    Started,
    Withdrawn,
)
from gtefuzz.reports import places, traces, wording
from gtefuzz.reports.console import SECONDS_A_LINE, for_log
from gtefuzz.reports.differences import one_line
from gtefuzz.reports.rivals import rivals

_NEXT_LINE = "\n" + " " * 13  # under the start of a detail
_MOST_SYMPTOMS = 12  # with a line each; twenty bugs have a hundred, and the rest are counted
_COLOURS = {"new": "red", "known": "yellow", "fixed": "green"}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Go on unheard. Rich would exit with 1, which here means a bug in the target."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


class Terminal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._console = _Console(soft_wrap=True, force_terminal=False if os.getenv("CI") else None)
        self._live = (
            Live(console=self._console, transient=True) if self._console.is_terminal else None
        )
        self._last_line = 0.0
        self._told: set[str] = set()
        self._symptoms: set[str] = set()
        self._note = ""

    def __call__(self, event: Event) -> None:
        result = event.result
        if result.phase not in ("triage", "trace") or isinstance(event, Found):
            self._note = ""
        if isinstance(event, Started):
            self._last_line = result.seconds
            version = f" ({result.target_version})" if result.target_version else ""
            against = f" against {result.against}" if result.against else ""
            workers = wording.counted(result.workers, "worker")
            self._print(
                f"Fuzzing {result.target}{version}{against} with seed {result.seed} on {workers}"
            )
            if result.sweep and result.sweep.restarted and not result.sweep.done:
                self._print("This is not the build that the sweep began on, so it starts again.")
            if self._live:
                self._live.start()
        elif isinstance(event, Noted):
            self._note = ": ".join(filter(None, (event.symptom, event.doing)))
            if event.symptom and event.symptom not in self._symptoms:
                self._symptoms.add(event.symptom)
                if len(self._symptoms) <= _MOST_SYMPTOMS:
                    self._print(f"{result.seconds:6.1f} s  seen: {event.symptom}", "dim")
        elif isinstance(event, Found):
            news = f"{event.finding.status}: {event.finding.id}"
            if news not in self._told:
                self._print(f"{result.seconds:6.1f} s  {news}")
                if event.finding.status == "new":
                    self._print(f"{'':10}{event.finding.summary}", "dim")
            self._told.add(news)
        elif isinstance(event, Withdrawn):
            self._print(f"{result.seconds:6.1f} s  explained otherwise: {event.finding.id}")
        elif isinstance(event, Finished):
            if self._live:
                self._live.stop()
            self._summarise(result)
        elif self._live:
            self._live.update(Text(for_log(self._progress(result)), "cyan"))
        elif result.seconds - self._last_line >= SECONDS_A_LINE:
            self._last_line = result.seconds
            self._print(self._progress(result))

    def _print(self, text: str, style: str = "") -> None:
        self._console.print(Text(for_log(text), style))

    def _progress(self, result: RunResult) -> str:
        done, total = (
            (result.sweep.done, result.sweep.total)
            if result.sweep
            else (result.cases, result.case_limit)
        )
        share = f" ({done / total:.1%})" if total else ""
        cases = f"{result.cases:,} cases{share}"
        findings = wording.counted(len(result.findings), "finding")
        facts = [wording.rate(result), findings]
        if result.phase == "triage":  # no cases count then, and something is wrong for sure
            wrong = f"{wording.counted(len(self._symptoms), 'output')} wrong so far"
            doing = self._note or "looking into a case that failed"
            facts = [*[findings] * bool(result.findings), *[wrong] * bool(self._symptoms), doing]
        if result.phase == "trace":
            return f"{result.seconds:6.1f} s  trace  {self._note}"
        return "  ".join([f"{result.seconds:6.1f} s", result.phase, cases, *facts])

    def _summarise(self, result: RunResult) -> None:
        if result.outcome == "failed" and not result.cases and not result.findings:
            return
        for finding in result.findings:
            self._describe(result, finding)
        self._print("")
        if failing := [each for each in wording.pass_rates(result) if each.passed < each.cases]:
            self._print(f"Pass rates: {', '.join(f'{each.command} {each}' for each in failing)}")
        if against := wording.against_command(result):
            self._print(f"Look past these causes: {against}")
        if accept := wording.accept_command(result, self._folder):
            self._print(f"To accept what has changed: {accept}")
        for number, behaviour in _by_behaviour(result.undefined):
            self._print(f"Undefined {number}: {behaviour}")
        if result.target_coverage:
            self._print(wording.code_that_ran(result.target_coverage))
        for remark in filter(None, (*result.remarks, *result.advice, result.slowed)):
            self._print(remark)
        if result.pauses:
            self._print(wording.pauses(result))
        for trace in (each for each in result.traces if each.replay or each.effects):
            self._print(f"{trace.file}: {traces.answer(result, trace)}", "bold")
            for name, effect in traces.culprits(trace):
                self._print(f"  {name}: {effect}")
        for gap in result.not_tested:
            self._print(f"Not tested: {gap}", "yellow")
        edges = result.edges
        covered = f", {edges.covered:,} of {edges.reachable:,} edges" if edges.reachable else ""
        pace = f"{result.seconds:.1f} s, {wording.rate(result)}{covered}"
        style = "bold red" if result.exit_status else "bold green"
        self._print(f"{wording.verdict(result)} ({pace}, seed {result.seed})", style)
        if result.sweep and result.outcome != "complete":
            again = wording.command_line(result, "sweep", result.sweep.kind, "--out", self._folder)
            self._print(f"Resume: {again}")
        self._print(f"Report: {self._folder / 'report.html'}")

    def _describe(self, result: RunResult, finding: Finding) -> None:
        self._print(
            f"\n{finding.id} ({finding.status} {finding.kind})", f"bold {_COLOURS[finding.status]}"
        )
        self._print(f"  {finding.summary}")
        if finding.status == "fixed":
            return
        others = (f"{words} ({cause})" for cause, words in rivals(finding))
        details = {
            "Changed": wording.CHANGES.get(finding.change or "", ""),
            "Fix": finding.fix,
            "Where": _NEXT_LINE.join(places.as_lines(finding.places)),
            "Cause": finding.cause if finding.cause != finding.id else "",
            "Or else": _NEXT_LINE.join(others),
            "Also": ", ".join(finding.also),
            "Commands": ", ".join(finding.affects),
            "Wrong": one_line(finding.differences[0]) if finding.differences else "",
            "Rests on": wording.BASES.get(finding.basis or "", ""),
            "Trace": f"{wording.REACHES[finding.reach]}. {traces.changes(result, finding)}"
            if result.traces
            else "",
            "Stderr": _NEXT_LINE.join(wording.last_lines(finding.stderr)),
            "Case": "" if finding.minimised else wording.NOT_MINIMISED,
            "Accepted": finding.reason,
            "Reproduce": wording.repro_command(result, finding, self._folder),
        }
        for label, detail in details.items():
            if detail:
                self._print(f"  {label + ':':11}{detail}")


def _by_behaviour(undefined: dict[str, str]) -> list[tuple[str, str]]:
    numbers: dict[str, list[str]] = {}
    for number, behaviour in undefined.items():
        numbers.setdefault(behaviour, []).append(number)
    return [
        (", ".join(each) if len(each) <= 8 else f"({len(each)} numbers)", behaviour)
        for behaviour, each in numbers.items()
    ]
