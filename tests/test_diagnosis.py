"""Diagnosis takes evidence and gives causes, so here a model stands in for the target."""

from collections import Counter

import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.reading import read_cases
from gtefuzz.fuzzer.diagnosis.diagnose import diagnose
from gtefuzz.fuzzer.diagnosis.evidence import Evidence
from gtefuzz.fuzzer.diagnosis.explaining import Effort
from gtefuzz.fuzzer.execution.oracle import Oracle
from gtefuzz.fuzzer.execution.replay import replay
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.fuzzer.generation.probes import probes, tame, walking_bits
from gtefuzz.fuzzer.ledger.ledger import Ledger
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import COMMAND, NOTHING
from gtefuzz.models.causes import NO_CAUSES, model_with
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.models.commands import Command
from gtefuzz.models.execution import run_batch
from gtefuzz.models.stretches import stretches_in


def cases_of(commands, seed):
    rng, corpus = np.random.default_rng(seed), edge_corpus.load().cases
    actions = [COMMAND | each for each in commands]
    corpus = corpus[~Ledger(tuple(commands)).unwanted(corpus)]
    parts = probes([NOTHING, *actions], 192, rng), tame(actions, 144, rng), walking_bits(rng)
    return Batch.join([*parts, corpus])


def diagnosis(planted, commands):
    """The causes found, and some fresh cases of those commands."""
    commands = [Command[each] for each in commands.upper().split()] or list(Command)
    oracle = Oracle(Runner(f"model:{'+'.join(planted)}"))
    evidence = Evidence(lambda cases: oracle.compare(cases, NO_CAUSES))
    evidence.ask(cases_of(commands, 0))
    return {each.cause for each in diagnose(evidence)}, cases_of(commands, 1)


def is_exact(planted, commands):
    return answer_alike(planted, *diagnosis(planted, commands))


def answer_alike(planted, found, fresh):
    """Whether each bug has a cause of its own, which answers as that bug does alone."""

    def answers(causes):
        return sorted(run_batch(fresh, model_with(frozenset({e}))).words.tobytes() for e in causes)

    return answers(found) == answers(planted)


KINDS = {
    "LZCR keeps a write": ("lzcr-writable", "sqr"),
    "LZCR reads 0": ("read:masks=0@read-LZCR", "sqr"),
    "LZCR of 0 alone": ("read.length:of-all-zeros=0", "sqr"),
    "a read masks a bit": ("read:masks=0xfeff@read-OTZ", "avsz3"),
    "one half is kept": ("input:masks=0xffff0000@write-OFX,write-OFY", "rtps"),
    "a write that pushes nothing": ("sxy-fifo:skipped@write-SXYP", "nclip"),
    "a copy of SXYP": ("sxyp-copy", "rtps"),
    "halves swapped both ways": ("sx-sy-swapped", "nclip rtps"),
    "a result in the wrong MAC": ("mac3-stored-in-mac2@SQR", "sqr gpf"),
    "SZ3 from MAC3": ("depth-limit.in:reads=MAC3@RTPS", "rtps avsz3"),
    "red and blue swapped": ("rgb.or3:red-blue-swapped", "gpf ncs"),
    "IR with no limit": ("ir-limit:unchecked=s16@GPF", "gpf sqr"),
    "a flag's rule by sf": ("ir3-flag-from-mac3", "rtps"),
    "a flag's rule with sf alone": ("ir3-flag:low-follows-lm@sf=1", "rtps"),
    "a flag's bit on one side": ("mac0-sum:low-flag=14", "avsz3 rtps"),
    "a missing stage": ("stage:skipped@light,NCDS,NCDT", "cdp ncds ncdt"),
    "a shared clamp with one side": (
        "check:low-unchecked/channel.clamp:low-unchecked",
        "gpf avsz3 rtps",
    ),
    "a loop that misses a row": (
        "accumulation:skipped@far-colour-distance,depth-cue,row1"
        "/ir-limit:flag=none@far-colour-distance,row1",
        "dpcs intpl",
    ),
    "flags that run the wrong way": ("ir-limit:flag=25@row2/ir-limit:flag=26@row3", "sqr rtps"),
    "a write of zero, and not of nothing": ("write-blue.and:is=0", "gpf"),
    "a missing break for each matrix": (
        "falls-into=L33@write-L31L32/falls-into=LB3@write-LB1LB2/falls-into=RT33@write-RT31RT32",
        "op",
    ),
    "registers that keep all bits": (
        "signed-operands:wraps=s16/write.wrap:only=a@write-VZ0,write-RT33,write-ZSF3",
        "avsz3 op mvmva",
    ),
}


@pytest.mark.parametrize(("planted", "commands"), KINDS.values(), ids=KINDS)
def test_each_kind_of_mistake_is_named_exactly(planted, commands):
    assert is_exact([planted], commands)


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        ("lzcr-is-read-only", "LZCR keeps a write"),
        ("lzcr-is-read-only", "LZCR reads 0"),
        ("ofx-keeps-its-fraction", "one half is kept"),
        ("depth-flag-ignores-modes", "a flag's rule by sf"),
    ],
)
def test_those_kinds_fail_the_cases_that_the_reference_passes(file, kind):
    def fails(target):
        cases = read_cases(ROOT / "tests" / "inputs" / f"{file}.gte")
        return any(each.failed for each in replay(Runner(f"model:{target}"), stretches_in(cases)))

    assert (fails("reference"), fails(KINDS[kind][0])) == (False, True)


