"""Building a `source:` target."""

import re
import shutil
from pathlib import Path

import pytest
from conftest import CASES, OTZ_BUG, ROOT, example_source, need_program
from hypothesis import given
from hypothesis import strategies as st

from gtefuzz.adapters.catalog import make_target, rooted
from gtefuzz.adapters.source.recipe import rooted_words
from gtefuzz.adapters.source.tools import prerequisites
from gtefuzz.fuzzer.execution.runner import Runner
from gtefuzz.models.batch import Batch
from gtefuzz.models.cases import Case, write

GUIDE = (ROOT / "docs" / "source.md").read_text()
RUST_GTE = """
pub struct Gte([u32; 64]);
impl Default for Gte { fn default() -> Gte { Gte([0; 64]) } }
impl Gte {
    pub fn write(&mut self, reg: u32, value: u32) { self.0[reg as usize] = value + 1 }
    pub fn read(&self, reg: u32) -> u32 { self.0[reg as usize] }
    pub fn execute(&mut self, word: u32) {
        if word & 63 == 0x28 { todo!() }
    }
}
"""


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """Writes files in a folder whose name a makefile would have to escape."""
    folder = tmp_path / "my #1 $tree"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def add(files):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return folder

    return add


def shown_in_guide(language):
    return re.search(f"```{language}\n(.*?)```", GUIDE, re.DOTALL)[1]


def target_in_guide(heading):
    return re.search(f"{re.escape(heading)}.*?`(source:.*?)`", GUIDE, re.DOTALL)[1]


def read_back(target):
    with Runner(target) as runner:
        value = runner.ask(Batch.of([Case((write(0, 10),))])).answers.registers[0, 0]
        assert runner.target.has_feedback
        return int(value), runner.target.files[0]


def c_emulator(tree):
    gte = """#include "cpu.h"
    #include "gte.h"
    void gte_mtc2(unsigned reg, uint32_t value) { cpu.gte[reg] = value + ADDED; }
    void gte_ctc2(unsigned reg, uint32_t value) { cpu.gte[32 + reg] = value; }
    uint32_t gte_mfc2(unsigned reg) { return cpu.gte[reg]; }
    uint32_t gte_cfc2(unsigned reg) { return cpu.gte[32 + reg]; }
    void gte_execute(void) { log_warning("not yet"); }"""
    header = """void gte_mtc2(unsigned, uint32_t), gte_ctc2(unsigned, uint32_t), gte_execute(void);
    uint32_t gte_mfc2(unsigned), gte_cfc2(unsigned);"""
    cpu = """#include <stdint.h>
    #include "added.h"
    extern struct cpu { uint32_t opcode, gte[64]; } cpu;
    void log_warning(const char *);"""
    added = "#ifndef ADDED\n#define ADDED 1\n#endif\n"
    files = {"gte.c": gte, "gte.h": header, "cpu.h": cpu, "added.h": added}
    return tree({"glue.c": shown_in_guide("c"), **{f"src/{k}": v for k, v in files.items()}})


def test_it_builds_again_only_for_a_change_and_never_in_the_tree(tree):
    folder, target = c_emulator(tree), target_in_guide("C with global state")
    before = set(folder.rglob("*"))
    value, program = read_back(target)
    made = program.stat().st_mtime_ns
    assert (value, read_back(target)[1].stat().st_mtime_ns) == (11, made)
    assert read_back(f"{target} -D ADDED=5")[0] == 15
    watched = make_target(target).watched()
    tree({"src/added.h": "#define ADDED 2"})
    assert make_target(target).watched() != watched
    assert read_back(target)[0] == 12
    assert set(folder.rglob("*")) == before


def test_a_running_target_keeps_its_build(tree):
    c_emulator(tree)
    with Runner(target := target_in_guide("C with global state")) as runner:
        runner.start()
        tree({"src/added.h": "#define ADDED 2"})
        assert read_back(target)[0] == 12
        runner.restart()
        assert runner.ask(Batch.of([Case((write(0, 10),))])).answers.registers[0, 0] == 11


def test_a_cpp_class(tree):
    need_program("c++")
    header = """#include <cstdint>
    class Gte { uint32_t r[64]; public:
        void write(unsigned, uint32_t); uint32_t read(unsigned n) { return r[n]; }
        void execute(uint32_t) {} };"""
    code = '#include "gte.h"\nvoid Gte::write(unsigned n, uint32_t value) { r[n] = value + 1; }'
    tree({"glue.cpp": shown_in_guide("cpp"), "src/gte/gte.h": header, "src/gte/gte.cpp": code})
    assert read_back(target_in_guide("A C++ class"))[0] == 11


def test_a_module_in_a_cargo_workspace_gets_its_line_and_no_file_is_left(tree, cli):
    need_program("cargo")
    folder = tree(
        {
            "Cargo.toml": '[workspace]\nmembers = ["core"]\nresolver = "2"',
            "core/Cargo.toml": '[package]\nname = "emulator"\nversion = "0.1.0"\nedition = "2021"',
            "core/build.rs": "fn main() {}",
            "core/src/lib.rs": "mod gte;",
            "core/src/gte.rs": RUST_GTE,
            "core/examples/fuzz.rs": shown_in_guide("rust"),
        }
    )
    before = set(folder.rglob("*"))
    assert read_back(target_in_guide("in a Cargo workspace"))[0] == 11
    tree({"core/src/gte.rs": RUST_GTE.replace("+ 1", "+ 2")})
    assert read_back("source:core")[0] == 12
    (cli.folder / "sqr.gte").write_text("command 0x28")
    explained = cli("explain", "sqr.gte", "--target", rooted("source:core", folder)).out
    assert "core/src/gte.rs:8 in fuzz::gte::Gte::execute" in explained
    assert set(folder.rglob("*")) == before


