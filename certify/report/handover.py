"""SHA256SUMS: the checksum of every output in a run's folder, in the format of `sha256sum`."""

import os
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from certify.evidence.store import EVIDENCE_FILE
from certify.files import file_hash, reading, write_whole
from certify.overwriting import FileType

SUMS_FILE = "SHA256SUMS"

_HASH_LENGTH = 64


def update_sums(folder: Path, written: Iterable[Path | None]) -> None:
    """List the files that a command wrote or removed, if they are in a folder that has a list.

    The other lines stay as they are, so that a file that was damaged still fails its check.
    """
    folder = folder.resolve()
    paths = (path.parent.resolve() / path.name for path in written if path)
    inside = [path for path in paths if path.is_relative_to(folder)]
    if inside and os.access(folder, os.W_OK) and FileType.SUMS.matches(folder / SUMS_FILE):
        write_sums(folder, inside)


def write_sums(folder: Path, written: Iterable[Path]) -> None:
    """Like `update_sums` for files that are in the folder, but create the list if there is none."""
    path = folder / SUMS_FILE
    # Gates with several policies may run at once.
    with reading(path), FileLock(folder / ".sums.lock"):
        lines = os.fsdecode(path.read_bytes()).split("\n") if path.exists() else []
        by_name = {_name_in(line): line for line in lines if line}
        for file in written:
            name = file.relative_to(folder).as_posix()
            escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
            by_name.pop(escaped, None)
            if file.is_file():
                mark = "" if escaped == name else "\\"
                by_name[escaped] = f"{mark}{file_hash(file)}  {escaped}"
        # The evidence comes first, which tells this list from one that a user made.
        names = sorted(by_name, key=lambda name: (name != EVIDENCE_FILE, name))
        write_whole(path, os.fsencode("".join(f"{by_name[name]}\n" for name in names)))


def _name_in(line: str) -> str:
    return line.removeprefix("\\").removesuffix("\r")[_HASH_LENGTH + 2 :]
