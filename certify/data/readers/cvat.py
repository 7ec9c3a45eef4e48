"""CVAT's XML, for images and for video. A task of a video is one clip."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element

from certify.data import fields
from certify.data.attributes import attributes_of, shared_attributes
from certify.data.dataset import Box, Label
from certify.data.entries import Entry, Listing, Source, with_images
from certify.data.folders import Folder, by_split, has_signature, label_files, split_in_name
from certify.data.frames import frame_folder, missing_frame, numbered_frames
from certify.data.locate import ImageFinder, ImageFolder
from certify.data.markup import xml_elements
from certify.data.unread import unread_cause
from certify.errors import InputError
from certify.files import reading

_SIGNATURE = re.compile(rb"<annotations[\s>]")
_LONGEST_GAP = 100_000


@dataclass
class _Task:
    """A task, or the one job of it that was exported, with its tracks' labels by frame."""

    name: str
    subset: str = ""
    mode: str = ""  # "interpolation" for a video, and "annotation" for separate images
    frames: range | None = None
    size: tuple[float, float] = (0, 0)
    tracked: dict[int, list[Label]] = field(default_factory=lambda: defaultdict(list))
    # These lie between key frames, and count only if their frame has an image.
    interpolated: dict[int, list[Label]] = field(default_factory=lambda: defaultdict(list))
    left_out: list[str] = field(default_factory=list)


class _Export:
    """The content of one XML file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.classes: list[str] = []
        self.tasks: dict[str, _Task] = {}
        self.images: dict[str, list[Entry]] = defaultdict(list)  # by subset
        adders = {"meta": self._add_meta, "image": self._add_image, "track": self._add_track}
        for node in xml_elements(path, *adders):
            with reading(f"{path}, {node.tag} {node.get('name', node.get('id', ''))}".strip()):
                adders[node.tag](node)

    @property
    def subsets(self) -> list[str]:
        """The names of the splits."""
        return sorted(self.images or {task.subset for task in self.tasks.values()} or {""})

    def read(self, subset: str, finder: ImageFinder) -> Listing:
        """Read one split."""
        entries = with_images(self.images[subset], finder)
        tasks = [task for task in self.tasks.values() if task.subset == subset]
        if not entries and tasks:
            folder = frame_folder(finder.near(self.path), self.path)
            return _video_listing(tasks, folder, self.path, self.classes)
        if any(task.tracked for task in tasks):
            raise InputError(f"{self.path}: it mixes <image> and <track> elements")
        tags = {name for entry in entries for name, v in entry.attributes.items() if v is True}
        for entry in entries if tags else ():
            entry.attributes = dict.fromkeys(sorted(tags), False) | entry.attributes
        return Listing(entries, self.classes)

    def _task_of(self, node: Element) -> _Task:
        key = node.get("task_id") or next(iter(self.tasks), "")
        return self.tasks.get(key) or self.tasks.setdefault(key, _Task(f"task {key}".strip()))

    def _add_meta(self, meta: Element) -> None:
        self.classes = [
            fields.text(label.findtext("name"), "the name of a label")
            for label in meta.findall("*/labels/label")
            if label.findtext("type") != "tag"
        ]
        in_project = meta.findall("project/tasks/task")
        # A project numbers the frames of a subset's tasks one after another.
        offsets: dict[str, int] = defaultdict(int)
        for node in in_project or [*meta.findall("task"), *meta.findall("job")]:
            key = (node.findtext("id") or "").strip()
            subset = (node.findtext("subset") or "default").strip() if in_project else ""
            sizes = node if node.find("original_size") is not None else meta
            self.tasks[key] = task = _Task(
                fields.text(node.findtext("name") or f"{node.tag} {key}", "a task's name"),
                subset,
                (node.findtext("mode") or "").strip(),
                _frames(node, offsets[subset]),
                fields.size(
                    sizes.findtext("original_size/width"), sizes.findtext("original_size/height")
                ),
            )
            offsets[subset] = task.frames.stop if task.frames else offsets[subset]

    def _add_image(self, node: Element) -> None:
        labels, left_out, tags = [], [], []
        for shape in node:
            if shape.tag == "tag":
                tags += [(shape.get("label", ""), "true"), *_attribute_pairs(shape)]
            elif box := _box(shape):
                labels.append(_label(shape, shape, box))
            else:
                left_out.append(shape.tag)
        size = fields.size(node.get("width"), node.get("height"))
        entry = Entry(node.get("name", ""), labels, self.path, size, left_out=left_out)
        entry.attributes = attributes_of(tags, "image")
        if (task := self._task_of(node)).mode == "interpolation":
            entry.clip, entry.frame = task.name, fields.whole_number(node.get("id"), "id")
        self.images[node.get("subset", "")].append(entry)

    def _add_track(self, track: Element) -> None:
        task = self._task_of(track)
        task.subset = track.get("subset", task.subset)
        steps: dict[int, tuple[Element, Box]] = {}
        for shape in track:
            if box := _box(shape):
                steps[fields.whole_number(shape.get("frame"), "frame")] = shape, box
            elif shape.tag != "attribute":
                task.left_out.append(shape.tag)
        frames = sorted(steps)
        pairs = [("track_id", track.get("id")), *_attribute_pairs(track)]
        # CVAT writes every frame of a track, but other tools write only its key frames.
        for frame, following in pairwise([*frames, *frames[-1:]]):
            shape, box = steps[frame]
            if fields.flag(shape.get("outside"), "outside"):
                continue
            label = _label(track, shape, box, *pairs)
            task.tracked[frame].append(label)
            if following - frame > _LONGEST_GAP:
                raise ValueError(f"more than {_LONGEST_GAP:,} frames lie between two key frames")
            for between in range(frame + 1, following):
                share = (between - frame) / (following - frame)
                ends = zip(box, steps[following][1], strict=True)
                x1, y1, x2, y2 = (start + share * (end - start) for start, end in ends)
                task.interpolated[between].append(label._replace(box=(x1, y1, x2, y2)))


def from_file(path: Path) -> Source | None:
    """Open one export."""
    if path.suffix.lower() != ".xml" or unread_cause(path):
        return None
    export = _Export(path)
    return Source("CVAT", path, {name: partial(export.read, name) for name in export.subsets})


def find(folder: Folder) -> Source | None:
    """Recognise a folder that has an export, or one for each split."""
    if "annotations.xml" in folder.names:
        return from_file(folder.path / "annotations.xml")
    files = label_files(folder, ".xml", lambda path: has_signature(path, _SIGNATURE))
    if len(files) == 1:
        return from_file(files[0])
    splits = by_split(files, lambda path: split_in_name(path) or path.parent.name)
    readers = {name: partial(_read_whole, path) for name, path in splits.items()}
    return Source("CVAT", folder.path, readers) if readers else None


def _read_whole(path: Path, finder: ImageFinder) -> Listing:
    export = _Export(path)
    if len(export.subsets) > 1:
        raise InputError(f"{path}: it has splits of its own, so give this file as DATA")
    return export.read(export.subsets[0], finder)


def _frames(task: Element, offset: int) -> range | None:
    """Return the numbers of a task's frames, if its description gives them."""
    if not task.findtext("size"):
        return None
    start = offset + fields.whole_number(task.findtext("start_frame") or 0, "start_frame")
    step = re.search(r"step=([1-9]\d{0,5})", task.findtext("frame_filter") or "")
    stride = int(step[1]) if step else 1
    return range(start, start + stride * fields.whole_number(task.findtext("size"), "size"), stride)


