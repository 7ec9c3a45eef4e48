"""Pairing images with label files by name, for the formats that keep one file per image."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from certify.data.entries import Entry, Listing, Source
from certify.data.fields import read_lines
from certify.data.folders import (
    LABEL_FOLDERS,
    Folder,
    has_signature,
    label_folders,
    other_splits,
    split_kind,
)
from certify.data.images import relative_files
from certify.data.locate import USE_IMAGES, ImageFinder, ImageFolder, tried
from certify.data.names import path_parts
from certify.errors import InputError

_PER_CLASS_LIST = re.compile(rb"\A\s*(\S+[ \t]+-?[01][ \t]*([\r\n]|\Z)|\Z)")


@dataclass(frozen=True)
class LabelFiles:
    """How to recognise and read a format's label files.

    Attributes:
        suffix: Their suffix, in lower case.
        signature: A pattern near the start of a label file, which a README does not have.
        read: Reads one file, given its path and the path of its image.
        image_named: Returns the image name that a file states itself, or "". It is the second
            choice after the file's own name, because it goes stale when files are renamed.
        rival_suffix: The suffix of YOLO labels, if the same tool may have saved some of those.
    """

    suffix: str
    signature: re.Pattern[bytes]
    read: Callable[[Path, str], Entry]
    image_named: Callable[[Path], str] = lambda path: ""
    rival_suffix: str = ""

    def are_in(self, folder: Folder) -> bool:
        """Return whether such files are directly in the folder."""
        return folder.holds(self.suffix, self.signature)


class Pairing:
    """The label file of each image in a folder.

    Attributes:
        files: The label file of each image that has one, by the image's absolute path.
        orphans: The label files that match no image.
    """

    def __init__(self, images: ImageFolder, labels: Path, kind: LabelFiles) -> None:
        self.images, self.labels, self._kind = images, labels, kind
        self.files: dict[str, str] = {}
        self.orphans: list[Path] = []
        names = relative_files(labels, self._is_label) if os.path.isdir(labels) else []
        folder, length = os.path.join(os.path.abspath(labels), ""), len(kind.suffix)
        unmatched = [
            name
            for name in names
            if not self._pair(folder + name, images.index.find(name[:-length]))
        ]
        if unmatched and not other_splits(labels):  # All the splits may share these labels.
            others = [ImageFolder(path).index for path in other_splits(images.path)]
            unmatched = [n for n in unmatched if not any(o.find(n[:-length]) for o in others)]
        for name in unmatched:
            if has_signature(path := Path(folder + name), kind.signature):
                stated = path_parts(kind.image_named(path))
                if not (stated and self._pair(str(path), images.index.find_name(stated[-1]))):
                    self.orphans.append(path)

    @staticmethod
    def first(candidates: Iterable[tuple[ImageFolder, Path]], kind: LabelFiles) -> "Pairing | None":
        """Pair the first image folder and label folder that fit each other.

        If none do, return the first attempt that found label files, or else None.
        """
        fallback = None
        for images, labels in candidates:
            if images.names:
                pairing = Pairing(images, labels, kind)
                if pairing.files:
                    return pairing
                if pairing.orphans and not fallback:
                    fallback = pairing
        return fallback

    def all_images(self) -> list[str]:
        """List the folder's images, except those whose labels are in another split's folder."""
        images = [self.images.absolute(name) for name in self.images.names]
        if len(images) == len(self.files) or other_splits(self.images.path):
            return images
        others = [Pairing(self.images, path, self._kind) for path in other_splits(self.labels)]
        return [i for i in images if i in self.files or not any(i in o.files for o in others)]

    def entries(self, images: Sequence[str]) -> list[Entry]:
        """Read the label files of these images. One that has none is marked as such."""
        return [
            self._kind.read(Path(file), image)
            if (file := self.files.get(image))
            else self._unlabelled(Path(image))
            for image in images
        ]

    def _unlabelled(self, image: Path) -> Entry:
        kind = self._kind
        if kind.rival_suffix and image.with_suffix(kind.rival_suffix).exists():
            raise InputError(
                f"{image}: it has YOLO labels, where the other images have {kind.suffix} files"
            )
        return Entry(str(image), None, self.labels / f"{image.stem}{kind.suffix}")

    def _is_label(self, name: str) -> bool:
        return name.lower().endswith(self._kind.suffix) and name != "classes.txt"

    def _pair(self, file: str, found: list[int]) -> bool:
        if (image := self.images.only(found, file)) is None:
            return False
        if (other := self.files.setdefault(image, file)) != file:
            raise InputError(f"{other} and {file} both label the image {image}; remove one")
        return True


def check_orphans(entries: list[Entry], orphans: list[Path]) -> None:
    """Refuse label files without an image beside images without a label file.

    A misnamed label file would otherwise turn its image into background, and its objects
    would silently leave the results.
    """
    unlabelled = [entry.image for entry in entries if entry.labels is None]
    if orphans and unlabelled:
        meant = next((i for i in unlabelled if Path(i).stem in orphans[0].name), unlabelled[0])
        raise InputError(
            f"{orphans[0]}: this label file matches no image, while {Path(meant).name} has no "
            f"label file. Label files without an image: {len(orphans)}; images without a label "
            f"file: {len(unlabelled)}. Name each label file after its image, such as "
            f"{Path(meant).stem}{orphans[0].suffix}, or remove it. Give a background image a "
            "label file without objects"
        )


def find_pairs(
    format: str, root: Folder, kind: LabelFiles, holds: Callable[[Folder], bool] | None = None
) -> Source | None:
    """Recognise a dataset whose label files name their classes.

    Args:
        format: The name of the format.
        root: The dataset's folder. Lists of image names in `ImageSets` define its splits.
        kind: The format's label files.
        holds: Whether a folder has such files, where their signature is not enough to tell.
    """
    if not (folders := label_folders(root, holds or kind.are_in)):
        return None
    lists = _image_sets(root)
    if lists and not any(map(split_kind, folders)):
        # CVAT keeps the images' subfolders, and its lists name them.
        for labels in root.named(*LABEL_FOLDERS):
            if all(part.path.is_relative_to(labels.path) for part in folders.values()):
                folders = {"": labels}
    if len(folders) == 1:
        ((name, labels),) = folders.items()
        # KITTI's test list names unlabelled frames, whose names repeat the training ones.
        if labels.name == "label_2":
            lists.pop("test", None)
        if lists:
            readers = {
                split: partial(_read_listed, kind, labels.path, name, path)
                for split, path in lists.items()
            }
            return Source(format, root.path, readers)
    return Source(
        format, root.path, {name: partial(_read_all, kind, f.path) for name, f in folders.items()}
    )


def _image_sets(root: Folder) -> dict[str, Path]:
    """Return the lists of image names, without VOC's per-class ones (`cat_val.txt`)."""
    for sets in root.named("imagesets"):
        for folder in [*sets.named("main"), sets]:
            lists = {
                path.stem: path
                for path in folder.files(".txt")
                if not ("_" in path.stem and has_signature(path, _PER_CLASS_LIST))
            }
            if lists:
                return lists
    return {}


