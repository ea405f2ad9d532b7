"""Bugs that need a read, or the commands before."""

from itertools import islice, product

import numpy as np
import pytest
from conftest import NCLIP_BUG, ROOT, before_commands, build_example, compile_c, shared

from gtefuzz.corpora.reading import read_cases
from gtefuzz.fuzzer.generation.idioms import idioms_in
from gtefuzz.fuzzer.generation.sequences import sequence_corpus, tuples
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.fuzzer.run.shards import TourShard
from gtefuzz.models.cases import COMMAND, KIND_MASK, READ
from gtefuzz.models.commands import NUMBER_MASK, Command

TRIANGLE = "rtpt,nclip,avsz3"


def with_bug(cli, name):
    source, flags = ROOT / "benchmarks/histories.c", ("-w", "-O0", f"-DHISTORY={name}")
    return f"exec:{compile_c(source, cli.folder / name, *flags)}"


def shapes(batch):
    """The numbers of each case's commands, and whether it has any other step."""
    for actions in batch.actions().T.tolist():
        numbers = tuple(each & NUMBER_MASK for each in actions if each & KIND_MASK == COMMAND)
        yield numbers, len(numbers) < np.count_nonzero(actions)


def test_every_pair_and_triple_comes_with_and_without_transfers():
    commands = list(Command)
    triples = tuples([commands] * 3, np.random.default_rng(0))
    for length, cases in ((2, sequence_corpus(commands)[0]), (3, triples)):
        assert set(shapes(cases)) >= set(product(product(commands, repeat=length), (False, True)))


def test_a_traces_idiom_is_sent_with_its_reads(tmp_path):
    (file := tmp_path / "t.gte").write_text(
        "command gpl\nread RES1 0\ncommand cc\ncommand op\n" * 9
    )
    idiom = [COMMAND | Command.GPL, READ | 23, COMMAND | Command.CC, COMMAND | Command.OP]
    for learnt, is_sent in (((), False), (idioms_in(read_cases(file)), True)):
        sent = sequence_corpus(list(Command), learnt)[1].actions()[:4].T.tolist()
        assert (idiom in sent) == is_sent


@pytest.mark.parametrize(
    ("bug", "commands", "history", "steps"),
    [
        ("orgb_kept", "sqr", "only after a read of ORGB", 4),
        ("read_clears_flag", "sqr", "only after a read of FLAG", 3),
        ("read_pushes_sxy", "gpl", "only after a read of SXYP", 3),
        ("fused_triangle", TRIANGLE, "only after RTPT, then NCLIP", 8),
    ],
)
def test_a_finding_says_what_history_it_needs(cli, example, bug, commands, history, steps):
    run = cli.fuzz(target := with_bug(cli, bug), "--commands", commands, cases=6000)
    (finding,) = run.findings.values()
    assert (finding["kind"], history in finding["summary"]) == ("mismatch", True), finding
    assert len(finding["case"].splitlines()) <= steps + 2
    case = run.folder / finding["file"]
    assert [cli("repro", case, "--target", each).status for each in (target, example)] == [1, 0]


def test_a_read_that_only_another_read_refreshes_is_one_finding(cli):
    """A read of all 64 in order hides this, and an earlier case makes it look like a flake."""
    stale = (
        "    case IRGB:\n    case ORGB:\n",
        "    case ORGB: return (uint32_t)r[ORGB];\n    case IRGB:\n",
    )
    target = build_example(
        cli.folder, stale, ("return rgb;", "return (uint32_t)(r[ORGB] = (int32_t)rgb);")
    )
    (finding,) = cli.fuzz(target, "--commands", "sqr,gpf", cases=6000).findings.values()
    assert finding["summary"] == "Wrong ORGB, unless a read of IRGB comes first."
    assert list(cli.fuzz(target, cases=15_000).findings) == [finding["id"]]
    assert cli("accept", "run1", "--baseline", "known.toml").status == 0
    options = ("--commands", "sqr,gpf", "--baseline", "known.toml")
    assert cli.fuzz(target, *options, cases=20_000, seed=2).status == 0


def after(first, second, code):
    """The example GTE, which runs some code when its last commands were those."""
    track = "static unsigned last; unsigned before = last; last = last << 8 | (word & 63);"
    return before_commands(f"{track} if ((before & 0xffff) == {first << 8 | second}) {{ {code} }}")


def test_a_history_among_few_commands_is_not_borrowed_from_other_cases(cli):
    bug = after(Command.RTPT, Command.NCLIP, "if ((word & 63) == 0x2d) word++;")
    run = cli.fuzz(build_example(cli.folder, bug), "--commands", TRIANGLE, cases=6000, seed=2)
    (finding,) = run.findings.values()
    assert finding["summary"].endswith("from AVSZ3, but only after RTPT, then NCLIP.")
    assert len(finding["case"].splitlines()) <= 12


def test_what_was_accepted_among_few_commands_vouches_for_no_others(cli):
    def target(*earlier):
        wrong = " || ".join(f"before == {each}" for each in earlier)
        bugs = (
            before_commands("before = last; last = word & 63;"),
            ("static int shift;", "static unsigned before, last; static int shift;"),
            (NCLIP_BUG[0], f"{NCLIP_BUG[0]} + ({wrong})"),
        )
        return build_example(cli.folder, *bugs)

    first = cli.fuzz(target(0x2D), "--commands", "nclip,avsz3", cases=6000)
    assert cli("accept", first.folder, "--baseline", "known.toml").status == 0
    wider = cli.fuzz(target(0x2D, 0x30), "--baseline", "known.toml", cases=5000)
    assert [each["change"] for each in wider.findings.values()] == ["wider"]


def test_a_kept_orgb_fails_the_case_that_shows_it(cli):
    case = shared("inputs/read-between-commands.gte")
    assert cli("repro", case, "--target", with_bug(cli, "orgb_kept")).status == 1


def test_an_accepted_history_vouches_for_no_other(cli):
    accepted, other = with_bug(cli, "read_clears_flag"), with_bug(cli, "bit31_kept")
    first = cli.fuzz(accepted, "--commands", "sqr", cases=6000)
    assert cli("accept", first.folder, "--baseline", "known.toml").status == 0
    options = ("--commands", "sqr", "--baseline", "known.toml")
    runs = (cli.fuzz(each, *options, cases=20_000, seed=2) for each in (accepted, other))
    assert [each.status for each in runs] == [0, 1]


def test_a_short_run_has_every_triple():
    shards = (each for each in islice(Plan(0).generated(), 8) if isinstance(each, TourShard))
    sent = {numbers for batch in next(shards).batches() for numbers, _ in shapes(batch)}
    assert sent == set(product(Command, repeat=3))


def test_a_history_that_only_sometimes_goes_wrong_is_a_flake(cli):
    bug = after(Command.RTPT, Command.NCLIP, "static int n; if (++n % 2) r[ZSF3] ^= 1;")
    run = cli.fuzz(build_example(cli.folder, bug), "--commands", TRIANGLE, cases=3000)
    assert run.status == 1
    assert not any("only after RTPT" in each["summary"] for each in run.findings.values())
