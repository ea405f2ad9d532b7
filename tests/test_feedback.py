"""Special values, and targets that tell of their own code."""

import os
import re
import subprocess
from itertools import islice

import numpy as np
import pytest
from conftest import ROOT, SDK, need_program
from hypothesis import given
from hypothesis import strategies as st

from gtefuzz.adapters.catalog import make_target
from gtefuzz.adapters.feedback import blocks_of
from gtefuzz.corpora.case_text import format_cases
from gtefuzz.fuzzer.generation.game_values import GROUPS
from gtefuzz.fuzzer.generation.recipes import Recipe, Write, expand
from gtefuzz.fuzzer.generation.states import Style
from gtefuzz.fuzzer.run.corpus_folder import states_in
from gtefuzz.fuzzer.run.exploration import coverage_of
from gtefuzz.fuzzer.run.plan import Plan
from gtefuzz.models import registers as reg
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import Case, command
from gtefuzz.models.commands import Command
from gtefuzz.models.execution import run_batch

FEEDBACK = ["-g", "-DGTEFUZZ_FEEDBACK", "-fsanitize-coverage=trace-pc,trace-cmp"]
NO_PRUNE = "-fsanitize-coverage=no-prune"
STRICT = ["-O2", "-Wall", "-Wextra", "-Werror", f"-I{SDK}"]


def build(folder, source, *flags, compiler="gcc"):
    program = folder / "gte"
    subprocess.run([need_program(compiler), *STRICT, *flags, source, "-o", program], check=True)
    return f"exec:{program}"


@pytest.mark.parametrize(("compiler", "language"), [("gcc", "c"), ("clang", "c++")])
def test_a_sound_target_has_no_finding_and_its_idle_code_is_named(
    cli, tmp_path, compiler, language
):
    flags = *FEEDBACK, *[NO_PRUNE, "-O0"] * (compiler == "clang"), "-x", language
    target = build(tmp_path, SDK / "example.c", *flags, compiler=compiler)
    run = cli.fuzz(target, "--commands", "nclip,sqr,rtps", cases=30_000)
    code = run.report["target_coverage"]
    assert (run.status, 0 < code["ran"] < code["blocks"]) == (0, True)
    assert "outer_product" in code["functions"]
    assert not {"nclip", "vector", "perspective", "main", "gtefuzz_serve"} & {*code["functions"]}
    source = (SDK / "example.c").read_text().splitlines()
    idle = [source[int(each.removeprefix("example.c:")) - 1] for each in code["lines"]]
    assert any("/* NC" in each for each in idle)
    assert not any("/* SQR" in each for each in idle)
    assert "code that never ran" in run.out


def coverage_after(target, *commands):
    target = make_target(target)
    try:
        target.run(Batch.of([Case((command(each),)) for each in commands]))
    finally:
        target.stop()
    return coverage_of(blocks_of(target.files), target.blocks_run)


GTE = """#include <stdint.h>
volatile uint32_t r[64];
void start(void) { r[0] = 5; }
void twice(void) { r[1] *= 2; }
void idle(void) { r[2]++; }
void command(uint32_t word) {
    if (word == 0x1357) idle();
    if (word == 0x2468)
        r[3]++;
    twice();
}
"""
ADAPTER = """#include "gtefuzz.h"
extern volatile uint32_t r[64];
void start(void), command(uint32_t);
static void put(unsigned reg, uint32_t value) { r[reg] = value; }
static uint32_t get(unsigned reg) { return r[reg]; }
int main(void) { start(); return gtefuzz_serve("two files", put, get, command); }
"""


