"""Minimise a case of one bug, apart from the target's other bugs, and confirm it alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.records import Finding
from gtefuzz.fuzzer.execution.comparison import Comparison, in_both
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.second_tries import TRIES
from gtefuzz.fuzzer.ledger import ways
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.triage import findings
from gtefuzz.fuzzer.triage.minimise import Test, complexity, minimise
from gtefuzz.fuzzer.triage.symptoms import Symptom
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import NOTHING, Case, read, step_name
from gtefuzz.models.causes import NO_CAUSES, Causes, model_with
from gtefuzz.models.execution import run_batch
from gtefuzz.models.lanes import Mask, anywhere
from gtefuzz.models.outputs import bits_of

_STARTS, _SHORT_ENOUGH = 4, 6  # shrinking can get stuck, so other starts follow a longer result
_EXAMINED = 256  # of the simplest cases, for one that shows no other bug
_STEPS_EXAMINED = 4  # likewise
_FIRST_CANDIDATES = 16  # on a slow target, the simplest often spare it the rest
# Fresh processes. A flake that strikes every other time passes one of 8, all but once in 256.
# A whole emulator takes seconds to start, so it gets fewer.
_TRIES_ALONE, _SLOW_TRIES_ALONE, _RESTARTS_A_TRY = 8, 2, 24


class Apart(Enum):
    """How far a case keeps clear of the target's other bugs, the best first."""

    WHOLLY = auto()
    IN_ITS_READS = auto()  # so that it still passes once this bug is fixed
    NOT = auto()


# Given a comparison with the reference, the wrong answers in it that show one bug.
Blame = Callable[[Comparison, Apart], Mask]


@dataclass(frozen=True)
class Shown:
    """A bug's smallest case."""

    seen: Comparison  # of that case, with the reference
    blamed: Mask
    original: Case
    minimised: bool = True
    remark: str = ""  # of the target's adapter

    def confirmed(
        self, summary: str, others: Sequence["Shown"] = (), **fields: object
    ) -> findings.Confirmed:
        """`others` show it in other commands, and go before its own case in the file."""
        texts = []
        for each in (*others, self):
            case, differences = findings.with_reads(each.seen, each.blamed)
            name = step_name(int(each.seen.cases.last_actions()[0])).lower() if others else ""
            comment = findings.comment(summary, differences)
            texts.append(format_cases([replace(case, name=name)], comment))
        finding = Finding(
            kind="mismatch",
            summary=summary,
            case="".join(texts),
            differences=differences,
            minimised=self.minimised,
            **fields,  # type: ignore[arg-type]
        )
        return findings.Confirmed(finding, findings.as_text([self.original]))


def confirm_cause(
    oracle: Oracle, cause: str, causes: Causes, showing: Sequence[Comparison]
) -> "Shown | None":
    """From the first step that shows it with no other bug, since that is the simplest."""
    blame, best = _blaming_cause(cause, causes), []
    for seen in showing[:_STEPS_EXAMINED]:
        best.append((_best_starts(blame, seen), seen))
        if best[-1][0][1] is Apart.WHOLLY:
            break
    return confirm(oracle, blame, min(best, key=lambda each: each[0][1].value)[0][0], cause)


def _blaming_cause(cause: str, causes: Causes) -> Blame:
    def blame(seen: Comparison, apart: Apart) -> Mask:
        wrong: Mask = seen.wrong.words != 0
        if apart is Apart.WHOLLY:
            return wrong & ~seen.under(frozenset({cause})).wrong.any()
        others = seen.under(causes - {cause})
        wrong &= (seen.under(causes).wrong.words == 0) & (others.wrong.words != 0)
        return (
            wrong & (others.expected.words == seen.expected.words)
            if apart is not Apart.NOT
            else wrong
        )

    return blame


def blaming_symptom(oracle: Oracle, ledger: Ledger, symptom: Symptom) -> Blame:
    def blame(seen: Comparison, apart: Apart) -> Mask:
        others = seen.under(ledger.causes)
        left = in_both(ledger.beyond_entries(others)[0], seen.wrong)
        whole = left.words != 0
        if way := symptom.claim.way:
            mended, _ = ways.mended(oracle, others, left, lambda e: ledger.beyond_entries(e)[0])
            left.words[:, ~mended.get(way, np.zeros(len(seen), bool))] = 0
        elif symptom.core:
            left.steps[:] = 0
            left.registers[:] &= bits_of(symptom.core)[:, np.newaxis]
        actions = symptom.claim.actions
        blamed: Mask = left.words != 0
        if actions and NOTHING not in actions:
            blamed &= anywhere(np.isin(seen.cases.actions(), list(actions)))
        if apart is Apart.WHOLLY:
            blamed &= (whole == (seen.wrong.words != 0)).all(axis=0)
        return (
            blamed & (others.expected.words == seen.expected.words)
            if apart is not Apart.NOT
            else blamed
        )

    return blame


