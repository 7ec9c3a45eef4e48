"""Checks that every adapter must pass."""

from importlib.resources import files

import numpy as np

from certify.data.images import ImageFile
from certify.defense.passes import view_passes
from certify.defense.settings import Defense
from certify.defense.views import plan_views
from detectors import Crop, Detections
from tests.support.shared import shared


def photo(name="coco/test/000000000139.jpg"):
    return ImageFile.read(shared(f"data/{name}")).decode()


def sample_image():
    """A photograph of 640 x 427 pixels that scikit-learn ships."""
    return ImageFile.read(files("sklearn.datasets.images") / "china.jpg").decode()


def assorted_crops(image):
    """The whole image, and views of several shapes, two of them alike."""
    height, width = image.shape[:2]
    rects = [
        (0, 0, width, height),
        (0, 90, width, 140),
        (30, 0, 230, height),
        (300, 0, 500, height),
    ]
    return [Crop(image[y1:y2, x1:x2], x1, y1, width, height) for x1, y1, x2, y2 in rects]


def assert_same_as_predict(detector, model, image, floor=0.1, **options):
    boxes = model.predict(image[..., ::-1], conf=floor, device="cpu", **options)[0].boxes
    assert_same_as_library(detector, image, boxes.xyxy, boxes.conf, boxes.cls, floor)


def assert_same_as_library(detector, image, boxes, scores, labels, floor):
    size = image.shape[1::-1]
    expected = Detections.of(boxes, scores, labels).within(*size).above(floor)
    found = Detections(*detector([image], floor)[0])
    assert_same_within_rounding(found, expected)


def assert_same_within_rounding(found, expected):
    assert len(found) == len(expected) > 0
    close = (
        (np.abs(found.boxes[:, None] - expected.boxes).max(axis=2) < 0.05)
        & (np.abs(found.scores[:, None] - expected.scores) < 1e-4)
        & (found.labels[:, None] == expected.labels)
    )
    assert close.any(axis=0).all() and close.any(axis=1).all()


def assert_hidden_pixels_never_matter(detector, image, views="crop"):
    """A view's boxes are the same to the last bit, whatever is hidden or runs beside it."""
    height, width = image.shape[:2]
    planned = plan_views(width, height, Defense(lines=2), None).take(np.array([0, 3, 4, 7]))
    defense = Defense(views=views, inner_threshold=0.01)
    clean = view_passes(detector, image, planned, defense)
    assert len(clean.found)
    for index, crop in enumerate(planned.crops(image, masked=False)):
        attacked = 255 - image
        attacked[crop.top : crop.top + crop.height, crop.left : crop.left + crop.width] = (
            crop.pixels
        )
        seen = view_passes(detector, attacked, planned, defense)
        assert seen.take(seen.view == index).found.equals(clean.take(clean.view == index).found)
