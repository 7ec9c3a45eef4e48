"""`certify detect`: running the defended detector on an image, a folder or a video."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from certify import __version__
from certify.data.drawing import BLUE, ORANGE, RED, Mark, draw, image_path, save_image
from certify.data.images import ImageFile, check_brightness, is_image, list_images, read_header
from certify.defense.output import Defended
from certify.deployment import DefendedDetector
from certify.errors import InputError
from certify.evaluation.file_names import file_name
from certify.files import read_json, reading, write_whole
from certify.overwriting import STAMP, FileType, check_output
from certify.progress import Progress
from certify.runs.video import VIDEO_SUFFIXES, Video, write_video
from detectors.errors import blaming
from detectors.protocol import Pixels

RESULTS_FILE, IMAGES_FILE = "results.json", "images.json"


@dataclass
class Results:
    """The images and boxes found so far, as rows of COCO's JSON formats."""

    images: list[dict[str, Any]] = field(default_factory=list)
    boxes: list[dict[str, Any]] = field(default_factory=list)

    def add(self, name: str, pixels: Pixels, found: Defended, names: list[str]) -> None:
        """Add one image and the defended detector's output on it."""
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

    def save(self, out: Path, detector: DefendedDetector) -> None:
        """Write `results.json`, and `images.json` with a description of what was run."""
        names = detector.names
        index = {
            "info": {"description": STAMP},
            "images": self.images,
            "categories": [{"id": label, "name": name} for label, name in enumerate(names)],
            "annotations": [],
            "deployment": _describe(detector),
        }
        write_whole(out / IMAGES_FILE, json.dumps(index))
        write_whole(out / RESULTS_FILE, json.dumps(self.boxes))


@dataclass(frozen=True)
class DetectionJob:
    """What `certify detect` will read and write."""

    root: Path  # the folder that the names in the results are relative to
    out: Path
    video: Video | None
    outputs: dict[Path, Path]  # for each input file, the annotated copy

    @staticmethod
    def plan(source: Path, out: Path) -> "DetectionJob":
        """List the input files and check that their outputs may be written.

        Raises:
            InputError: The source is unusable, or an output would replace a user's file.
        """
        if not source.exists():
            raise InputError(f"{source}: no such file or folder")
        root = source if source.is_dir() else source.parent
        if out.resolve() == root.resolve() or out.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{out}: the output would land among the input; choose another --out")
        if source.is_dir() or is_image(source.name):
            if not (paths := list_images(source) if source.is_dir() else [source]):
                raise InputError(f"{source}: no images in this folder")
            check_brightness([path for path in paths if read_header(path).has_16_bits])
            outputs = {path: image_path(out, path.relative_to(root).as_posix()) for path in paths}
            job = DetectionJob(root, out, None, outputs)
        elif source.suffix.lower() in VIDEO_SUFFIXES:
            job = DetectionJob(root, out, Video.open(source), {source: out / f"{source.stem}.mp4"})
        else:
            suffixes = ", ".join(sorted(VIDEO_SUFFIXES))
            raise InputError(f"{source}: not an image or a video ({suffixes})")
        job._check_outputs()
        return job

    def run(self, detector: DefendedDetector, progress: Progress) -> Results:
        """Write the annotated images or video, `results.json` and `images.json`.

        If an error stops the job, the results up to that point are kept.
        """
        results = Results()
        total = self.video.stored_frames if self.video else len(self.outputs)

        def annotate(name: str, pixels: Pixels) -> Pixels:
            with blaming(f"the detector on {name}"):
                found = detector(pixels)
            if not results.images:
                self._remove_earlier_outputs()
            results.add(name, pixels, found, detector.names)
            progress(len(results.images), total)
            return draw(pixels, _marks(found, detector.names))

        try:
            for path, target in self.outputs.items():
                if self.video:
                    frames = enumerate(self.video.frames(), 1)
                    annotated = (annotate(f"{path.name}#{n}", frame) for n, frame in frames)
                    write_video(annotated, target, self.video.frame_rate)
                else:
                    name = path.relative_to(self.root).as_posix()
                    save_image(annotate(name, ImageFile.read(path).decode()), target)
        finally:
            if results.images:
                results.save(self.out, detector)
        return results

    def _check_outputs(self) -> None:
        check_output(self.out / RESULTS_FILE, FileType.DETECTIONS)
        check_output(self.out / IMAGES_FILE, FileType.DETECTED_IMAGES)
        unstamped = _unstamped_outputs(self.out)
        for path, target in self.outputs.items():
            if target not in unstamped or target.samefile(path):
                check_output(target, FileType.VIDEO if self.video else FileType.IMAGE, path)

    def _remove_earlier_outputs(self) -> None:
        """Even if this job is killed, its images then never lie next to another job's results."""
        self._check_outputs()
        for path in (self.out / RESULTS_FILE, *self.outputs.values(), self.out / IMAGES_FILE):
            with reading(path):
                path.unlink(missing_ok=True)


def _describe(detector: DefendedDetector) -> dict[str, Any]:
    certified = detector.config.certified_with
    return {
        "format": 1,
        "model": file_name(detector.detector.source),
        "ran": detector.binding.model_dump(),
        "certified_with": certified.model_dump() if certified else None,
        "config": detector.config.model_dump(),
        "versions": {"patchcert": __version__, **detector.detector.identity.libraries},
    }


def _unstamped_outputs(out: Path) -> set[Path]:
    """The images or video that version 0.1 wrote. Only its `images.json` shows which they are."""
    index = out / IMAGES_FILE
    if not FileType.DETECTED_IMAGES.matches(index) or (listed := read_json(index))["info"]:
        return set()
    names = (image["file_name"] for image in listed["images"])
    paths = {
        image_path(out, name) if is_image(Path(name).name) else out / f"{Path(name).stem}.mp4"
        for name in names
    }
    return set(filter(Path.is_file, paths))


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
