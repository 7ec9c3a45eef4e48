"""The folder layouts that labelling tools share: where the labels and the splits are."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from certify.data.images import is_litter
from certify.errors import InputError
from certify.files import reading

LABEL_FOLDERS = ("annotations", "labels", "label_2", "xmls", "annotation", "label", "gt")
IMAGE_FOLDERS = ("jpegimages", "images", "image_2", "imgs", "img1", "img", "image", "data")
_SPLIT = re.compile(r"(train|val|test)(?:ing|id|idation)?(?:\d{4})?", re.IGNORECASE)
_SPLIT_WORD = re.compile(r"train|val|test|dev", re.IGNORECASE)
_SIGNATURE_BYTES = 16_384
_FILES_SAMPLED = 200
_NESTING = 4


class Folder:
    """A folder that is listed once, however many readers look into it. Hidden files are skipped."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._names_by_suffix: dict[str, list[str]] = {}

    @cached_property
    def _listing(self) -> tuple[list[str], list["Folder"]]:
        if not os.path.isdir(self.path):
            return [], []
        with reading(self.path), os.scandir(self.path) as found:
            entries = sorted((e.name, e.is_dir()) for e in found if not is_litter(e.name))
        files = [name for name, is_folder in entries if not is_folder]
        return files, [Folder(self.path / name) for name, is_folder in entries if is_folder]

    @property
    def names(self) -> list[str]:
        """The names of the files directly in this folder, sorted."""
        return self._listing[0]

    @property
    def subfolders(self) -> list["Folder"]:
        """The folders directly in this one, sorted."""
        return self._listing[1]

    def files(self, ending: str) -> Iterator[Path]:
        """Yield the files whose name has this lower-case ending, in any case."""
        if ending not in self._names_by_suffix:
            self._names_by_suffix[ending] = [n for n in self.names if n.lower().endswith(ending)]
        return (self.path / name for name in self._names_by_suffix[ending])

    def named(self, *names: str) -> list["Folder"]:
        """Return the subfolders that have these lower-case names in any case, in this order."""
        return [part for name in names for part in self.subfolders if part.name.lower() == name]

    def holds(self, suffix: str, signature: re.Pattern[bytes]) -> bool:
        """Return whether one of the first non-empty files with this suffix has the signature."""
        filled = (path for path in self.files(suffix) if os.path.getsize(path) > len("\r\n"))
        sampled = islice(filled, _FILES_SAMPLED)
        return any(has_signature(path, signature) for path in sampled)

    @property
    def name(self) -> str:
        """The folder's own name, also if its path is `.` or `..`."""
        return os.path.basename(os.path.abspath(self.path))


def subfolders(path: Path) -> list[Path]:
    """List the folders directly in `path`, without hidden ones."""
    return [folder.path for folder in Folder(path).subfolders]


def has_signature(path: Path, signature: re.Pattern[bytes]) -> bool:
    """Return whether the pattern occurs near the start of the file."""
    with reading(path), path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
    # Without byte order marks and zero bytes, UTF-16 is recognised too, and its reader names it.
    return bool(signature.search(start.lstrip(b"\xef\xbb\xbf\xfe\xff").replace(b"\0", b"")))


def split_kind(name: str) -> str | None:
    """Return "train", "val" or "test" for a name such as `valid` or `test2017`, or else None."""
    match = _SPLIT.fullmatch(name)
    return match[1].lower() if match else None


def is_structural(name: str) -> bool:
    """Return whether a folder name says only that it holds images or labels."""
    return name.lower() in LABEL_FOLDERS or name.lower() in IMAGE_FOLDERS


def parent_of(path: Path) -> Path:
    """Return the parent folder, also of `.` and `..`."""
    return path.parent if path.name not in ("", "..") else path / ".."


def other_splits(folder: Path) -> list[Path]:
    """Return the like folders of the other splits: `val/labels` gives `train/labels`."""
    folder = Path(os.path.abspath(folder))
    for split, below in ((folder, ""), (folder.parent, folder.name)):
        if split_kind(split.name) and (not below or is_structural(below)):
            siblings = subfolders(split.parent)
            return [path / below for path in siblings if split_kind(path.name) and path != split]
    return []


