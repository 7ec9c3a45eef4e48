"""The evidence store: every pass's boxes, unrounded, in one SQLite file.

Its format is in docs/formats.md.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from certify.defense.guard.explainer import Objectness
from certify.defense.passes import Passes
from certify.errors import InputError
from certify.evidence.byte_layout import (
    pack_objectness,
    pack_passes,
    unpack_objectness,
    unpack_passes,
)
from certify.evidence.record import RunRecord
from certify.files import reading
from certify.migrations import EVIDENCE

EVIDENCE_FILE = "evidence.sqlite"

# Also upgrades an older file, before the first write to it. Reading never changes a file.
_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS run (
    id INTEGER PRIMARY KEY CHECK (id = 1), record BLOB NOT NULL, checksum TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS passes (
    pipeline TEXT NOT NULL, image TEXT NOT NULL, boxes BLOB NOT NULL, checksum TEXT NOT NULL,
    whole_seconds REAL NOT NULL, view_seconds REAL NOT NULL, PRIMARY KEY (pipeline, image)
);
CREATE TABLE IF NOT EXISTS objectness (
    guard TEXT NOT NULL, image TEXT NOT NULL, cells BLOB NOT NULL, checksum TEXT NOT NULL,
    seconds REAL NOT NULL, PRIMARY KEY (guard, image)
);
PRAGMA user_version = {EVIDENCE.current};
COMMIT;
"""


class Evidence:
    """An open evidence file. Each write is committed at once, so a killed run loses no image."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection = connection
        self.path = path

    def record(self) -> RunRecord:
        """Return the record of the finished run.

        Raises:
            InputError: If the run is unfinished, or the record is damaged.
        """
        if (record := self.last_record()) and record.finished_at:
            return record
        raise InputError(
            f"{self.path.parent}: the run is unfinished; repeat its command to resume it"
        )

    def last_record(self) -> RunRecord | None:
        """Return the record of the last run that was started here, even if it did not finish."""
        if not (row := self._connection.execute("SELECT record, checksum FROM run").fetchone()):
            return None
        self._check(row[0], row[1])
        with reading(self.path):
            stored = {"format": 1} | json.loads(row[0])  # format 1 did not say so
            upgraded = {**EVIDENCE.upgrade(stored), "format": stored["format"]}
            return RunRecord.model_validate(upgraded)

    def save_record(self, record: RunRecord) -> None:
        """Replace the record of the run."""
        self._connection.executescript(_SCHEMA)
        content = record.model_copy(update={"format": EVIDENCE.current}).model_dump_json().encode()
        self._connection.execute("REPLACE INTO run VALUES (1, ?, ?)", (content, _checksum(content)))

    def find(self, pipeline: str, image: str) -> Passes | None:
        """Return an image's passes, or None if they are not stored. `image` is its SHA-256."""
        row = self._connection.execute(
            "SELECT boxes, checksum, whole_seconds, view_seconds FROM passes "
            "WHERE pipeline = ? AND image = ?",
            (pipeline, image),
        ).fetchone()
        if row is None:
            return None
        self._check(row[0], row[1], pipeline + image)
        return Passes(*unpack_passes(row[0]), whole_seconds=row[2], view_seconds=row[3])

    def passes(self, pipeline: str, image: str) -> Passes:
        """Return an image's passes, or raise `InputError` if they are missing or damaged."""
        if (passes := self.find(pipeline, image)) is None:
            raise self._damaged()
        return passes

    def save(self, pipeline: str, image: str, passes: Passes) -> None:
        """Store an image's passes."""
        content = pack_passes(passes)
        checksum = _checksum(content, pipeline + image)
        self._connection.execute(
            "REPLACE INTO passes VALUES (?, ?, ?, ?, ?, ?)",
            (pipeline, image, content, checksum, passes.whole_seconds, passes.view_seconds),
        )

    def find_objectness(self, guard: str, image: str) -> Objectness | None:
        """Return the guard's scores for an image, or None if they are not stored."""
        row = self._connection.execute(
            "SELECT cells, checksum, seconds FROM objectness WHERE guard = ? AND image = ?",
            (guard, image),
        ).fetchone()
        if row is None:
            return None
        self._check(row[0], row[1], guard + image)
        return unpack_objectness(row[0], seconds=row[2])

    def objectness(self, guard: str, image: str) -> Objectness:
        """Return the guard's scores, or raise `InputError` if they are missing or damaged."""
        if (objectness := self.find_objectness(guard, image)) is None:
            raise self._damaged()
        return objectness

    def save_objectness(self, guard: str, image: str, objectness: Objectness) -> None:
        """Store the guard's scores for an image."""
        content = pack_objectness(objectness)
        self._connection.execute(
            "REPLACE INTO objectness VALUES (?, ?, ?, ?, ?)",
            (guard, image, content, _checksum(content, guard + image), objectness.seconds),
        )

    def discard(self, pipeline: str) -> None:
        """Delete a pipeline's passes. The run that used them no longer counts as finished."""
        if record := self.last_record():
            self.save_record(record.model_copy(update={"finished_at": None}))
        self._connection.execute("DELETE FROM passes WHERE pipeline = ?", (pipeline,))

    def _check(self, content: object, checksum: str, key: str = "") -> None:
        # SQLite itself does not notice a changed byte.
        if not isinstance(content, bytes) or _checksum(content, key) != checksum:
            raise self._damaged()

    def _damaged(self) -> InputError:
        return InputError(f"{self.path}: the evidence is damaged; delete the file and run again")


@contextmanager
def open_evidence(folder: Path, create: bool = False) -> Iterator[Evidence]:
    """Open the evidence in a run's folder.

    Args:
        folder: The run's folder.
        create: Make the file if it is not there, and prepare it for new passes.

    Raises:
        InputError: If the file is missing, is damaged or has an unknown format.
    """
    path = folder / EVIDENCE_FILE
    if not create and not path.is_file():
        raise InputError(f"{path}: no such file; give a folder that `certify run` wrote")
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            (found,) = connection.execute("PRAGMA user_version").fetchone()
            with reading(path):
                EVIDENCE.version(EVIDENCE.current if create and not found else found)
            if create:
                connection.executescript(_SCHEMA)
            yield Evidence(connection, path)
    except sqlite3.Error as error:
        raise InputError(f"{path}: {error}") from error


def _checksum(content: bytes, key: str = "") -> str:
    return hashlib.sha256(key.encode() + content).hexdigest()
