"""Darknet exports (`obj.names`, `train.txt`) and LabelImg's YOLO folders (`classes.txt`)."""

from functools import partial
from pathlib import Path

from certify.data.entries import Listing, Source
from certify.data.images import is_image
from certify.data.locate import as_path, children, read_lines, subfolders
from certify.data.readers.yolo_labels import images_of, read_labels
from certify.errors import InputError
from certify.files import read_text

_LISTS = ("train", "val", "valid", "validation", "test")


def find(folder: Path) -> Source | None:
    if not (names := _names_file(folder)):
        # Roboflow puts a names file in each split's folder.
        parts = {part: found for part in subfolders(folder) if (found := _names_file(part))}
        splits = {p.name: partial(_read, n, p, folder) for p, n in parts.items() if _has_images(p)}
        if not splits and (names := parts.get(folder / "labels")):
            return Source("Darknet", folder, {"": partial(_read, names, folder, folder)})
        return Source("Darknet", folder, dict(splits)) if splits else None
    parts_listed = _lists(folder) or _split_folders(folder) or {"": folder}
    return Source(
        "Darknet", folder, {s: partial(_read, names, p, folder) for s, p in parts_listed.items()}
    )


def _lists(folder: Path) -> dict[str, Path]:
    """The image lists that a .data file names, and those with the usual names."""
    named = {path.stem: path for path in children(folder, ".txt") if path.stem.lower() in _LISTS}
    for settings in children(folder, ".data"):
        for key, _, value in (line.partition("=") for line in read_lines(settings)):
            if (split := key.strip()) in _LISTS:
                path = folder / as_path(value).name
                if split == "valid":  # one validation split, however its file is named
                    named.pop("val", None)
                named[split] = path
    return {name: path for name, path in named.items() if not path.is_file() or read_lines(path)}


def _split_folders(folder: Path) -> dict[str, Path]:
    parents = [parent for parent in (folder, folder / "images") if parent.is_dir()]
    return {p.name: p for parent in parents for p in subfolders(parent) if p.name.lower() in _LISTS}


def _has_images(folder: Path) -> bool:
    return any(is_image(path.name) for path in children(folder))


def _names_file(folder: Path) -> Path | None:
    files = (
        children(folder, ".names")
        or children(folder, "_darknet.labels")
        or children(folder, "classes.txt")
    )
    if len(files) > 1:
        raise InputError(f"{folder}: two lists of class names, {files[0].name} and {files[1].name}")
    return files[0] if files else None


def _read(names_file: Path, listed: Path, root: Path, images: Path | None) -> Listing:
    names = [line.strip() for line in read_text(names_file).rstrip().splitlines()]
    if "" in names:
        raise InputError(
            f"{names_file}, line {names.index('') + 1}: a blank line makes the class ids ambiguous"
        )
    files = images_of(images if images and listed.is_dir() else listed, [root], images)
    home = listed if listed.is_dir() else root / f"obj_{listed.stem}_data"
    return read_labels(files, dict(enumerate(names)), folder=home if images else None)
