import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gtefuzz.corpora.bulk_text import parse_cases
from gtefuzz.corpora.case_text import format_cases
from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.reading import read_cases
from gtefuzz.fuzzer import strategies
from gtefuzz.models.cases import PIECE_STEPS, Case, command, read, write
from gtefuzz.models.stretches import STRETCH_STEPS, stretches_in

CLEAN = "write TRZ 0xfffffff0\ncommand dcpl sf=1, lm=0\nread MAC0 0x0001ffff\n"
STEPS = (write(39, -16), command(0x80029), read(24, 0x1FFFF))
LOG = "".join(
    [
        "-------------- GTE 0x01 RTPS (seed = 0x00c0ffee)\nTest 1\n",
        *(f"> r[{register}] = 0x0000abcd\n" for register in range(64)),
        "GTE 0x01 RTPS (sf=1, lm=0, tx=2, vx=1, mx=3)\n",
        *(f"< r[{register}] = 0x00000001\n" for register in range(64)),
    ]
)
LOG_STEPS = (
    *(write(register, 0xABCD) for register in range(64)),
    command(0xEC001),
    *(read(register, 1) for register in range(64)),
)
TEST = {
    "name": "a",
    "initial": {"TRZ": 0xFFFFFFF0},
    "steps": [{"command": 0x80029}],
    "final": {"MAC0": 0x1FFFF},
}
VECTORS = f"[\n{json.dumps(TEST)}]"
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "upper": lambda text: text.upper().encode(),
    "lower": lambda text: text.lower().encode(),
    "spaced": lambda text: text.replace("\n", "  \n\n  ").encode(),
    "unterminated": lambda text: text.rstrip().encode(),
    "latin-1 comment": lambda text: f"# café\n{text}".encode("latin-1"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def parse(tmp_path):
    def parse(content):
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_cases(tmp_path / "file"))

    return parse


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize(("text", "steps"), [(CLEAN, STEPS), (LOG, LOG_STEPS)], ids=["gte", "log"])
def test_a_file_reads_alike_however_it_was_saved(parse, way, text, steps):
    assert [case.steps for case in parse(SAVED[way](text))] == [steps]


@pytest.mark.parametrize("word", ["0x0080029", "0x4a080029", "DPCL sf = 1", "dcpl lm=0,sf=1 # why"])
def test_each_spelling_of_a_step(parse, word):
    assert parse(f"write 39 -16\ncommand {word}\nread mac0 131071")[0].steps == STEPS


def test_an_emulators_own_lines_around_a_log_are_passed_over(parse):
    chatty = (
        "read error on disc\nBoot OK\n" + LOG.replace("> r[9]", "VSync\n[TTY] > r[9]") + "Bye\n"
    )
    assert [(case.name, case.steps) for case in parse(chatty)] == [("Test 1", LOG_STEPS)]


NOISY = {
    "coloured": lambda text: "".join(f"\x1b[1;32m{each}\x1b[0m\n" for each in text.splitlines()),
    "coloured words": lambda text: text.replace(" ", "\x1b[m \x1b[38;5;208m"),
    "resets": lambda text: text.replace("\n", "\x1b(B\x1b[m\x0f\x1b[K\r\n"),
    "nul above": lambda text: f"Disc: \0\0\n{text}",
    "nul among": lambda text: text.replace("> r[9]", "Disc: \0\0\n> r[9]"),
    "nul ends": lambda text: text.replace("\n", "\0\n\0"),
    "long above": lambda text: f"{'x' * 100_000}\n{text}",
    "long among": lambda text: text.replace("< r[9]", f"{'x' * 100_000}\n< r[9]"),
    "long unterminated": lambda text: text.replace("< r[9]", f"{'x' * 100_000}< r[9]"),
}


