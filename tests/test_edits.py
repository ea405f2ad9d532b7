"""Every edit that the search can propose has a spelling and a model that agree."""

import shlex

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gtefuzz.fuzzer.diagnosis.candidates import every_edit
from gtefuzz.fuzzer.diagnosis.cells import WEIGHTS, Judged
from gtefuzz.fuzzer.diagnosis.focus import Focus, whole
from gtefuzz.fuzzer.diagnosis.screen import Screen
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.generation.probes import probes
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ, WHOLE
from gtefuzz.models.causes import NO_CAUSES
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.causes.model import checked_model, parts_of, tape_of
from gtefuzz.models.edits.edit import CHANGES
from gtefuzz.models.edits.scope import ACTIONS
from gtefuzz.models.execution import Machine, run_batch

SOME = [ACTIONS[name] for name in ("RTPS", "MVMVA", "NCLIP", "DPCT", "CDP", "AVSZ3", "GPL")]
SOME += [
    ACTIONS[f"{verb}-{name}"] for verb in ("read", "write") for name in ("SXYP", "IRGB", "RGBC")
]
SOME += [ACTIONS["read-LZCR"], ACTIONS["write-FLAG"]]


CONES = {action: whole(tape_of(NO_CAUSES, action)) for action in SOME}


@st.composite
def edits(draw, actions=SOME):
    blocks = every_edit(CONES[action := draw(st.sampled_from(actions))])
    change = draw(st.sampled_from(sorted({block.change.name for block in blocks})))
    block = draw(st.sampled_from([each for each in blocks if each.change.name == change]))
    (edit,) = block[np.array([draw(st.integers(0, len(block) - 1))])].edits()
    return Cause.of(edit).within(actions=frozenset({action}))


def cases_for(cause):
    (action,) = cause.actions
    return probes([0 if action & KIND_MASK == READ else action], 12, np.random.default_rng(0))


@settings(max_examples=200)
@given(edits())
def test_an_edit_is_read_back_from_its_spelling(cause):
    (again,) = parts_of(cause.name)
    assert again.edits == cause.edits
    assert shlex.quote(cause.name) == cause.name and "+" not in cause.name


@settings(max_examples=150)
@given(edits())
def test_an_edited_model_answers_alike_on_columns_and_on_integers(cause):
    model, cases = checked_model(frozenset({cause.name})), cases_for(cause)
    machine = Machine(model, cases.state[:, 1].tolist())
    machine.step(int(cases.ops[0, 1]), int(cases.values[0, 1]))
    assert machine.registers() == run_batch(cases, model).registers[:, 1].tolist()


@settings(max_examples=100)
@given(
    # An edit that looks ahead is screened with the values of the unedited pass.
    edits([each for each in SOME if each & KIND_MASK == COMMAND]).filter(
        lambda cause: not CHANGES[cause.edit.change].looks_ahead
    )
)
def test_the_search_scores_an_edit_as_its_model_behaves(cause):
    seen = Oracle(Runner(f"model:{cause.name}")).compare(cases_for(cause), NO_CAUSES)
    (action,), wrong = cause.actions, seen.wrong.any()
    screen = Screen(seen, Focus(action, 0, WHOLE, CONES[action], wrong, ~wrong))
    mended = WEIGHTS @ np.bitwise_count(Judged(seen).wrong)
    assert screen.of_moves([([], [cause])])[:, 0].tolist() == mended.tolist()


def test_a_cause_may_come_with_the_end_of_its_line():
    assert parts_of("opcode-mask=0x1F \r\n")[0].name == "opcode-mask=0x1f"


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
        ("IR2:reads=IR1@tint,lihgt", "'lihgt' is not a scope"),
        ("rounded-division@row1", "only be kept to whole commands"),
        ("IR2:reads=IR1@SQR,", "'' is not a scope"),
        ("IR2:reads=IR1@SQR,sf=0,sf=1", "both sf=0 and sf=1"),
        ("IR2:reads=IR1@SQR,sf=2", "sf cannot be 2"),
        ("sum.sub.b:drops-bits=99", "drops-bits cannot be"),
        ("table:entry=0x7fffff00", "entry cannot be"),
        ("runs-as=NCX@NCS", "NCX"),
    ],
)
def test_a_cause_that_is_mistyped_is_refused(cause, complaint):
    with pytest.raises(ValueError, match=complaint):
        checked_model(frozenset(cause.split("+")))


def test_that_is_wrong_usage(cli):
    assert cli("repro", "@edges", "--target", "model:signed-hh").refused(2, "no quirk")