TWELVE = """lzcr-writable sxyp-stale dqb-16-bit read:masks=0xfeff@read-OTZ rounded-division
    single-overflow-check ir-limit:high=0x7ffe IR2:reads=IR1@tint colour-limit:flag=19@row2
    sum.mul:negated@row1,SQR ZSF4:reads=ZSF3 mx3-zero-matrix"""


def test_twelve_bugs_get_a_cause_each_and_fixing_one_changes_no_other():
    planted, commands = TWELVE.split(), "sqr gpf avsz4 mvmva cc rtps"
    (before, fresh), (after, _) = (diagnosis(each, commands) for each in (planted, planted[1:]))
    assert answer_alike(planted, before, fresh)
    assert after == before - {"lzcr-writable"}


@pytest.mark.parametrize("other", ["stage:skipped@write-SXYP", "stage:skipped@light,NCS"])
def test_statements_that_are_left_out_of_unrelated_code_are_two_bugs(other):
    assert is_exact([other, "stage:skipped@write-DQB"], "ncs")


def test_a_register_that_reads_zero_is_not_taken_for_another_index_that_is_off():
    planted = {"read.in:is=0@read-LZCS", "read.in:register-by=-1@read-RT33,read-L33"}
    assert diagnosis(planted, "nclip")[0] == planted


def test_a_bug_of_other_commands_is_not_guessed_into_one_that_has_the_opposite():
    planted = ["sf:is=1@DPCS,CC,RTPS", "lm:is=1@DPCS,CC", "lm:is=0@RTPS"]
    found, _ = diagnosis(planted, "dpcs cc rtps")
    assert not any("lm:is=1" in each and "RTPS" in each for each in found)


def test_a_known_cause_that_one_command_refutes_stays_for_the_others():
    oracle = Oracle(Runner("model:mac.shr:rounds=to-zero@OP,GPF"))
    evidence = Evidence(lambda cases: oracle.compare(cases, NO_CAUSES))
    evidence.ask(cases_of([Command.OP, Command.GPF, Command.GPL], 0))
    known = frozenset({"mac.shr:rounds=to-zero@OP,GPF,GPL"})
    found = diagnose(evidence, known, Effort(vain=Counter(value=10**6, flag=10**6)))
    assert [each.cause for each in found] == ["mac.shr:rounds=to-zero@OP,GPF"]


def test_commands_that_a_gross_bug_makes_alike_are_not_said_to_run_as_each_other():
    found, _ = diagnosis(["mac.shr:is=0"], "gpf gpl dcpl intpl")
    assert found and not any("runs-as" in each for each in found)


def test_a_gte_that_nothing_fits_is_given_up_for_the_rest_of_the_run():
    effort = Effort(vain=Counter(value=10**6))
    oracle = Oracle(Runner("model:mac:skipped@row3,SQR"))
    evidence = Evidence(lambda cases: oracle.compare(cases, NO_CAUSES))
    evidence.ask(cases_of([Command.SQR], 0))
    assert (len(diagnose(evidence, effort=effort)), len(diagnose(evidence))) == (0, 1)


def test_two_bugs_in_one_formula_are_peeled_apart():
    assert is_exact(["sum.shl.b:is=11@light-colour", "IR3:reads=IR2@tint"], "cc dcpl ncs")


def test_quirks_that_touch_the_same_registers_are_told_apart():
    planted = {"exact-division", "ir0-from-mac0", "single-overflow-check", "mac-keeps-high-bits"}
    assert diagnosis(planted, "rtps gpl sqr mvmva gpf op")[0] == planted


@pytest.mark.parametrize(
    ("planted", "commands"),
    [
        ("otz-from-mac0@AVSZ3", "avsz3 avsz4"),
        ("fixed-sf-lm", ""),
        ("opcode-mask=0x1f", ""),
        ("write.in:wraps=u16@write-OFX", "rtps"),
    ],
)
def test_a_cause_is_as_wide_as_its_bug_and_no_wider(planted, commands):
    assert is_exact([planted], commands)


def test_a_wrong_read_is_told_from_a_wrong_write_by_a_command():
    for side in ("input:masks=0xffff@write-DQB", "read:masks=0xffff@read-DQB"):
        assert is_exact([side], "rtps")


def test_a_mistake_seen_only_in_commands_is_not_laid_on_a_write():
    (found,), _ = diagnosis(["bit31.and.b:is=0x7e87e000@SQR,GPF"], "sqr gpf")
    assert found.endswith("@SQR,GPF")


@settings(max_examples=8)
@given(st.sampled_from(sorted(e.name for e in QUIRKS.values() if len(e.home) <= 4)))
def test_a_quirk_is_called_by_its_name(name):
    commands = " ".join(Command(e ^ COMMAND).name for e in QUIRKS[name].home if e >> 8 == 2)
    assert diagnosis([name], commands or "nclip")[0] == {name}
