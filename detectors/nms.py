"""Greedy non-maximum suppression. Ultralytics' own has a time limit that an attacker can spend."""

import numpy as np

from detectors.boxes import Boxes, Ints, iou, rows_at_once


def survivors(boxes: Boxes, groups: Ints, threshold: float, most: int | None = None) -> Ints:
    """Rows of `boxes`, given best first. One is dropped only for a surviving box of its group."""
    waiting: Ints = np.arange(len(boxes))
    kept: list[int] = []
    while len(waiting) and (most is None or len(kept) < most):
        # The best boxes are compared with all the rest at once, which saves NumPy calls.
        block = waiting[: rows_at_once(len(waiting))]
        suppresses = iou(boxes[block], boxes[waiting]) > threshold
        suppresses &= groups[block, None] == groups[waiting]
        gone = np.zeros(len(waiting), bool)
        for row, index in enumerate(block):
            if not gone[row]:
                kept.append(index)
                gone |= suppresses[row]
        waiting = waiting[len(block) :][~gone[len(block) :]]
    return np.array(kept[:most], np.int64)
