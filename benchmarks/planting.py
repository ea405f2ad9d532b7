"""Chooses the bugs of a target. What gtefuzz makes of them plays no part.

A bug is planted only if all of this holds:
- It shares no line of the source with another.
- Alone, it gets some fresh case wrong.
- The others do not hide it: on the cases that it gets wrong alone (up to 1,024 of them), taking
  just this bug out of the target changes an answer.
- Neither it alone nor the whole target crashes, hangs or has undefined behaviour.
"""

import random
import subprocess
from collections.abc import Sequence
from pathlib import Path

from bug_pool import SORTS, Bug, Sort, draw, source_with
from common import SDK
from workshop import Workshop


def harmful_bug(
    shop: Workshop, held_out: bool, sort: Sort, others: Sequence[Bug], rng: random.Random
) -> Bug:
    """One that is sound C and wrong alone, on lines that the others leave free."""
    while True:
        bug = draw(held_out, sort, rng)
        alone = not bug.overlaps(others) and shop.behaviour(source_with([bug]))
        if alone and alone.witnesses:
            return bug


def without(bugs: Sequence[Bug], bug: Bug) -> list[Bug]:
    return [each for each in bugs if each != bug]


def _shows(shop: Workshop, bug: Bug, bugs: Sequence[Bug]) -> bool:
    alone = shop.behaviour(source_with([bug]))
    assert alone
    cases = shop.some_cases(alone.witnesses)
    both = [shop.answers(source_with(each), cases) for each in (bugs, without(bugs, bug))]
    return None not in both and bool((both[0] ^ both[1]).words.any())


def choose(shop: Workshop, held_out: bool, count: int, number: int, seed: int) -> list[Bug]:
    rng, bugs = random.Random(f"{seed}/{count}/{number}"), []
    for turn in range(number * count, (number + 1) * count):
        bugs.append(harmful_bug(shop, held_out, SORTS[turn % len(SORTS)], bugs, rng))
    while True:
        before = bugs.copy()
        # Where bugs are unsound only together, any of them may be the one to go.
        unsound = not shop.behaviour(source_with(bugs))
        for at in [rng.randrange(count)] if unsound else range(count):
            if unsound or not _shows(shop, bugs[at], bugs):
                bugs[at] = harmful_bug(shop, held_out, bugs[at].sort, bugs, rng)
        if bugs == before:
            return bugs


def build(source: str, program: Path) -> str:
    """As its author would, with the real SDK and nothing that tells of the bugs."""
    file = program.with_suffix(".c")
    if not (program.exists() and file.exists() and file.read_text() == source):
        program.parent.mkdir(parents=True, exist_ok=True)
        program.unlink(missing_ok=True)
        file.write_text(source)
        subprocess.run(["cc", "-O1", "-fwrapv", "-w", f"-I{SDK}", file, "-o", program], check=True)
    return f"exec:{program}"
