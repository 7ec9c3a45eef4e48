"""Decoders for networks that compute their own boxes, and return one row or column per box."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detectors.boxes import Boxes
from detectors.detections import Detections
from detectors.runtimes import Outputs


def final_rows(outputs: Outputs, floor: float) -> Detections:
    """Decode rows of `x1 y1 x2 y2 score label`, from an NMS-free head or from built-in NMS."""
    rows = outputs[0]
    return Detections.of(rows[:, :4], rows[:, 4], rows[:, 5]).above(floor)


@dataclass(frozen=True)
class CandidateColumns:
    """Decodes columns of `cx cy w h` and one score per class, which still need NMS."""

    classes: int

    def __call__(self, outputs: Outputs, floor: float) -> Detections:
        best = outputs[0][4 : 4 + self.classes].max(axis=0)
        rows = outputs[0][:, best > np.float64(floor)].T.astype(np.float64)
        scores = rows[:, 4 : 4 + self.classes]
        return Detections(_corners(rows), scores.max(axis=1), scores.argmax(axis=1))


@dataclass(frozen=True)
class DetrRows:
    """Decodes RT-DETR's rows of `cx cy w h score label`, given as shares of the input's size."""

    width: int
    height: int

    def __call__(self, outputs: Outputs, floor: float) -> Detections:
        rows = outputs[0].astype(np.float64)
        found = Detections.of(_corners(rows), rows[:, 4], rows[:, 5])
        return found.above(floor).moved(0, 0, self.width, self.height)


def _corners(rows: NDArray[np.float64]) -> Boxes:
    centres, half = rows[:, :2], rows[:, 2:4] / 2
    return np.hstack([centres - half, centres + half])
