"""A run's verdict, and the list of all that it did not test."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gtefuzz.corpora.records import RunResult
from gtefuzz.fuzzer.cpu_checks import CPU_CHECKS
from gtefuzz.fuzzer.run.shards import Shard
from gtefuzz.models.commands import Command
from gtefuzz.reports.wording import CHECKS_OFF, command_line, counted

_MOST_NAMED = 12  # keeps the sentence readable; the report has the rest


@dataclass(frozen=True)
class Gaps:
    required: Sequence[Shard]  # what a full run sends
    unsent: Sequence[Shard]  # of that
    checks_left: Sequence[str]
    skipped: int  # cases that would have killed a target
    unusable: int  # cases of the corpus folder
    seconds: float | None  # that the unsent cases would take
    unsealed: Sequence[str] = ()  # the ids of accepted entries that lack a fingerprint
    checks_made: Sequence[str] = ()
    of_checks: Sequence[str] = ()  # the checks, or parts of them, that could not be made
    of_traces: Sequence[str] = ()
    unaccounted: Sequence[str] = ()  # the traces that went wrong, though not by any finding
    refusal: str = ""  # why a check that the user named could not


def concluded(result: RunResult, gaps: Gaps) -> RunResult:
    left_out = tuple(_not_tested(result, gaps))
    off = () if result.sweep else tuple(name for name in CPU_CHECKS if name not in result.checks)
    unchecked = [f"{CHECKS_OFF}: {', '.join(off)}"] if off else []
    result = replace(result, gaps=left_out, checks_off=off, not_tested=(*left_out, *unchecked))
    result = replace(result, checks_made=tuple(gaps.checks_made))
    if result.ended == "interrupt":
        return replace(result, outcome="interrupted")
    if result.ended == "error":
        return replace(result, outcome="failed")
    if result.count("new"):
        return replace(result, outcome="complete")
    if result.ended == "time" and (gaps.unsent or gaps.checks_left or result.error):
        return replace(result, outcome="incomplete", error=_time_wanted(result, gaps))
    if gaps.unaccounted:
        file = gaps.unaccounted[0]
        repro = command_line(result, "repro", Path(file))
        error = f"{file} goes wrong on the target, and no finding accounts for that. See: {repro}"
        return replace(result, outcome="incomplete", error=error)
    if gaps.refusal:
        return replace(result, outcome="incomplete", error=gaps.refusal)
    if not result.cases:
        return replace(result, outcome="failed", error="no case was compared")
    # With a small --cases, the user chose to leave commands out.
    is_short = result.ended == "cases" and not gaps.skipped
    if (missed := _missed(result)) and not is_short and not result.sweep:
        rest = ",".join(name.lower() for name in result.commands if name not in missed)
        error = f"{', '.join(missed)} got no compared case."
        error += f" To leave that untested, give --commands {rest}" * bool(rest)
        return replace(result, outcome="incomplete", error=error)
    return replace(result, outcome="complete")


def _missed(result: RunResult) -> list[str]:
    return [name for name in result.commands if name not in result.cases_by_command]


def _time_wanted(result: RunResult, gaps: Gaps) -> str:
    cause = result.error or "The time ran out before the corpus and the CPU checks were done."
    if not gaps.seconds:
        return f"{cause} A full run would take more than {result.seconds:.0f} s; leave out --time."
    seconds = math.ceil(result.seconds + 1.2 * gaps.seconds)
    wanted = f"{seconds}s" if seconds < 120 else f"{math.ceil(seconds / 60)}m"
    return f"{cause} A full run would take about {wanted}: give --time {wanted}, or no --time."


def _not_tested(result: RunResult, gaps: Gaps) -> Iterator[str]:
    if result.sweep:
        if left := result.sweep.total - result.sweep.done:
            yield f"{left:,} of the sweep's {result.sweep.total:,} points"
    else:
        if others := [each.name for each in Command if each.name not in result.commands]:
            yield f"{counted(len(others), 'command')} that --commands left out: {', '.join(others)}"
        if missed := _missed(result):
            yield f"{counted(len(missed), 'command')} that got no case: {', '.join(missed)}"
        total, unsent = _by_source(gaps.required), _by_source(gaps.unsent)
        for source, cases in unsent.items():
            yield f"{cases:,} of the {total[source]:,} cases of {source}"
    if (code := result.target_coverage) and (idle := (*code.functions, *code.lines)):
        more = f", and {len(idle) - _MOST_NAMED:,} more in the report" * (len(idle) > _MOST_NAMED)
        yield f"The target's code that never ran: {', '.join(idle[:_MOST_NAMED])}{more}"
    if result.ignored:
        yield f"What --ignore left out: {', '.join(result.ignored)}"
    if result.excluded:
        which = "; ".join(result.excluded)
        yield f"{counted(gaps.skipped, 'case')} that would crash or hang: {which}"
    if gaps.unsealed:
        yield (
            f"Whether a second bug hides behind {', '.join(gaps.unsealed)}: the baseline has no "
            "fingerprint for that, which `gtefuzz accept` adds"
        )
    if gaps.unusable:
        why = "an undefined command, or the steps of a CPU check"
        yield f"{counted(gaps.unusable, 'case')} of the corpus folder with {why}"
    yield from gaps.of_traces
    yield from gaps.of_checks
    for name in gaps.checks_left:
        yield f"--check {name}, which did not finish"


def _by_source(shards: Sequence[Shard]) -> Counter[str]:
    return sum((Counter({shard.source: len(shard)}) for shard in shards), Counter())
