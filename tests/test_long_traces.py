"""Traces at the size of a game: in bulk, compiled, in binary, and cut off."""

import gzip
import os
import subprocess
import tracemalloc

import numpy as np
import pytest
from conftest import SDK, before_commands, build_example, compile_c, need_program, shared
from hypothesis import given, settings
from hypothesis import strategies as st

from gtefuzz.adapters import compiler, sequential
from gtefuzz.corpora.binary_trace import MAGIC, MOST_FRAMES, format_binary
from gtefuzz.corpora.reading import read_stretches
from gtefuzz.models.cases import COMMAND, READ, WRITE
from gtefuzz.models.causes import NO_CAUSES
from gtefuzz.models.causes.quirks import DEMO
from gtefuzz.models.commands import Command

CLEARING = "".join(f"write {register} 0\n" for register in range(64))
RECORDED = "write 9 0x00000003\ncommand 0x0000028\nframe\nread 25 0x00000009\n"
values = st.integers(0, 2**32 - 1)
lines = st.one_of(
    st.builds("write {} 0x{:08x}".format, st.integers(0, 63), values),
    st.builds("read {} 0x{:08x}".format, st.integers(0, 63), values),
    st.builds("command 0x{:07x}".format, st.integers(0, 2**25 - 1)),
    st.just("frame"),
)


def contents(path, **how):
    """The kind and register, the value and the frame of each step."""
    return [
        step
        for each in read_stretches(path, **how)
        for step in zip(each.ops.tolist(), each.values.tolist(), each.frames.tolist(), strict=True)
    ]


@pytest.fixture(scope="module")
def fog():
    return shared("traces/showcase-fog.gte").read_text()


@pytest.mark.parametrize(
    "causes",
    [NO_CAUSES, DEMO, frozenset({"dqb-16-bit", "sx-extends-over-sy", "lzcr-plain"})],
    ids=["sound", "demo", "registers"],
)
def test_the_compiled_model_takes_steps_as_the_interpreted_one_does(causes, monkeypatch):
    need_program("cc")
    random, count = np.random.default_rng(0), 3000
    kinds = random.choice([WRITE, READ, COMMAND], count, p=(0.5, 0.4, 0.1))
    ops = (kinds | random.integers(64, size=count) * (kinds != COMMAND)).astype(np.uint32)
    numbers = random.integers(1 << 32, size=count) >> random.integers(32, size=count)
    words = random.integers(1 << 19, size=count) << 6 | random.choice(list(Command), count)
    steps = ops, np.where(kinds == COMMAND, words, numbers).astype(np.uint32)
    results = []
    for threshold in (0, 1 << 60):
        monkeypatch.setattr(sequential, "_WORTH_COMPILING", threshold)
        results.append(sequential.Sequential(causes).watch(*steps))
    assert sequential._compiled(causes), compiler.trouble
    assert all(map(np.array_equal, *results))
    monkeypatch.setattr(sequential, "_WORTH_COMPILING", 0)
    assert not len(sequential.Sequential(causes).run(ops[:0], ops[:0]))


def test_with_no_compiler_a_replay_gives_the_same_and_says_so(cli, fog):
    (cli.folder / "t.gte").write_text((fog + CLEARING) * 3 + "read OTZ 1\n")
    compiled = cli("repro", "t.gte")
    cli.env |= {"PATH": "", "XDG_CACHE_HOME": str(cli.folder / "cache")}
    interpreted = cli("repro", "t.gte")
    (why,) = (each for each in interpreted.out.splitlines(True) if "more slowly" in each)
    assert (interpreted.status, interpreted.out.replace(why, "")) == (1, compiled.out)


@given(st.lists(lines, min_size=1))
def test_text_in_bulk_text_by_hand_and_binary_hold_the_same(tmp_path_factory, drawn):
    folder = tmp_path_factory.getbasetemp()
    drawn = ["write 0 0x00000000", *drawn] * 40
    (folder / "bulk.gte").write_text("\n".join(drawn) + "\n")
    (folder / "hand.gte").write_text("".join(f" {each.upper()} # why\r\n" for each in drawn))
    (folder / "t.gtb").write_bytes(b"".join(format_binary(read_stretches(folder / "bulk.gte"))))
    assert contents(folder / "bulk.gte") == contents(folder / "hand.gte")
    assert contents(folder / "bulk.gte") == contents(folder / "t.gtb")


def test_export_goes_to_binary_and_back_with_the_frames(cli):
    (cli.folder / "t.gte").write_text(RECORDED)
    assert cli("export", "t.gte", "--format", "gtb", "--out", "t.gtb").status == 0
    assert cli("export", "t.gtb", "--format", "gte", "--out", "back.gte").status == 0
    expected = [(WRITE | 9, 3, 0), (COMMAND, 0x28, 0), (READ | 25, 9, 1)]
    assert contents(cli.folder / "t.gtb") == contents(cli.folder / "back.gte") == expected
    assert "MAC1" in cli("explain", "t.gtb").out


