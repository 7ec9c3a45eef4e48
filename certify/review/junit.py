"""The gate's result as JUnit XML."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from certify.report.text import printable
from certify.review.checks import Check
from certify.review.gate import GateResult

Case = tuple[str, str | None]  # its name, and the reason if it did not pass


def render_junit(result: GateResult) -> bytes:
    """Return a test suite with one case for each requirement, and one for each other check."""
    groups: dict[tuple[str | None, str], list[Check]] = {}
    for check in result.checks:
        groups.setdefault((check.requirement, check.requirement or check.name), []).append(check)
    cases = [
        (name, " ".join(check.reason for check in checks if not check.passed) or None)
        for (_, name), checks in groups.items()
    ]
    return _document(cases, "failure", [*result.notes, *map(str, result.lost)])


def render_junit_error(reason: str) -> bytes:
    """Return a test suite that says why the run could not be judged."""
    return _document([("evaluation", reason)], "error", [])


def _document(cases: Sequence[Case], problem: str, output: Sequence[str]) -> bytes:
    counts = {"tests": str(len(cases)), "failures": "0", "errors": "0"}
    counts[f"{problem}s"] = str(sum(reason is not None for _, reason in cases))
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name="certify gate")
    for name, reason in cases:
        case = SubElement(suite, "testcase", classname="certify.gate", name=printable(name))
        if reason is not None:
            # GitLab shows the element's text, and other tools show the attribute.
            SubElement(case, problem, message=printable(reason)).text = printable(reason)
    if output:
        SubElement(suite, "system-out").text = "\n".join(map(printable, output))
    indent(root)
    document: bytes = tostring(root, "utf-8", xml_declaration=True)
    return document
