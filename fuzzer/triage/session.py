"""What triage knows as it goes from one problem to the next, and how it asks the target."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from msgspec import structs

from gtefuzz.corpora.records import Finding
from gtefuzz.fuzzer.diagnosis.explaining import Effort
from gtefuzz.fuzzer.diagnosis.focus import Focus
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Death
from gtefuzz.fuzzer.execution.second_tries import steadied
from gtefuzz.fuzzer.ledger import identity
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.triage import crashes, findings, stability
from gtefuzz.fuzzer.triage.findings import Confirmed
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import WHOLE, Case, action_name
from gtefuzz.models.causes import NO_CAUSES, Causes
from gtefuzz.models.registers import NAMES

_MOST_PAUSES = 2  # after the first a silence must last five timeouts, and two such are no accident
_SHARE_A_QUESTION = 0.05  # of the time that --time leaves


@dataclass(frozen=True)
class Known:
    ledger: Ledger
    suspects: Batch = field(default_factory=Batch.none)  # each mismatch that triage was given
    refuted: Causes = NO_CAUSES  # by a case in which the target is right
    effort: Effort = field(default_factory=Effort)
    # By id: how this run's crashes died, and the cases as they were first found.
    deaths: dict[str, str] = field(default_factory=dict)
    originals: dict[str, str] = field(default_factory=dict)


class Session:
    def __init__(self, oracle: Oracle, known: Known) -> None:
        self.oracle, self.known = oracle, replace(known, originals={})
        known.ledger.prepare(oracle)

    @property
    def ledger(self) -> Ledger:
        return self.known.ledger

    def learn(self, **changes: object) -> None:
        self.known = replace(self.known, **changes)  # type: ignore[arg-type]
        self.ledger.prepare(self.oracle)

    def enter(self, confirmed: Confirmed, superseded: Collection[Finding] = ()) -> str:
        self.learn(ledger=identity.enter(self.ledger, confirmed.finding, superseded))
        self.known.originals[name := self.ledger.entries[-1].id] = confirmed.original
        return name

    def tell_of(self, focus: Focus) -> None:
        bit = f" bit {focus.bits.bit_length() - 1}" * (focus.bits != WHOLE)
        output, step = NAMES[focus.register] + bit, action_name(focus.action)
        self.oracle.tell(f"{output} is wrong after {step}: looking for the cause")

    def ask(self, cases: Batch) -> Comparison:
        """Without the cases that flake. A crash on the way is entered, and its cases left out."""
        parts, done = [], 0
        while True:
            with self.oracle.runner.within_share(_SHARE_A_QUESTION):
                outcome = self.oracle.run(cases[done:], self.ledger.causes)
            parts.append(replace(outcome.comparison, positions=outcome.comparison.positions + done))
            if not outcome.death or not outcome.death.alone:
                break
            self.take_death(outcome.death, outcome.of_against)
            done += outcome.taken
        seen = sum(parts[1:], parts[0])
        with self.oracle.runner.within_share(_SHARE_A_QUESTION):
            steady = steadied(self.oracle, seen)
        return steady if steady is seen else steady[steady.wrong.any() == seen.wrong.any()]

    def take_death(self, death: Death, of_against: bool = False) -> None:
        runner = self.oracle.runners[of_against]
        if not of_against and (entry := self.ledger.vouching_for(runner, death)):
            self.learn(ledger=self.ledger.waking([entry.id]))
        elif death.alone and (smallest := crashes.smallest_fatal(runner, death)):
            self._take_crash(death, *smallest, of_against)
        elif not of_against:
            is_sure = death.kind == "crash" or self.ledger.pauses >= _MOST_PAUSES
            if confirmed := stability.of_death(self.oracle, self.ledger, death, is_sure):
                self.enter(confirmed)
            else:
                self.learn(ledger=replace(self.ledger, pauses=self.ledger.pauses + 1))

    def _take_crash(
        self, first: Death, case: Case, death: Death, minimised: bool, of_against: bool
    ) -> None:
        runner, ledger = self.oracle.runners[of_against], self.ledger
        manner = f"{of_against} {death.how if death.kind == 'crash' else ''}"
        others = ledger.against_crashes if of_against else ledger.entries
        alike = [each for each in others if self.known.deaths.get(each.id) == manner]
        found, same = crashes.finding_of(runner, ledger, case, death, first.cases, alike)
        found = structs.replace(found, minimised=minimised)
        if of_against:
            found = structs.replace(found, id=f"against-{len(self.known.deaths)}")
            kept = (each for each in others if each not in same)
            self.learn(ledger=replace(ledger, against_crashes=(*kept, found)))
            name = found.id
        elif same:
            for each in same[1:]:
                ledger = ledger.without(each.id)
            summary = found.summary if found.claim.fingerprint else same[0].summary
            changes = {"claim": found.claim, "commands": found.commands, "summary": summary}
            self.learn(ledger=ledger.amending(name := same[0].id, **changes))
        else:
            name = self.enter(Confirmed(found, findings.as_text([first.cases.case(0)])))
        self.learn(deaths=self.known.deaths | {name: manner})
