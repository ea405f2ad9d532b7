"""Before any case is sent, each CPU check examines the target, or is refused."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gtefuzz.adapters.target import TargetError, Unsupported
from gtefuzz.fuzzer.cpu_checks import CPU_CHECKS
from gtefuzz.fuzzer.cpu_checks.check import Examined
from gtefuzz.fuzzer.execution.oracle import Oracle, Problem
from gtefuzz.fuzzer.ledger import standing
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.run.dispatch import Dispatcher
from gtefuzz.fuzzer.run.results import Results


class Checking:
    def __init__(self, chosen: Sequence[str], named: Sequence[str]) -> None:
        """A check that was not `named` came with `all`, which asks only for what the target has."""
        self._chosen, self._named = chosen, named
        self.left = list(chosen)
        self.unsupported: dict[str, str] = {}  # and why
        self.gaps: list[str] = []

    @property
    def made(self) -> list[str]:
        return [each for each in self._chosen if each not in (*self.left, *self.unsupported)]

    @property
    def refusal(self) -> str:
        return "; ".join(why for name, why in self.unsupported.items() if name in self._named)

    def run(self, dispatcher: Dispatcher, results: Results) -> None:
        """Raises TargetError if the target supports none of the checks."""
        for name in self._chosen:
            try:
                self._enter(_examined(dispatcher, name), dispatcher, results)
            except Unsupported as problem:
                self.unsupported[name] = str(problem)
                self.gaps.append(f"--check {name}: {str(problem).partition(': ')[2]}")
            self.left.remove(name)
        if self.refusal and len(self.unsupported) == len(self._chosen):
            raise TargetError(self.refusal)

    def _enter(self, examined: Examined, dispatcher: Dispatcher, results: Results) -> None:
        ledger = dispatcher.ledger
        for each in examined.findings:
            ledger = standing.with_stall(ledger, each.finding)
        originals = {each.finding.id: each.original for each in examined.findings}
        dispatcher.learn(replace(dispatcher.known, ledger=ledger, originals=originals))
        results.update(
            undefined=results.result.undefined | examined.undefined,
            remarks=(*results.result.remarks, *examined.remarks),
        )
        self.gaps += examined.gaps


def _examined(dispatcher: Dispatcher, name: str) -> Examined:
    while (examined := dispatcher.call(_examine, dispatcher.ledger, name)).death:
        before = dispatcher.ledger
        dispatcher.triage(Problem(death=examined.death))
        if (dispatcher.ledger.entries, dispatcher.ledger.pauses) == (before.entries, before.pauses):
            raise TargetError(f"cannot check {name}: {examined.death}")
    return examined


def _examine(oracle: Oracle, ledger: Ledger, name: str) -> Examined:
    check = CPU_CHECKS[name]
    if check.needs_cpu and not oracle.runner.target.has_cpu:
        raise Unsupported(f"cannot check {name}: that needs a whole emulator, not a GTE alone")
    if check.generate and oracle.against:
        try:
            oracle.against.ask(check.generate(ledger.commands, 1, np.random.default_rng(0)))
        except Unsupported:
            raise Unsupported(f"cannot check {name}: the --against target cannot") from None
    ledger.prepare(oracle)
    return check.examine(oracle) if check.examine else Examined()
