"""Options and argument types that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from gtefuzz.adapters.catalog import REFERENCE
from gtefuzz.fuzzer.settings import OPTIONS

PATH = click.Path(path_type=Path, readable=False)
Function = TypeVar("Function", bound=Callable[..., Any])


def parsed(parse: Callable[[Any], object]) -> Callable[..., Any]:
    """A click callback that reports a ValueError as a wrong value of its option."""

    def callback(_context: object, _option: object, given: object) -> object:
        try:
            return None if given in (None, ()) else parse(given)
        except ValueError as problem:
            raise click.BadParameter(str(problem)) from None

    return callback


def settings(*names: str) -> Callable[[Function], Function]:
    """The options of these settings. One that is not given arrives as None."""

    def decorate(function: Function) -> Function:
        for name in reversed(names):
            option = OPTIONS[name]
            function = click.option(
                option.flag,
                name,
                metavar=option.metavar,
                help=option.help,
                multiple=option.repeats,
                callback=parsed(option.parse),
            )(function)
        return function

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


out = click.option(
    "--out", type=PATH, metavar="DIR", help="Default: a new folder in gtefuzz-runs/."
)
replayed_target = click.option(
    "--target", default=REFERENCE, metavar="T", help=f"Default: {REFERENCE}."
)
config = click.option(
    "--config", type=PATH, metavar="FILE", help="Default: gtefuzz.toml, if there is one."
)
