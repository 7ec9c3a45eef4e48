"""A tiny dataset of coloured blocks, and a real (if simple) detector of them."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

NAMES = ["red", "green", "blue"]
FACTORY = f"{__file__}:Blocks"
WIDTH, HEIGHT = 160, 120


class Blocks:
    """One box for each saturated colour; the more of it is seen, the higher the score."""

    def __init__(self, names=NAMES, confidence=0.95):
        self.names = list(names)
        self.confidence = confidence
        self.calls = 0

    def __call__(self, images):
        self.calls += len(images)
        return [self._detect(image) for image in images]

    def _detect(self, image):
        boxes, scores, labels = [], [], []
        for label in range(3):
            ys, xs = np.nonzero(image[..., label] > 200)
            if len(xs):
                boxes.append([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
                scores.append(min(self.confidence, 0.3 + len(xs) / 1000))
                labels.append(label)
        return boxes, scores, labels


def make_scenes(folder, count=4, names=NAMES, seed=0, prefix="scene"):
    """A large red, a middling green and a small blue block an image. Returns the COCO file."""
    rng = np.random.default_rng(seed)
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    images, annotations = [], []
    for index in range(count):
        pixels = rng.integers(0, 90, (HEIGHT, WIDTH, 3), dtype=np.uint8)
        for label, (left, side) in enumerate([(5, 64), (90, 24), (135, 5)]):
            x, y = left + int(rng.integers(10)), int(rng.integers(5, 50))
            pixels[y : y + side, x : x + side, label] = 255
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": index,
                    "category_id": label + 1,
                    "bbox": [x, y, side, side],
                }
            )
        name = f"{prefix}{index:02}.png"
        Image.fromarray(pixels).save(folder / name)
        images.append({"id": index, "file_name": name, "width": WIDTH, "height": HEIGHT})
    categories = [{"id": label + 1, "name": name} for label, name in enumerate(names)]
    path = folder / "labels.json"
    path.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return path


def edit_json(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
