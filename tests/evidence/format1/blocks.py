"""A detector of coloured blocks. The stored runs hold the hash of this file."""

import numpy as np

NAMES = ["red", "green", "blue"]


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
