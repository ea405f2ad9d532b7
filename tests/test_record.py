"""`gtefuzz record`, in a real MAME. Set GTEFUZZ_BIOS to boot the disc with another BIOS."""

import gzip
import io
import os
from pathlib import Path

import pycdlib
import pytest
from conftest import ROOT, need_emulator

from gtefuzz.adapters import discs, probe
from gtefuzz.corpora.binary_trace import HEADING
from gtefuzz.corpora.buttons import read_buttons
from gtefuzz.corpora.files import InputError
from gtefuzz.corpora.reading import read_stretches
from gtefuzz.models.cases import WRITE
from gtefuzz.models.mips import assemble

START, UP, CROSS = 1 << 3, 1 << 4, 1 << 14
SENT = "SELECT . . START UP RIGHT DOWN LEFT L2 R2 L1 R1 TRIANGLE CIRCLE CROSS SQUARE"
CUE = 'FILE "game.bin" BINARY\n  TRACK 01 MODE2/2352\n    INDEX 01 00:00:00\n'


def exe_of(name):
    return assemble((ROOT / "tests" / name).read_text(), 0x80010000).as_exe()


@pytest.fixture
def iso(tmp_path):
    image = pycdlib.PyCdlib()
    image.new()
    boot = b"BOOT = cdrom:\\GAME.EXE;1\r\nTCB = 4\r\nEVENT = 10\r\nSTACK = 801FFF00\r\n"
    for name, content in {"SYSTEM.CNF": boot, "GAME.EXE": exe_of("pad.s")}.items():
        image.add_fp(io.BytesIO(content), len(content), f"/{name};1")
    image.write(str(tmp_path / "game.iso"))
    return tmp_path / "game.iso"


@pytest.fixture
def raw(iso):
    (path := iso.with_suffix(".bin")).write_bytes(b"".join(discs.mounted(iso)[1]["0"]))
    return path


@pytest.fixture
def bios(iso):
    if given := os.getenv("GTEFUZZ_BIOS"):
        return Path(given).resolve()
    sector = iso.read_bytes().index(b"PS-X EXE") // 2048 + 1
    place = (0, 2, int(str(sector), 16))  # minutes, seconds and sectors, in BCD
    loader = probe.assemble_template(ROOT / "tests/disc_bios.s", 0x80001000, PLACE=place)
    (path := iso.with_name("bios.bin")).write_bytes(probe.boot_rom(loader))
    return path


def test_a_disc_boots_and_sees_each_button_in_its_frames(cli, iso, bios):
    need_emulator("mame")
    each = {20 + bit: name for bit, name in enumerate(SENT.split()) if name != "."}
    presses = "".join(f"{frame}-{frame} {name}\n" for frame, name in each.items())
    (cli.folder / "buttons.txt").write_text(f"0-11 start\n11 up x\n{presses}")
    options = ("--bios", bios, "--buttons", "buttons.txt", "--frames", "10-36")
    assert cli("record", iso, *options, "--out", "t.GTB").status == 0
    assert (cli.folder / "t.GTB").read_bytes().startswith(HEADING)
    (trace,) = read_stretches(cli.folder / "t.GTB")
    low, high = (
        dict(zip(trace.frames[chosen].tolist(), trace.values[chosen].tolist(), strict=True))
        for chosen in (trace.ops == WRITE | 9, trace.ops == WRITE | 10)
    )
    expected = dict.fromkeys(range(10, 37), 0) | dict.fromkeys(range(12, 17), UP | CROSS)
    expected |= {10: START, 11: START | UP | CROSS} | {frame: 1 << frame - 20 for frame in each}
    assert {frame: low[frame] | high[frame] << 8 for frame in low} == expected


def test_a_window_of_text_starts_from_a_snapshot_and_ends_at_the_limit(cli):
    need_emulator("mame")
    (cli.folder / "cube.exe").write_bytes(exe_of("cube.s"))
    run = cli("record", "cube.exe", "--out", "t.gte.gz", "--frames", "2-9", "--limit", 150_000)
    lines = gzip.decompress((cli.folder / "t.gte.gz").read_bytes()).decode().splitlines()
    assert (lines[1], "write 39 0x000005dc" in lines) == ("repeat 2 frame", False)
    assert "frame" in lines
    assert "Wrote 150,000 operations" in run.out
    assert f"ends early, in frame {2 + lines.count('frame')}: raise --limit" in run.out
    assert cli("repro", "t.gte.gz").status == 0


