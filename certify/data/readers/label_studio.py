"""Label Studio's JSON and JSON-MIN exports. Their coordinates are percentages of the image."""

import math
import re
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from certify.data import fields
from certify.data.attributes import attributes_of
from certify.data.dataset import Box, Label
from certify.data.entries import Entry, Listing, Source, counted_notes, with_images
from certify.data.folders import Folder, by_split, has_signature, label_files, split_in_name
from certify.data.images import is_image
from certify.data.locate import ImageFinder
from certify.data.markup import read_compact_json
from certify.files import reading

_SIGNATURE = re.compile(
    rb'(?s)\A\s*\[.*"(from_name|original_width|(rectangle|polygon|ellipse)labels|was_cancelled|'
    rb'annotation_id|total_annotations)"'
)
_NOT_ATTRIBUTES = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_Row = dict[str, Any]


def from_file(path: Path) -> Source | None:
    """Open one export."""
    if not (path.suffix.lower() == ".json" and has_signature(path, _SIGNATURE)):
        return None
    return Source("Label Studio", path, {split_in_name(path): partial(_read, path)})


def find(folder: Folder) -> Source | None:
    """Recognise a folder that has an export, or one for each split."""
    files = label_files(folder, ".json", lambda path: has_signature(path, _SIGNATURE))
    splits = {name: partial(_read, path) for name, path in by_split(files, split_in_name).items()}
    return Source("Label Studio", folder.path, splits) if splits else None


def _read(path: Path, finder: ImageFinder) -> Listing:
    counts: Counter[str] = Counter()
    several = "Tasks with several annotations, of which the ground truth or the last was read"
    entries: dict[object, Entry] = {}

    def compact(task: _Row) -> object:
        """Take each task as it is parsed, and leave None in its place."""
        if "data" in task and not task.keys().isdisjoint(("annotations", "completions")):
            done = fields.records(task.get("annotations", task.get("completions")), "annotations")
            done = [row for row in done if not row.get("was_cancelled")]
            counts[several] += len(done) > 1
            done.sort(key=lambda row: (bool(row.get("ground_truth")), str(row.get("updated_at"))))
            results = fields.records(done[-1].get("result") or [], "result") if done else None
            entries[len(entries)] = _entry(fields.record(task["data"], "data"), results, path)
        elif "annotation_id" in task:
            add_minimal(task)
        else:
            return task
        return None

    def add_minimal(task: _Row) -> None:
        """JSON-MIN has a row for each annotation, with the data and the shapes side by side."""
        shapes = [
            v for v in task.values() if isinstance(v, list) and all(isinstance(x, dict) for x in v)
        ]
        results = [value | {"value": value} for values in shapes for value in values]
        entry = _entry(task, results, path)
        counts[several] += entry.image in entries
        entries[entry.image] = entry

    tasks = read_compact_json(path, compact)
    with reading(path):
        for task in filter(None, tasks):
            if "data" in (task := fields.record(task, "a task")):
                compact(task | {"annotations": []})
            else:
                add_minimal(task)
    return Listing(with_images(list(entries.values()), finder), notes=counted_notes(counts))


def _entry(data: _Row, results: list[_Row] | None, path: Path) -> Entry:
    """Read one task. `results` is None if nobody has annotated it."""
    key = "image" if "image" in data else next((k for k in data if is_image(_file(data[k]))), "")
    name = fields.text(_file(data.get(key)), "the image of a task")
    pairs = [pair for pair in data.items() if pair[0] not in (key, *_NOT_ATTRIBUTES)]
    entry = Entry(name, None if results is None else [], path, in_fractions=True)
    # A shape, its class and its attributes may be separate results with the same id.
    regions: dict[str | int, list[_Row]] = defaultdict(list)
    for position, result in enumerate(results or []):
        regions[str(result["id"]) if "id" in result else position].append(result)
    try:
        for region, parts in regions.items():
            values = [fields.record(part.get("value"), "value") for part in parts]
            value = {key: item for one in values for key, item in one.items()}
            answers = [
                (str(p.get("from_name")), _answer(v)) for p, v in zip(parts, values, strict=True)
            ]
            size = fields.size(parts[0].get("original_width"), parts[0].get("original_height"))
            if entry.labels is not None and (box := _box(value, size)):
                entry.stated_size = size
                key_in_file = region if isinstance(region, str) else None
                entry.labels.append(
                    Label(
                        _class(value),
                        box,
                        "object",
                        fields.identifier(key_in_file),
                        attributes_of(answers),
                    )
                )
            elif "x" in value:
                entry.left_out = [*entry.left_out, "keypoint"]
            else:
                pairs += answers
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    entry.attributes = attributes_of(pairs, "image")
    return entry


def _file(address: object) -> str:
    """Return the path in an address such as `/data/local-files/?d=yard/1.jpg`."""
    if not isinstance(address, str) or not ("://" in address or address.startswith("/data/")):
        return address if isinstance(address, str) else ""
    parts = urlsplit(address)
    local = parse_qs(parts.query.replace("+", "%2B")).get("d") if parts.query else None
    return local[0] if local else unquote(parts.path).lstrip("/")


def _answer(value: _Row) -> object:
    choices = value.get("choices")
    if isinstance(choices, list):
        return "+".join(map(str, choices))
    return value.get("number", value.get("rating"))


def _class(value: _Row) -> str:
    names = next((item for key, item in value.items() if key.endswith("labels") and item), None)
    if not isinstance(names, list) or len(names) != 1:
        raise ValueError(f"a shape must have exactly one label, but has {names or 'none'}")
    return fields.text(names[0], "a label")


def _box(value: _Row, size: tuple[float, float]) -> Box | None:
    """Return the bounding box of a shape in fractions, or None if it encloses no area."""
    if "rle" in value or "sequence" in value:
        raise ValueError(
            "brush masks and video tracks are not read; label with rectangles or polygons"
        )
    if "points" in value:
        return fields.enclosing([side / 100 for side in fields.points(value["points"], "points")])
    is_ellipse = "radiusX" in value
    if not is_ellipse and "height" not in value:
        return None
    keys = ("x", "y", "radiusX", "radiusY") if is_ellipse else ("x", "y", "width", "height")
    x, y, width, height = (
        side / 100 for side in fields.numbers([value.get(k) for k in keys], "a coordinate")
    )
    angle = math.radians(fields.number(value.get("rotation") or 0, "rotation"))
    if not angle and not is_ellipse:
        return fields.enclosing((x, y, x + width, y + height))
    if angle and not all(size):
        raise ValueError("a rotated shape needs original_width and original_height")
    # Shapes turn clockwise about (x, y). The turn is in pixels, which percentages distort.
    aspect = size[0] / size[1] if angle else 1.0
    across = width * math.cos(angle), width * math.sin(angle) * aspect
    down = -height * math.sin(angle) / aspect, height * math.cos(angle)
    if is_ellipse:
        reach_x, reach_y = map(math.hypot, across, down)
        return x - reach_x, y - reach_y, x + reach_x, y + reach_y
    steps = [(0, 0), across, down, (across[0] + down[0], across[1] + down[1])]
    return fields.enclosing([side for dx, dy in steps for side in (x + dx, y + dy)])
