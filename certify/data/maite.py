"""Datasets that follow MAITE's object detection protocol. The `maite` package is not imported.

Evidence is keyed by the bytes of image files, and later commands read those files again. So a
MAITE dataset is first saved as lossless images with COCO labels.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import numpy as np

from certify.data.dataset import Dataset
from certify.data.drawing import save_image
from certify.data.formats import AnyPath, read_dataset
from certify.data.images import ImageFile
from certify.errors import InputError
from certify.files import write_whole
from certify.overwriting import STAMP, FileType, check_output
from detectors.maite import class_names
from detectors.maite_images import as_array, from_maite
from detectors.protocol import Pixels
from detectors.settings import PixelFormat

_LABEL_FILE = "labels.json"
_IMAGES_SAMPLED = 16
# Images that were normalised by mean and deviation stay below this. They are refused as "0 to 1".
_BRIGHTER_THAN_NORMALISED = 16


class MaiteDataset(Protocol):
    """What patchcert uses of a `maite.protocols.object_detection.Dataset`."""

    @property
    def metadata(self) -> Mapping[str, Any]:
        """The dataset's `id`, and its class names under `index2label`."""

    def __getitem__(self, index: int, /) -> tuple[Any, Any, Mapping[str, Any]]:
        """Return a `C x H x W` image, its `boxes` and `labels`, and its metadata."""

    def __len__(self) -> int:
        """Return the number of images."""


Data = AnyPath | MaiteDataset


def dataset_name(dataset: MaiteDataset) -> str:
    """Return the dataset's id, in a form that can name a folder.

    Raises:
        InputError: If the object is not a MAITE dataset.
    """
    metadata = getattr(dataset, "metadata", None)
    indexed = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    if not (indexed and isinstance(metadata, Mapping) and "id" in metadata):
        raise InputError(
            f"a {type(dataset).__name__} object is not a dataset. Give a path, or a MAITE dataset, "
            "which has a length, items, and `metadata` with an `id`"
        )
    return _file_name(metadata["id"])


def pixel_format_of(dataset: MaiteDataset) -> PixelFormat:
    """Return the format of a dataset's images, judged by the first few."""
    with _reading(dataset):
        for index in range(min(len(dataset), _IMAGES_SAMPLED)):
            image = as_array(dataset[index][0])
            if image.dtype.kind != "f":
                return "uint8"
            if image.max() > _BRIGHTER_THAN_NORMALISED:
                return "float_0_255"
    return "float_0_1"


def read_maite(dataset: MaiteDataset, parent: Path, limit: int | None) -> Dataset:
    """Call `save_maite`, and read the dataset from the files."""
    folder = save_maite(dataset, parent, limit)
    saved = read_dataset(folder / _LABEL_FILE, images=folder)
    return replace(saved, format="MAITE", source=str(folder), split=None)


@contextmanager
def as_path(data: Data | None) -> Iterator[AnyPath | None]:
    """Yield a path unchanged, or a temporary folder that holds a MAITE dataset."""
    if isinstance(data, str | os.PathLike | None):
        yield data
    else:
        with TemporaryDirectory() as parent:
            yield save_maite(data, Path(parent))


def save_maite(dataset: MaiteDataset, parent: Path, limit: int | None = None) -> Path:
    """Save a dataset in a folder under `parent`, and return that folder.

    Args:
        dataset: The MAITE dataset. Every image is fetched again, so a change is never missed.
        parent: Where to make the folder, which is named after the dataset's id.
        limit: Save only the first `limit` images.

    Raises:
        InputError: If the dataset is malformed, or the folder holds a file that would be replaced
            and that patchcert did not write.
    """
    folder = parent / dataset_name(dataset)
    check_output(folder / _LABEL_FILE, FileType.SAVED_LABELS)
    white = 255 if pixel_format_of(dataset) == "float_0_255" else 1
    with _reading(dataset):
        names, count = class_names(dataset.metadata), len(dataset)
    images, annotations = [], []
    for index in range(count)[:limit]:
        with _reading(dataset, f", item {index}"):
            image, target, facts = dataset[index]
            pixels = from_maite(image, white)
            annotations += _annotations(target, index, names)
            images.append(_image_row(index, count, facts))
        _save_if_changed(pixels, folder / images[-1]["file_name"])
    document = {
        "info": {"description": STAMP},
        "images": images,
        "annotations": annotations,
        "categories": [{"id": index, "name": name} for index, name in names.items()],
    }
    write_whole(folder / _LABEL_FILE, json.dumps(document))
    return folder


@contextmanager
def _reading(dataset: MaiteDataset, place: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the user's code can raise anything
        kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
        raise InputError(f"the dataset {dataset_name(dataset)}{place}: {kind}{error}") from error


def _file_name(identifier: object) -> str:
    """An id is often a path. Its folders are private, and must not decide where a file goes."""
    name = PureWindowsPath(str(identifier)).name  # this splits at both kinds of slash
    return re.sub(r"[^\w.-]+", "_", name)[-50:].strip(".") or "unnamed"


def _image_row(index: int, count: int, facts: Mapping[str, Any]) -> dict[str, Any]:
    attributes = {
        str(key): value.item() if getattr(value, "shape", None) == () else value
        for key, value in facts.items()
    }
    name = _file_name(attributes.pop("id"))
    clip = attributes.pop("clip", None)
    return {
        "id": index,
        # The number keeps the dataset's order, and keeps images with the same id apart.
        "file_name": f"{index:0{max(6, len(str(count)))}}-{name}.png",
        "video_id": None if clip is None else str(clip),
        "attributes": {
            key: value
            for key, value in attributes.items()
            if isinstance(value, int | float)
            or (isinstance(value, str) and not PureWindowsPath(value).root)
        },
    }


def _annotations(target: Any, image: int, names: Mapping[int, str]) -> list[dict[str, Any]]:
    boxes, labels = as_array(target.boxes).astype(np.float64), as_array(target.labels).ravel()
    if (boxes.size or labels.size) and boxes.shape != (len(labels), 4):
        raise ValueError(f"it has boxes {boxes.shape} and {len(labels)} labels; expected (n, 4)")
    if not np.isfinite(boxes).all():
        raise ValueError("it has a box with a corner that is not a finite number")
    if unnamed := [label for label in labels.tolist() if label not in names]:
        raise ValueError(f"it has the label {unnamed[0]!r}, which is not in `index2label`")
    return [
        {"image_id": image, "category_id": int(label), "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for (x1, y1, x2, y2), label in zip(boxes.reshape(-1, 4).tolist(), labels, strict=True)
    ]


def _save_if_changed(pixels: Pixels, path: Path) -> None:
    # An unchanged image keeps its bytes, and so its evidence, even if the PNG encoder has changed.
    check_output(path, FileType.IMAGE)
    if not (FileType.IMAGE.matches(path) and np.array_equal(ImageFile.read(path).decode(), pixels)):
        save_image(pixels, path)
