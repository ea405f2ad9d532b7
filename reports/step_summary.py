"""A run in Markdown, for the page of a GitHub Actions job."""

import os
import re
from pathlib import Path

from gtefuzz.corpora.records import Event, Finished, RunResult
from gtefuzz.reports import wording
from gtefuzz.reports.console import say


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
        lines.append(
            f"| {each.status} | {each.id} | {_text(each.summary)} | {', '.join(each.commands)} |"
        )
    if result.not_tested:
        lines += ["", "Not tested:", "", *(f"- {_text(each)}" for each in result.not_tested)]
    return "\n".join([*lines, "", f"Seed {result.seed}, {result.seconds:.0f} s.", "", ""])


def append_step_summary(event: Event) -> None:
    if isinstance(event, Finished) and (path := os.getenv("GITHUB_STEP_SUMMARY")):
        try:
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(step_summary(event.result))
        except OSError as problem:  # the run's verdict stands without it
            warning = f"cannot write to GITHUB_STEP_SUMMARY, {path}: {problem.strerror}"
            say(f"gtefuzz: warning: {warning}", err=True)