def test_a_disc_that_does_not_boot_keeps_an_earlier_trace(cli, raw):
    need_emulator("mame")
    (cli.folder / "t.gte").write_text("earlier")
    (cli.folder / "game.cue").write_text(CUE)
    idle = assemble("li t0, 0x80030000\njalr t0\nnop\ntop: b top\nnop", 0x80001000)
    (cli.folder / "bios").write_bytes(probe.boot_rom(idle))
    run = cli("record", "game.cue", "--bios", "bios", "--out", "t.gte")
    assert (run.status, (cli.folder / "t.gte").read_text()) == (3, "earlier")
    assert "the BIOS started no program from the disc" in run.err


def test_a_cue_sheet_from_windows_is_the_same_disc(raw):
    (cue := raw.with_suffix(".CUE")).write_text(CUE)
    clean = discs.mounted(cue)
    typed = f"REM caf\xe9\n{CUE.lower().replace('game.bin', 'C:/Games/GAME.BIN')}"
    cue.write_bytes(
        b"\xef\xbb\xbf" + typed.replace("/G", "\\G").replace("\n", "\r\n").encode("cp1252")
    )
    assert discs.mounted(cue) == clean
    assert clean[1]["disc.cue"].split() == discs.mounted(raw)[1]["disc.cue"].split()
    assert clean[1]["0"] == raw


def test_a_cue_sheet_of_plain_sectors_gets_raw_ones(iso, raw):
    (cue := iso.with_suffix(".cue")).write_text(
        CUE.replace("bin", "iso").replace("2/2352", "1/2048")
    )
    files = discs.mounted(cue)[1]
    assert ("MODE2/2352" in files["disc.cue"], b"".join(files["0"])) == (True, raw.read_bytes())


@pytest.mark.parametrize(
    ("cue", "arguments", "complaint"),
    [
        (CUE, "game.cue --out t", "game.cue is a disc, which needs a BIOS"),
        (CUE, "game.cue --out game.bin", "game.bin is an input"),
        (CUE, "game.iso --out t --buttons game.cue", "game.cue:1: expected frames and buttons"),
        (CUE.replace("game", "gone"), "game.cue --out t", "game.cue:1: its track 'gone.bin' is"),
        (CUE.replace(".bin", ".cue"), "game.cue --out t", "does not start with a data track"),
        ("", "game.cue --out t", "no FILE line"),
        ("", f"{os.devnull} --out t", "not a PS-X EXE, nor a disc image"),
    ],
)
def test_bad_input_is_refused_before_mame_starts(cli, raw, cue, arguments, complaint):
    (cli.folder / "game.cue").write_text(cue)
    assert cli("record", *arguments.split()).refused(2, complaint)


@pytest.mark.parametrize(
    "text",
    [
        b"10 start\n12-20 up cross\n15-17 up\n",
        b"\xef\xbb\xbf# caf\xe9\r\n\r\n 15 - 17:\tUP\r\n10, Start # menu\r\n012-20 Up+X",
        "10;start;\r12\u201320;up,cross\r".encode(),
    ],
)
def test_buttons_as_people_type_them(tmp_path, text):
    (tmp_path / "b").write_bytes(text)
    changes = read_buttons(tmp_path / "b")
    held = [changes[max(each for each in changes if each <= frame)] for frame in range(10, 22)]
    assert held == [START] * 2 + [START | UP | CROSS] * 4 + [UP | CROSS] * 5 + [0]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b"1 up\n\n5 jump", "b:3: 'jump' is no button; use select, start"),
        (b"9-5 up", "b:1: frames 9-5 end before they start"),
        (b"# up\n5-9", "b:2: no button follows '5-9'"),
        (b"# 5 up", "b: this file presses no button"),
        (b"start 5", "b:1: expected frames and buttons"),
        (b"1.5 start", "b:1: expected frames and buttons"),
        (b"1,200 start", "b:1: '200' is no button"),
        ("5 up".encode("utf-16"), "b:1: this is not UTF-8"),
    ],
)
def test_a_wrong_press_is_named_with_its_line(tmp_path, text, complaint):
    (tmp_path / "b").write_bytes(text)
    with pytest.raises(InputError, match=complaint):
        read_buttons(tmp_path / "b")
