"""Give findings their places."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from gtefuzz.adapters.feedback import Line
from gtefuzz.adapters.source.builds import Build, built
from gtefuzz.adapters.source.target import SourceTarget
from gtefuzz.adapters.source.tools import Variant
from gtefuzz.adapters.source.tracing import (
    DEATH,
    STEP,
    STORE,
    UNDEFINED,
    UNDEFINED_ACTS,
    Log,
    Stack,
    Tracing,
)
from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.records import Difference, Finding, Place
from gtefuzz.fuzzer.clock import Deadline
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.generation.probes import probes
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.places import ranking
from gtefuzz.fuzzer.places.clues import Reach, Suspect, suspects
from gtefuzz.fuzzer.places.experiment import Experiment, experiment_for, model_values
from gtefuzz.fuzzer.places.moments import Label, Moments
from gtefuzz.fuzzer.places.text import Sources
from gtefuzz.fuzzer.triage.findings import as_text, with_reads
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, WRITE, Case
from gtefuzz.models.commands import DEFINED
from gtefuzz.models.registers import SIDE_EFFECTS

_AROUND = 2  # lines on each side
_LONGEST_LINE = 200  # characters that an excerpt keeps
_SURVEY = 4  # cases of each command, to see which lines it runs
_MOST_EVENTS, _FEWEST_CASES = 300_000, 8  # of one experiment, which then takes about a second
_LAST_EVENTS = 2000  # of a hang, which hold its loop


@dataclass
class Placed:
    places: dict[str, tuple[Place, ...]] = field(default_factory=dict)  # by a finding's id
    advice: list[str] = field(default_factory=list)


def place(
    oracle: Oracle, ledger: Ledger, findings: Sequence[Finding], deadline: Deadline
) -> Placed:
    """Nothing that goes wrong here changes a verdict, so it is only told as advice."""
    placed = Placed()
    try:
        with Placer(oracle, ledger, placed.advice) as placer:
            for finding in findings:
                if deadline.passed:
                    raise TargetError("the time ran out")
                placed.places[finding.id] = placer.places_of(finding)
    except TargetError as problem:
        why = " ".join(str(problem).split())[:400]
        placed.advice.append(f"{'Some' if placed.places else 'The'} findings have no places: {why}")
    return placed


def place_case(
    oracle: Oracle, case: Case, earlier: Sequence[Finding]
) -> tuple[tuple[Place, ...], list[str]]:
    """`earlier` are the findings of the run that the case came from, if any, with its own first."""
    ledger, batch = Ledger(entries=tuple(earlier[1:])), Batch.of([case])
    outcome = oracle.run(batch, frozenset())
    if not outcome.death and not outcome.comparison.wrong.any()[0]:
        return (), []
    finding = Finding(id="", kind="crash", summary="", case=as_text([case]))
    if not outcome.death:
        seen = outcome.comparison
        still_holds = bool(earlier) and not seen.under(ledger.causes).wrong.any()[0]
        finding = replace(
            earlier[0] if still_holds else finding,
            kind="mismatch",
            case=finding.case,
            differences=with_reads(seen, seen.wrong.words != 0)[1],
        )
        ledger = ledger if still_holds else Ledger()
    placed = place(oracle, ledger, [finding], Deadline())
    return placed.places.get(finding.id, ()), placed.advice


class Placer(ExitStack):
    def __init__(self, oracle: Oracle, ledger: Ledger, advice: list[str]) -> None:
        super().__init__()
        assert isinstance(oracle.runner.target, SourceTarget)
        self._oracle, self._target, self._ledger = oracle, oracle.runner.target, ledger
        self._advice = advice
        if sys.platform != "linux":
            raise TargetError("they need Linux")
        ledger.prepare(oracle)
        oracle.runner.start()
        self.build = self._built("tracing")
        self._sources = Sources(each for each in self.build.sources if Path(each).is_file())
        self._tracing = self.enter_context(Tracing(self.build))
        self._advise(self.build.advice)

    def _built(self, variant: Variant) -> Build:
        assert self._target.build
        if (build := built(self._target.recipe, variant)).error:
            raise TargetError(build.error)
        if not self._target.build.is_current:
            raise TargetError("the source changed during the run")
        return build

    def _advise(self, advice: str) -> None:
        self._advice += [advice] if advice and advice not in self._advice else []

    def places_of(self, finding: Finding) -> tuple[Place, ...]:
        if finding.kind in ("crash", "hang"):
            return self._of_a_death(Batch.of(finding.cases()))
        experiment = experiment_for(self._oracle, finding, self._ledger.causes)
        if finding.kind != "mismatch" or not experiment:
            return ()
        if not (moments := self.moments_of(experiment)):
            return self._of_undefined_behaviour(experiment.cases[:1])
        found = self.suspects_for(finding, moments)
        return tuple(
            self._place(
                each.line,
                each.function,
                chance,
                via=self._caller_of(each),
                value=_value_at(each.user or each.line, moments) or finding.differences[0],
            )
            for each, chance in ranking.likeliest(found, ranking.weights_for(self.build.has_values))
        )

    @property
    def stacks(self) -> Sequence[Stack]:
        return self._tracing.stacks

    def suspects_for(self, finding: Finding, moments: Moments) -> list[Suspect]:
        return suspects(finding, moments, self._reach, self._sources)

    def moments_of(self, experiment: Experiment) -> Moments | None:
        """Of the cases that both builds answer alike. None if the finding's own is not one."""
        # Some emulators copy every register at every step.
        most = max(_MOST_EVENTS // len(self._traced(experiment.cases[:1]).events), _FEWEST_CASES)
        turns = np.where(
            experiment.failing, experiment.failing.cumsum(), (~experiment.failing).cumsum()
        )
        experiment = experiment.of(turns <= most // 2)
        cases = experiment.cases
        logs = [self._traced(cases[each : each + 1]) for each in range(len(cases))]
        is_alike = np.array([_is_alike(log, experiment, at) for at, log in enumerate(logs)])
        if not is_alike[0]:
            return None
        if not is_alike.all():
            for each in self._of_undefined_behaviour(cases[~is_alike][:1]):
                self._advise(f"{each}: {each.remark}")
        alike = [log for log, is_kept in zip(logs, is_alike, strict=True) if is_kept]
        return Moments(experiment.of(is_alike), alike, self._tracing.stacks)

    def _traced(self, case: Batch) -> Log:
        if self._ledger.scrub:
            self._tracing.run(self._ledger.scrub)
        return self._tracing.run(case)

    @cached_property
    def _reach(self) -> Reach:
        rng, reach = np.random.default_rng(0), defaultdict(set)
        actions = [*(COMMAND | each for each in DEFINED), *(WRITE | each for each in SIDE_EFFECTS)]
        for action in actions:
            cases = probes([action], 64, rng)
            cases = cases[~self._oracle.skips(cases)]
            spent = 0
            for each in rng.permutation(len(cases))[:_SURVEY].tolist():
                if spent > _MOST_EVENTS // _FEWEST_CASES:
                    break
                log = self._tracing.run(cases[each : each + 1])
                spent += len(log.events)
                steps = np.flatnonzero(log.events["kind"] == STEP)
                during = np.repeat(log.events["first"][steps], np.diff([*steps, len(log.events)]))
                for pair in np.unique(log.stacks << 16 | during.astype(np.intp)).tolist():
                    for frame in self._tracing.stacks[pair >> 16]:
                        reach[frame[:2]].add(pair & 0xFFFF)
        return reach

    def _caller_of(self, suspect: Suspect) -> Line | None:
        """Of a macro, or of a function that is called from more than one line."""
        callers = {
            stack[depth - 1][:2]
            for stack in self._tracing.stacks
            for depth in range(1, len(stack))
            if stack[depth].function == suspect.function
        }
        is_shared = suspect.user or len(callers) > 1
        return (
            max(suspect.callers, key=suspect.callers.__getitem__, default=None)
            if is_shared
            else None
        )

    def _of_a_death(self, cases: Batch) -> tuple[Place, ...]:
        self._tracing.restart()
        logs = (self._tracing.run(cases[each : each + 1]) for each in range(len(cases)))
        if not (log := next((each for each in logs if each.answers is None), None)):
            return self._of_undefined_behaviour(cases[-1:])
        if not (stack := _last_stack(log, self._tracing.stacks)):
            return ()
        remark = "It loops here." if log.overflowed else "It ends here."
        return (self._place_at(stack, remark),)

    def _of_undefined_behaviour(self, case: Batch) -> tuple[Place, ...]:
        """For a case that the optimised build and the tracing one answer differently."""
        self._tracing.restart()
        self._oracle.restart()
        plain, fast = self._traced(case).answers, self._oracle.runner.ask(case).answers
        if plain and fast and not (plain ^ fast).any()[0]:
            return ()  # it was what an earlier case had left
        if self._target.recipe.language == "c":
            with Tracing(self._built("checking")) as checking:
                log = checking.run(case)
            for at in np.flatnonzero(log.events["kind"] == UNDEFINED)[:1].tolist():
                act = UNDEFINED_ACTS[int(log.events["first"][at])]
                remark = f"Undefined behaviour: {act}, and builds of your code answer differently."
                return (self._place_at(checking.stacks[log.stacks[at]], remark),)
        self._advise(
            "An optimised and a plain build of your code answer differently, and UBSan names no "
            "line. Look for a read of unset memory, a pointer of the wrong type, or operands "
            "whose order matters."
        )
        return ()

    def _place_at(self, stack: Stack, remark: str) -> Place:
        via = stack[-2][:2] if len(stack) > 1 else None
        return self._place(stack[-1][:2], stack[-1].function, 1.0, via=via, remark=remark)

    def _place(
        self,
        line: Line,
        function: str,
        chance: float,
        via: Line | None,
        value: Difference | None = None,
        remark: str = "",
    ) -> Place:
        first = max(line[1] - _AROUND, 1)
        excerpt = self._sources.text[line[0]][first - 1 : line[1] + _AROUND]
        return Place(
            file=_shown(line[0]),
            line=line[1],
            function=function,
            chance=chance,
            via=f"{_shown(via[0])}:{via[1]}" if via else "",
            value=value,
            remark=remark,
            first_line=first,
            excerpt=tuple(each.expandtabs(4).rstrip()[:_LONGEST_LINE] for each in excerpt),
        )


def _is_alike(log: Log, experiment: Experiment, case: int) -> bool:
    """Where the finding shows. Another register may hold what an earlier case left in it."""
    rows = experiment.wrong.words.any(axis=1)
    given = experiment.actual.words[rows, case]
    return log.answers is not None and bool((log.answers.words[rows, 0] == given).all())


def _shown(file: str) -> str:
    path, here = Path(file), Path.cwd().resolve()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def _last_stack(log: Log, stacks: Sequence[Stack]) -> Stack:
    if log.overflowed:  # the first line of the outermost function that is still busy
        busy = filter(None, (stacks[each] for each in log.stacks[-_LAST_EVENTS:].tolist()))
        return min(busy, key=lambda stack: (len(stack), stack[-1].line), default=())
    frames = log.stacks[log.events["kind"] == DEATH][::-1].tolist()
    return tuple(e for each in frames for e in stacks[each]) or stacks[log.stacks[-1]]


def _value_at(line: Line, moments: Moments) -> Difference | None:
    """The first wrong one that it stores in the finding's own case, or has a helper store."""
    nodes, console = list(moments.theirs), model_values(moments.experiment.cases[:1], frozenset())
    right = {(step, node.place): int(value[0]) for (step, node), value in console.items()}
    wrong = (moments.labels == Label.WRONG) & (moments.kinds == STORE) & moments.present[:, 0]
    under = [
        e for e in np.flatnonzero(wrong).tolist() if line in (f[:2] for f in moments.stacks[e])
    ]
    for moment in sorted(under, key=lambda each: moments.stacks[each][-1][:2] != line):
        for step, node in (nodes[each] for each in moments.their_nodes(moment)):
            given, expected = int(moments.theirs[step, node][0]), right.get((step, node.place))
            if node.label and expected is not None and expected != given:
                return Difference(node.label, expected, given)
    return None
