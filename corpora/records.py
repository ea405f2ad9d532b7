"""What a run finds and reports. `RunResult` is report.json."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct, field

from gtefuzz.corpora import upgrade
from gtefuzz.corpora.bulk_text import parse_cases
from gtefuzz.corpora.files import InputError, reading
from gtefuzz.corpora.trace_records import TraceSummary
from gtefuzz.models.cases import STEPS, Case
from gtefuzz.models.commands import Command

REPORT_FORMAT = 1
CHECKS = ("cycles", "cpu", "interrupts", "undefined")  # the names that --check takes

Kind = Literal["mismatch", "crash", "hang", "flaky"]
Status = Literal["new", "known", "fixed"]
Outcome = Literal["running", "complete", "incomplete", "interrupted", "failed"]
Phase = Literal["start", "trace", "corpus", "generate", "triage", "report"]
# Why a run ended. It is exhausted when it has no case left that it could send.
Ending = Literal["time", "cases", "exhausted", "interrupt", "error"]
Basis = Literal["console", "specification", "target"]
Change = Literal["wider", "louder", "other values"]
Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 48)]
COUNTED = ("commands", "writes", "reads")  # the operations after which a process may die
Reach = Literal["recorded", "near"]


class Difference(Struct, frozen=True, omit_defaults=True):
    name: str  # a register's, or "cycles" or "trap"
    expected: int
    actual: int
    mask: int | None = None  # the bits that were compared, if not all


class Changes(Struct, frozen=True):
    """The operations of the traces to which a bug gives another result."""

    operations: int
    of: int  # that were counted, from the start
    reads: int | None = None  # among them; known only for a bug with a cause
    is_estimate: bool = False  # from a sample of the traces' states


class Condition(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Part of a trigger: the bounds of a quantity."""

    quantity: str
    low: int | None = None
    high: int | None = None

    @property
    def lowest(self) -> float:
        return -math.inf if self.low is None else self.low

    @property
    def highest(self) -> float:
        return math.inf if self.high is None else self.high


