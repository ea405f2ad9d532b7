"""Phrases that every view of a run shares."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from gtefuzz.adapters.command_lines import for_shell
from gtefuzz.corpora.records import Finding, RunResult, TargetCoverage
from gtefuzz.models.commands import Command

_STDERR_LINES = 8  # enough for a panic's message
_RUST_BACKTRACE = re.compile(r"^stack backtrace:\n(?: .*\n)*", re.MULTILINE)
BASES = {
    "console": "console data",
    "specification": "the specification alone",
    "target": "the target given with --against",
}
REACHES = {
    "recorded": "The traced program hits this as recorded",
    "near": "Near the traced program's values",
    None: "Not seen in or near the traced program",
}
CHANGES = {
    "wider": "wider than was accepted: it spoils cases that were right",
    "louder": "louder than was accepted: it strikes sooner or more often",
    "other values": "other values than were accepted",
}
_UNFINISHED = {
    "running": "Running: ",
    "incomplete": "Incomplete: ",
    "interrupted": "Interrupted: ",
    "failed": "Not completed: ",
}
_CHECKS = {
    "cycles": "timed the commands, and what waits for them",
    "cpu": "ran blocks of CPU code round the GTE",
    "interrupts": "let interrupts land on commands and transfers",
    "undefined": "ran the undefined command numbers, for crashes and hangs alone",
}
CHECKS_OFF = "The CPU checks that were off"
NOT_MINIMISED = "Not minimised: the time ran out first"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def verdict(result: RunResult) -> str:
    new, known, fixed = (result.count(status) for status in ("new", "known", "fixed"))
    if known or fixed:
        findings = f"{counted(new, 'new finding')}, {known} known, {fixed} fixed"
    else:
        findings = counted(new, "finding") if new else "no finding"
    text = f"{_UNFINISHED.get(result.outcome, '')}{findings} in {counted(result.cases, 'case')}"
    return text[0].upper() + text[1:]


def answer(result: RunResult) -> str:
    """To "is my GTE right?", and how far the run can say."""
    reference, sentences = result.against or "the reference model", []
    tested = [name for name in result.commands if name in result.cases_by_command]
    if any(each.status != "fixed" for each in result.findings):
        sentences.append(f"This GTE does not match {reference}.")
    elif result.cases and not result.error:  # which may have come before a mismatch was reported
        subject = "This GTE" if len(tested) in (0, len(Command)) else ", ".join(tested)
        compared = "the one case" if result.cases == 1 else "every case"
        sentences.append(f"{subject} matched {reference} in {compared} that was compared.")
    if result.cases and not result.sweep and (others := len(Command) - len(tested)):
        which = f"the other {counted(others, 'command')}" if tested else "the commands"
        sentences.append(f"The results of {which} were not tested.")
    made = [f"The {name} check {_CHECKS[name]}." for name in result.checks_made]
    sentences = [*made, *sentences] if result.cases == 1 else [*sentences, *made]
    if result.checks_off:
        sentences.append(f"{CHECKS_OFF} were not tested: {', '.join(result.checks_off)}.")
    return " ".join(sentences)


def rate(result: RunResult) -> str:
    return f"{result.cases / max(result.seconds, 0.001):,.0f} cases/s"


def command_line(result: RunResult, *words: str | Path) -> str:
    """One that treats the target as this run did."""
    ignored = [word for name in result.ignored for word in ("--ignore", name)]
    timeout = ["--timeout", f"{result.timeout:g}s"] if result.timeout else []
    spelt = (_as_argument(each) if isinstance(each, Path) else each for each in words)
    return for_shell(["gtefuzz", *spelt, "--target", result.target, *ignored, *timeout])


def _as_argument(path: Path) -> str:
    return f".{os.sep}{path}" if str(path).startswith("-") else str(path)


def pauses(result: RunResult) -> str:
    times = counted(result.pauses, "time")
    return f"The target fell silent {times}, but not again on the same cases: a pause is no hang."


def code_that_ran(coverage: TargetCoverage) -> str:
    if not coverage.ran:
        return "The target told of no code: build its GTE with -fsanitize-coverage as well."
    if not coverage.blocks:
        why = "Naming the rest needs the GTE in a C or C++ program for Linux, built with -g."
        return f"{counted(coverage.ran, 'block')} of the target's code ran. {why}"
    share = 100 * coverage.ran // coverage.blocks
    return (
        f"{coverage.ran:,} of the {coverage.blocks:,} blocks of the target's code ran ({share}%)."
    )


def last_lines(stderr: str) -> list[str]:
    """Enough for a panic's message, or the head of a sanitiser's summary."""
    lines = [
        line.rstrip()[:200] for line in _RUST_BACKTRACE.sub("", stderr).splitlines() if line.strip()
    ]
    return lines[-_STDERR_LINES:]


def repro_command(result: RunResult, finding: Finding, folder: Path) -> str:
    return command_line(result, "repro", folder / finding.file)


def saved_repro_command(result: RunResult, finding: Finding) -> str:
    """For the folder that a reader saves the case in."""
    anywhere = replace(result, target=result.rooted_target or result.target)
    return command_line(anywhere, "repro", f"{finding.id}.gte")


def accept_command(result: RunResult, folder: Path) -> str:
    """Where an accepted bug has changed."""
    if not result.baseline or not any(each.change for each in result.findings):
        return ""
    return for_shell(["gtefuzz", "accept", _as_argument(folder), "--baseline", result.baseline])


def causes_found(result: RunResult) -> frozenset[str]:
    return frozenset(e.cause for e in result.findings if e.cause and e.status != "fixed")


def against_command(result: RunResult) -> str:
    """One that looks past the bugs whose causes are known, if there are any."""
    if result.against or not (causes := causes_found(result)):
        return ""
    is_narrowed = len(result.commands) < len(Command)
    narrowing = ["--commands", ",".join(result.commands).lower()] * is_narrowed
    return command_line(result, "run", "--against", f"model:{'+'.join(sorted(causes))}", *narrowing)


class PassRate(NamedTuple):
    command: str
    passed: int
    cases: int

    def __str__(self) -> str:
        """Rounded down, so only a command that never fails has 100%."""
        tenths = 1000 * self.passed // self.cases
        return "<0.1%" if self.passed and not tenths else f"{tenths / 10:g}%"


def pass_rates(result: RunResult) -> list[PassRate]:
    """The worst first."""
    rates = (
        PassRate(command, cases - result.single_failures.get(command, 0), cases)
        for command, cases in result.single_cases.items()
    )
    return sorted(rates, key=lambda each: (each.passed / each.cases, each.command))
