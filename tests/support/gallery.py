"""Class folders that any classifier can learn, and a classifier that a test controls."""

import numpy as np
from PIL import Image

from certify.art.classifier import Description
from certify.art.task import Task

CLASSES = ("dots", "plain", "stripes")


def picture(kind, rng, size=(32, 32)):
    y, x = np.indices(size)
    phase = rng.integers(8)
    pattern = {
        "dots": ((x + phase) // 4 % 2 * (y // 4 % 2))[..., None] * (120, 0, 0),
        "plain": np.zeros((*size, 3)),
        "stripes": ((x + phase) // 4 % 2)[..., None] * (0, 0, 120),
    }[kind]
    return (rng.integers(60, 100, (*size, 3)) + pattern).astype(np.uint8)


def make_gallery(folder, counts=(("train", 16), ("val", 4))):
    rng = np.random.default_rng(0)
    for split, count in counts:
        for kind in CLASSES:
            (folder / split / kind).mkdir(parents=True)
            for number in range(count):
                Image.fromarray(picture(kind, rng)).save(folder / split / kind / f"{number}.png")
    return folder


class Scripted:
    def __init__(self, scores, side=16, classes=3):
        self.scores, self.identity = scores, None
        task = Task(folders=[str(label) for label in range(classes)])
        self.description = Description(format=1, task=task, side=side)
