"""A cause is named and told in an author's words, and its Fix is true of a console."""

import random
import re
from collections import defaultdict
from functools import cache

import numpy as np
import pytest

from gtefuzz.fuzzer.diagnosis.candidates import every_edit
from gtefuzz.fuzzer.diagnosis.focus import whole
from gtefuzz.fuzzer.generation.probes import probes
from gtefuzz.models.cases import KIND_MASK, NOTHING, READ
from gtefuzz.models.causes import NO_CAUSES, model_with
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import tape_of
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.causes.sentences import id_of, tell
from gtefuzz.models.edits.edit import CHANGES
from gtefuzz.models.edits.scope import ACTIONS
from gtefuzz.models.execution import run_batch

STEPS = ["RTPS", "MVMVA", "NCLIP", "DPCT", "CDP", "AVSZ3", "GPL", "read-LZCR", "write-FLAG"]
STEPS += [f"{verb}-{name}" for verb in ("read", "write") for name in ("SXYP", "IRGB", "RGBC", "H")]
OF_EACH_KIND = 8


@cache
def sample():
    """Of each kind of change, with the step that it is made in."""
    rng, kinds = random.Random(0), defaultdict(list)
    for action in map(ACTIONS.get, STEPS):
        for block in every_edit(whole(tape_of(NO_CAUSES, action))):
            kinds[block.change.name].append((action, block))
    assert {*CHANGES} - {*kinds} <= {"entry", "sets"}  # whose values are read off a target
    causes = {}
    for kind in sorted(kinds):
        for action, block in rng.choices(kinds[kind], k=OF_EACH_KIND):
            (edit,) = block[np.array([rng.randrange(len(block))])].edits()
            causes[Cause.of(edit).within(actions=frozenset({action})).name] = action
    return causes


@cache
def cases_of(action):
    step = NOTHING if action & KIND_MASK == READ else action
    cases = probes([step], 64, np.random.default_rng(0))
    return cases, run_batch(cases)


def matters(cause, action):
    cases, right = cases_of(action)
    return (run_batch(cases, model_with(frozenset({cause}))) ^ right).any().any()


def test_every_edit_has_two_sides_that_differ_and_a_fix():
    for cause, action in sample().items():
        mistake, fix = tell(cause)
        yours, consoles = mistake.removesuffix(".").split(" where the console ")
        assert re.fullmatch(r"[A-Z][ -~]+\.", fix), cause
        assert mistake.isprintable() and not re.search(r"[{}]|\[\]|  ", mistake + fix), cause
        assert not yours.endswith(f" {consoles}") or not matters(cause, action), cause


def test_a_fix_does_not_depend_on_how_wrong_the_code_is():
    fixes = {
        tell(f"colour-limit:{each}@row1").fix for each in ("flag=20", "flag=none", "flag-by=-1")
    }
    assert fixes == {"Set FLAG bit 21 for R out of range."}


def test_a_fix_leaves_alone_the_stages_that_an_edit_does_not_change():
    assert tell("ir-limit:low-follows-lm@MVMVA").fix == (
        "In MVMVA, dropped far colour stage, give IR1-3 the lower limit -0x8000, whatever lm is."
    )


def test_a_fix_gives_each_of_two_limits_on_one_register():
    fix = tell("ir-limit:low-unchecked@MVMVA").fix
    assert "-0x8000 (the dropped IR1-3) and (lm ? 0 : -0x8000) (IR1-3)" in fix


def test_ids_are_short_and_seldom_shared():
    ids = list(map(id_of, sample()))
    assert all(re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)+", each) for each in ids)
    assert len(set(ids)) > 0.98 * len(ids)
    assert sum(len(each) > 45 for each in ids) < 0.03 * len(ids)


def test_a_quirk_keeps_its_name():
    assert list(map(id_of, QUIRKS)) == list(QUIRKS)
    assert id_of("flag-never-cleared@DPCS") == "flag-never-cleared"


@pytest.mark.parametrize(
    ("cause", "name"),
    [
        ("mac:skipped@row3,SQR", "sqr-mac3-not-stored"),
        ("read:masks=0@read-LZCR", "lzcr-reads-zero"),
        ("input:masks=0xffff0000@write-OFX", "ofx-keeps-only-high-half"),
        ("depth-limit.value:reads=MAC3", "rtps-sz3-from-mac3"),
        ("depth-limit:high=0xfffe@AVSZ3,AVSZ4", "avsz-otz-max-0xfffe"),
        ("depth-limit.shr.b:is=11@AVSZ4", "avsz4-otz-shift-is-11"),
        ("limiter:low-flag=none", "limiter-no-low-flag"),
        ("ir-limit:flag-by=-1", "ir-flag-1-too-low"),
        ("runs-as=NCS@NCT", "nct-runs-as-ncs"),
        ("not-implemented@GPF", "gpf-not-implemented"),
        ("falls-into=FLAG@write-ZSF4", "zsf4-write-falls-into-flag"),
    ],
)
def test_an_id_says_where_and_what(cause, name):
    assert id_of(cause) == name


