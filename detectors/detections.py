"""Boxes with their scores and labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from detectors.boxes import Boxes, Flags, Floats, Ints, area, clip
from detectors.errors import ModelError

MAX_LABEL = 2**31


@dataclass(frozen=True, eq=False)
class Detections:
    """Parallel arrays: `boxes` (n, 4) as xyxy pixels, `scores` (n,) and `labels` (n,)."""

    boxes: Boxes
    scores: Floats
    labels: Ints

    @staticmethod
    def of(boxes: Any, scores: Any, labels: Any) -> "Detections":
        """Build detections from arrays, lists or tensors.

        A row is dropped if its label is not a whole number.

        Raises:
            ModelError: If the shapes are not (n, 4), (n,) and (n,).
        """
        corners, confidence, classes = (_floats(part) for part in (boxes, scores, labels))
        count = confidence.size
        if count == 1 or corners.size == 0:
            corners = corners.reshape(1 if corners.size else 0, corners.size or 4)
        if corners.shape != (count, 4) or classes.size != count:
            raise ModelError(
                f"the detector returned boxes {corners.shape}, scores {confidence.shape} and "
                f"labels {classes.shape}; expected (n, 4), (n,) and (n,)"
            )
        classes = classes.ravel()
        whole = (np.abs(classes) < MAX_LABEL) & (classes == np.floor(classes))
        return Detections(
            corners[whole], confidence.ravel()[whole], classes[whole].astype(np.int64)
        )

    @staticmethod
    def join(parts: Sequence["Detections"]) -> "Detections":
        """Concatenate detections, in order."""
        return Detections(
            np.concatenate([np.empty((0, 4)), *(part.boxes for part in parts)]),
            np.concatenate([np.empty(0), *(part.scores for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.labels for part in parts)]),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: Flags | Ints | slice) -> "Detections":
        """Return the rows that a mask, an array of indices or a slice selects."""
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows])

    def above(self, threshold: float) -> "Detections":
        """Return the boxes whose score is strictly above `threshold`."""
        return self.take(self.scores > threshold)

    def best_first(self) -> "Detections":
        """Sort by falling score. Equal scores keep their order."""
        return self.take(np.argsort(-self.scores, kind="stable"))

    def moved(
        self, left: float, top: float, x_scale: float = 1, y_scale: float = 1
    ) -> "Detections":
        """Scale the boxes, then shift them."""
        with np.errstate(over="ignore", invalid="ignore"):
            boxes = self.boxes * (x_scale, y_scale, x_scale, y_scale) + (left, top, left, top)
        return Detections(boxes, self.scores, self.labels)

    def within(self, width: int, height: int) -> "Detections":
        """Clip to an image, and drop non-finite, inverted and zero-area boxes."""
        finite = self.take(np.isfinite(self.boxes).all(axis=1) & np.isfinite(self.scores))
        boxes = clip(finite.boxes, width, height)
        proper = (boxes[:, 2] > boxes[:, 0]) & (area(boxes) > 0)
        return Detections(boxes, finite.scores, finite.labels).take(proper)

    def equals(self, other: Self, tolerance: float = 0) -> bool:
        """Whether both have the same rows in the same order, within `tolerance`."""
        return (
            np.array_equal(self.labels, other.labels)
            and np.allclose(self.boxes, other.boxes, tolerance, tolerance)
            and np.allclose(self.scores, other.scores, tolerance, tolerance)
        )


def _floats(values: Any) -> Floats:
    if hasattr(values, "detach"):
        values = values.detach().cpu().double().numpy()
    return np.asarray(values, dtype=np.float64)
