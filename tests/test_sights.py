"""Is the GTE to blame for what a game shows?"""

import numpy as np
import pytest
from conftest import NCLIP_BUG, before_commands, build_example, need_emulator, shared

from gtefuzz.corpora.trace_records import Scene
from gtefuzz.reports.traces import view_box

CLEARING = "".join(f"write {register} 0\n" for register in range(64))
# A triangle that faces the eye, with the depths of two polygons and a colour.
TRIANGLE = """write RT11RT12 0x1000\nwrite RT22RT23 0x1000\nwrite RT33 0x1000\nwrite H 100
write VXY0 0xfff6fff6\nwrite VXY1 0xfff6000a\nwrite VXY2 0x000a0000
write VZ0 100\nwrite VZ1 100\nwrite VZ2 100\ncommand rtpt sf=1
read SXY0 0xfff6fff6\nread SXY1 0xfff6000a\nread SXY2 0x000a0000\ncommand nclip\nread MAC0 400
"""


def fuzz(cli, target, trace, *options):
    (cli.folder / "t.gte").write_text(trace)
    return cli.fuzz(target, "--trace", "t.gte", *options, cases=500)


@pytest.fixture(scope="module")
def fog():
    return shared("traces/showcase-fog.gte").read_text()


def test_a_count_is_whole(cli, fog):
    """Over a million operations, which is more than is ever held or sampled at once."""
    once, often = (
        fuzz(
            cli, "model:rounded-division", (fog + CLEARING) * times, "--commands", "rtps,rtpt"
        ).findings["rounded-division"]["changes"]
        for times in (1, 60)
    )
    assert once["operations"] > 0
    assert [often[key] for key in ("operations", "of")] == [
        60 * once[key] for key in ("operations", "of")
    ]


@pytest.mark.parametrize("then", ["abort()", "r[SXY0] += 1"])
def test_an_accepted_bug_vouches_for_no_other_in_a_trace(cli, then):
    """The second bug needs 300 triangles in a row, so that only the replay meets it."""
    late = before_commands(
        f"static int n; n = r[58] == 100 ? n + 1 : 0; if (n > 600 && (word & 63) == 6) {then};"
    )
    bug = (NCLIP_BUG[0], f"{NCLIP_BUG[0]} + 1")
    trace, options = TRIANGLE * 400, ("--commands", "nclip")
    first = fuzz(cli, build_example(cli.folder, bug), trace, *options)
    assert cli("accept", first.folder, "--baseline", "known.toml").status == 0
    runs = [
        fuzz(cli, build_example(cli.folder, *bugs), trace, *options, "--baseline", "known.toml")
        for bugs in ([bug], [bug, late])
    ]
    assert [each.status for each in runs] == [0, 3]
    assert "t.gte goes wrong on the target, and no finding accounts" in runs[1].err


def test_a_trace_that_is_not_played_is_listed_as_not_tested(cli, example):
    run = fuzz(cli, example, TRIANGLE, "--against", "model:reference")
    assert "t.gte as a whole, since --against takes only its states" in run.report["not_tested"]


@pytest.mark.parametrize("name", ["example", "mednafen"])
def test_a_sound_target_is_cleared(cli, fog, example, name):
    if name != "example":
        need_emulator(name)
    trace = f"{fog}{CLEARING}frame\n" * 2
    run = fuzz(cli, example if name == "example" else name, trace, "--commands", "nclip")
    reads = trace.count("\nread ")
    assert f"The GTE is not the cause: all {reads:,} reads in 2 frames match." in run.out


def test_a_recorder_that_went_wrong_is_not_cleared(cli, example):
    run = fuzz(cli, example, TRIANGLE.replace("MAC0 400", "MAC0 401"), "--commands", "nclip")
    assert "not the cause" not in run.out
    assert "the emulator that recorded the trace gave 1 read otherwise" in run.out


def test_moved_vertices_are_counted_and_drawn(cli, page):
    trace = f"write IR1 0\nframe\n{TRIANGLE}frame\n{TRIANGLE}"
    run = fuzz(
        cli,
        "model:sx-extends-over-sy",
        trace.replace("0x000a0000", "0x000affff"),
        "--commands",
        "nclip",
    )
    page.goto((run.folder / "report.html").as_uri())
    # Two corners have a negative X, whose sign turns their Y into -1.
    assert "4 vertices move by up to 11 pixels, in 2 frames from frame 1" in page.inner_text(
        "header"
    )
    drawn = page.locator(".scene[open] polygon").evaluate_all(
        "all => all.map(each => each.getAttribute('points'))"
    )
    assert drawn == ["-10,-10 10,-10 -1,10", "-10,-1 10,-10 -1,-1"]
    assert page.get_attribute(".scene[open] .moved", "d") == "M-10 -1h0M-1 -1h0"
    assert np.array_equal(run.report["traces"][0]["replay"]["strip"], [0, 2, 2])


def test_the_picture_takes_in_a_lone_moved_vertex_but_no_other_stray():
    crowd = [(x, y, x, y) for x in range(100, 200, 10) for y in range(100, 200, 10)]
    scene = Scene(0, [*crowd, (-20, 150, -19, 150), (1023, 1023, 1023, 1023)], [], [])
    left, _, width, _ = map(int, view_box(scene).split())
    assert left < -20 < 190 < left + width < 300


def test_a_flag_that_is_never_read_changes_nothing_visible(cli, page):
    target, far = "model:flag-never-cleared", f"write FLAG 0x1000\n{TRIANGLE}"
    unread, read = (
        fuzz(cli, target, each, "--commands", "rtpt,nclip") for each in (far, f"{far}read FLAG 0")
    )
    page.goto((unread.folder / "report.html").as_uri())
    assert "Nothing visible changes" in page.inner_text("header")
    assert not page.locator(".scene").count()
    assert "1 read of FLAG differs" in read.out
