"""Find the compilers, and run them."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from gtefuzz.adapters import command_lines
from gtefuzz.adapters.target import TargetError

SDK = Path(__file__).resolve().parents[1] / "sdk"
TRACER = Path(__file__).resolve().with_name("tracer.c")
GET_CLANG = 'install clang, or gtefuzz with its extra "clang"'

# The fast build is what a run fuzzes. The others tell of every value, and of undefined behaviour.
Variant = Literal["fast", "tracing", "checking"]


@dataclass
class Made:
    """What a build tells of itself, also when it fails."""

    inputs: list[Path] = field(default_factory=list)
    advice: str = ""  # on what it lacks
    has_values: bool = True  # whether it reports loads and stores, if it is a tracing build


class BuildError(TargetError):
    def __init__(self, tool: str, output: str) -> None:
        super().__init__(f"{tool} could not build the target:\n\n{output.strip()}")


@dataclass(frozen=True)
class Compiler:
    c: tuple[str, ...]
    cpp: tuple[str, ...]

    @property
    def is_zig(self) -> bool:
        return Path(self.c[0]).stem == "zig"


def compilers(needs_cpp: bool = False) -> Iterator[Compiler]:
    """The user's choice first."""
    named = [tuple(command_lines.split(os.getenv(each, ""))) for each in ("CC", "CXX")]
    if any(named):
        yield Compiler(named[0] or (*named[1], "-x", "c"), named[1] or ("c++",))
    for c, cpp in (("cc", "c++"), ("clang", "clang++"), ("gcc", "g++")):
        if shutil.which(cpp if needs_cpp else c):
            yield Compiler((c,), (cpp,))
    wheel = find_spec("ziglang")
    if wheel and (zig := shutil.which("zig", path=Path(wheel.origin or "").parent)):
        yield Compiler((zig, "cc"), (zig, "c++"))


def first_compiler(needs_cpp: bool = False) -> Compiler:
    if found := next(compilers(needs_cpp), None):
        return found
    raise TargetError(f"source: needs a C compiler: {GET_CLANG}")


@cache
def is_clang(command: tuple[str, ...]) -> bool:
    return "clang" in call([*command, "--version"])


def call(
    command: Sequence[str | Path], folder: Path | None = None, more: Mapping[str, str] | None = None
) -> str:
    """What it printed. `more` adds to its environment."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, **(more or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as problem:
        raise TargetError(f"cannot run {command[0]}: {problem.strerror}") from None
    if done.returncode:
        raise BuildError(Path(command[0]).name, done.stderr or done.stdout)
    return done.stdout


def prerequisites(rules: Path) -> list[Path]:
    """Of the first rule in a file that a compiler wrote for make, if it got so far."""
    text = os.fsdecode(rules.read_bytes()) if rules.exists() else ""
    rule = re.sub(r"\\\r?\n", " ", text).partition("\n")[0].partition(": ")[2]
    words = re.findall(r"(?:\\ |\S)+", rule)
    return [Path(re.sub(r"\\([ #])", r"\1", each).replace("$$", "$")).resolve() for each in words]
