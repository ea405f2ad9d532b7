"""Bugs that are in no catalogue get one finding each, with a cause that is true of the target."""

import pytest
from conftest import build_example

OPERAND = (
    "channel(RGBC, i) * r[IR1 + i] * 16",
    "channel(RGBC, i) * r[IR1 + (i == 1 ? 2 : i)] * 16",
)
FLAG_BIT = ("0, 0x1000, 12)", "0, 0x1000, 13)")
READ = ("case SXYP: return (uint32_t)r[SXY2];", "case SXYP: return (uint32_t)r[SXY0];")
BUGS = {
    "an operand": (OPERAND, "green: your code reads IR3 where the console reads IR2"),
    "a flag's bit": (FLAG_BIT, "sets FLAG bit 13 for IR0"),
    "a read": (READ, "A read of SXYP reads S"),
    "one mode": (
        ("if (cv == 2) {", "if (cv == 1) ir_low = 0;\n    if (cv == 2) {"),
        "only with cv=1",
    ),
    "an opcode's mask": (
        ("switch (word & 0x3f)", "switch (word & 0x1f)"),
        "masks the opcode with 0x1f",
    ),
    "a missing break": (("nclip(); break;", "nclip(); /* fall through */"), "goes on to run AVSZ3"),
    "a missing command": (
        ("outer_product(); break;", "(void)outer_product; break;"),
        "OP is not implemented",
    ),
    "a register that keeps its old value": (
        (
            "    if (SIGNED_16 >> reg & 1)",
            "    if (reg == MAC0) return;\n    if (SIGNED_16 >> reg & 1)",
        ),
        "does not store MAC0",
    ),
}


def findings_of(cli, target, *options, seed=1):
    run = cli.fuzz(target, *options, seed=seed)
    assert run.report["outcome"] == "complete", run.err
    return run.report["findings"]


def is_explained(cli, target, findings):
    causes = "+".join(each["cause"] for each in findings)
    return not findings_of(cli, target, "--against", f"model:{causes}", seed=2)


@pytest.mark.parametrize(("bug", "words"), BUGS.values(), ids=BUGS)
def test_a_slip_has_one_finding_whose_cause_passes_fresh_cases(cli, tmp_path, bug, words):
    target = build_example(tmp_path, bug)
    (finding,) = findings_of(cli, target)
    assert words in finding["summary"]
    assert is_explained(cli, target, [finding])


def test_three_bugs_are_peeled_apart_and_the_widest_comes_first(cli, tmp_path):
    target = build_example(tmp_path, OPERAND, FLAG_BIT, READ)
    found = findings_of(cli, target)
    assert [each["commands"] for each in found] == [
        [],
        ["CC", "CDP", "DCPL", "NCCS", "NCCT", "NCDS", "NCDT"],
        ["RTPS", "RTPT"],
    ]
    assert is_explained(cli, target, found)


def test_a_bug_that_no_edit_expresses_has_no_cause_but_its_circumstances(cli, tmp_path):
    spoil = "if (cv == 1) r[MAC1] ^= (r[MAC1] & 0xfff) * 2531 & 0xff0;"
    last = "transform(m, v, cv < 2 ? r + TRANSLATION + 8 * cv : no_translation);"
    (finding,) = findings_of(cli, build_example(tmp_path, (last, last + spoil)))
    assert (finding["id"], finding["cause"]) == ("mvmva-mac", None)
    assert "only seen with cv=1" in finding["summary"]


def test_causes_that_no_case_tells_apart_are_both_offered(cli, tmp_path):
    cleared = ("r[MAC0] = (int32_t)sum32(area);", "r[MAC0] = (int32_t)sum32(area), r[FLAG] = 0;")
    (finding,) = findings_of(cli, build_example(tmp_path, cleared))
    assert finding["cause"] == "nclip-32-bit"
    assert any(rival.startswith("mac0-sum:") for rival in finding["rivals"])


def test_a_command_with_several_bugs_is_not_called_missing(cli, tmp_path):
    negated = ("r[MAC0] = (int32_t)sum32(area);", "r[MAC0] = (int32_t)(area * area);")
    keeps_flag = ("    r[FLAG] = 0;", "    if ((word & 0x3f) != 6) r[FLAG] = 0;")
    found = findings_of(cli, build_example(tmp_path, negated, keeps_flag))
    assert found and not any("not implemented" in each["summary"] for each in found)


