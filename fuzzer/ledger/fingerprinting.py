"""Take an entry's fingerprint on the fixed set, and hold a target to one that was stored."""

from dataclasses import dataclass

import numpy as np

from gtefuzz.corpora.fingerprints import FATAL, RIGHT, ROWS, UNKNOWN, Marks, parse, spell
from gtefuzz.corpora.fixed_set import fixed_cases
from gtefuzz.corpora.records import Change, Claim
from gtefuzz.fuzzer.execution.comparison import Comparison
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Death, Runner
from gtefuzz.fuzzer.execution.second_tries import TRIES, asked_again
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.fuzzer.ledger.spread import excused
from gtefuzz.models import registers as reg
from gtefuzz.models.answers import Answers
from gtefuzz.models.cases import COMMAND, NOTHING, WRITE
from gtefuzz.models.lanes import Mask, Words, anywhere
from gtefuzz.models.outputs import CELLS

_MOST_MARKS = 24_000  # about 16 kB of a baseline; a bug that is so loud needs few cases
_FEWEST_MARKS_A_STEP = 1200  # so that a bug in every command still has enough in each
# Each costs a restart, which for a whole emulator takes seconds; and a hang a silence too.
_MOST_DEATHS, _MOST_SLOW_DEATHS = 64, 3
# A stored mark may be of a strike, from which two tries in three depart.
_TRIES_AMONG_FLAKES = 4 * TRIES
_REGISTERS = np.array([register for register, _ in CELLS.values()])
_BITS = np.array([[bits] for _, bits in CELLS.values()], np.uint32)


@dataclass(frozen=True)
class Breach:
    """Cases of the fixed set in which an accepted bug is not what it was."""

    change: Change
    seen: Comparison
    cells: Answers


def _by_cell(words: Words) -> Words:
    cells: Words = words[_REGISTERS] & _BITS
    return cells


def _marks(seen: Comparison, wrong: Answers, claim: Claim) -> Marks:
    own = _by_cell(wrong.registers & excused(claim, seen.cases).registers) != 0
    digests = 1 + (_by_cell(seen.actual.registers) * np.uint32(0x9E3779B1) >> 12) % (UNKNOWN - 1)
    marks: Marks = np.where(own, digests, RIGHT).astype(np.uint8)
    marks[~seen.compared[_REGISTERS]] = UNKNOWN
    return marks


def _touched(claim: Claim, ledger: Ledger) -> list[int]:
    """The steps whose answers the entry vouches for. A wrong register shows after any of them."""
    if NOTHING not in claim.actions:
        return sorted(claim.actions)
    return [*(COMMAND | each for each in ledger.commands), WRITE | reg.SXYP, NOTHING]


def of_wrong_cells(oracle: Oracle, ledger: Ledger, claim: Claim) -> str:
    """What this run does not ask stays as the claim has it."""
    fingerprint = parse(claim.fingerprint) if claim.fingerprint else {}
    actions = list(_touched(claim, ledger))
    for action in actions:
        cases = fixed_cases(action)[: ledger.share_of_cases(len(actions))]
        seen = oracle.compare(cases, ledger.causes)
        marks = _marks(seen, seen.wrong, claim)
        counts = np.count_nonzero(marks % UNKNOWN, axis=0).cumsum()
        kept = counts <= max(_MOST_MARKS // len(actions), _FEWEST_MARKS_A_STEP)
        seen, marks = seen[kept], marks[:, kept]
        marks = _usual_marks(oracle, seen, claim, marks)
        if len(seen):
            stored = fingerprint.get(action, marks[:, :0])
            # Nothing is accepted in a case that --commands left out.
            left_out = ledger.unwanted(cases)[stored.shape[1] : seen.positions[-1] + 1]
            more = np.tile(np.where(left_out, RIGHT, UNKNOWN).astype(np.uint8), (ROWS, 1))
            fingerprint[action] = np.hstack([stored, more])
            fingerprint[action][:, seen.positions] = marks
    return spell(fingerprint)


def _usual_marks(oracle: Oracle, seen: Comparison, claim: Claim, first: Marks) -> Marks:
    """What most tries give, since a flake may strike twice in a row. Garbage is UNKNOWN."""
    tries = (asked_again(oracle, seen, seen.wrong.any()) for _ in range(TRIES))
    later = (_marks(each, each.wrong, claim) for each in tries)
    if np.array_equal(first, second := next(later)):
        return first
    every = np.sort([first, second, *later], axis=0)
    middle = every[len(every) // 2]
    return np.where(2 * (every == middle).sum(axis=0) > len(every), middle, UNKNOWN).astype(
        np.uint8
    )


def check_wrong_cells(oracle: Oracle, ledger: Ledger, claim: Claim) -> tuple[bool, Breach | None]:
    """Whether the bug still shows on the fixed set, and where it does more than it did."""
    shows, fingerprint = False, parse(claim.fingerprint)
    for action, stored in fingerprint.items():
        count = min(stored.shape[1], ledger.share_of_cases(len(fingerprint)))
        seen = oracle.compare(fixed_cases(action)[:count], ledger.causes).mismatches
        shows |= bool((_marks(seen, seen.wrong, claim) % UNKNOWN).any())
        seen = seen[anywhere(_departs(seen, seen.wrong, claim, stored))]
        departs = np.ones((ROWS, len(seen)), bool)
        tries, is_steady = 0, True
        while len(seen) and tries < (TRIES if is_steady else _TRIES_AMONG_FLAKES):
            departs &= _departs(seen, ledger.beyond_causes(seen)[0], claim, stored)
            is_steady &= not tries or bool(anywhere(departs).all())
            seen, departs = seen[anywhere(departs)], departs[:, anywhere(departs)]
            first, seen, tries = seen, asked_again(oracle, seen), tries + 1
        if len(seen):
            return True, _breach(first, departs, stored)
    return shows, None


def _departs(seen: Comparison, wrong: Answers, claim: Claim, stored: Marks) -> Mask:
    now, then = _marks(seen, wrong, claim), stored[:, seen.positions]
    return np.asarray((now % UNKNOWN != RIGHT) & (then != UNKNOWN) & (now != then))


def _breach(seen: Comparison, departs: Mask, stored: Marks) -> Breach:
    fresh = departs & (stored[:, seen.positions] == RIGHT)
    departs, cells = fresh if fresh.any() else departs, Answers.blank(seen.cases.depth, len(seen))
    np.bitwise_or.at(cells.registers, _REGISTERS, departs * _BITS)
    shown = cells.any()
    return Breach("wider" if fresh.any() else "other values", seen[shown], cells[shown])


def of_deaths(runner: Runner, ledger: Ledger, claim: Claim, kind: str) -> str:
    """For a crash or a hang that no trigger fits: a row of marks, for the cases that die."""
    most = _MOST_SLOW_DEATHS if kind == "hang" or runner.target.has_cpu else _MOST_DEATHS
    most, fingerprint = max(2, most // len(claim.actions)), {}
    for action in sorted(claim.actions):
        cases = fixed_cases(action)[: ledger.share_of_cases(len(claim.actions))]
        skipped, marks = ledger.skips(cases), np.zeros((ROWS, len(cases)), np.uint8)
        marks[0, skipped], tried, deaths = UNKNOWN, 0, 0
        while tried < len(cases) and deaths < most and not runner.budget.passed:
            if not skipped[tried] and isinstance(runner.send(cases[tried : tried + 1]), Death):
                marks[0, tried], deaths = FATAL, deaths + 1
            tried += 1
        fingerprint[action] = marks[:, :tried]
    return spell(fingerprint)