def _video_listing(
    tasks: list[_Task], folder: ImageFolder, path: Path, classes: list[str]
) -> Listing:
    images, notes = _images_by_frame(tasks, folder, path)
    entries = []
    for task in tasks:
        if absent := task.tracked.keys() - images.keys():
            raise missing_frame(path, min(absent), folder)
        for frame, image in images.items():
            if task.frames is None or frame in task.frames or frame in task.tracked:
                labels = task.tracked.get(frame, []) + task.interpolated.get(frame, [])
                entries.append(Entry(image, labels, path, task.size, clip=task.name, frame=frame))
        if entries:
            entries[-1].left_out = task.left_out
    return Listing(entries, classes, notes)


def _images_by_frame(
    tasks: list[_Task], folder: ImageFolder, path: Path
) -> tuple[dict[int, str], list[str]]:
    """Return the image of each frame, and a note if the images' names do not state the frames."""
    numbered = numbered_frames(folder)
    spans = [task.frames for task in tasks if task.frames]
    is_complete = sum(map(len, spans)) == len(folder.names)
    if is_complete and tasks[0].mode == "annotation":
        numbered = {}  # These images keep their own names, whose numbers are not frames.
    # CVAT's own names count from 0. Others may count from 1, as FFmpeg's do, or not at all.
    all_fit = bool(numbered) and all(any(n in span for span in spans) for n in numbered)
    if not spans or all_fit or 0 in numbered:
        return numbered, []
    if not is_complete:
        raise InputError(
            f"{path}: cannot tell which frame each of the {len(folder.names)} images in "
            f"{folder.path} is. Export the task from CVAT with its images"
        )
    names = sorted(folder.names, key=_with_padded_numbers)
    if tasks[0].mode == "annotation" and names != sorted(names):
        raise InputError(
            f"{path}: the tracks give frame numbers, but CVAT may have sorted the images in "
            f"{folder.path} as text or by number. Export the task as 'CVAT for images'"
        )
    frames = (frame for span in spans for frame in span)
    images = dict(zip(frames, map(folder.absolute, names), strict=True))
    return images, ["The images are not named by frame number, so they were taken in name order."]


def _with_padded_numbers(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _attribute_pairs(node: Element) -> list[tuple[str, str | None]]:
    return [(item.get("name", ""), item.text) for item in node.findall("attribute")]


def _label(owner: Element, shape: Element, box: Box, *pairs: tuple[str, str | None]) -> Label:
    """Make the label of a shape. `owner` is its track, or the shape itself."""
    attributes = shared_attributes(
        ("occluded", shape.get("occluded")),
        ("group_id", owner.get("group_id")),
        ("track_id", shape.get("track_id")),
        *pairs,
        *_attribute_pairs(shape),
    )
    name = fields.text(owner.get("label"), f"the label of a <{owner.tag}>")
    return Label(name, box, "object", None, attributes)


def _box(shape: Element) -> Box | None:
    """Return the bounding box of a shape, or None if it encloses no area."""

    def values(*names: str) -> list[float]:
        return fields.numbers([shape.get(name) for name in names], "a coordinate")

    match shape.tag:
        case "box":
            x1, y1, x2, y2 = values("xtl", "ytl", "xbr", "ybr")
        case "ellipse":
            x, y, x_radius, y_radius = values("cx", "cy", "rx", "ry")
            x1, y1, x2, y2 = x - x_radius, y - y_radius, x + x_radius, y + y_radius
        case "mask":
            x1, y1, width, height = values("left", "top", "width", "height")
            x2, y2 = x1 + width, y1 + height
        case "polygon":
            points = shape.get("points", "").replace(";", ",").split(",")
            x1, y1, x2, y2 = fields.enclosing(fields.numbers(points, "a polygon's coordinate"))
        case _:
            return None
    return fields.rotated((x1, y1, x2, y2), fields.number(shape.get("rotation", 0), "rotation"))
