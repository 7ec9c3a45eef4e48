"""The defended detector on an image, a folder or a video."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from certify.data.drawing import BLUE, ORANGE, RED, Mark, draw, picture_path, save_picture
from certify.data.images import MAX_PIXELS, ImageFile, is_image, list_images
from certify.defense.output import Defended
from certify.deployment import DefendedDetector
from certify.errors import InputError
from certify.files import write_whole
from detectors.errors import blaming
from detectors.protocol import Pixels

# FFmpeg would also open playlists, which can name other hosts.
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ts"}


@dataclass
class Results:
    """COCO's images and results, as they are gathered."""

    images: list[dict[str, Any]] = field(default_factory=list)
    boxes: list[dict[str, Any]] = field(default_factory=list)

    def add(self, name: str, pixels: Pixels, found: Defended, names: list[str]) -> None:
        image_id = len(self.images) + 1
        height, width = pixels.shape[:2]
        self.images.append(
            {
                "id": image_id,
                "file_name": name,
                "width": width,
                "height": height,
                "alert": found.alert,
            }
        )
        self.boxes += [
            {
                "image_id": image_id,
                "file_name": name,
                "category_id": label,
                "category": _class_name(names, label),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "score": score,
                "recovered": recovered,
            }
            for (x1, y1, x2, y2), score, label, recovered in _rows(found)
        ]


def check_source(source: Path, out: Path) -> None:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if (
        source.is_file()
        and not is_image(source.name)
        and source.suffix.lower() not in VIDEO_SUFFIXES
    ):
        raise InputError(f"{source}: not an image or a video ({', '.join(sorted(VIDEO_SUFFIXES))})")
    inside = source.is_dir() and out.resolve().is_relative_to(source.resolve())
    if inside or (out.resolve() == source.absolute().parent.resolve() and source.is_file()):
        raise InputError(f"{out}: the output would land among the input; choose another --out")


def detect_all(
    detector: DefendedDetector, source: Path, out: Path, progress: Callable[[int, int | None], None]
) -> Results:
    """Write annotated pictures or video, `results.json` and `images.json` into `out`."""
    check_source(source, out)
    results = Results()

    def annotate(name: str, pixels: Pixels, total: int | None) -> Pixels:
        with blaming(f"the detector on {name}"):
            found = detector(pixels)
        results.add(name, pixels, found, detector.names)
        progress(len(results.images), total)
        return draw(pixels, _marks(found, detector.names))

    try:
        if source.is_file() and not is_image(source.name):
            _annotate_video(source, out / f"{source.stem}.mp4", annotate)
        else:
            _annotate_images(source, out, annotate)
    finally:
        # What was finished is kept, even when a later image stops the run.
        if results.images:
            categories = [{"id": label, "name": name} for label, name in enumerate(detector.names)]
            index = {
                "info": {},
                "images": results.images,
                "categories": categories,
                "annotations": [],
            }
            write_whole(out / "images.json", json.dumps(index))
            write_whole(out / "results.json", json.dumps(results.boxes))
    return results


Annotate = Callable[[str, Pixels, int | None], Pixels]


def _annotate_images(source: Path, out: Path, annotate: Annotate) -> None:
    root, paths = (source, list_images(source)) if source.is_dir() else (source.parent, [source])
    if not paths:
        raise InputError(f"{source}: no images in this folder")
    for path in paths:
        name = path.relative_to(root).as_posix()
        save_picture(
            annotate(name, ImageFile.read(path).decode(), len(paths)), picture_path(out, name)
        )


def _annotate_video(source: Path, target: Path, annotate: Annotate) -> None:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    with ExitStack() as stack:
        capture = cv2.VideoCapture(str(source.absolute()), cv2.CAP_FFMPEG)
        stack.callback(capture.release)
        if (
            capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
            > MAX_PIXELS
        ):
            raise InputError(f"{source}: its frames are over {MAX_PIXELS // 10**6} megapixels")
        expected = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        writer, count = None, 0
        for count, frame in enumerate(_frames(capture), 1):
            if writer is None:
                target.parent.mkdir(parents=True, exist_ok=True)
                rate = capture.get(cv2.CAP_PROP_FPS) or 25
                writer = cv2.VideoWriter(
                    str(target), cv2.VideoWriter.fourcc(*"mp4v"), rate, frame.shape[1::-1]
                )
                stack.callback(writer.release)
                if not writer.isOpened():
                    raise InputError(f"{target}: cannot write this video")
            drawn = annotate(f"{source.name}#{count}", frame, expected or None)
            writer.write(cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR))
    if not count:
        raise InputError(f"{source}: not a readable video")
    # Other containers' frame counts are estimates.
    if source.suffix.lower() == ".avi" and count < expected:
        raise InputError(f"{source}: it ends after {count} of {expected} frames")


def _frames(capture: cv2.VideoCapture) -> Iterator[Pixels]:
    while (frame := capture.read())[0]:
        yield np.asarray(cv2.cvtColor(frame[1], cv2.COLOR_BGR2RGB), np.uint8)


def _marks(found: Defended, names: list[str]) -> Iterator[Mark]:
    yield from (Mark(box, "", RED) for box in found.alert_boxes.tolist())
    if found.alert:
        yield Mark(found.alert_boxes[0].tolist(), "ALERT", RED)
    for box, score, label, recovered in _rows(found):
        caption = f"{_class_name(names, label)} {score:.2f}"
        yield Mark(box, f"recovered {caption}", ORANGE) if recovered else Mark(box, caption, BLUE)


def _rows(found: Defended) -> Iterator[tuple[list[float], float, int, bool]]:
    return zip(
        found.boxes.tolist(),
        found.scores.tolist(),
        found.labels.tolist(),
        found.recovered.tolist(),
        strict=True,
    )


def _class_name(names: list[str], label: int) -> str:
    return names[label] if 0 <= label < len(names) else str(label)
