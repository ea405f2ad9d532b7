"""What the words after `source:` ask to be built."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gtefuzz.corpora.files import InputError

C_SUFFIXES, CPP_SUFFIXES = (".c",), (".cc", ".cpp", ".cxx", ".c++", ".C")
_LIBRARY_SUFFIXES = (".o", ".a", ".so", ".dylib", ".obj", ".lib")
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl")  # a pattern may take them in
_PATH_FLAGS = ("-I", "-L", "-include", "-imacros", "-isystem", "-iquote", "-idirafter")
# Those whose value may be the next word, of C compilers, rustc and Cargo.
_VALUE_FLAGS = (
    *_PATH_FLAGS,
    *("-D", "-U", "-l", "-x", "-Xlinker", "-Xclang", "-mllvm", "-framework", "-target"),
    *("-C", "-A", "-W", "--cfg", "--edition", "--extern", "--target"),
    *("-F", "--features", "-p", "--package", "--bin", "--example", "--config"),
)
_OUR_FLAGS = ("-o", "-c", "-S", "-E", "--out-dir", "--target-dir")

Flag = tuple[str, ...]  # with its value, if that is a word of its own


@dataclass(frozen=True)
class Recipe:
    """Its paths are absolute."""

    language: Literal["c", "rust", "cargo"]  # "c" takes in C++
    files: tuple[Path, ...]
    flags: tuple[Flag, ...]

    @property
    def flag_words(self) -> list[str]:
        return [word for flag in self.flags for word in flag]


def recipe_of(words: Sequence[str]) -> Recipe:
    flags, files = [], list[Path]()
    for group in _grouped(rooted_words(words, Path.cwd())):
        if group[0].partition("=")[0] in _OUR_FLAGS:
            raise InputError(f"source: takes no {group[0]}, since gtefuzz builds into its cache")
        if group[0].startswith("-"):
            flags.append(group)
        else:
            files += _matches(group[0])
    files = [each for each in dict.fromkeys(files) if each.suffix not in _HEADER_SUFFIXES]
    languages = {_language_of(each) for each in files}
    if len(languages) != 1 or (languages != {"c"} and len(files) > 1):
        raise InputError(
            "source: needs C and C++ files, or the one Rust file that has `main`, "
            "or one Cargo project"
        )
    return Recipe(languages.pop(), tuple(files), tuple(flags))


def rooted_words(words: Sequence[str], folder: Path) -> list[str]:
    """With each relative path starting from the folder."""

    def rooted(path: str) -> str:
        return str(folder.absolute() / os.path.expanduser(path))  # noqa: PTH111  Path's raises

    result = []
    for first, *value in _grouped(words):
        if not first.startswith("-"):
            result.append(rooted(first))
        elif flag := next((each for each in _PATH_FLAGS if first.startswith(each)), None):
            result += [flag, rooted(value[0] if value else first.removeprefix(flag))]
        else:
            result += [first, *value]
    return result


def _grouped(words: Sequence[str]) -> Iterator[Flag]:
    rest = iter(words)
    for word in rest:
        if word not in _VALUE_FLAGS:
            yield (word,)
        elif (value := next(rest, None)) is None:
            raise InputError(f"{word} needs a value after it")
        else:
            yield word, value


def _matches(word: str) -> list[Path]:
    """No shell has seen inside the quotes."""
    found = [] if os.path.exists(word) else sorted(glob.glob(word))  # noqa: PTH110, PTH207
    return [Path(each) for each in found or [word]]


def _language_of(file: Path) -> Literal["c", "rust", "cargo"]:
    if file.suffix in (*C_SUFFIXES, *CPP_SUFFIXES, *_LIBRARY_SUFFIXES):
        return "c"
    if file.suffix == ".rs":
        return "rust"
    if file.name == "Cargo.toml" or os.path.isfile(file / "Cargo.toml"):  # noqa: PTH113  a word may be too long for a path
        return "cargo"
    raise InputError(f"{file} is no C, C++ or Rust file, and no folder with a Cargo.toml")
