"""Datasets that have one folder of images per class."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from random import Random
from typing import TypeVar

from certify.data.folders import subfolders
from certify.data.images import is_image, list_images
from certify.errors import InputError

TRAINING = ("train", "training", "training_set")
VALIDATION = ("val", "valid", "validation", "validation_set", "test", "testing", "test_set")

Item = TypeVar("Item")


@dataclass(frozen=True)
class Collection:
    """The image files of one split, by class name."""

    folder: Path
    by_class: dict[str, list[Path]]

    @staticmethod
    def read(folder: Path) -> "Collection":
        """List the images in each class folder. Classes without images are left out."""
        by_class = {name: list_images(path) for name, path in _by_name(folder).items()}
        if loose := sorted(filter(is_image, os.listdir(folder))):
            raise InputError(
                f"{folder / loose[0]}: this image is in no class's folder. DATA must hold one "
                "folder of images per class"
            )
        if not any(by_class.values()):
            raise InputError(f"{folder}: found no folders of images")
        return Collection(folder, {name: paths for name, paths in by_class.items() if paths})


def _by_name(folder: Path) -> dict[str, Path]:
    # macOS stores accents apart from their letters.
    return {unicodedata.normalize("NFC", path.name): path for path in subfolders(folder)}


def splits_of(data: Path) -> dict[str, Path]:
    """Return the split folders in `data`, or nothing if its subfolders are the classes."""
    inside = _by_name(data)
    named = (path for name, path in inside.items() if name.lower() in TRAINING + VALIDATION)
    # A class can be called `train`, but then it holds images and not only folders.
    is_split = any(subfolders(p) and not any(map(is_image, os.listdir(p))) for p in named)
    return inside if is_split else {}


def read_collection(data: Path, split: str | None, usual: Sequence[str]) -> Collection:
    """Read the given split, or the first of the `usual` ones, or `data` itself if it has none."""
    splits = {name.lower(): path for name, path in splits_of(data).items()}
    if not splits and split is None:
        return Collection.read(data)
    for name in [split.lower()] if split else usual:
        if name in splits:
            return Collection.read(splits[name])
    raise InputError(
        f"{data}: no split {split or usual[0]!r}; it has {', '.join(splits) or 'only classes'}"
    )


def evenly(groups: Iterable[Sequence[Item]]) -> list[Item]:
    """Take one item from each group in turn, so that any prefix is as balanced as possible."""
    return [item for item in chain.from_iterable(zip_longest(*groups)) if item is not None]


def labelled(
    collection: Collection, labels: dict[str, int], limit: int | None = None, seed: int = 0
) -> list[tuple[Path, int]]:
    """Return a random sample that is balanced across labels, and across each label's folders."""
    rng, folders = Random(seed), defaultdict(list)
    for name, paths in collection.by_class.items():
        folders[labels[name]].append([(p, labels[name]) for p in rng.sample(paths, len(paths))])
    by_label = [evenly(rng.sample(groups, len(groups))) for groups in folders.values()]
    return evenly(rng.sample(by_label, len(by_label)))[:limit]
