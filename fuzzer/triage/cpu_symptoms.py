"""What became of a step that the CPU took wrongly, in words."""

from gtefuzz.adapters.asides import ADDRESS_ERRORS, STALE
from gtefuzz.adapters.blocks import UNUSABLE
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import ASTRAY, COMMAND, READ, TRAPPED, UNTRAPPED, WRITE, Case, Step
from gtefuzz.models.causes import Causes, model_with
from gtefuzz.models.execution import run_batch
from gtefuzz.models.ways import MEANS, PLACE


def _instruction(step: Step) -> str:
    if step.kind == COMMAND:
        return "A command"
    if MEANS.of(step.op) == "memory":
        return "LWC2" if step.kind == WRITE else "SWC2"
    return f"{'M' if step.register < 32 else 'C'}{'T' if step.kind == WRITE else 'F'}C2"


def _mishap(step: Step, bits: int, answer: int) -> str:
    """What a step's own wrong answer tells."""
    place, name = PLACE.of(step.op), _instruction(step)
    is_trapped = answer >> 5 == TRAPPED >> 5
    if place in ("unusable", "misaligned"):
        if is_trapped:
            right = UNUSABLE if place == "unusable" else ADDRESS_ERRORS[name]
            return f"{name} raises exception {answer ^ TRAPPED}, for {right}."
        if bits == UNTRAPPED:
            return f"{name} raises none, which flips {UNTRAPPED:#x} in its answer."
    if place in ("bc2f", "bc2t"):
        if is_trapped:
            return f"It raises exception {answer ^ TRAPPED}."
        if bits == ASTRAY:
            return f"It goes the other way, which flips {ASTRAY:#x} in the step's answer."
    if place == "taken" and MEANS.of(step.op) == "delay" and answer == STALE:
        return f"The branch's target already sees what {name} read."
    return ""


def what_happened(seen: Comparison, causes: Causes) -> str:
    """Whether one case answers as if a step with a way were left out, or taken twice."""
    steps = seen.cases.case(0).steps
    rows = seen.cases.lengths()[0]
    wrong, gave = seen.wrong.steps[:rows, 0], seen.actual.steps[:rows, 0]
    for step, bits, answer in zip(steps[::-1], wrong[::-1], gave[::-1], strict=False):
        if bits and (mishap := _mishap(step, int(bits), int(answer))):
            return mishap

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
