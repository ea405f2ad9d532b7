"""A quirk as a part of a cause. An emulator that writes each command out may have it in some."""

from dataclasses import dataclass

from gtefuzz.models.cases import COMMAND, KIND_MASK, command_names
from gtefuzz.models.commands import parse_command
from gtefuzz.models.quirks import QUIRKS


@dataclass(frozen=True)
class ScopedQuirk:
    """Spelt `single-overflow-check@MVMVA`, or by its name alone where it holds everywhere."""

    name: str
    actions: frozenset[int] = frozenset()

    def __str__(self) -> str:
        return "@".join(filter(None, (self.name, ",".join(command_names(self.actions)))))

    def reaches(self, action: int) -> bool:
        return not self.actions or action in self.actions

    @classmethod
    def within(cls, name: str, action: int) -> "ScopedQuirk":
        """As narrow as it can be."""
        is_narrow = action & KIND_MASK == COMMAND and QUIRKS[name].is_in_commands
        return cls(name, frozenset([action] if is_narrow else []))

    @classmethod
    def parse(cls, text: str) -> "ScopedQuirk | None":
        name, at, commands = text.partition("@")
        if name not in QUIRKS:
            return None
        if at and not QUIRKS[name].is_in_commands:
            raise ValueError(f"{name} is in the registers, so it cannot be kept to some commands")
        numbers = map(parse_command, commands.split(",") if at else ())
        return cls(name, frozenset(COMMAND | each for each in numbers))
