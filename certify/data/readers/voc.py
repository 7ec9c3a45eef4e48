"""Pascal VOC XML, with ImageSets or loose in a folder as LabelImg saves it."""

from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from certify.data.dataset import Label
from certify.data.entries import Entry, Listing, Source, flag, number
from certify.data.locate import Stems, as_path, children, subfolders
from certify.data.markup import read_xml
from certify.data.paired import image_sets, no_image, read_pairs
from certify.errors import InputError
from certify.files import reading

_LABEL_FOLDERS = ("annotations", "labels", "xmls")
_IMAGE_FOLDERS = ("jpegimages", "images", "imgs")


def find(folder: Path) -> Source | None:
    if not (layout := _layout(folder)):
        parts = {part.name: found for part in subfolders(folder) if (found := _layout(part))}
        splits = {name: partial(_reader(*found), None) for name, found in parts.items()}
        return Source("VOC", folder, dict(splits)) if splits else None
    sets = image_sets(folder / "ImageSets" / "Main") or image_sets(folder / "ImageSets")
    splits = {name: partial(_reader(*layout), path) for name, path in sets.items()}
    return Source("VOC", folder, dict(splits or {"": partial(_reader(*layout), None)}))


def _layout(folder: Path) -> tuple[Path, Path] | None:
    """Where the labels and the images are."""
    inside = {part.name.lower(): part for part in subfolders(folder)}
    images = next((inside[name] for name in _IMAGE_FOLDERS if name in inside), folder)
    for labels in [*(inside[name] for name in _LABEL_FOLDERS if name in inside), folder]:
        if children(labels, ".xml"):
            return labels, images
    return None


def _reader(labels: Path, images: Path) -> partial[Listing]:
    return partial(_read, labels, images)


def _read(labels: Path, usual_images: Path, image_set: Path | None, images: Path | None) -> Listing:
    listing = read_pairs(labels, ".xml", _read_one, usual_images, image_set, images)
    for entry in listing.entries:
        if entry.labels is None and entry.image.with_suffix(".txt").exists():
            raise InputError(f"{entry.image}: it has YOLO labels, where other images have VOC ones")
    return listing


def _read_one(path: Path, namesake: Path | None, pictures: Stems) -> Entry:
    root = read_xml(path, "annotation")
    # <filename> goes stale when files are renamed, so it comes second.
    image = namesake or pictures.get(as_path(root.findtext("filename") or "").name)
    if image is None:
        raise no_image(path)
    with reading(path):
        width, height = (
            number((root.findtext(f"size/{side}") or "").strip() or 0, side)
            for side in ("width", "height")
        )
        return Entry(
            image, [_label(node) for node in root.findall("object")], path, (width, height)
        )


def _label(node: Element) -> Label:
    if not (name := (node.findtext("name") or "").strip()):
        raise ValueError("an <object> has no <name>")
    x1, y1, x2, y2 = (
        number(node.findtext(f"bndbox/{side}"), f"<{side}> of a {name}")
        for side in ("xmin", "ymin", "xmax", "ymax")
    )
    if x2 < x1 or y2 < y1:
        raise ValueError(f"the box of a {name} has a negative size")
    difficult = flag(node.findtext("difficult"), "<difficult>")
    # VOC counts pixels from 1 and includes both ends.
    return Label(name, (x1 - 1, y1 - 1, x2, y2), "difficult" if difficult else "object")
