"""Keep a second gtefuzz out of a folder that one is using."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from gtefuzz.corpora.files import InputError, writing_to


@contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """SQLite's lock is portable, and goes when its process does."""
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "lock").touch()
    with closing(sqlite3.connect(folder / "lock", timeout=0)) as lock:
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.DatabaseError:
            raise InputError(refusal) from None
        yield
