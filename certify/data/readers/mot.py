"""MOTChallenge sequences: `gt/gt.txt` beside a folder of numbered frames. Each is one clip."""

import re
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

from certify.data import fields
from certify.data.attributes import folded
from certify.data.dataset import Attributes, Label
from certify.data.entries import Entry, Listing, Source, counted_notes
from certify.data.folders import IMAGE_FOLDERS, Folder, parent_of
from certify.data.frames import frame_folder, missing_frame, numbered_frames
from certify.data.locate import ImageFinder, ImageFolder
from certify.data.tables import read_cells
from certify.errors import InputError
from certify.files import read_text

_CLASSES = (
    "pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "non motorized vehicle",
    "static person", "distractor", "occluder", "occluder on the ground", "occluder full",
    "reflection", "crowd",
)  # fmt: skip
# The benchmark neither rewards nor penalises a box on one of these.
_DISTRACTORS = (
    "persononvehicle", "nonmotorizedvehicle", "staticperson", "distractor", "reflection", "crowd",
)  # fmt: skip
# MOT17 has each sequence three times, with the boxes of three public detectors.
_DETECTOR = re.compile(r"-(DPM|FRCNN|SDP)$")


def from_file(path: Path) -> Source | None:
    """Open one sequence, given its `gt.txt` or `seqinfo.ini`."""
    return find(Folder(path.parent)) if path.name in ("gt.txt", "seqinfo.ini") else None


def find(folder: Folder) -> Source | None:
    """Recognise one sequence, a folder of sequences, or a folder of such splits."""
    if own := _labels_of(folder):
        return Source("MOTChallenge", folder.path, {"": partial(_read, [own])})
    splits = {"": files} if (files := _sequences(folder)) else {}
    splits = splits or {p.name: files for p in folder.subfolders if (files := _sequences(p))}
    readers = {name: partial(_read, files) for name, files in splits.items()}
    return Source("MOTChallenge", folder.path, readers) if readers else None


def _labels_of(sequence: Folder) -> Path | None:
    places = [*sequence.named("gt"), sequence]
    return next((place.path / "gt.txt" for place in places if "gt.txt" in place.names), None)


def _sequences(folder: Folder) -> list[Path]:
    return [file for part in folder.subfolders if (file := _labels_of(part))]


def _read(files: list[Path], finder: ImageFinder) -> Listing:
    entries: list[Entry] = []
    counts: Counter[str] = Counter()
    seen = set()
    for file in files:
        home = Folder(file.parent)
        sequence = Folder(parent_of(home.path)) if home.name.lower() == "gt" else home
        if (original := _DETECTOR.sub("", sequence.name)) in seen:
            counts["Sequences left out, because they repeat another with other detections"] += 1
            continue
        seen.add(original)
        entries += _entries(file, sequence.name, _frame_folder(file, sequence, finder))
    labels = [label for entry in entries for label in entry.labels or ()]
    counts["Rows ignored as distractors, or because their flag is 0"] = sum(
        label.kind != "object" for label in labels
    )
    # Cars and occluders are not labelled completely, so their boxes must not count as false.
    classes = sorted({str(label.name) for label in labels if label.kind == "object"})
    return Listing(entries, classes, counted_notes(counts))


def _frame_folder(file: Path, sequence: Folder, finder: ImageFinder) -> ImageFolder:
    if finder.given:
        if (finder.given / finder.split / sequence.name).is_dir():
            finder = ImageFinder(finder.given / finder.split, "")
        return frame_folder(finder.within(sequence.name).near(file), file)
    names = [part.name for part in sequence.named(*IMAGE_FOLDERS)]
    if "seqinfo.ini" in sequence.names:
        names[:0] = re.findall(r"(?im)^imDir *= *(.*\S)", read_text(sequence.path / "seqinfo.ini"))
    folders = [ImageFolder(sequence.path / name) for name in names or ["img1"]]
    return frame_folder(folders, file)


def _entries(file: Path, clip: str, folder: ImageFolder) -> list[Entry]:
    names_file = file.with_name("labels.txt")  # CVAT lists its own classes there
    names = fields.read_lines(names_file) if names_file.is_file() else None
    labels = defaultdict(list)
    for line, cells in read_cells(file):
        try:
            frame, label = _row(cells, names)
        except ValueError as error:
            raise InputError(f"{file}, line {line}: {error}") from error
        labels[frame].append(label)
    images = numbered_frames(folder)
    if 0 in images and 0 not in labels:  # Frames count from 1, but CVAT names them from 0.
        images = {number + 1: image for number, image in images.items()}
    if absent := labels.keys() - images.keys():
        raise missing_frame(file, min(absent), folder)
    return [Entry(image, labels[n], file, clip=clip, frame=n) for n, image in images.items()]


def _row(cells: list[str], names: list[str] | None) -> tuple[int, Label]:
    values = fields.numbers(cells, "a value")
    if not 6 <= len(values) <= 10:
        raise ValueError(f"{len(values)} values, where a MOTChallenge row has 6 to 10")
    frame, track, x, y, width, height, *rest = values
    # With ten values (MOT15), the last three are world coordinates and not a class.
    is_considered, class_id, visibility = [*rest[: 1 if len(rest) == 4 else 3], -1, -1, -1][:3]
    known = names or _CLASSES
    if class_id != -1 and class_id not in range(1, len(known) + 1):
        raise ValueError(f"class {class_id:g} has no name; list the class names in gt/labels.txt")
    name = known[0 if class_id == -1 else int(class_id) - 1]
    key = None if track < 0 else fields.whole_number(track, "the id")
    attributes: Attributes = {} if key is None else {"track_id": key}
    if visibility >= 0:
        attributes["visibility"] = visibility
    box = (x - 1, y - 1, x - 1 + width, y - 1 + height)  # Pixels count from 1.
    label = Label(name, box, "object", key, attributes)
    if folded(name) in _DISTRACTORS:
        label = Label(None, box, "region" if name == "crowd" else "difficult", key)
    elif not is_considered or not (names or name == "pedestrian"):
        label = label._replace(kind="difficult")
    return fields.whole_number(frame, "the frame"), label
