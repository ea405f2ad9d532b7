"""Stream the cases out of files and folders, whichever format they hold."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

from gtefuzz.corpora import edge_corpus
from gtefuzz.corpora.all_tests_log import is_all_tests_line, parse_all_tests
from gtefuzz.corpora.case_text import NOT_UTF8, LineError, Lines, parse_cases, parse_step
from gtefuzz.corpora.console_log import is_log_line, parse_log
from gtefuzz.corpora.files import MAX_WHOLE_BYTES, InputError, reading
from gtefuzz.corpora.json_vectors import parse_vectors
from gtefuzz.models.cases import Case

MAX_LINE_LENGTH = 4096  # far above any step, so that a file with no line ends is not held whole
# What is held while looking for a log below an emulator's own output.
MAX_LINES_BEFORE_LOG = 100_000
MAX_CHARACTERS_BEFORE_LOG = 32_000_000
SUFFIXES = (".gte", ".gte.gz", ".log", ".log.gz", edge_corpus.PATH.name)
EDGE_CORPUS = "@edges"  # stands for its file, wherever that is installed


def case_files(paths: Iterable[Path]) -> list[Path]:
    files = []
    for path in paths:
        if str(path) == EDGE_CORPUS:
            files.append(edge_corpus.PATH)
            continue
        if not path.is_dir():
            files.append(path)
            continue
        if not (inside := files_inside(path)):
            raise InputError(f"{path}: this folder has no case file (.gte or .log, gzipped or not)")
        files += inside
    return files


def files_inside(folder: Path) -> list[Path]:
    named = (each for each in folder.rglob("*") if each.name.lower().endswith(SUFFIXES))
    return sorted(each for each in named if not each.is_dir())


def read_cases(path: Path) -> Iterator[Case]:
    """A case of more than `PIECE_STEPS` steps comes as pieces that continue one another."""
    with reading(path, streamed=True):
        try:
            cases = _from_arrays(path) if path.name == edge_corpus.PATH.name else _from_text(path)
            first = next(cases, None)
            if first is None:
                raise InputError(f"{path}: this file has no case")
            yield first
            yield from cases
        except LineError as problem:
            raise InputError(f"{path}:{problem}") from None
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as problem:
            raise InputError(f"{path}: damaged compressed file: {problem}") from None


def _from_arrays(path: Path) -> Iterator[Case]:
    with zipfile.ZipFile(path) as archive:
        if sum(each.file_size for each in archive.infolist()) > MAX_WHOLE_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_WHOLE_BYTES >> 20} MiB")
    try:
        batch = edge_corpus.load(path).cases
    except (KeyError, MemoryError):  # an array is missing, or its header claims a vast size
        raise ValueError("this is not an edge corpus") from None
    shapes = [each.shape for each in (batch.state, batch.ops, batch.values) if each.dtype == "u4"]
    match shapes:
        case [(64, cases), (_, columns) as ops, values] if cases == columns and ops == values:
            return map(batch.case, range(cases))
    raise ValueError("this is not an edge corpus")


def _from_text(path: Path) -> Iterator[Case]:
    with path.open("rb") as file:
        yield from _parse(file)


def _parse(file: io.BufferedReader) -> Iterator[Case]:
    content = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    # Only comments may hold more than ASCII, so a byte of another encoding changes no case.
    with io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace") as text:
        if re.match(rb"(\xef\xbb\xbf)?\s*\[\s*\{", content.peek(64)):
            yield from parse_vectors(text)
            return
        lines = _numbered(text)
        # Until the first step, a line may as well be an emulator's own, above a console log.
        head, held = [], 0
        for number, line in islice(lines, MAX_LINES_BEFORE_LOG):
            head.append((number, line))
            if is_log_line(line) and not line.lstrip().startswith("#"):
                yield from parse_log(chain(head, lines))
                return
            if is_all_tests_line(line) and not line.lstrip().startswith("#"):
                yield from parse_all_tests(chain(head, lines))
                return
            held += len(line)
            if _is_step(line) or held > MAX_CHARACTERS_BEFORE_LOG:
                break
        yield from parse_cases(_checked(chain(head, lines)))


def _numbered(text: IO[str]) -> Lines:
    """A long line comes in parts, which share its number."""
    number = 1
    for line in iter(partial(text.readline, MAX_LINE_LENGTH + 1), ""):
        yield number, line
        number += line.endswith("\n")


def _checked(lines: Lines) -> Lines:
    for number, line in lines:
        if "\0" in line:
            raise LineError(number, NOT_UTF8)
        if len(line) > MAX_LINE_LENGTH and not line.endswith("\n"):
            raise LineError(number, f"the line is longer than {MAX_LINE_LENGTH} characters")
        yield number, line


def _is_step(line: str) -> bool:
    try:
        parse_step(line.partition("#")[0].split() or [""])
    except ValueError:
        return False
    return True
