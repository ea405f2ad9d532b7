"""Every edit that the search can propose has a spelling, a sentence and a model that agree."""

import shlex

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gtefuzz.fuzzer.diagnosis import cells
from gtefuzz.fuzzer.diagnosis.candidates import every_edit
from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.diagnosis.merging import Merging
from gtefuzz.fuzzer.diagnosis.search import disagreements
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.generation.probes import probes
from gtefuzz.fuzzer.triage.reporting import id_of_cause
from gtefuzz.models.cases import COMMAND, KIND_MASK
from gtefuzz.models.causes import NO_CAUSES
from gtefuzz.models.causes.model import checked_model, parts_of, tape_of
from gtefuzz.models.causes.sentences import tell
from gtefuzz.models.edits.edit import ACTIONS, CHANGES, COMMANDS
from gtefuzz.models.execution import Machine, run_batch

SOME = [ACTIONS[name] for name in ("RTPS", "MVMVA", "NCLIP", "DPCT", "CDP", "AVSZ3", "GPL")]
SOME += [
    ACTIONS[f"{verb}-{name}"] for verb in ("read", "write") for name in ("SXYP", "IRGB", "RGBC")
]
SOME += [ACTIONS["read-LZCR"], ACTIONS["write-FLAG"]]


@st.composite
def edits(draw, actions=SOME):
    blocks = every_edit((tape_of(NO_CAUSES, draw(st.sampled_from(actions))),), [7], [3])
    change = draw(st.sampled_from(sorted({block.change.name for block in blocks if len(block)})))
    block = draw(st.sampled_from([e for e in blocks if e.change.name == change and len(e)]))
    return block.edit(draw(st.integers(0, len(block) - 1)))


def cases_for(edit):
    (action,) = edit.scope.actions
    is_read = action in (ACTIONS[name] for name in ACTIONS if name.startswith("read"))
    return probes([0 if is_read else action], 12, np.random.default_rng(0))


@settings(max_examples=300)
@given(edits())
def test_an_edit_is_read_back_from_its_spelling_and_told_in_words(edit):
    cause = str(edit)
    assert parts_of(cause) == (edit,)
    assert shlex.quote(cause) == cause and "+" not in cause
    assert checked_model(frozenset({cause}))
    assert ": your code " in tell(cause).mistake
    assert id_of_cause(cause).replace("-", "").isalnum()


@settings(max_examples=150)
@given(edits())
def test_an_edited_model_answers_alike_on_columns_and_on_integers(edit):
    model, cases = checked_model(frozenset({str(edit)})), cases_for(edit)
    machine = Machine(model, cases.state[:, 1].tolist())
    machine.step(int(cases.ops[0, 1]), int(cases.values[0, 1]))
    assert machine.registers() == run_batch(cases, model).registers[:, 1].tolist()


@settings(max_examples=150)
@given(
    # An edit that looks ahead is screened with the values of the unedited pass.
    edits([each for each in SOME if each & KIND_MASK == COMMAND]).filter(
        lambda edit: not CHANGES[edit.change].looks_ahead
    )
)
def test_the_search_scores_an_edit_as_its_model_behaves(edit):
    seen = Oracle(Runner(f"model:{edit}")).compare(cases_for(edit), NO_CAUSES)
    scores = disagreements(seen, *edit.scope.actions, [edit])[:, 0]
    assert scores.tolist() == cells.count(cells.wrong_cells(seen)).tolist()


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (
            "IR2:reads=IR1@tint,NCDS",
            "NCDS, tint stage, green: your code reads IR1 where the console reads IR2.",
        ),
        ("lm:is=0@GPF,GPL", "GPF and GPL: your code always acts as if lm=0"),
        (
            "ir0-limit:flag=13",
            "sets FLAG bit 13 for IR0 out of range where the console sets FLAG bit 12",
        ),
        ("depth-limit.shr.b:is=11@AVSZ3", "(SZ1 + SZ2 + SZ3)) >> 11 where"),
        ("single-overflow-check@MVMVA", "That is so only in MVMVA."),
        ("bit31.and.b:is=0xf87e000@GPL", "GPL, FLAG bit 31: your code has flags & 0xf87e000"),
        ("read.length:of-zero=0", "your code counts 0 leading bits"),
        ("runs-as=NCS@NCT", "NCT: your code runs NCS instead."),
        ("falls-into=FLAG@write-ZSF4", "Writing ZSF4: your code goes on to write FLAG too."),
    ],
)
def test_a_cause_is_told_as_an_author_would(cause, words):
    assert words in tell(cause).mistake


def test_a_mistake_seen_only_in_commands_is_not_laid_on_a_write():
    edit = parts_of("bit31.and.b:is=0x7e87e000")[0].within(actions=frozenset(COMMANDS))
    cases = probes(COMMANDS, 100, np.random.default_rng(0))
    seen = Oracle(Runner(f"model:{edit}")).compare(cases, NO_CAUSES)
    assert Merging(Evidence(seen, None), NO_CAUSES, [edit]).causes({}) == {str(edit)}


def test_missing_commands_that_a_mask_may_hide_come_with_that_hint():
    high = "NCT,SQR,DCPL,DPCT,AVSZ3,AVSZ4,RTPT,GPF,GPL,NCCT"
    assert "mask" in tell(f"not-implemented@OP,{high}").fix
    assert "mask" not in tell("not-implemented@OP,NCT").fix


def test_a_cause_may_come_with_the_end_of_its_line():
    assert parts_of("opcode-mask=0x1F \r\n") == parts_of("opcode-mask=0x1f")


@pytest.mark.parametrize(
    ("cause", "complaint"),
    [
        ("signed-hh", "no quirk 'signed-hh'"),
        ("signed-h@RTSP", "RTSP"),
        ("h-reads-unsigned@SQR", "cannot be kept to some commands"),
        ("exact-division@RTPS+rounded-division", "cannot be combined"),
        ("IR2:raeds=IR1", "is not an edit"),
        ("IR2:reads=IR9", "reads cannot be 'IR9'"),
        ("IR2:is=seven", "is cannot be 'seven'"),
        ("IR2:reads=IR1@NCLIP", "names no part of the datapath"),
        ("IR2:reads=IR1@SRQ", "'SRQ' is not a scope"),
        ("IR2:reads=IR1@GFP,tint,NCDS", "'GFP' is not a scope"),
        ("IR2:reads=IR1@sqr", "'sqr' is not a scope"),
        ("IR2:reads=IR1@SQR,", "'' is not a scope"),
        ("IR2:reads=IR1@SQR,row1,row2", "both row1 and row2"),
        ("IR2:reads=IR1@SQR,sf=0,sf=1", "both sf=0 and sf=1"),
        ("IR2:reads=IR1@SQR,sf=2", "sf cannot be 2"),
        ("sum.sub.b:drops-bits=99", "drops-bits cannot be"),
        ("table:entry=0x7fffff00", "entry cannot be"),
        ("runs-as=NCX@NCS", "NCX"),
    ],
)
def test_a_cause_that_is_mistyped_is_refused(cli, cause, complaint):
    assert cli("repro", "@edges", "--target", f"model:{cause}").refused(2, complaint)
