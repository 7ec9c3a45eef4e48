"""The checks and adjustments that the labels of every format go through."""

import os
from collections import Counter
from pathlib import Path

from certify.data.attributes import with_track
from certify.data.dataset import Box, Label, Sample
from certify.data.entries import Entry, counted_notes
from certify.data.images import Header, check_brightness, read_header
from certify.errors import InputError


def to_samples(entries: list[Entry], notes: list[str]) -> list[Sample]:
    """Check each entry against its image's header, and bring its boxes into upright pixels.

    Args:
        entries: The entries. The list is emptied, so that no label is held in memory twice.
        notes: A note is appended for each kind of adjustment.

    Returns:
        The samples, sorted by name.

    Raises:
        InputError: If an image is unreadable or labelled twice, or if its labels do not fit it.
    """
    _check_pixels(entries)
    names = _unique_names([entry.image for entry in entries])
    samples: dict[str, Sample] = {}
    counts: Counter[str] = Counter()
    deep = []
    entries.reverse()
    for name in names:
        entry = entries.pop()
        if name in samples:
            raise InputError(f"{entry.label_file}: the image {entry.image} is labelled twice")
        if entry.image.encode(errors="ignore").decode() != entry.image:
            raise InputError(f"{entry.image!a}: the name is not valid Unicode; rename the file")
        header = read_header(entry.image)
        if header.has_16_bits:
            deep.append(Path(entry.image))
        for shape in entry.left_out:
            counts[f"Shapes of the kind {shape!r} left out, because they enclose no area"] += 1
        samples[name] = Sample(
            name,
            entry.image,
            header.width,
            header.height,
            _labels(entry, header, counts),
            entry.labels is None,
            entry.attributes,
            entry.clip,
            entry.frame,
        )
    notes += counted_notes(counts) + check_brightness(deep)
    return [samples[name] for name in sorted(samples)]


def _unique_names(paths: list[str]) -> list[str]:
    names = [os.path.basename(path) for path in paths]
    if len(set(names)) == len(names):
        return names
    common = os.path.join(os.path.commonpath(list({os.path.dirname(path) for path in paths})), "")
    return [path.removeprefix(common).replace(os.sep, "/") for path in paths]


def _check_pixels(entries: list[Entry]) -> None:
    in_pixels = [entry for entry in entries if entry.labels and not entry.in_fractions]
    boxes = (label.box for entry in in_pixels for label in entry.labels or ())
    if in_pixels and all(max(box) <= 1.01 for box in boxes):
        raise InputError(
            f"{in_pixels[0].label_file}: the boxes look like fractions of the image's size, "
            "but this format needs pixels"
        )


def _labels(entry: Entry, header: Header, counts: Counter[str]) -> list[Label]:
    as_stored = _is_labelled_as_stored(entry, header)
    if as_stored:
        counts["Images labelled before their EXIF rotation, whose boxes were turned"] += 1
    written = entry.labels or []
    width, height = float(header.width), float(header.height)
    x_scale, y_scale = (height, width) if as_stored else (width, height)
    has_ids = len({label.id for label in written} - {None}) == len(written)
    labels = []
    for position, (name, box, kind, key, attributes) in enumerate(written, 1):
        if entry.in_fractions:
            # Rounded, so that a side on a whole pixel is not floored to the pixel before.
            x1, y1, x2, y2 = box
            x1, x2 = round(x1 * x_scale, 2), round(x2 * x_scale, 2)
            box = x1, round(y1 * y_scale, 2), x2, round(y2 * y_scale, 2)
        if as_stored:
            box = _to_upright(box, header)
        x1, y1, x2, y2 = box
        if not (0 <= x1 <= x2 <= width and 0 <= y1 <= y2 <= height):
            x1, y1, x2, y2 = box = _clipped(box, entry, width, height)
        if kind == "object" and (x2 - x1) * (y2 - y1) < 1e-6:
            kind = "difficult"
            counts["Boxes with no area, counted as ignored"] += 1
        if "track_id" in attributes:
            attributes = with_track(attributes, entry.clip)
        labels.append(Label(name, box, kind, key if has_ids else position, attributes))
    if repeats := len(labels) - len({label[:3] for label in labels}):
        counts["Labels with the same class and box as another, counted separately"] += repeats
    return labels


def _is_labelled_as_stored(entry: Entry, header: Header) -> bool:
    stated = entry.stated_size
    if not all(stated) or stated == (header.width, header.height):
        return False
    if header.orientation >= 5 and stated == (header.height, header.width):
        return True
    raise InputError(
        f"{entry.label_file}: {os.path.basename(entry.image)} is annotated as "
        f"{stated[0]:g}x{stated[1]:g}, but the image is {header.width}x{header.height}"
    )


def _to_upright(box: Box, header: Header) -> Box:
    y1, x1, y2, x2 = box  # Orientations 5 to 8 transpose the image, and then mirror it.
    if header.orientation in (6, 7):
        x1, x2 = header.width - x2, header.width - x1
    if header.orientation in (7, 8):
        y1, y2 = header.height - y2, header.height - y1
    return x1, y1, x2, y2


def _clipped(box: Box, entry: Entry, width: float, height: float) -> Box:
    x1, y1, x2, y2 = box
    inverted = not (x1 <= x2 and y1 <= y2)
    # In a video, a track may go on after its object has left the frame.
    outside = entry.clip is None and (x2 < 0 or y2 < 0 or x1 > width or y1 > height)
    if inverted or outside:
        cause = (
            "has a negative size" if inverted else f"lies outside the {width:g}x{height:g} image"
        )
        raise InputError(
            f"{entry.label_file}: the box ({x1:g}, {y1:g}, {x2:g}, {y2:g}) of "
            f"{os.path.basename(entry.image)} {cause}"
        )
    x1, x2 = (min(max(x, 0.0), width) for x in (x1, x2))
    y1, y2 = (min(max(y, 0.0), height) for y in (y1, y2))
    return x1, y1, x2, y2
