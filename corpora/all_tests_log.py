"""The log of ps1-tests' gte/test-all. It names only what failed, and gives no inputs.

Its 1,150 tests are those of the console log, which came from a known seed. So they are drawn again.
"""

import random
import re
from collections.abc import Iterator
from functools import cache

import numpy as np

from gtefuzz.corpora.case_text import LineError, Lines
from gtefuzz.corpora.console_log import OPTION_SHIFTS, plain
from gtefuzz.models.answers import Answers
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, WRITE, Case, Step, read
from gtefuzz.models.commands import Command
from gtefuzz.models.execution import run_batch

_SIGN = re.compile(r"Auto test all GTE|Assertion failed \(test \d", re.IGNORECASE)
_FAILURE = re.compile(r"Assertion failed \(test (\d+)", re.IGNORECASE)
_DIFFERENCE = re.compile(r"\b(\d+)\.\s+0x([0-9a-f]{8})\s*-\s*0x([0-9a-f]{8})\b", re.IGNORECASE)
_TOTAL = re.compile(r"\b(Passed|Failed) tests:\s*(\d+)", re.IGNORECASE)
_SEED, _TESTS_A_COMMAND = 0xC0FFEE, 50  # those of the console log
# The fixed values that the log's generator draws from, in its order.
_PATTERNS = (0, 0xFFFFFFFF, 0x7FFFFFFF, 0x80000000, 0x7FFF7FFF, 0x80008000, 0x55555555)
_MORE_PATTERNS = (0xAAAAAAAA, 0x1000, 0xD15EA5ED)
# Of a random word, by the number that was drawn below 31. Lower numbers pick a pattern.
_MASKS = dict.fromkeys(range(20, 25), 0xFFFF) | dict.fromkeys(range(25, 30), 0xFFFF0000)


def is_all_tests_line(line: str) -> bool:
    return bool(_SIGN.search(plain(line)))


def parse_all_tests(lines: Lines) -> Iterator[Case]:
    """The tests that were run. Their reads hold what the emulator gave, as in any other log."""
    tests, totals, number = list(_tests()), {}, 0
    failed: dict[int, list[Step]] = {}
    for number, line in ((number, plain(raw)) for number, raw in lines):
        if match := _FAILURE.search(line):
            if not 1 <= int(match[1]) <= len(tests):
                raise LineError(number, f"gte/test-all has no test {match[1]}")
            steps = failed[int(match[1]) - 1] = list(tests[int(match[1]) - 1].steps)
        elif match := _TOTAL.search(line):
            totals[match[1].lower()] = int(match[2])
        elif failed and (match := _DIFFERENCE.search(line)):
            register, gave, expected = int(match[1]), int(match[2], 16), int(match[3], 16)
            if register > 63 or steps[register - 64].value != expected:
                raise LineError(number, "this expected value is not the console's")
            steps[register - 64] = read(register, gave)
    if len(totals) < 2:
        raise LineError(number, "the log ends before its counts of passed and failed tests")
    told = sum(tuple(steps) != tests[index].steps for index, steps in failed.items())
    if told != totals["failed"]:
        raise LineError(number, f"the log counts {totals['failed']} failed tests, but shows {told}")
    for index, test in enumerate(tests[: sum(totals.values())]):
        yield Case(tuple(failed.get(index, test.steps)), test.name)


@cache
def logged_inputs() -> tuple[Batch, Answers]:
    """The console log's cases, and their answers. Each writes the registers in order, so that
    SXYP pushes the points that were written before it, and IRGB replaces IR1-3."""
    twister = _twister()
    for_transfers = [[_value(twister) for _ in range(64)] for _ in range(_TESTS_A_COMMAND)]
    twister, values, words = _twister(), [], []
    for _ in range(_TESTS_A_COMMAND):
        values.append([_value(twister) for _ in range(64)])
        bits = twister.getrandbits(32)
        options = (bits & 1, bits >> 1 & 1, bits >> 2 & 3, bits >> 4 & 3, bits >> 6 & 3)
        words.append(sum(map(int.__lshift__, options, OPTION_SHIFTS)))
    steps = np.zeros((2, 65, 1 + len(Command), _TESTS_A_COMMAND), np.uint32)
    steps[0, :64] = np.arange(WRITE, WRITE + 64)[:, np.newaxis, np.newaxis]
    steps[1, :64] = np.stack(
        [np.transpose(for_transfers), *[np.transpose(values)] * len(Command)], 1
    )
    steps[0, 64, 1:], steps[1, 64, 1:] = COMMAND, np.add.outer(list(Command), words)
    ops, written = steps.reshape(2, 65, -1)
    cases = Batch(np.zeros((64, ops.shape[1]), np.uint32), ops, written)
    return cases, run_batch(cases)


def _tests() -> Iterator[Case]:
    cases, answers = logged_inputs()
    for index, registers in enumerate(answers.registers.T.tolist()):
        reads = (read(*each) for each in enumerate(registers))
        yield Case((*cases.case(index).steps, *reads), f"test {index + 1}")


def _twister() -> random.Random:
    """MT19937, seeded as in its first version."""
    twister, words = random.Random(), ((_SEED | 1) * pow(69069, n, 1 << 32) for n in range(624))
    twister.setstate((3, (*(each % (1 << 32) for each in words), 624), None))
    return twister


def _value(twister: random.Random) -> int:
    patterns, drawn = (*_PATTERNS, *_MORE_PATTERNS), twister.getrandbits(32) % 31
    if drawn < len(patterns):
        return patterns[drawn]
    return twister.getrandbits(32) & _MASKS.get(drawn, 0xFFFFFFFF)
