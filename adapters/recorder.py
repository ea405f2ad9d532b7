"""Record the GTE traffic of a PS-X EXE in unmodified MAME."""

import gzip
import shutil
import struct
import subprocess
from collections import Counter
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from gtefuzz.adapters import launches, probe
from gtefuzz.adapters.emulator import Session
from gtefuzz.adapters.installed import EMULATORS, locate, package_version
from gtefuzz.adapters.processes import describe_exit
from gtefuzz.adapters.target import TargetError, with_last_line
from gtefuzz.corpora.files import InputError, reading, replacing, writing_to

_SHELL = 0x80030000  # where a BIOS starts its shell, once the kernel is ready
_STUB_ORIGIN = 0x80001000  # in the RAM that programs leave to the BIOS
_EXE_HEADER = 0x800  # a PS-X EXE's header fills one CD sector
_RAM_BYTES = 2 << 20  # the console's
# Even tapped, MAME draws several frames a second.
_SECONDS_A_FRAME, _SECONDS_TO_START = 2, 30


def stub_bios() -> bytes:
    stub = probe.assemble_template(
        Path(__file__).with_name("stub_bios.s"), _STUB_ORIGIN, SHELL=_SHELL
    )
    return probe.boot_rom(stub)


def record(program: Path, out: Path, bios: Path | None, frames: range, limit: int) -> int:
    """Returns the number of operations written."""
    exe = _read_exe(program)
    rom = _read_bios(bios) if bios else stub_bios()
    mame = locate("mame", EMULATORS["mame"])
    window = f"first_frame = {frames.start}, end_frame = {frames.stop}"
    script = f"local settings = {{ {window}, limit = {limit}, shell = {_SHELL} }}\n".encode()
    script += files("gtefuzz.adapters").joinpath("record.lua").read_bytes()
    launch = launches.mame(mame)
    launch = replace(
        launch,
        command=[*launch.command, "-autoboot_delay", "0", "-autoboot_script", "record.lua"],
        files={**launch.files, "record.lua": script},
    )
    heading = f"# GTE traffic of {program.name!r}, recorded in MAME {package_version(mame)}.\n"
    with writing_to(out), replacing(out) as scratch:
        with gzip.open(scratch, "wb") if out.suffix == ".gz" else scratch.open("wb") as file:
            session = Session(launch, rom, exe)
            try:
                _await_end(session, _SECONDS_TO_START + _SECONDS_A_FRAME * frames.stop)
                file.write(heading.encode())
                with (session.folder / "trace.gte").open("rb") as trace:
                    verbs = Counter(line[:1] for line in trace)
                    trace.seek(0)
                    shutil.copyfileobj(trace, file)
            finally:
                session.group.kill()
        if not verbs[b"c"]:
            advice = "" if bios else "; it may need more frames, or a real BIOS (--bios)"
            span = f"frames {frames.start} to {frames.stop - 1}"
            raise TargetError(f"{program} ran no GTE command in {span}{advice}")
    return verbs.total()


def _await_end(session: Session, seconds: float) -> None:
    try:
        status = session.process.wait(seconds)
    except subprocess.TimeoutExpired:
        how = f"was still recording after {seconds:g} s"
    else:
        if (session.folder / "trace.gte").exists():
            return
        how = describe_exit(status)
    raise TargetError(with_last_line(f"MAME {how}", session.output.text()))


def _read_exe(path: Path) -> bytes:
    with reading(path, streamed=True), path.open("rb") as file:
        exe = file.read(_EXE_HEADER + _RAM_BYTES)
    if not exe.startswith(b"PS-X EXE") or len(exe) <= _EXE_HEADER:
        raise InputError(f"{path} is not a PS-X EXE; disc images cannot be recorded")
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
