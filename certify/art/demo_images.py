"""The demo's dataset: three imitation art media, made from the photos that scikit-learn ships."""

from collections.abc import Callable
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from sklearn.datasets import load_sample_images

from certify.data.drawing import save_image
from certify.overwriting import FileType, check_output
from detectors.protocol import Pixels

CREDIT = "The photos come with scikit-learn, which credits danielbuechele (CC BY 2.0)."
IMAGES_PER_CLASS = {"train": 80, "val": 10}

_SIDE = 96
# The splits are cut from different columns of the photos, so they share no pixel.
_COLUMNS = {"train": slice(0, 380), "val": slice(380, None)}


def _drawing(photo: Pixels) -> Pixels:
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY).astype(np.float32)
    outlines = (grey + 1) / (cv2.GaussianBlur(grey, (0, 0), 5) + 1)
    return _tinted(outlines.clip(0, 1) ** 3 * (0.6 + 0.4 * grey / 255))


def _engraving(photo: Pixels) -> Pixels:
    grey = cv2.equalizeHist(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)) / 255
    lines = np.sin(np.indices(grey.shape).sum(axis=0) / 2)
    return _tinted((0.25 + 0.65 * grey + 0.15 * lines).clip(0, 1))


def _painting(photo: Pixels) -> Pixels:
    return np.asarray(cv2.medianBlur(photo, 5) // 24 * 20 + 20, np.uint8)


def _tinted(brightness: np.ndarray) -> Pixels:
    return np.asarray(brightness[..., None] * (225, 215, 195), np.uint8)


_MEDIA: dict[str, Callable[[Pixels], Pixels]] = {
    "drawing": _drawing,
    "engraving": _engraving,
    "painting": _painting,
}


def write_demo_images(folder: Path) -> None:
    """Write the images as `folder/SPLIT/CLASS/NUMBER.png`. They are the same every time.

    Args:
        folder: The dataset's folder. It is created if needed.

    Raises:
        InputError: If a file that patchcert did not write would be replaced.
    """
    photos, rng, images = load_sample_images().images, np.random.default_rng(0), {}
    for (split, count), (medium, imitate) in product(IMAGES_PER_CLASS.items(), _MEDIA.items()):
        for number in range(count):
            part = photos[number % len(photos)][:, _COLUMNS[split]]
            size = rng.integers(160, 240)
            top, left = rng.integers(np.subtract(part.shape[:2], size))
            crop = part[top : top + size, left : left + size]
            small = np.asarray(
                cv2.resize(crop, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA), np.uint8
            )
            images[folder / split / medium / f"{number}.png"] = imitate(small)
    for path in images:
        check_output(path, FileType.IMAGE)
    for path, pixels in images.items():
        save_image(pixels, path)
