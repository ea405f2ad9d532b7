"""How each known emulator is started: headless, unthrottled, in a home of its own."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from gtefuzz.adapters.emulator import Launch


def mednafen(program: str) -> Launch:
    flags = """
        -sound 0 -nothrottle 1 -video.driver softfb -psx.xscale 1 -psx.yscale 1 -psx.bios_sanity 0
        -psx.region_autodetect 0 -psx.region_default na -psx.bios_na {rom} {exe}
    """
    return Launch([program, *flags.split()], environment={"MEDNAFEN_HOME": "{dir}"})


def mame(program: str) -> Launch:
    flags = """
        psj -noreadconfig -rompath {dir} -video none -sound none -nothrottle -skip_gameinfo
        -noplugins -nohttp
    """
    return Launch(
        [program, *flags.split()],
        rom_copies=["psj/ps-10j.bin"],
        files={"psj/424660.bin": bytes(16896)},  # the CD controller's ROM must exist
        megabytes=300,
    )


def pcsxr(program: str, recompiler: bool = False) -> Launch:
    # Keys match by substring, so Bios must come before BiosDir. The XVideo GPU exits in Xvfb.
    settings = {
        "Bios": "probe.rom",
        "Gpu": "libpeopsxgl.so",
        "Spu": "libDFSound.so",
        "Cdr": "libDFCdrom.so",
        "Sio1": "libBladeSio1.so",
        "Pad1": "libDFInput.so",
        "Pad2": "libDFInput.so",
        "Net": "Disabled",
        "Mcd1": "{dir}/card1.mcd",
        "Mcd2": "{dir}/card2.mcd",
        "BiosDir": "../bios",
        "PluginsDir": ".",
        "Dbg": 0,
        "Widescreen": 0,
        "Cpu": 0 if recompiler else 1,
    }
    return Launch(
        [program, "-nogui"],
        environment={"SDL_VIDEODRIVER": "x11"},
        rom_copies=[".pcsxr/bios/probe.rom"],
        files={
            ".pcsxr/pcsxr.cfg": "".join(f"{key} = {value}\n" for key, value in settings.items()),
            # This plugin finds a key only after a newline.
            ".pcsxr/plugins/gpuPeopsMesaGL.cfg": "\nUseFrameLimit = 0\n",
            ".pcsxr/plugins/dfcdrom.cfg": "CdromDev = no-drive\n",
        },
        needs_display=True,
        megabytes=300,
    )


_ARES_SETTINGS = """\
Video
  Driver: None
  Blocking: false
Audio
  Driver: None
  Blocking: false
Input
  Driver: None
  Defocus: Allow
Paths
  Home: {dir}/
  Saves: {dir}/
PlayStation
  Firmware
    BIOS.US: {rom}
"""


def ares(program: str) -> Launch:
    # ares reads and rewrites a settings.bml beside its program in preference to ours, and it sees
    # through a link. So a portable install runs as a copy, which still finds its own libraries.
    folder = Path(program).resolve().parent
    is_portable = (folder / "settings.bml").exists()
    libraries = os.pathsep.join(filter(None, [str(folder), os.getenv("LD_LIBRARY_PATH")]))
    return Launch(
        ["{dir}/ares/ares" if is_portable else program, "{exe}"],
        environment={"LD_LIBRARY_PATH": libraries} if is_portable else {},
        program_copies={"ares/ares": program} if is_portable else {},
        files={"ares/settings.bml": _ARES_SETTINGS},
        needs_display=True,
        megabytes=900,
        start_seconds=60,
    )


def libretro(core: str, options: Sequence[str] = ()) -> Launch:
    host = Path(__file__).with_name("libretro_host.py")
    return Launch(
        [sys.executable, "-I", str(host), core, "{dir}", "{exe}", *options],
        rom_copies=["scph5500.bin", "scph5501.bin", "scph5502.bin"],
    )


def any_command(command: Sequence[str]) -> Launch:
    return Launch(command, stays_here=True, megabytes=300)
