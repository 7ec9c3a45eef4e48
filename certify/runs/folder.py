"""A run's folder, which one command at a time may write."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from certify.errors import InputError
from certify.files import reading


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
