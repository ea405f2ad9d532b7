"""From a finding of a `source:` target to its line."""

import json
import re
import shutil

import pytest
from conftest import OTZ_BUG, Cli, before_commands, example_source, need_program

MARKUP = "/* <b>&amp; ::error:: 100% \x1b[2J */"
BUGS = {
    "a limit": (OTZ_BUG[0], f"{OTZ_BUG[1]} {MARKUP}"),
    "a helper": ("(0x2000080 - ", "(0x2000000 - "),
    "a crash": ("static void outer_product(void) {", "static void outer_product(void) {\nabort();"),
}


def line_of(folder, text):
    source = (folder / "gte.c").read_text()
    return source[: source.index(text)].count("\n") + 1


def first_places(ran):
    return {each["places"][0]["line"]: each for each in ran.findings.values()}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    need_program("clang")
    cli = Cli(tmp_path_factory.mktemp("places"))
    (cli.folder / "gte.c").write_text(example_source(*BUGS.values()))
    cli.env |= {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(cli.folder.parent)}
    finished = cli.fuzz("source:gte.c", "--commands", "avsz3,rtps,op", cases=2000)
    finished.cli, finished.limit = cli, line_of(cli.folder, "0xfffe")
    return finished


def test_each_bug_has_its_line_first(ran):
    lines = [line_of(ran.cli.folder, each) for each in ("0xfffe", "0x2000000", "abort")]
    assert sorted(first_places(ran)) == sorted(lines)
    place = first_places(ran)[ran.limit]["places"][0]
    assert (place["file"], place["function"]) == ("gte.c", "average")
    assert (place["value"]["actual"], place["value"]["expected"]) == (0xFFFE, 0xFFFF)
    assert f"gte.c:{ran.limit} in average" in ran.out
    assert re.search(rf"> +{ran.limit} \| +r\[OTZ\] = ", ran.out)
    assert "\x1b" not in ran.out


def test_explain_finds_the_line_where_it_now_is(ran, cli):
    (cli.folder / "gte.c").write_text("\n" + (ran.cli.folder / "gte.c").read_text())
    case = ran.folder / first_places(ran)[ran.limit]["file"]
    assert (
        f"\ngte.c:{ran.limit + 1} in average"
        in cli("explain", case, "--target", "source:gte.c").out
    )
    alone = shutil.copy(case, cli.folder)
    assert (
        f"gte.c:{ran.limit + 1} in average" in cli("explain", alone, "--target", "source:gte.c").out
    )


def test_github_gets_one_annotation_a_finding(ran):
    commands = [each for each in ran.out.splitlines() if each.lstrip().startswith("::")]
    assert len(commands) == 3
    start = f"::error file={ran.cli.folder.name}/gte.c,line={ran.limit},title="
    assert sum(each.startswith(start) and "%25)::" in each for each in commands) == 1


def test_sarif_has_the_same_lines(ran):
    (run,) = json.loads((ran.folder / "report.sarif").read_text())["runs"]
    places = [each["locations"][0]["physicalLocation"] for each in run["results"]]
    assert {each["region"]["startLine"] for each in places} == set(first_places(ran))
    assert {each["artifactLocation"]["uri"] for each in places} == {"gte.c"}


def test_the_card_shows_source_as_text(ran, page):
    page.goto((ran.folder / "report.html").as_uri())
    card = page.locator(f"#{first_places(ran)[ran.limit]['id']}")
    assert "<b>&amp;" in card.locator(".place[open] .blamed").inner_text()


def fuzz(cli, command, *bugs, flags=""):
    (cli.folder / "gte.c").write_text(example_source(*bugs))
    ran = cli.fuzz(f"source:gte.c {flags}", "--commands", command, "--timeout", "0.3s", cases=1300)
    (finding,) = ran.findings.values()
    return ran, finding["places"]


def test_a_macro_names_the_line_that_used_it(cli):
    macro = "#define DEPTH(sum) saturate((sum) >> 12, 0, 0xfffe, 18)\nstatic void average("
    _, places = fuzz(
        cli, "avsz3", ("static void average(", macro), (OTZ_BUG[0], "r[OTZ] = DEPTH(sum)")
    )
    (place,) = (each for each in places if each["line"] == line_of(cli.folder, "#define DEPTH"))
    assert (place["function"], place["via"]) == ("DEPTH", f"gte.c:{line_of(cli.folder, '= DEPTH')}")


def test_a_hang_is_placed_at_its_loop(cli):
    loop = "\nwhile ((word & 63) == 0x28 && *(volatile int32_t *)&r[IR1] == -0x8000) {}\n"
    _, (place,) = fuzz(cli, "sqr", before_commands(loop))
    assert place["line"] == line_of(cli.folder, "while ((word")


def test_undefined_behaviour_has_the_line_that_ubsan_gives(cli):
    overflow = "\nint32_t was = r[MAC1]; if (was + 1 > was) r[RES1] ^= was == INT32_MAX;\n"
    overflow = overflow.replace("+ 1 >", "+ (int32_t)(word & 7) + 1 >").replace("RES1", "23")
    _, (place,) = fuzz(cli, "gpl", before_commands(overflow))
    assert place["line"] == line_of(cli.folder, "int32_t was")
    assert "Undefined behaviour: a signed integer overflows" in place["remark"]


def test_with_gcc_alone_there_are_places_and_advice(cli):
    need_program("gcc")
    refusal = '#include "gtefuzz.h"\n#ifdef __clang__\n#error only gcc\n#endif'
    cli.env["CC"] = "gcc"
    ran, places = fuzz(cli, "avsz3", OTZ_BUG, ('#include "gtefuzz.h"', refusal))
    assert line_of(cli.folder, "0xfffe") in [each["line"] for each in places]
    assert "Places rest on the lines that ran, since clang failed." in ran.out


def test_a_clean_run_makes_no_second_build(cli):
    cli.env["XDG_CACHE_HOME"] = str(cli.folder / "cache")
    (cli.folder / "gte.c").write_text(example_source())
    assert cli.fuzz("source:gte.c", "--commands", "sqr", cases=1300).status == 0
    assert [each.name for each in cli.folder.glob("cache/gtefuzz/builds/*/*")] == ["fast"]
