import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gtefuzz.fuzzer import strategies
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import KIND_MASK, READ, command, write
from gtefuzz.models.causes import model_with
from gtefuzz.models.causes.model import checked_model
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.commands import format_word, parse_word, reserved_bits
from gtefuzz.models.execution import Machine, run_batch
from gtefuzz.models.mips import assemble


def registers_after(steps, model=None):
    machine = Machine(model) if model else Machine()
    for step in steps:
        machine.step(*step)
    return machine.registers()


def test_the_reference_passes_the_console_log(console_cases):
    batch = Batch.of(console_cases)
    reads = batch.ops & KIND_MASK == READ
    assert (len(batch), reads.sum()) == (1150, 1150 * 64)
    assert (run_batch(batch).steps[reads] == batch.values[reads]).all()


@settings(max_examples=30)
@given(st.lists(strategies.cases(), min_size=1, max_size=3), st.sampled_from([None, *QUIRKS]))
def test_columns_and_plain_integers_agree(cases, quirk):
    model = model_with(frozenset({quirk} - {None}))
    by_columns = run_batch(Batch.of(cases), model).registers.T.tolist()
    assert by_columns == [registers_after(case.steps, model) for case in cases]


@given(strategies.states(), strategies.words())
def test_reserved_bits_change_nothing(state, word):
    loads = [write(*each) for each in state.items()]
    plain = word & ~reserved_bits(word & 0x3F)
    assert registers_after([*loads, command(word)]) == registers_after([*loads, command(plain)])


@given(strategies.cases())
def test_registers_read_back_can_be_loaded_again(case):
    registers = registers_after(case.steps)
    assert Machine(state=registers).registers() == registers


@pytest.mark.parametrize(
    ("h", "sz", "quotient", "overflows"),
    [(1, 1, 0x10000, 0), (0xFE3F, 0x7F20, 0x1FFFF, 0), (2, 1, 0x1FFFF, 1), (0, 0, 0x1FFFF, 1)],
)
def test_the_dividers_corners(h, sz, quotient, overflows):
    loads = [write(reg.TRANSLATION + 2, sz), write(reg.H, h), write(reg.DQA, 1)]
    registers = registers_after([*loads, command(0x80001)])
    assert (registers[reg.MAC0], registers[reg.FLAG] >> 17 & 1) == (quotient, overflows)


@given(st.integers(0, 0x1FFFFFF))
def test_a_word_reads_back_as_printed(word):
    assert parse_word(format_word(word)) == word


@pytest.mark.parametrize(
    ("word", "text"),
    [
        (0x0080001, "rtps sf=1, lm=0"),
        (0x0180001, "rtps sf=1, lm=0, reserved=0x0100000"),
        (0x004C412, "mvmva sf=0, mx=2, v=1, cv=2, lm=1"),
    ],
)
def test_words_are_printed_with_their_reserved_bits(word, text):
    assert format_word(word) == text


def test_quirks_of_one_stage_do_not_combine():
    with pytest.raises(ValueError, match="exact-division and rounded-division"):
        checked_model(frozenset({"exact-division", "rounded-division"}))


def test_the_assembler_encodes_as_the_manual_does():
    source = "top: li t0, 0x1f801070\nlw a0, -4(sp)\nctc2 t1, 31\nbnez a0, top\ncop2 0x180001"
    words = np.frombuffer(assemble(source, 0x80010000).code, "<u4").tolist()
    assert words == [0x3C081F80, 0x35081070, 0x8FA4FFFC, 0x48C9F800, 0x1480FFFB, 0x4A180001]


def test_a_users_gte_is_checked_against_the_reference():
    def check_with(quirks):
        gte = Machine(model_with(frozenset(quirks)))

        @settings(phases=[Phase.generate])
        @given(strategies.cases(["sqr"]))
        def agrees(case):
            strategies.check_case(
                case,
                put=lambda register, value: gte.step(*write(register, value)),
                get=lambda register: gte.step(READ | register, 0),
                command=lambda word: gte.step(*command(word)),
            )

        agrees()

    check_with([])
    with pytest.raises(AssertionError, match="MAC0 is"):
        check_with(["sqr-squares-ir0"])
