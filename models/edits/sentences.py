"""A cause in an author's words: where the mistake is, and what it does in place of what."""

from collections.abc import Sequence
from typing import NamedTuple

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK, WRITE, action_name, command_names
from gtefuzz.models.causes import Causes, Part, parts_of, reach_of, tape_of
from gtefuzz.models.commands import OPTIONS, Command
from gtefuzz.models.edits import decoding
from gtefuzz.models.edits.decoding import Route
from gtefuzz.models.edits.edit import CHANGES, Edit, rewrites
from gtefuzz.models.edits.scoped_quirk import ScopedQuirk
from gtefuzz.models.graph.formulas import formula, noun, number
from gtefuzz.models.graph.nodes import CLAMPED, KEPT, NOWHERE, TARGET_NAMES, Node, Tape
from gtefuzz.models.quirks import QUIRKS

_MOST_NAMES, _MOST_SENTENCES = 4, 3
_COLOUR_STAGES = ("light-colour", "tint", "far-colour-distance", "depth-cue", "colour")
_CLASSES = {"signed-16": "signed 16-bit", "unsigned-16": "unsigned 16-bit", "whole": "32-bit"}
_CLASSES |= {"halves": "paired", "bytes": "colour"}
_CHECKS = {"sum": "44-bit sum", "mac0-sum": "32-bit sum", "overflow": "H minus twice SZ3"}
_CHECKS |= {"ir-limit": "IR", "ir3-flag": "depth", "quotient-cap": "quotient"}


class Told(NamedTuple):
    mistake: str
    fix: str


def tell(cause: str, causes: Causes = frozenset()) -> Told:
    """`causes` are the target's others, since a quirk may change the formula that is edited."""
    parts, causes = parts_of(cause), causes | {cause}
    parts = tuple(sorted(parts, key=lambda part: getattr(part, "kind", "") != decoding.MASK))
    told = [_part(each, causes) for each in parts]
    mistakes = list(dict.fromkeys(each.mistake for each in told))
    if more := len(mistakes[_MOST_SENTENCES:]):
        mistakes[_MOST_SENTENCES:] = [
            f"It shows in {more} more {'place' if more == 1 else 'places'}."
        ]
    return Told(" ".join(mistakes), told[0].fix)


def listed(names: Sequence[str], many: str) -> str:
    if len(names) > _MOST_NAMES:
        return f"{len(names)} {many}"
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def _part(part: Part, causes: Causes) -> Told:
    if not isinstance(part, ScopedQuirk):
        return _route(part) if isinstance(part, Route) else _edit(part, causes)
    quirk, names = QUIRKS[part.name], command_names(part.actions)
    only = f" That is so in {listed(names, 'commands')} only." if names else ""
    return Told(quirk.mistake + only, quirk.fix)


def _route(route: Route) -> Told:
    names = [each.name for each in route.commands]
    which, one = " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:]))), len(names) == 1
    other = (
        Command(route.value).name if route.kind in (decoding.RUNS_AS, decoding.FALLS_INTO) else ""
    )
    if route.kind == decoding.MASK:
        mistake = f"Your code masks the opcode with {route.value:#x}, so {which} run as others."
        return Told(mistake, "Take all six bits: mask the command word with 0x3f.")
    if route.kind == decoding.RUNS_AS:
        mistake = f"{which}: your code runs {other} instead."
        return Told(mistake, f"Look at where opcode {route.commands[0]:#04x} is dispatched.")
    if route.kind == decoding.FALLS_INTO:
        return Told(f"{which}: your code goes on to run {other} too.", "Look for a missing break.")
    does = "changes no register" if route.kind == decoding.NOTHING else "only clears FLAG"
    mistake = f"{which} {'is' if one else 'are'} not implemented: your code {does}."
    return Told(mistake, f"Write {'it' if one else 'them'}. Until then, --commands picks the rest.")


def _edit(edit: Edit, causes: Causes) -> Told:
    actions = sorted(reach_of(causes, edit))
    tapes = [tape_of(causes, action) for action in actions]
    nodes = [node for tape in tapes for node in tape if edit.touches(node)]
    tape = min(tapes, key=len)
    yours, consoles = _contrast(edit, [node for node in tape if edit.touches(node)], tape)
    where = ", ".join(filter(None, _place(edit, actions, nodes)))
    likewise = len({formula(shown_with(node, tape)) for node in tape if edit.touches(node)}) > 1
    rest = ", and likewise in its other rows" if likewise and edit.change != "skipped" else ""
    mistake = (
        f"{where[0].upper()}{where[1:]}: your code {yours} where the console {consoles}{rest}."
    )
    return Told(mistake, f"Change it so that it {consoles}.")