def test_reading_and_writing_take_no_more_memory_for_a_longer_trace(tmp_path, fog):
    peaks = []
    for times in (25, 100):
        (tmp_path / "t.gte").write_text(fog * times)
        tracemalloc.start()
        assert sum(map(len, format_binary(read_stretches(tmp_path / "t.gte")))) > 100_000 * times
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@settings(max_examples=30)
@given(st.sampled_from(["gte", "gtb", "gte.gz", "gtb.gz"]), st.floats(0.2, 0.999))
def test_a_trace_is_read_up_to_its_cut(tmp_path_factory, form, share):
    whole, cut = (tmp_path_factory.getbasetemp() / each for each in ("whole.gte", f"cut.{form}"))
    whole.write_text("".join(f"write 9 0x{7919 * n:08x}\nread 8 0x00000000\n" for n in range(300)))
    binary = b"".join(format_binary(read_stretches(whole)))
    data = binary if "gtb" in form else whole.read_bytes()
    data = gzip.compress(data) if "gz" in form else data
    cut.write_bytes(data := data[: int(share * len(data))])
    said = []
    kept = contents(cut, on_cut=said.append)
    assert kept == contents(whole)[: len(kept)]
    assert len(kept) >= 600 * (share - 0.19)
    ends_with_a_line = data.rpartition(b"\n")[2] in whole.read_bytes().split(b"\n")
    assert len(said) == (form != "gte" or not ends_with_a_line)


def test_a_cut_trace_is_replayed_with_a_message(cli):
    (cli.folder / "t.gte").write_text(RECORDED * 100 + "read 25 0x0000")
    replayed = cli("repro", "t.gte")
    assert (replayed.status, "cut off after operation 300" in replayed.out) == (0, True)


@pytest.mark.parametrize(
    ("records", "why"),
    [
        (b"\x02", "needs a newer gtefuzz"),
        (b"\x01\x49\0\0\0\0\x3f\0\0\0\0", "byte 15 is no operation"),
        (b"\x01\x80\0\0\0\x02", "byte 10 is no operation"),
        (b"\x01\x01" + (MOST_FRAMES + 1).to_bytes(4, "little"), "at most 16,777,216 frames"),
    ],
)
def test_a_binary_trace_past_its_limits_is_refused(cli, records, why):
    (cli.folder / "t.gtb").write_bytes(MAGIC + records)
    assert cli("repro", "t.gtb").refused(2, "t.gtb", why)


def test_the_recorders_write_the_same_in_both_forms(tmp_path):
    (tmp_path / "cpu.c").write_text(
        '#include "gtefuzz.h"\nvoid run(void) { gtefuzz_record_command(0x4a000028); }'
    )
    (tmp_path / "main.c").write_text("""#include "gtefuzz.h"
        void run(void);
        int main(void) { for (int turn = 0; turn < 500; turn++) {
            gtefuzz_record_write(9, 3); run(); gtefuzz_record_frame(); gtefuzz_record_read(25, 9);
        } }
    """)
    (tmp_path / "main.rs").write_text(f"""#[path = "{SDK}/gtefuzz.rs"] mod gtefuzz; fn main() {{
        let mut trace = gtefuzz::Recorder::from_env().unwrap();
        for _ in 0..500 {{
            trace.write(9, 3); trace.command(0x4a000028); trace.frame(); trace.read(25, 9);
        }} }}""")
    rustc = [need_program("rustc"), "--edition=2021", "-Dwarnings", "main.rs", "-o", "rust"]
    subprocess.run(rustc, cwd=tmp_path, check=True)
    text, binary = tmp_path / "t.gte", tmp_path / "t.gtb"
    for program in (compile_c(tmp_path / "main.c", tmp_path / "c", tmp_path / "cpu.c"), "./rust"):
        for trace in ({}, {"GTEFUZZ_TRACE": str(text)}, {"GTEFUZZ_TRACE": str(binary)}):
            subprocess.run(program, env=os.environ | trace, cwd=tmp_path, check=True)
        assert text.read_text() == RECORDED * 500
        assert contents(binary) == contents(text)
        text.unlink()
        binary.unlink()


@pytest.mark.parametrize("death", ["abort();", "for (;;) {}"], ids=["crash", "hang"])
def test_a_death_is_placed_at_its_step(cli, death):
    target = build_example(cli.folder, before_commands(f"if (r[IR1] == 77) {{ {death} }}"))
    calm = "write IR1 1\ncommand sqr\n" * 9000
    (cli.folder / "t.gte").write_text(f"{calm}frame\nwrite IR1 77\ncommand sqr\n{calm}")
    replayed = cli("repro", "t.gte", "--target", target, "--timeout", "0.1s")
    assert (replayed.status, replayed.out.partition(" ")[0]) == (1, "t.gte:18003:")
    assert "frame 1" in replayed.out
