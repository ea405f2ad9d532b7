"""Keep a recipe's builds in the user's cache, and make one again when an input changes."""

import hashlib
import os
import shutil
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import filelock
import msgspec
from msgspec import Struct
from platformdirs import user_cache_path

from gtefuzz.adapters.source import c_build, rust_build, tools
from gtefuzz.adapters.source.recipe import Recipe
from gtefuzz.adapters.source.tools import SDK, TRACER, Made, Variant
from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.files import write_atomically

_SETTINGS = ("CC", "CXX", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "RUSTC", "RUSTFLAGS")
_OURS = (SDK, TRACER.parent)
_PROGRAMS_KEPT = 8  # a run goes on with its own while the user edits and runs again
_TRIES = 3  # to build while nobody saves a file


class Build(Struct, frozen=True):
    inputs: dict[str, str]  # a digest of each file that went into it
    program: str = ""
    error: str = ""
    advice: str = ""
    has_values: bool = True

    @property
    def is_current(self) -> bool:
        return _digests(self.inputs) == self.inputs

    @property
    def sources(self) -> set[str]:
        """The user's own files."""
        return {each for each in self.inputs if Path(each).parent not in _OURS}


def built(recipe: Recipe, variant: Variant, tries_again: bool = True) -> Build:
    """It has an `error` if it failed. Unless it `tries_again`, that stands until a file changes."""
    folder = user_cache_path("gtefuzz") / "builds" / _key(recipe) / variant
    record = folder / "build.json"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / "lock"):
            last = Build(_digests(recipe.files))
            with suppress(FileNotFoundError, msgspec.DecodeError):
                last = msgspec.json.decode(record.read_bytes(), type=Build)
            stands = not tries_again if last.error else os.path.isfile(last.program)  # noqa: PTH113
            if not stands or not last.is_current:
                last = _build(recipe, variant, folder, last.inputs)
                write_atomically(record, msgspec.json.encode(last))
            return last
    except OSError as problem:
        raise TargetError(f"cannot build in {folder}: {problem}") from None


def _key(recipe: Recipe) -> str:
    """All that a build rests on, but for the files that it reads."""
    programs = filter(None, (shutil.which(each.c[0]) for each in tools.compilers()))
    marks = [(each, Path(each).stat().st_mtime_ns) for each in programs]
    builder = _digests(TRACER.parent.glob("*_build.py"))
    parts = recipe, marks, sorted(builder.items()), [os.getenv(each) for each in _SETTINGS]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _build(recipe: Recipe, variant: Variant, folder: Path, earlier: Iterable[str]) -> Build:
    scratch = folder / "work" / f"gte{sysconfig.get_config_var('EXE')}"
    scratch.parent.mkdir(exist_ok=True)
    for _ in range(_TRIES):
        (folder / "began").touch()
        made = Made([each.resolve() for each in recipe.files])
        try:
            if missing := [each for each in recipe.files if not each.exists()]:
                raise TargetError(f"there is no file {missing[0]}")
            (c_build if recipe.language == "c" else rust_build).build(
                recipe, variant, scratch, made
            )
        except TargetError as problem:
            return Build(_digests([*earlier, *made.inputs]), error=str(problem))
        inputs = _digests([*made.inputs, *[TRACER] * (variant != "fast")])
        began, ended = (each.stat().st_mtime_ns for each in (folder / "began", scratch))
        if not any(inputs[e] and began < Path(e).stat().st_mtime_ns <= ended for e in inputs):
            program = _keep(scratch, folder, inputs)
            return Build(inputs, str(program), advice=made.advice, has_values=made.has_values)
        earlier = inputs
    return Build(_digests(earlier), error="the target's source changed whenever it was being built")


def _keep(scratch: Path, folder: Path, inputs: dict[str, str]) -> Path:
    """Under a name of its own, so that no later build replaces a program that is in use."""
    digest = hashlib.sha256(repr(sorted(inputs.items())).encode()).hexdigest()[:16]
    program = folder / f"gte-{digest}{scratch.suffix}"
    others = sorted(set(folder.glob("gte-*")) - {program}, key=lambda each: each.stat().st_mtime)
    for each in others[:-_PROGRAMS_KEPT]:
        with suppress(PermissionError):  # on Windows, while it runs
            each.unlink()
    if not program.exists():
        scratch.replace(program)
    return program


def _digests(files: Iterable[str | Path]) -> dict[str, str]:
    """A file that is not there has none."""
    digests = dict.fromkeys(map(str, files), "")
    for file in digests:
        with suppress(OSError):
            digests[file] = hashlib.sha256(Path(file).read_bytes()).hexdigest()
    return digests
