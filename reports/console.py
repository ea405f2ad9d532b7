"""Plain lines on standard output and error, in which outside text stays text."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

SECONDS_A_LINE = 5  # of progress: a sign of life that does not flood a log


def printable(text: str) -> str:
    """Without the control characters that a terminal would obey or XML would reject."""
    text = text.replace("\r\n", "\n")
    return "".join(each if each.isprintable() or each in "\n\t" else "\ufffd" for each in text)


def for_log(text: str) -> str:
    """CI obeys a line that starts with `::`, after any spaces, and one that has `##[` anywhere."""
    return (
        re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", printable(text))
        .replace("##[", "## [")
        .replace("##vso[", "## vso[")
    )


def say(text: str, err: bool = False) -> None:
    click.echo(for_log(text), err=err)


def warn(text: str) -> None:
    say(text, err=True)


@contextmanager
def progress(describe: Callable[[], str]) -> Iterator[None]:
    """A line on standard error every few seconds, even while a target keeps us waiting."""
    done, began = threading.Event(), time.monotonic()

    def tell() -> None:
        while not done.wait(SECONDS_A_LINE):
            print(f"{time.monotonic() - began:6.1f} s  {describe()} so far", file=sys.stderr)

    threading.Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        done.set()