def _pairing(kind: LabelFiles, labels: Path, finder: ImageFinder) -> Pairing:
    folders = finder.near(labels)
    first = next(
        (p for p in Folder(labels).files(kind.suffix) if has_signature(p, kind.signature)), None
    )
    # LabelMe records where the images were, relative to the label file.
    if first and not finder.given and (stated := path_parts(kind.image_named(first))[:-1]):
        folders.append(ImageFolder(labels.joinpath(*stated), recursive=False))
    if pairing := Pairing.first(((folder, labels) for folder in folders), kind):
        return pairing
    raise InputError(
        f"{labels}: found no images for these labels; tried {tried(folders)}. {USE_IMAGES}"
    )


def _read_all(kind: LabelFiles, labels: Path, finder: ImageFinder) -> Listing:
    pairing = _pairing(kind, labels, finder)
    entries = pairing.entries(pairing.all_images())
    check_orphans(entries, pairing.orphans)
    if pairing.orphans:
        raise InputError(
            f"{pairing.orphans[0]}: its image is missing from {pairing.images.path}. {USE_IMAGES}"
        )
    return Listing(entries)


def _read_listed(
    kind: LabelFiles, labels: Path, part: str, image_set: Path, finder: ImageFinder
) -> Listing:
    pairing = _pairing(kind, labels, finder.within(part) if part else finder)
    folder = pairing.images
    # A list may name a label file whose image has another name.
    by_file = {
        os.path.splitext(os.path.basename(f))[0]: image for image, f in pairing.files.items()
    }
    images = []
    for name in read_lines(image_set):
        found = folder.find("/".join(path_parts(name)), image_set)
        if not (image := found or by_file.get(name)):
            raise InputError(f"{image_set}: {name!r} has no image in {folder.path}. {USE_IMAGES}")
        images.append(image)
    entries = pairing.entries(list(dict.fromkeys(images)))
    check_orphans(entries, pairing.orphans)
    return Listing(entries)