def test_a_write_that_goes_astray_does_not_cost_another_bug_its_cause(cli):
    causes = {"falls-into=L33@write-TRX", "sum:high-flag-by=1"}
    run = cli.fuzz(f"model:{'+'.join(causes)}", "--commands", "ncs,mvmva", cases=3000)
    assert [bool(each["cause"]) for each in run.findings.values()] == [True, True]


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("* r[IR1 + i] * 16", "* 16 + r[IR1 + i]", "(R << 4) + IR1"),
        ("(h << zeros) * reciprocal", "(h << zeros) * guess + 0 * reciprocal", "dividend*[guess]"),
        ("value & 0x7ffff000", "value & 0x5ffff000", "value & [0x5ffff000]"),
        ("r[reg] = (int32_t)(value & 0x7ffff000)", "(void)0", "does not store FLAG"),
    ],
    ids=["+ for *", "another local", "FLAG's mask", "FLAG's write"],
)
def test_a_slip_is_one_finding_in_its_authors_words(cli, tmp_path, right, wrong, words):
    target = build_example(tmp_path, (right, wrong))
    (finding,) = cli.fuzz(target, "--commands", "cc,rtps,avsz3", cases=2000).findings.values()
    assert words in finding["summary"]


@pytest.mark.parametrize(
    "effects",
    [
        "ir:skipped@SQR+ir-limit:flag=none@SQR",
        "falls-into=RT33@write-LZCR+stage:skipped@write-RT11RT12",
        "macs:wraps=u32@colour+sum.shl.a:wraps=u32@GPL",
        "write.wrap:width=s8@write-IR1,write-IR2,write-IR3+ir.in:wraps=s8",
    ],
    ids=["a dropped call", "a case label", "an unsigned type", "a narrow type"],
)
def test_one_line_with_two_effects_is_one_finding(cli, effects):
    run = cli.fuzz(f"model:{effects}", "--commands", "sqr,gpf,gpl", cases=500)
    assert ["/" in each["cause"] for each in run.findings.values()] == [True]


def test_a_write_is_not_blamed_where_commands_get_the_right_value(cli, tmp_path):
    swap = "reg >= 32 && reg < 56 && (reg % 8 == 3 || reg % 8 == 4) ? reg ^ 7 : reg"
    target = build_example(tmp_path, ("return (uint32_t)r[reg];", f"return (uint32_t)r[{swap}];"))
    (finding,) = cli.fuzz(target, "--commands", "op,ncs", cases=500).findings.values()
    assert "read-RT33" in finding["cause"] and "write" not in finding["cause"]


def test_no_command_is_blamed_for_what_lingers_in_a_register_that_it_takes(cli, tmp_path):
    line = "    if (SIGNED_16 >> reg & 1)"
    astray = "    if (reg >= 48 && reg < 52) reg = value % 64 - 1 < 4 ? 47 + value % 64 : 52;\n"
    target = build_example(tmp_path, (line, astray + line))
    findings = cli.fuzz(target, "--commands", "cc,ncs,intpl,gpl", cases=1500).findings
    assert "register-matrices" in findings
    assert not any(each["commands"] for each in findings.values())


def test_a_lost_write_to_ir0_is_no_flake(cli, tmp_path):
    line = "    if (SIGNED_16 >> reg & 1)"
    target = build_example(tmp_path, (line, f"    if (reg == IR0) return;\n{line}"))
    findings = cli.fuzz(target, "--commands", "rtps,gpf,sqr", cases=500).findings.values()
    assert [each["cause"] for each in findings] == ["write:skipped@write-IR0"]


def test_a_register_that_always_reads_back_wrongly_hides_no_command_that_spoils_it(cli, tmp_path):
    read = ("return (uint32_t)r[reg];", "return r[reg] ^ (reg == H && r[H] < 0) * r[H] * 77u << 4;")
    spoil = ("case 0x28: /* SQR   */", "case 0x28: r[H] ^= 1;")
    options = "--commands", "sqr,op"
    first = cli.fuzz(build_example(tmp_path, read), *options, cases=500)
    cli("accept", first.folder, "--baseline", "baseline.toml")
    both = build_example(tmp_path, read, spoil)
    assert cli.fuzz(both, *options, "--baseline", "baseline.toml", cases=500).status == 1
