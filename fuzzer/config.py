"""gtefuzz.toml: the service's settings, and those of each target."""

import contextlib
import re
import shlex
import tomllib
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from cronsim import CronSim, CronSimError
from msgspec import Struct, field

from gtefuzz.adapters.catalog import make_target
from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.files import InputError, expand_home, reading
from gtefuzz.fuzzer.durations import parse_duration
from gtefuzz.fuzzer.runs import CHECKS, Settings
from gtefuzz.models.commands import parse_command
from gtefuzz.models.registers import parse_register

DEFAULT_FILE = Path("gtefuzz.toml")
Positive = Annotated[int, msgspec.Meta(gt=0)]
Parsed = TypeVar("Parsed")


class _Target(Struct, forbid_unknown_fields=True):
    target: str | None = None  # by default the table's own name
    against: str | None = None
    time: str | None = None
    cases: Positive | None = None
    workers: Positive | None = None
    timeout: str | None = None
    commands: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    traces: list[str] = field(default_factory=list)
    baseline: str | None = None
    corpus: str | None = None
    scheduler: str | None = None
    schedule: str | None = None
    watch: list[str] = field(default_factory=list)


class _File(Struct, forbid_unknown_fields=True):
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, lt=1 << 16)] = 8377
    data: str = "gtefuzz-data"
    keep_runs: Positive = 50
    time: str | None = None
    schedule: str = "0 2 * * *"
    targets: dict[str, Any] = field(default_factory=lambda: {"demo": {}})


class Schedule:
    """A cron line in local time, or the time from one start to the next."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.after(datetime.now().astimezone())

    def after(self, start: datetime) -> datetime:
        if len(self.text.split()) < 3:
            return start + timedelta(seconds=parse_duration(self.text))
        try:
            local = start.astimezone().replace(tzinfo=None)
            return next(CronSim(self.text, local)).astimezone()
        except (CronSimError, StopIteration) as problem:
            raise ValueError(
                f"{self.text!r} is not a cron line that ever fires: {problem}"
            ) from None


class Job(Struct, frozen=True):
    name: str
    options: dict[str, Any]  # for `Settings`
    schedule: Schedule
    watch: list[Path]

    def settings(self, **overrides: Any) -> Settings:
        return Settings(**self.options | overrides)


class Config(Struct, frozen=True):
    host: str
    port: int
    data: Path
    keep_runs: int
    jobs: dict[str, Job]


def read_config(path: Path | None) -> Config:
    """With no path, gtefuzz.toml if there is one. Paths in the file are relative to it."""
    source = path or DEFAULT_FILE
    with reading(source):
        text = source.read_text("utf-8-sig") if path or source.exists() else ""
        file = _convert(tomllib.loads(text), _File, "")
        if not file.targets:
            raise ValueError("targets: name at least one")
        _parse("time", parse_duration, file.time)
        _parse("schedule", Schedule, file.schedule)
        jobs = {
            name: _job(name, table, file, source.parent) for name, table in file.targets.items()
        }
    return Config(
        file.host, file.port, source.parent / expand_home(file.data), file.keep_runs, jobs
    )


def _convert(table: object, kind: type[Parsed], prefix: str) -> Parsed:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as problem:
        what, _, where = str(problem).partition(" - at `$.")
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", what):
            what, where = "there is no such setting", unknown[1]
        raise ValueError(f"{(prefix + where.rstrip('`')).rstrip('.')}: {what}") from None


def _parse(key: str, parse: Callable[[Any], Parsed], value: object) -> Parsed | None:
    try:
        return None if value in (None, []) else parse(value)
    except (ValueError, InputError) as problem:
        raise ValueError(f"{key}: {problem}") from None


def _job(name: str, table: object, file: _File, folder: Path) -> Job:
    given = _convert(table, _Target, f"targets.{name}.")

    def parsed(key: str, parse: Callable[[Any], Parsed], default: object = None) -> Parsed | None:
        return _parse(f"targets.{name}.{key}", parse, getattr(given, key) or default)

    def place(text: str) -> Path:
        return folder / expand_home(text)

    def target(text: str) -> str:
        return _checked_target(_rooted(text, folder))

    options = {
        "target": parsed("target", target, name),
        "against": parsed("against", target),
        "seconds": parsed("time", parse_duration, None if given.cases else file.time),
        "cases": given.cases,
        "workers": given.workers,
        "timeout": parsed("timeout", parse_duration),
        "commands": parsed("commands", lambda names: tuple(sorted({*map(parse_command, names)}))),
        "ignore": parsed("ignore", lambda names: frozenset(map(parse_register, names))),
        "checks": parsed("checks", _checked_checks),
        "traces": parsed("traces", lambda texts: tuple(map(place, texts))),
        "baseline": parsed("baseline", place),
        "corpus": parsed("corpus", place),
        "scheduler": given.scheduler,
    }
    schedule = parsed("schedule", Schedule) or Schedule(file.schedule)
    chosen = {key: value for key, value in options.items() if value is not None}
    return Job(name, chosen, schedule, list(map(place, given.watch)))


def _checked_checks(names: list[str]) -> tuple[str, ...]:
    if unknown := set(names) - set(CHECKS):
        raise ValueError(f"{min(unknown)!r} is not one of {', '.join(CHECKS)}")
    return tuple(names)


def _checked_target(text: str) -> str:
    # A target that is only missing today may be there tonight.
    with contextlib.suppress(TargetError):
        make_target(text)
    return text


def _rooted(target: str, folder: Path) -> str:
    """With its relative paths starting from the folder."""
    kind, _, rest = target.partition(":")
    if folder == Path() or not rest or kind == "model":
        return target
    if kind not in ("exec", "rom"):
        return target if rest.startswith(("~", ",")) else f"{kind}:{folder / rest}"
    words = [
        str(folder.absolute() / word)
        if word.startswith(("./", "../")) or (folder / word).is_file()
        else word
        for word in shlex.split(rest)
    ]
    return f"{kind}:{shlex.join(words)}"
