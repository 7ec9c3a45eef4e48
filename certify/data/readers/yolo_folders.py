"""Finding the label files of YOLO images, for the Ultralytics and Darknet layouts."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from certify.data import fields
from certify.data.entries import Entry, Listing
from certify.data.folders import IMAGE_FOLDERS, counterparts, parent_of
from certify.data.locate import ImageFinder, ImageFolder
from certify.data.names import path_parts
from certify.data.paired import Pairing, check_orphans
from certify.data.readers.yolo_labels import YoloRows


class Part(NamedTuple):
    """Images that share a label folder.

    Attributes:
        folder: The folder of the images.
        label_folders: Where their label files may be, the most likely first.
        images: The images that belong to the split, or None if all in the folder do.
    """

    folder: ImageFolder
    label_folders: Sequence[Path]
    images: list[str] | None = None


def beside(images: Path) -> list[Path]:
    """List the places where the label files of an image folder usually are."""
    above = parent_of(images)
    swapped = counterparts(images, ("images", "jpegimages"), ("labels",))
    swapped += counterparts(images, IMAGE_FOLDERS, ("labels",)) if not swapped else []
    return [*swapped, images, above / "labels" / images.name, above / "labels"]


def listed_parts(
    image_list: Path, roots: Sequence[Path], label_folders: Sequence[Path], finder: ImageFinder
) -> list[Part]:
    """Find the images that a text file lists, and group them by folder.

    Args:
        image_list: The file, with one image path per line.
        roots: The folders that those paths may be relative to.
        label_folders: Further places for the label files.
        finder: Finds the images.
    """
    lines = fields.read_lines(image_list)
    found = finder.find(lines, image_list, [image_list.parent, *roots])
    groups: dict[str, list[str]] = defaultdict(list)
    first_line: dict[str, str] = {}
    for line, image in zip(lines, found, strict=True):
        groups[folder := os.path.dirname(image)].append(image)
        first_line.setdefault(folder, line)
    parts = []
    for folder, images in groups.items():
        places = [*beside(Path(folder)), *label_folders]
        if finder.given:  # The labels are still where the list would have them.
            written = path_parts(first_line[folder])[:-1]
            places = [*where_written(written, roots), *label_folders, *places]
        parts.append(Part(ImageFolder(Path(folder)), places, list(dict.fromkeys(images))))
    return parts


def where_written(image_folder: Sequence[str], roots: Sequence[Path]) -> list[Path]:
    """List the places for the labels of an image folder that is named, but need not exist."""
    swapped = [
        "labels" if part.lower() in ("images", "jpegimages") else part for part in image_folder
    ]
    return [
        root.joinpath(*parts[start:])
        for start in range(len(swapped))
        for parts in (swapped, image_folder)
        for root in roots
    ]


def read_parts(parts: Sequence[Part], rows: YoloRows) -> Listing:
    """Pair each part's images with their label files, and read those."""
    entries: dict[str, Entry] = {}
    orphans: set[Path] = set()
    paired: set[str] = set()
    for folder, places, images in parts:
        candidates = [(folder, place) for place in dict.fromkeys(places)]
        pairing = Pairing.first(candidates, rows.files)
        # Unmatched files in one of the less likely places may be the labels of other images.
        if pairing is None or not (pairing.files or pairing.labels in places[:2]):
            pairing = Pairing(*candidates[0], rows.files)
        new = [i for i in images or pairing.all_images() if i not in entries]
        entries |= {entry.image: entry for entry in pairing.entries(new)}
        orphans.update(pairing.orphans)
        paired.update(pairing.files.values())
    # Several parts may share one label folder.
    unmatched = sorted(path for path in orphans if str(path) not in paired)
    listed = list(entries.values())
    check_orphans(listed, unmatched)
    notes = rows.finish()
    if unmatched:
        notes.append(
            f"Label files left out, with no image in this split: {len(unmatched)}, "
            f"such as {unmatched[0].name}."
        )
    return Listing(listed, list(rows.names.values()), notes)
