"""The causes that no case tells from a finding's own."""

from gtefuzz.corpora.records import Finding, RunResult
from gtefuzz.models.edits.sentences import tell
from gtefuzz.reports.wording import causes_found


def rivals(result: RunResult, finding: Finding) -> list[tuple[str, str]]:
    """Each cause that fits as well as the finding's own, and the same in words."""
    others = causes_found(result) - {finding.cause}
    return [(each, tell(each, others).mistake) for each in finding.rivals]