@pytest.mark.parametrize(
    ("cause", "mistake", "fix"),
    [
        (
            "IR2:reads=IR1@tint,NCDS",
            "NCDS, tint stage, green: your code reads IR1 where the console reads IR2.",
            "Compute near-colour2 = (G*[IR2]) << 4.",
        ),
        (
            "sum.add:op=sub@row1,column3,RTPS",
            "MAC1 = (TRX*0x1000 + RT11*VX0 + RT12*VY0 [- RT13*VZ0]) >> (sf*12) where",
            "Compute MAC1 = (TRX*0x1000 + RT11*VX0 + RT12*VY0 [+ RT13*VZ0]) >> (sf*12).",
        ),
        ("depth-limit.shr.b:is=11@AVSZ3", "(ZSF3*(SZ1 + SZ2 + SZ3)) >> [11]", ">> [12]"),
        ("lm:is=0@GPF,GPL", "GPF and GPL: your code always acts as if lm=0", "(word >> 10) & 1"),
        ("ir0-limit:flag=13", "sets FLAG bit 13 for IR0 out of range", "Set FLAG bit 12 for IR0"),
        ("limiter:low-flag=none", "no flag for any limited value", "14 (SX), 13 (SY) and 12 (IR0)"),
        ("sum:flag-by=-1@row2", "sets FLAG bit 28 or 25", "Set FLAG bit 29 or 26 for the MAC2 sum"),
        ("single-overflow-check@MVMVA", "That is so only in MVMVA.", "after each"),
        ("bit31.and.b:is=0xf87e000@GPL", "flags & [0xf87e000]", "flags & [0x7f87e000]"),
        ("table:entry=0xc850", "has 0x50 at index 0xc8", "Use 0x1e at index 0xc8"),
        ("read.length:of-zero=0", "A read of LZCR counts 0 when LZCS is 0 or -1", "count 32"),
        ("read:masks=0@read-LZCR", "LZCR always reads 0", "return the count of LZCS's leading"),
        ("read:sets=0x100@read-OTZ", "always sets the bits 0x00000100", "force no bit"),
        ("input:masks=0xffff0000@write-OFX", "A write to OFX keeps only its high half", "all 32"),
        ("input:masks=0xff@write-OTZ", "only the bits 0x000000ff", "16 bits, zero-extended"),
        ("runs-as=NCS@NCT", "NCT: your code runs NCS instead.", "Send opcode 0x20 to NCT."),
        ("falls-into=FLAG@write-ZSF4", "A write to ZSF4 goes on to write FLAG too.", "break"),
    ],
)
def test_a_cause_is_told_as_an_author_would(cause, mistake, fix):
    assert mistake in tell(cause).mistake
    assert fix in tell(cause).fix


def test_each_part_has_its_fix():
    fix = tell("mac:skipped@row3,SQR/mac0:to=OFX@NCLIP").fix
    assert fix == "In SQR, row 3, store MAC3. In NCLIP, store the result in MAC0."


def test_a_part_is_told_against_a_console_and_not_against_the_other_parts():
    alone = tell("mac.shr.b:is=12@row1,SQR").mistake
    assert alone in tell("IR1:reads=IR2@SQR/mac.shr.b:is=12@row1,SQR").mistake


def test_an_edit_to_code_that_only_a_quirk_has_is_not_laid_on_a_console():
    assert "a console does not have" in tell("quotient.div:op=mul").mistake
    assert id_of("quotient.div:op=mul")


def test_only_the_commands_that_showed_it_are_named():
    assert tell("ir-limit:high=0x7ffe", [ACTIONS["SQR"]]).mistake.startswith("SQR: ")


def test_missing_commands_that_a_mask_may_hide_come_with_that_hint():
    high = "NCT,SQR,DCPL,DPCT,AVSZ3,AVSZ4,RTPT,GPF,GPL,NCCT"
    assert "mask" in tell(f"not-implemented@OP,{high}").fix
    assert "mask" not in tell("not-implemented@OP,NCT").fix
