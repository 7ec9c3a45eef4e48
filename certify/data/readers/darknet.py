"""YOLO labels without a YAML file: Darknet's `obj.names`, or the `classes.txt` of LabelImg."""

import re
from functools import partial
from pathlib import Path

from certify.data import fields
from certify.data.entries import Listing, Source
from certify.data.folders import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    Folder,
    counterparts,
    has_signature,
    is_structural,
    label_folders,
    parent_of,
    split_kind,
)
from certify.data.locate import USE_IMAGES, ImageFinder, tried
from certify.data.names import path_parts
from certify.data.paired import Pairing
from certify.data.readers.yolo_folders import Part, listed_parts, read_parts
from certify.data.readers.yolo_labels import SIGNATURE, YoloRows
from certify.data.unread import unread_cause
from certify.errors import InputError
from certify.files import read_json, read_text, reading

_NAME_FILES = (".names", "_darknet.labels", "classes.txt")
_STUDIO_NOTES = "notes.json"


def from_file(path: Path) -> Source | None:
    """Open the dataset that a `.data` file or a list of class names belongs to."""
    if not path.name.endswith((".data", _STUDIO_NOTES, *_NAME_FILES)):
        return None
    return find(folder := Folder(path.parent)) or find_names(folder)


def find(folder: Folder) -> Source | None:
    """Recognise a folder of YOLO labels with a list of class names in it or among the labels."""
    names = _names_file(folder)
    folders = label_folders(folder, lambda part: part.holds(".txt", SIGNATURE))
    if names and (lists := _lists(folder)):
        listed = {split: partial(_read_listed, names, path) for split, path in lists.items()}
        return Source("Darknet", folder.path, listed)
    # LabelImg and Roboflow put a list of names in each split, and their orders may differ.
    own = {split: _names_near(labels) or names for split, labels in folders.items()}
    found = list(filter(None, own.values()))
    if not found:
        return None
    are_alike = len({tuple(fields.read_lines(path)) for path in found}) == 1
    splits = {
        split: partial(_read_folder, own[split] or (found[0] if are_alike else None), labels.path)
        for split, labels in folders.items()
    }
    return Source("Darknet", folder.path, splits)


def find_names(folder: Folder) -> Source | None:
    """Recognise a list of class names without any valid label row, so that the fault is named.

    This comes after all other readers, because their datasets may have such a list too.
    """
    if (names := _names_file(folder)) is None or unread_cause(folder.path):
        return None
    labels = next(iter(folder.named(*LABEL_FOLDERS)), folder)
    return Source("Darknet", folder.path, {"": partial(_read_folder, names, labels.path)})


def _names_near(labels: Folder) -> Path | None:
    places = [labels.path, *counterparts(labels.path, LABEL_FOLDERS, IMAGE_FOLDERS)]
    if is_structural(labels.name) or is_structural(labels.path.parent.name):
        places.append(parent_of(labels.path))
    return _names_file(labels) or next(
        filter(None, map(_names_file, map(Folder, places[1:]))), None
    )


def _lists(folder: Folder) -> dict[str, Path]:
    """Return the image lists that a .data file names, and those with the usual names."""
    named = {
        path.stem: path
        for path in folder.files(".txt")
        if path.stem.isalpha() and split_kind(path.stem)
    }
    for settings in folder.files(".data"):
        for key, _, value in (line.partition("=") for line in fields.read_lines(settings)):
            if split_kind(split := key.strip()):
                if split == "valid":  # There is one validation split, however its file is named.
                    named.pop("val", None)
                named[split] = folder.path.joinpath(*path_parts(value)[-1:])
    return {
        name: path
        for name, path in named.items()
        if not path.is_file() or (fields.read_lines(path) and not has_signature(path, SIGNATURE))
    }


def _names_file(folder: Folder) -> Path | None:
    for ending in _NAME_FILES:
        files = list(folder.files(ending))
        files = [path for path in files if path.name == ending] or files
        if len(files) > 1:
            raise InputError(
                f"{folder.path}: two lists of class names, {files[0].name} and {files[1].name}"
            )
        if files:
            return files[0]
    return None


def _rows(names_file: Path) -> YoloRows:
    names = [line.strip() for line in read_text(names_file).rstrip().splitlines()]
    if "" in names:
        raise InputError(
            f"{names_file}, line {names.index('') + 1}: a blank line makes the class ids ambiguous"
        )
    return YoloRows(_studio_ids(names_file, names) or dict(enumerate(names)))


def _studio_ids(names_file: Path, names: list[str]) -> dict[int, str]:
    """Return the class ids in Label Studio's notes, if those list the same names.

    A project may choose its ids, and then they are not the line numbers of `classes.txt`.
    """
    path = names_file.with_name(_STUDIO_NOTES)
    if not (path.is_file() and has_signature(path, re.compile(rb'\A\s*\{.*"categories"', re.S))):
        return {}
    with reading(path):
        rows = fields.records(read_json(path).get("categories"), "categories")
        if [str(row.get("name")).strip() for row in rows] != names:
            return {}
        ids = [fields.whole_number(row.get("id"), "the id of a category") for row in rows]
        if len(set(ids)) < len(ids):
            raise ValueError("two categories have the same id, so their labels are ambiguous")
    return dict(sorted(zip(ids, names, strict=True)))


def _read_listed(names_file: Path, image_list: Path, finder: ImageFinder) -> Listing:
    root = image_list.parent
    places = [
        root / f"obj_{image_list.stem}_data",
        root / "labels" / finder.split,
        root / "labels",
        root,
    ]
    return read_parts(listed_parts(image_list, [root], places, finder), _rows(names_file))


def _read_folder(names_file: Path | None, labels: Path, finder: ImageFinder) -> Listing:
    if names_file is None:
        raise InputError(
            f"{labels}: it has no classes.txt, and those of its neighbours differ. Choose a folder "
            "with --split, or add the file"
        )
    rows, folders = _rows(names_file), finder.near(labels)
    pairing = Pairing.first(((folder, labels) for folder in folders), rows.files)
    if pairing is None:
        raise InputError(
            f"{labels}: found no images with label files; tried {tried(folders)}. {USE_IMAGES}"
        )
    return read_parts([Part(pairing.images, [labels])], rows)
