"""Named ways of being wrong, each an override of one small stage of the reference."""

from gtefuzz.models.quirks import arithmetic, perspective, transfers  # noqa: F401
from gtefuzz.models.quirks.catalog import QUIRKS, Quirk, clashes, with_quirks

# Mistakes that the public manuals lead to.
DEMO = frozenset({"rounded-division", "otz-from-mac0", "far-colour-flags-full-sum"})

__all__ = ["DEMO", "QUIRKS", "Quirk", "clashes", "with_quirks"]