@pytest.mark.parametrize(
    ("compiler", "flags", "idle"),
    [
        ("gcc", "-O0", ("idle", "gte.c:9")),
        ("gcc", "-fno-plt", ("idle", "gte.c:9")),
        ("gcc", "-flto", ("idle", "gte.c:9")),
        ("gcc", "-gdwarf-4 -no-pie -ffunction-sections -Wl,--gc-sections", ("idle", "gte.c:9")),
        ("gcc", "-g0", ()),  # which cannot tell that `twice` was inlined
        ("clang", "-O0", ("idle",)),
        ("clang", f"{NO_PRUNE} -O0 -ffunction-sections -Wl,--gc-sections", ("idle", "gte.c:9")),
        ("clang", f"{NO_PRUNE} -O0 -flto", ("idle", "gte.c:9")),
        ("clang", "-flto", ()),
    ],
)
def test_just_the_idle_code_is_named_under_other_flags(tmp_path, compiler, flags, idle):
    (gte := tmp_path / "gte.c").write_text(GTE)
    (adapter := tmp_path / "adapter.c").write_text(ADAPTER)
    target = build(tmp_path, gte, adapter, *FEEDBACK, *flags.split(), compiler=compiler)
    code = coverage_after(target, Command.SQR)
    assert (*code.functions, *code.lines) == idle
    assert 0 < code.ran < code.blocks


@pytest.mark.parametrize(
    ("flags", "sent", "ran"),
    [
        ([], Command.RTPS, "push"),
        ([NO_PRUNE], Command.NCDS, "cdp"),
        (["-Os"], Command.RTPS, "limit"),
    ],
    ids=["pruned", "merged", "small"],
)
def test_code_that_clang_hides_is_not_called_idle(tmp_path, flags, sent, ran):
    target = build(tmp_path, SDK / "example.c", *FEEDBACK, *flags, compiler="clang")
    code = coverage_after(target, sent)
    assert ("dpcs" in code.functions, ran in code.functions, code.lines) == (True, False, ())


def test_a_call_operator_keeps_its_name(tmp_path):
    (source := tmp_path / "call.cpp").write_text(
        '#include "gtefuzz.h"\n'
        "struct Gte { int operator()(int word); };\n"
        "int Gte::operator()(int word) { return word; }\n"
        "int main() {}\n"
    )
    build(tmp_path, source, *FEEDBACK, compiler="g++")
    assert {each.owner for each in blocks_of([tmp_path / "gte"]).values()} == {"Gte::operator()"}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_feedback_finds_three_magic_numbers_at_once(cli, tmp_path, compiler):
    """The shortcut only leaves a mark, since naming such a bug takes far longer than finding it."""
    (source := tmp_path / "marked.c").write_text(f"""
        static int mark(unsigned, unsigned);
        #define SHORTCUT mark
        #include "{ROOT / "benchmarks/shortcuts.c"}"
        WRONG(mark) {{
            int32_t before[64];
            memcpy(before, r, sizeof before);
            if (game_fix(number, word)) fclose(fopen("{tmp_path / "mark"}", "w"));
            memcpy(r, before, sizeof before);
            return 0;
        }}""")
    target = build(tmp_path, source, "-w", *FEEDBACK, compiler=compiler)
    assert cli.fuzz(target, "--commands", "rtpt", cases=80_000).status == 0
    assert (tmp_path / "mark").exists()


def test_the_next_night_starts_where_the_last_one_ended(cli, tmp_path):
    source = (
        (SDK / "example.c")
        .read_text()
        .replace(
            "static void nclip(void) {",
            """
        static volatile int deep;
        static void deepest(void) { deep++; }
        static void nclip(void) { if (r[SXY0] == 0x13572468 && r[SXY2] == 0x7e57ab1e) deepest();
    """,
        )
    )
    (tmp_path / "deep.c").write_text(source)
    target, options = build(tmp_path, tmp_path / "deep.c", *FEEDBACK), ("--commands", "nclip")

    def reaches(*more, cases):
        code = cli.fuzz(target, *options, *more, cases=cases).report["target_coverage"]
        return "deepest" not in code["functions"]

    assert not reaches(cases=300)
    assert reaches("--corpus", "corpus", cases=60_000)
    assert reaches("--corpus", "corpus", cases=300)
    assert len(list(tmp_path.glob("corpus/reached/*.gte"))) == 1


