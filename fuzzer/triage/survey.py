"""When a shard diverges, work out which bugs the target has.

The evidence is the edge corpus, which no seed changes, and variations on what diverged.
"""

from dataclasses import dataclass, replace

import numpy as np

from gtefuzz.corpora import edge_corpus
from gtefuzz.fuzzer.bench import Bench
from gtefuzz.fuzzer.generation.mutation import mutate
from gtefuzz.fuzzer.triage.diagnosis import Evidence, diagnose
from gtefuzz.fuzzer.triage.grouping import group_symptoms
from gtefuzz.fuzzer.triage.knowledge import Knowledge
from gtefuzz.fuzzer.triage.leads import Bug, Lead, NewBug, QuirkBug, Sighting
from gtefuzz.fuzzer.triage.symptoms import UNSTABLE, symptoms
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, VIA_MASK
from gtefuzz.models.commands import NUMBER_MASK, Command
from gtefuzz.models.execution import groups
from gtefuzz.models.lanes import Rows, anywhere
from gtefuzz.models.observation import input_fields

_VARIATIONS = 2048
_STARTS = 4
_EXAMINED = 256
_SPREAD = 64


@dataclass(frozen=True)
class Survey:
    knowledge: Knowledge
    leads: list[Lead]


def survey(
    bench: Bench, knowledge: Knowledge, suspects: Batch, candidates: tuple[str, ...]
) -> Survey:
    """`candidates` are the quirks that may be named."""
    rng = np.random.default_rng(0)
    cases = [
        edge_corpus.load().cases,
        suspects,
        _variations(suspects, rng),
        _as_other_commands(suspects[-_SPREAD:]),
    ]
    evidence = _gather(bench, knowledge, Batch.join(cases))
    # The CPU's bugs must not count against a quirk of the arithmetic.
    on_cpu = anywhere(evidence.cases.ops & VIA_MASK)
    blocks, evidence = evidence.cases[on_cpu], evidence[np.flatnonzero(~on_cpu)]
    quirks = diagnose(evidence, candidates, knowledge.quirks)
    if new := sorted(quirks - knowledge.quirks):
        shown = [evidence.cases[evidence.verdicts(name, quirks).matters] for name in new]
        fresh = _gather(bench, knowledge, Batch.join([_variations(each, rng) for each in shown]))
        if (fresh.costs(quirks) > 0).any():
            joined = Batch.join([evidence.cases, fresh.cases])
            evidence = Evidence(joined, np.hstack([evidence.actual, fresh.actual]), bench.compared)
            quirks = diagnose(evidence, candidates, quirks)

    bugs: list[tuple[Bug, Rows]] = [
        (QuirkBug(quirks, name), np.flatnonzero(evidence.verdicts(name, quirks).agrees))
        for name in sorted(quirks)
    ]
    spread = _as_other_commands(_rarest_divergences(evidence, quirks))
    everything = Batch.join([evidence.cases, blocks, knowledge.permitted(spread)])
    unexplained = _unexplained(bench, replace(knowledge, quirks=quirks), everything)
    found = tuple(bug.group for bug, _ in unexplained)
    leads = [_lead(bench, bug, everything, cases) for bug, cases in (*bugs, *unexplained)]
    return Survey(replace(knowledge, quirks=quirks, groups=found), leads)


def _gather(bench: Bench, knowledge: Knowledge, cases: Batch) -> Evidence:
    """Divergences that depend on the cases before them are left out."""
    cases = knowledge.permitted(cases)
    actual = bench.ask(cases)
    wrong = np.flatnonzero(anywhere(bench.wrong_bits(cases, actual, bench.expected(cases))))[::-1]
    stable = np.ones(len(cases), bool)
    if len(wrong):
        again = cases[wrong]
        stable[wrong] = ~anywhere(bench.wrong_bits(again, bench.ask(again), actual[:, wrong]))
    return Evidence(cases[stable], actual[-64:, stable], bench.compared)


