"""Mistakes of the decoder, which sends a command or a write to other code than its own."""

import re
from dataclasses import replace
from typing import Any

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK, REGISTER_MASK, WRITE, command_names
from gtefuzz.models.causes.cause import IDLE, Cause
from gtefuzz.models.commands import Command, parse_command
from gtefuzz.models.edits.scope import Scope
from gtefuzz.models.execution import Model
from gtefuzz.models.lanes import Lanes
from gtefuzz.models.reference import Gte

NOTHING, CLEARS_FLAG = "not-implemented", "only-clears-flag"
RUNS_AS, FALLS_INTO, MASK = "runs-as", "falls-into", "opcode-mask"
_BREAK = "End the case of {} before that of {}: look for a missing break."
_LENGTH = 16  # a little more than a store that is left out, which it may only stand in for
_MODELS: dict[tuple[str, int], Model] = {}  # a tape is traced once for each class


def all_of(names: list[str] | tuple[str, ...], word: str = "and") -> str:
    return f" {word} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def parse_route(head: str, scope: Scope) -> Cause | None:
    if mask := re.fullmatch(rf"{MASK}=(0x[0-3]?[0-9a-fA-F])", head):
        return _masked(int(mask[1], 16))
    kind, _, other = head.partition("=")
    kinds = {each & KIND_MASK for each in scope.actions}
    if kind in (NOTHING, CLEARS_FLAG) and not other and kinds == {COMMAND}:
        return _missing(kind, scope)
    if kind in (RUNS_AS, FALLS_INTO) and kinds == {WRITE}:
        return _of_writes(kind, reg.parse_register(other), scope)
    if kind in (RUNS_AS, FALLS_INTO) and kinds == {COMMAND}:
        return _of_commands(kind, parse_command(other), scope)
    return None


def _route(head: str, scope: Scope, mistake: str, fix: str, **rewrite: Any) -> Cause:
    told = Cause(head, scope, home=scope.actions, own_length=_LENGTH, mistake=mistake, fix=fix)
    return replace(told, **rewrite)


def _lost_by(mask: int) -> frozenset[int]:
    return frozenset(COMMAND | each for each in Command if each & mask != each)


def _masked(mask: int) -> Cause:
    which = all_of(command_names(_lost_by(mask)))
    return Cause(
        f"{MASK}={mask:#x}",
        runs=tuple(number & mask for number in range(64)),
        home=_lost_by(mask),
        mistake=f"Your code masks the opcode with {mask:#x}, so {which} run as others.",
        fix="Take all six bits: mask the command word with 0x3f.",
    )


class _OnlyClearsFlag(Gte):
    def run(self, number: int) -> None:
        pass


def _missing(kind: str, scope: Scope) -> Cause:
    which, is_one = all_of(command_names(scope.actions)), len(scope.actions) == 1
    does = "changes no register" if kind == NOTHING else "only clears FLAG"
    mistake = f"{which} {'is' if is_one else 'are'} not implemented: your code {does}."
    fix = f"Write {which}. Until then, --commands picks the rest."
    # Where the commands that a narrow mask leads to are missing too, no case shows the mask.
    if _lost_by(0x1F) <= scope.actions:
        fix += " No opcode above 0x1f runs: if you wrote one, see that the mask is 0x3f."
    rewrite = {"runs": (IDLE,) * 64} if kind == NOTHING else {"override": _OnlyClearsFlag}
    return _route(kind, scope, mistake, fix, **rewrite)


def _of_commands(kind: str, other: Command, scope: Scope) -> Cause:
    class FallsInto(Gte):
        def run(self, number: int) -> None:
            super().run(number)
            self.stage, self.vertex = "", None
            super().run(other)

    head, which = f"{kind}={other.name}", all_of(command_names(scope.actions))
    if kind == FALLS_INTO:
        mistake = f"{which}: your code goes on to run {other.name} too."
        override = _MODELS.setdefault((kind, COMMAND | other), FallsInto)
        return _route(head, scope, mistake, _BREAK.format(which, other.name), override=override)
    cases = (f"{e ^ COMMAND:#04x} to {Command(e ^ COMMAND).name}" for e in sorted(scope.actions))
    fix = f"Send opcode {all_of(list(cases))}."
    mistake = f"{which}: your code runs {other.name} instead."
    return _route(head, scope, mistake, fix, runs=(other,) * 64)


def _of_writes(kind: str, other: int, scope: Scope) -> Cause:
    class Astray(Gte):
        def write(self, register: int, value: Lanes) -> None:
            for each in (register, other)[kind == RUNS_AS :]:
                super().write(each, value)

    own = {reg.NAMES[e & REGISTER_MASK]: e & REGISTER_MASK for e in sorted(scope.actions)}
    which, name = all_of(list(own), "or"), reg.NAMES[other]
    does, fix = f"goes on to write {name} too", _BREAK.format(which, name)
    if kind == RUNS_AS:
        cases = [f"{number} to {each}" for each, number in own.items()]
        does, fix = f"goes to {name} instead", f"Send a write of register {all_of(cases)}."
    override = _MODELS.setdefault((kind, WRITE | other), Astray)
    return _route(f"{kind}={name}", scope, f"A write to {which} {does}.", fix, override=override)
