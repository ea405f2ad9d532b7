"""Options and argument types that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gtefuzz.fuzzer.durations import parse_duration
from gtefuzz.models.commands import Command, parse_command
from gtefuzz.models.registers import parse_register

PATH = click.Path(path_type=Path, readable=False)


def parsed(parse: Callable[[str], object]) -> Callable[..., Any]:
    """A click callback that reports a ValueError as a wrong value of its option."""

    def callback(_context: object, _option: object, given: str | tuple[str, ...] | None) -> object:
        try:
            return (
                None
                if given is None
                else parse(given if isinstance(given, str) else ",".join(given))
            )
        except ValueError as problem:
            raise click.BadParameter(str(problem)) from None

    return callback


def command_list(text: str) -> tuple[Command, ...]:
    commands = {parse_command(name) for name in text.replace(",", " ").split()}
    if not commands:
        raise ValueError("name at least one command")
    return tuple(sorted(commands))


def register_set(text: str) -> frozenset[int]:
    return frozenset(map(parse_register, text.replace(",", " ").split()))


timeout = click.option(
    "--timeout",
    metavar="2s",
    callback=parsed(parse_duration),
    help="The silence that counts as a hang: 2s for exec:, 5s for a whole emulator.",
)
workers = click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="N",
    help="Default: as many as cores and memory allow.",
)
out = click.option(
    "--out", type=PATH, metavar="DIR", help="Default: a new folder in gtefuzz-runs/."
)
ignore = click.option(
    "--ignore",
    multiple=True,
    metavar="REGISTER",
    callback=parsed(register_set),
    help="Do not compare this register.",
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers."
)
config = click.option(
    "--config", type=PATH, metavar="FILE", help="Default: gtefuzz.toml, if there is one."
)
