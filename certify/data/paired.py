"""Datasets that keep one label file beside each image's name: VOC and KITTI."""

import re
from collections.abc import Callable
from pathlib import Path

from certify.data.entries import Entry, Listing
from certify.data.images import list_files, list_images
from certify.data.locate import Stems, children, read_lines
from certify.errors import InputError

# Given a label file, its image if one has the same name, and all the images.
ReadOne = Callable[[Path, Path | None, Stems], Entry]


def image_sets(folder: Path) -> dict[str, Path]:
    """The lists of image names in `folder`, without VOC's per-class ones (`cat_val.txt`)."""
    lists = {path.stem: path for path in children(folder, ".txt")}
    return {
        name: path
        for name, path in lists.items()
        if not (
            "_" in name and re.match(r"\S+[ \t]+-?[01]\s*$", next(iter(read_lines(path)), "x 0"))
        )
    }


def read_pairs(
    label_folder: Path,
    suffix: str,
    read_one: ReadOne,
    image_folder: Path,
    image_set: Path | None,
    images: Path | None,
) -> Listing:
    image_folder = images or image_folder
    if not image_folder.is_dir():
        raise InputError(f"{image_folder}: no such folder; name the picture folder with --images")
    pictures = Stems(list_images(image_folder), image_folder)
    files = Stems((p for p in list_files(label_folder) if p.suffix.lower() == suffix), label_folder)
    names = list(dict.fromkeys(read_lines(image_set) if image_set else [*files, *pictures]))
    entries = [
        read_one(path, pictures.get(name), pictures) for name in names if (path := files.get(name))
    ]
    labelled = {entry.image for entry in entries}
    for name in names:
        if files.get(name):
            continue
        if not (image := pictures.get(name)):
            raise InputError(f"{image_set}: {name!r} has no image in {image_folder}")
        if image not in labelled:
            entries.append(Entry(image, None, label_folder / f"{name}{suffix}"))
    classes = {label.name for entry in entries for label in entry.labels or [] if label.name}
    return Listing(sorted(classes), entries)


def no_image(label_file: Path) -> InputError:
    return InputError(f"{label_file}: its image is missing; name the picture folder with --images")