@pytest.mark.parametrize("way", NOISY)
def test_a_noisy_log_reads_like_the_clean_one(parse, way):
    assert parse(NOISY[way](LOG)) == parse(LOG)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("write TRZ 1\nwrite TRW 1", ":2: 'TRW' is not a register"),
        ("write 64 1", ":1: '64' is not a register"),
        ("write TRZ 00001000", ":1: '00001000' is not a value"),
        ("write TRZ 0x100000000", ":1: 0x100000000 does not fit"),
        ("read TRZ", ":1: read takes a register and a value"),
        ("command 180001", ":1: '180001' is not a command"),
        ("command 0x48080001", ":1: 0x48080001 is neither"),
        ("command rtps sf=2", ":1: sf must be"),
        ("command rtps sf=1, sf=0", ":1: sf is given twice"),
        ("command rtps reserved=0x1", ":1: 0x1 has bits that are not reserved"),
        ("My test\nwrite TRZ 1", ":1: expected case, write, command or read"),
        ("# nothing\n", "has no case"),
        ("#" * 5000, ":1: the line is longer"),
        (CLEAN.encode("utf-16"), ":1: this is not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-9], "is cut off after operation 3"),
        (gzip.compress(CLEAN.encode())[:-8] + bytes(8), "damaged compressed file"),
        (LOG.replace("> r[5] = 0x0000abcd\n", ""), ":8: expected > r.5."),
        (LOG.replace("GTE 0x01 RTPS (sf=1", "GTE (sf=1"), ":68: this test's command line"),
        (LOG.encode("utf-16"), ":1: this is not UTF-8"),
        (LOG.encode("utf-16-be"), ":1: this is not UTF-8"),
        (LOG.encode() + LOG.encode("utf-16"), ":132: this is not UTF-8"),
        (LOG.replace("r[5] = 0x0000ab", "r[5] = 0x0000\0b"), ":8: expected 0x and eight"),
        (LOG.replace("> r[5]", "> \x1b[r[5]"), ":9: expected > r.5."),
        (LOG.replace("\n> r[6]", f"{'x' * 9000}\n> r[6]"), ":8: expected 0x and eight"),
        (LOG + "x" * 9000 + LOG.replace("\n", " "), ":132: expected 0x and eight"),
        ("x" * 9000 + "\n" + LOG[:-3], ":132: expected 0x and eight"),
        (CLEAN + "write TRZ 1\0\n", ":4: this is not UTF-8"),
        (VECTORS[:-1], ":2: not valid JSON: .*premature EOF"),
        (VECTORS + VECTORS, ":2: not valid JSON: .*trailing garbage"),
        (VECTORS.replace('"final"', '"finale"'), ":2: this test has no final"),
        (VECTORS.replace('"final"', '"steps": [], "final"'), ":2: this test has steps twice"),
        (VECTORS.replace("524329", "-1"), ":2: step 1: Expected `int` >= 0"),
        (VECTORS.replace("524329", "0x80029"), ":2: not valid JSON: .* near .*0x80029"),
        (VECTORS.replace("524329", "9" * 5000), ":2: not valid JSON: .*overflow"),
        (VECTORS.replace("524329", "524329.0"), ":2: step 1: Expected `int"),
        (VECTORS.replace('"a"', "é"), ":2: not valid JSON: .* near .*é"),
        (VECTORS.replace("}]", "}, 1]", 1), ":2: step 2: Expected `object`"),
        (VECTORS[:-1] + ",\n[]]", ":3: a test must be an object"),
        (json.dumps([TEST | {"steps": {}}]), ":1: steps must be a list"),
        (json.dumps([TEST, TEST | {"name": 1}], indent=1), ":17: name: Expected `str`"),
        (LOG[:-3], ":131: expected 0x and eight"),
        (LOG[: LOG.index("< r[3]")], ":70: the log ends in the middle"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_a_bad_file_is_refused_with_its_line(parse, content, complaint):
    with pytest.raises(InputError, match=complaint):
        parse(content)


def test_a_long_case_comes_in_pieces_that_continue(parse):
    cases = parse("case long\n" + "write 0 1\n" * (STRETCH_STEPS + 1) + "case short\nwrite 0 2\n")
    shape = [(case.name, len(case.steps), case.continues) for case in cases]
    assert shape == [("long", STRETCH_STEPS, False), ("long", 1, True), ("short", 1, False)]


@pytest.mark.parametrize("keys", [list(TEST), list(TEST)[::-1]], ids=["in order", "reversed"])
@pytest.mark.parametrize("length", [0, PIECE_STEPS - 2, PIECE_STEPS - 1, 2 * PIECE_STEPS])
def test_vectors_of_any_length_and_layout_are_read_whole(parse, monkeypatch, keys, length):
    monkeypatch.setattr("gtefuzz.corpora.json_vectors.MAX_VALUE_LENGTH", 1000)
    test = TEST | {"steps": [{"write": "VZ0", "value": each} for each in range(length)]}
    text = json.dumps([{"note": [{}], **{key: test[key] for key in keys}}] * 2, indent=2)
    whole = Case((STEPS[0], *(write(1, each) for each in range(length)), STEPS[2]), "a")
    assert parse(text) == [each.case() for each in stretches_in([whole] * 2)]


def test_a_long_test_whose_state_comes_last_is_not_held(parse, monkeypatch):
    monkeypatch.setattr("gtefuzz.corpora.json_vectors.MAX_STEPS_HELD", 2)
    with pytest.raises(InputError, match="put name and initial first"):
        parse(json.dumps([{"steps": TEST["steps"] * 3}]))


@settings(max_examples=20)
@given(st.lists(strategies.cases() | st.just(Case(())), min_size=1, max_size=3))
def test_cases_read_back_as_written(cases):
    text = format_cases(cases, "a comment\nof two lines")
    assert parse_cases(text) == cases


def test_the_log_of_test_all_gives_the_consoles_cases(tmp_path, console_cases):
    head = "gte/test-all\r\nAuto test all GTE valid opcodes/registers\r\n"
    (log := tmp_path / "psx.log").write_text(f"{head}Passed tests: 1150\r\nFailed tests: 0")
    logged = [each.steps for each in console_cases]
    assert [each.steps for each in read_cases(log)] == logged[-50:] + logged[:-50]

    failure = "Assertion failed (test 1): \nDifferences:\n31.         0x00000002 - 0x00000013\n"
    log.write_text(text := f"{head}{failure}Breaking.\nPassed tests: 49\nFailed tests: 1\n")
    first, *others = read_cases(log)
    assert (first.name, first.steps[64 + 31].value, len(others)) == ("test 1", 2, 49)
    for old, new, words in (
        ("0x00000013", "0x00000014", "5: this expected value is not the console's"),
        ("Failed tests: 1", "", "ends before its counts"),
        ("31.", "", "counts 1 failed tests, but shows 0"),
    ):
        log.write_text(text.replace(old, new))
        with pytest.raises(InputError, match=words):
            list(read_cases(log))
