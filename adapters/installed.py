"""The whole emulators that are known by name, and where this machine has them."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from gtefuzz.adapters import launches
from gtefuzz.adapters.emulator import EmulatorTarget, Launch
from gtefuzz.adapters.target import Target, TargetError
from gtefuzz.corpora.files import InputError, expand_home

_GAMES = ("/usr/games", "/usr/local/games")  # missing from root's PATH
_CORE_OPTION = re.compile(r",(?=[\w.-]+=[^/]*$)")


@dataclass(frozen=True)
class Emulator:
    program: str
    packages: str
    launch: Callable[..., Launch]

    @property
    def is_core(self) -> bool:
        return self.program.endswith(".so")

    def installed(self) -> str | None:
        if self.is_core:
            patterns = (f"lib*/libretro/{self.program}", f"lib/*/libretro/{self.program}")
            found = (str(path) for pattern in patterns for path in Path("/usr").glob(pattern))
            return next(found, None)
        return shutil.which(self.program, path=os.pathsep.join([*os.get_exec_path(), *_GAMES]))


EMULATORS = {
    "mednafen": Emulator("mednafen", "mednafen", launches.mednafen),
    "mame": Emulator("mame", "mame", launches.mame),
    "pcsxr": Emulator("pcsxr", "pcsxr xvfb", launches.pcsxr),
    "pcsxr-dynarec": Emulator("pcsxr", "pcsxr xvfb", partial(launches.pcsxr, recompiler=True)),
    "ares": Emulator("ares", "ares xvfb", launches.ares),
    "beetle": Emulator("mednafen_psx_libretro.so", "libretro-beetle-psx", launches.libretro),
}


def any_emulator(command: list[str], timeout: float | None) -> Target:
    return EmulatorTarget(launches.any_command(command), "", timeout)


def known_emulator(name: str, rest: str, timeout: float | None) -> Target:
    """`rest` is the path of another build, if any, and then a core's options."""
    emulator = EMULATORS.get(name, EMULATORS["beetle"])
    path, *options = _CORE_OPTION.split(rest) if emulator.is_core else [rest]
    if name == "libretro" and not path:
        raise InputError("libretro: needs the path of a core")
    program = locate(name, emulator, path)
    launch = emulator.launch(program, options) if options else emulator.launch(program)
    target = EmulatorTarget(launch, package_version(program), timeout)
    target.files = [Path(program)]
    return target


def locate(name: str, emulator: Emulator, path: str = "") -> str:
    if sys.platform != "linux":
        raise TargetError(f"{name} can only be driven on Linux; use exec: here")
    if path:
        if not expand_home(path).is_file():
            raise TargetError(f"cannot start {name}: there is no file {path}")
        return str(expand_home(path).absolute())
    if program := emulator.installed():
        return program
    raise TargetError(
        f"{name} is not installed; install it with: apt-get install {emulator.packages}"
    )


def package_version(program: str) -> str:
    """Several emulators cannot tell their version, so ask Debian, or else date the build."""
    return _version(program, Path(program).stat().st_mtime)


@cache
def _version(program: str, modified: float) -> str:
    for emulator in EMULATORS.values():
        if (
            program == emulator.installed()
            and program.startswith("/usr/")
            and "/local/" not in program
        ):
            query = [
                "dpkg-query",
                "--show",
                "--showformat=${Version}",
                emulator.packages.split()[0],
            ]
            if shutil.which(query[0]):
                answer = subprocess.run(query, capture_output=True, text=True, check=False)
                if answer.stdout:
                    return answer.stdout
    return time.strftime("built %Y-%m-%d %H:%M", time.localtime(modified))
