"""Saying what a file or folder is, when it is not a dataset that we read."""

import re
from itertools import islice
from pathlib import Path

from certify.data.folders import Folder, has_signature
from certify.data.images import is_image

_CONVERT = "Convert the labels to COCO JSON, for example with FiftyOne or Datumaro"
_EXPORT = "Export the dataset as COCO JSON or YOLO instead"
_BY_ENDING = {
    (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".7z", ".rar"): (
        "is an archive. Unpack it, and give the folder"
    ),
    (".tfrecord", ".tfrecords", ".record"): f"is a TFRecord file, which is not read. {_EXPORT}",
    (".parquet", ".arrow"): f"is a Parquet or Arrow table, which is not read. {_EXPORT}",
    (".xlsx", ".xls", ".ods"): "is in a spreadsheet's own format. Save it as CSV (UTF-8)",
    (".ndjson", ".jsonl"): f"is in JSON Lines format, which is not read. {_EXPORT}",
}
_GIVE_FOLDER = "labels for one image. Give the dataset's folder"
# By suffix: a pattern near the start of the file, and what the file then has.
_BY_CONTENT = {
    ".csv": [
        (rb"ImageID.*LabelName", f"Open Images labels, which are not read. {_CONVERT}"),
        (rb"region_shape_attributes", f"VGG Image Annotator labels, which are not read. {_EXPORT}"),
        (rb"annotation_id.*annotator|rectanglelabels", "Label Studio's CSV. Export JSON instead"),
    ],
    ".txt": [
        (rb"\A(-?\d+,){7}\d+,?(\s|\Z)", f"VisDrone labels, which are not read. {_CONVERT}"),
        (
            rb"\A[A-Z][A-Za-z_ ]+( [\d.]+){4}[ \t]*([\r\n]|\Z)",
            f"rows of a class name and a box, as downloaders of Open Images write them. {_CONVERT}",
        ),
        (rb"\A(-?[\d.]+, ?){8}", "MOTChallenge rows. Put the file at SEQUENCE/gt/gt.txt"),
        (rb"\A\S+\.\w+ (\d+,){4}\d", f"Keras YOLO labels, which are not read. {_EXPORT}"),
        (rb"\A\d+ -?\d+ [A-Za-z]\w* \d", f"KITTI tracking labels, which are not read. {_CONVERT}"),
        (rb"(?m)^([\d.]+ ){8}[A-Za-z]\S* \d", f"DOTA labels, which are not read. {_CONVERT}"),
        (
            rb"\A\d+( [\d.e-]+){4}",
            "YOLO labels, but no class names were found. Give the data.yaml, or a folder that "
            "has a classes.txt with one class name per line",
        ),
    ],
    ".json": [
        (rb'"shapes"\s*:', f"LabelMe {_GIVE_FOLDER}"),
        (rb'(?s)\A\s*\{.*"from_name"', "one Label Studio task. Export the whole project as JSON"),
        (rb'"coordinates"\s*:', f"Create ML labels, which are not read. {_EXPORT}"),
        (rb'"shape_attributes"', f"VGG Image Annotator labels, which are not read. {_EXPORT}"),
        (rb'"classTitle"', f"Supervisely labels, which are not read. {_EXPORT}"),
        (rb'"bounding_box"', f"FiftyOne's or Labelbox's own labels, which are not read. {_EXPORT}"),
        (rb'\A\s*\[[^]]*"(image_id|bbox)"', "a detector's results. Give the true labels instead"),
    ],
    ".xml": [(rb"<annotation[\s>]", f"Pascal VOC {_GIVE_FOLDER}")],
}


def unread_cause(path: Path) -> str | None:
    """Describe the first file at or below `path` whose format we know and do not read."""
    if path.is_file():
        return _cause(path)
    level = [Folder(path)]
    for _ in range(3):
        for folder in level:
            for name in islice((name for name in folder.names if not is_image(name)), 20):
                if cause := _cause(folder.path / name):
                    return cause
        level = [part for folder in level for part in folder.subfolders][:20]
    return None


def _cause(path: Path) -> str | None:
    for endings, cause in _BY_ENDING.items():
        if path.name.lower().endswith(endings):
            return f"{path}: this {cause}"
    for pattern, cause in _BY_CONTENT.get(path.suffix.lower(), []):
        if has_signature(path, re.compile(pattern)):
            return f"{path}: this file has {cause}"
    return None
