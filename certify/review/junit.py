"""The gate's result as JUnit XML."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from certify.report.text import printable
from certify.review.gate import Check


def render_junit(checks: list[Check], lost: list[str], error: str | None = None) -> bytes:
    counts = {
        "tests": str(len(checks) + bool(error)),
        "failures": str(sum(not check.passed for check in checks)),
        "errors": str(int(bool(error))),
    }
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name="certify gate")
    for check in checks:
        case = SubElement(suite, "testcase", classname="certify.gate", name=printable(check.name))
        if not check.passed:
            SubElement(case, "failure", message=f"{check.found}; required {check.required}")
    if error:
        case = SubElement(suite, "testcase", classname="certify.gate", name="evaluation")
        SubElement(case, "error", message=printable(error))
    if lost:
        SubElement(suite, "system-out").text = "\n".join(map(printable, lost))
    indent(root)
    document: bytes = tostring(root, "utf-8", xml_declaration=True)
    return document
