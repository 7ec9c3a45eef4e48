"""BDD100K's JSON labels: a file for each split, each video or each image."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from certify.data import fields
from certify.data.attributes import attributes_of
from certify.data.dataset import Kind, Label
from certify.data.entries import Entry, Listing, Source, with_images
from certify.data.folders import LABEL_FOLDERS, Folder, has_signature, split_in_name
from certify.data.locate import ImageFinder
from certify.data.markup import read_compact_json
from certify.files import reading

_SIGNATURE = re.compile(rb'"box2d"\s*:|\A\s*\[\s*\{[^[]*"(videoName|timeofday)"\s*:')
_ANY_LABELS = re.compile(rb'"(labels|frames|videoName|timeofday)"\s*:')
# BDD100K's own evaluation ignores these classes, and lets them excuse a box of a related one.
_IGNORED = {"other person": "pedestrian", "other vehicle": "car", "trailer": "truck"}
_FOLDER_DEPTH = 3  # as in labels/box_track_20/val


def from_file(path: Path) -> Source | None:
    """Open one label file."""
    if not (path.suffix.lower() == ".json" and has_signature(path, _SIGNATURE)):
        return None
    return Source("BDD100K", path, {split_in_name(path): partial(_read, [path])})


def find(folder: Folder) -> Source | None:
    """Recognise a folder that has label files in it, in its split folders or below `labels`."""
    places = [folder, *folder.subfolders]
    level = folder.named(*LABEL_FOLDERS)
    for _ in range(_FOLDER_DEPTH - 1):
        level = [part for parent in level for part in parent.subfolders]
        places += level
    splits = defaultdict(list)
    for place in places:
        if place.holds(".json", _SIGNATURE):
            for path in place.files(".json"):
                if has_signature(path, _ANY_LABELS):
                    splits[split_in_name(path)].append(path)
    readers = {name: partial(_read, files) for name, files in splits.items()}
    return Source("BDD100K", folder.path, readers) if readers else None


def _read(files: list[Path], finder: ImageFinder) -> Listing:
    entries = [entry for path in files for entry in _entries(path)]
    roots = [parent / "images" for parent in files[0].absolute().parents[: _FOLDER_DEPTH + 1]]
    # The set `10k` has other copies of some of the images, and a track's frames have their own.
    kind = "track" if entries and entries[0].clip else "100k"
    if finder.given and (finder.given / kind).is_dir():
        finder = ImageFinder(finder.given / kind, finder.split)
    hints = [root / kind / finder.split for root in roots]
    return Listing(with_images(entries, finder, filter(Path.is_dir, hints)))


def _entries(path: Path) -> list[Entry]:
    def compact(row: dict[str, Any]) -> object:
        return _entry(row, path) if "name" in row and "labels" in row else row

    document = read_compact_json(path, compact)
    with reading(path):
        if isinstance(document, dict) and "name" in document:  # the labels of one image
            frames = fields.records(document.get("frames"), "frames")
            document = [document | {"labels": frames[0].get("objects") if frames else None}]
        elif isinstance(document, dict):
            document = document.get("frames")
        return [
            frame if isinstance(frame, Entry) else _entry(fields.record(frame, "a frame"), path)
            for frame in (document if isinstance(document, list) else [document])
        ]


def _entry(frame: dict[str, Any], path: Path) -> Entry:
    name = fields.text(frame.get("name"), "the name of a frame")
    video = frame.get("videoName", frame.get("video_name"))
    clip = fields.text(video, "videoName") if video else None
    try:
        # Lanes and drivable areas have no box.
        rows = [row for row in fields.records(frame.get("labels"), "labels") if row.get("box2d")]
        labels = [_label(row, row.get("id") if clip else None) for row in rows]
        attributes = attributes_of(
            fields.record(frame.get("attributes"), "attributes").items(), "image"
        )
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    entry = Entry(name, labels, path, attributes=attributes, clip=clip)
    if clip:
        index = frame.get("frameIndex", frame.get("index"))
        entry.frame = index if isinstance(index, int) else None
    return entry


def _label(row: dict[str, Any], track: object) -> Label:
    box = fields.record(row["box2d"], "box2d")
    x1, y1, x2, y2 = fields.numbers([box.get(k) for k in ("x1", "y1", "x2", "y2")], "a box2d side")
    pairs = fields.record(row.get("attributes"), "attributes").items()
    attributes = attributes_of([*pairs, ("track_id", track)])
    name = fields.text(row.get("category"), "a label's category")
    is_ignored = name in _IGNORED or attributes.get("crowd") or attributes.get("ignored")
    kind: Kind = "region" if is_ignored else "object"
    key = fields.identifier(row.get("id"))
    return Label(_IGNORED.get(name, name), (x1, y1, x2, y2), kind, key, attributes)
