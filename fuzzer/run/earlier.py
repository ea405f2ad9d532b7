"""Whether a finding of an earlier run still stands."""

from msgspec.structs import replace

from gtefuzz.corpora.records import Finding
from gtefuzz.fuzzer.oracle import Oracle
from gtefuzz.fuzzer.replay import replay
from gtefuzz.models.cases import READ


def replay_finding(oracle: Oracle, finding: Finding) -> Finding:
    """Fixed if a fresh target passes its case; but never a flaky one, which may pass by luck."""
    oracle.restart()
    # Ignoring the very register that a case reads must not pass for a fix.
    cases = finding.cases()
    ignore = oracle.ignored - {step.register for step in cases[-1].steps if step.kind == READ}
    verdicts = replay(oracle.runner, cases, ignore)
    # A wrong register does not keep a crash alive.
    failures = [
        each
        for each in verdicts
        if each.death or (each.failed and finding.kind not in ("crash", "hang"))
    ]
    if not failures:
        status = finding.status if finding.kind == "flaky" else "fixed"
        return replace(finding, status=status, differences=())
    differences, death = tuple(failures[-1].differences), failures[-1].death
    # Without a cause, other wrong values are the only sign of a second bug in the same output.
    # FLAG is left out, since any bug may change some bit of it.
    accepted = {each.name: each.actual for each in finding.differences if each.name != "FLAG"}
    changed = any(
        accepted.get(each.name, each.actual) != each.actual and each.name != "cycles"
        for each in differences
    )
    status = (
        "new" if changed and finding.kind == "mismatch" and not finding.cause else finding.status
    )
    return replace(
        finding, status=status, differences=differences, stderr=death.stderr if death else ""
    )
