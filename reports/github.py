"""A run for GitHub Actions: Markdown for the job, and an annotation on the line of a new bug."""

import os
import re
from pathlib import Path

import click

from gtefuzz.corpora.records import Event, Finding, Finished, RunResult
from gtefuzz.reports import places, wording
from gtefuzz.reports.console import for_log, say


def _text(text: str) -> str:
    """With every character that Markdown or HTML would act on as an entity."""
    return re.sub(r"[^\w .,;=+()-]|_", lambda found: f"&#{ord(found[0])};", " ".join(text.split()))


def step_summary(result: RunResult) -> str:
    lines = [f"### gtefuzz on {_text(result.target)}: {wording.verdict(result)}", ""]
    if result.error:
        lines += [_text(result.error), ""]
    if result.findings:
        lines += ["| Status | Finding | What is wrong | Commands |", "|---|---|---|---|"]
    for each in result.findings:
        where = "".join(f" See {place}." for place in each.places[:1])
        what = _text(each.summary + where)
        lines.append(
            f"| {each.status} | {each.id} | {what} | {', '.join(each.affects or each.commands)} |"
        )
    if result.not_tested:
        lines += ["", "Not tested:", "", *(f"- {_text(each)}" for each in result.not_tested)]
    return "\n".join([*lines, "", f"Seed {result.seed}, {result.seconds:.0f} s.", "", ""])


def annotation(finding: Finding) -> str:
    first, *others = finding.places
    file, top = Path(first.file).absolute(), Path(os.getenv("GITHUB_WORKSPACE", "")).resolve()
    properties = {
        "file": (file.relative_to(top) if file.is_relative_to(top) else file).as_posix(),
        "line": str(first.line),
        "title": f"{finding.id} ({places.sureness(first)})",
    }
    lines = [finding.summary, finding.fix, places.evidence(first)]
    lines += [f"Or else {places.heading(each)} ({places.sureness(each)})" for each in others]
    named = ",".join(f"{name}={_escaped(value, ':,')}" for name, value in properties.items())
    return f"::error {named}::" + _escaped("\n".join(filter(None, lines)))


def _escaped(text: str, more: str = "") -> str:
    return re.sub(f"[%\n{more}]", lambda found: f"%{ord(found[0]):02X}", for_log(text))


def tell_github(event: Event) -> None:
    if not isinstance(event, Finished):
        return
    for finding in event.result.findings if os.getenv("GITHUB_ACTIONS") else ():
        if finding.status == "new" and finding.places:
            click.echo(annotation(finding))
    if path := os.getenv("GITHUB_STEP_SUMMARY"):
        try:
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(step_summary(event.result))
        except OSError as problem:  # the run's verdict stands without it
            warning = f"cannot write to GITHUB_STEP_SUMMARY, {path}: {problem.strerror}"
            say(f"gtefuzz: warning: {warning}", err=True)
