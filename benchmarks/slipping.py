"""One-token mistakes in the C source of a GTE, and targets that have them.

A slip is kept if it compiles, changes an answer and is defined behaviour. What gtefuzz makes of it
plays no part.
"""

import random
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count as counting
from pathlib import Path

from common import SDK, batches_of

from gtefuzz.adapters.catalog import make_target
from gtefuzz.adapters.target import TargetDied, TargetError
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch

KINDS = (
    *("operand", "row", "constant", "operator", "width"),
    *("sign", "shift", "limit", "flag bit", "dropped statement"),
)

_TOKEN = re.compile(
    r"""(?P<skip>/\*.*?\*/ | //[^\n]* | ^[ \t]*\#(?:\\\n|[^\n])*)
    | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | \w+
    | <<=? | >>=? | -> | \+\+ | -- | && | \|\| | [-+*/&|^<>=!]= | \S""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_NUMBER = re.compile(r"(0[xX][0-9a-fA-F]+|0|[1-9]\d*)([uUlL]*)")
_SIZED = re.compile(r"(u?int|[su])(8|16|32|64)(_t|)")
_ROW_PARAMETER = re.compile(r"[ijk]|row|column|index|idx|channel")
_LIMIT_PARAMETER = re.compile(r"min|max|lo|hi|low|high|lower|upper")
_KEYWORDS = {"return", "case", "default", "else", "do", "goto", "break", "continue", "sizeof"}
_KEYWORDS |= {"if", "for", "while", "switch", "static", "const", "inline", "typedef", "struct"}
_COMPARISONS = ("<", "<=", ">", ">=")
_SHIFTS = {"<<": ">>", ">>": "<<", "<<=": ">>=", ">>=": "<<="}
_OPERATORS = {
    **{"+": ["-"], "-": ["+"], "*": ["+"], "/": ["*"], "&": ["|", "&&"], "|": ["&", "^"]},
    **{"<": ["<=", ">"], "<=": ["<"], ">": [">=", "<"], ">=": [">"], "==": ["!="], "!=": ["=="]},
    **{"&&": ["||"], "||": ["&&"], "+=": ["=", "-="], "-=": ["+="], "|=": ["=", "&=", "^="]},
}


@dataclass(frozen=True)
class Slip:
    kind: str
    line: int
    before: str  # the line as it was
    after: str
    start: int  # `text` replaces source[start:stop]
    stop: int
    text: str

    def __str__(self) -> str:
        return f"{self.kind}, line {self.line}: `{self.before}` became `{self.after}`"


@dataclass(frozen=True)
class _Declared:
    name: str
    type: str
    shape: str  # "*", "[3]" or, for a function, the types of its parameters


class _Source:
    """As much of C's structure as it takes to tell what a token is for. Macros are left alone."""

    def __init__(self, text: str) -> None:
        found = [each for each in _TOKEN.finditer(text) if not each["skip"]]
        self.spans = [each.span() for each in found]
        self.words = words = [each[0] for each in found] + [";"] * 3
        self.around: list[int] = []  # each token's innermost open bracket, or -1
        self.closing: dict[int, int] = {}
        stack = [-1]
        for at, word in enumerate(words):
            if word in ")]}":
                self.closing[stack.pop()] = at
            self.around.append(stack[-1])
            if word in "([{":
                stack.append(at)
        self.function = [""] * len(words)  # the one whose parameters or body hold each token
        self.parameters: dict[str, list[str]] = {}
        self.scopes: dict[object, list[_Declared]] = defaultdict(list)
        self.declarators: set[int] = set()
        self._find_functions()
        self._find_variables()
        self.together = {frozenset(self.statement(at)) for at in range(len(found))}

    def is_name(self, at: int) -> bool:
        return self.words[at].isidentifier() and self.words[at] not in _KEYWORDS

    def _find_functions(self) -> None:
        for start, end in self.closing.items():
            if self.around[start] < 0 and self.words[end : end + 2] == [")", "{"]:
                name, stop = self.words[start - 1], self.closing[end + 1]
                self.function[start:stop] = [name] * (stop - start)
                parts = [each.split() for each in " ".join(self.words[start + 1 : end]).split(",")]
                self.parameters[name] = [each[-1] for each in parts if each]
                shape = str([each[:-1] for each in parts])
                self.scopes["()"].append(_Declared(name, "", shape))
                self.declarators.add(start - 1)

    def _find_variables(self) -> None:
        words = self.words
        for first in range(len(self.spans)):
            at, inside = first + 1, self.around[first]
            starts = self.is_name(first) and words[first - 1] in (";", "{", "}", "static", "const")
            is_parameter = inside >= 0 and words[inside] == "(" and self.around[inside] < 0
            if not (starts or (is_parameter and self.is_name(first)) or words[first - 2] == "for"):
                continue
            while self.is_name(at := at + (words[at] == "*")) and words[at + 1] in "=,;[)":
                shape = "*" * (words[at - 1] == "*") + "[]" * (words[at + 1] == "[")
                scope = self.function[at] or inside  # a function, a struct or the file
                self.scopes[scope].append(_Declared(words[at], words[first], shape))
                self.declarators.add(at)
                while words[at] not in ",;)":
                    at = self.closing.get(at, at) + 1
                if is_parameter or words[at] != ",":
                    break
                at += 1

    def statement(self, at: int) -> list[str]:
        start = stop = at
        while self.words[start - 1] not in ";{}":
            start -= 1
        while self.words[stop] not in ";{}":
            stop += 1
        return self.words[start:stop]

    def parameter(self, at: int) -> str:
        """The name of the parameter in whose argument the token stands."""
        start = self.around[at]
        names = self.parameters.get(self.words[start - 1], []) if start > 0 else []
        place = sum(self.words[i] == "," and self.around[i] == start for i in range(start, at))
        return names[place] if place < len(names) else ""

    def siblings(self, at: int) -> Iterator[tuple[_Declared, _Declared]]:
        """What the name stands for, with each thing that is declared beside it."""
        scopes: list[object] = [self.function[at], -1]
        if self.words[at + 1] == "(":
            scopes = ["()"]
        elif self.words[at - 1] in (".", "->"):
            scopes = [each for each in self.scopes if isinstance(each, int) and each >= 0]
        for declared in (self.scopes.get(scope, []) for scope in scopes):
            for own in (each for each in declared if each.name == self.words[at]):
                for other in declared:
                    if other.name != own.name and other.shape == own.shape:
                        yield own, other


_Change = tuple[str, int, str]  # a kind, how many tokens go, and what comes instead


def _are_rows(first: str, second: str) -> bool:
    """As ofx and ofy, or d1 and d2."""
    ends = {first[-1], second[-1]}
    return first[:-1] == second[:-1] and any(ends <= set(row) for row in ("xyz", "rgb", "01234"))


def _name_slips(code: _Source, at: int) -> Iterator[_Change]:
    words, word = code.words, code.words[at]
    for own, other in code.siblings(at):
        pair = {word, other.name}
        if _are_rows(word.lower(), other.name.lower()):
            yield "row", 1, other.name
        elif words[at + 1] == "(":
            if word[:2] == other.name[:2] and other.name != "main":
                yield "operand", 1, other.name
        elif any(map(_ROW_PARAMETER.fullmatch, pair)):
            continue  # nobody takes a counter for a value
        elif own.type == other.type or any(pair <= each for each in code.together):
            yield "operand", 1, other.name
    if _ROW_PARAMETER.fullmatch(word) and words[at - 1] in "[(," and words[at + 1] in "]),":
        yield from (("row", 1, row) for row in "012")
    if any(each.name == word and not each.shape for each in code.scopes[-1]):
        # A mode, such as lm, is taken for fixed.
        modes = {"0", "12" if words[at - 1] in _SHIFTS else "1"}
        yield from (("operand", 1, mode) for mode in sorted(modes))


def _type_slips(code: _Source, at: int) -> Iterator[_Change]:
    if sized := _SIZED.fullmatch(code.words[at]):
        sign, bits, suffix = sized.groups()
        other = {"int": "uint", "uint": "int", "s": "u", "u": "s"}[sign]
        yield "sign", 1, f"{other}{bits}{suffix}"
        for width in {int(bits) // 2, int(bits) * 2} & {8, 16, 32, 64}:
            yield "width", 1, f"{sign}{width}{suffix}"


def _number_slips(code: _Source, at: int) -> Iterator[_Change]:
    words, parameter = code.words, code.parameter(at)
    digits, suffix = _NUMBER.findall(words[at])[0]
    value, is_hex = int(digits, 0), digits[1:2] in ("x", "X")
    previous, following = words[at - 1], words[at + 1]
    before_operand = words[at - 2] if previous in "(-" else previous
    statement = code.statement(at)
    of_flags = "flag" in " ".join(statement).lower()
    values = {value - 1, value + 1}
    if previous == "[" and at - 2 in code.declarators:
        return
    if previous == "case":
        function = code.function[at]
        own = (i for i, each in enumerate(words) if each == "case" and code.function[i] == function)
        taken = (_NUMBER.fullmatch(words[i + 1]) for i in own)
        kind, values = "constant", values - {int(each[1], 0) for each in taken if each}
    elif previous + following == "[]" or (value < 4 and _ROW_PARAMETER.fullmatch(parameter)):
        kind, values = "row", {0, 1, 2, 3} & {value - 2, *values, value + 2}
    elif before_operand in _SHIFTS:
        shifted = words[at - 3 if previous == "(" else at - 2]
        if shifted.rstrip("uUlL") == "1" and value >= 12:
            kind = "flag bit"
        else:
            kind, values = "shift", values | ({value - 4, value + 4} if value % 4 == 0 else set())
    elif following in _SHIFTS and value == 1:
        return
    elif of_flags and is_hex and value >= 0x1000 and previous in ("&", "|", "|=", "&="):
        kind, values = "flag bit", {value ^ 1 << bit for bit in range(11, 32)}
    else:
        bounds = before_operand in _COMPARISONS and words[code.around[at] - 1] != "for"
        kind = "limit" if bounds or _LIMIT_PARAMETER.fullmatch(parameter) else "constant"
        if is_hex:  # a bit or a digit too few or too many
            ones = value & 1
            values |= {value >> 1, value << 1 | ones, value >> 4, value << 4 | 15 * ones}
    for each in sorted(each for each in values - {value} if each >= 0):
        yield kind, 1, (hex(each) if is_hex else str(each)) + suffix
    if "l" in suffix.lower():
        yield "width", 1, digits + suffix.strip("lL")


def _symbol_slips(code: _Source, at: int) -> Iterator[_Change]:
    words, word = code.words, code.words[at]
    previous = words[at - 1]
    after_cast = previous == ")" and _SIZED.fullmatch(words[at - 2])
    is_binary = (previous in ")]" or code.is_name(at - 1) or previous[0].isdigit()) and not (
        after_cast or at + 1 in code.declarators
    )
    if word in _SHIFTS:
        yield "shift", 1, _SHIFTS[word]
    elif word == "(" and _SIZED.fullmatch(words[at + 1]) and words[at + 2] == ")":
        yield "width", 3, ""
    elif is_binary:
        yield from (("operator", 1, other) for other in _OPERATORS.get(word, []))
    elif word in "-~!":
        yield "sign" if word == "-" else "operator", 1, ""


def _dropped(code: _Source, at: int) -> Iterator[_Change]:
    """An assignment, a call or a break."""
    words, inside = code.words, code.around[at]
    in_block = words[inside] == "{" and words[inside - 1] in (")", "else", "do", ":")
    in_block &= not (words[inside - 3] == "(" and words[inside - 4] in ("=", "return"))
    starts = words[at - 1] in (";", "{", "}", "else")
    starts |= words[at - 1] == ":" and "?" not in code.statement(at)
    starts |= words[at - 1] == ")" and words[code.around[at - 2] - 1] in ("if", "for", "while")
    declares = not code.declarators.isdisjoint((at + 1, at + 2))
    if in_block and starts and not declares and (code.is_name(at) or words[at] == "break"):
        yield "dropped statement", words.index(";", at) - at, ""


def all_slips(source: str) -> list[Slip]:
    """Those outside `main`, in the order of the text. Some will not compile, or do no harm."""
    # A macro that is a block is read as a function.
    plain = re.sub(r"#define (?=\w+\(.*\) \{ \\)", "void    ", source).replace(" \\\n", "  \n")
    code, slips = _Source(plain), []
    for at, (start, _) in enumerate(code.spans):
        changes = list(_type_slips(code, at))
        if code.function[at] == "main":
            continue
        if _NUMBER.fullmatch(code.words[at]):
            changes += _number_slips(code, at)
        elif code.function[at] and at not in code.declarators:
            changes += (_name_slips if code.is_name(at) else _symbol_slips)(code, at)
            changes += _dropped(code, at)
        for kind, tokens, text in dict.fromkeys(changes):
            stop = code.spans[at + tokens - 1][1]
            left, right = source[:start].rpartition("\n")[2], source[stop:].partition("\n")[0]
            before, after = (
                " ".join(f"{left}{each}{right}".split()) for each in (source[start:stop], text)
            )
            line = source.count("\n", 0, start) + 1
            slips.append(Slip(kind, line, before, after, start, stop, text))
    return slips


def slipped(source: str, slips: Sequence[Slip]) -> str:
    for slip in sorted(slips, key=lambda each: -each.start):
        source = source[: slip.start] + slip.text + source[slip.stop :]
    return source


@cache
def cases_and_answers(seed: int, generated: int) -> list[tuple[Batch, Answers]]:
    """The edge corpus and at least so many generated cases, with the reference's answers."""
    plan, batches = Plan(seed), []
    left = generated + len(plan.corpus())
    for batch in batches_of(plan):
        batches.append(batch)
        if (left := left - len(batch)) <= 0:
            break
    return list(zip(batches, answers_of("model:reference", batches), strict=True))


def answers_of(name: str, batches: Sequence[Batch]) -> Iterator[Answers]:
    with make_target(name, timeout=5) as target:
        yield from map(target.run, batches)


@cache
def strict_options() -> list[str]:
    version = subprocess.run(["cc", "--version"], capture_output=True, text=True).stdout
    # Plain `bounds` lets gcc take an array at the end of a struct for a flexible one.
    bounds = "bounds" if "clang" in version else "bounds-strict"
    warnings = ["uninitialized", "return-type", "array-bounds", "incompatible-pointer-types"]
    warnings += ["int-conversion", "shift-count-overflow", "shift-count-negative"]
    warnings += ["sometimes-uninitialized" if "clang" in version else "maybe-uninitialized"]
    return [
        f"-fsanitize={bounds},shift-exponent,integer-divide-by-zero",
        "-fno-sanitize-recover=all",
        *(f"-Werror={each}" for each in warnings),
    ]


def _build(text: str, program: Path, options: Sequence[str] = ()) -> bool:
    source = program.with_suffix(".c")
    source.write_text(text)
    command = ["cc", "-O1", "-fwrapv", *options, f"-I{SDK}", source, "-o", program]
    return subprocess.run(command, capture_output=True).returncode == 0


def _is_wrong(text: str, program: Path) -> bool | None:
    """Whether any answer differs from the reference's, or None if the program is not sound C."""
    if not _build(text, program, strict_options()):
        return None
    batches, expected = zip(*cases_and_answers(seed=1 << 40, generated=30_000), strict=True)
    try:
        actual = list(answers_of(f"exec:{program}", batches))
    except (TargetDied, TargetError):
        return None
    return any((a ^ b).words.any() for a, b in zip(actual, expected, strict=True))


def _drawn(slips: Sequence[Slip], kind: str, rng: random.Random) -> Iterator[Slip]:
    """Each place is as likely as another, however many slips can be made there."""
    places = defaultdict(list)
    for slip in slips:
        if slip.kind == kind:
            places[slip.start].append(slip)
    while places:
        place = rng.choice(list(places))
        yield places[place].pop(rng.randrange(len(places[place])))
        if not places[place]:
            del places[place]
    raise ValueError(f"the source has no usable slip of the kind {kind!r}")


def check_source(source: Path, folder: Path) -> None:
    if _is_wrong(source.read_text(), folder / "sound") is not False:
        raise ValueError(f"{source} must compile and agree with the reference before it slips")


def target(
    source: Path, seed: int, trial: int, slips_each: int, folder: Path
) -> tuple[tuple[Slip, ...], str]:
    """One trial's slips, each harmful alone and on a line of its own, and the target with all."""
    text, program = source.read_text(), folder.resolve() / f"slip-{seed}-{trial}"
    slips, rng = all_slips(text), random.Random(f"{seed}/{trial}")
    # The kinds are dealt from shuffled decks, so that any run of trials has them evenly.
    decks = (random.Random(f"{seed}:{deck}").sample(KINDS, len(KINDS)) for deck in counting())
    dealt = (kind for deck in decks for kind in deck)
    kinds = [next(dealt) for _ in range((trial + 1) * slips_each)][-slips_each:]
    chosen: list[Slip] = []
    for kind in kinds:
        for slip in _drawn(slips, kind, rng):
            if (
                all(slip.line != each.line for each in chosen)
                and _is_wrong(slipped(text, [slip]), program)
                and (not chosen or _is_wrong(slipped(text, [*chosen, slip]), program))
            ):
                chosen.append(slip)
                break
    if not _build(slipped(text, chosen), program):
        raise ValueError(f"{program}.c compiles only with sanitizers")
    return tuple(chosen), f"exec:{program}"


def sound_c(source: Path, folder: Path, slip: Slip) -> str | None:
    """A target with this slip that dies on undefined behaviour, or None if it does not compile."""
    program = folder / f"slip-{slip.start}"
    built = _build(slipped(source.read_text(), [slip]), program, ["-O0", *strict_options()])
    return f"exec:{program}" if built else None
