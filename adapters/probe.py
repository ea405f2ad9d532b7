"""The program that runs inside an emulator, as a ROM and as an EXE, and its memory map."""

import struct
from functools import cache
from pathlib import Path

import jinja2

from gtefuzz.models.cases import TRAPPED, UNTRAPPED
from gtefuzz.models.commands import Command
from gtefuzz.models.footprints import footprint
from gtefuzz.models.mips import Program, assemble
from gtefuzz.models.registers import STORED
from gtefuzz.models.stalls import WORK
from gtefuzz.models.ways import READS

# Code, patched code and data have pages of their own, which is how recompilers watch for writes.
ORIGIN = 0x80010000  # the first address above the 64 KiB that a BIOS keeps
SLOTS = 0xA0018000  # uncached, so that a patched command needs no flush
MARKER_ADDRESS = 0x8001F000  # the start of the data page
HEADERS = (0x8001F020, 0x8001F040)  # one for each buffer
LANDINGS = 0x8001F060  # and after them, room for all registers
ON_COMMAND = 16 + 4 * 64  # from LANDINGS: set when an interrupt finds a command at EPC
SPARE = 0x8000F800  # below all code, with nothing just under it or exactly 64 KiB above
# halves of the free RAM: the host fills one while the guest runs the other
BUFFERS = (0x80020000, 0x80108000)
BUFFER_BYTES = BUFFERS[1] - BUFFERS[0]
BLOCKS, BLOCK_BYTES = 0xA01F0000, 0xF000  # the top of RAM, uncached like SLOTS
UNTIMED = 0x4000  # in place of cycles, where the timer stands still within a block
# Split, so that the marker is not in the memory of a Python process that hosts a core.
MARKER_WORDS = (0x7A3C91E5, 0x1D84F6B2, 0xC05E27D9, 0x68B1A34F)

_HERE = Path(__file__).parent
ROM_ORIGIN = 0xBFC00000  # the CPU's reset vector
ROM_BYTES = 512 << 10  # the size of a BIOS
_ROM_PAYLOAD = 0x10000  # clear of the boot code and its exception vector


def marker() -> bytes:
    return struct.pack("<4I", *MARKER_WORDS)


def move_to(register: int, source: str) -> str:
    return f"{'mtc2' if register < 32 else 'ctc2'} {source}, {register % 32}"


def move_from(register: int, destination: str) -> str:
    return f"{'mfc2' if register < 32 else 'cfc2'} {destination}, {register % 32}"


def _waiters() -> dict[str, tuple[str, str, str]]:
    """The first, third and last of the instructions after a timed command. The rest are NOPs.

    A write stores what its register holds already, which `measure` leaves in t0, t2 and at a2.
    """
    read = "mfc2 t3, 25"
    at_once = {"": read, "cfc2": "cfc2 t3, 31", "swc2": "swc2 25, 0(a2)"}
    at_once |= {"mtc2": "mtc2 t0, 23", "ctc2": "ctc2 t2, 5", "lwc2": "lwc2 23, 0(a2)"}
    at_once |= {name: move_from(register, "t3") for register, name in enumerate(READS)}
    return {name: (first, "nop", "nop") for name, first in at_once.items()} | {
        "work": ("nop", "nop", read),
        "branch": ("b timed_branch_target", read, "nop"),
        "jump": ("jr a1", read, "nop"),
    }


def assemble_template(path: Path, at: int, /, **values: object) -> Program:
    loader = jinja2.FileSystemLoader([path.parent, _HERE])
    template = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined).get_template(
        path.name
    )
    shared = {"STORED": STORED, "UNTIMED": UNTIMED, "UNTRAPPED": UNTRAPPED, "TRAPPED": TRAPPED}
    shared |= {"ON_COMMAND": ON_COMMAND, "WORK": WORK, "WAITERS": _waiters()}
    return assemble(template.render(move_to=move_to, move_from=move_from, **shared, **values), at)


@cache
def program() -> Program:
    return assemble_template(
        _HERE / "probe.s",
        ORIGIN,
        SLOTS=SLOTS,
        HEADERS=HEADERS,
        MARKER_ADDRESS=MARKER_ADDRESS,
        MARKER_WORDS=MARKER_WORDS,
        FOOTPRINTS=[footprint(int(each)) for each in Command],
        BLOCKS=BLOCKS,
        LANDINGS=LANDINGS,
    )


@cache
def rom() -> bytes:
    return boot_rom(program())


def boot_rom(payload: Program) -> bytes:
    """A ROM that starts a program."""
    boot = assemble_template(
        _HERE / "boot.s",
        ROM_ORIGIN,
        source=ROM_ORIGIN + _ROM_PAYLOAD,
        origin=payload.origin,
        size=len(payload.code),
    )
    # PCSX-ReARMed takes a ROM for a BIOS only with these words in this place.
    head = boot.code.ljust(0x12C, b"\0") + b"PS compatible"
    return (head.ljust(_ROM_PAYLOAD, b"\0") + payload.code).ljust(ROM_BYTES, b"\0")
