"""Each setting of a run, declared once. The command line and gtefuzz.toml are made from these."""

# ruff: noqa: RUF009  `_setting` makes a dataclass field

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from gtefuzz.corpora.records import CHECKS
from gtefuzz.fuzzer.clock import parse_duration
from gtefuzz.models.commands import Command, parse_command
from gtefuzz.models.registers import parse_register

DEFAULT_SECONDS = 10.0  # short enough to wait for, and the corpus takes a tenth of it
_CHECKS = (*CHECKS, "all")


@dataclass(frozen=True)
class Option:
    flag: str
    metavar: str
    help: str
    # From what the user wrote; it raises ValueError. An option that repeats gets a list.
    parse: Callable[[Any], object] = str
    repeats: bool = False


def _setting(default: Any, *spelling: Any, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(*spelling, **more)})


def _names(lists: Sequence[str]) -> list[str]:
    return " ".join(lists).replace(",", " ").split()


def _commands(lists: Sequence[str]) -> tuple[Command, ...]:
    if not (commands := {*map(parse_command, _names(lists))}):
        raise ValueError("name at least one command")
    return tuple(sorted(commands))


def _registers(lists: Sequence[str]) -> frozenset[int]:
    if len(registers := frozenset(map(parse_register, _names(lists)))) == 64:
        raise ValueError("every register is ignored, so there is nothing to compare")
    return registers


def _checks(names: Sequence[str]) -> tuple[str, ...]:
    if unknown := set(names) - set(_CHECKS):
        raise ValueError(f"{min(unknown)!r} is not one of {', '.join(_CHECKS)}")
    return tuple(name for name in _CHECKS if name in names)


def _paths(texts: Sequence[str]) -> tuple[Path, ...]:
    return tuple(map(Path, texts))


def whole_number(text: str | int, least: int = 1) -> int:
    try:
        if least <= int(text) < 1 << 63:
            return int(text)
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a whole number from {least} to 2^63 - 1")


def _seed(text: str) -> int:
    return whole_number(text, least=0)


@dataclass(frozen=True)
class Settings:
    """A field's name is its key in gtefuzz.toml."""

    target: str = _setting(
        "demo", "--target", "T", "What to fuzz; see `gtefuzz targets`. Default: demo."
    )
    against: str | None = _setting(
        None, "--against", "T", "Compare with this target, not the reference."
    )
    time: float | None = _setting(
        None, "--time", "30s|10m|8h", "Default: 10s, or until the corpus is done.", parse_duration
    )
    cases: int | None = _setting(None, "--cases", "N", "Stop after this many cases.", whole_number)
    seed: int | None = _setting(None, "--seed", "N", "Default: a fresh one.", _seed)
    workers: int | None = _setting(
        None, "--workers", "N", "Default: as many as cores and memory allow.", whole_number
    )
    traces: Sequence[Path] = _setting(
        (), "--trace", "FILE", "Fuzz around this trace's values too.", _paths, repeats=True
    )
    corpus: Path | None = _setting(
        None, "--corpus", "DIR", "Replay this folder, and add findings to it.", Path
    )
    commands: Sequence[Command] = _setting(
        tuple(Command), "--commands", "rtps,nclip", "Only these.", _commands, repeats=True
    )
    ignore: frozenset[int] = _setting(
        frozenset(), "--ignore", "REGISTER", "Do not compare this one.", _registers, repeats=True
    )
    timeout: float | None = _setting(
        None,
        "--timeout",
        "2s",
        "The silence that counts as a hang: 2s, or 5s for a whole emulator.",
        parse_duration,
    )
    baseline: Path | None = _setting(
        None, "--baseline", "FILE", "Findings that do not fail the run.", Path
    )
    checks: Sequence[str] = _setting(
        (), "--check", "|".join(_CHECKS), "Also run this CPU check.", _checks, repeats=True
    )
    scheduler: str | None = _setting(
        None, "--scheduler", "ADDRESS", "Run on this Dask scheduler's workers."
    )

    def chosen_checks(self) -> tuple[str, ...]:
        return tuple(name for name in CHECKS if name in self.checks or "all" in self.checks)

    def chosen_seed(self) -> int:
        return int.from_bytes(os.urandom(8)) % 10**9 if self.seed is None else self.seed


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Settings)}
