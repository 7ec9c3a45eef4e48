"""The scenes of coloured blocks and their detector, written as MAITE components."""

import json
from typing import NamedTuple

import numpy as np
from PIL import Image

from tests.support.scenes import NAMES, Blocks

FACTORY = f"{__file__}:MaiteBlocks"


class Target(NamedTuple):
    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray


class MaiteBlocks:
    """Expects floats from 0 to `white`. Its labels start at 1."""

    def __init__(self, white=1):
        self.metadata = {"id": "blocks", "index2label": dict(enumerate(NAMES, 1))}
        self.white, self.blocks, self.batches = white, Blocks(), []

    def __call__(self, images):
        self.batches.append([(image.shape, image.dtype) for image in images])
        pixels = [image.transpose(1, 2, 0) * (255 / self.white) for image in images]
        return [
            Target(np.array(boxes).reshape(-1, 4), np.array(labels, int) + 1, np.array(scores))
            for boxes, scores, labels in self.blocks(pixels)
        ]


class MaiteScenes(list):
    """The images and labels of `make_scenes`. `convert` is applied to each uint8 image."""

    def __init__(self, labels_file, convert=lambda image: image / 255):
        self.metadata = {"id": "scenes", "index2label": dict(enumerate(NAMES, 1))}
        document = json.loads(labels_file.read_text())
        for row in document["images"]:
            path = labels_file.with_name(row["file_name"])
            own = [item for item in document["annotations"] if item["image_id"] == row["id"]]
            boxes = np.array([item["bbox"] for item in own], float)
            boxes[:, 2:] += boxes[:, :2]
            labels = np.array([item["category_id"] for item in own])
            image = convert(np.array(Image.open(path)).transpose(2, 0, 1))
            self.append((image, Target(boxes, labels, np.ones(len(own))), {"id": row["id"]}))