def test_a_rust_file(tree):
    need_program("rustc")
    tree({"src/gte.rs": RUST_GTE, "fuzz/fuzz.rs": shown_in_guide("rust"), "fuzz/gtefuzz.rs": "old"})
    assert read_back("source:fuzz/fuzz.rs")[0] == 11


def test_the_glue_file_of_the_sdk_builds(cli):
    assert cli("sdk", "sdk").status == 0
    gte = re.sub(r"int main\(.*", "", example_source(), flags=re.DOTALL)
    for ours, theirs in {"put": "gte_write", "get": "gte_read", "command": "gte_execute"}.items():
        gte = re.sub(rf"\b{ours}\(", f"{theirs}(", gte)
    (cli.folder / "gte.h").write_text(gte)
    assert "3 of 3 cases passed" in cli("repro", CASES, "--target", "source:sdk/glue.c -I.").out


def test_a_compile_error_is_the_compilers_own_until_it_is_mended(cli):
    (cli.folder / "gte.c").write_text(example_source((OTZ_BUG[0], "r[OTZ] = misspelt")))
    failed = cli.fuzz("source:gte.c")
    assert failed.status == 3
    assert re.search(r"\n.*gte\.c:\d+:\d+: error: .*misspelt", failed.err)
    (cli.folder / "gte.c").write_text(example_source())
    assert cli("repro", CASES, "--target", "source:gte.c").status == 0


def test_the_compiler_is_the_one_that_cc_names(cli):
    (cli.folder / "gte.c").write_text(example_source())
    cli.env["CC"] = "no-such-compiler -O1"
    assert cli("repro", CASES, "--target", "source:gte.c").refused(3, "no-such-compiler")


def test_with_no_compiler_on_the_path_the_extra_finds_the_line(cli):
    (cli.folder / "gte.c").write_text(example_source(OTZ_BUG))
    (cli.folder / "bin").mkdir()
    (cli.folder / "bin" / "env").symlink_to(shutil.which("env"))
    cli.env["PATH"] = str(cli.folder / "bin")
    ran = cli.fuzz("source:gte.c", "--commands", "avsz3", cases=1300)
    (finding,) = ran.findings.values()
    assert (finding["places"][0]["function"], ran.report["advice"]) == ("average", [])


@pytest.mark.parametrize("inline", ["inline", "extern inline"])
def test_an_inline_function_does_not_cost_the_places(cli, inline):
    helper = "int twice(int value) { return 2 * value; }\n"
    (cli.folder / "gte.c").write_text(f"inline {helper}{example_source(OTZ_BUG)}")
    (cli.folder / "more.c").write_text(f"{inline} {helper}int four(void) {{ return twice(2); }}")
    ran = cli.fuzz("source:gte.c more.c", "--commands", "avsz3", cases=1300)
    (finding,) = ran.findings.values()
    assert (finding["places"][0]["function"], ran.report["advice"]) == ("average", [])


@pytest.mark.parametrize(
    ("words", "status", "why"),
    [
        ("", 2, "needs files"),
        ("-O2", 2, "needs C and C++ files"),
        ("gte.c main.rs", 2, "needs C and C++ files"),
        ("gte.c -o gte", 2, "takes no -o"),
        ("gte.c -I", 2, "-I needs a value"),
        ("notes.txt", 2, "notes.txt is no C, C++ or Rust file"),
        ("gone.c", 3, "there is no file"),
    ],
)
def test_bad_words_are_refused(cli, words, status, why):
    assert cli("repro", CASES, "--target", f"source:{words}").refused(status, why)


def test_a_gte_with_no_glue_is_told_so(cli):
    (cli.folder / "gte.c").write_text("int gte_read(int reg) { return reg; }")
    assert "No file calls gtefuzz_serve" in cli("repro", CASES, "--target", "source:gte.c").err


NAMES = st.text("ab #$-.", min_size=1, max_size=6).map(lambda name: f"x{name}.h")


@given(st.lists(st.sampled_from(["-I", "-D", "-include", "-Isrc", "-O2", "a.c", "/b.c", "src"])))
def test_rooting_twice_is_rooting_once(words):
    once = rooted_words([*words, "a.c"], Path("/one"))
    assert rooted_words(once, Path("/two")) == once


@given(names=st.lists(NAMES, max_size=4))
def test_any_name_is_read_back_from_a_rule(tmp_path_factory, names):
    rules = tmp_path_factory.getbasetemp() / "rules.d"
    words = (re.sub("[ #]", r"\\\g<0>", f"/{each}").replace("$", "$$") for each in names)
    rules.write_text("gte.o: " + " \\\n ".join(words) + "\n\nother:\n")
    assert prerequisites(rules) == [Path("/", each) for each in names]
