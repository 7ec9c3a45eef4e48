"""COCO JSON, in the official, Roboflow and CVAT layouts."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from certify.data.dataset import Label
from certify.data.entries import Entry, Listing, Source, flag, number, rotated
from certify.data.locate import children, find_images, subfolders
from certify.errors import InputError
from certify.files import read_json, reading

_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")


def from_file(path: Path) -> Source:
    return Source("COCO", path, {_split_name(path): partial(_read, path)})


def find(folder: Path) -> Source | None:
    files = [
        path
        for parent in [folder, *subfolders(folder)]
        for path in children(parent, ".json")
        if not path.name.startswith(_OTHER_TASKS)
        and (parent.name.lower() == "annotations" or _looks_like_coco(path))
    ]
    names = [_split_name(path) for path in files]
    if len(set(names)) < len(names):
        raise InputError(f"{folder}: give one of the COCO files {', '.join(map(str, files[:6]))}")
    splits = {name: partial(_read, path) for name, path in zip(names, files, strict=True)}
    return Source("COCO", folder, dict(splits)) if files else None


def _looks_like_coco(path: Path) -> bool:
    return bool(
        re.match(
            r"(?i)_?(instances|annotations?|coco|labels|result|train|val|test)\b|.*\.coco|instances_",
            path.stem,
        )
    )


def _split_name(path: Path) -> str:
    if re.fullmatch(r"(?i)_?(annotations?|instances|labels|coco|result)(\.coco)?", path.stem):
        return path.absolute().parent.name
    return path.stem.removeprefix("instances_")


def _read(path: Path, images: Path | None) -> Listing:
    document = read_json(path)
    with reading(path):
        if not isinstance(document, dict):
            raise ValueError("not COCO labels: expected images, annotations and categories")
        categories = {
            key: _text(row, "name") for key, row in _by_id(document, "categories").items()
        }
        records = _by_id(document, "images")
        labels: dict[str, list[Label]] = {key: [] for key in records}
        _by_id(document, "annotations", optional=True)
        for position, row in enumerate(document["annotations"]):
            try:
                image, label = _annotation(row, categories)
                if image not in labels:
                    raise ValueError(f"image_id {image} is not among the images")
            except ValueError as error:
                raise ValueError(f"annotation {row.get('id', position)}: {error}") from error
            labels[image].append(label)
        written = [_text(row, "file_name") for row in records.values()]
        sizes = [_size(row) for row in records.values()]
    files = find_images(written, [images] if images else _picture_folders(path), path)
    entries = [
        Entry(file, found, path, size)
        for file, found, size in zip(files, labels.values(), sizes, strict=True)
    ]
    return Listing(list(dict.fromkeys(categories.values())), entries)


def _picture_folders(path: Path) -> list[Path]:
    here, split = path.parent, _split_name(path)
    above = here.parent if here.name not in ("", "..") else here / ".."
    for_split = [root / name for root in (here, above) for name in (split, f"images/{split}")]
    general = [
        root / name for root in (here, above) for name in ("", "images", "data", "JPEGImages")
    ]
    return [here, *for_split, *general] if split == here.name else [*for_split, *general]


def _by_id(
    document: dict[str, Any], section: str, optional: bool = False
) -> dict[str, dict[str, Any]]:
    rows = document.get(section)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise ValueError(f"not COCO labels: {section!r} must be a list of objects")
    by_id = {}
    for row in rows:
        if optional and row.get("id") is None:
            continue
        if (key := _text(row, "id")) in by_id:
            raise ValueError(f"two {section} have the id {key}")
        by_id[key] = row
    return by_id


def _text(row: dict[str, Any], key: str) -> str:
    value = row.get(key)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | float) or not (text := str(value).strip()):
        raise ValueError(f"no {key} in {str(row)[:80]}")
    return text.encode().decode()  # refuses half of a surrogate pair, which no report could hold


def _size(row: dict[str, Any]) -> tuple[float, float]:
    width, height = (
        number(row.get(side) or 0, f"{side} of image {row['id']}") for side in ("width", "height")
    )
    return width, height


def _annotation(row: dict[str, Any], categories: dict[str, str]) -> tuple[str, Label]:
    if (category := _text(row, "category_id")) not in categories:
        raise ValueError(f"category_id {category} is not among the categories")
    if not isinstance(bbox := row.get("bbox"), list) or len(bbox) != 4:
        raise ValueError("bbox must be [x, y, width, height]")
    x, y, width, height = (number(value, "a bbox value") for value in bbox)
    box = (x, y, x + width, y + height)
    if isinstance(attributes := row.get("attributes"), dict):
        box = rotated(box, number(attributes.get("rotation", 0), "rotation"))
    crowd = flag(row.get("iscrowd"), "iscrowd")
    return _text(row, "image_id"), Label(categories[category], box, "region" if crowd else "object")
