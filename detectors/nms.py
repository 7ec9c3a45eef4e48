"""Greedy non-maximum suppression (NMS).

Ultralytics' own NMS is not used, because it has a time limit that an attacker could exhaust.
"""

import numpy as np

from detectors.boxes import Boxes, Ints, iou, rows_at_once


def survivors(boxes: Boxes, groups: Ints, threshold: float, most: int | None = None) -> Ints:
    """Return the indices of the boxes that NMS keeps.

    Args:
        boxes: The boxes, in order of falling score.
        groups: The group of each box. Only a kept box of the same group can suppress it.
        threshold: A box is suppressed if its IoU with a kept box is above this.
        most: The largest number of boxes to keep.
    """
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
