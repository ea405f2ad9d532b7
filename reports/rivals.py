"""The causes that no case tells from a finding's own."""

from gtefuzz.corpora.records import Finding
from gtefuzz.models.causes.sentences import tell


def rivals(finding: Finding) -> list[tuple[str, str]]:
    """Each cause that fits as well as the finding's own, and the same in words."""
    return [(each, tell(each).mistake) for each in finding.rivals]
