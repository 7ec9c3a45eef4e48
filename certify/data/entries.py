"""What a format's reader hands over, and the checks that all formats share."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from certify.data.dataset import Attributes, Box, Label, Sample
from certify.data.images import Header, read_header
from certify.errors import InputError
from certify.files import read_text


@dataclass(frozen=True)
class Entry:
    """One image's labels as its file states them."""

    image: Path
    labels: list[Label] | None  # None where the label file is missing
    label_file: Path
    stated_size: tuple[float, float] = (0, 0)  # 0 where none is stated
    in_fractions: bool = False
    attributes: Attributes = field(default_factory=dict)
    clip: str | None = None


@dataclass(frozen=True)
class Listing:
    classes: list[str]
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Source:
    """A dataset that was recognised. Each split's reader takes the folder from `--images`."""

    format: str
    path: Path
    splits: dict[str, Callable[[Path | None], Listing]]  # named "" where there are no splits


def read_rows(path: Path, parse: Callable[[list[str]], Label]) -> list[Label]:
    """A file of one label a line, with its values apart by white space."""
    labels = []
    for line, row in enumerate(read_text(path).splitlines(), 1):
        try:
            if values := row.split():
                labels.append(parse(values))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    return labels


def number(value: object, what: str) -> float:
    try:
        parsed = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        parsed = math.nan
    if not math.isfinite(parsed):
        shown = "missing" if value is None else f"{str(value)[:40]!r}, not a number"
        raise ValueError(f"{what} is {shown}")
    return parsed


def flag(value: object, what: str) -> bool:
    text = str(value).strip().lower()
    if text in ("none", "", "false", "unspecified"):
        return False
    return text == "true" or number(value, what) != 0


def enclosing(coordinates: list[float]) -> Box:
    """The bounding box of `x y x y ...`."""
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def rotated(box: Box, degrees: float) -> Box:
    """The bounding box of one that CVAT turned about its centre."""
    x1, y1, x2, y2 = box
    if not degrees or x2 < x1 or y2 < y1:
        return box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    x, y, half_width, half_height = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2
    reach_x, reach_y = half_width * cos + half_height * sin, half_width * sin + half_height * cos
    return x - reach_x, y - reach_y, x + reach_x, y + reach_y


def to_samples(entries: list[Entry], notes: list[str]) -> list[Sample]:
    """Check each entry against its image's header, and add to `notes` what was adjusted."""
    paths = [os.path.abspath(entry.image) for entry in entries]
    names = [entry.image.name for entry in entries]
    if len(set(names)) < len(names):
        common = os.path.commonpath([os.path.dirname(path) for path in paths])
        names = [Path(path).relative_to(common).as_posix() for path in paths]
    samples: dict[str, Sample] = {}
    turned = empty = 0
    for entry, name, path in zip(entries, names, paths, strict=True):
        if name in samples:
            raise InputError(f"{entry.label_file}: the image {entry.image} is labelled twice")
        if not path.encode(errors="ignore").decode() == path:
            raise InputError(f"{path!a}: the name is not valid Unicode; rename the file")
        header = read_header(entry.image)
        as_stored = _labelled_as_stored(entry, header)
        turned += as_stored
        labels = []
        for position, label in enumerate(entry.labels or [], 1):
            box = _to_upright(label.box, header) if as_stored else label.box
            x1, y1, x2, y2 = box = _clipped(box, entry, header)
            no_area = label.kind == "object" and (x2 - x1) * (y2 - y1) < 1e-6
            empty += no_area
            kind = "difficult" if no_area else label.kind
            key = position if label.id is None else label.id
            labels.append(Label(label.name, box, kind, key, label.attributes))
        samples[name] = Sample(
            name,
            path,
            header.width,
            header.height,
            labels,
            entry.labels is None,
            entry.attributes,
            entry.clip,
        )
    in_pixels = [
        label.box for entry in entries if not entry.in_fractions for label in entry.labels or []
    ]
    if in_pixels and all(max(box) <= 1.01 for box in in_pixels):
        raise InputError(
            f"{entries[0].label_file}: the boxes look like fractions; this format needs pixels"
        )
    if turned:
        notes.append(
            f"Images labelled before their EXIF rotation, whose boxes were turned: {turned}."
        )
    if empty:
        notes.append(f"Boxes with no area, counted as ignored: {empty}.")
    return [samples[name] for name in sorted(samples)]


def _labelled_as_stored(entry: Entry, header: Header) -> bool:
    stated = entry.stated_size
    if not all(stated) or stated == (header.width, header.height):
        return False
    if header.orientation >= 5 and stated == (header.height, header.width):
        return True
    raise InputError(
        f"{entry.label_file}: {entry.image.name} is annotated as {stated[0]:g}x{stated[1]:g}, "
        f"but the image is {header.width}x{header.height}"
    )


def _to_upright(box: Box, header: Header) -> Box:
    y1, x1, y2, x2 = box  # orientations 5 to 8 transpose, then mirror
    if header.orientation in (6, 7):
        x1, x2 = header.width - x2, header.width - x1
    if header.orientation in (7, 8):
        y1, y2 = header.height - y2, header.height - y1
    return x1, y1, x2, y2


def _clipped(box: Box, entry: Entry, header: Header) -> Box:
    x1, y1, x2, y2 = box
    width, height = float(header.width), float(header.height)
    if entry.in_fractions:
        # Rounded, so that a side meant to lie on a whole pixel is not floored to the one before.
        x1, x2 = round(x1 * width, 2), round(x2 * width, 2)
        y1, y2 = round(y1 * height, 2), round(y2 * height, 2)
    inverted = not (x1 <= x2 and y1 <= y2)
    if inverted or x2 < 0 or y2 < 0 or x1 > width or y1 > height:
        cause = (
            "has a negative size" if inverted else f"lies outside the {width:g}x{height:g} image"
        )
        raise InputError(
            f"{entry.label_file}: the box ({x1:g}, {y1:g}, {x2:g}, {y2:g}) of "
            f"{entry.image.name} {cause}"
        )
    return max(x1, 0.0), max(y1, 0.0), min(x2, width), min(y2, height)