def counterparts(folder: Path, own: tuple[str, ...], other: tuple[str, ...]) -> list[Path]:
    """Swap the last part of a path that is in `own` for each existing folder in `other`.

    For example, `set/labels/val` gives `set/images/val`, and `set/Annotations` gives
    `set/JPEGImages`. The results need not exist.
    """
    parts = Path(os.path.abspath(folder)).parts
    for index in reversed(range(len(parts))):
        if parts[index].lower() in own:
            siblings = Folder(Path(*parts[:index])).named(*other)
            return [sibling.path.joinpath(*parts[index + 1 :]) for sibling in siblings]
    return []


def label_folders(root: Folder, holds: Callable[[Folder], bool]) -> dict[str, Folder]:
    """Find each split's folder of label files, for formats with one file per image.

    Args:
        root: The dataset. The labels may be in it, in `labels`, in `labels/SPLIT`, in `SPLIT`
            or in `SPLIT/labels`, where `labels` stands for any name in LABEL_FOLDERS.
            Below `labels`, they may be in further subfolders.
        holds: Whether a folder has label files of the format directly in it.

    Returns:
        The folders by split name. The name is "" for all the labels together.
    """

    def labels_in(folder: Folder) -> Folder | None:
        return next(filter(holds, [*folder.named(*LABEL_FOLDERS), folder]), None)

    if whole := labels_in(root):
        return {"": whole}
    for parent in [*root.named(*LABEL_FOLDERS), root, *root.named(*IMAGE_FOLDERS)]:
        if splits := {part.name: found for part in parent.subfolders if (found := labels_in(part))}:
            if len(splits) == 1 and is_structural(name := next(iter(splits))):
                return {"": splits[name]}
            # Folders such as camera1 and camera2 are parts of one set.
            are_parts = len(splits) > 1 and all(
                found.name == name and not _SPLIT_WORD.search(name)
                for name, found in splits.items()
            )
            return {"": parent} | splits if are_parts else splits
    return _nested_label_folders(root, holds)


def _nested_label_folders(root: Folder, holds: Callable[[Folder], bool]) -> dict[str, Folder]:
    """Find labels that are sorted into subfolders, as in `labels/val/camera1`."""

    def holds_below(folder: Folder, depth: int = _NESTING) -> bool:
        parts = folder.subfolders[:_FILES_SAMPLED] if depth else []
        return any(holds(part) or holds_below(part, depth - 1) for part in parts)

    for labels in filter(holds_below, root.named(*LABEL_FOLDERS)):
        splits = {part.name: part for part in labels.subfolders if split_kind(part.name)}
        return splits or {"": labels}
    return {
        part.name: labels
        for part in root.subfolders
        for labels in part.named(*LABEL_FOLDERS)
        if split_kind(part.name) and holds_below(labels)
    }


def label_files(root: Folder, suffix: str, accepts: Callable[[Path], bool]) -> list[Path]:
    """Find the files of a format that keeps a whole split in one file."""
    nested = [part for labels in root.named(*LABEL_FOLDERS) for part in labels.subfolders]
    return [
        path
        for folder in [root, *root.subfolders, *nested]
        for path in islice(folder.files(suffix), _FILES_SAMPLED)
        if accepts(path)
    ]


def by_split(files: list[Path], split_of: Callable[[Path], str]) -> dict[str, Path]:
    """Key label files by their split, and raise InputError if two belong to the same one."""
    splits: dict[str, Path] = {}
    for path in files:
        if (other := splits.setdefault(split_of(path), path)) != path:
            raise InputError(f"{other} and {path} are both label files; give one of them as DATA")
    return splits


def split_in_name(path: Path) -> str:
    """Return the split that a file's name or its folder's mentions, or "" if neither does."""
    words = [*reversed(re.split(r"[\W_]", path.stem)), Folder(path.parent).name]
    return next(filter(split_kind, words), "")
