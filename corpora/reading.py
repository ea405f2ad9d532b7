"""Stream the cases out of files and folders, whichever format they hold."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from gtefuzz.corpora import binary_trace, edge_corpus
from gtefuzz.corpora.all_tests_log import is_all_tests_line, parse_all_tests
from gtefuzz.corpora.bulk_text import parse_text
from gtefuzz.corpora.case_text import MAX_LINE_LENGTH, LineError, Lines, parse_step
from gtefuzz.corpora.console_log import is_log_line, parse_log
from gtefuzz.corpora.files import MAX_WHOLE_BYTES, InputError, reading
from gtefuzz.corpora.json_vectors import parse_vectors
from gtefuzz.models.cases import Case
from gtefuzz.models.stretches import Part, Stretch, parts_of, stretches_of

# What is held while looking for a log below an emulator's own output.
MAX_LINES_BEFORE_LOG = 100_000
MAX_CHARACTERS_BEFORE_LOG = 32_000_000
_CHUNK = 1 << 18  # characters, whose lines stay in a core's cache
_SHORTEST_TRACE = 100  # lines; in a shorter file, an odd last line is a typing slip and not a cut
_RECORDED = re.compile(r"(write|read) \w+ 0x[0-9a-f]{8}|command 0x[0-9a-f]{7}|frame")
_SAMPLES = ("write 0 0x00000000", "read 0 0x00000000", "command 0x0000000", "frame")
_CASE_SUFFIXES = (".gte", binary_trace.SUFFIX, ".log")
SUFFIXES = (*_CASE_SUFFIXES, *(f"{each}.gz" for each in _CASE_SUFFIXES), edge_corpus.PATH.name)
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
            raise InputError(
                f"{path}: this folder has no case file (.gte, .gtb or .log, gzipped or not)"
            )
        files += inside
    return files


def files_inside(folder: Path) -> list[Path]:
    named = (each for each in folder.rglob("*") if each.name.lower().endswith(SUFFIXES))
    return sorted(each for each in named if not each.is_dir())


def _refuse(message: str) -> None:
    raise InputError(message)


def read_cases(path: Path, on_cut: Callable[[str], None] = _refuse) -> Iterator[Case]:
    """A long case comes as pieces that continue one another."""
    return map(Stretch.case, read_stretches(path, on_cut))


def read_stretches(path: Path, on_cut: Callable[[str], None] = _refuse) -> Iterator[Stretch]:
    """A file that ends too soon is read as far as it goes, and then `on_cut` is told."""
    cuts, steps, is_empty = list[None](), 0, True
    with reading(path, streamed=True):
        try:
            is_corpus = path.name == edge_corpus.PATH.name
            parts = parts_of(_from_arrays(path)) if is_corpus else _parts(path, cuts)
            for stretch in stretches_of(parts):
                steps, is_empty = steps + len(stretch), False
                yield stretch
        except LineError as problem:
            raise InputError(f"{path}:{problem}") from None
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as problem:
            raise InputError(f"{path}: damaged compressed file: {problem}") from None
    if is_empty:
        raise InputError(f"{path}: this file {'is cut off before any' if cuts else 'has no'} case")
    if cuts:
        on_cut(f"{path} is cut off after operation {steps:,}: whatever followed is missing.")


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


class _Unzipped(io.RawIOBase):
    """Ends where its file does, even if that is too soon."""

    def __init__(self, file: IO[bytes], cuts: list[None]) -> None:
        self._file, self._cuts = gzip.GzipFile(fileobj=file), cuts

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._file.readinto1(buffer)
        except EOFError:
            self._cuts.append(None)
            return 0


def _parts(path: Path, cuts: list[None]) -> Iterator[Part]:
    with path.open("rb") as file:
        is_zipped = file.peek(2).startswith(b"\x1f\x8b")
        content: Any = io.BufferedReader(_Unzipped(file, cuts)) if is_zipped else file
        if content.peek(64).startswith(binary_trace.MAGIC):
            yield from binary_trace.parse_binary(content, partial(cuts.append, None))
            return
        # Only comments may hold more than ASCII, so a byte of another encoding changes no case.
        with io.TextIOWrapper(content, encoding="utf-8-sig", errors="replace") as text:
            is_json = re.match(rb"(\xef\xbb\xbf)?\s*\[\s*\{", content.peek(64))
            yield from parts_of(parse_vectors(text)) if is_json else _from_text(text, cuts)


def _from_text(text: IO[str], cuts: list[None]) -> Iterator[Part]:
    lines = _numbered(text)
    # Until the first step, a line may as well be an emulator's own, above a console log.
    head, held = [], 0
    for number, line in islice(lines, MAX_LINES_BEFORE_LOG):
        head.append((number, line))
        if is_log_line(line) and not line.lstrip().startswith("#"):
            return parts_of(parse_log(chain(head, lines)))
        if is_all_tests_line(line) and not line.lstrip().startswith("#"):
            return parts_of(parse_all_tests(chain(head, lines)))
        held += len(line)
        if _is_step(line) or held > MAX_CHARACTERS_BEFORE_LOG:
            break
    return parse_text(_chunks((line for _, line in head), text, cuts))


def _chunks(head: Iterable[str], text: IO[str], cuts: list[None]) -> Iterator[str]:
    """Of whole lines."""
    rest, lines, last = "", 0, ""
    for more in chain(head, iter(partial(text.read, _CHUNK), "")):
        chunk, end, rest = (rest + more).rpartition("\n")
        lines += chunk.count("\n") + len(end) if lines < _SHORTEST_TRACE else 0
        last = chunk.rpartition("\n")[2] or last
        yield chunk + end
        if len(rest) > MAX_LINE_LENGTH:
            break
    if lines >= _SHORTEST_TRACE and _RECORDED.fullmatch(last) and _is_half_recorded(rest):
        cuts.append(None)
    yield "" if cuts else rest


def _is_half_recorded(line: str) -> bool:
    endings = (sample[at:] for sample in _SAMPLES for at in range(1, len(sample)))
    return any(_RECORDED.fullmatch(line + ending) for ending in endings)


def _numbered(text: IO[str]) -> Lines:
    """A long line comes in parts, which share its number."""
    number = 1
    for line in iter(partial(text.readline, MAX_LINE_LENGTH + 1), ""):
        yield number, line
        number += line.endswith("\n")


def _is_step(line: str) -> bool:
    try:
        parse_step(line.partition("#")[0].split() or [""])
    except ValueError:
        return False
    return True
