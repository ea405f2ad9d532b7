"""Record the GTE traffic of a PS-X EXE or a disc in unmodified MAME."""

import gzip
import shutil
import struct
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from gtefuzz.adapters import discs, launches, probe
from gtefuzz.adapters.emulator import Launch, Session
from gtefuzz.adapters.installed import EMULATORS, locate, package_version
from gtefuzz.adapters.processes import describe_exit
from gtefuzz.adapters.target import TargetError, with_last_line
from gtefuzz.corpora import binary_trace
from gtefuzz.corpora.files import InputError, reading, replacing, writing_to

_SHELL = 0x80030000  # where a BIOS starts its shell, once the kernel is ready
_STUB_ORIGIN = 0x80001000  # in the RAM that programs leave to the BIOS
_EXE_HEADER = 0x800  # a PS-X EXE's header fills one CD sector
_RAM_BYTES = 2 << 20  # the console's
_BOOT_FRAMES = {False: 600, True: 1200}  # a disc's program of 2 MB takes 14 s at single speed
_PATIENCE = 300  # seconds without a frame; even tapped, MAME draws several a second


@dataclass(frozen=True)
class Take:
    """What to run, and how much of it to record."""

    program: Path
    bios: Path | None
    buttons: Mapping[int, int]  # those held from each frame on
    frames: range
    limit: int


class Tally(NamedTuple):
    frame: int = 0
    operations: int = 0
    commands: int = 0


def stub_bios() -> bytes:
    stub = probe.assemble_template(
        Path(__file__).with_name("stub_bios.s"), _STUB_ORIGIN, SHELL=_SHELL
    )
    return probe.boot_rom(stub)


def record(take: Take, out: Path, on_progress: Callable[[Tally], None]) -> Tally:
    is_disc = discs.is_disc(take.program)
    if is_disc and not take.bios:
        raise InputError(f"{take.program} is a disc, which needs a BIOS: give yours with --bios")
    exe = b"" if is_disc else _read_exe(take.program)
    rom = _read_bios(take.bios) if take.bios else stub_bios()
    mame = locate("mame", EMULATORS["mame"])
    is_binary = out.name.lower().removesuffix(".gz").endswith(binary_trace.SUFFIX)
    source = f"{take.program.name!r}, recorded in MAME {package_version(mame)}"
    heading = f"# GTE traffic of {source}.\n".encode()
    launch = _launch(mame, take, is_disc, is_binary)
    with writing_to(out), replacing(out) as scratch, scratch.open("wb") as file:
        session = Session(launch, rom, exe)
        try:
            tally = _await_end(session, on_progress)
            if not tally.commands:
                raise TargetError(_why_empty(take, tally))
            zipped = out.suffix.lower() == ".gz"
            with gzip.GzipFile("", "wb", 6, file, 0) if zipped else nullcontext(file) as sink:
                sink.write(binary_trace.HEADING if is_binary else heading)
                with (session.folder / "trace").open("rb") as trace:
                    shutil.copyfileobj(trace, sink)
        finally:
            session.group.kill()
    return tally


def _launch(mame: str, take: Take, is_disc: bool, is_binary: bool) -> Launch:
    buttons = ", ".join(f"[{frame}] = {held}" for frame, held in take.buttons.items())
    settings = {
        "first_frame": take.frames.start,
        "end_frame": take.frames.stop,
        "limit": take.limit,
        "shell": _SHELL,
        "boot_frames": _BOOT_FRAMES[is_disc],
        "is_disc": is_disc,
        "is_binary": is_binary,
        "buttons": f"{{ {buttons} }}",
    }
    table = ", ".join(f"{name} = {value}".lower() for name, value in settings.items())
    script = f"local settings = {{ {table} }}\n".encode()
    script += files("gtefuzz.adapters").joinpath("record.lua").read_bytes()
    launch = launches.mame(mame)
    image, contents = discs.mounted(take.program) if is_disc else ("", {})
    flags = ["-autoboot_delay", "0", "-autoboot_script", "record.lua"]
    return replace(
        launch,
        command=[*launch.command, *flags, *["-cdrom", f"{{dir}}/{image}"] * is_disc],
        files={**launch.files, **contents, "record.lua": script},
    )


def _await_end(session: Session, on_progress: Callable[[Tally], None]) -> Tally:
    tally, since = Tally(), time.monotonic()
    while session.process.poll() is None and time.monotonic() < since + _PATIENCE:
        with suppress(subprocess.TimeoutExpired):
            session.process.wait(1)
        if (latest := _told(session, "progress")) and latest != tally:
            tally, since = latest, time.monotonic()
            on_progress(tally)
    if finished := _told(session, "finished"):
        return finished
    status = session.process.poll()
    how = f"drew no frame in {_PATIENCE} s" if status is None else describe_exit(status)
    where = f" in frame {tally.frame:,}" * bool(tally.frame)
    raise TargetError(with_last_line(f"MAME {how}{where}", session.output.text()))


def _told(session: Session, name: str) -> Tally | None:
    path = session.folder / name
    return Tally(*map(int, path.read_text().split())) if path.exists() else None


def _why_empty(take: Take, tally: Tally) -> str:
    if tally.operations >= take.limit:
        return f"{take.program} ran no GTE command before --limit was reached"
    span = f"frames {take.frames.start} to {take.frames.stop - 1}"
    advice = "--buttons" if take.bios else "a real BIOS (--bios)"
    return f"{take.program} ran no GTE command in {span}; it may need more frames, or {advice}"


def _read_exe(path: Path) -> bytes:
    with reading(path, streamed=True), path.open("rb") as file:
        exe = file.read(_EXE_HEADER + _RAM_BYTES)
    if not exe.startswith(b"PS-X EXE") or len(exe) <= _EXE_HEADER:
        raise InputError(f"{path} is not a PS-X EXE, nor a disc image (.cue, .bin, .chd or .iso)")
    origin, size, _, _, bss, bss_size = struct.unpack_from("<6I", exe, 0x18)
    if any(
        start % 0x20000000 + length > _RAM_BYTES
        for start, length in ((origin, size), (bss, bss_size))
    ):
        raise InputError(f"{path}: its header asks for memory outside the console's 2 MB of RAM")
    return exe


def _read_bios(path: Path) -> bytes:
    with reading(path, streamed=True), path.open("rb") as file:
        rom = file.read(probe.ROM_BYTES + 1)
    if not 0 < len(rom) <= probe.ROM_BYTES:
        raise InputError(f"{path} is not a PlayStation BIOS, which has 512 KiB")
    return rom.ljust(probe.ROM_BYTES, b"\0")
