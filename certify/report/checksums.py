"""A checksum of what `certify` wrote, which spares the gate deriving an untouched report again.

It shows accidents and edits, but is no signature. `certify verify` never relies on it.
"""

import hashlib
from pathlib import Path

from certify.evaluation.model import CONFIG_FILE, REPORT_FILE

SEAL_FILE = ".seal"


def seal_of(folder: Path) -> str:
    digest = hashlib.sha256()
    for name in (REPORT_FILE, CONFIG_FILE):
        digest.update((folder / name).read_bytes())
    return digest.hexdigest()


def is_sealed(folder: Path) -> bool:
    try:
        return (folder / SEAL_FILE).read_bytes() == seal_of(folder).encode()
    except OSError:
        return False
