"""The edits that best explain one action's mismatches.

All candidates meet a few cases, and ever fewer meet ever more. One that mends only part of what is
wrong still scores, which is how several bugs are peeled off one at a time.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.random import Generator

from gtefuzz.fuzzer.diagnosis import cells
from gtefuzz.fuzzer.diagnosis.candidates import (
    WIDE_SITES,
    Block,
    Idea,
    every_edit,
    moves_a_store,
    narrowness,
    these_edits,
)
from gtefuzz.fuzzer.diagnosis.screen import Scores, Screen, editable
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.commands import OPTIONS, Command, option
from gtefuzz.models.edits.edit import CHANGES, Edit, Mode
from gtefuzz.models.lanes import Lanes, Mask, Rows, Words

# Wrong cases, right cases, and the candidates that go on to the next round.
_ROUNDS = ((4, 1, 2000), (16, 12, 200), (64, 96, 48), (256, 512, 40))
_CELLS_AT_ONCE = 1 << 15  # cases times candidates, so that a value stays in the cache
_RANKS = {name: rank for rank, name in enumerate(CHANGES)}
_MOSTLY = 0.8


@dataclass(frozen=True)
class Scored:
    edit: Edit
    score: int

    @property
    def rank(self) -> tuple[object, ...]:
        """The best first, and of equals the one that an author would sooner have written."""
        edit, scope = self.edit, self.edit.scope
        ignores_option = edit.site in OPTIONS and edit.change == "is"
        rank = -1 if ignores_option else _RANKS[edit.change]
        plainness = len(scope.mode), rank + 4 * narrowness(scope), abs(edit.value)
        return -self.score, *plainness, edit.site in WIDE_SITES, len(edit.site), str(edit)


def search(
    seen: Comparison, action: int, focus: Mask, rng: Generator, sound: Container[int] = ()
) -> list[Scored]:
    """`focus` marks the mismatches to begin with. Returns the best, in order.

    The `sound` actions are left as they are.
    """
    first = seen[sample(seen, focus, 32, 0, rng)]
    tapes = tuple(e for e in editable(seen.causes, action, seen[focus]) if e[0].action not in sound)
    blocks = every_edit(tapes, _wrong_values(first), _entries(first, action))
    return _best(seen, action, focus, blocks, _ROUNDS, rng)


def try_ideas(seen: Comparison, action: int, ideas: Sequence[Idea], rng: Generator) -> list[Scored]:
    """As `search`, among the edits that differ from these only in their scope."""
    blocks = these_edits(editable(seen.causes, action, seen.mismatches), ideas)
    return _best(seen, action, seen.wrong.any(), blocks, [(24, 16, 200)], rng)


def disagreements(seen: Comparison, action: int, edits: Sequence[Edit]) -> Scores:
    """For each case and edit, less than zero where the edit spoils an answer that was right."""
    tapes, blocks = editable(seen.causes, action), []
    for edit in edits:
        nodes = frozenset(node for tape in tapes for node in tape if edit.touches(node))
        scopes, one = [(edit.scope, nodes)], np.zeros(1, np.int64)
        blocks.append(Block(edit.site, CHANGES[edit.change], scopes, one, one + edit.value))
    return Screen(seen, action).scores(blocks)


def _best(
    seen: Comparison,
    action: int,
    focus: Mask,
    blocks: Sequence[Block],
    rounds: Sequence[tuple[int, int, int]],
    rng: Generator,
) -> list[Scored]:
    modes, found = [(), *modes_of(seen[focus], action)], []
    for number, (wrong, right, kept) in enumerate(rounds):
        if not blocks:
            return []
        some = seen[sample(seen, focus if number < 2 else seen.wrong.any(), wrong, right, rng)]
        screen = Screen(some, action)
        scores = np.hstack([screen.scores(part) for part in _parts(blocks, len(some))])
        inside = np.array([holds(mode, some) for mode in modes], np.float32)
        by_mode = inside @ scores.astype(np.float32)
        best, ends = by_mode.max(axis=0), np.cumsum(list(map(len, blocks)))
        # The blocks take turns at the cut, lest one with many equal values take all the places.
        turns = np.concatenate([_turns(part, rng) for part in np.split(best, ends[:-1])])
        chosen = np.zeros(len(best), bool)
        chosen[np.lexsort((turns, -best))[:kept]] = True
        chosen &= best > 0
        found = list(zip(by_mode.argmax(axis=0)[chosen], best[chosen], strict=True))
        parts = zip(blocks, np.split(chosen, ends[:-1]), strict=True)
        blocks = [block[lanes] for block, lanes in parts if lanes.any()]
    edits = (block.edit(index) for block in blocks for index in range(len(block)))
    pairs = zip(edits, found, strict=True)
    scored = (Scored(edit.within(mode=modes[mode]), int(score)) for edit, (mode, score) in pairs)
    return sorted(scored, key=lambda each: each.rank)


def _turns(scores: Scores, rng: Generator) -> Lanes:
    chance = rng.random(len(scores))
    return np.lexsort((chance, -scores)).argsort() + chance


def _parts(blocks: Sequence[Block], cases: int) -> Iterator[list[Block]]:
    """A store to any register makes every later value wide, so such blocks keep to themselves."""
    part: list[Block] = []
    for block in blocks:
        is_full = cases * sum(map(len, (*part, block))) > _CELLS_AT_ONCE
        if part and (is_full or moves_a_store(block) != moves_a_store(part[-1])):
            yield part
            part = []
        part.append(block)
    yield part


def sample(seen: Comparison, focus: Mask, wrong: int, right: int, rng: Generator) -> Rows:
    """The mismatches take turns by what is wrong in them. Full states reject most candidates."""
    failing = rng.permutation(np.flatnonzero(focus))[: 16 * wrong + 256]
    marked = cells.cells(seen.wrong.registers[:, failing])
    patterns = marked.T.astype(np.uint64) @ rng.integers(1 << 62, size=64, dtype=np.uint64)
    turns, ranks = Counter[int](), []
    for pattern in patterns.tolist():
        turns[pattern] += 1
        ranks.append(turns[pattern])
    varied = failing[np.argsort(ranks, kind="stable")]
    # Where little is wrong, one bug is likely to be alone.
    least = failing[np.argsort(cells.count(marked), kind="stable")[: (wrong + 2) // 3]]
    failing = np.array(list(dict.fromkeys([*least.tolist(), *varied.tolist()]))[:wrong], int)
    passing = rng.permutation(np.flatnonzero(~seen.wrong.any()))[: 2 * right]
    fullness = np.count_nonzero(seen.cases.state[:, passing], axis=0)
    return np.concatenate([failing, passing[np.argsort(-fullness, kind="stable")[:right]]])


def holds(mode: Mode, seen: Comparison) -> Mask:
    inside = np.ones(len(seen), bool)
    for name, value in mode:
        inside &= option(seen.cases.values[0], name) == value
    return inside


def modes_of(mismatches: Comparison, action: int, share: float = _MOSTLY) -> list[Mode]:
    """Those in which most of the mismatches lie: each option alone, and then all of them."""
    if action & KIND_MASK != COMMAND or not len(mismatches):
        return []
    names = OPTIONS if action == COMMAND | Command.MVMVA else ("sf", "lm")
    shares = {each: holds((each,), mismatches).mean() for each in product(names, range(4))}
    common = [each for each in shares if shares[each] >= share]
    # A wrong test of mx, v or cv spoils two of its four values.
    spared = {
        name for name, value in shares if OPTIONS[name][1] > 1 and shares[name, value] < 1 - _MOSTLY
    }
    halves = [(e,) for e in shares if e[0] in spared and 1 - share < shares[e] < share < 1]
    return [*halves, *((each,) for each in common), *[tuple(common)] * (len(common) > 1)]


def _wrong_values(seen: Comparison) -> list[int]:
    """Those that the target gave most often, since a limit is among them."""
    given = Counter[int]()
    wrong: Words = seen.wrong.registers
    for register in np.flatnonzero(wrong[: reg.FLAG].any(axis=1)).tolist():
        for field in reg.FIELDS[register]:
            words = seen.actual.registers[register, wrong[register] & field.mask != 0]
            given.update(field.extract(words.astype(np.int64)).tolist())
    return [value for value, _ in given.most_common()]


def _entries(seen: Comparison, action: int) -> list[int]:
    if action not in (COMMAND | Command.RTPS, COMMAND | Command.RTPT):
        return []
    values = Screen(seen, action).values
    used = Counter(i for n, v in values.items() if n.label == "index" for i in v.ravel().tolist())
    return [index for index, _ in used.most_common(3) if 0 <= index <= 256]