class Claim(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What a finding with no cause vouches for, once it is accepted. See docs/nightly.md."""

    steps: tuple[str, ...] = ()  # in which it strikes; none, for any command
    outputs: tuple[str, ...] = ()  # that it spoils; or "crash" or "hang", of a flake
    # Or else the steps that must come in this order, each with its stand-ins after a `|`.
    history: tuple[str, ...] = ()
    way: str = ""  # of sending a step, without which it does not show
    trigger: tuple[Condition, ...] | None = None
    fingerprint: str = ""
    strikes: Count = 0  # of a flake, in
    turns: Count = 0  # so many cases of the fixed set
    after: dict[str, Count] = field(default_factory=dict)  # the count at which a process dies
    # Of a wrong stall, by command: the cycles too many, beyond any that the others have too.
    stalls: dict[str, int] = field(default_factory=dict)

    @property
    def is_fatal(self) -> bool:
        """Whether it is of deaths that no one case causes."""
        return "crash" in self.outputs or "hang" in self.outputs

    @property
    def actions(self) -> frozenset[int]:
        return frozenset(STEPS[each] for each in self.steps)

    @property
    def pattern(self) -> list[list[int]]:
        return [[STEPS[each] for each in step.split("|")] for step in self.history]


class Place(Struct, frozen=True, kw_only=True):
    """A line of the target's source at which a finding's bug may lie."""

    file: str  # from the folder of the run, if it is inside that
    line: int
    function: str = ""
    chance: float  # that it is this line
    via: str = ""  # the call that reached it, as FILE:LINE, if it is in a helper or a macro
    value: Difference | None = None  # that the line gave on the finding's case
    remark: str = ""
    first_line: int  # of the excerpt
    excerpt: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Finding(Struct, frozen=True, kw_only=True):
    id: str
    kind: Kind
    status: Status = "new"
    cause: str | None = None
    rivals: tuple[str, ...] = ()  # other causes, which no case tells from this one
    also: tuple[str, ...] = ()  # the ids of other symptoms, which could not be told apart from it
    summary: str
    file: str = ""
    fix: str = ""
    commands: tuple[str, ...] = ()  # that are at fault
    affects: tuple[str, ...] = ()  # those, and the commands that a wrong register misleads
    registers: tuple[str, ...] = ()  # all that it was seen to spoil
    case: str  # the text of `file`
    differences: tuple[Difference, ...] = ()
    basis: Basis | None = None  # what the expected values rest on
    reach: Reach | None = None  # whether a traced program hits it as recorded, or nearly
    changes: Changes | None = None
    stderr: str = ""
    reason: str = ""  # why a baseline accepts it
    seconds: float = 0.0  # into the run, when it was found
    impact: float = 0.0  # the share of an even spread of cases that it spoils
    minimised: bool = True  # false where the time ran out first
    one_in: int | None = None  # how many cases of its commands a flake took to strike once
    claim: Claim = field(default_factory=Claim)
    places: tuple[Place, ...] = ()  # the likeliest first
    change: Change | None = None  # how it differs from the entry that the baseline has for it

    def cases(self) -> list[Case]:
        """One case, but for a flaky finding, which has those that came before it too."""
        return parse_cases(self.case)


class Share(Struct, frozen=True):
    covered: int
    reachable: int


class Moment(Struct, frozen=True):
    seconds: float
    cases: int
    edges: int
    findings: int


class TargetCoverage(Struct, frozen=True):
    """Of a target's own code, if it was built for feedback."""

    ran: int  # blocks
    blocks: int | None = None  # None if its program could not be read, and then these are empty:
    functions: tuple[str, ...] = ()  # that never ran
    lines: tuple[str, ...] = ()  # that never ran, in other functions


class SweepProgress(Struct, frozen=True):
    kind: str
    done: int
    total: int
    build: str = ""  # a digest of the target that passed the points done
    restarted: bool = False  # whether an earlier start on another build was dropped


class RunResult(Struct, frozen=True, kw_only=True):
    format: int = REPORT_FORMAT
    outcome: Outcome = "running"
    phase: Phase = "start"
    ended: Ending | None = None
    error: str = ""
    target: str
    rooted_target: str = ""  # the same, with paths that lead there from any folder
    target_version: str = ""
    against: str | None = None
    seed: int
    started: str = ""
    workers: int = 0
    cases: int = 0
    seconds: float = 0.0
    sweep: SweepProgress | None = None
    time_limit: float | None = None
    case_limit: int | None = None
    timeout: float | None = None
    commands: tuple[str, ...] = tuple(each.name for each in Command)
    checks: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    # What the run stopped sending, after it crashed or hung the target.
    excluded: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()  # what it left out, but for the checks that were off
    checks_made: tuple[str, ...] = ()
    checks_off: tuple[str, ...] = ()
    not_tested: tuple[str, ...] = ()  # both of those, in words
    slowed: str = ""  # why it ran slower than it could
    advice: tuple[str, ...] = ()  # on how the target was built
    remarks: tuple[str, ...] = ()  # on how it differs from a console, harmlessly
    baseline: str | None = None
    pauses: int = 0  # silences of the target that did not repeat, and so are no hangs
    findings: tuple[Finding, ...] = ()
    cases_by_command: dict[str, int] = field(default_factory=dict)
    # Of cases with one step, since a longer one does not say which of its commands failed.
    single_cases: dict[str, int] = field(default_factory=dict)
    single_failures: dict[str, int] = field(default_factory=dict)
    coverage: dict[str, Share] = field(default_factory=dict)
    target_coverage: TargetCoverage | None = None
    # For each command and register, the cases of one step in which it differed.
    divergences: dict[str, dict[str, int]] = field(default_factory=dict)
    timeline: tuple[Moment, ...] = ()
    traces: tuple[TraceSummary, ...] = ()
    # What the target does on each undefined command number.
    undefined: dict[str, str] = field(default_factory=dict)

    def count(self, status: Status) -> int:
        return sum(finding.status == status for finding in self.findings)

    @property
    def edges(self) -> Share:
        shares = self.coverage.values()
        return Share(sum(each.covered for each in shares), sum(each.reachable for each in shares))

    @property
    def exit_status(self) -> int:
        if self.outcome == "interrupted":
            return 130
        if self.outcome != "complete":
            return 3
        return 1 if self.count("new") else 0


def read_result(folder: Path) -> RunResult:
    path = folder / "report.json"
    with reading(path):
        stored = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        result = msgspec.convert(upgrade.report(stored), RunResult)
    if result.format != REPORT_FORMAT:
        raise InputError(f"{path}: format {result.format} needs a newer gtefuzz")
    return result


@dataclass(frozen=True)
class Event:
    """A run tells what happens; the terminal, the reports and the service only listen."""

    result: RunResult


class Started(Event):
    """The target has answered for the first time."""


class Progressed(Event):
    pass


@dataclass(frozen=True)
class Noted(Event):
    """What triage is doing. It is only for show: some pools send none."""

    symptom: str  # the wrong output that it is working on, if any
    doing: str


@dataclass(frozen=True)
class Found(Event):
    finding: Finding
    original: str  # the case as first found


@dataclass(frozen=True)
class Withdrawn(Event):
    """Later evidence explained a finding otherwise."""

    finding: Finding


class Finished(Event):
    pass
