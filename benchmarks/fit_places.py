"""Fit the weights of fuzzer/places/weights.toml, and score each group with those of the others.

A run is a folder with the report.json of a `source:` target, and a bugs.json that lists
`{"id": FINDING, "bug": WHAT, "lines": ["gte.c:212"], "functions": ["rtps"]}`.
places.py makes such runs.
"""

import argparse
import json
import pickle
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import tomlkit
from common import print_table

from gtefuzz.adapters.source.tracing import LOAD, STORE, Log
from gtefuzz.corpora.records import read_result
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.places import ranking
from gtefuzz.fuzzer.places.clues import Suspect
from gtefuzz.fuzzer.places.experiment import experiment_for
from gtefuzz.fuzzer.places.moments import Moments
from gtefuzz.fuzzer.places.placing import Placer
from gtefuzz.fuzzer.triage.leftovers import scrubber

_PENALTY, _ROUNDS, _STEP = 0.3, 120, 0.1


@dataclass
class Example:
    name: str
    suspects: dict[str, list[Suspect]]  # with `values`, and with `lines` alone as under gcc
    bugs: set[str]
    lines: set[str]
    functions: set[str]
    certain: list[Suspect]  # the place of a crash, or of undefined behaviour

    def is_right(self, suspect: Suspect) -> bool:
        return f"{Path(suspect.line[0]).name}:{suspect.line[1]}" in self.lines


def _without_values(log: Log) -> Log:
    kept = ~np.isin(log.events["kind"], (LOAD, STORE))
    return Log(log.events[kept], log.stacks[kept], log.answers, log.overflowed)


def examples_in(folder: Path) -> list[Example]:
    result, bugs = read_result(folder), json.loads((folder / "bugs.json").read_text())
    ledger, examples = Ledger(entries=result.findings), []
    oracle = Oracle(Runner(result.rooted_target or result.target))
    if leak := scrubber(oracle.runner, ledger.skips):
        ledger = replace(ledger, scrub=leak[0])
    with oracle.runner, Placer(oracle, ledger, []) as placer:
        for finding in result.findings:
            own = [each for each in bugs if each["id"] == finding.id]
            known = ({e for bug in own for e in bug.get(k, ())} for k in ("lines", "functions"))
            bugs_of_it = {f"{folder} {each['bug']}" for each in own}
            example = Example(
                f"{folder} {finding.id} [{finding.cause}]", {}, bugs_of_it, *known, []
            )
            examples += [example] if own else []
            experiment = experiment_for(oracle, finding, ledger.causes)
            if experiment and (moments := placer.moments_of(experiment)):
                logs = [_without_values(each) for each in moments.logs]
                blind = Moments(moments.experiment, logs, placer.stacks)
                for mode, each in (("values", moments), ("lines", blind)):
                    example.suspects[mode] = placer.suspects_for(finding, each)
            else:
                places = placer.places_of(finding)
                example.certain = [Suspect((e.file, e.line), e.function) for e in places]
    for example in examples:
        for suspect in (each for some in example.suspects.values() for each in some):
            suspect.clues = {name: value for name, value in suspect.clues.items() if value}
    return examples


def fitted(examples: list[Example], mode: str) -> dict[str, float]:
    """Those under which a right line is likeliest, by Adam's descent."""
    examples = [each for each in examples if mode in each.suspects]
    rows, right, owners = [], [], []
    for number, example in enumerate(examples):
        hits = [example.is_right(each) for each in example.suspects[mode]]
        rows += [*(each.clues for each in example.suspects[mode]), {ranking.NO_SUSPECT: 1.0}]
        right += [*hits, not any(hits)]
        owners += [number] * (len(hits) + 1)
    names = sorted({name for row in rows for name in row})
    columns = {name: at for at, name in enumerate(names)}
    at, column, value = np.array(
        [(i, columns[k], v) for i, e in enumerate(rows) for k, v in e.items()]
    ).T
    at, column, owner = at.astype(int), column.astype(int), np.array(owners)
    weights, mean, spread = np.zeros((3, len(names)))
    penalty = _PENALTY * (np.array(names) != ranking.NO_SUSPECT)
    for _ in range(_ROUNDS):
        odds = np.exp(np.bincount(at, value * weights[column], len(rows)))
        shares = [each / np.bincount(owner, each)[owner] for each in (odds, odds * right)]
        slope = np.bincount(column, value * (shares[0] - shares[1])[at]) + 2 * penalty * weights
        mean, spread = 0.9 * mean + 0.1 * slope, 0.99 * spread + 0.01 * slope**2
        weights -= _STEP * mean / (np.sqrt(spread) + 1e-9)
    return {name: round(each, 2) for name, each in zip(names, weights.tolist(), strict=True)}


def scores(
    example: Example, weights: dict[str, float], mode: str
) -> tuple[bool, bool, bool, bool, float]:
    places = ranking.likeliest(example.suspects.get(mode, []), weights)
    places = places or [(each, 1.0) for each in example.certain]
    hits = [example.is_right(each) for each, _ in places]
    named = {each.function.split("::")[-1].partition("<")[0] for each, _ in places}
    return (
        hits[:1] == [True],
        any(hits),
        bool(named & example.functions),
        not places,
        sum(c for _, c in places),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="+", type=Path, help="each a run, or a folder of runs")
    parser.add_argument("--write", type=Path, help="the weights that all the groups give")
    parser.add_argument("--afresh", action="store_true", help="not from the clues kept in a run")
    parser.add_argument("--modes", nargs="+", default=["values", "lines"], help="to score")
    parser.add_argument("--verbose", action="store_true", help="show each miss")
    options = parser.parse_args()
    groups: dict[Path, list[Example]] = defaultdict(list)
    for group in options.groups:
        for run in (each.parent for each in sorted(group.glob("**/bugs.json"))):
            if options.afresh or not (run / "clues").exists():
                (run / "clues").write_bytes(pickle.dumps(examples_in(run)))
            groups[group] += pickle.loads((run / "clues").read_bytes())
    for mode in options.modes:
        rows: list[list[object]] = []
        for group, examples in groups.items():
            weights = fitted([e for other in groups if other != group for e in groups[other]], mode)
            results = np.array([scores(each, weights, mode) for each in examples])
            best: dict[str, np.ndarray] = {}  # of a bug's findings
            for example, result in zip(examples, results, strict=True):
                best |= {each: np.maximum(best.get(each, 0), result[:3]) for each in example.bugs}
            counts = [
                len(best),
                *sum(best.values()),
                len(examples),
                *results.sum(axis=0)[[1, 3, 4]],
            ]
            rows.append([group.name, *map(round, counts)])
            for example, result in zip(examples, results, strict=True):
                if options.verbose and mode == "values" and not result[1]:
                    places = ranking.likeliest(example.suspects.get(mode, []), weights)
                    print(
                        example.name, sorted(example.lines)[:6], [(e.line[1], c) for e, c in places]
                    )
        heading = ["Bugs", "First", "Among three", "Function"]
        heading += ["Findings", "Among three", "No place", "Hits foretold"]
        print_table([f"With {mode}", *heading], rows)
    if options.write:
        examples = [each for some in groups.values() for each in some]
        tables = {mode: fitted(examples, mode) for mode in ("values", "lines")}
        options.write.write_text(
            f"# Written by benchmarks/fit_places.py.\n\n{tomlkit.dumps(tables)}"
        )


if __name__ == "__main__":
    main()
