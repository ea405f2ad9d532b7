"""The edits that best explain one output.

All candidates meet a few cases, and ever fewer meet ever more. One that mends only part of what is
wrong still scores, which is how several bugs in one formula are peeled off one at a time.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, product, zip_longest

import numpy as np

from gtefuzz.fuzzer.diagnosis.candidates import Block, Idea, every_edit, these_edits
from gtefuzz.fuzzer.diagnosis.focus import Focus
from gtefuzz.fuzzer.diagnosis.screen import Scores, Screen
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK, WHOLE
from gtefuzz.models.causes.cause import length_of
from gtefuzz.models.commands import OPTIONS, option
from gtefuzz.models.edits.edit import Edit
from gtefuzz.models.edits.scope import MVMVA, Mode
from gtefuzz.models.graph.nodes import TARGET_NAMES
from gtefuzz.models.lanes import Lanes, Mask, Rows

# Wrong cases, right cases, and the candidates that go on. A flag tells less than a value does.
_OF_A_VALUE, _OF_A_FLAG = ((6, 1, 1200), (24, 24, 100)), ((8, 8, 1200), (48, 96, 100))
_IN_EVERY_SCOPE = 48, 64, 40
_CELLS_AT_ONCE = 1 << 15  # cases times candidates, so that a value stays in the cache
_WITH_A_MODE = 0.99  # of its score counts, so that a mode that makes no difference is left out
_MOST_SEEN, _MOST_ENTRIES = 6, 3
_MOVES_A_STORE = ("to", "to-by", "to-field-by", "aside-to")


def search(seen: Comparison, focus: Focus) -> list[Edit]:
    blocks = [*_aimed(seen, focus), *these_edits((focus.cone.nodes,), _read_off(seen, focus))]
    for sizes in _OF_A_VALUE if focus.bits == WHOLE else _OF_A_FLAG:
        blocks, _ = _best(seen, focus, blocks, *sizes, is_narrow=focus.is_of_command)
    ideas = (each[:3] for block in blocks for each in block.edits())
    blocks, modes = _best(seen, focus, these_edits(focus.cone.tapes, ideas), *_IN_EVERY_SCOPE)
    edits = zip((each for block in blocks for each in block.edits()), modes, strict=True)
    return [each._replace(scope=each.scope._replace(mode=mode)) for each, mode in edits]


def _aimed(seen: Comparison, focus: Focus) -> Iterator[Block]:
    """A store that goes astray spoils both the register that it leaves and the one it lands in."""
    wrong = np.flatnonzero(seen.wrong.registers[:, focus.wrong].any(axis=1))
    names = {each.name for register in wrong for each in reg.FIELDS[register]}
    targets = [*wrong, *(at for at, name in TARGET_NAMES.items() if name in names)]
    steps = np.subtract.outer(wrong, wrong)
    worth: dict[str, Lanes] = {"to": targets, "aside-to": targets, "to-by": steps}
    for block in every_edit(focus.cone):
        values = worth.get(block.change.name)
        yield block if values is None else block[np.isin(block.value, values)]


def _best(
    seen: Comparison,
    focus: Focus,
    blocks: Sequence[Block],
    wrong: int,
    right: int,
    kept: int,
    is_narrow: bool = False,
) -> tuple[list[Block], list[Mode]]:
    if not (blocks := sorted(filter(None, blocks), key=lambda e: e.change.name in _MOVES_A_STORE)):
        return [], []
    some, modes = seen[sample(seen, focus, wrong, right)], _modes(focus.action)
    screen = Screen(some, focus, is_narrow)
    scores = np.hstack([screen.of_blocks(part) for part in _parts(blocks, len(some))])
    inside = np.array([_is_in(each, some) * _WITH_A_MODE ** len(each) for each in modes])
    by_mode = inside.astype(np.float32) @ scores.astype(np.float32)
    best, ends = by_mode.max(axis=0), np.cumsum(list(map(len, blocks)))
    lengths = np.repeat(
        [length_of(e.site, e.change.name) for e in blocks], np.diff(ends, prepend=0)
    )
    chosen = np.zeros(len(best), bool)
    chosen[np.lexsort((lengths, _turns(best, ends), -best))[:kept]] = True
    chosen &= best > 0
    parts = zip(blocks, np.split(chosen, ends[:-1]), strict=True)
    left = [block[lanes] for block, lanes in parts if lanes.any()]
    return left, [modes[each] for each in by_mode.argmax(axis=0)[chosen]]


def _turns(scores: Scores, ends: Rows) -> Lanes:
    """The blocks take turns at the cut, lest one with many equal values take all the places."""
    sizes = np.diff(ends, prepend=0)
    order = np.lexsort((-scores, np.repeat(ends, sizes)))
    return order.argsort() - np.repeat(ends - sizes, sizes)


def _parts(blocks: Sequence[Block], cases: int) -> Iterator[list[Block]]:
    """A store to any register makes every later value wide, so such blocks keep to themselves."""
    part: list[Block] = []
    size = 0
    for block in blocks:
        kinds = {each.change.name in _MOVES_A_STORE for each in (block, *part[-1:])}
        if part and (cases * (size + len(block)) > _CELLS_AT_ONCE or len(kinds) > 1):
            yield part
            part, size = [], 0
        part.append(block)
        size += len(block)
    yield part


def sample(seen: Comparison, focus: Focus, wrong: int, right: int) -> Rows:
    """Wrong cases of three kinds take turns. Where few inputs have a value, one bug is likely to
    be alone; where nothing saturates, a wrong formula is; and the rest are as they come."""
    inputs = seen.cases.state[sorted(focus.cone.inputs)]
    values = np.count_nonzero(np.ascontiguousarray(inputs.T).view(np.uint16), axis=1)
    flags = np.bitwise_count(seen.expected.registers[reg.FLAG] | seen.actual.registers[reg.FLAG])
    failing, passing = (_shuffled(each) for each in (focus.wrong, focus.right))
    _, firsts = np.unique(seen.actual.registers[focus.register, failing], return_index=True)
    is_repeat = ~np.isin(np.arange(len(failing)), firsts) & (focus.bits == WHOLE)
    keys = values[failing], flags[failing], np.zeros(len(failing))
    turns = chain.from_iterable(
        zip(*(failing[np.lexsort((e, is_repeat))[:wrong]] for e in keys), strict=True)
    )
    fullest = passing[np.argsort(-values[passing], kind="stable")][:right]
    others = (
        e for e in chain.from_iterable(zip_longest(fullest, passing[:right])) if e is not None
    )
    return np.array([*[*dict.fromkeys(turns)][:wrong], *[*dict.fromkeys(others)][:right]], np.intp)


def _shuffled(cases: Mask) -> Rows:
    return np.random.default_rng(0).permutation(np.flatnonzero(cases))


def _is_in(mode: Mode, seen: Comparison) -> Mask:
    inside = np.ones(len(seen), bool)
    for name, value in mode:
        inside &= option(seen.cases.values[0], name) == value
    return inside


def _modes(action: int) -> list[Mode]:
    if action & KIND_MASK != COMMAND:
        return [()]
    names = OPTIONS if action == MVMVA else ("sf", "lm")
    singles = [(name, value) for name in names for value in range(1 << OPTIONS[name][1])]
    both = product(*([each for each in singles if each[0] == name] for name in ("sf", "lm")))
    return [(), *((each,) for each in singles), *both]


def _read_off(seen: Comparison, focus: Focus) -> Iterator[Idea]:
    """What the answers give with no search: a limit, a mask, or the table's entries at fault."""
    words = seen.actual.registers[focus.register].astype(np.int64)
    wrong = seen.wrong.registers[focus.register] * focus.wrong
    given = Counter(
        value
        for field in reg.FIELDS[focus.register]
        for value in field.extract(words[wrong & field.mask != 0]).tolist()
    )
    lost, extra = (int(np.bitwise_or.reduce(wrong & each)) for each in (~words, words))
    for site in sorted({site for node in focus.cone.nodes for site in node.sites[:1]}):
        yield from ((site, "masks", WHOLE ^ lost), (site, "masks", WHOLE ^ lost ^ extra))
        yield site, "sets", extra
        changes = ("high", "low", "high-result", "low-result") * site.endswith(("-limit", "-cap"))
        changes += ("is",) * (site.endswith(".in") or site == "quotient.select.b")
        for change, (value, _) in product(changes, given.most_common(_MOST_SEEN)):
            yield site, change, value
    if indexes := [node for node in focus.cone.nodes if node.label == "index"]:
        values = Screen(seen[focus.wrong], focus).values
        used = Counter(each for node in indexes for each in values[node].ravel().tolist())
        for (index, _), entry in product(used.most_common(_MOST_ENTRIES), range(256)):
            yield "table", "entry", min(max(index, 0), 256) << 8 | entry
