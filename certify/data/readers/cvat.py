"""CVAT's XML for images."""

from collections import Counter
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from certify.data.dataset import Box, Label
from certify.data.entries import Entry, Listing, Source, enclosing, number, rotated
from certify.data.locate import find_images
from certify.data.markup import read_xml
from certify.errors import InputError
from certify.files import reading


def from_file(path: Path) -> Source:
    root = read_xml(path, "annotations")
    if root.find("track") is not None:
        raise InputError(f"{path}: it holds video tracks; export the task as 'CVAT for images'")
    subsets = {node.get("subset", "") for node in root.findall("image")} or {""}
    return Source(
        "CVAT", path, {name: partial(_read, path, root, name) for name in sorted(subsets)}
    )


def find(folder: Path) -> Source | None:
    path = folder / "annotations.xml"
    return from_file(path) if path.is_file() else None


def _read(path: Path, root: Element, subset: str, images: Path | None) -> Listing:
    nodes = [node for node in root.findall("image") if node.get("subset", "") == subset]
    folders = [path.parent / "images" / subset, path.parent / "images", path.parent]
    files = find_images(
        [node.get("name", "") for node in nodes], [images] if images else folders, path
    )
    classes = [(name.text or "").strip() for name in root.findall("meta/*/labels/label/name")]
    entries = []
    skipped: Counter[str] = Counter()
    for node, file in zip(nodes, files, strict=True):
        with reading(f"{path}, image {node.get('name')}"):
            labels = []
            for shape in node:
                if (box := _box(shape)) is None:
                    skipped[shape.tag] += 1
                elif name := shape.get("label", "").strip():
                    labels.append(Label(name, box))
                else:
                    raise ValueError(f"a <{shape.tag}> has no label")
            size = number(node.get("width", 0), "width"), number(node.get("height", 0), "height")
        classes += [str(label.name) for label in labels]
        entries.append(Entry(file, labels, path, size))
    notes = [
        f"Left out {count} <{tag}> shapes, which enclose no area." for tag, count in skipped.items()
    ]
    return Listing(list(dict.fromkeys(filter(None, classes))), entries, notes)


def _box(shape: Element) -> Box | None:
    def values(*names: str) -> list[float]:
        return [number(shape.get(name), f"{name} of a <{shape.tag}>") for name in names]

    match shape.tag:
        case "box":
            x1, y1, x2, y2 = values("xtl", "ytl", "xbr", "ybr")
        case "ellipse":
            x, y, x_radius, y_radius = values("cx", "cy", "rx", "ry")
            x1, y1, x2, y2 = x - x_radius, y - y_radius, x + x_radius, y + y_radius
        case "mask":
            x1, y1, width, height = values("left", "top", "width", "height")
            x2, y2 = x1 + width, y1 + height
        case "polygon":
            points = shape.get("points", "").replace(";", ",").split(",")
            if len(points) < 6 or len(points) % 2:
                raise ValueError("a <polygon> needs three or more x,y points")
            x1, y1, x2, y2 = enclosing([number(value, "a polygon's point") for value in points])
        case _:
            return None
    return rotated((x1, y1, x2, y2), number(shape.get("rotation", 0), "rotation"))
