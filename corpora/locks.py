"""Keep a second gtefuzz out of a folder that one is using."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gtefuzz.corpora.files import InputError, writing_to


@contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """The lock goes when its process does."""
    import filelock  # it loads asyncio, which most commands have no use for

    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(folder / "lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(refusal) from None
    with held:
        yield
