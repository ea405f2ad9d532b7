"""Write files so that a reader, or a crash, never meets half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_WHOLE_BYTES = 16 << 20  # far above any real report or baseline, yet safe to hold parsed


class InputError(Exception):
    """Something that the user gave cannot be used. The message is one line that says why."""


def expand_home(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111  Path's own raises on an unknown user


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` if the block ends well."""
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must stay what it is
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield scratch
        if path.exists():
            scratch.chmod(path.stat().st_mode)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """A place that the user chose and that cannot be written is bad input."""
    try:
        yield
    except OSError as problem:
        reason = (
            "a file is in the way" if isinstance(problem, FileExistsError) else problem.strerror
        )
        raise InputError(f"cannot write to {path}: {reason}") from None


@contextmanager
def reading(path: Path, streamed: bool = False) -> Iterator[None]:
    """A file that the user named and that cannot be read or decoded is bad input.

    So is one too large to hold in memory, unless the block streams it or reads only its start.
    """
    try:
        if not streamed and path.is_file() and path.stat().st_size > MAX_WHOLE_BYTES:
            raise ValueError(f"the file is larger than {MAX_WHOLE_BYTES >> 20} MiB")
        yield
    except OSError as problem:
        raise InputError(f"{path}: {problem.strerror or problem}") from None
    except ValueError as problem:
        raise InputError(f"{path}: {problem}") from None
    except RecursionError:
        raise InputError(f"{path}: its values are nested too deeply") from None
