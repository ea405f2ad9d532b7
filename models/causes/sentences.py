"""A cause in an author's words: its id, what it does in place of what, and how to fix it.

All three are worded against a console, whatever else the target gets wrong.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib.resources import files
from itertools import takewhile
from typing import NamedTuple

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import KIND_MASK, READ, REGISTER_MASK, WRITE, action_name, command_names
from gtefuzz.models.causes import places
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import parts_of
from gtefuzz.models.causes.places import listed, statement, subject, tape_with, together
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.causes.routes import all_of
from gtefuzz.models.commands import OPTIONS
from gtefuzz.models.edits.change import Contrast, Spot
from gtefuzz.models.edits.edit import CHANGES, Edit, rewrites
from gtefuzz.models.edits.flags import setting
from gtefuzz.models.edits.scope import COMMANDS, Scope
from gtefuzz.models.graph.formulas import CLOSE, OPEN, formula, noun, number
from gtefuzz.models.graph.nodes import Node
from gtefuzz.models.graph.sites import STATEMENTS

_MOST_SENTENCES, _MOST_IN_AN_ID = 3, 2  # so that both read at a glance
_BRACKETS = str.maketrans(OPEN + CLOSE, "[]")
_LINES = {"output": "returns {1}", "flag": "flags by {1}", "ir3-flag": "sets FLAG bit 22 by {1}"}
_LINES |= {"overflow": "computes overflow = {1} >= 0", "limit": "computes {} = limit({})"}
_KEPT = dict.fromkeys(reg.SIGNED_16, "16 bits, sign-extended")
_KEPT |= dict.fromkeys(reg.UNSIGNED_16, "16 bits, zero-extended")
_KEPT |= dict.fromkeys((reg.IRGB, reg.ORGB), "five bits for each of IR1-3")
_KEPT |= {reg.FLAG: "bits 12-30, and computes bit 31", reg.LZCR: "the count of LZCS's leading bits"}

_IDS = tomllib.loads(files(__package__).joinpath("ids.toml").read_text("utf-8"))


class Told(NamedTuple):
    mistake: str
    fix: str


def id_of(cause: str) -> str:
    """Where, and then what. A cause in several parts goes by its first."""
    part = parts_of(cause)[0]
    if part.head in QUIRKS:
        return part.head
    nodes = places.changed_by(part.edits)
    words = (
        _id_words(part.edits[0], nodes) if nodes else f"{_steps(part.scope.actions)} {part.head}"
    )
    for pattern, better in _IDS["wording"].items():
        words = re.sub(pattern, better, " ".join(words.split()))
    return "-".join(re.findall(r"[a-z0-9]+", words.lower()))


def _steps(actions: Collection[int]) -> str:
    kind = {WRITE: "write", READ: "read"}.get(min(actions, default=0) & KIND_MASK, "")
    registers = places.registers_in(actions, WRITE) or places.registers_in(actions, READ)
    names = command_names(actions) or together(registers)
    steps = " ".join(names) if len(names) <= _MOST_IN_AN_ID else f"{names[0]} etc"
    return steps if command_names(actions) or not names else f"{steps} {kind}"


def _id_words(edit: Edit, nodes: Sequence[Node]) -> str:
    node, actions, scope = nodes[0], {each.action for each in nodes}, edit.scope
    is_few = node.action not in COMMANDS or len(actions) <= _MOST_IN_AN_ID
    where = _steps(actions) if is_few or (scope.actions and not scope.stages) else ""
    names = together(subject(each) for each in nodes if each.op != "input")
    what = " ".join(names) if len(names) <= _MOST_IN_AN_ID else edit.site.partition(".")[0]
    # A stage says nothing where the step has such values in no other.
    stages = {each.stage for each in tape_with(node) if edit.site in each.sites}
    is_telling = len(scope.stages) <= _MOST_IN_AN_ID and (len(stages) > 1 or not where)
    only = sorted(scope.stages)[: node.action in COMMANDS and is_telling]
    only += [f"{name}{value}" for name, value in scope.mode]
    only += [f"v{''.join(map(str, sorted(scope.vertices)))}"] * bool(scope.vertices)
    only += [f"col{each + 1}" for each in sorted(scope.columns) if node.role == "sum"]
    change = f"{edit.change} {node.op}" if edit.change == "skipped" else edit.change
    does = _IDS["changes"].get(change, f"{{term}} {edit.change} {{}}")
    if edit.site in STATEMENTS:
        what, does = f"{edit.site} {''.join(f'row{e + 1}' for e in scope.rows)}", "skipped"
    value = edit.head.partition("=")[2]
    return " ".join([where, *only, what, does.format(value, term=_term(node))])


def _term(node: Node) -> str:
    """What it is within its line of code. Nothing, if it is all of that."""
    user, root = places.taker(node), statement(node)
    if node.sites[0].endswith(".tested"):
        return "flag test"
    if not user or node is root or node.op in ("flag", "limit", "register", "input"):
        return ""
    if node.op == "constant":
        return str(_IDS["constants"].get(user.op, "constant"))
    if user is root or node.sites[0].endswith((".value", ".in")):
        return "" if node.op not in ("shr", "shl", "mul") else str(_IDS["terms"][node.op])
    while node.op == "use":
        node = node.operands[0]
    count = re.sub(r"\D", "", "".join(node.sites[:1]).partition(".")[2])
    name = noun(node) if node.label else _IDS["terms"].get(node.op, node.op) + count
    return name.replace("sf*12", "shift")


def tell(cause: str, shown: Collection[int] = ()) -> Told:
    """Of the commands that it reaches, only those in which it was `shown` are named."""
    alike: dict[object, list[Cause]] = defaultdict(list)
    for part in parts_of(cause):
        is_route = not part.edit and part.head not in QUIRKS
        alike[part.name if is_route else (part.head, part.scope.mode)].append(part)
    told = [_part(each, shown, len(alike) > 1) for each in alike.values()]
    mistakes = list(dict.fromkeys(each.mistake for each in told))
    if more := len(mistakes[_MOST_SENTENCES:]):
        mistakes[_MOST_SENTENCES:] = [f"It shows in {more} more place{'s' * (more > 1)}."]
    return Told(" ".join(mistakes), " ".join(dict.fromkeys(each.fix for each in told)))


def _part(alike: Sequence[Cause], shown: Collection[int], is_one_of_several: bool) -> Told:
    """They differ only in where they are made."""
    part, edits = alike[0], [each.edit for each in alike if each.edit]
    if not edits:
        names = command_names(action for each in alike for action in each.scope.actions)
        only = f" That is so only in {listed(names, 'commands')}." if names else ""
        return Told(part.mistake + only * (part.head in QUIRKS), part.fix)
    if not (nodes := places.changed_by(edits)):
        mistake = f"Code that a console does not have is itself wrong ({part.name})."
        return Told(mistake, "Fix the finding that names that code, and this one goes with it.")
    if any(each.action in shown for each in nodes):
        nodes = [each for each in nodes if each.action in shown or each.action not in COMMANDS]
    where = ", ".join(places.place(edits[0], nodes))
    yours, consoles, fix = _contrast(edits[0], nodes)
    # A transfer is short enough to be the subject: "A write to OFX keeps only its high half".
    is_transfer = all(each.action not in COMMANDS for each in nodes) and ", only" not in where
    lead = where if is_transfer and "such as" not in where else f"{where}: your code"
    if yours.startswith("always reads"):
        lead = lead.removeprefix("a read of ")
    # The same values may be right in another stage, and a fix must leave them so.
    has_twin = any(
        e.role == nodes[0].role and e.stage != nodes[0].stage for e in tape_with(nodes[0])
    )
    is_staged = has_twin and " stage" in where and nodes[0].op in ("flag", "limit")
    fix = f"in {where}, {fix}" if is_one_of_several or is_transfer or is_staged else fix
    return Told(_sentence(f"{lead} {yours} where the console {consoles}"), _sentence(fix))


def _sentence(text: str) -> str:
    text = re.sub(r"H - 2\*SZ3 (out of range|above the limit)", "H >= 2*SZ3", text)
    return f"{text[0].upper()}{text[1:]}.".translate(_BRACKETS)


def _order(consoles: str) -> str:
    """From "saturates it and sets" to "saturate it and set"."""
    return re.sub(r"(^|\band )([a-z]+)s\b", r"\1\2", consoles)


def _contrast(edit: Edit, nodes: Sequence[Node]) -> tuple[str, str, str]:
    """What your code does, what the console does, and the fix."""
    node = nodes[0]
    if edit.site in OPTIONS and edit.change == "is":
        bit, bits = OPTIONS[edit.site]
        consoles = f"takes {edit.site} = (word >> {bit}) & {(1 << bits) - 1}"
        return f"always acts as if {edit.site}={edit.value}", consoles, _order(consoles)
    if edit.site in STATEMENTS:
        stored = together(subject(each) for each in nodes if each.op == "register")
        consoles = f"computes and stores {all_of(stored)}" if stored else "sets the flags of this"
        return "leaves this out", consoles, _order(consoles)
    is_word = edit.change == "is" and not _term(node) and node.role in ("read", "write")
    if node.action not in COMMANDS and (is_word or (edit.change, edit.value) == ("masks", 0)):
        _, consoles, fix = _said(edit._replace(change="masks"), nodes)
        does = "reads" if node.action & KIND_MASK == READ else "stores"
        return f"always {does} {number(edit.value)}", consoles, fix
    if CHANGES[edit.change].says:
        yours, consoles, fix = _said(edit, nodes)
        return yours, consoles, f"{fix}: {_order(_line(node, nodes))}" if node.op == "shr" else fix
    # In one of the rows, what is wrong for the others may be right.
    own = [each for each in nodes if each.action == node.action]
    node = next((each for each in own if _line(each, [each], edit) != _line(each, [each])), node)
    yours, consoles = _narrowed(_line(node, own, edit), _line(node, own))
    marked = (re.findall(f"{OPEN}(.*?){CLOSE}", each) for each in (yours, consoles))
    pairs = list(zip(*marked, strict=False)) or [("", "")]
    mine, right = max(pairs, key=lambda pair: pair[0] != pair[1])
    others = together(subject(each) for each in own if subject(each) != subject(node))
    rest = f", and likewise for {listed(others, 'others')}" * bool(others)
    # Each step has a formula of its own, and this one would make another's wrong.
    firsts = {each.action: each for each in reversed(nodes)}.values()
    if len({_line(each, [each]) for each in firsts}) > 1:
        one = action_name(node.action).split()[-1]
        rest += f" ({one} is shown; the others go by their own formulas)"
    fix = _order(consoles) + rest
    if yours == consoles:
        axis, other = edit.change.removeprefix("from-"), edit.head.partition("=")[2]
        return f"takes {right} from another {axis} ({other})", f"stays with one {axis}", fix
    if node.op == "load" and mine.isidentifier():
        return f"reads {mine}", f"reads {right}{rest}", fix
    return yours, f"has {OPEN}{right}{CLOSE}{rest}", fix


def _said(edit: Edit, nodes: Sequence[Node]) -> tuple[str, str, str]:
    """Checks that share a line each have bits and limits of their own, so all are given."""
    says, said = CHANGES[edit.change].says, dict[str, Contrast]()
    assert says
    # A check's flag knows more than its limit does, unless it has no bit.
    flagging = [e for e in nodes if e.op == "flag" and setting(e) != "sets no flag"]
    for node in [*flagging, *(e for e in nodes if e.op != "flag")] or nodes:
        name, about = subject(node), "{}"
        if edit.change == "masks" and node.action not in COMMANDS:
            name = reg.NAMES[node.action & REGISTER_MASK]
        if edit.change == "masks":
            about = _KEPT.get(reg.NAMES.index(name), "all 32 bits")
        # MVMVA checks those under other limits than the ones that it keeps.
        if node.stage == "dropped-far-colour" and len({each.stage for each in nodes}) > 1:
            name = f"the dropped {name}"
        said.setdefault(name, says(Spot(node, tape_with(node), node), edit.value, about))
    names = listed(together(said), "")
    if names[0].isdigit():
        names = "any limited value" if edit.site == "limiter" else "each value there"
    yours, consoles = (_merged({k: v[at] for k, v in said.items()}) for at in (0, 1))
    fix = re.sub(r"\bit\b", names, _order(consoles), count=1)
    consoles = re.sub(r" for it (out of range|\w+ the limit)$", "", consoles)
    consoles = re.sub(r"\bit\b", "each", consoles) if len(said) > 1 else consoles
    return yours.format(names), consoles.format(names), fix.format(names)


def _merged(phrases: Mapping[str, str]) -> str:
    """Such as "sets FLAG bit 14 (SX) and 13 (SY) for it"."""
    names: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name, phrase in phrases.items():
        names[tuple(phrase.split())].append(name)
    start, end = _shared(names), _shared(each[::-1] for each in names)[::-1]
    each = [
        f"{' '.join(words[len(start) : len(words) - len(end)])} ({', '.join(together(some))})"
        for words, some in names.items()
    ]
    return " ".join([*start, all_of(each), *end] if len(names) > 1 else start)


def _shared(phrases: Iterable[Sequence[str]]) -> list[str]:
    return [e[0] for e in takewhile(lambda e: len({*e}) == 1, zip(*phrases, strict=False))]


def _line(node: Node, marked: Collection[Node], edit: Edit | None = None) -> str:
    """What the line of code that it is in does, on a console or else with the edit."""
    root, tape = statement(node), tape_with(node)
    own = [each for each in marked if each.action == node.action]
    changes = rewrites(tape, [edit._replace(scope=Scope())]) if edit else {}
    value = root.operands[root.op == "flag"] if root.op in ("flag", "limit") else root
    text = formula(value, {each: changes[each] for each in own if edit}, marked=own)
    form = _LINES.get(root.role if root.op == "limit" else "") or _LINES.get(root.op)
    return (form or "computes {} = {}").format(subject(root), text)


def _narrowed(yours: str, consoles: str) -> Contrast:
    """Where only an operator differs, the mark starts at that."""
    start = "".join(_shared([yours, consoles]))
    before, _, same = start.partition(OPEN)
    rests = yours[len(start) :], consoles[len(start) :]
    is_left = same.endswith(" ") and CLOSE not in same and same.count("(") == same.count(")")
    if is_left and all(re.match(r"[-+<>&|^]+ ", each) for each in rests):
        return before + same + OPEN + rests[0], before + same + OPEN + rests[1]
    return yours, consoles
