"""Importing Ultralytics so that it neither sends usage data nor installs packages."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import file_digest
from pathlib import Path

# Ultralytics reads these when it is imported.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
from ultralytics.nn import autobackend, modules, tasks
from ultralytics.utils import checks, downloads

__all__ = ["autobackend", "downloads", "hashed_copy", "modules", "tasks"]

checks.AUTOINSTALL = False  # in case the caller imported Ultralytics first


@contextmanager
def hashed_copy(path: Path) -> Iterator[tuple[Path, str]]:
    """Yield a temporary copy of a file for Ultralytics to read, and its SHA-256 hash.

    The copy cannot change after it is hashed. It has a plain name, because Ultralytics rewrites
    some file names.
    """
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copyfile(path, Path(folder, f"weights{path.suffix.lower() or '.pt'}"))
        with copy.open("rb") as file:
            sha256 = file_digest(file, "sha256").hexdigest()
        yield copy, sha256
