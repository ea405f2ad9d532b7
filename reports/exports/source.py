"""Unit tests in C and Rust."""

import re
from collections.abc import Iterable, Iterator
from importlib.resources import files

import jinja2

from gtefuzz.models import registers as reg
from gtefuzz.models.cases import COMMAND, WRITE, Step
from gtefuzz.models.commands import format_word
from gtefuzz.reports.exports.vectors import Vector


def plain_name(name: str) -> str:
    """Safe inside a string of any language, and printable on a console."""
    return re.sub(r"[^A-Za-z0-9 ._+-]", "_", name)[:100]


def _verb(step: Step) -> str:
    return {WRITE: "Write", COMMAND: "Command"}.get(step.kind, "Read")


def _note(step: Step) -> str:
    return format_word(step.value) if step.kind == COMMAND else reg.NAMES[step.register]


def _render(template: str, vectors: Iterable[Vector]) -> Iterator[str]:
    text = files("gtefuzz.reports.templates").joinpath(template).read_text("utf-8")
    jinja = jinja2.Environment(trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True)
    helpers = {"names": reg.NAMES, "plain": plain_name, "verb": _verb, "note": _note}
    return jinja.from_string(text).generate(vectors=vectors, **helpers)


def as_c(vectors: Iterable[Vector]) -> Iterator[str]:
    return _render("tests.c.jinja", vectors)


def as_rust(vectors: Iterable[Vector]) -> Iterator[str]:
    return _render("tests.rs.jinja", vectors)
