"""A cause in an author's words: where the mistake is, and what it does in place of what."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import KIND_MASK, READ, REGISTER_MASK, WRITE, action_name, command_names
from gtefuzz.models.causes import Causes
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import parts_of, reach_of, tape_of
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.causes.routes import all_of
from gtefuzz.models.commands import OPTIONS, Command
from gtefuzz.models.edits.change import Contrast, Spot
from gtefuzz.models.edits.edit import CHANGES, Edit, rewrites
from gtefuzz.models.edits.scope import COMMANDS
from gtefuzz.models.edits.stores import name_of
from gtefuzz.models.graph.formulas import formula, noun
from gtefuzz.models.graph.nodes import Node, Tape
from gtefuzz.models.graph.sites import STATEMENTS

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


def id_of(cause: str) -> str:
    part = parts_of(cause)[0]
    if not part.edit:
        return part.head.partition("=")[0]
    actions = sorted(part.scope.actions)
    place = action_name(actions[0]) if len(actions) == 1 else min(part.scope.stages, default="")
    words = f"{place} {part.edit.site.partition('.')[0]} {part.edit.change}".lower()
    return "-".join(dict.fromkeys(re.findall(r"[a-z0-9]+", words)))


def tell(cause: str, shown: Collection[int] = ()) -> Told:
    """Against a console, whatever else the target gets wrong. Of the commands that it reaches,
    only those in which it was `shown` are named."""
    alike: dict[object, list[Cause]] = defaultdict(list)
    for part in parts_of(cause):
        alike[part.head, part.scope.mode].append(part)
    told = [_part(each, frozenset({cause}), shown) for each in alike.values()]
    mistakes = list(dict.fromkeys(each.mistake for each in told))
    if more := len(mistakes[_MOST_SENTENCES:]):
        mistakes[_MOST_SENTENCES:] = [f"It shows in {more} more place{'s' * (more > 1)}."]
    return Told(" ".join(mistakes), " ".join(dict.fromkeys(each.fix for each in told)))


def listed(names: Sequence[str], many: str) -> str:
    return f"{len(names)} {many}" if len(names) > _MOST_NAMES else all_of(list(names))


def _part(alike: Sequence[Cause], causes: Causes, shown: Collection[int]) -> Told:
    part = alike[0]
    if part.edit:
        return _edits(alike, causes, shown)
    names = command_names(action for each in alike for action in each.scope.actions)
    only = f" That is so only in {listed(names, 'commands')}." if names else ""
    return Told(part.mistake + only * (part.head in QUIRKS), part.fix)


def _edits(parts: Sequence[Cause], causes: Causes, shown: Collection[int]) -> Told:
    """They differ only in where they are made."""
    reach = frozenset[int]().union(*(reach_of(each, causes) for each in parts))
    idle = {*COMMANDS} - {*shown} if reach.intersection(shown) else set()
    tapes = [tape_of(causes, action) for action in sorted(reach - idle)]
    tape, alike = min(tapes, key=len), [each.edits[0] for each in parts]
    edit = next(each for each in alike if each.nodes(tape))
    nodes = edit.nodes(tape)
    yours, consoles = _contrast(edit, nodes, tape)
    everywhere = (node for each in tapes for e in alike for node in e.nodes(each))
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
        yield f"{all_of(list(stages)).replace('-', ' ')} stage{'s' * (len(stages) > 1)}"
    if common("role") == "bit31":
        yield "FLAG bit 31"
    if (row := common("row")) is not None:
        yield _ROWS[stage][row] if stage in _ROWS else f"row {row + 1}"
    if (column := common("column")) is not None and nodes[0].role == "sum":
        yield f"product {column + 1}"
    vertices = {node.vertex for node in nodes}
    if edit.scope.vertices and vertices < {0, 1, 2}:
        yield all_of([f"vertex {each}" for each in sorted(map(str, vertices))])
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
    changed = rewrites(tape, [edit._replace(scope=edit.scope._replace(mode=()))])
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