def _unexplained(bench: Bench, knowledge: Knowledge, cases: Batch) -> list[tuple[NewBug, Rows]]:
    quirks = knowledge.quirks
    actual = bench.ask(cases)
    wrong = np.flatnonzero(anywhere(bench.wrong_bits(cases, actual, bench.expected(cases, quirks))))
    shown = symptoms(bench, cases[wrong], actual[:, wrong], quirks) if len(wrong) else {}
    shown = {each: wrong[rows] for each, rows in shown.items() if each.output != UNSTABLE}
    # Groups that still show keep their ids, whatever else has come to light.
    kept = replace(knowledge, groups=tuple(g for g in knowledge.groups if g.core & shown.keys()))
    tested = {COMMAND | command for command in Command} - knowledge.excluded
    new = group_symptoms(
        [each for each in shown if not kept.group_of(each)], tested, knowledge.familiar
    )
    return [
        (
            NewBug(quirks, group),
            np.concatenate([shown[each] for each in sorted(group.core & shown.keys())]),
        )
        for group in (*kept.groups, *new)
    ]


def _lead(bench: Bench, bug: Bug, cases: Batch, showing: Rows) -> Lead:
    sizes = np.count_nonzero(cases.state[:, showing], axis=0) + 8 * cases[showing].lengths()
    order = showing[np.argsort(sizes, kind="stable")]
    # The simplest, and a spread of the rest in case those all show another bug as well.
    order = np.concatenate([order[:_EXAMINED], order[_EXAMINED :: 1 + len(order) // _EXAMINED]])
    batch = cases[order]
    actual = bench.ask(batch)
    for alone in (True, False):
        if len(best := np.flatnonzero(anywhere(bug.spoilt(bench, batch, actual, alone)))):
            break
    else:
        best = np.arange(1)
    singles = showing[cases[showing].lengths() <= 1]
    actions = cases[singles if len(singles) else order[best[:1]]].last_actions()
    if isinstance(bug, NewBug):  # in a sequence, the last command need not be the one at fault
        actions = actions[np.isin(actions, [symptom.action for symptom in bug.group.absorbs])]
    first = int(order[best[0]])
    sighting = Sighting(cases[max(0, first - 64) : first + 1], actual[:, best[:1]])
    return Lead(bug, alone, batch[best[:_STARTS]], sighting, frozenset(actions.tolist()))


def _variations(cases: Batch, rng: np.random.Generator) -> Batch:
    varied = cases[np.sort(rng.integers(len(cases), size=_VARIATIONS))]
    for action, members in groups(varied.last_actions()):
        is_command = action & KIND_MASK == COMMAND
        everything = [field for register in reg.STORED for field in reg.FIELDS[register]]
        fields = input_fields(action & NUMBER_MASK) if is_command else everything
        state = varied.state[:, members].copy()
        mutate(state, fields, 2, rng)
        varied.state[:, members] = state
    return varied


def _rarest_divergences(evidence: Evidence, quirks: frozenset[str]) -> Batch:
    """A case for each of the rarest sets of wrong registers, which other commands may share."""
    wrong = evidence.wrong_bits(quirks) != 0
    diverging = np.flatnonzero(anywhere(wrong))
    _, firsts, counts = np.unique(
        np.packbits(wrong[:, diverging], axis=0), axis=1, return_index=True, return_counts=True
    )
    return evidence.cases[diverging[firsts[np.argsort(counts, kind="stable")[:_SPREAD]]]]


def _as_other_commands(cases: Batch) -> Batch:
    """Each state under every command and with each vertex first, to see how far a bug reaches."""
    cases = cases[anywhere(cases.ops[:1] == COMMAND)]
    if not len(cases):
        return cases
    options = cases.values[0] & ~np.uint32(NUMBER_MASK)
    vertices, rest = np.split(cases.state, [reg.RGBC])
    states = [np.vstack([np.roll(vertices, 2 * turn, axis=0), rest]) for turn in range(3)]
    return Batch.join(
        [Batch.of_commands(state, options | int(each)) for state in states for each in Command]
    )
