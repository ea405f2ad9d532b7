"""gtefuzz.toml: the service's settings, and those of each target."""

import contextlib
import re
import tomllib
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from cronsim import CronSim, CronSimError
from dateutil.tz import tzlocal
from msgspec import Struct

from gtefuzz.adapters.catalog import make_target, rooted
from gtefuzz.adapters.target import TargetError
from gtefuzz.corpora.files import InputError, expand_home, reading
from gtefuzz.fuzzer.clock import parse_duration
from gtefuzz.fuzzer.settings import OPTIONS, Option, Settings

DEFAULT_FILE = Path("gtefuzz.toml")
Positive = Annotated[int, msgspec.Meta(gt=0)]
Parsed = TypeVar("Parsed")


def _written_as(option: Option) -> Any:
    return list[str] if option.repeats else int if option.metavar == "N" else str


# A table's target is by default its own name. Each night has a fresh seed.
_Target = msgspec.defstruct(
    "_Target",
    [
        *((key, _written_as(each) | None, None) for key, each in OPTIONS.items() if key != "seed"),
        ("schedule", str | None, None),
        ("watch", list[str], []),
    ],
    forbid_unknown_fields=True,
)


class _File(Struct, forbid_unknown_fields=True):
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, lt=1 << 16)] = 8377
    data: str = "gtefuzz-data"
    keep_runs: Positive = 50
    time: str | None = None
    schedule: str = "0 2 * * *"
    targets: dict[str, Any] | None = None


class Schedule:
    """A cron line in local time, or the time from one start to the next."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.after(datetime.now().astimezone())

    def after(self, start: datetime) -> datetime:
        if len(self.text.split()) < 3:
            return start + timedelta(seconds=parse_duration(self.text))
        try:
            times = (e.astimezone(UTC) for e in CronSim(self.text, start.astimezone(tzlocal())))
            # In the hour that repeats, the next time by the clock may have passed already.
            return next(each for each in times if each > start)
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
    source: Path
    names_targets: bool  # or else its one job is `demo`


def read_config(path: Path | None) -> Config:
    """With no path, gtefuzz.toml if there is one. Paths in the file are relative to it."""
    source = path or DEFAULT_FILE
    with reading(source):
        text = source.read_text("utf-8-sig") if path or source.exists() else ""
        file = _convert(tomllib.loads(text), _File, "")
        if file.targets == {}:
            raise ValueError("targets: name at least one")
        _parse("time", parse_duration, file.time)
        _parse("schedule", Schedule, file.schedule)
        tables = file.targets or {"demo": {}}
        jobs = {name: _job(name, table, file, source.parent) for name, table in tables.items()}
    data = source.parent / expand_home(file.data)
    return Config(file.host, file.port, data, file.keep_runs, jobs, source, bool(file.targets))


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
        return None if value in (None, "", []) else parse(value)
    except (ValueError, InputError) as problem:
        raise ValueError(f"{key}: {problem}") from None


def _job(name: str, table: object, file: _File, folder: Path) -> Job:
    given = msgspec.structs.asdict(_convert(table, _Target, f"targets.{name}."))
    given["target"] = given["target"] or name
    given["time"] = given["time"] or (None if given["cases"] else file.time)

    def place(path: str | Path) -> Path:
        return folder / expand_home(str(path))

    def setting(key: str, written: object) -> object:
        value = OPTIONS[key].parse(written)
        if isinstance(value, str) and key in ("target", "against"):
            return _checked_target(rooted(value, folder))
        if isinstance(value, tuple) and key == "traces":
            return tuple(map(place, value))
        return place(value) if isinstance(value, Path) else value

    prefix, watch = f"targets.{name}.", list(map(place, given.pop("watch")))
    schedule = _parse(f"{prefix}schedule", Schedule, given.pop("schedule") or None)
    options = {key: _parse(prefix + key, partial(setting, key), given[key]) for key in given}
    chosen = {key: value for key, value in options.items() if value is not None}
    return Job(name, chosen, schedule or Schedule(file.schedule), watch)


def _checked_target(text: str) -> str:
    # A target that is only missing today may be there tonight.
    with contextlib.suppress(TargetError):
        make_target(text)
    return text
