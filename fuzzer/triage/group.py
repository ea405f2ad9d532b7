"""Group the symptoms that no cause explains, by the stage of the datapath that they point to.

A bug in a shared stage shows in every command that uses the stage. So the widest stage whose
commands nearly all have the same output wrong takes the blame, and what is left goes to narrower
ones, down to a single command.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from gtefuzz.fuzzer.oracle import Comparison
from gtefuzz.fuzzer.triage import cpu_symptoms
from gtefuzz.fuzzer.triage.localise import (
    OUTPUTS,
    RESERVED,
    STALE_FLAG,
    TRANSFER,
    TRAP,
    Symptom,
    Symptoms,
)
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK, REGISTER_MASK, WRITE, action_name
from gtefuzz.models.commands import Command


def _actions(names: str) -> frozenset[int]:
    return frozenset(COMMAND | Command[name] for name in names.split())


_LIGHT = _actions("NCS NCT NCCS NCCT NCDS NCDT")
_LIGHT_COLOUR = _LIGHT | _actions("CC CDP")
_MATRIX = _LIGHT_COLOUR | _actions("RTPS RTPT MVMVA")
_DEPTH_CUE = _actions("NCDS NCDT CDP DCPL DPCS DPCT INTPL")
_COLOUR = _LIGHT_COLOUR | _DEPTH_CUE | _actions("GPF GPL")
_PERSPECTIVE = _actions("RTPS RTPT")
_ALL = frozenset(COMMAND | command for command in Command)

STAGES = {
    "decoder": _ALL,
    "limiter": _MATRIX | _COLOUR | _actions("OP SQR"),
    "accumulator": _MATRIX | _DEPTH_CUE | _actions("GPL"),
    "colour": _COLOUR,
    "matrix": _MATRIX,
    "light-colour": _LIGHT_COLOUR,
    "tint": _actions("NCCS NCCT NCDS NCDT CC CDP DCPL"),
    "depth-cue": _DEPTH_CUE,
    "light": _LIGHT,
    "scalar-sum": _PERSPECTIVE | _actions("NCLIP AVSZ3 AVSZ4"),
    "perspective": _PERSPECTIVE,
    "average": _actions("AVSZ3 AVSZ4"),
    "interpolation": _actions("GPF GPL"),
    **{
        f"{single}-{triple}".lower(): _actions(f"{single} {triple}")
        for single, triple in (("NCS", "NCT"), ("NCCS", "NCCT"), ("NCDS", "NCDT"), ("DPCS", "DPCT"))
    },
    **{command.name.lower(): frozenset({COMMAND | command}) for command in Command},
}
_NEARLY_ALL, _MOSTLY, _FEWEST = 0.8, 0.5, 8

# These overwrite intermediate results, so one wrong value may surface in any later output.
_HIDING = _LIGHT_COLOUR | _DEPTH_CUE | _actions("RTPT")
_PROJECTED = ("mac0-flags", "sxy", "sxy-flags", "mac0", "ir0", "ir0-flag")
_COMPUTED = tuple(OUTPUTS)[: list(OUTPUTS).index("flag")]
_HIDDEN_EFFECTS = {
    "mac": _COMPUTED,
    "ir": _COMPUTED,
    "sz": ("divide-flag", *_PROJECTED),
    "divide-flag": _PROJECTED,
    "mac0-flags": ("ir0-flag",),
    "rgb": _COMPUTED,
    "sum-flags": ("mac", "ir-flags", "sz", "z-flag"),
}
_OWN_FLAGS = {"ir": "ir-flags", "sz": "z-flag", "otz": "z-flag", "sxy": "sxy-flags"}
_OWN_FLAGS |= {"ir0": "ir0-flag", "rgb": "rgb-flags"}
_FLAGS = {name for name, output in OUTPUTS.items() if output.registers == (reg.FLAG,)}
_SPECIAL_TITLES = {
    RESERVED: "Reserved bits of the word change the result",
    TRAP: "The CPU traps",
    STALE_FLAG: "FLAG is not cleared",
}
_TITLES = {name: output.title for name, output in OUTPUTS.items()}


@dataclass(frozen=True)
class Group:
    id: str
    title: str
    core: frozenset[Symptom]  # those that point to the stage
    absorbs: frozenset[Symptom]  # those that the same bug may also cause


def group_symptoms(
    shown: Iterable[Symptom], tested: Collection[int], familiar: Collection[str]
) -> list[Group]:
    """`tested` are the command actions that had their chance to show a symptom.

    With some left out, several stages may fit equally. Then one with a `familiar` id is chosen.
    """
    left, found = set(shown), []
    while left:
        found.append(
            _transfer_group(left) or _divider_group(left) or _stage_group(left, tested, familiar)
        )
        left -= found[-1].absorbs
    return found


def may_be_one_bug(first: Group, second: Group) -> bool:
    """Whether they are in the same commands, or in the same output of a narrow stage."""
    ours, theirs = ({each.action for each in group.core} for group in (first, second))
    if not ours | theirs <= _ALL or not {e.output for e in first.core | second.core} <= {*OUTPUTS}:
        return False
    is_alike = {each.output for each in first.core} == {each.output for each in second.core}
    narrow = (each for each in STAGES.values() if len(each) <= len(_DEPTH_CUE))
    return bool(ours & theirs) or (is_alike and any(ours | theirs <= each for each in narrow))


def with_companions(group: Group, shown: Symptoms, mismatches: Comparison) -> Group:
    """A bug may well spoil alone an output that it mostly spoils along with its own."""
    cases = np.concatenate([shown[each] for each in group.core & shown.keys()])
    wrong, actions = mismatches.wrong.registers[:, cases], {each.action for each in group.core}
    companions = {name for name, each in OUTPUTS.items() if each.spoilt_in(wrong).mean() > _MOSTLY}
    if TRANSFER in actions or len(cases) < _FEWEST:
        return group
    return replace(
        group, absorbs=group.absorbs | {Symptom(*e) for e in product(actions, companions)}
    )


def _transfer_group(left: set[Symptom]) -> Group | None:
    symptom = min((each for each in left if each.action & KIND_MASK != COMMAND), default=None)
    if symptom is None:
        return None
    action, output = symptom
    if output in cpu_symptoms.TITLES:
        return Group(
            f"cpu-{output}", cpu_symptoms.TITLES[output], frozenset({symptom}), frozenset({symptom})
        )
    if action != TRANSFER:
        name = reg.NAMES[action & REGISTER_MASK]
        absorbs = frozenset(Symptom(action, each) for each in (*OUTPUTS, TRAP))
        title = f"Wrong registers after a write to {name}"
        return Group(f"write-{name.lower()}", title, absorbs & left, absorbs)
    # A register that is computed as it is read goes wrong after any step.
    after = _ALL | {WRITE | each for each in reg.SIDE_EFFECTS} if output in ("orgb", "flag") else ()
    absorbs = frozenset(Symptom(each, output) for each in (TRANSFER, *after))
    if output == "flag":  # no command's flags can be seen but through that read
        absorbs |= {Symptom(*each) for each in product(after, (*_FLAGS, STALE_FLAG))}
    title = (
        "A register transfer traps" if output == TRAP else f"Wrong read-back of {_TITLES[output]}"
    )
    return Group(f"register-{output}", title, frozenset({symptom}), absorbs)


def _divider_group(left: set[Symptom]) -> Group | None:
    """The quotient is in no register, but it alone feeds both the screen and MAC0."""
    core = frozenset(Symptom(COMMAND | Command.RTPS, output) for output in ("sxy", "mac0"))
    if not core <= left:
        return None
    absorbs = frozenset(Symptom(action, output) for action in _PERSPECTIVE for output in _PROJECTED)
    return Group("divider-quotient", "Wrong quotient from the divider", core, absorbs)


def _stage_group(left: set[Symptom], tested: Collection[int], familiar: Collection[str]) -> Group:
    candidates = []
    for rank, output in enumerate((RESERVED, TRAP, *OUTPUTS, STALE_FLAG)):
        affected = {action for action, shown in left if shown == output}
        for stage, actions in STAGES.items():
            hits, chances = len(actions & affected), len(actions & {*tested, *affected})
            if hits and hits >= _NEARLY_ALL * chances:
                candidates.append(
                    (-hits, rank, f"{stage}-{output}" not in familiar, len(actions), stage, output)
                )
    *_, stage, output = min(candidates)
    actions = STAGES[stage]
    absorbs = {Symptom(action, _OWN_FLAGS.get(output, output)) for action in actions}
    absorbs |= {Symptom(action, output) for action in actions}
    absorbs |= {
        Symptom(a, each) for a in actions & _HIDING for each in _HIDDEN_EFFECTS.get(output, ())
    }
    # A wrong flag, in some of its cases, looks like one that was not cleared.
    absorbs |= {Symptom(action, STALE_FLAG) for action, each in absorbs if each in _FLAGS}
    if len(actions) <= 2:
        place = "in " + " and ".join(sorted(map(action_name, actions)))
    else:
        place = f"across the {stage.replace('-', ' ')} stage's commands"
    title = f"{_SPECIAL_TITLES.get(output) or 'Wrong ' + _TITLES[output]} {place}"
    core = frozenset(Symptom(action, output) for action in actions)
    return Group(f"{stage}-{output}", title, core, frozenset(absorbs))
