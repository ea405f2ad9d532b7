import pytest
from conftest import CASES, OTZ_BUG, build_example

from gtefuzz.corpora.bulk_text import parse_cases
from gtefuzz.models.cases import READ, Case, read
from gtefuzz.models.causes.model import checked_model
from gtefuzz.models.execution import Machine
from gtefuzz.reports.worked import as_text, work

SQR = "write IR1 0x40; write IR2 0x100; command sqr sf=1, lm=0"
BIG_SQR = "write IR2 0x7000; command sqr sf=1, lm=0"
NEGATIVE = "write IR0 0x1; write IR1 0xffff; command gpf sf=0, lm=1"
TWO_COMMANDS = f"{SQR}; write IR0 0x1000; command gpf sf=1, lm=0"
RTPS = "write TRX 0x10; write TRZ 0x400; write H 0x200; command rtps sf=1, lm=0"
SUMS = "write VXY0 0x48000; write RT11RT12 0x40000001; write TRX 0x80000000; command rtps"
FAR = "write GFC 0x1; write RT22RT23 0x1000; write VXY0 0x20000; command mvmva sf=1, cv=2"


def worked(text, cause, knowing=True):
    """With a read of each register that the cause spoils."""
    (case,) = parse_cases(text.replace("; ", "\n"))
    right, wrong = Machine(), Machine(checked_model(frozenset({cause})))
    for step in case.steps:
        right.step(*step), wrong.step(*step)
    spoilt = [r for r in range(64) if right.step(READ | r, 0) != wrong.step(READ | r, 0)]
    answers = {len(case.steps) + at: wrong.step(READ | r, 0) for at, r in enumerate(spoilt)}
    case = Case((*case.steps, *(read(register, 0) for register in spoilt)))
    return work(case, answers, [frozenset({cause})] * knowing)


def marked(lines):
    return [
        " ".join(as_text([line]).replace("\n>>", "").split()[1:]) for line in lines if line.marked
    ]


def marks_in(output):
    return " ".join(line for line in output.splitlines() if line.startswith(">>"))


@pytest.mark.parametrize(
    ("cause", "case", "ours", "theirs"),
    [
        (
            "IR2:reads=IR1@SQR",
            SQR,
            "MAC2 = (IR2*IR2) >> (sf*12) = (0x100*0x100) >> 12 = 16",
            "MAC2 = (IR1*IR1) >> (sf*12) = (0x40*0x40) >> 12 = 1",
        ),
        ("IR2:reads=IR1@SQR", TWO_COMMANDS, "MAC2 = (IR2*IR2)", "MAC2 = (IR1*IR1)"),
        ("IR2:reads=IR1@GPF", TWO_COMMANDS, "MAC2 = (IR0*IR2)", "MAC2 = (IR0*IR1)"),
        ("sum.mul:from-row=1@row2,SQR", SQR, "MAC2 = (IR2*IR2)", "MAC2 = (IR1*IR1)"),
        (
            "distance:from-row=1@row2,DPCS",
            "write RFC 0x10; write IR0 0x1000; command dpcs sf=1, lm=0",
            "distance2 = (GFC*0x1000 - near-colour2)",
            "distance2 = distance1",
        ),
        ("depth.shr.b:is=11", RTPS, "depth = ", ">> 11 = 0x800"),
        ("guess.add.b:is=0x181", RTPS, "guess = table[index] + 0x101", "+ 0x181"),
        ("ir-limit:high=0x7ffe", BIG_SQR, "IR2 = MAC2", "above 0x7ffe: clamped to 0x7ffe"),
        ("ir-limit:flag=24@row2", BIG_SQR, "IR2 = MAC2", "sets FLAG bit 24"),
        ("ir-limit:high=0xf@row2", SQR, "IR2 = MAC2 = 16 within", "clamped to 15"),
        ("ir-limit:unsigned=32", NEGATIVE, "IR1 = MAC1", "clamped to 0x7fff"),
        (
            "cv.and.b:is=1",
            f"write TRX 0x1; {FAR}",
            "cv = (word >> 13) & 3",
            "cv = (word >> 13) & 1",
        ),
        ("lm.shr.b:is=11", NEGATIVE, "lm = (word >> 10) & 1", "(word >> 11) & 1"),
        ("ir:skipped@row2,SQR", SQR, "IR2 = MAC2", "does not store this"),
        ("ir:to=IR0@row2,SQR", SQR, "IR2 = MAC2", "IR0 = MAC2"),
        ("GFC:reads=RFC@cv=2", FAR.replace("0x1;", "0x100000;"), "IR2 limit = (GFC", "(RFC"),
        ("write.in:wraps=u16@write-TRX", "write TRX 0x12345", "TRX = value", "u16(value)"),
        ("write.in:plus=1@write-TRX", SQR, "every case first writes 0", "other than 0 in TRX"),
        ("read.in:reads=OFY@read-OFX", "write OFX 0x5", "result = OFX", "result = OFY"),
        ("single-overflow-check", SUMS, "row 1 sum after product 1 = ", "no flag"),
        ("far-colour-added", FAR, "MAC2 = ", "GFC*0x1000"),
        ("otz-write-dropped", "write OTZ 0x5", "OTZ = value", "does not store this"),
        ("not-implemented@GPF", TWO_COMMANDS.replace("0x1000", "0x0"), "command gpf", "not impl"),
        ("runs-as=OP@SQR", TWO_COMMANDS, "command sqr", "runs OP instead"),
    ],
)
def test_with_a_cause_the_mark_is_on_the_row_that_is_wrong(cause, case, ours, theirs):
    row, note = marked(worked(case, cause))
    assert row.startswith(ours)
    assert theirs in note


