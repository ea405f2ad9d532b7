"""The ways in which a GTE can be wrong. A model may have any set of causes, each by its name."""

from gtefuzz.models.reference import Gte

Causes = frozenset[str]
NO_CAUSES: Causes = frozenset()


def model_with(causes: Causes) -> type[Gte]:
    """Raises ValueError for a cause that it cannot read."""
    if not causes:
        return Gte
    from gtefuzz.models.causes.model import caused  # slow to load, and `repro` has no use for it

    return caused(causes)
