"""YOLO label files, which the Ultralytics and Darknet layouts share."""

import os
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

from certify.data.dataset import Label
from certify.data.entries import Entry, Listing, enclosing, number, read_rows
from certify.data.images import list_images
from certify.data.locate import Stems, children, find_images, read_lines

# A box may pass the border a little. Beyond this, the values cannot be fractions.
_LARGEST_FRACTION = 1.5
_NOT_LABELS = ("classes", "train", "val", "valid", "test", "readme")


def images_of(listed: Path, roots: list[Path], images: Path | None) -> list[Path]:
    """The images in a folder, or those that a text file names."""
    if listed.is_dir():
        return list_images(listed)
    return find_images(read_lines(listed), [images] if images else [listed.parent, *roots], listed)


def read_labels(
    images: list[Path],
    names: Mapping[int, str],
    keypoints: bool = False,
    folder: Path | None = None,
) -> Listing:
    """`folder` holds the labels where they lie neither beside the images nor under `labels`."""

    @cache
    def files_in(place: Path) -> Stems:
        return Stems((p for p in children(place, ".txt") if p.name != "classes.txt"), place)

    @cache
    def label_files(image_folder: str) -> tuple[Path, Stems]:
        places = _label_folders(Path(image_folder)) + ([folder] if folder else [])
        place = next((place for place in places if any(files_in(place))), places[0])
        return place, files_in(place)

    images = list(dict.fromkeys(images))
    parents = [os.path.dirname(image) for image in images]
    parse = partial(_label, names=names, keypoints=keypoints)
    entries = []
    for image, parent in zip(images, parents, strict=True):
        place, files = label_files(parent)
        path = files.get(image.stem)
        labels = read_rows(path, parse) if path else None
        entries.append(Entry(image, labels, path or place / f"{image.stem}.txt", in_fractions=True))
    orphans = [
        path
        for files in {label_files(parent)[1] for parent in set(parents)}
        for path in files.unused()
        if path.stem.lower() not in _NOT_LABELS
    ]
    notes = (
        [
            "Label files left out, with no image in this split: "
            f"{len(orphans)}, such as {min(orphans)}."
        ]
        if orphans
        else []
    )
    return Listing(list(dict.fromkeys(names.values())), entries, notes)


def _label_folders(image_folder: Path) -> list[Path]:
    nearby = [image_folder, image_folder / "labels", image_folder.parent / "labels"]
    parts = image_folder.absolute().parts
    for index in reversed(range(len(parts))):
        if parts[index].lower() in ("images", "jpegimages"):
            swapped = [
                Path(*parts[:index], name, *parts[index + 1 :]) for name in ("labels", "Labels")
            ]
            return [*swapped, *nearby]
    return nearby


def _label(written: list[str], names: Mapping[int, str], keypoints: bool) -> Label:
    row = [number(value, "a value") for value in written]
    class_id, *values = row[:5] if keypoints else row
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            f"{len(row)} values; a row is a class and then a box (4 values) or a polygon "
            "(6 or more, in pairs). Keypoints need kpt_shape in the YAML"
        )
    if not class_id.is_integer() or int(class_id) not in names:
        raise ValueError(f"class {class_id:g} has no name")
    if (largest := max(map(abs, values))) > _LARGEST_FRACTION:
        raise ValueError(
            f"{largest:g} looks like pixels; values must be fractions of the image's size"
        )
    if len(values) > 4:
        return Label(names[int(class_id)], enclosing(values))
    x, y, width, height = values
    if min(width, height) < 0:
        raise ValueError("the box has a negative size")
    return Label(
        names[int(class_id)], (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    )
