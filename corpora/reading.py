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
from gtefuzz.corpora.case_text import LineError, Lines, parse_cases, parse_step
from gtefuzz.corpora.console_log import is_log_line, parse_log
from gtefuzz.corpora.files import InputError, reading
from gtefuzz.corpora.json_vectors import parse_vectors
from gtefuzz.models.cases import Case

MAX_LINE_LENGTH = 4096
MAX_LINES_BEFORE_LOG = 100_000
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
    with reading(path):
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
    batch = edge_corpus.load(path).cases
    return map(batch.case, range(len(batch)))


def _from_text(path: Path) -> Iterator[Case]:
    with path.open("rb") as file:
        yield from _parse(file)


def _parse(file: io.BufferedReader) -> Iterator[Case]:
    content = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    # Only comments may hold more than ASCII, so a byte of another encoding changes no case.
    with io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace") as text:
        if re.match(rb"(\xef\xbb\xbf)?\s*\[\s*\{", content.peek(64)):
            yield from parse_vectors(text.read())
            return
        lines = _numbered(text)
        # Until the first step, a line may as well be an emulator's own, above a console log.
        head = []
        for number, line in islice(lines, MAX_LINES_BEFORE_LOG):
            head.append((number, line))
            if is_log_line(line) and not line.lstrip().startswith("#"):
                yield from parse_log(chain(head, lines))
                return
            if _is_step(line):
                break
        yield from parse_cases(chain(head, lines))


def _numbered(text: IO[str]) -> Lines:
    for number, line in enumerate(iter(partial(text.readline, MAX_LINE_LENGTH + 1), ""), 1):
        if "\0" in line:
            raise LineError(number, "this is not UTF-8 text; save it as UTF-8")
        if len(line) > MAX_LINE_LENGTH and not line.endswith("\n"):
            raise LineError(number, f"the line is longer than {MAX_LINE_LENGTH} characters")
        yield number, line


def _is_step(line: str) -> bool:
    try:
        parse_step(line.partition("#")[0].split() or [""])
    except ValueError:
        return False
    return True
