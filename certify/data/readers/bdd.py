"""BDD100K's JSON labels."""

from functools import partial
from pathlib import Path
from typing import Any

from certify.data.attributes import as_value, attributes_of, valid_text
from certify.data.dataset import Label
from certify.data.entries import Entry, Listing, Source, number
from certify.data.locate import find_images
from certify.files import read_json, reading


def from_file(path: Path) -> Source:
    """Open one label file."""
    return Source("BDD100K", path, {"": partial(_read, path)})


def _read(path: Path, images: Path | None) -> Listing:
    frames = read_json(path)
    with reading(path):
        if not all(isinstance(frame, dict) and "name" in frame for frame in frames):
            raise ValueError("not BDD100K labels: expected a list of images, each with a name")
        folders = [images] if images else [path.parent / "images", path.parent]
        files = find_images([frame["name"] for frame in frames], folders, path)
        entries = [
            Entry(
                file,
                [_label(row) for row in frame.get("labels") or [] if row.get("box2d")],
                path,
                attributes=attributes_of((frame.get("attributes") or {}).items(), "image"),
                clip=frame.get("videoName"),
            )
            for frame, file in zip(frames, files, strict=True)
        ]
    classes = {str(label.name) for entry in entries for label in entry.labels or []}
    return Listing(sorted(classes), entries)


def _label(row: dict[str, Any]) -> Label:
    x1, y1, x2, y2 = (number(row["box2d"].get(side), side) for side in ("x1", "y1", "x2", "y2"))
    attributes = attributes_of((row.get("attributes") or {}).items())
    key = as_value(row.get("id"))
    return Label(
        valid_text(row["category"]),
        (x1, y1, x2, y2),
        "region" if attributes.get("crowd") else "object",
        None if isinstance(key, float) else key,
        attributes,
    )
