"""What the text of a source says: its macros, its declarations, and words that a cause shares."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path

from gtefuzz.adapters.feedback import Line
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import reach_of, tape_of
from gtefuzz.models.edits.edit import CHANGES
from gtefuzz.models.graph.nodes import OPERANDS, TARGET_NAMES, Node

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_NAME, _NUMBER = re.compile(r"\b[A-Za-z_]\w*"), re.compile(r"\b(?:0[xX][\da-fA-F_]+|\d[\d_]*)")
_TYPE = r"\b(?:(?:u?int|[sui])(?:8|16|32|64)(?:_t)?|int|short|long|char|unsigned)\b"
_MACRO = re.compile(r"\s*#\s*define\s+(\w+)")
# What a line must hold to have made a change whose name or site matches.
_SIGNS = {
    "a type": (r"wraps|width|unsigned|excess|cut", _TYPE),
    "a flag": (r"flag|joins|unchecked|bit31", r"(?i)flag|\|="),
    "a comparison": (r"compare|test|unchecked", r"[^<>-][<>]=?[^<>]"),
    "a shift": (r"sh[lr]|shift|rounds", r"<<|>>"),
    "a mask": (r"mask|\.and", r"[^&]&[^&]"),
    "lm": (r"\blm\b|follows-lm|floor", r"(?i)lm|, *[01] *\)"),
    "an option": (r"\b(sf|lm|mx|v|cv):", r"(?i)\b(sf|lm|mx|v|cv|shift) *=[^=]"),
    "sf": (r"\bsf\b|shift", r"(?i)sf|shift|12"),
    "arithmetic": (r"\.(mul|add|sub)|negated|plus", r"[-+*]"),
    "a limit": (r"limit|high|low", r"(?i)lim|clamp|sat|max|min"),
    "a case": (r"falls|runs|only-clears|ignor|unimpl", r"\bcase\b|=>"),
}


class Sources:
    def __init__(self, files: Iterable[str]) -> None:
        self.text = {e: Path(e).read_text("utf-8-sig", "replace").split("\n") for e in files}
        self._code = {
            file: _COMMENT.sub(lambda e: "\n" * e[0].count("\n"), "\n".join(lines)).split("\n")
            for file, lines in self.text.items()
        }
        serving = {file for file, lines in self._code.items() if "gtefuzz_serve" in "".join(lines)}
        self.glue = serving if len(self.text) > 1 else set()
        self._macros: dict[str, list[Line]] = defaultdict(list)
        self._declared: dict[str, list[Line]] = defaultdict(list)
        for file, lines in sorted(self._code.items()):
            macro = ""
            for number, code in enumerate(lines, 1):
                if macro := macro or "".join(_MACRO.findall(code)):
                    self._macros[macro].append((file, number))
                elif re.search(_TYPE, code) and "(" not in code:
                    for name in _NAME.findall(re.sub(_TYPE, "", code.partition("=")[0])):
                        self._declared[name].append((file, number))
                macro = macro if code.rstrip().endswith("\\") else ""
        self.macros_of = cache(self._macros_of)

    def code(self, line: Line) -> str:
        return "".join(self._code[line[0]][line[1] - 1 : line[1]])

    def _macros_of(self, line: Line) -> dict[Line, str]:
        """Each line of each macro that it expands, with the macro's name."""
        found: dict[Line, str] = {}
        names = _NAME.findall(self.code(line))
        for name in names:  # it grows
            for each in self._macros.get(name, ()):
                if each not in found:
                    found[each] = name
                    names += _NAME.findall(self.code(each))
        return found

    def statements_after(self, line: Line) -> Iterator[Line]:
        """The next few, as long as each is a plain assignment."""
        after = ((line[0], line[1] + each) for each in range(1, 4))
        return takewhile(lambda each: re.fullmatch(r"[^(){}]+=[^{}]+;\s*", self.code(each)), after)

    def declarations_of(self, line: Line) -> list[Line]:
        names = _NAME.findall(" ".join(map(self.code, [line, *self.macros_of(line)])))
        some = (self._declared.get(name, []) for name in dict.fromkeys(names))
        return list(dict.fromkeys(e for lines in some if len(lines) <= 3 for e in lines))


class Wording:
    """The numbers and names that a line with this cause is likely to have."""

    def __init__(self, parts: tuple[Cause, ...], registers: Iterable[str]) -> None:
        self.wrong_numbers, self._right_numbers = set[int](), set[int]()
        self._names, self._wrong_names = set(registers), set[str]()
        for part in parts:
            tapes = [tape_of(frozenset(), each) for each in sorted(reach_of(part))[:4]]
            for edit in part.edits:
                word = CHANGES[edit.change].spell(edit.value).partition("=")[2]
                self._wrong_names |= {word} & {*TARGET_NAMES.values(), *(e.name for e in OPERANDS)}
                if not CHANGES[edit.change].words and not edit.change.endswith("-by"):
                    self.wrong_numbers.add(edit.value)
                for node in (node for tape in tapes for node in edit.nodes(tape)):
                    self._right_numbers |= _constants(node)
                    self._names |= set(node.label.split()[:1])
                    if edit.change.endswith("-by"):
                        self.wrong_numbers |= {each + edit.value for each in _constants(node)}
        said = " ".join([*(e.head for e in parts), *(e.head for part in parts for e in part.edits)])
        self._signs = {name: sign for name, (of, sign) in _SIGNS.items() if re.search(of, said)}
        self.is_of_a_type = "a type" in self._signs

    def clues(self, code: str) -> dict[str, float]:
        words = _NUMBER.findall(code)
        numbers = {
            int(e.replace("_", ""), 16 if "x" in e.lower() else 10)
            for e in words
            if e.strip("0xX_")
        }
        numbers |= {1 << each for each in numbers if 4 <= each < 64 and "<<" in code}
        plain = re.sub(r"[\W_]", "", code).upper()
        return {
            "has a wrong number": _has_one(numbers, self.wrong_numbers - self._right_numbers),
            "has a right number": _has_one(numbers, self._right_numbers),
            "has the name": any(each in plain for each in self._names),
            "has the stem": any(each.rstrip("0123456789") in plain for each in self._names),
            "has a wrong name": any(each in plain for each in self._wrong_names),
            **{f"has {name}": bool(re.search(sign, code)) for name, sign in self._signs.items()},
            "does nothing": not re.search(r"\w", code),
            "assigns": bool(re.search(r"[^=!<>]=[^=]|\breturn\b", code)),
        }


def _has_one(numbers: set[int], sought: set[int]) -> bool:
    forms = {form for each in sought for form in (abs(each), ~each, each & 0xFFFFFFFF) if form > 3}
    return not numbers.isdisjoint(forms)


def _constants(node: Node) -> set[int]:
    if node.op in ("load", "store", "register"):
        return set()
    operands = (
        e.operands[0] if type(e) is Node and e.op == "constant" else e for e in node.operands
    )
    return {each for each in operands if type(each) is int}
