"""Choose cases that show one finding and cases that just do not, and compute the model's values."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from gtefuzz.corpora.records import Finding
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.generation.probes import probes, tame
from gtefuzz.fuzzer.generation.variations import under_modes, variations
from gtefuzz.models import registers as reg
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, WRITE
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.causes.model import destination_of, graph_of
from gtefuzz.models.commands import DEFINED, NUMBER_MASK
from gtefuzz.models.execution import run_batch
from gtefuzz.models.graph.evaluation import Evaluation
from gtefuzz.models.graph.nodes import NOWHERE, Node
from gtefuzz.models.lanes import Lanes, Mask, Rows

_EACH_WAY = 16  # enough that two values are seldom equal in all by chance
_POOL = 256  # of each style, to choose from


@dataclass(frozen=True)
class Experiment:
    """Its cases have the same steps. The first is the finding's own, and those that fail lead."""

    cases: Batch
    failing: Mask
    actual: Answers
    wrong: Answers  # the bits that this finding spoils
    causes: Causes  # all that are known of the target
    others: Causes  # those but the finding's

    def of(self, chosen: Mask | Rows) -> "Experiment":
        parts = self.cases[chosen], self.failing[chosen], self.actual[chosen], self.wrong[chosen]
        return Experiment(*parts, self.causes, self.others)


def experiment_for(oracle: Oracle, finding: Finding, causes: Causes) -> Experiment | None:
    """None if its case does not fail now."""
    rng, others = np.random.default_rng(0), causes - {finding.cause}
    own = Batch.of(finding.cases()[-1:]).trimmed()
    seen = oracle.compare(Batch.join([own, _near(own, rng)]), others)
    if not len(seen) or seen.positions[0]:
        return None
    if finding.cause:
        theirs = run_batch(seen.cases, model_with(causes))
        wrong, noise = theirs ^ seen.expected, (theirs ^ seen.actual).words != 0
        wrong.registers[~seen.compared] = 0
        is_clear = ~(noise & (wrong.words != 0)).any(axis=0)
    else:
        wrong, is_own = Answers(seen.wrong.words.copy()), seen.wrong.words[:, 0] != 0
        is_clear = (wrong.words[is_own] != 0).any(axis=0) | ~wrong.any()
        is_own[-64:] |= [name in finding.registers for name in reg.NAMES]
        noise = (wrong.words != 0) & ~is_own[:, None]
        wrong.words[~is_own] = 0
    if not seen.wrong.any()[0] or not wrong.any()[0]:
        return None
    # Other bugs with no cause would leave their marks too.
    order = np.argsort(noise.sum(axis=0), kind="stable")
    order, failing = order[is_clear[order] & (order > 0)], wrong.any()
    chosen = [0, *order[failing[order]][: _EACH_WAY - 1], *order[~failing[order]][:_EACH_WAY]]
    return Experiment(seen.cases, failing, seen.actual, wrong, causes, others).of(np.array(chosen))


def _near(own: Batch, rng: Generator) -> Batch:
    """A minimal case is mostly zeros, which would match anything. So these fill it with values."""
    last = int(own.last_actions()[0])
    is_command = last & KIND_MASK == COMMAND and last & NUMBER_MASK in DEFINED
    number = last & NUMBER_MASK if is_command else min(DEFINED)
    donors = Batch.join([probes([COMMAND | number], _POOL, rng), tame([number], _POOL, rng)])
    donors = donors[rng.integers(len(donors), size=4 * _POOL)]
    modes = Batch.join([own, own, under_modes(own)])
    cases = Batch.join(
        [variations(own, _POOL, rng), modes[rng.integers(len(modes), size=3 * _POOL)]]
    )
    cases.state[:, -_POOL:] = donors.state[:, -_POOL:]
    share = rng.uniform(0.3, 1.3, len(cases))
    for field in (field for register in reg.STORED for field in reg.FIELDS[register]):
        row, mask = cases.state[field.register], np.uint32(field.mask)
        row |= donors.state[field.register] & mask * (
            (row & mask == 0) & (rng.random(len(row)) < share)
        )
    for step in np.flatnonzero(own.ops[:, 0] & KIND_MASK == WRITE):
        cases.values[step, ::2] = rng.choice(donors.state.ravel(), len(cases) // 2)
    return cases[rng.permutation(len(cases))]


def actions_of(cases: Batch) -> list[int]:
    """Each step that the target takes for one of them."""
    steps = filter(None, cases.actions()[:, 0].tolist())
    return [*(WRITE | each for each in reg.STORED), *steps, *(READ | each for each in range(64))]


def model_values(cases: Batch, causes: Causes) -> dict[tuple[int, Node], Lanes]:
    """Of each node, in each step."""
    zeros = np.zeros(len(cases), np.int64)
    registers = dict.fromkeys(range(NOWHERE + 1), zeros)
    values: dict[tuple[int, Node], Lanes] = {}
    inputs = [*cases.state[list(reg.STORED)], *cases.values[cases.ops[:, 0] != 0], *[zeros] * 64]
    for step, (action, given) in enumerate(zip(actions_of(cases), inputs, strict=True)):
        if action & KIND_MASK == COMMAND:
            if (number := destination_of(causes, action & NUMBER_MASK)) not in DEFINED:
                continue
            action = COMMAND | number
        graph, earlier = graph_of(causes, action), dict[Node, Lanes]()
        for _ in range(graph.passes):
            word = given.astype(np.int32).astype(np.int64)
            evaluation = Evaluation(registers, {action: word}, graph.rewrites, earlier)
            evaluation.run(graph.tape)
            earlier = evaluation.values
        registers = registers | evaluation.stored | {NOWHERE: zeros}
        values |= {(step, node): value + zeros for node, value in earlier.items()}
    return values
