"""A cause in an author's words: where the mistake is, and what it does in place of what."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import KIND_MASK, READ, REGISTER_MASK, WRITE, command_names
from gtefuzz.models.causes import Causes, Part, parts_of, reach_of, tape_of
from gtefuzz.models.commands import OPTIONS, Command
from gtefuzz.models.edits import decoding
from gtefuzz.models.edits.change import Contrast, Spot
from gtefuzz.models.edits.decoding import Route
from gtefuzz.models.edits.edit import CHANGES, COMMANDS, Edit, Scope, rewrites
from gtefuzz.models.edits.stores import name_of
from gtefuzz.models.graph.formulas import formula, noun
from gtefuzz.models.graph.nodes import Node, Tape
from gtefuzz.models.graph.sites import STATEMENTS
from gtefuzz.models.quirks import QUIRKS

_MOST_NAMES, _MOST_STAGES, _MOST_SENTENCES = 5, 2, 3  # so that a summary reads at a glance
_COLOURS, _AXES = ("red", "green", "blue"), ("X", "Y", "Z")
_ROWS = dict.fromkeys(("light-colour", "source-colour", "tint", "far-colour-distance"), _COLOURS)
_ROWS |= {"depth-cue": _COLOURS, "colour": _COLOURS, "transform": _AXES, "project": _AXES}
_CLASSES = {"signed-16": "signed 16-bit", "unsigned-16": "unsigned 16-bit", "whole": "32-bit"}
_CLASSES |= {"halves": "two-part", "bytes": "colour"}
_NO_STAGES = ("main", "z", "decode", "flags", *_CLASSES)
_WHOLESALE = ("check", "limiter", *STATEMENTS)
_CHECKED = {"sum": "a 44-bit sum", "mac0-sum": "a 32-bit sum", "overflow": "H minus twice SZ3"}
_CHECKED |= {"ir3-flag": "the depth", "quotient-cap": "the quotient"}


class Told(NamedTuple):
    mistake: str
    fix: str


def tell(cause: str, causes: Causes = frozenset(), shown: Collection[int] = ()) -> Told:
    """`causes` are the target's others, since a quirk may change the formula that is edited.

    Of the commands that it reaches, only those in which it was `shown` are named.
    """
    parts, causes = parts_of(cause), causes | {cause}
    alike: dict[object, list[Part]] = defaultdict(list)
    for part in sorted(parts, key=lambda part: getattr(part, "kind", "") != decoding.MASK):
        alike[_unplaced(part) if isinstance(part, Edit) else part].append(part)
    told = [_part(each, causes, shown) for each in alike.values()]
    mistakes = list(dict.fromkeys(each.mistake for each in told))
    if more := len(mistakes[_MOST_SENTENCES:]):
        mistakes[_MOST_SENTENCES:] = [f"It shows in {more} more place{'s' * (more > 1)}."]
    return Told(" ".join(mistakes), told[0].fix)


def _all_of(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def listed(names: Sequence[str], many: str) -> str:
    return f"{len(names)} {many}" if len(names) > _MOST_NAMES else _all_of(names)


def _unplaced(edit: Edit) -> Edit:
    return replace(edit, scope=Scope(mode=edit.scope.mode))


def _part(alike: Sequence[Part], causes: Causes, shown: Collection[int]) -> Told:
    part = alike[0]
    if isinstance(part, Edit):
        return _edits([each for each in alike if isinstance(each, Edit)], causes, shown)
    if isinstance(part, Route):
        return _route(part)
    quirk, names = QUIRKS[part.name], command_names(part.actions)
    only = f" That is so only in {listed(names, 'commands')}." if names else ""
    return Told(quirk.mistake + only, quirk.fix)


def _route(route: Route) -> Told:
    if route.is_of_writes:
        which = _all_of([reg.NAMES[each & REGISTER_MASK] for each in sorted(route.actions)])
        if route.kind == decoding.RUNS_AS:
            mistake = f"Writing {which}: your code writes {route.other} instead."
            return Told(mistake, "Look at the number of that register's case.")
        mistake = f"Writing {which}: your code goes on to write {route.other} too."
        return Told(mistake, "Look for a missing break.")
    names = [each.name for each in route.commands]
    which, one = _all_of(names), len(names) == 1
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
    fix = f"Write {'it' if one else 'them'}. Until then, --commands picks the rest."
    # Where the commands that a narrow mask leads to are missing too, no case shows the mask.
    if {*Route(decoding.MASK, 0x1F).commands} <= {*route.commands}:
        fix += " No opcode above 0x1f runs: if you wrote one, see that the mask is 0x3f."
    return Told(mistake, fix)


def _edits(alike: Sequence[Edit], causes: Causes, shown: Collection[int]) -> Told:
    """They differ only in where they are made."""
    reach = frozenset[int]().union(*(reach_of(causes, each) for each in alike))
    idle = {*COMMANDS} - {*shown} if reach.intersection(shown) else set()
    tapes = [tape_of(causes, action) for action in sorted(reach - idle)]
    tape = min(tapes, key=len)
    edit = next(each for each in alike if any(map(each.touches, tape)))
    nodes = list(filter(edit.touches, tape))
    yours, consoles = _contrast(edit, nodes, tape)
    everywhere = (node for each in tapes for node in each if any(e.touches(node) for e in alike))
    where = ", ".join(_place(edit, list(everywhere)))
    is_one = len({node.row for node in nodes}) == 1 or edit.site in _WHOLESALE
    rest = "" if is_one else ", and likewise in the other rows"
    mistake = (
        f"{where[0].upper()}{where[1:]}: your code {yours} where the console {consoles}{rest}."
    )
    return Told(mistake, f"Do as the console does: it {consoles}.")


def _place(edit: Edit, nodes: Sequence[Node]) -> Iterator[str]:
    def common(axis: str) -> Any:
        places = {getattr(node, axis) for node in nodes}
        return places.pop() if len(places) == 1 else None

    actions, stage = sorted({node.action for node in nodes}), common("stage")
    if commands := command_names(actions):
        yield "every command" if len(commands) == len(Command) else listed(commands, "commands")
    many = f"{_CLASSES.get(stage, '')} registers".strip()
    for verb, kind in (("writing", WRITE), ("reading", READ)):
        if some := [reg.NAMES[a & REGISTER_MASK] for a in actions if a & KIND_MASK == kind]:
            yield f"{verb} {listed(some, many)}"
    stages = dict.fromkeys(node.stage for node in nodes)
    if len(stages) <= _MOST_STAGES and stages.keys().isdisjoint(_NO_STAGES):
        yield f"{_all_of(list(stages)).replace('-', ' ')} stage{'s' * (len(stages) > 1)}"
    if common("role") == "bit31":
        yield "FLAG bit 31"
    if (row := common("row")) is not None:
        yield _ROWS[stage][row] if stage in _ROWS else f"row {row + 1}"
    if (column := common("column")) is not None and nodes[0].role == "sum":
        yield f"product {column + 1}"
    vertices = {node.vertex for node in nodes}
    if edit.scope.vertex is not None and vertices < {0, 1, 2}:
        yield _all_of([f"vertex {each}" for each in sorted(map(str, vertices))])
    yield from (f"only with {name}={value}" for name, value in edit.scope.mode)


def _shown_with(node: Node, tape: Tape) -> Node:
    """An operand means little alone, so it is shown in the operation that takes it."""
    if node.op not in ("constant", "use", "load"):
        return node
    return next(each for each in tape if any(operand is node for operand in each.operands))


def _checked(edit: Edit, node: Node, tape: Tape) -> str:
    if node.op not in ("flag", "limit") or edit.site in _WHOLESALE:
        return "a value"
    limit = next(each for each in tape[tape.index(node) :] if each.op == "limit")
    return _CHECKED.get(node.role) or limit.label.removesuffix(" limit")


def _contrast(edit: Edit, nodes: Sequence[Node], tape: Tape) -> Contrast:
    if edit.site in OPTIONS and edit.change == "is":
        return f"always acts as if {edit.site}={edit.value}", f"takes {edit.site} from the word"
    if edit.site in STATEMENTS:
        stored = [name_of(node.operands[0]) for node in nodes if node.op == "register"]
        return (
            "leaves this out",
            f"stores {listed(list(dict.fromkeys(stored)), 'values') or 'flags'}",
        )
    if says := CHANGES[edit.change].says:
        likely = sorted(
            nodes, key=lambda node: ("limiter" not in node.sites, node.op != "register")
        )
        said = [says(Spot(n, tape, n), edit.value, _checked(edit, n, tape)) for n in likely]
        # In one of the rows, what is wrong for the others may be right.
        return min(said, key=lambda each: each[1].split()[-1] in each[0].split())
    changed = rewrites(tape, (edit.within(mode=()),))
    node = max(nodes, key=lambda each: formula(each, changed) != formula(each))
    if node.op == "load" and changed[node].op == "load":
        return f"reads {formula(node, changed)}", f"reads {noun(node)}"
    shown = _shown_with(node, tape)
    if shown.op == "flag":
        return f"sets the flag by {formula(node, changed)}", f"sets it by {formula(node)}"
    yours, consoles = formula(shown, changed), formula(shown)
    if yours == consoles:
        axis = edit.change.removeprefix("from-")
        other = CHANGES[edit.change].words[edit.value]
        return f"takes {formula(node)} from another {axis} ({other})", f"stays with one {axis}"
    start = (
        "returns" if shown.op == "output" else f"sets {noun(shown)} to" if shown.label else "has"
    )
    return f"{start} {yours}", f"{start} {consoles}"