def test_feedback_gives_the_same_cases_with_any_number_of_workers(cli, tmp_path):
    target = build(tmp_path, SDK / "example.c", *FEEDBACK)
    for workers in (1, 2):
        options = "--commands", "op,gpf", "--corpus", f"corpus{workers}"
        cli.fuzz(target, *options, cases=90_000, workers=workers)
    one, two = (next(tmp_path.glob(f"corpus{each}/reached/*")).name for each in (1, 2))
    assert one == two


RUST = """
mod gtefuzz;
struct Registers([u32; 64]);
impl gtefuzz::Gte for Registers {
    fn put(&mut self, reg: u32, value: u32) { self.0[reg as usize] = value }
    fn get(&mut self, reg: u32) -> u32 { self.0[reg as usize] }
    fn command(&mut self, _: u32) {
        assert!(self.0[12] != 0x13572468 || self.0[14] != 0x7e57ab1e)
    }
}
fn main() -> std::io::Result<()> { gtefuzz::serve("rust", &mut Registers([0; 64])) }
"""


def test_a_cargo_project_with_a_build_script_gives_feedback(cli):
    need_program("cargo")
    sdk = (SDK / "gtefuzz.rs").read_text()
    manifest = 'package = { name = "gte", version = "0.1.0", edition = "2021" }'
    project = {"Cargo.toml": manifest, "build.rs": "fn main() {}", "src/main.rs": RUST}
    (cli.folder / "src").mkdir()
    for name, text in (project | {"src/gtefuzz.rs": sdk}).items():
        (cli.folder / name).write_text(text)
    flags, cargo = re.findall(r"```(?:text|sh)(.*?)```", sdk.replace("//!", ""), re.DOTALL)
    environment = os.environ | {"RUSTFLAGS": " ".join(["-Dwarnings", *flags.split()])}
    environment["CARGO_TARGET_DIR"] = "target"
    subprocess.run(cargo, shell=True, cwd=cli.folder, env=environment, check=True)
    (program,) = cli.folder.glob("target/*/release/gte")
    others = ",".join(name for name in reg.NAMES if name != "TRX")
    run = cli.fuzz(f"exec:{program}", "--commands", "nclip", "--ignore", others, cases=60_000)
    assert list(run.findings) == ["crash-nclip"]
    assert run.report["target_coverage"]["ran"] > 0


@pytest.mark.parametrize(
    ("name", "command"), [("screen_320_by_240", "rtps"), ("last_lighting", "ncs")]
)
def test_game_values_and_sequences_need_no_feedback(cli, tmp_path, name, command):
    target = build(tmp_path, ROOT / "benchmarks/shortcuts.c", f"-DSHORTCUT={name}", "-w", "-Og")
    run = cli.fuzz(target, "--commands", command, cases=300_000)
    assert {each["kind"] for each in run.findings.values()} == {"mismatch"}


def test_a_traces_values_come_among_others():
    traced = expand(Recipe((Command.RTPS,), Style.GAME), 10, np.random.default_rng(0))
    traced.state[reg.OFX : reg.H] = 0x1357ABCD
    shards = islice(Plan(0, (Command.RTPS,), traced=traced, guided=False).generated(), 0, 12, 2)
    assert any((b.state[reg.OFY] == 0x1357ABCD).any() for each in shards for b in each.batches())


recipes = st.builds(
    Recipe,
    st.sampled_from(Command).map(lambda each: (each, Write.SLIGHT, each)),
    st.sampled_from(Style),
    special=st.integers(0, len(GROUPS)),
    related=st.booleans(),
)


@given(recipes)
def test_a_slight_write_changes_one_bit_and_its_case_survives_a_file(tmp_path_factory, recipe):
    cases = expand(recipe, 9, np.random.default_rng(0))
    changed = cases.state[cases.ops[1] & 63, np.arange(9)] ^ cases.values[1]
    assert np.bitwise_count(changed).tolist() == [1] * 9
    assert np.array_equal(cases.values[0], cases.values[2])
    (file := tmp_path_factory.mktemp("kept") / "cases.gte").write_text(format_cases(cases.cases()))
    assert np.array_equal(run_batch(states_in(file)).words, run_batch(cases).words)
