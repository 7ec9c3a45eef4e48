"""The rows of YOLO label files, which the Ultralytics and Darknet layouts share."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from certify.data import fields
from certify.data.attributes import shared_attributes
from certify.data.dataset import Box, Label
from certify.data.entries import Entry, counted_notes
from certify.data.paired import LabelFiles
from certify.errors import InputError

SIGNATURE = re.compile(rb"\A\s*\d[\d.]*([ \t,]+-?[\d.][-+\d.eE]*){4}")
# A box may pass the border a little. Beyond this, the values cannot be fractions.
_LARGEST_FRACTION = 1.5
_BORDER_TOLERANCE = 0.1


class _LongRow(NamedTuple):
    """A row of six or seven values, whose meaning depends on the other rows of the set."""

    entry: Entry
    position: int
    values: tuple[float, ...]  # after the class


class YoloRows:
    """Reads the label files of one split. Call `finish` after the last one.

    Args:
        names: The name of each class id.
        has_keypoints: Whether the values after the box are keypoints, which are skipped.
    """

    def __init__(self, names: Mapping[int, str], has_keypoints: bool = False) -> None:
        self.names, self._has_keypoints = names, has_keypoints
        self.files = LabelFiles(".txt", SIGNATURE, self._read)
        self._long_rows: dict[int, list[_LongRow]] = defaultdict(list)
        self._has_polygons = False
        self._counts: Counter[str] = Counter()

    def finish(self) -> list[str]:
        """Settle the meaning of the rows with six or seven values, and return notes on the rows."""
        boxes = []
        for row, is_box in zip(self._long_rows[6], self._which_are_boxes(), strict=True):
            if is_box:
                boxes.append(row)
            else:
                _change(row, box=fields.enclosing(row.values))
        for rows in (self._long_rows[5], boxes):
            columns = zip(*(row.values[4:] for row in rows), strict=True)
            keys = ["track_id" if _are_ids(column) else "score" for column in columns]
            for row in rows:
                if min(row.values[2:4]) < 0:
                    raise InputError(f"{row.entry.label_file}: a box has a negative size")
                pairs = zip(keys, row.values[4:], strict=True)
                known = (pair for pair in pairs if pair[1] >= 0)
                _change(row, attributes=shared_attributes(*known))
            self._counts[f"Rows read as a box followed by {' and '.join(keys)}"] += len(rows)
        return counted_notes(self._counts)

    def _read(self, path: Path, image: str) -> Entry:
        rows = fields.read_rows(path, self._row)
        labels: list[Label] = []
        entry = Entry(image, labels, path, in_fractions=True)
        for name, values in dict.fromkeys(rows):
            if len(values) in (5, 6):
                self._long_rows[len(values)].append(_LongRow(entry, len(labels), values))
            is_polygon = len(values) > 6
            self._has_polygons |= is_polygon
            labels.append(Label(name, fields.enclosing(values) if is_polygon else _box(values)))
        if len(labels) < len(rows):
            self._counts["Repeated rows dropped"] += len(rows) - len(labels)
        return entry

    def _row(self, row: str) -> tuple[str, tuple[float, ...]]:
        class_id, *values = fields.numbers(row.split(), "a value")
        if self._has_keypoints:
            del values[4:]
        if len(values) < 4 or (len(values) % 2 and len(values) > 5):
            raise ValueError(
                f"{len(values) + 1} values; a row is a class and then a box (4 values) or a "
                "polygon (6 or more, in pairs). Only a box may be followed by a score or a track "
                "id. Keypoints need kpt_shape in the YAML"
            )
        if (name := self.names.get(class_id)) is None:  # type: ignore[call-overload]
            raise ValueError(f"class {class_id:g} has no name")
        has_extras = len(values) == 5 or (len(values) == 6 and _has_id(values[4:]))
        largest = max(map(abs, values[:4] if has_extras else values))
        if largest > _LARGEST_FRACTION:
            raise ValueError(
                f"{largest:g} looks like pixels; values must be fractions of the image's size"
            )
        if len(values) == 4 and (values[2] < 0 or values[3] < 0):
            raise ValueError("the box has a negative size")
        return name, tuple(values)

    def _which_are_boxes(self) -> list[bool]:
        """Tell the rows of a box, a score and a track id from the rows of a triangle."""
        rows = self._long_rows[6]
        # None where an id of 0 or 1 could also be a point on the border.
        kinds = [
            True if _has_id(row.values[4:]) else None if {0, 1} & {*row.values[4:]} else False
            for row in rows
        ]
        has_boxes = True in kinds
        has_triangles = False in kinds or (
            not has_boxes and (self._has_polygons or not all(_fits(row.values) for row in rows))
        )
        if None in kinds and has_boxes == has_triangles:
            row = rows[kinds.index(None)]
            raise InputError(
                f"{row.entry.label_file}: cannot tell whether the seven values of its label "
                f"number {row.position + 1} are a triangle, or a box with a score and a track "
                "id. For boxes, remove the last two values. For triangles, repeat the last point"
            )
        return [has_boxes if kind is None else kind for kind in kinds]


def _box(values: tuple[float, ...]) -> Box:
    x, y, width, height = values[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _fits(values: tuple[float, ...]) -> bool:
    """Whether the first four values, read as a box, lie within the image."""
    return all(-_BORDER_TOLERANCE <= side <= 1 + _BORDER_TOLERANCE for side in _box(values))


def _has_id(values: Sequence[float]) -> bool:
    """Whether one value is a whole number that cannot be a coordinate."""
    return any(value.is_integer() and not 0 <= value <= 1 for value in values)


def _are_ids(column: Sequence[float]) -> bool:
    return all(value.is_integer() for value in column) and set(column) != {1}


def _change(row: _LongRow, **changes: Any) -> None:
    if labels := row.entry.labels:
        labels[row.position] = labels[row.position]._replace(**changes)