def _place(edit: Edit, actions: Sequence[int], nodes: Sequence[Node]) -> list[str]:
    def common(axis: str) -> object:
        places = {getattr(node, axis) for node in nodes}
        return places.pop() if len(places) == 1 else None

    commands = [action_name(each) for each in actions if each & KIND_MASK == COMMAND]
    words = ["every command" if len(commands) == len(Command) else listed(commands, "commands")]
    stage = common("stage")
    for verb, is_write in (("writing", True), ("reading", False)):
        transfers = (a for a in actions if a & KIND_MASK != COMMAND)
        some = [reg.NAMES[a & 63] for a in transfers if (a & KIND_MASK == WRITE) == is_write]
        many = f"{_CLASSES.get(str(stage), '')} registers".strip()
        words.append(f"{verb} {listed(some, many)}" if some else "")
    if stage not in (None, "main", *_CLASSES):
        words.append(f"{str(stage).replace('-', ' ')} stage")
    if isinstance(row := common("row"), int):
        names = ("red", "green", "blue") if stage in _COLOUR_STAGES else ()
        names = ("X", "Y", "Z") if stage in ("project", "transform") else names
        words.append(names[row] if names else f"row {row + 1}")
    if isinstance(column := common("column"), int) and nodes[0].role == "sum":
        words.append(f"product {column + 1}")
    if edit.scope.vertex is not None:
        words.append(f"vertex {edit.scope.vertex}")
    return [*words, *(f"only with {name}={value}" for name, value in edit.scope.mode)]


def shown_with(node: Node, tape: Tape) -> Node:
    """An operand means little alone, so it is shown in the operation that takes it."""
    if node.op not in ("constant", "use", "load"):
        return node
    return next(each for each in tape if any(operand is node for operand in each.operands))


def _contrast(edit: Edit, nodes: Sequence[Node], tape: Tape) -> tuple[str, str]:
    node, changed = nodes[0], rewrites(tape, (edit.within(mode=()),))
    if edit.site in OPTIONS and edit.change == "is":
        return f"always acts as if {edit.site}={edit.value}", f"takes {edit.site} from the word"
    if edit.site == "stage":
        return "leaves this out", "computes and stores it"
    if node.op in ("flag", "limit"):
        check = next(e for e in tape[tape.index(node) :] if e.op == "limit")
        subject = _CHECKS.get(node.role) or check.label.removesuffix(" limit")
        return _check(edit, node, "a value" if edit.site in ("check", "limiter") else subject)
    if node.op in ("register", "reloads"):
        home, target = node.operands[0], int(changed[node].operands[0])
        name = TARGET_NAMES[home]
        if edit.change == "skipped" or target == NOWHERE:
            return f"leaves {name} as it was", f"stores {name}"
        return (
            f"stores this in {TARGET_NAMES.get(target) or reg.NAMES[target]}",
            f"stores it in {name}",
        )
    if node.op == "entry" and edit.change == "entry":
        return (
            f"has {edit.value & 0xFF:#04x} at index {edit.value >> 8:#x} of its table",
            "has another",
        )
    if node.op == "load" and changed[node].op == "load":
        return f"reads {formula(node, changed)}", f"reads {noun(node)}"
    shown = shown_with(node, tape)
    if shown.op == "flag":
        return f"sets the flag by {formula(node, changed)}", f"sets it by {formula(node)}"
    start = f"sets {noun(shown)} to" if shown.label else "has"
    if shown.op == "output":
        start = "returns"
    return f"{start} {formula(shown, changed)}", f"{start} {formula(shown)}"


def _check(edit: Edit, node: Node, subject: str) -> tuple[str, str]:
    name, value = edit.change, edit.value
    if name == "excess":
        fates = {KEPT: "does not limit", CLAMPED: "clamps"}
        yours, its = (fates.get(e, f"wraps to {abs(e)} bits") for e in (value, node.operands[5]))
        return f"{yours} {subject}", f"{its} it"
    if name == "low-follows-lm":
        return f"lets lm set the lower limit of {subject}", "ignores lm there"
    when = {"low": " below its limit", "hig": " above its limit"}.get(name[:3], " out of range")
    if name.endswith("joins") or name == "forgets":
        sign = ("=", "=", "^=", "+=", "&=")[value]
        return f"puts the bit for {subject}{when} into FLAG with {sign}", "uses |="
    if name == "compares":
        return f"compares {subject} with its limits as unsigned", "compares it as signed"
    if name == "flags-swapped":
        return f"swaps the two overflow bits of {subject}", "has the higher bit for positive"
    side = "low" if name.startswith("low") else "high"
    if ("flag" in name.split("-") and "test" not in name) or name == "skipped":
        bit = node.operands[4 if side == "low" else 5].bit_length() - 1
        new = -1 if name == "skipped" else bit + value if name.endswith("-by") else value
        yours, its = (f"FLAG bit {each}" if each >= 0 else "no flag" for each in (new, bit))
        return f"sets {yours} for {subject}{when}", f"sets {its}"
    old = node.operands[(2 if side == "low" else 3) - (node.op == "limit")]
    own = "the floor that lm gives" if isinstance(old, Node) else number(old)
    moved = f"{abs(value)} {'above' if value > 0 else 'below'} {own}"
    new = moved if name.endswith("-by") else CHANGES[name].spell(value).partition("=")[2]
    if name.endswith("-by") and not isinstance(old, Node):
        new = number(old + value)
    edge = "lower" if side == "low" else "upper"
    if "result" in name:
        return f"saturates {subject} to {new}", f"saturates it to {own}"
    if abs(value) >= 1 << 61:
        return f"has no {edge} limit for {subject}", f"has {own}"
    does = (
        f"tests the flag of {subject} against"
        if "flag-test" in name
        else f"tests {subject} against"
    )
    does = does if "test" in name else f"gives {subject} the {edge} limit"
    return f"{does} {new}", f"uses {own}"
