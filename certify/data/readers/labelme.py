"""LabelMe's JSON, one file for each image. AnyLabeling writes the same."""

import math
import re
from pathlib import Path
from typing import Any

from certify.data import fields
from certify.data.attributes import attributes_of
from certify.data.dataset import Box, Label
from certify.data.entries import Entry, Source
from certify.data.folders import Folder
from certify.data.paired import LabelFiles, find_pairs
from certify.files import read_json, reading

# Some versions write the embedded image before the shapes.
_SIGNATURE = re.compile(rb'"(shapes|imageData)"\s*:')
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def find(folder: Folder) -> Source | None:
    """Recognise a folder with a LabelMe file for each labelled image."""
    return find_pairs("LabelMe", folder, LabelFiles(".json", _SIGNATURE, _read, _image_named))


def _document(path: Path) -> dict[str, Any]:
    document = read_json(path)
    with reading(path):
        if not isinstance(document, dict) or "shapes" not in document:
            raise ValueError("not LabelMe labels: there are no shapes")
    return document


def _image_named(path: Path) -> str:
    return str(_document(path).get("imagePath") or "")


def _read(path: Path, image: str) -> Entry:
    document = _document(path)
    labels: dict[object, Label] = {}
    left_out = []
    with reading(path):
        for position, shape in enumerate(fields.records(document["shapes"], "shapes")):
            kind = fields.text(shape.get("shape_type") or "polygon", "shape_type")
            if kind in _WITHOUT_AREA:
                left_out.append(kind)
            elif shape.get("label") != "_background_":
                label = _label(shape, kind)
                # Polygons of one class and group are the visible parts of one object.
                group = label.attributes.get("group_id") if kind == "polygon" else None
                key = position if group is None else (label.name, group)
                if key in labels:
                    label = label._replace(box=fields.enclosing([*label.box, *labels[key].box]))
                labels[key] = label
        size = fields.size(document.get("imageWidth"), document.get("imageHeight"))
        flags = attributes_of(fields.record(document.get("flags"), "flags").items(), "image")
    return Entry(image, list(labels.values()), path, size, attributes=flags, left_out=left_out)


def _label(shape: dict[str, Any], kind: str) -> Label:
    name = fields.text(shape.get("label"), "the label of a shape")
    box = _box(fields.points(shape.get("points"), f"the points of a {name}"), kind)
    if name == "__ignore__":
        return Label(None, box, "region")
    pairs = [("group_id", shape.get("group_id"))]
    for key in ("flags", "attributes"):
        pairs += fields.record(shape.get(key), key).items()
    is_difficult = fields.flag(shape.get("difficult"), "difficult")
    return Label(name, box, "difficult" if is_difficult else "object", None, attributes_of(pairs))


def _box(points: list[float], kind: str) -> Box:
    if kind == "circle" and len(points) == 4:  # the centre, and a point on the rim
        (x, y), radius = points[:2], math.dist(points[:2], points[2:])
        return x - radius, y - radius, x + radius, y + radius
    return fields.enclosing(points)
