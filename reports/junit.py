"""junit.xml: a test for the run itself, and one for each finding."""

from pathlib import Path
from xml.etree import ElementTree

from gtefuzz.corpora.records import RunResult
from gtefuzz.reports import wording
from gtefuzz.reports.console import printable


def junit(result: RunResult, folder: Path) -> bytes:
    target = printable(result.target)
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        suites, "testsuite", name=f"gtefuzz {target}", time=str(result.seconds)
    )

    def add_test(name: str, outcome: str, message: str, details: str = "") -> None:
        test = ElementTree.SubElement(suite, "testcase", classname=target, name=name)
        if outcome:
            element = ElementTree.SubElement(test, outcome, message=printable(message))
            element.text = printable(details)

    unfinished = "" if result.outcome == "complete" else "error"
    add_test("the run completes", unfinished, result.error or wording.verdict(result))
    ElementTree.SubElement(suite[0], "system-out").text = "".join(
        f"Not tested: {printable(gap)}\n" for gap in result.not_tested
    )
    for finding in result.findings:
        outcome = {"new": "failure", "known": "skipped", "fixed": ""}[finding.status]
        details = (
            finding.fix,
            finding.case,
            finding.stderr,
            wording.repro_command(result, finding, folder),
        )
        add_test(finding.id, outcome, finding.summary, "\n".join(filter(None, details)))
    totals = {
        "tests": "testcase",
        "failures": "*/failure",
        "errors": "*/error",
        "skipped": "*/skipped",
    }
    for total, path in totals.items():
        suite.set(total, str(len(suite.findall(path))))
    ElementTree.indent(suites)
    document: bytes = ElementTree.tostring(suites, "utf-8", xml_declaration=True)
    return document
