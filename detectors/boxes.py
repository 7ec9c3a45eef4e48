"""Geometry of `x1 y1 x2 y2` boxes."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Boxes = NDArray[np.float64]  # (n, 4)

# An attacker controls the number of boxes, so pairs are compared in blocks of this size.
PAIRS_AT_ONCE = 1 << 16


def area(boxes: Boxes) -> Floats:
    """Return the area of each box."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def intersection(rows: Boxes, columns: Boxes) -> Floats:
    """Return the area of overlap of each pair of boxes, with shape (rows, columns)."""
    a, b = rows.T[:, :, None], columns.T[:, None, :]
    width = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    height = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    shared: Floats = np.maximum(width, 0) * np.maximum(height, 0)
    return shared


def paired_intersection(first: Boxes, second: Boxes) -> Floats:
    """Return the area of overlap of each box in `first` with the same row of `second`."""
    sides = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    shared: Floats = np.maximum(sides[:, 0], 0) * np.maximum(sides[:, 1], 0)
    return shared


def iou(rows: Boxes, columns: Boxes) -> Floats:
    """Return the intersection over union of each pair of boxes, with shape (rows, columns)."""
    shared = intersection(rows, columns)
    union = area(rows)[:, None] + area(columns) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)


def rows_at_once(columns: int) -> int:
    """Return how many boxes to compare with `columns` others at a time, to limit memory."""
    return max(1, PAIRS_AT_ONCE // columns)


def clip(boxes: Boxes, width: int, height: int) -> Boxes:
    """Clip boxes to an image of this size."""
    return np.clip(boxes, 0, (width, height, width, height))
