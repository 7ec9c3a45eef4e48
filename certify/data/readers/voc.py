"""Pascal VOC XML, with ImageSets or in plain folders as LabelImg and FiftyOne save it."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from certify.data import fields
from certify.data.attributes import shared_attributes
from certify.data.dataset import Label
from certify.data.entries import Entry, Source
from certify.data.folders import Folder
from certify.data.markup import read_xml
from certify.data.paired import LabelFiles, find_pairs
from certify.files import reading

_SIGNATURE = re.compile(rb"<annotation[\s>/]")
_SIDES = ("xmin", "ymin", "xmax", "ymax")


def find(folder: Folder) -> Source | None:
    """Recognise a folder with an XML file for each image."""
    kind = LabelFiles(".xml", _SIGNATURE, _read, _image_named, rival_suffix=".txt")
    return find_pairs("VOC", folder, kind)


def _image_named(path: Path) -> str:
    return read_xml(path, "annotation").findtext("filename") or ""


def _read(path: Path, image: str) -> Entry:
    root = read_xml(path, "annotation")
    with reading(path):
        size = fields.size(root.findtext("size/width"), root.findtext("size/height"))
        return Entry(image, [_label(node) for node in root.findall("object")], path, size)


def _label(node: Element) -> Label:
    values = {child.tag: child.text for child in node if not len(child)}
    name = fields.text(values.pop("name", None), "the <name> of an <object>")
    if (extra := node.find("attributes")) is not None:  # as CVAT writes them
        values |= {item.findtext("name") or "": item.findtext("value") for item in extra}
        values.pop("keyframe", None)
    if (corners := node.find("bndbox")) is None:
        raise ValueError(f"a {name} has no <bndbox>")
    try:
        x1, y1, x2, y2 = fields.numbers([corners.findtext(side) for side in _SIDES], "a side")
    except ValueError as error:
        raise ValueError(f"in the <bndbox> of a {name}, {error}") from error
    if x2 < x1 or y2 < y1:
        raise ValueError(f"the box of a {name} has a negative size")
    # VOC counts pixels from 1 and includes both ends.
    box = fields.rotated(
        (x1 - 1, y1 - 1, x2, y2), fields.number(values.pop("rotation", 0) or 0, "rotation")
    )
    is_difficult = fields.flag(values.get("difficult"), "<difficult>")
    attributes = shared_attributes(*values.items())
    return Label(name, box, "difficult" if is_difficult else "object", None, attributes)
