"""Turn what follows `--target` into a target."""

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

from gtefuzz.adapters import command_lines, launches
from gtefuzz.adapters.emulator import EmulatorTarget, Launch
from gtefuzz.adapters.lines import LinesTarget
from gtefuzz.adapters.model import ModelTarget
from gtefuzz.adapters.pipe import PipeTarget
from gtefuzz.adapters.target import Target, TargetError
from gtefuzz.corpora.files import InputError, expand_home
from gtefuzz.models.causes import checked_model, model_with
from gtefuzz.models.quirks import DEMO

REFERENCE = "model:reference"
_PROTOCOLS = {"exec": PipeTarget, "lines": LinesTarget}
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


def make_target(name: str, timeout: float | None = None) -> Target:
    """The target is not started yet. A name that means nothing is an InputError."""
    if not "".join(name.split()).isprintable():
        raise InputError(f"the target {name!r} has a character that is not printable text")
    kind, _, rest = name.partition(":")
    if name == "demo":
        return ModelTarget(model_with(DEMO))
    if kind == "model":
        try:
            return ModelTarget(checked_model(frozenset(rest.split("+")) - {"reference"}))
        except ValueError as problem:
            raise InputError(str(problem)) from None
    if protocol := _PROTOCOLS.get(kind):
        command = _words(kind, rest)
        return _made_of(protocol(command, timeout), command)
    if kind == "rom":
        if not re.search(r"\{(rom|exe|dir)\}", rest):
            raise InputError("rom:COMMAND must pass {rom}, {exe} or {dir} to the emulator")
        command = _words(kind, rest)
        return _made_of(EmulatorTarget(launches.any_command(command), "", timeout), command)
    if kind not in (*EMULATORS, "libretro"):
        raise InputError(f"there is no target {name!r}; `gtefuzz targets` lists them")
    emulator = EMULATORS.get(kind, EMULATORS["beetle"])
    path, *options = _CORE_OPTION.split(rest) if emulator.is_core else [rest]
    if kind == "libretro" and not path:
        raise InputError("libretro: needs the path of a core")
    program = locate(kind, emulator, path)
    launch = emulator.launch(program, options) if options else emulator.launch(program)
    return _made_of(EmulatorTarget(launch, package_version(program), timeout), [program])


def rooted(target: str, folder: Path) -> str:
    """With its relative paths starting from the folder."""
    kind, _, rest = target.partition(":")
    if folder == Path() or not rest or kind == "model":
        return target
    if kind not in (*_PROTOCOLS, "rom"):
        return target if rest.startswith(("~", ",")) else f"{kind}:{folder / rest}"
    words = [
        str(folder.absolute() / word)
        if word.replace(os.sep, "/").startswith(("./", "../")) or os.path.isfile(folder / word)  # noqa: PTH113  a word may be too long for a path
        else word
        for word in _words(kind, rest)
    ]
    return f"{kind}:{command_lines.join(words)}"


def _made_of(target: Target, command: list[str]) -> Target:
    program, *arguments = command
    named = filter(os.path.isfile, arguments)
    target.files = [Path(each) for each in (shutil.which(program) or program, *named)]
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


def _words(kind: str, command: str) -> list[str]:
    try:
        words = command_lines.split(command)
    except ValueError as problem:
        raise InputError(f"cannot split the command after {kind}: into words: {problem}") from None
    if not words:
        raise InputError(f"{kind}: needs a command")
    return [os.path.expanduser(words[0]), *words[1:]]  # noqa: PTH111  Path would drop a leading ./
