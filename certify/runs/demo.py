"""The demo's dataset, made from the two sample images in the Ultralytics package."""

import json
from importlib.metadata import distribution
from pathlib import Path

from certify.data.images import ImageFile
from certify.defense.passes import whole_pass
from certify.defense.settings import Defense
from certify.errors import InputError
from certify.files import write_whole
from certify.overwriting import FileType, check_output
from detectors.errors import blaming
from detectors.protocol import Detector

_LABEL_SCORE = 0.8
_DETR_THRESHOLD = 0.9  # the usual one, since DETR gives many false boxes a lower score
_IMAGES = ("bus.jpg", "zidane.jpg")


def sample_image(name: str) -> Path:
    """Return the path of a sample image, without importing Ultralytics."""
    return Path(str(distribution("ultralytics").locate_file(f"ultralytics/assets/{name}")))


def label_score(detector: Detector) -> float:
    """Return the score above which the detector's own box becomes a label."""
    return _DETR_THRESHOLD if detector.family == "detr" else _LABEL_SCORE


def demo_defense(detector: Detector, lines: int | None) -> dict[str, float]:
    """Return the keys of the defence in which the demo departs from the defaults."""
    keys = {"base_threshold": _DETR_THRESHOLD} if detector.family == "detr" else {}
    return keys | ({"lines": lines} if lines else {})


def label_images(detector: Detector, folder: Path) -> Path:
    """Copy the images to `folder` and label them with the detector's own confident boxes.

    Returns:
        The COCO file with the labels.
    """
    path = folder / "model-labelled.json"
    check_output(path, FileType.DEMO_LABELS)
    images, annotations, score = [], [], label_score(detector)
    for name in _IMAGES:
        file = ImageFile.read(sample_image(name))
        copy = folder / name
        if not copy.is_file() or copy.read_bytes() != file.content:
            check_output(copy, FileType.IMAGE)
            write_whole(copy, file.content)
        pixels = file.decode()
        with blaming(f"labelling {name}"):
            found = whole_pass(detector, pixels, Defense()).above(score)
        images.append({"id": name, "file_name": name})
        annotations += [
            {"image_id": name, "category_id": label, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for (x1, y1, x2, y2), label in zip(
                found.boxes.tolist(), found.labels.tolist(), strict=True
            )
        ]
    if not annotations:
        raise InputError(
            f"the model finds nothing with a score above {score} in the demo's images of "
            "people and a bus; use `certify run` on your own data"
        )
    categories = [
        {"id": label, "name": name} for label, name in enumerate(detector.names) if name.strip()
    ]
    write_whole(
        path, json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return path