def confirm(oracle: Oracle, blame: Blame, showing: Comparison, cause: str = "") -> Shown | None:
    """None if no case that showed the bug does so alone."""
    starts, apart = _best_starts(blame, showing)
    confirming = _Confirming(oracle, lambda seen: blame(seen, apart), cause)
    cases = confirming.spelt_out(starts.cases)
    is_steady = cause or any(confirming.alone(each, tries=1) for each in cases)
    for test in confirming.tests(cases) if is_steady else ():
        with oracle.runner.within_share(0.5) as budget:
            results = []
            for start in cases:
                results.append((minimise(start, test, budget), start))
                if len(results[-1][0].steps) <= _SHORT_ENOUGH:
                    break
            finished = not budget.passed
        case, original = min(results, key=lambda result: complexity(result[0].steps))
        if result := confirming.alone(case, confirming.tries):
            remark = oracle.runner.target.remark
            return Shown(*confirming.in_its_reads(case, result), original, finished, remark)
    if oracle.runner.budget.passed:
        return Shown(starts[:1], blame(starts[:1], apart), cases[0], minimised=False)
    return None


def _best_starts(blame: Blame, showing: Comparison) -> tuple[Comparison, Apart]:
    """The simplest cases, and how far they show the bug apart from the others."""
    sizes = np.count_nonzero(showing.cases.state, axis=0) + 64 * showing.cases.lengths()
    order = np.argsort(sizes, kind="stable")
    # A spread of the rest too, in case the simplest all show another bug as well.
    order = np.concatenate([order[:_EXAMINED], order[_EXAMINED :: 1 + len(order) // _EXAMINED]])
    simplest = showing[order].under(NO_CAUSES)
    for apart in Apart:
        if (shown := anywhere(blame(simplest, apart))).any():
            return simplest[shown][:_STARTS], apart
    return simplest[:_STARTS], Apart.NOT


class _Confirming:
    def __init__(self, oracle: Oracle, blame: Callable[[Comparison], Mask], cause: str) -> None:
        self._oracle, self._blame, self._cause = oracle, blame, cause
        is_slow = oracle.runner.target.has_cpu
        self.tries = 1 if cause else _SLOW_TRIES_ALONE if is_slow else _TRIES_ALONE
        self._restarts = iter(
            range(_RESTARTS_A_TRY * (_SLOW_TRIES_ALONE if is_slow else _TRIES_ALONE))
        )

    def spelt_out(self, starts: Batch) -> list[Case]:
        """Where a write goes astray, a later write of zero may be what undoes it."""
        seen = self._oracle.compare(Batch.of(starts.cases()), NO_CAUSES)
        lost = seen.positions[~anywhere(self._blame(seen))]
        return [starts.case(index, with_zeros=index in lost) for index in range(len(starts))]

    def tests(self, starts: Sequence[Case]) -> Iterator[Test]:
        """The quickest first. What one candidate leaves in the target may mislead the next."""
        yield lambda cases: self._first_showing(cases, Batch.packed(cases))
        yield lambda cases: self._first_showing(cases, Batch.of(cases))
        # After a copy of itself, a candidate cannot borrow the history that it has dropped. Nor
        # can a flake on the same output pass for the bug in each of many.
        if self._first_showing(starts, Batch.of(starts), copies=TRIES):
            yield lambda cases: self._first_showing(cases, Batch.of(cases), copies=TRIES)
        yield lambda cases: next(
            (each for each, _ in zip(cases, self._restarts, strict=False) if self.alone(each, 1)),
            None,
        )

    def _first_showing(self, cases: Sequence[Case], batch: Batch, copies: int = 1) -> Case | None:
        hopeful = np.arange(len(batch))
        if self._cause:
            changed = run_batch(batch, model_with(frozenset({self._cause}))) ^ run_batch(batch)
            hopeful = np.flatnonzero(changed.any()) if changed.any().any() else hopeful[:0]
        start, count = 0, _FIRST_CANDIDATES
        while len(some := hopeful[start : start + count]):
            seen = self._oracle.compare(batch[some.repeat(copies)], NO_CAUSES)
            shows = np.zeros((len(some), copies), bool)
            shows.flat[seen.positions] = anywhere(self._blame(seen))
            for index in some[shows[:, copies > 1 :].all(axis=1)][:1]:
                return cases[int(index)]
            start, count = start + count, 8 * count
        return None

    def in_its_reads(self, case: Case, result: tuple[Comparison, Mask]) -> tuple[Comparison, Mask]:
        """A file reads only the wrong registers, but it may be another read that spoils them."""
        seen, blamed = result
        if blamed[: seen.cases.depth].any():
            return result
        last = findings.with_reads(seen, blamed)[0].steps[len(seen.cases.case(0).steps) :]
        every = tuple(read(register, 0) for register in range(64))
        for choices in ([()], [*((each,) for each in every), every]):
            cases = Batch.of([Case((*case.steps, *each, *last)) for each in choices])
            again = self._oracle.compare(cases, NO_CAUSES)
            for first in again.positions[anywhere(again.wrong.steps)][:1]:
                more = choices[first]
                return (more and self.alone(Case((*case.steps, *more)), 1)) or result
        return result

    def alone(self, case: Case, tries: int) -> tuple[Comparison, Mask] | None:
        """If it shows the bug on each of several fresh processes."""
        result = None
        for _ in range(tries):
            if self._oracle.runner.budget.passed:
                break
            seen = self._oracle.alone(Batch.of([case]), NO_CAUSES)
            remark = self._oracle.runner.target.remark
            if not (blamed := self._blame(seen)).any():
                return None
            result, self._oracle.runner.target.remark = (seen, blamed), remark
        return result
