"""The ledger: every bug that is known, and the wrong answers that each accounts for.

Its entries are the run's findings. Triage may add to them, but only as new ones. So a run with no
new entry met no wrong cell but those that the baseline vouched for, as it was stored.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from msgspec import structs

from gtefuzz.corpora.records import Finding
from gtefuzz.fuzzer.execution.comparison import Comparison, in_both
from gtefuzz.fuzzer.execution.oracle import Oracle, Problem
from gtefuzz.fuzzer.execution.runner import Death, Runner
from gtefuzz.fuzzer.execution.second_tries import TRIES, as_met, asked_again
from gtefuzz.fuzzer.ledger import triggers, ways
from gtefuzz.fuzzer.ledger.spread import excused
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND
from gtefuzz.models.causes import NO_CAUSES, Causes
from gtefuzz.models.commands import Command
from gtefuzz.models.lanes import Mask, anywhere

_FEWEST_CASES = 2000  # that a question may take, however short the run; they show 99% of faults

Shown = list[tuple[str, Mask]]  # an entry's id, and the cases that it vouched for


@dataclass(frozen=True)
class Ledger:
    commands: tuple[Command, ...] = tuple(Command)  # those that the run may send
    cases: int | None = None  # that the run was limited to
    entries: tuple[Finding, ...] = ()
    accepted: frozenset[str] = frozenset()  # the ids of those that stand as the user stored them
    has_model: bool = True  # whether the target is compared with one, which causes can change
    scrub: Batch | None = None  # for a target with registers that a write does not reach
    against_crashes: tuple[Finding, ...] = ()  # of the --against target
    pauses: int = 0  # silences of the target that did not repeat

    # Entries

    def __getitem__(self, name: str) -> Finding:
        return next(each for each in self.entries if each.id == name)

    def entering(self, entry: Finding) -> "Ledger":
        """In the place of any with its id. Only the baseline can make an entry known."""
        others = tuple(each for each in self.entries if each.id != entry.id)
        accepted = self.accepted - {entry.id} if entry.status == "new" else self.accepted
        return replace(self, entries=(*others, entry), accepted=accepted)

    def restoring(self, entry: Finding, earlier: "Ledger") -> "Ledger":
        """With the standing that the entry had in an earlier ledger."""
        return replace(self, accepted=self.accepted | earlier.accepted & {entry.id}).entering(entry)

    def amending(self, name: str, **changes: object) -> "Ledger":
        return self.entering(structs.replace(self[name], **changes))

    def without(self, name: str) -> "Ledger":
        return replace(self, entries=tuple(each for each in self.entries if each.id != name))

    def waking(self, names: Iterable[str]) -> "Ledger":
        """An entry whose own case passes may have only shrunk."""
        for name in sorted({*names} & {e.id for e in self.entries if e.status == "fixed"}):
            self = self.amending(name, status="known" if name in self.accepted else "new")
        return self

    @cached_property
    def live(self) -> list[Finding]:
        return [each for each in self.entries if each.status != "fixed"]

    @cached_property
    def causes(self) -> Causes:
        """The target is compared with a model that has these."""
        return frozenset(each.cause for each in self.live if each.cause and self.has_model)

    @cached_property
    def symptoms(self) -> list[Finding]:
        """Those that go by their outputs."""
        mismatches = (each for each in self.live if each.kind == "mismatch")
        return [each for each in mismatches if each.claim.outputs and not each.cause]

    @cached_property
    def _fatal(self) -> list[Finding]:
        fatal = (each for each in self.live if each.claim.trigger is not None)
        return [*fatal, *self.against_crashes]

    @cached_property
    def _vouchers(self) -> list[Finding]:
        return [e for e in self.entries if e.status != "fixed" or e.id in self.accepted]

    @cached_property
    def _flakes(self) -> list[Finding]:
        return [each for each in self._vouchers if each.kind == "flaky"]

    @property
    def is_modelled(self) -> bool:
        """Whether the model gives every wrong answer, so that lean cases can be judged."""
        modelled = (each.cause or each.claim.way or each.claim.stalls for each in self.live)
        return self.has_model and not self.scrub and all(modelled)

    # What to send

    def share_of_cases(self, parts: int = 1) -> int:
        """For a question to the target, which should cost no more than the run does."""
        return max(self.cases or 1 << 30, _FEWEST_CASES) // max(1, parts)

    def prepare(self, oracle: Oracle) -> None:
        oracle.skips = self.skips
        oracle.runner.scrub_with(self.scrub)
        oracle.runner.allow_pauses(self.pauses > 0)

    def skips(self, batch: Batch) -> Mask:
        """The cases with a command that was not asked for, or that would kill the target."""
        return self.unwanted(batch) | self.fatal(batch)

    def fatal(self, batch: Batch) -> Mask:
        covered = np.zeros(len(batch), bool)
        for entry in self._fatal:
            covered |= triggers.covers(entry.claim, batch)
        return covered

    @property
    def skips_every_command(self) -> bool:
        whole = (each.claim.actions for each in self._fatal if not each.claim.trigger)
        return bool(self.commands) and {COMMAND | e for e in self.commands} <= {*chain(*whole)}

    def excluded(self) -> tuple[str, ...]:
        """In words."""
        return tuple(
            triggers.describe(each.claim)
            + " (on the --against target)" * (each in self.against_crashes)
            for each in self._fatal
        )

    def spared(self) -> Batch:
        """The cases that are known to survive a crash that no trigger fits."""
        prints = (each.claim.fingerprint for each in self._fatal if each.claim.fingerprint)
        return Batch.join([Batch.none(), *map(triggers.marked, prints)])

    def unwanted(self, batch: Batch) -> Mask:
        others = [COMMAND | each for each in Command if each not in self.commands]
        return anywhere(np.isin(batch.actions(), others)) if others else np.zeros(len(batch), bool)

    # Vouching

    def vouching_for(self, runner: Runner, death: Death) -> Finding | None:
        for flake in (each for each in self._flakes if death.kind in each.claim.outputs):
            claim, actions = flake.claim, list(flake.claim.actions)
            # Half, since what a message held beyond the fatal step counts as well.
            is_due = all(2 * death.served[name] >= count for name, count in claim.after.items())
            is_inside = not actions or np.isin(death.cases.actions(), actions).any()
            tries = (death.is_like(runner.send(death.cases)) for _ in range(TRIES))
            if is_due and is_inside and not (death.alone and all(tries)):
                return flake
        alike = (e for e in self._vouchers if e.kind == death.kind and not e.claim.fingerprint)
        if not death.alone or not (fatal := [e for e in alike if e.claim.trigger is not None]):
            return None
        cases = Batch.join([death.cases, as_met(runner, death.cases)])
        return next((each for each in fatal if triggers.covers(each.claim, cases).any()), None)

    def judge(self, oracle: Oracle, seen: Comparison) -> tuple[Answers, Shown]:
        """The wrong cells that nothing vouches for. Some take a second try to tell."""
        left, shown = self.beyond_entries(seen)
        left = self._beyond_ways(oracle, seen, left, shown)
        if not self._flakes or not left.any().any():
            return left, shown
        # Together, since two may strike in one sequence.
        reaches = [excused(each.claim, seen.cases).words for each in self._flakes]
        suspects = left.any() & ~anywhere(left.words & ~np.bitwise_or.reduce(reaches))
        struck = [suspects & anywhere(left.words & each) for each in reaches]
        for _ in range(TRIES):
            if not suspects.any():
                break
            again = self.beyond_entries(asked_again(oracle, seen[suspects]))[0]
            left.words[:, suspects] = in_both(left[suspects], again).words
            suspects &= left.any()
        shown += [(e.id, cases & ~suspects) for e, cases in zip(self._flakes, struck, strict=True)]
        return left, shown

    def beyond_entries(self, seen: Comparison) -> tuple[Answers, Shown]:
        """As `judge`, but with no second try: by the causes and the symptoms alone."""
        seen = seen.under(self.causes)
        left, shown = Answers(seen.wrong.words.copy()), Shown()
        for entry in self.symptoms if len(seen) else ():
            reach = excused(entry.claim, seen.cases).words
            shown.append((entry.id, anywhere(seen.wrong.words & reach)))
            left.words[:] &= ~reach
        return self._beyond_shrunk(seen, left, shown), shown

    def beyond_causes(self, seen: Comparison) -> tuple[Answers, Shown]:
        return replace(self, entries=tuple(e for e in self.entries if e.cause)).beyond_entries(seen)

    def _beyond_shrunk(self, seen: Comparison, left: Answers, shown: Shown) -> Answers:
        """An accepted bug may be gone from some commands, or from the case that was stored."""
        for name, causes in self._shrunk_forms():
            if not (cases := left.any()).any():
                break
            left.words[:, cases] = in_both(left[cases], seen[cases].under(causes).wrong).words
            shown += [(name, cases & ~left.any())] if name else []
        return left

    def _shrunk_forms(self) -> Iterator[tuple[str, Causes]]:
        stored = [e for e in self.entries if e.cause and e.id in self.accepted and self.has_model]
        if stored:
            yield "", self.causes - {each.cause for each in stored}
        for entry in stored:
            yield entry.id if entry.status == "fixed" else "", self.causes ^ {entry.cause or ""}

    def _beyond_ways(
        self, oracle: Oracle, seen: Comparison, left: Answers, shown: Shown
    ) -> Answers:
        by_way = {each.claim.way: each for each in self.live if each.claim.way}
        if not by_way or not left.any().any():
            return left
        mended, plain = ways.mended(oracle, seen, left, lambda some: self.beyond_entries(some)[0])
        doubted = plain.any()
        for way, cases in mended.items():
            entry = by_way.get(way)
            actions = list(entry.claim.actions) if entry else []
            inside = anywhere(np.isin(ways.with_reserved_bits(seen.cases), actions))
            inside |= bool(entry and not actions)
            doubted |= cases & ~inside
            shown += [(entry.id, cases & inside)] if entry else []
        return Answers(left.words * doubted)

    def refuted_by(self, seen: Comparison) -> Causes:
        """Those that make cells wrong which the target gets right, where no other bug may have."""
        left = self.beyond_entries(seen)[0]
        spoilt = left.words * (in_both(left, seen.under(NO_CAUSES).wrong).words == 0)
        causes = self.causes if spoilt.any() else NO_CAUSES
        return frozenset(
            e for e in causes if (spoilt & ~seen.under(causes - {e}).wrong.words).any()
        )

    def culprits(self, problem: Problem) -> set[str]:
        """The entries that a problem's own case shows."""
        if not (seen := problem.mismatch):
            cases = problem.death.cases if problem.death else Batch.none()
            return {each.id for each in self._fatal if triggers.covers(each.claim, cases).any()}
        shown = {name for name, cases in self.beyond_entries(seen)[1] if cases.any()}
        return shown | {name for name, _ in self.behind(seen, seen.cases)}

    def behind(self, seen: Comparison, batch: Batch) -> set[tuple[str, int]]:
        """Each cause and crash that these cases meet, with the actions that do."""
        shown = {(each.id, 0) for each in self._fatal if triggers.covers(each.claim, batch).any()}
        seen = seen.under(self.causes)
        modelled = (seen.under(NO_CAUSES).wrong.words != 0) & (seen.wrong.words == 0)
        for entry in (each for each in self.live if each.cause in self.causes):
            needed = seen.under(self.causes - {entry.cause}).wrong.words != 0
            actions = seen.cases[anywhere(modelled & needed)].last_actions()
            shown |= {(entry.id, action) for action in actions.tolist()}
        return shown
