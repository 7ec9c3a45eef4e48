"""COCO JSON, in the official, Roboflow, CVAT and FiftyOne layouts."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from certify.data import fields
from certify.data.attributes import attributes_of
from certify.data.dataset import Attributes, Box, Label
from certify.data.entries import Entry, Listing, Source, with_images
from certify.data.folders import Folder, by_split, has_signature, label_files
from certify.data.locate import ImageFinder
from certify.data.markup import read_compact_json
from certify.data.unread import unread_cause
from certify.files import reading

_SIGNATURE = re.compile(
    rb'(?s)\A\s*\{(?!.*"(box2d|from_name|imagePath)")'  # BDD100K, Label Studio, LabelMe
    rb'.*"(images|annotations|categories|info|licenses|videos)"\s*:'
)
_USUAL_NAME = re.compile(
    r"(?i)_?(instances|annotations?|coco|labels|result|train|val|test)\b|.*\.coco|instances_"
)
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
# Every other key with a plain value is an attribute.
_NOT_ATTRIBUTES = {
    "id", "image_id", "category_id", "bbox", "area", "iscrowd", "segmentation", "keypoints",
    "num_keypoints", "file_name", "width", "height", "license", "coco_url", "flickr_url",
    "date_captured",
}  # fmt: skip
_RUN_LENGTHS = re.compile(r"[0-o]*[0-O]")


def from_file(path: Path) -> Source | None:
    """Open a JSON file, unless it is recognisably in another format."""
    if path.suffix.lower() != ".json" or (not _is_coco(path) and unread_cause(path)):
        return None
    return Source("COCO", path, {_split_name(path): partial(_read, path)})


def find(folder: Folder) -> Source | None:
    """Recognise a folder that has a COCO file for each split."""
    files = label_files(folder, ".json", lambda path: _has_usual_name(path) and _is_coco(path))
    splits = {name: partial(_read, path) for name, path in by_split(files, _split_name).items()}
    if splits:
        return Source("COCO", folder.path, splits)
    lone = [path for path in folder.files(".json") if path.name != "notes.json"]
    return from_file(lone[0]) if len(lone) == 1 and _is_coco(lone[0]) else None


def _is_coco(path: Path) -> bool:
    return has_signature(path, _SIGNATURE)


def _has_usual_name(path: Path) -> bool:
    return not path.name.startswith(_OTHER_TASKS) and (
        path.parent.name.lower() == "annotations" or bool(_USUAL_NAME.match(path.stem))
    )


def _split_name(path: Path) -> str:
    if re.fullmatch(r"(?i)_?(annotations?|instances|labels|coco|result)(\.coco)?", path.stem):
        return Folder(path.parent).name
    return path.stem.removeprefix("instances_")


def _read(path: Path, finder: ImageFinder) -> Listing:
    document = read_compact_json(path, _without_mask)
    with reading(path):
        if not isinstance(document, dict) or "annotations" not in document:
            raise ValueError("not COCO labels: expected images, annotations and categories")
        categories = {
            key: fields.text(row.get("name"), f"the name of category {key}")
            for key, row in _by_id(document.get("categories"), "categories").items()
        }
        videos = _by_id(document.get("videos") or [], "videos")
        images = _by_id(document.pop("images", None), "images")
        labels: dict[str, list[Label]] = {key: [] for key in images}
        rows = fields.records(document["annotations"], "annotations")
        rows.reverse()
        for position in range(len(rows)):
            row = rows.pop()  # This frees each row as its label is made.
            try:
                if (image := fields.text(row.get("image_id"), "image_id")) not in labels:
                    raise ValueError(f"image_id {image} is not among the images")
                labels[image].append(_label(row, categories))
            except ValueError as error:
                raise ValueError(f"annotation {row.get('id', position)}: {error}") from error
        entries = [_entry(row, labels[key], videos, path) for key, row in images.items()]
    return Listing(with_images(entries, finder), list(categories.values()))


def _without_mask(row: dict[str, Any]) -> dict[str, Any]:
    if "segmentation" in row and _has_box(row):
        del row["segmentation"]
    return row


def _has_box(row: dict[str, Any]) -> bool:
    return row.get("bbox") not in (None, [], [0, 0, 0, 0])


def _by_id(rows: object, section: str) -> dict[str, dict[str, Any]]:
    if rows is None:
        raise ValueError(f"not COCO labels: there are no {section!r}")
    by_id = {}
    for row in fields.records(rows, repr(section)):
        if (key := fields.text(row.get("id"), f"an id in {section!r}")) in by_id:
            raise ValueError(f"two {section} have the id {key}")
        by_id[key] = row
    return by_id


def _entry(
    row: dict[str, Any], labels: list[Label], videos: dict[str, dict[str, Any]], path: Path
) -> Entry:
    name = fields.text(row.get("file_name"), f"the file_name of image {row['id']}")
    size = fields.size(row.get("width"), row.get("height"))
    entry = Entry(name, labels, path, size, attributes=_attributes(row, "image"))
    if row.get("video_id") not in (None, "", -1):
        video = fields.text(row["video_id"], "video_id")
        entry.clip = fields.text(videos.get(video, {}).get("name") or video, "a video's name")
        frame = row.get("frame_id", row.get("frame_index"))
        entry.frame = frame if isinstance(frame, int) else None
    return entry


def _attributes(row: dict[str, Any], owner: str) -> Attributes:
    pairs = [pair for pair in row.items() if pair[0] not in _NOT_ATTRIBUTES]
    for _, nested in list(pairs):  # such as CVAT's `attributes` and Roboflow's `extra`
        if isinstance(nested, dict):
            pairs += [pair for pair in nested.items() if pair[0] not in ("rotation", "keyframe")]
    return attributes_of(pairs, owner)


def _label(row: dict[str, Any], categories: dict[str, str]) -> Label:
    if (category := fields.text(row.get("category_id"), "category_id")) not in categories:
        raise ValueError(f"category_id {category} is not among the categories")
    if row.get("segmentation") not in (None, [], [[]]):
        box = _mask_box(row["segmentation"])
    elif isinstance(bbox := row.get("bbox"), list) and len(bbox) == 4:
        x, y, width, height = fields.numbers(bbox, "a bbox value")
        box = (x, y, x + width, y + height)
        if isinstance(attributes := row.get("attributes"), dict):
            box = fields.rotated(box, fields.number(attributes.get("rotation", 0), "rotation"))
    else:
        raise ValueError("it needs a bbox of [x, y, width, height], or a segmentation")
    return Label(
        categories[category],
        box,
        "region" if fields.flag(row.get("iscrowd"), "iscrowd") else "object",
        fields.identifier(row.get("id")),
        _attributes(row, "object"),
    )


def _mask_box(segmentation: object) -> Box:
    if isinstance(segmentation, dict):
        return _run_length_box(segmentation.get("size"), segmentation.get("counts"))
    if not isinstance(segmentation, list):
        raise ValueError("the segmentation must be a list of polygons, or a run-length mask")
    polygons = segmentation if all(isinstance(p, list) for p in segmentation) else [segmentation]
    boxes = [fields.enclosing(fields.numbers(p, "a polygon's coordinate")) for p in polygons if p]
    return fields.enclosing([side for box in boxes for side in box])


def _run_length_box(size: object, counts: object) -> Box:
    from pycocotools import mask

    def are_counts(values: object, least: int) -> bool:
        return isinstance(values, list) and all(
            type(v) is int and least <= v < 2**31 for v in values
        )

    # pycocotools does not check its input, and crashes on some.
    is_text = isinstance(counts, str) and _RUN_LENGTHS.fullmatch(counts)
    if not (are_counts(size, 1) and (is_text or are_counts(counts, 0))):
        raise ValueError("a run-length mask needs a size of [height, width], and counts")
    encoded: Any = {"size": size, "counts": counts}
    height, width = encoded["size"]
    x, y, width, height = mask.toBbox(
        encoded if is_text else mask.frPyObjects(encoded, height, width)
    ).tolist()
    return x, y, x + width, y + height
