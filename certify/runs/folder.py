"""Output folders, which only one command at a time may write to."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from certify.errors import InputError
from certify.evidence.record import digest, short_hash
from certify.evidence.store import EVIDENCE_FILE
from certify.files import reading

# Present from the start of a run until its reports are written, so it stays if the run fails.
ATTEMPT_FILE = ".unfinished"


def mark_attempt(folder: Path) -> None:
    """Mark a run as started. If it is refused, the earlier report stays but cannot pass a gate."""
    if (folder / EVIDENCE_FILE).exists():
        with reading(folder):
            (folder / ATTEMPT_FILE).touch()


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Create the folder and lock it. Raises InputError if another command has the lock."""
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
    """Yield a folder for training checkpoints. It is deleted unless the training is interrupted.

    Its name includes a hash of `inputs`, so other data or settings never resume from it.
    """
    folder = out.with_name(f"{out.name}.training-{short_hash(digest(inputs))}")
    with holding(folder):
        yield folder
    shutil.rmtree(folder)
