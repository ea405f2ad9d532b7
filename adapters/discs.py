"""Disc images, as MAME's drive needs them: it reads nothing but raw sectors."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PureWindowsPath

from gtefuzz.adapters.emulator import Content
from gtefuzz.corpora.files import InputError, reading

_DATA_BYTES, _RAW_BYTES = 2048, 2352  # of a sector
_SYNC = b"\0" + b"\xff" * 10 + b"\0"  # starts a raw sector
_VOLUME = 16 * _DATA_BYTES + 1  # where an ISO 9660 image says CD001
_LEAD_IN = 150  # sectors
_ONE_TRACK = 'FILE "0" BINARY\nTRACK 01 MODE2/2352\nINDEX 01 00:00:00\n'
_FILE_LINE = re.compile(r'\s*FILE\s+"?(.+?)"?\s+(\w+)\s*', re.IGNORECASE)


def is_disc(path: Path) -> bool:
    return bool(_kind(path))


def _kind(path: Path) -> str:
    with reading(path, streamed=True), path.open("rb") as file:
        head = file.read(_VOLUME + 5)
    if head.startswith(b"MComprHD"):
        return "chd"
    if head.startswith(_SYNC):
        return "raw"
    if head[_VOLUME:] == b"CD001":
        return "iso"
    return "cue" if path.suffix.lower() == ".cue" else ""


def files_of(disc: Path) -> list[Path]:
    return [disc, *_sheet(disc)[1]] if _kind(disc) == "cue" else [disc]


def mounted(disc: Path) -> tuple[str, dict[str, Content]]:
    """The name of the image to give MAME, and the files that it needs in its folder."""
    if (kind := _kind(disc)) == "chd":
        return "disc.chd", {"disc.chd": disc}
    sheet, tracks = _sheet(disc) if kind == "cue" else (_ONE_TRACK, [disc])
    files: dict[str, Content] = {"disc.cue": re.sub(r"MODE./2048", "MODE2/2352", sheet)}
    for number, track in enumerate(tracks):
        files[str(number)] = _raw_sectors(track) if _kind(track) == "iso" else track
    return "disc.cue", files


def _sheet(cue: Path) -> tuple[str, list[Path]]:
    """A cue sheet in which each file goes by its number, and those files."""
    with reading(cue):
        lines = cue.read_text("utf-8-sig", errors="surrogateescape").split("\n")
        beside = {each.name.lower(): each for each in cue.parent.iterdir()}
    sheet, tracks = "", list[Path]()
    for number, line in enumerate(lines, 1):
        if match := _FILE_LINE.fullmatch(line):
            # Most were written on Windows, where case does not matter, and some before a move.
            name = PureWindowsPath(match[1])
            places = (cue.parent / name.as_posix(), beside.get(name.name.lower()))
            if not (track := next((each for each in places if each and each.is_file()), None)):
                raise InputError(f"{cue}:{number}: its track {match[1]!r} is missing")
            sheet += f'FILE "{len(tracks)}" {match[2].upper()}\n'
            tracks.append(track)
        elif re.match(r"\s*(TRACK|INDEX|PREGAP|POSTGAP)\s", line, re.IGNORECASE):
            sheet += f"{line.upper()}\n"
    if not tracks:
        raise InputError(f"{cue} is not a cue sheet: it has no FILE line")
    if _kind(tracks[0]) not in ("raw", "iso"):
        raise InputError(f"{cue}: {tracks[0].name} does not start with a data track")
    return sheet, tracks


def _raw_sectors(iso: Path) -> Iterator[bytes]:
    """Of Mode 2, Form 1. MAME checks no error correction, so there is none."""
    with reading(iso, streamed=True), iso.open("rb") as file:
        for number, data in enumerate(iter(partial(file.read, _DATA_BYTES), b""), _LEAD_IN):
            place = f"{number // 4500 % 100:02}{number // 75 % 60:02}{number % 75:02}"
            header = _SYNC + bytes.fromhex(f"{place} 02 00000800 00000800")
            yield (header + data).ljust(_RAW_BYTES, b"\0")
