"""What became of a step that the CPU took wrongly, in words."""

from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, READ, TRAPPED, UNTRAPPED, WRITE, Case, Step
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.execution import run_batch
from gtefuzz.models.ways import MEANS, PLACE


def _instruction(step: Step) -> str:
    if step.kind == COMMAND:
        return "A command"
    if MEANS.of(step.op) == "memory":
        return "LWC2" if step.kind == WRITE else "SWC2"
    return f"{'M' if step.register < 32 else 'C'}{'T' if step.kind == WRITE else 'F'}C2"


def what_happened(seen: Comparison, causes: Causes) -> str:
    """Whether one case answers as if a step with a way were left out, or taken twice."""
    steps = seen.cases.case(0).steps
    rows = seen.cases.lengths()[0]
    wrong, gave = seen.wrong.steps[:rows, 0], seen.actual.steps[:rows, 0]
    for step, bits, answer in zip(steps[::-1], wrong[::-1], gave[::-1], strict=False):
        if bits and PLACE.of(step.op) == "unusable" and answer >> 5 == TRAPPED >> 5:
            return f"{_instruction(step)} raises exception {answer ^ TRAPPED}, for 11."
        if PLACE.of(step.op) == "unusable" and bits == UNTRAPPED:
            return f"{_instruction(step)} raises none, which flips {UNTRAPPED:#x} in its answer."

    def fits(index: int, times: int) -> bool:
        changed = Case((*steps[:index], *[steps[index]] * times, *steps[index + 1 :]))
        batch = Batch.of([changed])
        differs = run_batch(batch, model_with(causes)).registers != seen.actual.registers
        return not differs[seen.compared].any()

    for index, step in enumerate(steps):
        if step.via and step.kind != READ and not fits(index, 1):
            noun = "command" if step.kind == COMMAND else "write"
            for times, verb in ((0, "is lost"), (2, "happens twice")):
                if fits(index, times):
                    return f"The {noun} {verb}."
    return ""
