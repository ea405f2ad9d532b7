"""An accepted bug hides no other, even in the same command."""

import pytest
from conftest import Cli, build_example

PUSH = "push(RGB0, RGB2, rgb);"
GPF = "case 0x3d: /* GPF   */ EACH(i) store(i, (int64_t)r[IR0] * r[IR1 + i]);"
# No edit expresses this, and it spoils MAC2, IR2, green and their flags in some cases.
UNNAMED = (GPF, GPF + " if (r[IR0] % 7 == 3) store(1, r[MAC1] ^ r[IR0]);")
NEW_BUGS = {
    "RGB2 is zero": (PUSH, "push(RGB0, RGB2, rgb & 0);"),
    "blue's flag is dropped": ("0, 0xff, 21 - i)", "0, 0xff, i == 2 ? 40 : 21 - i)"),
    "red is spoilt in no way that has a name": (PUSH, "push(RGB0, RGB2, rgb ^ (r[IR0] % 5 == 1));"),
}
GPF_ONLY = ("--commands", "gpf")


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accepted")
    cli = Cli(folder)
    run = cli.fuzz(build_example(folder, UNNAMED), *GPF_ONLY, cases=5000)
    assert [each["cause"] for each in run.findings.values()] == [None]
    cli("accept", run.folder, "--baseline", "baseline.toml")
    return folder / "baseline.toml"


def test_the_accepted_bug_alone_passes_with_another_seed(cli, tmp_path, baseline):
    run = cli.fuzz(build_example(tmp_path, UNNAMED), "--baseline", baseline, *GPF_ONLY, seed=2)
    assert (run.status, [each["status"] for each in run.findings.values()]) == (0, ["known"])


@pytest.mark.parametrize("bug", NEW_BUGS.values(), ids=NEW_BUGS)
def test_a_new_bug_shows_with_a_case_that_keeps_clear_of_it(cli, tmp_path, baseline, bug):
    both = build_example(tmp_path, UNNAMED, bug)
    run = cli.fuzz(both, "--baseline", baseline, *GPF_ONLY, cases=5000)
    (new,) = (each for each in run.findings.values() if each["status"] == "new")
    assert run.status == 1
    only_accepted = build_example(tmp_path, UNNAMED, name="accepted")
    assert cli("repro", run.folder / new["file"], "--target", only_accepted).status == 0
