"""A CSV file with one box per row, as Roboflow exports it for TensorFlow or for RetinaNet."""

import os
import re
from collections import Counter
from functools import partial
from pathlib import Path

from certify.data import fields
from certify.data.attributes import shared_attributes
from certify.data.dataset import Label
from certify.data.entries import Entry, Listing, Source, counted_notes, with_images
from certify.data.folders import Folder, by_split, has_signature, label_files, split_in_name
from certify.data.locate import ImageFinder, ImageFolder
from certify.data.tables import read_headless_table, read_table
from certify.errors import InputError

_ROBOFLOW_NAME = "_annotations.csv"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = ("filename", *_CORNERS, "class")
_HEADER = re.compile(rb"(?is)\A(?!.*ImageID.*LabelName).*\bx[ _]?min\b")
# RetinaNet's files have no header.
_FIRST_ROW = re.compile(
    rb"\A\s*[^\r\n]+\.\w{3,4}\"?(([,;]-?[\d.]+){4}[,;][^,;\r\n]+|[,;]{5})([\r\n]|\Z)"
)


def from_file(path: Path) -> Source | None:
    """Open one table."""
    if path.suffix.lower() not in (".csv", ".tsv") or not _is_table(path):
        return None
    return Source("CSV", path, {split_in_name(path): partial(_read, path)})


def find(folder: Folder) -> Source | None:
    """Recognise a folder that has a table, or one for each split."""
    files = by_split(label_files(folder, ".csv", _is_table), split_in_name)
    splits = {name: partial(_read, path) for name, path in files.items()}
    return Source("CSV", folder.path, splits) if splits else None


def _is_table(path: Path) -> bool:
    # A damaged file of the validation split must not leave the training split as the only one.
    is_roboflows = path.name == _ROBOFLOW_NAME
    return is_roboflows or has_signature(path, _FIRST_ROW) or has_signature(path, _HEADER)


def _read(path: Path, finder: ImageFinder) -> Listing:
    if has_signature(path, _FIRST_ROW):
        rows = read_headless_table(path, _COLUMNS)
    else:
        rows = read_table(path, _COLUMNS, ("width", "height"))
    by_name: dict[str, Entry] = {}
    counts: Counter[str] = Counter()
    seen = set()
    for line, cells in rows:
        if (row := "\0".join(cells.values())) in seen:
            counts["Repeated rows dropped"] += 1
            continue
        seen.add(row)
        try:
            name = fields.text(cells.pop("filename"), "filename")
            width, height = cells.pop("width", 0), cells.pop("height", 0)
            if name not in by_name:
                by_name[name] = Entry(name, [], path, fields.size(width, height))
            labels = by_name[name].labels
            # A row with only a file name is a background image.
            if labels is not None and any(cells[column] for column in _COLUMNS[1:]):
                labels.append(_label(cells))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    entries = with_images(list(by_name.values()), finder)
    return Listing(entries + _unlisted(entries, path), notes=counted_notes(counts))


def _label(cells: dict[str, str]) -> Label:
    x1, y1, x2, y2 = fields.numbers([cells.pop(side) for side in _CORNERS], "a corner")
    name = fields.text(cells.pop("class"), "class")
    return Label(name, (x1, y1, x2, y2), "object", None, shared_attributes(*cells.items()))


def _unlisted(entries: list[Entry], path: Path) -> list[Entry]:
    """Roboflow writes no row for an image without objects, but puts it in the split's folder."""
    if path.name != _ROBOFLOW_NAME or not entries:
        return []
    folder = ImageFolder(Path(os.path.dirname(entries[0].image)), recursive=False)
    if Folder(folder.path).name != Folder(path.parent).name:
        return []
    listed = {entry.image for entry in entries}
    images = map(folder.absolute, folder.names)
    return [Entry(image, None, path) for image in images if image not in listed]
