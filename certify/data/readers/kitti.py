"""KITTI object labels, also as CVAT, FiftyOne and NVIDIA TAO write them."""

import re
from pathlib import Path

from certify.data import fields
from certify.data.attributes import shared_attributes, valid_text
from certify.data.dataset import Label
from certify.data.entries import Entry, Source
from certify.data.folders import Folder
from certify.data.paired import LabelFiles, find_pairs

# A row that starts with two numbers is a YOLO polygon, or belongs to KITTI's tracking set.
_SIGNATURE = re.compile(
    rb"\A\s*+(?![-\d.]+\s+-?[\d.]+([eE]-?\d+)?\s)"
    rb"[^\r\n]{1,80}?([ \t]+-?[\d.][-+\d.e]*){14}[ \t]*([\r\n]|\Z)"
)
_NUMBERS = 14  # after the class name; a score may follow them
_NUMBER = re.compile(r"-?[\d.]+([eE][-+]?\d+)?")


def find(folder: Folder) -> Source | None:
    """Recognise a folder with a text file of KITTI rows for each image."""
    kind = LabelFiles(".txt", _SIGNATURE, _read)
    return find_pairs(
        "KITTI", folder, kind, lambda part: part.name == "label_2" or kind.are_in(part)
    )


def _read(path: Path, image: str) -> Entry:
    return Entry(image, fields.read_rows(path, _label), path)


def _label(row: str) -> Label:
    words = row.split()
    if len(words) <= _NUMBERS:
        raise ValueError(f"{len(words)} values, where a KITTI row has 15 or 16")
    start = _end_of_name(words)
    truncated, occluded, _, x1, y1, x2, y2 = fields.numbers(words[start : start + 7], "a value")
    name = valid_text(" ".join(words[:start]))
    if name.lower() == "dontcare":
        return Label(None, (x1, y1, x2, y2), "region")
    # Tools write -1 for what they do not know.
    pairs = [pair for pair in (("truncated", truncated), ("occluded", occluded)) if pair[1] >= 0]
    return Label(name, (x1, y1, x2, y2), "object", None, shared_attributes(*pairs))


def _end_of_name(words: list[str]) -> int:
    """A name may contain spaces, so the numbers are counted from the end of the row."""
    without_score = len(words) - _NUMBERS
    with_score = without_score - 1
    if not with_score or not _NUMBER.fullmatch(words[with_score]):
        return without_score
    # Either there is a score, or the name ends in a number, as "type 2" does.
    fits = {start: _fit(words[start:]) for start in (with_score, without_score)}
    if fits[with_score] == fits[without_score]:
        raise ValueError(
            f"cannot tell whether the class is {' '.join(words[:without_score])!r}, or the row "
            "ends with a score. Write class names with underscores in place of spaces"
        )
    return max(fits, key=fits.__getitem__)


def _fit(words: list[str]) -> int:
    """Count the ways in which these words look like the numbers of a KITTI row."""
    truncated, occluded, alpha, x1, y1, x2, y2, *sides = fields.numbers(words[:10], "a value")
    return sum(
        [
            -1 <= truncated <= 1,
            occluded in (-1, 0, 1, 2, 3),
            "." not in words[1],
            abs(alpha) <= 10,
            0 <= x1 < x2,
            0 <= y1 < y2,
            min(sides) > 0 or max(sides) <= 0,
        ]
    )
