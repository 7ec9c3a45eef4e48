"""Checksums that reveal damage and edits in a run's folder. They are not signatures."""

import hashlib
import re
from pathlib import Path

from certify.evaluation.model import CONFIG_FILE, REPORT_FILE, Report
from certify.evidence.record import digest
from certify.evidence.store import EVIDENCE_FILE
from certify.files import file_hash
from certify.proof.threat import LOCATIONS

SEAL_FILE = ".seal"
GATE_PAGE = "gate.html"

_SEALED = (REPORT_FILE, CONFIG_FILE, EVIDENCE_FILE)
_PAGE_CHECKSUM = re.compile(r"\n<!-- patchcert checksum [0-9a-f]{64} -->\s*\Z")


def seal_of(folder: Path) -> str:
    """Return one checksum of the report, the certified config and the evidence."""
    return digest([file_hash(folder / name) for name in _SEALED])


def is_sealed(folder: Path) -> bool:
    """Whether those files are unchanged, so that the gate need not derive the report again.

    `certify verify` never relies on this.
    """
    if not all((folder / name).is_file() for name in (SEAL_FILE, *_SEALED)):
        return False
    return (folder / SEAL_FILE).read_bytes() == seal_of(folder).encode()


def with_checksum(page: str, report: Report) -> str:
    """End an HTML, Markdown or SVG page with a comment that ties its text to the report.

    The checksum is in the page itself, so it survives uploads that drop hidden files. It lets a
    later release check the page without having to word it in the same way.
    """
    counts = [(report.certified[at].certified, report.certified[at].total) for at in LOCATIONS]
    facts = [report.provenance.hashes.evidence, report.config.threat.patch, counts]
    checksum = hashlib.sha256((digest(facts) + page).encode()).hexdigest()
    return f"{page}\n<!-- patchcert checksum {checksum} -->\n"


def without_checksum(page: str) -> str:
    """Return the page as it was before `with_checksum`."""
    return _PAGE_CHECKSUM.sub("", page)
