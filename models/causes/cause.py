"""A cause: a name, a rewrite of the datapath, a length and, unless it is an edit, its sentences."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gtefuzz.models.commands import OPTIONS
from gtefuzz.models.edits.edit import CHANGES, Edit
from gtefuzz.models.edits.scope import ACTIONS, COMMANDS, Scope
from gtefuzz.models.execution import Model

IDLE = -1  # the command that runs in place of one that is not implemented
_EVERY_ACTION = frozenset(ACTIONS.values())
# Lengths only order causes that fit alike. A step down the list of changes counts one.
_AN_EDIT, _AN_AXIS, _A_MODE, _ODD = 8, 4, 100, 60
_RANKS = {name: rank for rank, name in enumerate(CHANGES)}


def length_of(site: str, change: str) -> int:
    """Nothing is likelier than that an option is ignored."""
    return _AN_EDIT + (0 if site in OPTIONS and change == "is" else _RANKS[change])


@dataclass(frozen=True, eq=False)
class Cause:
    """Spelt `HEAD@SCOPE`. One that an author made in several parts joins those by `/`."""

    head: str
    scope: Scope = Scope()  # noqa: RUF009
    # Its rewrite: a stage that takes the place of the datapath's, and edits to the graph of that.
    override: Model | None = None
    whole_edits: tuple[Edit, ...] = ()
    runs: tuple[int, ...] = ()  # for each command number, the one that the decoder sends it to
    home: frozenset[int] = _EVERY_ACTION  # the actions that it has to do with
    replaces: frozenset[str] = frozenset()  # two that replace one part cannot be combined
    mistake: str = ""
    fix: str = ""
    own_length: int = 0  # if it is no edit

    @classmethod
    def of(cls, edit: Edit) -> "Cause":
        return cls(edit.head, edit.scope, whole_edits=(edit._replace(scope=Scope()),))

    @cached_property
    def name(self) -> str:
        return "@".join(filter(None, (self.head, str(self.scope))))

    def within(self, **scope: Any) -> "Cause":
        return replace(self, scope=self.scope._replace(**scope))

    @cached_property
    def actions(self) -> frozenset[int]:
        return self.home & self.scope.actions if self.scope.actions else self.home

    @cached_property
    def edits(self) -> tuple[Edit, ...]:
        scopes = ((each, each.scope.inside(self.scope)) for each in self.whole_edits)
        return tuple(each._replace(scope=scope) for each, scope in scopes if scope)

    @property
    def edit(self) -> Edit | None:
        """If it is just that, with no name of its own."""
        return None if self.mistake or not self.edits else self.edits[0]

    @cached_property
    def is_in_registers(self) -> bool:
        """Then it is named for some transfers, and cannot be kept to others."""
        return bool(self.mistake) and not self.home <= COMMANDS

    @property
    def is_odd(self) -> bool:
        return bool(self.edit and CHANGES[self.edit.change].is_odd(self.edit.value))

    @cached_property
    def length(self) -> int:
        """The shorter, the likelier it is that somebody wrote it."""
        length = _AN_AXIS * sum(map(bool, self.scope[:4])) - bool(self.scope.stages)
        length += _A_MODE * len(self.scope.mode)
        if not (edit := self.edit):
            return length + self.own_length
        return length + length_of(edit.site, edit.change) + _ODD * self.is_odd
