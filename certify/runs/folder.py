"""A run's folder, which one command at a time may write."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from certify.errors import InputError
from certify.evidence.record import digest, short_hash
from certify.evidence.store import EVIDENCE_FILE
from certify.files import reading

# Present from the start of a run until its reports are written, whatever stops it.
ATTEMPT_FILE = ".unfinished"


def mark_attempt(folder: Path) -> None:
    """An earlier report stays readable after a refused run, but may not pass the gate for it."""
    if (folder / EVIDENCE_FILE).exists():
        with reading(folder):
            (folder / ATTEMPT_FILE).touch()


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock", blocking=False)
    with reading(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout as error:
            raise InputError(
                f"{folder}: another certify command is writing to this folder"
            ) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def workspace(out: Path, *inputs: object) -> Iterator[Path]:
    """A folder for the checkpoints of a training, which stays only if that is interrupted.

    It is named by all that decides its content, so that other data or settings never resume it.
    """
    folder = out.with_name(f"{out.name}.training-{short_hash(digest(inputs))}")
    with holding(folder):
        yield folder
    shutil.rmtree(folder)
