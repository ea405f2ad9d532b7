"""Turn what follows `--target` into a target."""

import os
import re
import shutil
from pathlib import Path

from gtefuzz.adapters import command_lines
from gtefuzz.adapters.lines import LinesTarget
from gtefuzz.adapters.model import model_target
from gtefuzz.adapters.pipe import PipeTarget
from gtefuzz.adapters.source.recipe import recipe_of, rooted_words
from gtefuzz.adapters.target import Target
from gtefuzz.corpora.files import InputError

REFERENCE = "model:reference"
_PROTOCOLS = {"exec": PipeTarget, "lines": LinesTarget}


def make_target(name: str, timeout: float | None = None) -> Target:
    """The target is not started yet. A name that means nothing is an InputError."""
    if not "".join(name.split()).isprintable():
        raise InputError(f"the target {name!r} has a character that is not printable text")
    kind, _, rest = name.partition(":")
    if kind == "model" and not rest.strip():
        raise InputError(f"model needs a colon and its causes: {REFERENCE} or model:CAUSE+CAUSE")
    if name == "demo" or kind == "model":
        try:
            return model_target(name)
        except ValueError as problem:
            raise InputError(str(problem)) from None
    if protocol := _PROTOCOLS.get(kind):
        command = _words(kind, rest)
        return _made_of(protocol(command, timeout), command)
    if kind == "source":
        from gtefuzz.adapters.source.target import SourceTarget

        return SourceTarget(recipe_of(_words(kind, rest)), timeout)
    # The probe and its templates are slow to load, and of no use to the targets above.
    from gtefuzz.adapters import installed

    if kind == "rom":
        if not re.search(r"\{(rom|exe|dir)\}", rest):
            raise InputError("rom:COMMAND must pass {rom}, {exe} or {dir} to the emulator")
        command = _words(kind, rest)
        return _made_of(installed.any_emulator(command, timeout), command)
    if kind not in (*installed.EMULATORS, "libretro"):
        raise InputError(f"there is no target {name!r}; `gtefuzz targets` lists them")
    return installed.known_emulator(kind, rest, timeout)


def rooted(target: str, folder: Path) -> str:
    """With its relative paths starting from the folder."""
    kind, _, rest = target.partition(":")
    if folder == Path() or not rest or kind == "model":
        return target
    if kind == "source":
        return f"{kind}:{command_lines.join(rooted_words(_words(kind, rest), folder))}"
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


def _words(kind: str, command: str) -> list[str]:
    try:
        words = command_lines.split(command)
    except ValueError as problem:
        raise InputError(f"cannot split the command after {kind}: into words: {problem}") from None
    if not words:
        raise InputError(f"{kind}: needs {'files' if kind == 'source' else 'a command'}")
    return [os.path.expanduser(words[0]), *words[1:]]  # noqa: PTH111  Path would drop a leading ./
