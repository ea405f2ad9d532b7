"""How a quirk is declared, and how several combine into one model."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from gtefuzz.models.execution import Model
from gtefuzz.models.reference import Gte
from gtefuzz.models.register_file import RegisterFile


@dataclass(frozen=True)
class Quirk:
    name: str
    mistake: str
    fix: str
    override: Model
    # Quirks that replace the same part of the hardware cannot be combined.
    replaces: frozenset[str]

    @property
    def is_in_commands(self) -> bool:
        """Whether it leaves the transfers alone."""
        own = (name for name, member in vars(self.override).items() if callable(member))
        return not any(hasattr(RegisterFile, name) for name in own)


QUIRKS: dict[str, Quirk] = {}


def quirk(name: str, *replaces: str) -> Callable[[Model], Model]:
    """Declare an override. Its docstring has a paragraph on the mistake and one on the fix."""

    def declare(override: Model) -> Model:
        paragraphs = inspect.cleandoc(override.__doc__ or "").split("\n\n")
        mistake, fix = (" ".join(paragraph.split()) for paragraph in paragraphs)
        QUIRKS[name] = Quirk(name, mistake, fix, override, frozenset(replaces))
        return override

    return declare


def clashes(name: str, others: Iterable[str]) -> set[str]:
    """Those of the others that cannot be combined with this quirk."""
    return {
        each for each in others if each != name and QUIRKS[each].replaces & QUIRKS[name].replaces
    }


@lru_cache(maxsize=512)
def with_quirks(names: frozenset[str]) -> Model:
    for name in sorted(names):
        if clash := clashes(name, names):
            raise ValueError(f"the quirks {name} and {min(clash)} cannot be combined")
    # A later declaration wraps an earlier one.
    overrides = [each.override for each in reversed(QUIRKS.values()) if each.name in names]
    return type("QuirkyGte", (*overrides, Gte), {})
