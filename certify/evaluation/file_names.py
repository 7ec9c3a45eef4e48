"""Naming files in reports. A report is shared, so it shows no folder of the user's machine."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePath

from certify.evidence.record import RunRecord

_HUB_REPOSITORY = re.compile(r"hf:\w[\w.-]*/[\w.-]+(@[\w.-]+)?")
_BEFORE_PATH = re.compile(r"hf:|torchvision:[^@]*@|")


def file_name(source: str) -> str:
    """Return a model, guard or dataset as the user gave it, but without its folders."""
    if _HUB_REPOSITORY.fullmatch(source):
        return source
    prefix: str = _BEFORE_PATH.findall(source)[0]
    return prefix + (PurePath(source.removeprefix(prefix)).name or ".")


def data_name(record: RunRecord) -> str:
    """Return the name of the dataset's file or folder, even if it was given as `.` or `..`."""
    return _absolute(record.dataset.source, record).name


def public_notes(record: RunRecord) -> list[str]:
    """Return the reader's notes, with paths that start at the dataset's own file or folder."""
    if not any(os.sep in note for note in record.dataset.notes):
        return record.dataset.notes
    home = _absolute(record.dataset.source, record).parent
    image_folders = {os.path.dirname(sample.path) for sample in record.dataset.samples}
    elsewhere = {
        folder.parent
        for folder in (_absolute(folder, record) for folder in image_folders)
        if not folder.is_relative_to(home)
    }
    return [without_folders(note, {home, *elsewhere}) for note in record.dataset.notes]


def without_folders(text: str, roots: Iterable[PurePath]) -> str:
    """Remove these absolute folders, and those above them, from each path in a text."""
    private = {str(folder) for root in roots for folder in (root, *root.parents)}
    longest_first = sorted(private - {os.sep}, key=len, reverse=True)
    pattern = "|".join(re.escape(folder + os.sep) for folder in longest_first)
    return re.sub(rf"(?<![\w.-])(?:{pattern})", "", text)


def _absolute(path: str, record: RunRecord) -> PurePath:
    # Nothing is looked up on disk, so that every machine derives the same report.
    return PurePath(os.path.normpath(os.path.join(record.working_folder, path)))
