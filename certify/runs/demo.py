"""A small dataset made from the photos that Ultralytics ships."""

import json
from importlib.metadata import distribution
from pathlib import Path

from certify.data.images import ImageFile
from certify.defense.passes import whole_pass
from certify.defense.settings import Defense
from certify.errors import InputError
from certify.files import write_whole
from detectors.errors import blaming
from detectors.protocol import Detector

LABEL_SCORE = 0.8
_PHOTOS = ("bus.jpg", "zidane.jpg")


def label_photos(detector: Detector, folder: Path) -> Path:
    """Copy the photos, label them with the detector's own confident boxes, return the COCO file."""
    images, annotations = [], []
    for name in _PHOTOS:
        photo = ImageFile.read(
            Path(str(distribution("ultralytics").locate_file(f"ultralytics/assets/{name}")))
        )
        write_whole(folder / name, photo.content)
        pixels = photo.decode()
        with blaming(f"labelling {name}"):
            found = whole_pass(detector, pixels, Defense()).above(LABEL_SCORE)
        images.append({"id": name, "file_name": name})
        annotations += [
            {"image_id": name, "category_id": label, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for (x1, y1, x2, y2), label in zip(
                found.boxes.tolist(), found.labels.tolist(), strict=True
            )
        ]
    if not annotations:
        raise InputError(
            f"the model finds nothing above {LABEL_SCORE} in the demo's "
            "photos of people and a bus; "
            "use `certify run` on your own data"
        )
    categories = [
        {"id": label, "name": name} for label, name in enumerate(detector.names) if name.strip()
    ]
    path = folder / "model-labelled.json"
    write_whole(
        path, json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return path
