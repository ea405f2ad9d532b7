"""A quirk is a cause with a short name, and with advice that no edit could give."""

import tomllib
from importlib.resources import files
from typing import Any

from gtefuzz.models.causes import overrides
from gtefuzz.models.causes.cause import Cause
from gtefuzz.models.edits.edit import Edit
from gtefuzz.models.edits.scope import COMMANDS, Scope

# Mistakes that the public manuals lead to.
DEMO = frozenset({"rounded-division", "otz-from-mac0", "far-colour-flags-full-sum"})


def _quirk(name: str, table: dict[str, Any]) -> Cause:
    return Cause(
        name,
        override=getattr(overrides, table["override"]) if "override" in table else None,
        whole_edits=tuple(map(Edit.parse, table.get("edits", "").split())),
        home=frozenset(
            action
            for word in table.get("in", "commands").split()
            for action in (COMMANDS if word == "commands" else Scope.parse(word).actions)
        ),
        replaces=frozenset(table.get("replaces", "").split()),
        mistake=table["mistake"],
        fix=table["fix"],
    )


_TABLES = tomllib.loads(files(__package__).joinpath("quirks.toml").read_text("utf-8"))
QUIRKS = {name: _quirk(name, table) for name, table in _TABLES.items()}
