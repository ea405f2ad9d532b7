"""The commands that tell what there is, or hand it out."""

import sys
from importlib.resources import files
from pathlib import Path

import click

from gtefuzz.adapters.installed import EMULATORS, locate, package_version
from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.files import write_atomically, writing_to
from gtefuzz.fuzzer.cli import options
from gtefuzz.models.causes.quirks import QUIRKS
from gtefuzz.reports.console import say

_SDK_FILES = ("gtefuzz.h", "gtefuzz.rs", "gtefuzz_target.py")
_EXAMPLES = ("glue.c", "example.c", "lines/gte.go", "lines/Gte.java", "lines/bench.vhd")
_OTHER_TARGETS = {
    "demo": "built in: the reference with three mistakes that the manuals lead to",
    "model:reference": "built in: the reference model",
    "model:CAUSE+CAUSE": "built in: the reference with mistakes, each a name from `gtefuzz quirks`"
    f"\n{'':19}or an edit from a report, such as IR2:reads=IR1@SQR",
    "NAME:PATH": "your own build of an emulator above",
    "libretro:PATH": "any PlayStation libretro core; add ,KEY=VALUE for a core option",
    "rom:COMMAND": "any other emulator, given {rom}, {exe} or {dir}",
    "source:FILES": "your GTE in C, C++ or Rust, with its flags; findings get their lines",
    "exec:COMMAND": "a program built on the files that `gtefuzz sdk` writes",
    "lines:COMMAND": "a program in any language that answers requests of one line each",
}


@click.command()
def targets() -> None:
    for name, emulator in EMULATORS.items():
        try:
            state = f"installed, {package_version(locate(name, emulator))}"
        except TargetError:
            state = "not installed" if sys.platform == "linux" else "needs Linux"
        say(f"{name:19}{state:42}apt-get install {emulator.packages}")
    for name, description in _OTHER_TARGETS.items():
        say(f"{name:19}{description}")


@click.command()
def quirks() -> None:
    for quirk in QUIRKS.values():
        say(f"{quirk.name}\n    {quirk.mistake}\n    Fix: {quirk.fix}")


@click.command()
@click.argument("folder", type=options.PATH, metavar="DIR")
def sdk(folder: Path) -> None:
    for name in (*_SDK_FILES, *_EXAMPLES):
        path, content = folder / name, files("gtefuzz.adapters.sdk").joinpath(name).read_bytes()
        with writing_to(folder):
            # The examples are there to be edited.
            if name in _EXAMPLES and path.exists() and path.read_bytes() != content:
                say(f"Kept {path}, which differs from ours")
                continue
            write_atomically(path, content)
        say(f"Wrote {path}")