def test_a_step_that_only_the_target_takes_is_marked_by_itself():
    (note,) = marked(worked(f"write IR0 0x1000; {SQR}", "sqr-squares-ir0"))
    assert note.startswith("the target also has MAC0 = (IR0*IR0)")


@pytest.mark.parametrize(
    ("cause", "case", "row"),
    [
        ("guess.add.b:is=0x181", RTPS, "SXY2 = "),
        ("ir-limit:flag=24@row2", BIG_SQR, "IR2 = MAC2"),
        ("ir-limit:high-flag-test=0xf@row2", SQR, "FLAG = "),
        ("h-reads-unsigned", "write H 0x8000", "write H"),
        ("lzcr-counts-zeros", "write LZCS 0xf0000000", "result = 32 - "),
    ],
)
def test_without_a_cause_the_mark_claims_only_a_wrong_result(cause, case, row):
    ours, note = marked(worked(case, cause, knowing=False))
    assert ours.startswith(row)
    assert "may be here, in what feeds this" in note


def test_rows_of_zeros_and_idle_checks_are_left_out():
    lines = worked(BIG_SQR, "signed-h")
    assert [line.text.split()[0] for line in lines if line.kind == "row"] == [
        "MAC2",
        "IR2",
        "bit31",
        "FLAG",
    ]
    assert not marked(lines)


@pytest.mark.parametrize("suspect", ["signed-h", "no-such-quirk"])
def test_a_cause_that_does_not_give_the_targets_answer_is_not_believed(suspect):
    (case,) = parse_cases(f"{SQR}; read MAC2 0x10".replace("; ", "\n"))
    assert "contradicts" in marked(work(case, {3: 7}, [frozenset({suspect})]))[1]


def test_a_mistake_is_followed_back_through_a_long_chain_of_commands():
    case = "; ".join([SQR, "write IR0 0x0", *["command gpl sf=1, lm=0"] * 300])
    assert marked(worked(case, "IR2:reads=IR1@SQR"))[0].startswith("MAC2 = (IR2*IR2)")


def test_explain_takes_the_cause_from_a_models_name(cli):
    file = CASES / "ares-float-product.gte"
    explained = cli("explain", file, "--target", "model:screen-x-through-float")
    assert "float(IR1*quotient)" in marks_in(explained.out)
    assert not marks_in(cli("explain", file).out)


def test_explain_takes_the_cause_from_the_report_beside_a_finding(cli, tmp_path):
    target = build_example(tmp_path, OTZ_BUG)
    run = cli.fuzz(target, "--commands", "avsz3", cases=500)
    (file,) = (run.folder / "findings").iterdir()
    assert "the target has OTZ = " in marks_in(cli("explain", file, "--target", target).out)
    (run.folder / "report.json").unlink()
    assert "contradicts" in marks_in(cli("explain", file, "--target", target).out)
